package wildcard

import (
	"regexp"
	"strings"
	"testing"
)

// words returns every string of up to n of the letters.
func words(letters string, n int) []string {
	all := []string{""}
	for i := 0; len(all[i]) < n; i++ {
		for _, letter := range letters {
			all = append(all, all[i]+string(letter))
		}
	}
	return all
}

func TestMatchAgreesWithRegexp(t *testing.T) {
	names := words("a?", 5)
	for _, pattern := range words("a?*", 5) {
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		for _, name := range names {
			if got := Match(pattern, name); got != want.MatchString(name) {
				t.Errorf("Match(%q, %q) = %v", pattern, name, got)
			}
		}
	}
}
