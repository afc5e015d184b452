package termtext

import "unicode/utf8"

// Clip cuts text that is longer than n bytes at a character boundary, and marks
// the cut with an ellipsis.
func Clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n] + "…"
}
