package terminal

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

func TestTheHostPrintsAroundAnOpenQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, keyboard := io.Pipe()
		var out strings.Builder
		p := New(in, &out)
		fmt.Fprint(p, "Let me see")
		var answer elicitation.Response
		go func() { answer, _ = p.Review(t.Context(), approval("1")) }()
		synctest.Wait()
		fmt.Fprint(p, "list ")
		fmt.Fprint(p, "ended\nhalf a")
		fmt.Fprintln(keyboard, "y")
		synctest.Wait()
		fmt.Fprint(p, " line\n")

		const prompt = "Allow this call? [y]es, [s]ession, [n]o (default), [c]ancel: "
		if got := out.String(); answer.Action != elicitation.Accept || !strings.HasPrefix(got, "Let me see\n\n=== Approval") ||
			!strings.HasSuffix(got, prompt+"\nlist ended\n(The question above is still open.) "+prompt+"half a line\n") {
			t.Errorf("got %+v after\n%s", answer, got)
		}
	})
}

func TestTheHostPrintsAroundItsOwnPrompt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, keyboard := io.Pipe()
		defer keyboard.Close()
		var out strings.Builder
		p := New(in, &out)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _ = p.ReadLine(ctx, "> ") }()
		synctest.Wait()
		long := strings.Repeat("x", maxHeldBytes+1)
		fmt.Fprint(p, "reloaded\n")
		fmt.Fprint(p, long)
		fmt.Fprint(p, "tail")
		cancel()
		synctest.Wait()
		if want := "> \nreloaded\n> \n" + long + "\n> \ntail"; out.String() != want {
			t.Errorf("got %q", strings.ReplaceAll(out.String(), long, "LONG"))
		}
	})
}

func TestMultiLineArgumentsAreShownAsLines(t *testing.T) {
	for value, want := range map[string]string{
		`"cd /\npath: \"safe\"\r\n\u001b[2J"`: "command:\n  > cd /\n  > path: \"safe\"\\r\n  > \\x1b[2J\n",
		`[{"old":"a\nb","n":1},2]`:            "command[0][\"old\"]:\n  > a\n  > b\ncommand[0][\"n\"]: 1\ncommand[1]: 2\n",
		`{"a":"not\\na break"}`:               `command: {"a":"not\\na break"}` + "\n",
	} {
		_, out := review(t, approval(value), "n\n")
		if !strings.Contains(strings.ReplaceAll(out, "\n"+bar, "\n"), "Arguments:\n"+want+"Session means") {
			t.Errorf("%s is shown as\n%s", value, out)
		}
	}
	long := approval(`"` + strings.Repeat(`line\n`, 50) + `the end"`)
	if _, out := review(t, long, "v\nn\n"); strings.Count(out, "the end") != 1 || !strings.Contains(out, "(32 more lines)") {
		t.Errorf("a long text is shown as\n%s", out)
	}
}
