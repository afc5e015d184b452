package history

import (
	"slices"
	"testing"
)

func TestServersSurviveAForkAndACheckpoint(t *testing.T) {
	r := NewRecorder("")
	for _, source := range [][2]string{{"web", "a"}, {"mail", "a"}, {"web", "b"}} {
		r.RecordSource(Source{Server: source[0], Tool: source[1], TurnID: "1"})
	}
	fork := r.Fork(&ForkOptions{KeepTurns: 1})
	r.RecordSource(Source{Server: "later", Tool: "a", TurnID: "2"})
	checkpoint, err := fork.Checkpoint()
	restored := NewRecorder("")
	if err != nil || restored.Restore(checkpoint) != nil {
		t.Fatal("the checkpoint cannot be made or restored", err)
	}
	for _, holder := range []*Recorder{fork, restored} {
		if names, complete := holder.Servers(); !slices.Equal(names, []string{"web", "mail"}) || !complete {
			t.Errorf("got %q, %v", names, complete)
		}
	}
	_ = restored.Restore(nil)
	if _, complete := restored.Servers(); complete {
		t.Error("an attribution in error is complete")
	}
}
