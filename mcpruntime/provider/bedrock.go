package provider

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/schemafit"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// BedrockOptions configures [Bedrock].
type BedrockOptions struct {
	// TextOnly replaces all media in results with notes, and tells of a failure
	// in text, as models other than Claude and Nova need. False sends images,
	// documents and a status.
	TextOnly bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// bedrockFormats holds Converse's name for each type that it takes.
var bedrockFormats = map[string]string{
	typePNG: "png", typeJPEG: "jpeg", typeGIF: "gif", typeWebP: "webp", typePDF: "pdf",
	"application/msword": "doc", "application/vnd.ms-excel": "xls",
	"application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
	"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet":       "xlsx",
}

// Bedrock returns the dialect of Amazon Bedrock's Converse API, with schemas
// that suit both Claude and Nova. Nil options mean the defaults.
func Bedrock(options *BedrockOptions) *Dialect {
	o := orDefault(options)
	sizes := map[string]int{}
	for mimeType := range bedrockFormats {
		sizes[mimeType] = 4_500_000
		if isImage(mimeType) {
			sizes[mimeType] = 3_750_000
		}
	}
	return &Dialect{
		info:  mcpruntime.DialectInfo{Name: "bedrock" + when(o.TextOnly, "+text-only")},
		rules: schemafit.Bedrock,
		names: nameRules{maxBytes: 64},
		media: mediaRules{maxBytes: sizes, maxSide: 8000, maxImages: 20, maxDocuments: 5}.unless(o.TextOnly),
		wire:  bedrockWire{status: !o.TextOnly},
	}
}

type bedrockWire struct{ status bool }

func (bedrockWire) tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	var specs []object
	for _, tool := range introduced(catalog.Tools()) {
		spec := object{"name": tool.Name, "inputSchema": object{"json": schemaOf(tool)}}.described(tool.Description)
		specs = append(specs, object{"toolSpec": spec})
	}
	return encode(specs...)
}

func (bedrockWire) calls(_ *mcpruntime.Catalog, reply json.RawMessage) ([]*mcpruntime.Call, bool) {
	message := rawjson.Get(reply, "output", "message")
	var calls []*mcpruntime.Call
	for block := range rawjson.Elements(rawjson.Get(message, "content")) {
		if use := rawjson.Get(block, "toolUse"); use != nil && text(use, "type") != "server_tool_use" {
			calls = append(calls, &mcpruntime.Call{ID: text(use, "toolUseId"), Name: text(use, "name"), Arguments: rawjson.Get(use, "input")})
		}
	}
	return calls, message != nil
}

func (w bedrockWire) results(_ *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	blocks := make([]object, len(outcomes))
	for i, o := range outcomes {
		if !w.status {
			o = o.flagged()
		}
		result := object{"toolUseId": o.CallID, "content": bedrockBlocks(o)}.with(w.status && o.Err != nil, "status", "error")
		blocks[i] = object{"toolResult": result}
	}
	return encode(object{"role": "user", "content": blocks})
}

func bedrockBlocks(o outcome) []object {
	blocks := make([]object, len(o.parts))
	for i, p := range o.parts {
		media := object{"format": bedrockFormats[p.mimeType], "source": object{"bytes": p.data}}
		switch {
		case p.data == nil:
			blocks[i] = object{"text": p.text}
		case isImage(p.mimeType):
			blocks[i] = object{"image": media}
		default:
			// A name has a small alphabet, and this one is distinct in the conversation.
			media["name"] = fmt.Sprintf("result-%.4x-%d", sha256.Sum256([]byte(o.CallID)), i)
			blocks[i] = object{"document": media}
		}
	}
	return blocks
}
