package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/internal/metakey"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	defaultPreviewBytes = 64 << 10
	minPreviewBytes     = 256
	// blockOverhead is the size of a text block with no text, and its comma.
	blockOverhead = len(`{"type":"text","text":""},`)
	// minCut is the least room in which cut text still says something.
	minCut = 96
)

// PreviewOptions bound a preview. A nil *PreviewOptions means the defaults.
type PreviewOptions struct {
	// MaxBytes limits the preview's JSON. Zero or less means 64 KiB, and a limit
	// under 256 is raised to that.
	MaxBytes int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Preview returns a bounded copy of the JSON of a tool's result, which is itself
// a tool's result, and reports whether it is the whole of it.
//
// A result that fits is returned byte for byte. In a larger one, isError is kept,
// text stays plain text and loses its middle if it must, and each other block
// becomes a short note. Structured content gets the room that the text leaves:
// it is kept whole, or else shown as cut text. Anything that is not a JSON object
// is taken as text. A preview of more than plain text says so in its _meta, so
// that [DeferOutput] treats it as it would the whole.
func Preview(result json.RawMessage, opts *PreviewOptions) (preview json.RawMessage, whole bool) {
	limit := defaultPreviewBytes
	if opts != nil && opts.MaxBytes > 0 {
		limit = max(opts.MaxBytes, minPreviewBytes)
	}
	if len(result) <= limit && bytes.HasPrefix(bytes.TrimSpace(result), []byte("{")) && json.Valid(result) {
		return bytes.Clone(result), true
	}
	fields := validJSON(result)
	text, tail := previewText(result, fields), ""
	if failed(fields) {
		tail = `,"isError":true`
	} else if hasContent(fields) && !isPlainResult(fields) {
		tail = `,"_meta":{"` + metakey.Inline + `":true}`
	}
	room := limit - len(`{"content":[]}`) - len(tail)

	var content []string
	add := func(text string) {
		block := `{"type":"text","text":"` + cutMiddle(text, room-blockOverhead) + `"}`
		content = append(content, block)
		room -= len(block) + len(",")
	}
	if text != "" {
		add(text)
	}
	const key = `,"structuredContent":`
	switch structured := rawjson.Get(fields, "structuredContent"); {
	case absent(structured):
	case len(key)+len(structured) <= room:
		tail = key + string(structured) + tail
	case room >= blockOverhead+minCut:
		add(string(structured))
	}
	return json.RawMessage(`{"content":[` + strings.Join(content, ",") + `]` + tail + `}`), false
}

// previewText returns what a result says, as one text.
func previewText(result []byte, fields json.RawMessage) string {
	if !hasContent(fields) {
		return cmp.Or(jsonString(fields), string(result))
	}
	var text strings.Builder
	for block := range blocks(fields) {
		text.WriteByte('\n')
		text.WriteString(blockText(block))
	}
	return strings.TrimPrefix(text.String(), "\n")
}

func blockText(block json.RawMessage) string {
	kind := jsonString(rawjson.Get(block, "type"))
	switch kind {
	case "":
		return cmp.Or(jsonString(block), string(block))
	case "text":
		return cmp.Or(jsonString(rawjson.Get(block, "text")), strings.TrimPrefix(string(rawjson.Get(block, "text")), `""`))
	case "resource":
		block = rawjson.Get(block, "resource")
	}
	words := strings.Fields(kind + " " + jsonString(rawjson.Get(block, "mimeType")) + " " + jsonString(rawjson.Get(block, "uri")))
	note := "[" + strings.Join(words, " ")
	if text := jsonString(rawjson.Get(block, "text")); text != "" {
		return note + "]\n" + text
	}
	if kind == "resource_link" {
		return note + "]"
	}
	return note + " omitted]"
}

// cutMiddle returns s escaped for a JSON string, in at most room bytes. If it has
// to, it replaces whole characters in the middle with a note.
func cutMiddle(s string, room int) string {
	if len(s) <= room {
		if escaped := escape(s); len(escaped) <= room {
			return escaped
		}
	}
	const note = "\n[... %d bytes omitted ...]\n"
	room -= len(escape(fmt.Sprintf(note, len(s))))
	head, tail := 0, len(s)
	for half := room / 2; head < tail; {
		r, size := utf8.DecodeRuneInString(s[head:])
		if room-escapedLen(r) < half {
			break
		}
		head, room = head+size, room-escapedLen(r)
	}
	for head < tail {
		r, size := utf8.DecodeLastRuneInString(s[head:tail])
		if room < escapedLen(r) {
			break
		}
		tail, room = tail-size, room-escapedLen(r)
	}
	return escape(s[:head] + fmt.Sprintf(note, tail-head) + s[tail:])
}

// escape returns s as the inside of a JSON string.
func escape(s string) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // a string always encodes
	return b.String()[1 : b.Len()-len("\"\n")]
}

// escapedLen is the most that escape writes for r.
func escapedLen(r rune) int {
	switch {
	case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
		return 2
	case r < ' ' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
		return len(`\u0000`)
	}
	return utf8.RuneLen(r)
}
