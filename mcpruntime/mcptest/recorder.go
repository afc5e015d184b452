package mcptest

import (
	"context"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Recorder is an ExtensionSink that keeps every event. The zero value is ready
// to use. Events arrive a little after they happen, so use Wait, or close the
// Session before calling Events.
type Recorder struct {
	mu      sync.Mutex
	events  []mcpruntime.Event
	arrived chan struct{} // non-nil while someone waits
}

// Emit records an event.
func (r *Recorder) Emit(e mcpruntime.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
	if r.arrived != nil {
		close(r.arrived)
		r.arrived = nil
	}
}

// Events returns the events so far, in order: those of the given kinds, or all.
func (r *Recorder) Events(kinds ...mcpruntime.EventKind) []mcpruntime.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e mcpruntime.Event) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, e.Kind)
	})
}

// Wait returns the first event of a kind that match accepts, past or future. A
// nil match accepts any. It fails only if ctx ends first.
func (r *Recorder) Wait(ctx context.Context, kind mcpruntime.EventKind, match func(mcpruntime.Event) bool) (mcpruntime.Event, error) {
	for seen := 0; ; {
		r.mu.Lock()
		fresh := r.events[seen:]
		if r.arrived == nil {
			r.arrived = make(chan struct{})
		}
		arrived := r.arrived
		r.mu.Unlock()

		for _, e := range fresh {
			if e.Kind == kind && (match == nil || match(e)) {
				return e, nil
			}
		}
		seen += len(fresh)
		select {
		case <-arrived:
		case <-ctx.Done():
			return mcpruntime.Event{}, ctx.Err()
		}
	}
}
