package history

import (
	"encoding/json"
	"iter"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Results are read in place. Servers send wrongly typed fields, and one of those
// must not cost the rest; and many small values, once decoded, would take many
// times their size.

// validJSON returns nil for anything that is not JSON.
func validJSON(raw []byte) json.RawMessage {
	if !json.Valid(raw) {
		return nil
	}
	return raw
}

// jsonString returns "" for anything but a string.
func jsonString(raw []byte) string {
	s, _ := rawjson.String(raw)
	return s
}

func absent(raw []byte) bool { return len(raw) == 0 || string(raw) == "null" }

// failed reports whether a result says that its tool failed. Any isError but a
// plain denial counts.
func failed(result json.RawMessage) bool {
	flag := rawjson.Get(result, "isError")
	return !absent(flag) && string(flag) != "false" && string(flag) != `"false"` && string(flag) != "0"
}

func hasContent(result json.RawMessage) bool {
	return !absent(rawjson.Get(result, "content")) || !absent(rawjson.Get(result, "structuredContent"))
}

// blocks yields a result's content. Content that is not a list is one block.
func blocks(result json.RawMessage) iter.Seq[json.RawMessage] {
	content := rawjson.Get(result, "content")
	if absent(content) || rawjson.IsArray(content) {
		return rawjson.Elements(content)
	}
	return slices.Values([]json.RawMessage{content})
}
