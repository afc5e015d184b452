package provider

import (
	"encoding/json"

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
		media: mediaRules{maxBytes: imagesAndPDF(3_750_000, 15_000_000), maxSide: 8000}.unless(o.TextOnly),
		wire:  anthropicWire{native: !o.NoNativeDeferral},
	}
	if o.Strict {
		d.strict, d.ration = schemafit.AnthropicStrict, &ration{tools: 20, optional: 24, unions: 16}
	}
	return d
}

type anthropicWire struct{ native bool }

func (w anthropicWire) tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	var tools []mcpruntime.Tool
	if w.native {
		tools = introduced(loaded(catalog))
		for _, tool := range catalog.All() {
			if tool.Deferred {
				tools = append(tools, tool)
			}
		}
	} else {
		tools = introduced(catalog.Tools())
	}
	entries := make([]object, len(tools))
	for i, tool := range tools {
		entries[i] = object{"name": tool.Name, "input_schema": schemaOf(tool)}.described(tool.Description).
			with(tool.Strict, "strict", true).with(w.native && tool.Deferred, "defer_loading", true)
	}
	return encode(entries...)
}

func (anthropicWire) calls(_ *mcpruntime.Catalog, reply json.RawMessage) ([]*mcpruntime.Call, bool) {
	blocks := rawjson.Get(reply, "content")
	var calls []*mcpruntime.Call
	for block := range rawjson.Elements(blocks) {
		if text(block, "type") == "tool_use" {
			calls = append(calls, &mcpruntime.Call{ID: text(block, "id"), Name: text(block, "name"), Arguments: rawjson.Get(block, "input")})
		}
	}
	return calls, rawjson.IsArray(blocks)
}

func (w anthropicWire) results(catalog *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	var blocks []object
	var referenced []mcpruntime.Tool
	for _, o := range outcomes {
		var inner []object
		if w.native {
			for _, tool := range found(catalog, o) {
				inner = append(inner, object{"type": "tool_reference", "tool_name": tool.Name})
				referenced = append(referenced, tool)
			}
		}
		if inner == nil {
			inner = anthropicBlocks(o.parts)
		}
		blocks = append(blocks, object{"type": "tool_result", "tool_use_id": o.CallID, "content": inner}.with(o.Err != nil, "is_error", true))
	}
	return encode(object{"role": "user", "content": append(blocks, anthropicIntroductions(catalog, referenced)...)})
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

func anthropicBlocks(parts []part) []object {
	blocks := make([]object, len(parts))
	for i, p := range parts {
		source := object{"type": "base64", "media_type": p.mimeType, "data": p.data}
		switch {
		case p.data == nil:
			blocks[i] = object{"type": "text", "text": p.text}
		case isImage(p.mimeType):
			blocks[i] = object{"type": "image", "source": source}
		default:
			blocks[i] = object{"type": "document", "source": source}
		}
	}
	return blocks
}
