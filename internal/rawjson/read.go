// Package rawjson reads and edits JSON text without decoding it, which keeps
// key order and large numbers, and costs a fraction of a decode.
//
// Values that it returns point into the input. Apart from [Check] and [Scan],
// functions expect valid JSON: on anything else they return promptly, with an
// unspecified result.
package rawjson

import (
	"bytes"
	"encoding/json"
	"iter"
	"unicode/utf8"
)

// Members yields an object's members in order, repeated keys included. It
// yields nothing for any other value. The keys do not point into obj.
func Members(obj []byte) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		for c := open(obj, '{'); ; {
			key, value := c.member()
			if value == nil || !yield(keyString(key), value) {
				return
			}
		}
	}
}

// QuotedMembers is [Members] with each key as it is written, quotes included. It allocates nothing.
func QuotedMembers(obj []byte) iter.Seq2[json.RawMessage, json.RawMessage] {
	return func(yield func(key, value json.RawMessage) bool) {
		for c := open(obj, '{'); ; {
			if key, value := c.member(); value == nil || !yield(key, value) {
				return
			}
		}
	}
}

// Elements yields an array's elements. It yields nothing for any other value.
func Elements(arr []byte) iter.Seq[json.RawMessage] {
	return func(yield func(json.RawMessage) bool) {
		for c := open(arr, '['); ; {
			value := c.value()
			if value == nil || !yield(value) {
				return
			}
		}
	}
}

// Get follows a path of keys through nested objects. It returns nil when the
// value is absent or null. Of repeated keys the last wins, as in encoding/json.
func Get(obj []byte, path ...string) json.RawMessage {
	for _, want := range path {
		c := open(obj, '{')
		obj = nil
		for key, value := c.member(); value != nil; key, value = c.member() {
			if keyIs(key, want) {
				obj = value
			}
		}
	}
	if IsNull(obj) {
		return nil
	}
	return trim(obj)
}

// Bool returns the value of a JSON boolean, and whether v is one.
func Bool(v []byte) (value, ok bool) {
	switch string(trim(v)) {
	case "true":
		return true, true
	case "false":
		return false, true
	}
	return false, false
}

// IsObject reports whether v is an object.
func IsObject(v []byte) bool { return first(v) == '{' }

// IsArray reports whether v is an array.
func IsArray(v []byte) bool { return first(v) == '[' }

// IsNumber reports whether v is a number.
func IsNumber(v []byte) bool {
	c := first(v)
	return c == '-' || isDigit(c)
}

// IsNull reports whether v is null or blank.
func IsNull(v []byte) bool {
	v = trim(v)
	return len(v) == 0 || string(v) == "null"
}

// A cursor steps through the contents of one object or array.
type cursor struct {
	text []byte
	at   int
}

// open returns a cursor inside v, or an exhausted one if v does not start with bracket.
func open(v []byte, bracket byte) cursor {
	i := skipSpace(v, 0)
	if i == len(v) || v[i] != bracket {
		return cursor{}
	}
	return cursor{v, i + 1}
}

// member returns the next key, still quoted, and its value, which is nil at the end.
func (c *cursor) member() (key, value []byte) {
	start := skipSpace(c.text, c.at)
	if start == len(c.text) || c.text[start] != '"' {
		return nil, nil
	}
	end := stringEnd(c.text, start)
	colon := skipSpace(c.text, end)
	if colon == len(c.text) || c.text[colon] != ':' {
		return nil, nil
	}
	c.at = colon + 1
	return c.text[start:end], c.value()
}

// value returns the next value, or nil at the end.
func (c *cursor) value() []byte {
	start := skipSpace(c.text, c.at)
	end := valueEnd(c.text, start)
	if end == start {
		return nil
	}
	c.at = skipSpace(c.text, end)
	if c.at < len(c.text) && c.text[c.at] == ',' {
		c.at++
	}
	return c.text[start:end:end]
}

// valueEnd returns the offset after the value that starts at i.
func valueEnd(v []byte, i int) int {
	if i == len(v) {
		return i
	}
	switch v[i] {
	case '"':
		return stringEnd(v, i)
	case '{', '[':
		for depth := 0; i < len(v); {
			switch v[i] {
			case '"':
				i = stringEnd(v, i)
				continue
			case '{', '[':
				depth++
			case '}', ']':
				if depth--; depth == 0 {
					return i + 1
				}
			}
			i++
		}
		return i
	}
	for i < len(v) && v[i] > ' ' && v[i] != ',' && v[i] != '}' && v[i] != ']' {
		i++
	}
	return i
}

// stringEnd returns the offset after the string whose opening quote is at start.
func stringEnd(v []byte, start int) int {
	for i := start + 1; ; i++ {
		// Most strings are short, and one word is cheaper than a call.
		if n := quoteInWord(v, i); n >= 0 {
			i += n
		} else if n = bytes.IndexByte(v[i:], '"'); n >= 0 {
			i += n
		} else {
			return len(v)
		}
		run := i
		for v[run-1] == '\\' {
			run--
		}
		if (i-run)%2 == 0 {
			return i + 1
		}
	}
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r') }

func isDigit(c byte) bool { return c-'0' < 10 }

func skipSpace(v []byte, i int) int {
	for i < len(v) && isSpace(v[i]) {
		i++
	}
	return i
}

func first(v []byte) byte {
	if i := skipSpace(v, 0); i < len(v) {
		return v[i]
	}
	return 0
}

func trim(v []byte) []byte {
	v = v[skipSpace(v, 0):]
	for len(v) > 0 && isSpace(v[len(v)-1]) {
		v = v[:len(v)-1]
	}
	return v
}

// keyIs reports whether the quoted key spells want.
func keyIs(quoted []byte, want string) bool {
	body := quoted[1 : len(quoted)-1]
	for _, c := range body {
		if c == '\\' || c >= utf8.RuneSelf {
			s, _ := String(quoted)
			return s == want
		}
	}
	return string(body) == want
}

// commonKeys holds the protocol's frequent keys by [keySlot], so that reading
// one allocates nothing. A key that loses its slot is merely copied.
var commonKeys = func() (table [512]string) {
	for _, key := range [...]string{
		"audience", "priority", "lastModified", "size", "blob", "uriTemplate", "icons", "taskSupport",
		"default", "enum", "items", "format", "additionalProperties", "$schema", "$ref", "anyOf",
		"progress", "progressToken", "total", "code", "message", "resource", "contents", "uri",
		"readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint", "execution",
		"tools", "nextCursor", "ttlMs", "cacheScope", "arguments", "properties", "required",
		"name", "title", "description", "inputSchema", "outputSchema", "annotations", "_meta",
		"content", "structuredContent", "isError", "resultType", "type", "text", "data", "mimeType",
		"jsonrpc", "id", "method", "params", "result", "error",
	} {
		table[keySlot([]byte(key))] = key
	}
	return table
}()

func keySlot(key []byte) int {
	return (len(key)*67 + int(key[0])*29 + int(key[len(key)/2])*7 + int(key[len(key)-1])) % 512
}

func keyString(quoted []byte) string {
	if body := quoted[1 : len(quoted)-1]; len(body) > 0 {
		if key := commonKeys[keySlot(body)]; key == string(body) {
			return key
		}
	}
	s, _ := String(quoted)
	return s
}
