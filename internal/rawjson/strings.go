package rawjson

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// String returns the text of a JSON string, and whether v is one. Invalid
// UTF-8 and lone surrogates become U+FFFD, as in encoding/json.
func String(v []byte) (string, bool) {
	v = trim(v)
	if len(v) < 2 || v[0] != '"' || v[len(v)-1] != '"' {
		return "", false
	}
	body := v[1 : len(v)-1]
	if !utf8.Valid(body) {
		body = []byte(string(bytes.Runes(body)))
	}
	n := bytes.IndexByte(body, '\\')
	if n < 0 {
		return string(body), true
	}
	var out strings.Builder
	out.Grow(len(body))
	for n >= 0 {
		if n > 0 {
			out.Write(body[:n])
		}
		r, size := unescape(body[n:])
		switch {
		case size == 0:
			return "", false
		case r < utf8.RuneSelf:
			out.WriteByte(byte(r))
		default:
			out.WriteRune(r)
		}
		if body = body[n+size:]; len(body) > 0 && body[0] == '\\' {
			n = 0
		} else {
			n = bytes.IndexByte(body, '\\')
		}
	}
	out.Write(body)
	return out.String(), true
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// unescape decodes the escape that v starts with. The size is 0 for a bad one.
func unescape(v []byte) (r rune, size int) {
	if len(v) > 1 && shortEscapes[v[1]] != 0 {
		return rune(shortEscapes[v[1]]), 2
	}
	if r = hexEscape(v); r < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	if pair := utf16.DecodeRune(r, hexEscape(v[6:])); pair != utf8.RuneError {
		return pair, 12
	}
	return utf8.RuneError, 6
}

var hexValues = func() (table [256]int8) {
	for c := range table {
		table[c] = int8(strings.IndexByte("0123456789abcdef", byte(c)))
		if 'A' <= c && c <= 'F' {
			table[c] = int8(c - 'A' + 10)
		}
	}
	return table
}()

// hexEscape decodes a leading \uXXXX. Anything else gives a negative number.
func hexEscape(v []byte) rune {
	if len(v) < 6 || v[0] != '\\' || v[1] != 'u' {
		return -1
	}
	return rune(hexValues[v[2]])<<12 | rune(hexValues[v[3]])<<8 | rune(hexValues[v[4]])<<4 | rune(hexValues[v[5]])
}

// Quote returns s as a JSON string. See [AppendQuote].
func Quote(s string) json.RawMessage { return AppendQuote(make([]byte, 0, len(s)+2), s) }

// AppendQuote appends s as a JSON string, spelled as encoding/json spells it
// with HTML escaping off. Invalid UTF-8 becomes U+FFFD.
func AppendQuote(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		r, size := rune(s[i]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRuneInString(s[i:])
			if size > 1 && r != '\u2028' && r != '\u2029' {
				i += size
				continue
			}
		} else if r >= ' ' && r != '"' && r != '\\' {
			i++
			continue
		}
		dst = append(append(dst, s[start:i]...), '\\')
		if n := strings.IndexRune("\n\"\\\t\r\b\f", r); n >= 0 {
			dst = append(dst, `n"\trbf`[n])
		} else {
			dst = append(dst, 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		}
		i += size
		start = i
	}
	return append(append(dst, s[start:]...), '"')
}

// Eight bytes are searched at once: subtracting from each byte sets its high
// bit when it borrows, and the lowest bit so set is exact.
const (
	lows  = 0x0101010101010101
	highs = 0x8080808080808080
)

// quoteInWord returns the offset of a quote among the 8 bytes at i, or -1.
func quoteInWord(v []byte, i int) int {
	if i+8 > len(v) {
		return -1
	}
	w := binary.LittleEndian.Uint64(v[i:]) ^ lows*'"'
	if found := (w - lows) &^ w & highs; found != 0 {
		return bits.TrailingZeros64(found) / 8
	}
	return -1
}

// PlainEnd returns the offset of the first quote, backslash or control byte from i on.
func PlainEnd(v []byte, i int) int {
	for ; i+8 <= len(v); i += 8 {
		if found := specialBytes(binary.LittleEndian.Uint64(v[i:])); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(v) && v[i] >= ' ' && v[i] != '"' && v[i] != '\\' {
		i++
	}
	return i
}

// specialBytes marks the first quote, backslash or control byte of eight.
func specialBytes(w uint64) uint64 {
	return ((w - lows*' ') | ((w ^ lows*'"') - lows) | ((w ^ lows*'\\') - lows)) &^ w & highs
}
