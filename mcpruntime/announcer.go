package mcpruntime

import (
	"cmp"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/pool"
)

// announcer tells a root Session's sink of each change of a server's state, and
// of the end of each start-up.
type announcer struct {
	root *Session

	mu         sync.Mutex // taken under the pool's locks
	bindings   []*binding // by name
	told       []State    // what the sink last heard of each
	summaryDue bool
}

// stateChanged reports a state that is new to the sink. It ignores a binding that
// is not in force, whose handle may not even be set.
func (a *announcer) stateChanged(b *binding) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.Index(a.bindings, b)
	if i < 0 {
		return
	}
	if !a.root.life.closed.Load() {
		a.catchUpLocked(i)
	}
	a.summarizeLocked()
}

// replace ends the start-ups that a reload cuts short, and reports the state of
// each server that it brings.
func (a *announcer) replace(next []*binding, steps []reloadStep) {
	a.mu.Lock()
	defer a.mu.Unlock()
	kept, told := map[string]bool{}, map[string]State{}
	for i, b := range next {
		kept[b.server.Name] = steps[i].keep
	}
	for i, b := range a.bindings {
		if !kept[b.server.Name] {
			a.cancelStartLocked(i)
		}
		told[b.server.Name] = a.told[i]
	}
	a.bindings, a.told = next, make([]State, len(next))
	for i, b := range next {
		a.told[i] = cmp.Or(told[b.server.Name], StateNotStarted)
		if steps[i].start && !steps[i].keep { // A quick server may be up already. The sink still hears that it started.
			a.reportLocked(i, &pool.State{Phase: pool.Starting})
		}
		a.catchUpLocked(i)
		a.summaryDue = a.summaryDue || steps[i].start
	}
	a.summarizeLocked()
}

// close reports the servers that a closing Session leaves unstarted, so that
// their starts have an end.
func (a *announcer) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range a.bindings {
		a.cancelStartLocked(i)
	}
	a.summarizeLocked()
}

func (a *announcer) cancelStartLocked(i int) {
	if a.told[i] == StateStarting {
		a.reportLocked(i, pool.CancelledState(a.bindings[i].server.Name))
	}
}

func (a *announcer) catchUpLocked(i int) {
	if st := a.bindings[i].handle.State(); State(st.Phase) != a.told[i] {
		a.reportLocked(i, st)
	}
}

func (a *announcer) reportLocked(i int, st *pool.State) {
	a.told[i] = State(st.Phase)
	if b, events := a.bindings[i], a.root.events; events != nil {
		events.push(Event{Kind: EventServerState, Server: b.server.Name, Status: new(b.status(st))}, 0)
	}
}

// summarizeLocked emits the summary once no server is starting. It goes by what
// the sink was told, so the summary follows each server's own event.
func (a *announcer) summarizeLocked() {
	if !a.summaryDue || slices.Contains(a.told, StateStarting) {
		return
	}
	summary := &StartupSummary{}
	for i, b := range a.bindings {
		switch name := b.server.Name; a.told[i] {
		case StateConnected:
			summary.Ready = append(summary.Ready, name)
		case StateFailed, StateAuthenticationRequired:
			summary.Failed = append(summary.Failed, name)
		case StateCancelled:
			summary.Cancelled = append(summary.Cancelled, name)
		}
	}
	a.summaryDue = false
	a.root.events.push(Event{Kind: EventStartupDone, Startup: summary}, 0)
}
