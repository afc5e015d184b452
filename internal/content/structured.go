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
// text block is already that JSON, or the text is all that the data wraps. It
// does not change its input.
func WithStructured(blocks []mcp.Content, structured json.RawMessage) []mcp.Content {
	if rawjson.IsNull(structured) || repeats(blocks, structured) {
		return blocks
	}
	if inner := unwrap(structured); inner != nil && (repeats(blocks, inner) || spreads(blocks, inner)) {
		return blocks
	}
	return append(slices.Clip(blocks), &mcp.TextContent{Text: readable(structured)})
}

// readable returns JSON with the characters that some encoders write as \u
// escapes spelled out. A model reads them better, and in far fewer tokens.
func readable(data []byte) string {
	if !bytes.Contains(data, []byte(`\u`)) {
		return string(data)
	}
	out := make([]byte, 0, len(data))
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return string(append(out, data...))
		}
		end, escaped := start+1, false
		for ; end < len(data) && data[end] != '"'; end++ {
			if data[end] == '\\' {
				end, escaped = end+1, true
			}
		}
		end = min(end+1, len(data))
		var text string
		if escaped {
			text, escaped = rawjson.String(data[start:end])
		}
		if escaped {
			out = rawjson.AppendQuote(append(out, data[:start]...), text)
		} else {
			out = append(out, data[:end]...)
		}
		data = data[end:]
	}
}

// spreads reports whether the blocks are the elements of a list, one in each.
func spreads(blocks []mcp.Content, list json.RawMessage) bool {
	n := 0
	for element := range rawjson.Elements(list) {
		if n++; n > len(blocks) || !repeats(blocks[n-1:n], element) {
			return false
		}
	}
	return n > 0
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
		if text == "" || text[0] != value[0] || max(len(text), len(value)) > rawjson.CanonicalLimit {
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
