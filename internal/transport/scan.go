package transport

import (
	"encoding/binary"
	"math/bits"
)

// The scanner checks JSON syntax and depth, and finds an envelope's members, all
// in one pass, where package rawjson would read a large message twice. Each
// function takes the index of a value's first byte, and returns the index after
// its last, or one of these.
const (
	badSyntax = -1
	tooDeep   = -2
)

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

// scanValue allows room more levels of nesting.
func scanValue(b []byte, i, room int) int {
	if i >= len(b) {
		return badSyntax
	}
	switch b[i] {
	case '"':
		return scanString(b, i)
	case '{', '[':
		return scanContainer(b, i, room, nil)
	case 't':
		return scanWord(b, i, "true")
	case 'f':
		return scanWord(b, i, "false")
	case 'n':
		return scanWord(b, i, "null")
	}
	return scanNumber(b, i)
}

// scanContainer scans an object or an array. visit, if not nil, gets each
// member, with its key still quoted, or each element.
func scanContainer(b []byte, i, room int, visit func(key, value []byte)) int {
	if room <= 0 {
		return tooDeep
	}
	closer := b[i] + 2 // '{' and '[' are each two below their closers
	if i = skipSpace(b, i+1); i < len(b) && b[i] == closer {
		return i + 1
	}
	for {
		var key []byte
		if closer == '}' {
			if i >= len(b) || b[i] != '"' {
				return badSyntax
			}
			end := scanString(b, i)
			if end < 0 {
				return end
			}
			key = b[i:end]
			if i = skipSpace(b, end); i >= len(b) || b[i] != ':' {
				return badSyntax
			}
			i = skipSpace(b, i+1)
		}
		end := scanValue(b, i, room-1)
		if end < 0 {
			return end
		}
		if visit != nil {
			visit(key, b[i:end:end])
		}
		switch i = skipSpace(b, end); {
		case i >= len(b):
			return badSyntax
		case b[i] == closer:
			return i + 1
		case b[i] != ',':
			return badSyntax
		}
		i = skipSpace(b, i+1)
	}
}

// plainRun returns the index of the first quote, backslash or control character
// at or after i, or len(b). It looks at eight bytes at a time.
func plainRun(b []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(b); i += 8 {
		w := binary.LittleEndian.Uint64(b[i:])
		if hits := ((w ^ ones*'"' - ones) | (w ^ ones*'\\' - ones) | (w - ones*' ')) &^ w & highs; hits != 0 {
			return i + bits.TrailingZeros64(hits)/8
		}
	}
	for i < len(b) && b[i] != '"' && b[i] != '\\' && b[i] >= ' ' {
		i++
	}
	return i
}

func scanString(b []byte, i int) int {
	for i++; ; {
		if i = plainRun(b, i); i >= len(b) || b[i] < ' ' {
			return badSyntax
		}
		if b[i] == '"' {
			return i + 1
		}
		if i++; i >= len(b) {
			return badSyntax
		}
		switch b[i] {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			i++
		case 'u':
			if i+4 >= len(b) || !isHex(b[i+1]) || !isHex(b[i+2]) || !isHex(b[i+3]) || !isHex(b[i+4]) {
				return badSyntax
			}
			i += 5
		default:
			return badSyntax
		}
	}
}

func isHex(c byte) bool { return c-'0' < 10 || (c|0x20)-'a' < 6 }

func scanWord(b []byte, i int, word string) int {
	if end := i + len(word); end <= len(b) && string(b[i:end]) == word {
		return end
	}
	return badSyntax
}

func scanNumber(b []byte, i int) int {
	if b[i] == '-' {
		i++
	}
	if i < len(b) && b[i] == '0' {
		i++
	} else if i = scanDigits(b, i); i < 0 {
		return i
	}
	if i < len(b) && b[i] == '.' {
		if i = scanDigits(b, i+1); i < 0 {
			return i
		}
	}
	if i < len(b) && b[i]|0x20 == 'e' {
		if i++; i < len(b) && (b[i] == '+' || b[i] == '-') {
			i++
		}
		return scanDigits(b, i)
	}
	return i
}

func scanDigits(b []byte, start int) int {
	i := start
	for i < len(b) && b[i]-'0' < 10 {
		i++
	}
	if i == start {
		return badSyntax
	}
	return i
}
