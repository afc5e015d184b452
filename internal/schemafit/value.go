package schemafit

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// A kind is a JSON type, spelled as in a schema.
const (
	kindNull    = "null"
	kindBoolean = "boolean"
	kindNumber  = "number"
	kindInteger = "integer" // in a schema only; a value is a number
	kindString  = "string"
	kindArray   = "array"
	kindObject  = "object"
)

// value is JSON that keeps its key order and the spelling of its numbers. A
// parsed value is never changed. Reading from a nil value finds nothing.
type value struct {
	kind  string
	raw   []byte   // the source text; nil for a value that was built
	text  string   // of a string
	keys  []string // of an object
	elems []*value // of an array, or beside keys
	index map[string]int
}

// indexFrom is the number of keys from which an object is not searched in order.
const indexFrom = 12

var (
	nullValue  = &value{kind: kindNull, raw: []byte("null")}
	trueValue  = &value{kind: kindBoolean, raw: []byte("true")}
	falseValue = &value{kind: kindBoolean, raw: []byte("false")}
)

func newString(s string) *value       { return &value{kind: kindString, text: s} }
func newArray(elems ...*value) *value { return &value{kind: kindArray, elems: elems} }
func newObject() *value               { return &value{kind: kindObject} }

func newCount(n int64) *value { return &value{kind: kindNumber, raw: strconv.AppendInt(nil, n, 10)} }

func newStrings(texts []string) *value {
	list := &value{kind: kindArray, elems: make([]*value, 0, len(texts))}
	for _, s := range texts {
		list.elems = append(list.elems, newString(s))
	}
	return list
}

func (v *value) is(kind string) bool { return v != nil && v.kind == kind }
func (v *value) isTrue() bool        { return v.is(kindBoolean) && v.raw[0] == 't' }
func (v *value) isFalse() bool       { return v.is(kindBoolean) && v.raw[0] == 'f' }

// str returns the text of a string, else "".
func (v *value) str() string {
	if v == nil {
		return ""
	}
	return v.text
}

// list returns the elements of an array or the values of an object.
func (v *value) list() []*value {
	if v == nil {
		return nil
	}
	return v.elems
}

// members iterates over an object.
func (v *value) members(yield func(string, *value) bool) {
	for i := 0; v != nil && i < len(v.keys) && yield(v.keys[i], v.elems[i]); i++ {
	}
}

func (v *value) find(key string) int {
	if v.index != nil {
		if i, ok := v.index[key]; ok {
			return i
		}
		return -1
	}
	for i, k := range v.keys {
		if k == key {
			return i
		}
	}
	return -1
}

func (v *value) get(key string) *value {
	if v != nil {
		if i := v.find(key); i >= 0 {
			return v.elems[i]
		}
	}
	return nil
}

// set replaces a member in its place or appends it, and returns v.
func (v *value) set(key string, member *value) *value {
	if i := v.find(key); i >= 0 {
		v.elems[i] = member
		return v
	}
	v.keys, v.elems = append(v.keys, key), append(v.elems, member)
	if v.index == nil && len(v.keys) >= indexFrom {
		v.index = make(map[string]int, 2*len(v.keys))
		for i, k := range v.keys {
			v.index[k] = i
		}
	} else if v.index != nil {
		v.index[key] = len(v.keys) - 1
	}
	return v
}

// filter returns a new object with the members whose key passes.
func (v *value) filter(pass func(key string) bool) *value {
	n := len(v.list())
	kept := &value{kind: kindObject, keys: make([]string, 0, n), elems: make([]*value, 0, n)}
	for key, member := range v.members {
		if pass(key) {
			kept.set(key, member)
		}
	}
	return kept
}

func (v *value) clone() *value { return v.filter(func(string) bool { return true }) }

func (v *value) without(key string) *value {
	return v.filter(func(k string) bool { return k != key })
}

