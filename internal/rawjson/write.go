package rawjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Set returns a copy of obj in which key has value. A key that was there keeps
// its place, and a new one comes last. A nil or empty value deletes the key.
// An obj that is not an object counts as {}.
func Set(obj []byte, key string, value []byte) json.RawMessage {
	out := append(make([]byte, 0, len(obj)+len(key)+len(value)+6), '{')
	pending := len(value) > 0
	c := open(obj, '{')
	for k, v := c.member(); v != nil; k, v = c.member() {
		if keyIs(k, key) {
			if !pending {
				continue
			}
			v, pending = value, false
		}
		out = append(append(append(comma(out), k...), ':'), v...)
	}
	if pending {
		out = append(append(AppendQuote(comma(out), key), ':'), value...)
	}
	return append(out, '}')
}

// comma separates the next member from those that out already has after its brace.
func comma(out []byte) []byte {
	if len(out) > 1 {
		return append(out, ',')
	}
	return out
}

// Equal reports whether a and b are the same value, whatever their spacing,
// key order, escapes and spelling of numbers. Numbers are compared exactly.
func Equal(a, b []byte) bool {
	return bytes.Equal(a, b) || bytes.Equal(Canonical(a), Canonical(b))
}

// CanonicalLimit is the most text from a server that is worth giving to
// [Canonical], whose working memory can be a hundred times its input.
const CanonicalLimit = 1 << 20

// Canonical returns the one spelling of v that equal values share: compact,
// with keys sorted bytewise and only the last of a repeated key. Blank text is
// null, and invalid JSON is copied as it is. Stored digests depend on the
// output, so it must not change.
func Canonical(v []byte) []byte {
	if IsNull(v) {
		return []byte("null")
	}
	if Check(v, MaxDepth) != nil {
		return bytes.Clone(v)
	}
	root, _ := parse(v, skipSpace(v, 0))
	return root.appendTo(make([]byte, 0, len(v)))
}

// A node is a parsed value. A container's text is its opening bracket.
type node struct {
	key      string
	text     []byte
	children []node
}

// parse reads the valid value at i, and returns the offset after it.
func parse(v []byte, i int) (node, int) {
	if v[i] != '{' && v[i] != '[' {
		end := valueEnd(v, i)
		return node{text: v[i:end]}, end
	}
	n := node{text: v[i : i+1]}
	for i = skipSpace(v, i+1); v[i] != '}' && v[i] != ']'; {
		var key string
		if n.text[0] == '{' {
			end := stringEnd(v, i)
			key = keyString(v[i:end])
			i = skipSpace(v, skipSpace(v, end)+1)
		}
		child, end := parse(v, i)
		child.key = key
		n.children = append(n.children, child)
		if i = skipSpace(v, end); v[i] == ',' {
			i = skipSpace(v, i+1)
		}
	}
	return n, i + 1
}

func (n *node) appendTo(out []byte) []byte {
	switch n.text[0] {
	case '{':
		slices.SortStableFunc(n.children, func(a, b node) int { return strings.Compare(a.key, b.key) })
		out = append(out, '{')
		for i := range n.children {
			child := &n.children[i]
			if i+1 < len(n.children) && n.children[i+1].key == child.key {
				continue
			}
			out = append(child.appendTo(append(AppendQuote(out, child.key), ':')), ',')
		}
		return append(bytes.TrimSuffix(out, []byte{','}), '}')
	case '[':
		out = append(out, '[')
		for i := range n.children {
			out = append(n.children[i].appendTo(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte{','}), ']')
	case '"':
		s, _ := String(n.text)
		return AppendQuote(out, s)
	case 't', 'f', 'n':
		return append(out, n.text...)
	}
	return appendNumber(out, string(n.text))
}

// appendNumber writes a number in plain decimals where that takes little
// padding, and otherwise as an integer and an exponent. It does no arithmetic
// on the value, so 1e999999999 costs no more than 1e9.
func appendNumber(out []byte, text string) []byte {
	const maxPadding = 20
	mantissa, exponent := text, int64(0)
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(text[e+1:], 10, 60); err != nil {
			return append(out, text...)
		}
		mantissa = text[:e]
	}
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	if digits == "" {
		return append(out, '0')
	}
	if negative {
		out = append(out, '-')
	}
	exponent += int64(len(padded) - len(digits) - len(fraction))
	switch point := int64(len(digits)) + exponent; {
	case exponent > maxPadding || point < -maxPadding:
		return strconv.AppendInt(append(out, digits+"e"...), exponent, 10)
	case exponent >= 0:
		return append(out, digits+strings.Repeat("0", int(exponent))...)
	case point > 0:
		return append(out, digits[:point]+"."+digits[point:]...)
	default:
		return append(out, "0."+strings.Repeat("0", int(-point))+digits...)
	}
}
