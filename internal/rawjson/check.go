package rawjson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// MaxDepth is the nesting at which encoding/json gives up.
const MaxDepth = 10000

// A Mistake is what makes a text unacceptable as JSON.
type Mistake uint8

// The mistakes that callers tell apart. All others are bad syntax.
const (
	NoMistake Mistake = iota
	TooDeep
	TrailingText
	noValue
	noKey
	noColon
	noNextMember
	noNextElement
	noClosingQuote
	controlCharacter
	badEscape
	noDigit
)

var expected = [...]string{
	TrailingText:     "nothing after the value",
	noValue:          "a value (an object, array, number, string in double quotes, true, false or null)",
	noKey:            "a key in double quotes",
	noColon:          "':'",
	noNextMember:     "',' or '}'",
	noNextElement:    "',' or ']'",
	noClosingQuote:   "a closing quote",
	controlCharacter: `an escape such as \n in place of a control character`,
	badEscape:        `a valid escape (a backslash itself is written \\)`,
	noDigit:          "a digit",
}

// Check reports why untrusted text is not one JSON value with at most maxDepth
// nested objects and arrays. A maxDepth that is not between 1 and 10,000 means
// 10,000. The error gives the place and what was expected there, and quotes
// one character at most.
func Check(v []byte, maxDepth int) error {
	if maxDepth <= 0 || maxDepth > MaxDepth {
		maxDepth = MaxDepth
	}
	i, mistake := Scan(v, maxDepth, nil)
	switch {
	case mistake == NoMistake:
		return nil
	case mistake == TooDeep:
		return fmt.Errorf("the JSON is nested more than %d levels deep", maxDepth)
	case i >= len(v):
		return errors.New("the JSON ends too early: expected " + expected[mistake])
	}
	found, _ := utf8.DecodeRune(v[i:])
	line := 1 + bytes.Count(v[:i], []byte{'\n'})
	column := 1 + utf8.RuneCount(v[bytes.LastIndexByte(v[:i], '\n')+1:i])
	return fmt.Errorf("invalid JSON at line %d, column %d: expected %s, found %q", line, column, expected[mistake], found)
}

// Scan checks untrusted text as [Check] does, and returns its first mistake and
// where that is. With TrailingText, v[:at] is valid. In the same pass visit, if
// not nil, gets each member of an outermost object, with its key still quoted,
// or each element of an outermost array.
func Scan(v []byte, maxDepth int, visit func(key, value []byte)) (at int, mistake Mistake) {
	if at = skipSpace(v, 0); byteAt(v, at) == '{' || byteAt(v, at) == '[' {
		at, mistake = scanContainer(v, at, maxDepth, visit)
	} else {
		at, mistake = scanValue(v, at, maxDepth)
	}
	if mistake != NoMistake {
		return at, mistake
	}
	if at = skipSpace(v, at); at < len(v) {
		return at, TrailingText
	}
	return at, NoMistake
}

// scanValue, like the functions below it, returns the offset after the value at
// i, or the offset of a mistake.
func scanValue(v []byte, i, depth int) (int, Mistake) {
	switch c := byteAt(v, i); c {
	case '"':
		return scanString(v, i)
	case '{', '[':
		return scanContainer(v, i, depth, nil)
	case 't':
		return scanWord(v, i, "true")
	case 'f':
		return scanWord(v, i, "false")
	case 'n':
		return scanWord(v, i, "null")
	default:
		if c != '-' && !isDigit(c) {
			return i, noValue
		}
		return scanNumber(v, i)
	}
}