// appendTo writes the value with no spacing. It stops soon after b holds limit bytes.
func (v *value) appendTo(b []byte, limit int) []byte {
	switch room := max(0, limit-len(b)); {
	case v.kind == kindString && v.raw == nil:
		return rawjson.AppendQuote(b, v.text[:min(room, len(v.text))])
	case v.kind != kindArray && v.kind != kindObject:
		return append(b, v.raw[:min(room, len(v.raw))]...)
	}
	brackets := "[]"
	if v.kind == kindObject {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i, elem := range v.elems {
		if len(b) > limit {
			return b
		}
		if i > 0 {
			b = append(b, ',')
		}
		if v.kind == kindObject {
			key := v.keys[i]
			b = append(rawjson.AppendQuote(b, key[:min(len(key), max(0, limit-len(b)))]), ':')
		}
		b = elem.appendTo(b, limit)
	}
	return append(b, brackets[1])
}

func (v *value) compact() []byte { return v.appendTo(nil, math.MaxInt) }

// size is about the length of the value's JSON.
func (v *value) size() int {
	if v.raw != nil {
		return len(v.raw)
	}
	size := len(v.text) + 2
	for _, elem := range v.elems {
		size += elem.size()
	}
	return size
}

// equal compares as JSON Schema does: 1 is 1.0, and key order does not count.
func equal(a, b *value) bool {
	if a == b || a == nil || b == nil || a.kind != b.kind || a.text != b.text || len(a.elems) != len(b.elems) {
		return a == b
	}
	switch a.kind {
	case kindBoolean:
		return a.isTrue() == b.isTrue()
	case kindNumber:
		if !bytes.ContainsAny(a.raw, ".eE") && !bytes.ContainsAny(b.raw, ".eE") {
			return bytes.Equal(a.raw, b.raw)
		}
		return a.float() == b.float()
	}
	for i, elem := range a.elems {
		other := b.elems[i]
		if a.kind == kindObject {
			other = b.get(a.keys[i])
		}
		if !equal(elem, other) {
			return false
		}
	}
	return true
}

// among reports whether v is [equal] to one of values.
func (v *value) among(values []*value) bool {
	return slices.ContainsFunc(values, func(other *value) bool { return equal(v, other) })
}

// float returns a number's nearest float64, which is infinite if it is out of range.
func (v *value) float() float64 {
	f, _ := strconv.ParseFloat(string(v.raw), 64)
	return f
}

// parse returns nil unless data is JSON. The check also bounds the nesting, and
// with it every recursion over a value.
func parse(data []byte) *value { return new(Workspace).parse(data) }

func (w *Workspace) parse(data []byte) *value {
	if rawjson.Check(data, 0) != nil {
		return nil
	}
	p := parser{space: w, data: data, text: string(data)}
	return p.value()
}

// parser reads text that is known to be valid.
type parser struct {
	data  []byte
	text  string // data again, for strings to share
	at    int
	space *Workspace
}

func (p *parser) skip() byte {
	for strings.IndexByte(" \t\r\n,:", p.data[p.at]) >= 0 {
		p.at++
	}
	return p.data[p.at]
}

func (p *parser) value() *value {
	first := p.skip()
	v, start := p.space.value(value{}), p.at
	switch first {
	case '{':
		v.kind, v.keys, v.elems = kindObject, p.space.keys.take(4)[:0], p.space.elems.take(4)[:0]
		for p.at++; p.skip() != '}'; {
			key := p.string()
			v.set(key, p.value())
		}
		p.at++
	case '[':
		v.kind, v.elems = kindArray, p.space.elems.take(4)[:0]
		for p.at++; p.skip() != ']'; {
			v.elems = append(v.elems, p.value())
		}
		p.at++
	case '"':
		v.kind, v.text = kindString, p.string()
	default:
		for p.at < len(p.data) && strings.IndexByte(" \t\r\n,]}", p.data[p.at]) < 0 {
			p.at++
		}
		switch first {
		case 'n':
			v.kind = kindNull
		case 't', 'f':
			v.kind = kindBoolean
		default:
			v.kind = kindNumber
		}
	}
	v.raw = p.data[start:p.at]
	return v
}

func (p *parser) string() string {
	start, escaped := p.at, false
	for p.at++; p.data[p.at] != '"'; p.at++ {
		if p.data[p.at] == '\\' {
			p.at, escaped = p.at+1, true
		}
	}
	if p.at++; !escaped {
		return p.text[start+1 : p.at-1]
	}
	s, _ := rawjson.String(p.data[start:p.at])
	return s
}
