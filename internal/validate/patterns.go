package validate

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// lookaheads spells a pattern such as ^(?=.*\d)(?!-).+$, which Go cannot compile,
// as schemas that must all hold. It returns nil for a pattern of any other form.
func (n *normalizer) lookaheads(value any) (all []any) {
	expr, _ := value.(string)
	rest, anchored := strings.CutPrefix(expr, "^")
	if !anchored || len(expr) > maxPatternLen || indexOutside(rest, '|') >= 0 {
		return nil
	}
	for strings.HasPrefix(rest, "(?=") || strings.HasPrefix(rest, "(?!") {
		negative, inner := rest[2] == '!', rest[3:]
		end := indexOutside(inner, ')')
		if end < 0 {
			return nil
		}
		ahead, ok := n.pattern("^(?:" + inner[:end] + ")")
		switch rest = inner[end+1:]; {
		case !ok, strings.IndexAny(rest, "?*+{") == 0:
			return nil
		case negative:
			all = append(all, object{"not": object{"type": "string", "pattern": ahead}})
		default:
			all = append(all, object{"pattern": ahead})
		}
	}
	if rest, ok := n.pattern("^" + rest); ok {
		return append(all, object{"pattern": rest})
	}
	return nil
}

// indexOutside finds c in a pattern outside every group, class and escape, or returns -1.
func indexOutside(expr string, c byte) int {
	depth, inClass := 0, false
	for i := 0; i < len(expr); i++ {
		switch b := expr[i]; {
		case b == '\\':
			i++
		case inClass || b == '[':
			inClass = b != ']'
		case b == c && depth == 0:
			return i
		case b == '(':
			depth++
		case b == ')':
			depth--
		}
	}
	return -1
}

var patternToken = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.|\[:\w+:\]|[\[\]]`)

// spaces is ECMAScript's \s. Go's own has only five ASCII characters.
const spaces = `\s\v\x{feff}\p{Z}`

// respell rewrites the escapes that Go lacks or reads more narrowly.
func respell(expr string) string {
	inClass := false
	return patternToken.ReplaceAllStringFunc(expr, func(token string) string {
		switch {
		case token == "[" || token == "]":
			inClass = token == "["
		case token == `\s` && inClass:
			return spaces
		case token == `\s`:
			return "[" + spaces + "]"
		case strings.HasPrefix(token, `\u`) && len(token) > 2:
			return `\x{` + token[2:] + `}`
		}
		return token
	})
}

// pattern returns Go's spelling of an ECMAScript pattern, if it has a small one.
func (n *normalizer) pattern(value any) (string, bool) {
	expr, ok := value.(string)
	if !ok || len(expr) > maxPatternLen {
		return "", false
	}
	expr = respell(expr)
	if _, ok := n.patterns[expr]; ok {
		return expr, true
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return "", false
	}
	size := patternSize(tree)
	if size > maxPatternSize || n.patternsSum+size > maxPatternsSum {
		return "", false
	}
	compiled, err := regexp.Compile(expr)
	if err != nil {
		return "", false
	}
	n.patternsSum += size
	n.patterns[expr] = pattern{compiled, size}
	return expr, true
}

// patternSize estimates the instructions that a pattern compiles to.
func patternSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += patternSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(1, tree.Min, tree.Max)
	}
	return size
}
