package sandbox

import (
	"slices"
	"testing"
)

func TestGitSettings(t *testing.T) {
	for text, want := range map[string][][2]string{
		"\ufeff[Core]\r\n\thooksPath = a b  # c = d\r\n":                   {{"core.hookspath", "a b"}},
		"[core] hooksPath=a\n[include]path=b;c":                            {{"core.hookspath", "a"}, {"include.path", "b"}},
		`[includeIf "gitdir:~/a]\"=#/"]` + "\n" + `path = " a#b"/c\"\\'d'`: {{"includeif.path", ` a#b/c"\'d'`}},
		"[include]\npath = a\\\nb\nflag\n;path = c\npath =\npath = d":      {{"include.path", "ab"}, {"include.path", ""}, {"include.path", "d"}},
		"[alias]\nx = \"!f; \\\n[core]\" [core]\nhooksPath = a":            {{"alias.x", "!f; [core] [core]"}, {"alias.hookspath", "a"}},
	} {
		if got := gitSettings(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
