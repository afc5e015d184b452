package mcpruntime

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/tooldef"
)

// Each row gives, for the modes auto, writes, prompt and approve, what a tool
// needs that is read-only, harmless, unannotated or destructive: "-" nothing, "r"
// nothing thanks to the rule, "g" a grant or a yes, "y" a yes each time, "x" it is refused.
func TestClearanceOfEveryCall(t *testing.T) {
	hints := []tooldef.Hints{
		{ReadOnly: tooldef.True}, {Destructive: tooldef.False, OpenWorld: tooldef.False}, {}, {ReadOnly: tooldef.True, Destructive: tooldef.True},
	}
	for _, c := range []struct {
		rule             Decision
		usual, allAccess string
	}{
		{"", "--gg -yyy yyyy ----", "---- ---- ---- ----"},
		{DecisionAllow, "--rr -yyy yyyy ----", "---- ---- ---- ----"},
		{DecisionAsk, "yyyy yyyy yyyy yyyy", "---- ---- ---- ----"},
		{DecisionDeny, "xxxx xxxx xxxx xxxx", "xxxx xxxx xxxx xxxx"},
		{"unknown", "xxxx xxxx xxxx xxxx", "xxxx xxxx xxxx xxxx"},
	} {
		for bits := range 8 {
			policy := Policy{FullAccess: bits&1 != 0, NeverAsk: bits&2 != 0, NoElicitation: bits&4 != 0}
			var got strings.Builder
			for _, mode := range []ApprovalMode{ApprovalAuto, ApprovalWrites, ApprovalPrompt, ApprovalApprove} {
				for _, h := range hints {
					got.WriteByte(map[clearance]byte{cleared: '-', clearedByRule: 'r', needsGrantOrYes: 'g', needsYes: 'y', neverCleared: 'x'}[clearanceOf(c.rule, mode, h, policy)])
				}
				fmt.Fprint(&got, " ")
			}
			if want := map[bool]string{false: c.usual, true: c.allAccess}[policy.FullAccess]; strings.TrimSpace(got.String()) != want {
				t.Errorf("%q under %+v: got %s, want %s", c.rule, policy, &got, want)
			}
		}
	}
}
