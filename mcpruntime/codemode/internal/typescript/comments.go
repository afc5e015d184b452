package typescript

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// Comment writes a line that holds only a comment.
func Comment(text string) string { return comment(text, 0, "\n") }

// comment is empty if the text is. It takes one line, so that no part of the text
// can pass for a line of what surrounds it.
func comment(text string, maxBytes int, after string) string {
	if text = clip(text, maxBytes); text == "" {
		return ""
	}
	return "/** " + strings.ReplaceAll(text, "*/", `*\/`) + " */" + after
}

// sentences is greedy, and takes the stop of "e.g. this" for no end.
var sentences = regexp.MustCompile(`^(.*[\p{Ll}\d)]{2}\.) \p{Lu}`)

// clip puts text on one line. Unless maxBytes is zero it cuts it, after a sentence if
// that keeps half.
func clip(text string, maxBytes int) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if maxBytes <= 0 || len(text) <= maxBytes {
		return text
	}
	if m := sentences.FindStringSubmatch(text[:maxBytes]); m != nil && len(m[1]) >= maxBytes/2 {
		return m[1] + "…"
	}
	return termtext.Clip(text, maxBytes)
}

// brief is clip, but for a description that only repeats the names of what it describes,
// as "The name of the user" does for users[].name. That one is left out.
func brief(description string, maxBytes int, names ...string) string {
	description = clip(description, maxBytes)
	if maxBytes == 0 {
		return description
	}
	said := words(strings.Join(names, " ") + " a an the of for to")
	for _, word := range words(description) {
		if !slices.Contains(said, word) {
			return description
		}
	}
	return ""
}

// A sign that can carry a meaning, as in "%" or "a/b", counts as a word.
var word = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[^\s_.,-]`)

// words splits prose and identifiers alike, into lower case and the singular.
func words(text string) []string {
	found := word.FindAllString(text, -1)
	for i, w := range found {
		w = strings.ToLower(w)
		if stem, ok := strings.CutSuffix(w, "ies"); ok {
			w = stem + "y"
		} else if len(w) > 2 {
			w = strings.TrimSuffix(w, "s")
		}
		found[i] = w
	}
	return found
}
