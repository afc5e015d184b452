// Package wildcard matches names against patterns in which only "*" is special.
package wildcard

import "strings"

// Match reports whether the whole of name fits pattern, where each "*" stands
// for any text, even none.
func Match(pattern, name string) bool {
	part, pattern, more := strings.Cut(pattern, "*")
	if !more {
		return part == name
	}
	name, ok := strings.CutPrefix(name, part)
	for ok {
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}
