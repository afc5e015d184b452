package codemode

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxValueDepth is the deepest JSON that a script is given parsed.
const maxValueDepth = 1000

func isJSON(text []byte) bool {
	_, mistake := rawjson.Scan(text, maxValueDepth, nil)
	return len(text) > 0 && mistake == rawjson.NoMistake
}

// plainValue is a result's structured content; else its text, parsed if it is JSON. A
// result with neither, such as an image alone, is given in full.
func plainValue(res *mcpruntime.Result) json.RawMessage {
	if !rawjson.IsNull(res.Structured) && isJSON(res.Structured) {
		return res.Structured
	}
	var texts []string
	for _, block := range res.Content {
		switch b := block.(type) {
		case *mcp.TextContent:
			texts = append(texts, b.Text)
		case *mcp.EmbeddedResource:
			if b.Resource != nil && b.Resource.Blob == nil {
				texts = append(texts, b.Resource.Text)
			}
		}
	}
	if texts == nil && len(res.Content) > 0 {
		return fullValue(res)
	}
	text := strings.Join(texts, "\n")
	if value := []byte(text); isJSON(value) {
		return value
	}
	return rawjson.Quote(text)
}

// fullValue is a result in the protocol's form, without the _meta that a model never sees.
func fullValue(res *mcpruntime.Result) json.RawMessage {
	value := []byte(`{"content":[`)
	for _, block := range res.Content {
		if encoded, err := json.Marshal(block); err == nil {
			if resource := rawjson.Get(encoded, "resource"); resource != nil {
				encoded = rawjson.Set(encoded, "resource", rawjson.Set(resource, "_meta", nil))
			}
			if value[len(value)-1] != '[' {
				value = append(value, ',')
			}
			value = append(value, rawjson.Set(encoded, "_meta", nil)...)
		}
	}
	value = append(value, ']')
	if isJSON(res.Structured) {
		value = append(append(value, `,"structuredContent":`...), res.Structured...)
	}
	return append(value, '}')
}

// errorValue holds the members of the Error that a failed request throws.
func errorValue(r *request, res *mcpruntime.Result) json.RawMessage {
	failure := struct {
		Kind       string `json:"kind"`
		Message    string `json:"message"`
		Tool       string `json:"tool,omitempty"`
		MayHaveRun bool   `json:"mayHaveRun"`
	}{mcpruntime.ErrorKind(res.Err), cmp.Or(res.Text(), res.Err.Error()), r.called(), res.MayHaveRun}
	value, _ := json.Marshal(failure) // Strings always encode.
	return value
}
