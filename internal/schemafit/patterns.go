package schemafit

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

var (
	// patternToken finds escapes, the openings of special groups, and empty classes.
	patternToken = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\x\{|(?s:\\.)|\(\?.?|\[\^?\]`)
	// classRange finds a class such as [\w-.], which only some engines forgive.
	classRange = regexp.MustCompile(`\[(?:[^\]\\]|\\.)*(?:\\[dDsSwW]-[^\]]|(?:[^\[\]\\^]|\\.)-\\[dDsSwW])`)
)

// portablePattern reports whether a pattern means the same to ECMAScript and to
// Python, and is small enough to be sure of that cheaply. A plain one also has no
// lookahead or word boundary, which a grammar cannot hold.
func portablePattern(pattern string, plain bool) bool {
	if len(pattern) > maxHint || classRange.MatchString(pattern) {
		return false
	}
	ok := true
	spelled := patternToken.ReplaceAllStringFunc(pattern, func(token string) string {
		switch {
		case len(token) == len(`\u0000`):
			ok = ok && !plain
			return `\x{` + token[2:] + `}`
		case token == "(?=" || token == "(?!":
			ok = ok && !plain
			return "(?:"
		case token == `\b` || token == `\B`:
			ok = ok && !plain
		case token[0] == '\\' && len(token) == 2:
			ok = ok && (!inAlphabet(rune(token[1]), "") || strings.Contains("dDsSwWfnrtvx", token[1:]))
		case token != "(?:":
			ok = false
		}
		return token
	})
	if !ok {
		return false
	}
	tree, err := syntax.Parse(spelled, syntax.Perl)
	return err == nil && !repeatsAnchor(tree)
}

// repeatsAnchor finds a slip such as ^*.txt$, which only Go forgives.
func repeatsAnchor(tree *syntax.Regexp) bool {
	repeats := []syntax.Op{syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat}
	anchors := []syntax.Op{syntax.OpBeginText, syntax.OpEndText, syntax.OpWordBoundary, syntax.OpNoWordBoundary}
	return slices.Contains(repeats, tree.Op) && slices.Contains(anchors, tree.Sub[0].Op) || slices.ContainsFunc(tree.Sub, repeatsAnchor)
}
