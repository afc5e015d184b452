package history_test

import (
	"slices"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

func TestASubagentsForksAndCheckpointsHoldItsAncestorsSources(t *testing.T) {
	root := history.NewRecorder("tenant")
	child := root.Subagent().Subagent()
	root.RecordSource(history.Source{Server: "web", Tool: "get", TurnID: "1"})
	checkpoint, err := child.Checkpoint()
	restored := history.NewRecorder("tenant")
	if err != nil || restored.Restore(checkpoint) != nil {
		t.Fatalf("the checkpoint cannot be used: %v", err)
	}
	if got := child.Attribution(); got.Status != history.StatusNone {
		t.Errorf("its own attribution is %+v", got)
	}
	fork := child.Fork(nil)
	child.RecordSource(history.Source{Server: "web", Tool: "get", TurnID: "2"})
	if err := child.Restore(checkpoint); err != nil {
		t.Fatal(err)
	}
	for name, r := range map[string]*history.Recorder{"fork": fork, "restored": restored, "rewound": child} {
		if servers, complete := r.Servers(); !slices.Equal(servers, []string{"web"}) || !complete || !r.HasOutsideContent() {
			t.Errorf("%s: got %+v", name, r.Attribution())
		}
	}

	_ = root.Restore(nil) // It says that there is no checkpoint.
	if _, complete := child.Fork(nil).Servers(); complete {
		t.Error("the fork has lost an ancestor's error")
	}
}