func scanContainer(v []byte, i, depth int, visit func(key, value []byte)) (_ int, mistake Mistake) {
	if depth <= 0 {
		return i, TooDeep
	}
	closer := v[i] + 2 // '{' and '[' are each two below their closers
	if i = skipSpace(v, i+1); byteAt(v, i) == closer {
		return i + 1, NoMistake
	}
	for {
		keyStart, keyEnd := i, i
		if closer == '}' {
			if byteAt(v, i) != '"' {
				return i, noKey
			}
			if keyEnd, mistake = scanString(v, i); mistake != NoMistake {
				return keyEnd, mistake
			}
			if i = skipSpace(v, keyEnd); byteAt(v, i) != ':' {
				return i, noColon
			}
			i = skipSpace(v, i+1)
		}
		end, mistake := scanValue(v, i, depth-1)
		if mistake != NoMistake {
			return end, mistake
		}
		if visit != nil {
			visit(v[keyStart:keyEnd], v[i:end:end])
		}
		switch i = skipSpace(v, end); {
		case byteAt(v, i) == ',':
			i = skipSpace(v, i+1)
		case byteAt(v, i) == closer:
			return i + 1, NoMistake
		case closer == '}':
			return i, noNextMember
		default:
			return i, noNextElement
		}
	}
}

func scanString(v []byte, i int) (int, Mistake) {
	for i++; ; {
		// This is PlainEnd's loop, which is too large to be inlined. Most strings are
		// short, and the call would cost as much as the search.
		for {
			if i+8 > len(v) {
				i = PlainEnd(v, i)
				break
			}
			if found := specialBytes(binary.LittleEndian.Uint64(v[i : i+8])); found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
			i += 8
		}
		switch {
		case i >= len(v):
			return i, noClosingQuote
		case v[i] == '"':
			return i + 1, NoMistake
		case v[i] != '\\':
			return i, controlCharacter
		case shortEscapes[byteAt(v, i+1)] != 0:
			i += 2
		case hexEscape(v[i:]) >= 0:
			i += 6
		default:
			return i + 1, badEscape
		}
	}
}

func scanWord(v []byte, i int, word string) (int, Mistake) {
	if end := i + len(word); end <= len(v) && string(v[i:end]) == word {
		return end, NoMistake
	}
	return i, noValue
}

func scanNumber(v []byte, i int) (_ int, mistake Mistake) {
	if v[i] == '-' {
		i++
	}
	if byteAt(v, i) == '0' {
		i++
	} else if i, mistake = scanDigits(v, i); mistake != NoMistake {
		return i, mistake
	}
	if byteAt(v, i) == '.' {
		if i, mistake = scanDigits(v, i+1); mistake != NoMistake {
			return i, mistake
		}
	}
	if c := byteAt(v, i); c != 'e' && c != 'E' {
		return i, NoMistake
	}
	if c := byteAt(v, i+1); c == '+' || c == '-' {
		i++
	}
	return scanDigits(v, i+1)
}

func scanDigits(v []byte, i int) (int, Mistake) {
	if !isDigit(byteAt(v, i)) {
		return i, noDigit
	}
	for isDigit(byteAt(v, i)) {
		i++
	}
	return i, NoMistake
}

func byteAt(v []byte, i int) byte {
	if i < len(v) {
		return v[i]
	}
	return 0
}

// DuplicateKey returns the first key that some object in v, at any depth,
// holds twice. Parsers disagree on which of the two counts.
func DuplicateKey(v []byte) (string, bool) {
	type member struct {
		object int // the offset of its brace
		key    string
	}
	seen := map[member]struct{}{}
	objects := make([]int, 0, 16)
	for i := 0; i < len(v); i++ {
		switch {
		case v[i] == '{':
			objects = append(objects, i)
		case v[i] == '}' && len(objects) > 0:
			objects = objects[:len(objects)-1]
		case v[i] == '"':
			end := stringEnd(v, i)
			if len(objects) > 0 && byteAt(v, skipSpace(v, end)) == ':' {
				m := member{objects[len(objects)-1], keyString(v[i:end])}
				if _, ok := seen[m]; ok {
					return m.key, true
				}
				seen[m] = struct{}{}
			}
			i = end - 1
		}
	}
	return "", false
}
