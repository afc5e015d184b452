package main

import (
	"fmt"
	"testing"
)

func TestAScriptsCallsTakeTheAnswersOfItsOwn(t *testing.T) {
	l, server := labWith(t, "typed")
	line := func(code, answers string) string {
		return fmt.Sprintf(`{"op":"call","name":"run_code","arguments":{"code":%q},"answers":[%s]}`, code, answers)
	}
	replies := l.batch("--code-mode",
		line("await tools.s.act(); await tools.s.act(); 'both'", `{"action":"accept","remember":"script"}`),
		line("await tools.s.act().catch(e => e.kind)", `{"action":"decline"}`))
	equal(t, []string{replies[0].Text, replies[1].Text}, []string{"both", "denied"})
	equal(t, [][]string{replies[0].asked(), replies[1].asked()}, [][]string{{"approval"}, {"approval"}})
	equal(t, server.Noted("acts"), []string{"act", "act"})
	equal(t, l.batch("", line("1", ""))[0].Error.Kind, "not_found")
}

func TestCodeTimeout(t *testing.T) {
	l, _ := labWith(t, "typed")
	stdout, stderr := l.run(1, "call", "--code-mode", "--code-timeout", "50ms", "run_code", `{"code":"for (;;);"}`)
	contains(t, stdout+stderr, "time limit of 50ms")
	_, stderr = l.run(2, "tools", "--code-timeout", "0")
	contains(t, stderr, "takes a duration")
}
