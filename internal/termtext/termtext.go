// Package termtext makes untrusted text safe to print on a terminal.
package termtext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape replaces, with Go escapes such as \x1b and \u202e, whatever could move
// the cursor, reorder a line or hide in it: control and bidirectional
// characters, invisible ones, and invalid UTF-8. It keeps \n and \t.
func Escape(s string) string { return escape(s, true) }

// Line is like [Escape], but also replaces \n and \t.
func Line(s string) string { return escape(s, false) }

func escape(s string, keepLayout bool) string {
	var out strings.Builder
	start := 0
	for i, r := range s {
		_, size := utf8.DecodeRuneInString(s[i:])
		invalid := r == utf8.RuneError && size == 1
		if !invalid && (!hidden(r) || keepLayout && (r == '\n' || r == '\t')) {
			continue
		}
		out.WriteString(s[start:i])
		if invalid {
			fmt.Fprintf(&out, `\x%02x`, s[i])
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		start = i + size
	}
	if start == 0 {
		return s
	}
	return out.String() + s[start:]
}

func hidden(r rune) bool {
	switch {
	case r < '\u00ad':
		return unicode.IsControl(r)
	case r == '\u200c' || r == '\u200d':
		return false // Persian, Indic scripts and emoji are spelled with the joiners.
	}
	return unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}
