package provider

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/schemafit"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// GeminiOptions configures [Gemini].
type GeminiOptions struct {
	// OpenAPI puts schemas in the field "parameters", which takes a subset of
	// OpenAPI 3.0. False puts them in "parametersJsonSchema".
	OpenAPI bool
	// TextOnly replaces all media in results with notes, as models before Gemini 3
	// need. False sends PNG, JPEG, WebP and PDF.
	TextOnly bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Gemini returns the dialect of Google's generateContent API. Nil options mean
// the defaults.
func Gemini(options *GeminiOptions) *Dialect {
	o := orDefault(options)
	sizes := imagesAndPDF(7_000_000, 7_000_000)
	delete(sizes, typeGIF)
	d := &Dialect{
		info:  mcpruntime.DialectInfo{Name: "gemini" + when(!o.OpenAPI, "-json") + when(o.TextOnly, "+text-only"), MaxTools: 512},
		rules: schemafit.GeminiJSON,
		names: nameRules{maxBytes: 128, noDigitFirst: true},
		media: mediaRules{
			maxBytes: sizes, hostImages: []string{"image/heic", "image/heif"},
			request: load{attachments: 900, bytes: 12_000_000},
		}.unless(o.TextOnly),
		wire: geminiWire{openAPI: o.OpenAPI},
	}
	if o.OpenAPI {
		d.rules = schemafit.GeminiOpenAPI
	}
	return d
}

// localID begins the ID of a call that came without one, which must not be sent back.
const localID = "local_"

type geminiWire struct{ openAPI bool }

func (geminiWire) layout() layout { return layout{nested: true, resultsAlone: true} }

func (w geminiWire) tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	var declarations []object
	for _, tool := range introduced(catalog.Tools()) {
		schema := schemaOf(tool)
		declarations = append(declarations, object{"name": tool.Name}.described(tool.Description).
			with(!w.openAPI, "parametersJsonSchema", schema).
			with(w.openAPI && len(rawjson.Get(schema, "properties")) > len("{}"), "parameters", schema))
	}
	if declarations == nil {
		return nil
	}
	return encode(object{"functionDeclarations": declarations})
}

func (w geminiWire) results(_ *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	parts := make([]object, len(outcomes))
	for i, o := range outcomes {
		text, media := o.split()
		response := object{}.with(o.Err == nil, "output", text).with(o.Err != nil, "error", text)
		parts[i] = object{"functionResponse": object{"name": o.Name, "response": response}.
			with(o.CallID != "" && !strings.HasPrefix(o.CallID, localID), "id", o.CallID).with(media != nil, "parts", blocksOf(w, media))}
	}
	return encode(object{"role": "user", "parts": parts})
}

func (w geminiWire) message(from kind, parts []part) object {
	return object{"role": cmp.Or(when(from == kindModel, "model"), "user"), "parts": blocksOf(w, parts)}
}

func (geminiWire) block(p part) object {
	if p.data == nil {
		return object{"text": p.text}
	}
	return object{"inlineData": object{"mimeType": p.mimeType, "data": p.data}}
}

func (geminiWire) reply(body json.RawMessage) ([]json.RawMessage, ending, bool) {
	candidate := firstOf(rawjson.Get(body, "candidates"))
	if candidate == nil {
		feedback := rawjson.Get(body, "promptFeedback")
		end := ending{kind: failed, reason: rawjson.StringAt(feedback, "blockReason"), message: rawjson.StringAt(feedback, "blockReasonMessage")}
		return nil, end, end.reason != ""
	}
	end := endingAt(candidate, "finishReason", map[string]endKind{"STOP": finished})
	if end.kind == cutOff && !slices.Contains([]string{endedEarly, "MAX_TOKENS", "CONTINUATION", "FINISH_REASON_UNSPECIFIED"}, end.reason) {
		end.kind = failed // The many other reasons are all filters and faults.
	}
	end.message = rawjson.StringAt(candidate, "finishMessage")
	return []json.RawMessage{rawjson.Set(rawjson.Get(candidate, "content"), "role", rawjson.Quote("model"))}, end, true
}

func (w geminiWire) parse(message json.RawMessage) *node {
	from := rawjson.StringAt(message, "role")
	if !slices.Contains([]string{"", "user", "model", "function"}, from) || rawjson.Get(message, "content") != nil || rawjson.Get(message, "type") != nil {
		return nil
	}
	return (&node{raw: message, kind: sideOf(from)}).holdingAt(w.parseBlock, "parts")
}

func (w geminiWire) parseBlock(block json.RawMessage) *node {
	n := &node{raw: block}
	if f := rawjson.Get(block, "functionCall"); f != nil {
		n.kind, n.id, n.name, n.arguments = kindCall, rawjson.StringAt(f, "id"), rawjson.StringAt(f, "name"), rawjson.Get(f, "args")
		n.unfinished = rawjson.BoolAt(f, "willContinue") || rawjson.Get(f, "partialArgs") != nil
		if n.unfinished || n.arguments != nil && !rawjson.IsObject(n.arguments) {
			n.raw = rawjson.Set(block, "functionCall", object{"name": n.name, "args": object{}}.with(n.id != "", "id", n.id).encode())
		}
	} else if f := rawjson.Get(block, "functionResponse"); f != nil {
		n.kind, n.id, n.name, n.text = kindResult, rawjson.StringAt(f, "id"), rawjson.StringAt(f, "name"), string(rawjson.Get(f, "response"))
		n.notePath = []string{"functionResponse", "response", "note"}
		return n.holdingAt(w.parseBlock, "functionResponse", "parts")
	} else if blob := rawjson.Get(block, "inlineData"); blob != nil {
		n.kind, n.mimeType, n.base64 = kindMedia, rawjson.StringAt(blob, "mimeType"), rawjson.StringAt(blob, "data")
	} else if text, ok := rawjson.String(rawjson.Get(block, "text")); (ok || rawjson.Equal(block, []byte("{}"))) && !rawjson.BoolAt(block, "thought") {
		n.kind, n.text, n.signed = kindText, text, rawjson.Get(block, "thoughtSignature") != nil
	}
	return n
}
