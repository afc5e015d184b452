package termtext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for _, c := range []struct{ in, escaped, line string }{
		{"plain é 日本 \\n \ufffd", "plain é 日本 \\n \ufffd", "plain é 日本 \\n \ufffd"},
		{"a\n\tb\r", "a\n\tb\\r", `a\n\tb\r`},
		{"\x1b[2J\x7f\u009b", `\x1b[2J\x7f\u009b`, `\x1b[2J\x7f\u009b`},
		{"a\u202eb\u2066\u200b\u2028\U000e0041", `a\u202eb\u2066\u200b\u2028\U000e0041`, `a\u202eb\u2066\u200b\u2028\U000e0041`},
		{"\x9b\xff.", `\x9b\xff.`, `\x9b\xff.`},
		{"👩\u200d💻", "👩\u200d💻", "👩\u200d💻"},
	} {
		if got := Escape(c.in); got != c.escaped {
			t.Errorf("Escape(%q) = %q, want %q", c.in, got, c.escaped)
		}
		if got := Line(c.in); got != c.line {
			t.Errorf("Line(%q) = %q, want %q", c.in, got, c.line)
		}
	}
}

func FuzzLineLeavesNoControl(f *testing.F) {
	f.Add("\x1b]0;title\a\xc2\u061c\n")
	f.Fuzz(func(t *testing.T, s string) {
		got := Line(s)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
			t.Errorf("Line(%q) = %q", s, got)
		}
	})
}
