package content

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// WithStructured returns blocks with structured data added as text, unless a
// text block is already that JSON, or is all that the data wraps. It does not
// change its input.
func WithStructured(blocks []mcp.Content, structured json.RawMessage) []mcp.Content {
	if rawjson.IsNull(structured) || repeats(blocks, structured) {
		return blocks
	}
	if inner := unwrap(structured); inner != nil && repeats(blocks, inner) {
		return blocks
	}
	return append(slices.Clip(blocks), &mcp.TextContent{Text: string(structured)})
}

// unwrap returns the sole member of an object that exists only because
// structured data had to be one. Server frameworks wrap every plain value so.
func unwrap(structured json.RawMessage) (inner json.RawMessage) {
	for key, value := range rawjson.Members(structured) {
		if inner != nil || key != "result" && key != "content" {
			return nil
		}
		inner = value
	}
	return inner
}

// repeats reports whether a text block is value, or the text of it.
func repeats(blocks []mcp.Content, value json.RawMessage) bool {
	value = bytes.TrimSpace(value)
	plain, isString := rawjson.String(value)
	var canonical []byte
	for _, block := range blocks {
		t, ok := block.(*mcp.TextContent)
		if !ok || t == nil {
			continue
		}
		text := strings.TrimSpace(t.Text)
		if text == string(value) || isString && t.Text == plain {
			return true
		}
		if text == "" || text[0] != value[0] {
			continue
		}
		if canonical == nil {
			canonical = rawjson.Canonical(value)
		}
		if bytes.Equal(rawjson.Canonical([]byte(text)), canonical) {
			return true
		}
	}
	return false
}
