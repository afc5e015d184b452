package einomcp_test

import (
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/compose"

	einomcp "github.com/mcpmoor/mcpmoor/adapters/eino"
	"github.com/mcpmoor/mcpmoor/adapters/internal/adaptertest"
)

// pausedCalls reads a run's events, and returns the ids of its paused calls by interrupt.
func pausedCalls(t *testing.T, events *adk.AsyncIterator[*adk.AgentEvent]) map[string]string {
	ids := map[string]string{}
	for event, ok := events.Next(); ok; event, ok = events.Next() {
		if event.Err != nil {
			t.Fatal(event.Err)
		}
		if event.Action == nil || event.Action.Interrupted == nil {
			continue
		}
		for _, interrupt := range event.Action.Interrupted.InterruptContexts {
			if paused, ok := interrupt.Info.(einomcp.Paused); ok {
				ids[interrupt.ID] = paused.ID
			}
		}
	}
	return ids
}

func TestPausedCallsAreInterrupts(t *testing.T) {
	ctx, checkpointID := t.Context(), "1"
	for _, streaming := range []bool{false, true} {
		p, store := adaptertest.NewPausing(t), &checkpoints{}
		// resume has another process answer the calls, and returns those that are then paused.
		resume := func(play adaptertest.Model, calls map[string]string) map[string]string {
			session, targets := p.Session(t), map[string]any{}
			defer session.Close()
			for interrupt, id := range calls {
				targets[interrupt] = p.Answers(t, session, id)
			}
			runner := newRunner(t, session, &einomcp.Options{Pause: true}, play, compose.ToolsNodeConfig{}, adk.RunnerConfig{CheckPointStore: store})
			events, err := runner.ResumeWithParams(ctx, checkpointID, &adk.ResumeParams{Targets: targets})
			if err != nil {
				t.Fatal(err)
			}
			return pausedCalls(t, events)
		}
		first, play := p.Session(t), adaptertest.Script(t, p.Reply(), p.Results(t))
		runner := newRunner(t, first, &einomcp.Options{Pause: true}, play, compose.ToolsNodeConfig{}, adk.RunnerConfig{CheckPointStore: store, EnableStreaming: streaming})
		pausedCalls(t, runner.Query(ctx, "Go.", adk.WithCheckPointID(checkpointID)))
		first.Close()
		earliest, _, _ := store.Get(ctx, checkpointID)

		calls := resume(play, nil) // None is a target.
		for _, want := range []int{adaptertest.PausedAtFirst, 1} {
			if len(calls) != want {
				t.Fatalf("%d calls are paused, want %d", len(calls), want)
			}
			calls = resume(play, calls)
		}
		// The same checkpoint again gives the same results, and runs nothing.
		_ = store.Set(ctx, checkpointID, earliest)
		reached := false
		again := func(r adaptertest.Request) adaptertest.Reply { reached = true; return p.Results(t)(r) }
		if left := len(calls) + len(resume(again, nil)); left > 0 || !reached {
			t.Errorf("%d calls are still paused; the model was reached again: %v", left, reached)
		}
	}
}
