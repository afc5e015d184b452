package provider

import (
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// OpenAIChatOptions configures [OpenAIChat].
type OpenAIChatOptions struct {
	// Strict offers each tool in strict mode if its schema allows. False offers none so.
	Strict bool
	// TextOnly replaces all media in results with notes. False sends images and
	// PDFs in a user message after the results.
	TextOnly bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// OpenAIChat returns the dialect of OpenAI's Chat Completions API. Nil options
// mean the defaults.
func OpenAIChat(options *OpenAIChatOptions) *Dialect {
	o := orDefault(options)
	d := openAI("openai-chat", o.Strict, o.TextOnly)
	d.info.MaxTools = 128
	d.wire = chatWire{}
	return d
}

// maxChatDescription is the longest description that every deployment takes.
const maxChatDescription = 1024

type chatWire struct{}

func (chatWire) tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	var functions []object
	for _, tool := range introduced(catalog.Tools()) {
		schema := schemaOf(tool)
		description, more := content.Page(tool.Description, 0, maxChatDescription)
		if more > 0 { // the schema's own description has no limit
			rest := paragraphs(tool.Description[more:], text(schema, "description"))
			schema = rawjson.Set(schema, "description", rawjson.Quote(rest))
		}
		function := object{"name": tool.Name, "parameters": schema, "strict": tool.Strict}.described(description)
		functions = append(functions, object{"type": "function", "function": function})
	}
	return encode(functions...)
}

func (chatWire) calls(_ *mcpruntime.Catalog, reply json.RawMessage) ([]*mcpruntime.Call, bool) {
	message := rawjson.Get(firstOf(rawjson.Get(reply, "choices")), "message")
	var calls []*mcpruntime.Call
	for call := range rawjson.Elements(rawjson.Get(message, "tool_calls")) {
		if function := rawjson.Get(call, "function"); function != nil {
			calls = append(calls, &mcpruntime.Call{ID: text(call, "id"), Name: text(function, "name"), Arguments: openAIArguments(function)})
		}
	}
	return calls, message != nil
}

func (chatWire) results(_ *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	var messages, attachments []object
	for _, o := range outcomes {
		text, media := o.flagged().split()
		if len(media) > 0 {
			text = paragraphs(text, "[This result's attachments follow in a user message.]")
			attachments = append(attachments, object{"type": "text", "text": "Attached by the tool, not the user, to call " + o.CallID + ":"})
		}
		for _, p := range media {
			if isImage(p.mimeType) {
				attachments = append(attachments, object{"type": "image_url", "image_url": object{"url": dataURL(p)}})
			} else {
				attachments = append(attachments, object{"type": "file", "file": object{"filename": "result.pdf", "file_data": dataURL(p)}})
			}
		}
		messages = append(messages, object{"role": "tool", "tool_call_id": o.CallID, "content": text})
	}
	if len(attachments) > 0 {
		messages = append(messages, object{"role": "user", "content": attachments})
	}
	return encode(messages...)
}
