package resources_test

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/resources"
)

func TestAKnownSnapshotStartsNothingAndHasHiddenTools(t *testing.T) {
	live := listen(t, "a", &testserver.Server{Tools: func(*testserver.Request) []string {
		return []string{`{"name":"shown","inputSchema":{"type":"object"}}`, `{"name":"secret","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["app"]}}}`}
	}})
	cancelled := listen(t, "b", &testserver.Server{HTTP: func(x *testserver.Exchange) bool { <-x.R.Context().Done(); return true }})
	lazy := script(t, "c", nil)
	lazy.declared.Lazy = true
	s := open(t, mcpruntime.SessionOptions{}, live.declared, cancelled.declared, lazy.declared)
	equal(t, s.WaitForServer(t.Context(), "a"), nil)
	s.CancelStartup()

	c := resources.NewClient(s, nil)
	must(c.Snapshot(t.Context(), resources.DetailKnown))
	snapshot := must(c.Snapshot(t.Context(), resources.DetailKnown))
	equal(t, []mcpruntime.State{snapshot[1].Status.State, snapshot[2].Status.State}, []mcpruntime.State{mcpruntime.StateCancelled, mcpruntime.StateNotStarted})
	equal(t, []string{snapshot[0].Tools[0].Tool, snapshot[0].Hidden[0].Tool}, []string{"shown", "secret"})
	equal(t, len(lazy.Noted("methods")), 0)
}
