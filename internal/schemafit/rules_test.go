package schemafit

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

type reporter interface {
	Fatalf(format string, args ...any)
}

type jsonObject = map[string]any

func decode(t reporter, data []byte) any {
	var v any
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(&v); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return v
}

func as[T any](v any) T {
	typed, _ := v.(T)
	return typed
}

var (
	anthropicKey = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
	geminiKey    = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]{0,63}$`)
	keyPatterns  = map[string]*regexp.Regexp{"anthropic": anthropicKey, "bedrock": anthropicKey, "gemini": geminiKey}
)

// checkRules holds a schema against a provider's rules, with none of the
// rewriting's code.
func checkRules(t reporter, name string, data []byte) {
	root := as[jsonObject](decode(t, data))
	demand := func(ok bool, rule string) {
		if !ok {
			t.Fatalf("%s: broke the rule of %s: %.2000s", name, rule, data)
		}
	}
	demand(root["type"] == "object" && root["properties"] != nil &&
		root["anyOf"] == nil && root["oneOf"] == nil && root["allOf"] == nil, "a plain root")
	family, mode, _ := strings.Cut(name, "-")
	var check func(v any)
	check = func(v any) {
		s, isObject := v.(jsonObject)
		if !isObject {
			demand(mode != "strict" && name != "gemini", "schemas being objects")
			return
		}
		is := func(kind string) bool { return s["type"] == kind || slices.Contains(as[[]any](s["type"]), any(kind)) }
		properties := as[jsonObject](s["properties"])
		for keyword := range s {
			demand(allRules[name].keywords.allows(keyword) || allRules[name].references != noReferences && keyword[0] == '$', "keywords")
		}
		if ref, ok := s["$ref"].(string); ok {
			demand(as[jsonObject](root["$defs"])[strings.TrimPrefix(ref, "#/$defs/")] != nil, "references resolving")
			demand(len(s) == 1 || mode == "", "bare references")
		}
		_, draft4 := s["exclusiveMinimum"].(bool)
		demand(!draft4, "numeric bounds")
		demand(!is("array") || as[jsonObject](s["items"]) != nil || family != "openai" && family != "gemini", "items")
		if mode == "strict" || name == "gemini" {
			demand(s["$ref"] != nil || (s["type"] == nil) != (s["anyOf"] == nil), "a type or a choice")
			for _, required := range as[[]any](s["required"]) {
				demand(properties[as[string](required)] != nil, "requiring only what is declared")
			}
		}
		demand(mode != "strict" || !is("object") || s["additionalProperties"] == false, "closed objects")
		demand(name != "openai-strict" || len(as[[]any](s["required"])) == len(properties), "requiring everything")
		demand(name != "anthropic-strict" || s["enum"] == nil && s["const"] == nil || as[[]any](s["type"]) == nil, "one type for an enum")
		if name == "gemini" {
			demand(as[[]any](s["type"]) == nil && !is("null"), "one type")
			demand(!slices.ContainsFunc(as[[]any](s["enum"]), func(v any) bool { return as[string](v) == "" }), "string enums")
		}
		for key, child := range properties {
			demand(keyPatterns[family] == nil || keyPatterns[family].MatchString(key), "keys")
			check(child)
		}
		for _, child := range as[jsonObject](s["$defs"]) {
			check(child)
		}
		for _, keyword := range []string{"anyOf", "oneOf", "allOf", "prefixItems"} {
			for _, child := range as[[]any](s[keyword]) {
				check(child)
			}
		}
		if s["items"] != nil {
			check(s["items"])
		}
		if extra, ok := s["additionalProperties"].(jsonObject); ok {
			check(extra)
		}
	}
	check(root)
}
