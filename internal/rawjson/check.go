package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"
)

// depthLimit is the nesting at which encoding/json gives up.
const depthLimit = 10000

// Check reports why untrusted text is not one JSON value with at most maxDepth
// nested objects and arrays. A maxDepth that is not between 1 and 10,000 means
// 10,000. The error gives the place and what was expected there, and quotes
// one character at most.
func Check(v []byte, maxDepth int) error {
	if maxDepth <= 0 || maxDepth > depthLimit {
		maxDepth = depthLimit
	}
	i, want := checkValue(v, skipSpace(v, 0), maxDepth)
	if want == "" {
		if i = skipSpace(v, i); i == len(v) {
			return nil
		}
		want = "nothing after the value"
	}
	switch {
	case want == wantShallower:
		return fmt.Errorf("the JSON is nested more than %d levels deep", maxDepth)
	case i >= len(v):
		return errors.New("the JSON ends too early: expected " + want)
	}
	found, _ := utf8.DecodeRune(v[i:])
	line := 1 + bytes.Count(v[:i], []byte{'\n'})
	column := 1 + utf8.RuneCount(v[bytes.LastIndexByte(v[:i], '\n')+1:i])
	return fmt.Errorf("invalid JSON at line %d, column %d: expected %s, found %q", line, column, want, found)
}

const wantShallower = "less nesting"

// checkValue returns the offset after the value at i, or the offset of a
// mistake and what was expected there.
func checkValue(v []byte, i, depth int) (end int, want string) {
	switch c := byteAt(v, i); {
	case c == '"':
		return checkString(v, i)
	case c == '{' || c == '[':
		return checkContainer(v, i, depth)
	case c == '-' || isDigit(c):
		return checkNumber(v, i)
	}
	for _, word := range [...]string{"true", "false", "null"} {
		if len(v)-i >= len(word) && string(v[i:i+len(word)]) == word {
			return i + len(word), ""
		}
	}
	return i, "a value (an object, array, number, string in double quotes, true, false or null)"
}

func checkContainer(v []byte, i, depth int) (end int, want string) {
	if depth == 0 {
		return i, wantShallower
	}
	closer, wantNext := byte(']'), "',' or ']'"
	if v[i] == '{' {
		closer, wantNext = '}', "',' or '}'"
	}
	if i = skipSpace(v, i+1); byteAt(v, i) == closer {
		return i + 1, ""
	}
	for {
		if closer == '}' {
			if byteAt(v, i) != '"' {
				return i, "a key in double quotes"
			}
			if i, want = checkString(v, i); want != "" {
				return i, want
			}
			if i = skipSpace(v, i); byteAt(v, i) != ':' {
				return i, "':'"
			}
			i = skipSpace(v, i+1)
		}
		if i, want = checkValue(v, i, depth-1); want != "" {
			return i, want
		}
		switch i = skipSpace(v, i); byteAt(v, i) {
		case closer:
			return i + 1, ""
		case ',':
			i = skipSpace(v, i+1)
		default:
			return i, wantNext
		}
	}
}

func checkString(v []byte, i int) (end int, want string) {
	for i++; ; {
		switch i = plainEnd(v, i); {
		case i == len(v):
			return i, "a closing quote"
		case v[i] == '"':
			return i + 1, ""
		case v[i] != '\\':
			return i, `an escape such as \n in place of a control character`
		case shortEscapes[byteAt(v, i+1)] != 0:
			i += 2
		case hexEscape(v[i:]) >= 0:
			i += 6
		default:
			return i + 1, `a valid escape (a backslash itself is written \\)`
		}
	}
}

func checkNumber(v []byte, i int) (end int, want string) {
	if v[i] == '-' {
		i++
	}
	if byteAt(v, i) == '0' {
		i++
	} else if i, want = checkDigits(v, i); want != "" {
		return i, want
	}
	if byteAt(v, i) == '.' {
		if i, want = checkDigits(v, i+1); want != "" {
			return i, want
		}
	}
	if c := byteAt(v, i); c != 'e' && c != 'E' {
		return i, ""
	}
	if c := byteAt(v, i+1); c == '+' || c == '-' {
		i++
	}
	return checkDigits(v, i+1)
}

func checkDigits(v []byte, i int) (end int, want string) {
	if !isDigit(byteAt(v, i)) {
		return i, "a digit"
	}
	for isDigit(byteAt(v, i)) {
		i++
	}
	return i, ""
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
