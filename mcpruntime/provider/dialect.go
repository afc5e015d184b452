package provider

import (
	"fmt"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/schemafit"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Dialect is one provider's API with its settings. It implements
// [mcpruntime.Dialect], and is safe for concurrent use. Get one from [Named] or
// from a provider's function, such as [Anthropic]: the zero value is not usable.
type Dialect struct {
	info  mcpruntime.DialectInfo
	rules *schemafit.Rules
	// strict, if set, is tried before rules, while the request's budget lasts.
	strict *schemafit.Rules
	budget *budget
	names  nameRules
	media  mediaRules
	wire   wire

	largeImage sync.Mutex // held while one is decoded, which may take hundreds of megabytes
}

var (
	_ mcpruntime.Dialect     = (*Dialect)(nil)
	_ mcpruntime.MediaFitter = (*Dialect)(nil)
)

var named = []struct {
	name    string
	dialect func() *Dialect
}{
	{"openai", func() *Dialect { return OpenAIResponses(nil) }},
	{"openai-strict", func() *Dialect { return OpenAIResponses(&OpenAIResponsesOptions{Strict: true}) }},
	{"openai-chat", func() *Dialect { return OpenAIChat(nil) }},
	{"openai-chat-strict", func() *Dialect { return OpenAIChat(&OpenAIChatOptions{Strict: true}) }},
	{"anthropic", func() *Dialect { return Anthropic(nil) }},
	{"anthropic-strict", func() *Dialect { return Anthropic(&AnthropicOptions{Strict: true}) }},
	{"gemini", func() *Dialect { return Gemini(&GeminiOptions{OpenAPI: true}) }},
	{"gemini-json", func() *Dialect { return Gemini(nil) }},
	{"bedrock", func() *Dialect { return Bedrock(nil) }},
}

// Names returns the names that [Named] knows.
func Names() []string {
	names := make([]string, len(named))
	for i, n := range named {
		names[i] = n.name
	}
	return names
}

// Named returns a dialect by the name that a flag or a file gives it: openai
// (the Responses API), openai-strict, openai-chat, openai-chat-strict,
// anthropic, anthropic-strict, gemini (the OpenAPI subset), gemini-json or
// bedrock. More may be added.
func Named(name string) (*Dialect, error) {
	for _, n := range named {
		if n.name == name {
			return n.dialect(), nil
		}
	}
	return nil, fmt.Errorf("unknown provider %q: choose one of %s", name, strings.Join(Names(), ", "))
}

// Info describes the dialect.
func (d *Dialect) Info() mcpruntime.DialectInfo { return d.info }

// when returns a part of a dialect's name if its setting is on.
func when(on bool, suffix string) string {
	if on {
		return suffix
	}
	return ""
}

// orDefault makes nil options mean the defaults.
func orDefault[T any](options *T) *T {
	if options == nil {
		return new(T)
	}
	return options
}
