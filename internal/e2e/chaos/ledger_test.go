package chaos

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A ledger checks each call's outcome against what the servers wrote.
type ledger struct {
	mu       sync.Mutex
	outcomes map[string]int
	mustRun  []string // the calls that succeeded
	neverRun []string // the calls that were said not to have run
}

func (l *ledger) record(t *testing.T, id string, res *mcpruntime.Result, stopped error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case errors.Is(stopped, mcpruntime.ErrClosed):
		l.outcomes["closed"]++
	case stopped != nil:
		l.outcomes["cancelled"]++
	case res.Err == nil:
		if res.Text() != id || res.CallID != id {
			t.Errorf("call %s got the answer %q, as %s", id, res.Text(), res.CallID)
		}
		l.outcomes["ok"]++
		l.mustRun = append(l.mustRun, id)
	default:
		kind := mcpruntime.ErrorKind(res.Err)
		if l.outcomes[kind]++; !res.MayHaveRun {
			l.neverRun = append(l.neverRun, id)
		}
		// It is not found when it races with the reload that removes its server.
		if kind != "unavailable" && kind != "outcome_unknown" && kind != "timeout" && kind != "not_found" {
			t.Errorf("call %s failed with %s: %v", id, kind, res.Err)
		}
	}
}

func (l *ledger) audit(t *testing.T, backends []backend) {
	writes := map[string]int{}
	for _, b := range backends {
		for _, id := range b.notes.Noted("writes") {
			if writes[id]++; writes[id] > 1 {
				t.Errorf("call %s ran twice on %s", id, b.server.Name)
			}
		}
	}
	for _, id := range l.mustRun {
		if writes[id] == 0 {
			t.Errorf("call %s succeeded without running", id)
		}
	}
	for _, id := range l.neverRun {
		if writes[id] > 0 {
			t.Errorf("call %s ran, but MayHaveRun was false", id)
		}
	}
}

// A witness is one Session's sink. It checks that every start has one end.
type witness struct {
	t *testing.T

	mu        sync.Mutex // a subagent's events come on another goroutine
	open      map[string]bool
	starting  map[string]bool
	summaries int
}

func newWitness(t *testing.T) *witness {
	return &witness{t: t, open: map[string]bool{}, starting: map[string]bool{}}
}

func (w *witness) Emit(e mcpruntime.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var wrong error
	switch e.Kind {
	case mcpruntime.EventCallStart:
		if w.open[e.Call.ID] {
			wrong = fmt.Errorf("call %s started twice", e.Call.ID)
		}
		w.open[e.Call.ID] = true
	case mcpruntime.EventCallProgress:
		if !w.open[e.Call.ID] || e.Progress.Message != e.Call.ID {
			wrong = fmt.Errorf("call %s got the progress of %s, or got it late", e.Call.ID, e.Progress.Message)
		}
	case mcpruntime.EventCallEnd:
		if !w.open[e.Call.ID] {
			wrong = fmt.Errorf("call %s ended without a start", e.Call.ID)
		}
		delete(w.open, e.Call.ID)
	case mcpruntime.EventServerState:
		if e.Status.State != mcpruntime.StateStarting {
			delete(w.starting, e.Server)
			break
		}
		if w.starting[e.Server] {
			wrong = fmt.Errorf("server %s started twice", e.Server)
		}
		w.starting[e.Server] = true
	case mcpruntime.EventStartupDone:
		if w.summaries++; len(w.starting) > 0 {
			wrong = fmt.Errorf("a summary came while %v were starting", w.starting)
		}
	}
	if wrong != nil {
		w.t.Error(wrong)
	}
}

// settled runs once the Session has closed.
func (w *witness) settled() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.open) > 0 || len(w.starting) > 0 || w.summaries == 0 {
		w.t.Errorf("after Close: calls %v and servers %v have no end, with %d summaries", w.open, w.starting, w.summaries)
	}
}
