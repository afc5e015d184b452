package provider

import (
	"crypto/rand"
	"encoding/json"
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
		media: mediaRules{maxBytes: sizes}.unless(o.TextOnly),
		wire:  geminiWire{openAPI: o.OpenAPI},
	}
	if o.OpenAPI {
		d.rules = schemafit.GeminiOpenAPI
	}
	return d
}

// localID begins the ID of a call that came without one, which must not be sent back.
const localID = "local_"

type geminiWire struct{ openAPI bool }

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

func (geminiWire) calls(_ *mcpruntime.Catalog, reply json.RawMessage) ([]*mcpruntime.Call, bool) {
	candidate := firstOf(rawjson.Get(reply, "candidates"))
	var calls []*mcpruntime.Call
	for part := range rawjson.Elements(rawjson.Get(candidate, "content", "parts")) {
		if f := rawjson.Get(part, "functionCall"); f != nil {
			call := &mcpruntime.Call{ID: text(f, "id"), Name: text(f, "name"), Arguments: rawjson.Get(f, "args")}
			if call.ID == "" {
				call.ID = localID + rand.Text()
			}
			calls = append(calls, call)
		}
	}
	return calls, candidate != nil
}

func (geminiWire) results(_ *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	parts := make([]object, len(outcomes))
	for i, o := range outcomes {
		text, media := o.split()
		var inline []object
		for _, p := range media {
			inline = append(inline, object{"inlineData": object{"mimeType": p.mimeType, "data": p.data}})
		}
		response := object{}.with(o.Err == nil, "output", text).with(o.Err != nil, "error", text)
		parts[i] = object{"functionResponse": object{"name": o.Name, "response": response}.
			with(o.CallID != "" && !strings.HasPrefix(o.CallID, localID), "id", o.CallID).with(inline != nil, "parts", inline)}
	}
	return encode(object{"role": "user", "parts": parts})
}
