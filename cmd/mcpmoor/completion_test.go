package main

import (
	"slices"
	"testing"
)

func TestCompletionStartsNoServer(t *testing.T) {
	l, c := labWith(t, "typed")
	complete := func(words ...string) string {
		out, _ := l.run(0, slices.Concat([]string{"completion", "words", "--"}, l.flags, words)...)
		return squeeze(out)
	}
	equal(t, complete("call", ""), "")
	equal(t, len(c.Noted("pids")), 0)
	l.run(0, "tools", "--refresh")
	equal(t, complete("call", "--server", "s", "e"), "echo")
	equal(t, complete("call", "--server", "s", "echo", ""), "n=")
	equal(t, complete("ping", ""), "s")
	equal(t, complete("check", "--max"), "--max-tokens")
	equal(t, len(c.Noted("pids")), 1)
}

func TestCompletionOffersNoFlagOrEscapeOfAServers(t *testing.T) {
	l, _ := labWith(t, "odd names")
	l.run(0, "tools", "--refresh")
	out, _ := l.run(0, "completion", "words", "--", "--home", "~/home", "--config=servers.json", "call", "--server", "s", "")
	equal(t, out, shellCode+"\n")
}
