package provider

import (
	"encoding/json"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/schemafit"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// AnthropicOptions configures [Anthropic].
type AnthropicOptions struct {
	// Strict offers tools in strict mode while the request's limits allow: 20
	// tools, with 24 optional parameters and 16 unions among them. False offers
	// none so.
	Strict bool
	// TextOnly replaces all media in results with notes. False sends images and PDFs.
	TextOnly bool
	// NoNativeDeferral appends found tools to the list, for models and compatible
	// servers that have no defer_loading. False lists every deferred tool with
	// that flag, and answers a search with references to them.
	NoNativeDeferral bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Anthropic returns the dialect of Anthropic's Messages API. Nil options mean
// the defaults.
func Anthropic(options *AnthropicOptions) *Dialect {
	o := orDefault(options)
	name := "anthropic" + when(o.Strict, "-strict") + when(o.TextOnly, "+text-only") + when(o.NoNativeDeferral, "+no-native-deferral")
	d := &Dialect{
		info:  mcpruntime.DialectInfo{Name: name},
		rules: schemafit.Anthropic,
		names: nameRules{maxBytes: 128},
		media: mediaRules{
			maxBytes: imagesAndPDF(3_750_000, 15_000_000), maxSide: 8000, scaleTo: claudeSide,
			request: load{attachments: 100, bytes: 18_000_000},
		}.unless(o.TextOnly),
		wire: anthropicWire{native: !o.NoNativeDeferral},
	}
	if o.Strict {
		d.strict, d.budget = schemafit.AnthropicStrict, &budget{tools: 20, optional: 24, unions: 16}
	}
	return d
}

// claudeSide is the longest side that Claude takes in a request with over 20 images.
const claudeSide = 2000

type anthropicWire struct{ native bool }

func (w anthropicWire) layout() layout {
	return layout{nested: true, needsTools: true, textErrors: true, references: w.native}
}

func (w anthropicWire) tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	var tools []mcpruntime.Tool
	if w.native {
		tools = introduced(loaded(catalog))
		tools = append(tools, placeholder(catalog, tools)...) // Not all may be deferred.
		for _, tool := range append(catalog.All(), catalog.Removed()...) {
			if tool.Deferred {
				tools = append(tools, tool)
			}
		}
	} else {
		tools = introduced(catalog.Tools())
		tools = append(tools, placeholder(catalog, tools)...)
	}
	entries := make([]object, len(tools))
	for i, tool := range tools {
		entries[i] = object{"name": tool.Name, "input_schema": schemaOf(tool)}.described(tool.Description).
			with(tool.Strict, "strict", true).with(w.native && tool.Deferred, "defer_loading", true)
	}
	return encode(entries...)
}

func (w anthropicWire) results(catalog *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	var blocks []object
	var moved []part
	var referenced []mcpruntime.Tool
	for _, o := range outcomes {
		o, attached := o.withTextError()
		moved = append(moved, attached...)
		var inner []object
		if w.native {
			for _, tool := range found(catalog, o) {
				inner = append(inner, object{"type": "tool_reference", "tool_name": tool.Name})
				referenced = append(referenced, tool)
			}
		}
		if inner == nil {
			inner = blocksOf(w, o.parts)
		}
		blocks = append(blocks, object{"type": "tool_result", "tool_use_id": o.CallID, "content": inner}.with(o.Err != nil, "is_error", true))
	}
	return encode(object{"role": "user", "content": slices.Concat(blocks, blocksOf(w, moved), anthropicIntroductions(catalog, referenced))})
}

// anthropicIntroductions describes the namespaces that the model meets through a
// search. Any of their tools may be found first, so no description can do it.
func anthropicIntroductions(catalog *mcpruntime.Catalog, referenced []mcpruntime.Tool) []object {
	if len(referenced) == 0 {
		return nil
	}
	said := introducer{}
	for _, tool := range loaded(catalog) {
		said.introduce(tool)
	}
	var blocks []object
	for _, tool := range referenced {
		if words := said.introduce(tool); words != "" {
			blocks = append(blocks, object{"type": "text", "text": "[From the tools' server, not the user.] " + words})
		}
	}
	return blocks
}

func (w anthropicWire) message(from kind, parts []part) object {
	return object{"role": role(from), "content": blocksOf(w, parts)}
}

func (anthropicWire) block(p part) object {
	source := object{"type": "base64", "media_type": p.mimeType, "data": p.data}
	switch {
	case p.data == nil:
		return object{"type": "text", "text": p.text}
	case isImage(p.mimeType):
		return object{"type": "image", "source": source}
	}
	return object{"type": "document", "source": source}
}

func (anthropicWire) reply(body json.RawMessage) ([]json.RawMessage, ending, bool) {
	if !rawjson.IsArray(rawjson.Get(body, "content")) {
		return nil, ending{}, false
	}
	end := endingAt(body, "stop_reason", map[string]endKind{"end_turn": finished, "tool_use": finished, "pause_turn": paused, "refusal": failed})
	end.message = rawjson.StringAt(body, "stop_details", "explanation")
	blocks := elementsAt(body, "content")
	if end.abnormal() { // A call of the provider's own tools is refused without its result.
		answered := map[string]bool{}
		for _, block := range blocks {
			answered[rawjson.StringAt(block, "tool_use_id")] = true
		}
		blocks = slices.DeleteFunc(blocks, func(block json.RawMessage) bool {
			return rawjson.StringAt(block, "type") == "server_tool_use" && !answered[rawjson.StringAt(block, "id")]
		})
	}
	return []json.RawMessage{rawjson.Set([]byte(`{"role":"assistant"}`), "content", array(blocks))}, end, true
}

func (w anthropicWire) parse(message json.RawMessage) *node {
	from := rawjson.StringAt(message, "role")
	if !slices.Contains([]string{"user", "assistant", "system"}, from) || rawjson.Get(message, "tool_calls") != nil || rawjson.Get(message, "parts") != nil {
		return nil
	}
	return w.parseContent(&node{raw: message, kind: sideOf(from)})
}

// parseContent reads the content of a message or a result, which may be a string.
func (w anthropicWire) parseContent(n *node) *node {
	blocks := elementsAt(n.raw, "content")
	if text, ok := rawjson.String(rawjson.Get(n.raw, "content")); ok {
		blocks = encode(w.block(part{text: text}))
	}
	return n.holding(blocks, w.parseBlock, "content")
}

func (w anthropicWire) parseBlock(block json.RawMessage) *node {
	n := &node{raw: block}
	switch rawjson.StringAt(block, "type") {
	case "":
		return nil
	case "text":
		n.kind, n.text = kindText, rawjson.StringAt(block, "text")
	case "image", "document":
		if source := rawjson.Get(block, "source"); rawjson.StringAt(source, "type") == "base64" {
			n.kind, n.mimeType, n.base64 = kindMedia, rawjson.StringAt(source, "media_type"), rawjson.StringAt(source, "data")
		}
	case "thinking", "redacted_thinking":
		n.kind = kindThought
	case "tool_use":
		return n.asCall(callPaths{id: []string{"id"}, name: []string{"name"}, arguments: []string{"input"}})
	case "tool_result":
		n.as(kindResult, "tool_use_id")
		n.failed = rawjson.BoolAt(block, "is_error")
		return w.parseContent(n)
	case "tool_reference":
		n.kind, n.name = kindReference, rawjson.StringAt(block, "tool_name")
	}
	return n
}
