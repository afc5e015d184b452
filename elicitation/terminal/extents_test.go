package terminal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

func TestNarrowerApprovalsAreOffered(t *testing.T) {
	req := approval("1")
	req.Extents = []elicitation.ExtentOffer{
		{Extent: elicitation.ExtentArguments, Label: "with the same command", Remember: req.Remember},
		{Extent: elicitation.ExtentFolder, Label: "in /src\x1b[2J", Remember: []elicitation.Remember{elicitation.RememberSession, elicitation.RememberAlways}},
	}
	for typed, want := range map[string]string{
		"t\n": "accept session arguments", "f\n\n": "accept session folder", "folder\na\n": "accept always folder",
		"s\n": "accept session ", "h\nn\n": "decline  ", "f\n": "  ",
	} {
		got, out := review(t, req, typed)
		if fmt.Sprint(got.Action, " ", got.Remember, " ", got.Extent) != want {
			t.Errorf("%q: got %+v, want %q", typed, got, want)
		}
		if !strings.Contains(out, `folder: in /src\x1b[2J`) || !strings.Contains(out, "[t]hese arguments, [f]older") {
			t.Errorf("shown as\n%s", out)
		}
	}
}

func TestTheRuleThatAsksIsShown(t *testing.T) {
	req := approval("1")
	req.Approval.Rule, req.Approval.Reason = "rule 2 of mcp.json", "it holds secrets"
	if _, out := review(t, req, "n\n"); !strings.Contains(out, "Asked by: rule 2 of mcp.json") || !strings.Contains(out, "Because: it holds secrets") {
		t.Errorf("shown as\n%s", out)
	}
}
