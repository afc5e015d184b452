package provider

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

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
		media: mediaRules{
			maxBytes: sizes, maxSide: 8000, scaleTo: claudeSide,
			request: load{attachments: 20, documents: 5, bytes: 12_000_000},
		}.unless(o.TextOnly),
		wire: bedrockWire{status: !o.TextOnly},
	}
}

type bedrockWire struct{ status bool }

func (w bedrockWire) layout() layout {
	return layout{nested: true, needsTools: true, textErrors: true, resultsAlone: !w.status, finish: w.finish}
}

func (bedrockWire) tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	var specs []object
	tools := introduced(catalog.Tools())
	for _, tool := range append(tools, placeholder(catalog, tools)...) {
		spec := object{"name": tool.Name, "inputSchema": object{"json": schemaOf(tool)}}.described(tool.Description)
		specs = append(specs, object{"toolSpec": spec})
	}
	return encode(specs...)
}

func (w bedrockWire) results(_ *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	var blocks []object
	var moved []part
	for _, o := range outcomes {
		if !w.status {
			o = o.flagged()
		}
		o, attached := o.withTextError()
		moved = append(moved, attached...)
		inner := make([]object, len(o.parts))
		for i, p := range o.parts {
			inner[i] = bedrockBlock(p, fmt.Sprintf("result-%.4x-%d", sha256.Sum256([]byte(o.CallID)), i))
		}
		result := object{"toolUseId": o.CallID, "content": inner}.with(w.status && o.Err != nil, "status", "error")
		blocks = append(blocks, object{"toolResult": result})
	}
	return encode(object{"role": "user", "content": append(blocks, blocksOf(w, moved)...)})
}

func (w bedrockWire) message(from kind, parts []part) object {
	return object{"role": role(from), "content": blocksOf(w, parts)}
}

func (bedrockWire) block(p part) object { return bedrockBlock(p, newDocumentName()) }

// newDocumentName returns a name in Converse's small alphabet that no other
// document of the conversation has.
func newDocumentName() string { return "document-" + rand.Text()[:10] }

func bedrockBlock(p part, documentName string) object {
	media := object{"format": bedrockFormats[p.mimeType], "source": object{"bytes": p.data}}
	switch {
	case p.data == nil:
		return object{"text": p.text}
	case isImage(p.mimeType):
		return object{"image": media}
	}
	media["name"] = documentName
	return object{"document": media}
}

func (bedrockWire) reply(body json.RawMessage) ([]json.RawMessage, ending, bool) {
	message := rawjson.Get(body, "output", "message")
	end := endingAt(body, "stopReason", map[string]endKind{
		"end_turn": finished, "tool_use": finished,
		"guardrail_intervened": failed, "content_filtered": failed, "malformed_model_output": failed, "malformed_tool_use": failed,
	})
	return []json.RawMessage{rawjson.Set(message, "role", rawjson.Quote("assistant"))}, end, message != nil
}

func (w bedrockWire) parse(message json.RawMessage) *node {
	from, content := rawjson.StringAt(message, "role"), rawjson.Get(message, "content")
	if from != "user" && from != "assistant" || content != nil && !rawjson.IsArray(content) || rawjson.Get(message, "parts") != nil {
		return nil
	}
	return (&node{raw: message, kind: sideOf(from)}).holdingAt(w.parseBlock, "content")
}

func (w bedrockWire) parseBlock(block json.RawMessage) *node {
	n := &node{raw: block}
	for key, value := range rawjson.Members(block) {
		if rawjson.IsNull(value) {
			continue
		}
		switch key {
		case "type":
			return nil
		case "text":
			n.kind, n.text = kindText, rawjson.StringAt(block, key)
		case "json":
			n.text = string(value)
		case "image", "document":
			n.kind, n.name, n.base64 = kindMedia, rawjson.StringAt(value, "name"), rawjson.StringAt(value, "source", "bytes")
			n.mimeType = key + "/" + rawjson.StringAt(value, "format") // Only an image's is read.
		case "reasoningContent":
			n.kind = kindThought
		case "toolUse":
			if rawjson.StringAt(value, "type") != "server_tool_use" {
				return n.asCall(callPaths{id: []string{key, "toolUseId"}, name: []string{key, "name"}, arguments: []string{key, "input"}})
			}
		case "toolResult":
			n.as(kindResult, key, "toolUseId")
			n.failed = rawjson.StringAt(value, "status") == "error"
			return n.holdingAt(w.parseBlock, key, "content")
		}
	}
	return n
}

// finish makes the roles alternate, and the names of documents distinct.
func (w bedrockWire) finish(messages []*node) []*node {
	named := map[string]bool{}
	for _, a := range attachmentsIn(messages) {
		if a.name != "" && named[a.name] {
			a.raw = setAt(a.raw, rawjson.Quote(newDocumentName()), "document", "name")
		}
		named[a.name] = true
	}
	var alternating []*node
	for _, m := range messages {
		last := len(alternating) - 1
		switch {
		case last < 0 || alternating[last].kind != m.kind:
			alternating = append(alternating, m)
		case !w.status && slices.ContainsFunc(alternating[last].children, is(kindResult)):
			alternating = append(alternating, newMessage(w, kindModel, "(Interrupted.)"), m)
		default:
			alternating[last].children = append(alternating[last].children, m.children...)
		}
	}
	return alternating
}
