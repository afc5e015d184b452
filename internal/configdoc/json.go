package configdoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// parseJSON reads JSON with comments and trailing commas. It overwrites those
// with spaces, which keeps every offset, and leaves the grammar to encoding/json.
// A text without a value gives nil.
func parseJSON(text string) (*Value, error) {
	lines := indexLines(text)
	data, unclosed := blankComments(text)
	if unclosed >= 0 {
		return nil, &Error{lines.at(unclosed), "a /* comment is never closed"}
	}
	blankTrailingCommas(data)
	if len(bytes.Trim(data, whitespace)) == 0 {
		return nil, nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return nil, explainJSON(data, syntax, lines)
	}
	w := jsonWalker{data: data, lines: lines}
	return w.value(0)
}

func explainJSON(data []byte, err *json.SyntaxError, lines lineIndex) error {
	offset := max(min(int(err.Offset), len(bytes.TrimRight(data, whitespace)))-1, 0)
	message := err.Error()
	switch rest := string(data[offset:]); {
	case strings.Contains(message, "max depth"):
		return tooDeep(lines.at(offset))
	case strings.Contains(message, "escape"):
		message = `invalid escape in a string; write each backslash as \\`
	case strings.Contains(message, "end of JSON input"):
		message = "the file ends before a string, object or list is closed"
	case pasted(rest) != "":
		message = pasted(rest)
	case rest[0] == '\'':
		message = `JSON takes double quotes ("), not single ones`
	case strings.HasPrefix(rest, "NaN") || strings.HasPrefix(rest, "Infinity"):
		message = "JSON has no NaN or Infinity; write a number, or leave the key out"
	case rest[0] == '"' && strings.Contains(message, " after "):
		message += "; is a comma or a colon missing before it?"
	}
	return &Error{lines.at(offset), message}
}

// stringEnd returns the offset after the string that starts at i.
func stringEnd(data []byte, i int) int {
	for i++; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"', '\n':
			return i + 1
		}
	}
	return len(data)
}

// blankComments also blanks the no-break spaces that come with text copied from
// a web page. unclosed is the offset of a comment with no end, or -1.
func blankComments(text string) (data []byte, unclosed int) {
	data = []byte(text)
	for i := 0; i < len(data); {
		length := 0
		switch rest := text[i:]; {
		case rest[0] == '"':
			i = stringEnd(data, i)
			continue
		case strings.HasPrefix(rest, "//"):
			if length = strings.IndexAny(rest, "\r\n"); length < 0 {
				length = len(rest)
			}
		case strings.HasPrefix(rest, "/*"):
			if length = strings.Index(rest[2:], "*/"); length < 0 {
				return nil, i
			}
			length += len("/**/")
		case strings.HasPrefix(rest, "\u00a0"):
			length = len("\u00a0")
		}
		for j := range length {
			data[i+j] = ' '
		}
		i += max(length, 1)
	}
	return data, -1
}

func blankTrailingCommas(data []byte) {
	comma, previous := -1, byte('[')
	for i := 0; i < len(data); i++ {
		c := data[i]
		if strings.IndexByte(whitespace, c) >= 0 {
			continue
		}
		if comma >= 0 && (c == '}' || c == ']') {
			data[comma] = ' '
		}
		comma = -1
		if c == ',' && previous != '[' && previous != '{' {
			comma = i
		}
		if c == '"' {
			i = stringEnd(data, i) - 1
		}
		previous = c
	}
}

// jsonWalker builds the tree of data that is known to be valid.
type jsonWalker struct {
	data   []byte
	lines  lineIndex
	offset int
	values int
}

// peek moves to the next token and returns its first byte.
func (w *jsonWalker) peek() byte {
	for strings.IndexByte(whitespace+",:", w.data[w.offset]) >= 0 {
		w.offset++
	}
	return w.data[w.offset]
}

func (w *jsonWalker) value(depth int) (*Value, error) {
	first := w.peek()
	if depth > MaxDepth {
		return nil, tooDeep(w.lines.at(w.offset))
	}
	if w.values++; w.values > MaxValues {
		return nil, &Error{w.lines.at(w.offset), fmt.Sprintf("the file has more than %d values", MaxValues)}
	}
	v := &Value{start: w.offset}
	var err error
	switch first {
	case '{':
		v.Kind, err = Object, w.members(v, depth)
	case '[':
		v.Kind, err = List, w.items(v, depth)
	case '"':
		v.Kind = String
		v.Text, err = w.string()
	default:
		w.literal(v)
	}
	v.end = w.offset
	return v, err
}

func (w *jsonWalker) members(object *Value, depth int) (err error) {
	for w.offset++; w.peek() != '}'; {
		m := Member{Line: w.lines.at(w.offset), start: w.offset}
		if len(object.Members) == MaxKeys {
			return &Error{m.Line, fmt.Sprintf("an object has more than %d keys", MaxKeys)}
		}
		if m.Key, err = w.string(); err != nil {
			return err
		}
		if m.Value, err = w.value(depth + 1); err != nil {
			return err
		}
		object.Members = append(object.Members, m)
	}
	w.offset++
	return nil
}

func (w *jsonWalker) items(list *Value, depth int) error {
	for w.offset++; w.peek() != ']'; {
		item, err := w.value(depth + 1)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, item)
	}
	w.offset++
	return nil
}

func (w *jsonWalker) string() (s string, err error) {
	raw := w.data[w.offset:stringEnd(w.data, w.offset)]
	w.offset += len(raw)
	if bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1]), nil
	}
	err = json.Unmarshal(raw, &s)
	return s, err
}

func (w *jsonWalker) literal(v *Value) {
	rest := w.data[w.offset:]
	if end := bytes.IndexAny(rest, whitespace+",]}"); end >= 0 {
		rest = rest[:end]
	}
	w.offset += len(rest)
	switch rest[0] {
	case 'n':
		v.Kind = Null
	case 't', 'f':
		v.Kind, v.Text = Bool, string(rest)
	default:
		v.Kind, v.Text = Number, string(rest)
	}
}
