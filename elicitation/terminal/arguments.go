package terminal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// maxArgumentDepth is how far inside an argument a text is still shown as lines.
const maxArgumentDepth = 4

// argumentLines shows a value on one line, unless it holds text of several
// lines. Each of those gets a mark, so that none can pose as another argument.
func argumentLines(label string, value []byte, depth int) []string {
	if text, ok := rawjson.String(value); ok && strings.Contains(text, "\n") {
		lines := []string{termtext.Line(label) + ":"}
		for line := range strings.SplitSeq(text, "\n") {
			lines = append(lines, "  > "+termtext.Escape(line))
		}
		return lines
	}
	var members [][]string
	if depth < maxArgumentDepth {
		for key, member := range rawjson.Members(value) {
			members = append(members, argumentLines(fmt.Sprintf("%s[%q]", label, key), member, depth+1))
		}
		for element := range rawjson.Elements(value) {
			members = append(members, argumentLines(fmt.Sprintf("%s[%d]", label, len(members)), element, depth+1))
		}
	}
	if lines := slices.Concat(members...); len(lines) > len(members) {
		return lines
	}
	return []string{termtext.Line(label + ": " + spell(value))}
}

// spell shows a value on one line. Repeated keys are shown as they will be sent.
func spell(value []byte) string {
	if _, repeated := rawjson.DuplicateKey(value); repeated {
		return string(value)
	}
	return string(rawjson.Canonical(value))
}
