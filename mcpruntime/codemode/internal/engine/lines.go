//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// lineMarker is the script's parameter that takes the prelude's mark function. The prelude
// spells it too.
const lineMarker = "$mcpmoorLine"

// maxProbedBytes bounds the compiling that is spent on marking lines.
const maxProbedBytes = 256 << 10

var (
	// exit finds a throw or a return that has a value on its line.
	exit     = regexp.MustCompile(`\b(throw|return)\b[ \t]*[^\s;}/]`)
	newError = regexp.MustCompile(`^[ \t]*new[ \t]+(?:Type|Range)?Error\(`)
)

// markLines makes each throw, and each return of an async function, tell the prelude its
// line. The engine keeps a line only for an Error. Other returns cannot be the script's
// own, and may be in its hottest loops. Long code is marked from its end, as far as
// maxProbedBytes goes.
//
// As in asFunction, the compiler says which of those words are statements.
func markLines(source string, compiles func(source string) bool) string {
	probed := 0
	for _, m := range slices.Backward(exit.FindAllStringSubmatchIndex(source, -1)) {
		before, after := source[:m[3]], source[m[3]:]
		probe, property := " await 0, ", "returned"
		if source[m[2]:m[3]] == "throw" {
			probe, property = " 0, ", "thrown"
		}
		if newError.MatchString(after) {
			continue
		}
		if probed += len(source); probed > maxProbedBytes {
			break
		}
		// Only a string, a comment or a regular expression can hold an @.
		if compiles(before+probe+after) && !compiles(before+" @"+after) {
			source = fmt.Sprintf("%s %s(%d).%s = %s", before, lineMarker, 1+strings.Count(before, "\n"), property, after)
		}
	}
	return source
}
