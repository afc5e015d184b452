package workers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

const (
	// checkInterval is how often a Lease is looked at. Setting timers for each turn would
	// cost a good part of a small call.
	checkInterval = 200 * time.Millisecond
	// killGrace is how long past its budget a worker has to stop a script by itself.
	killGrace = 300 * time.Millisecond
)

// A Lease is the use of a worker for one script, by one goroutine.
type Lease struct {
	pool         *Pool
	tenant       string
	admitted     chan struct{}
	worker       *worker
	stopWatching func() bool // the context

	mu       sync.Mutex
	timer    *time.Timer
	killAt   time.Time // zero between turns
	offered  time.Time // zero unless it is on offer
	waiting  bool      // the worker holds a script that has not ended
	overdue  bool
	released bool
}

func (l *Lease) begin(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopWatching, l.timer = context.AfterFunc(ctx, l.worker.kill), time.AfterFunc(checkInterval, l.check)
}

func (l *Lease) check() {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.released:
	case !l.killAt.IsZero() && time.Now().After(l.killAt): // Some of the engine's loops never look at the time.
		l.overdue = true
		l.worker.kill()
	case !l.offered.IsZero() && time.Since(l.offered) >= checkInterval && l.pool.wants(l.tenant):
		l.releaseLocked()
	default:
		l.timer.Reset(checkInterval)
	}
}

// Turn gives the script an event, and returns the message that ends its turn. After an
// error the worker is dead.
func (l *Lease) Turn(event wire.Message, listener Listener) (wire.Message, error) {
	l.mu.Lock()
	l.killAt = time.Now().Add(event.Budget).Add(killGrace)
	l.mu.Unlock()
	end, err := l.worker.turn(event, listener)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.killAt, l.waiting = time.Time{}, end.Kind == wire.Idle
	if l.overdue && (l.waiting || errors.Is(err, errEnded)) {
		return wire.Message{Kind: wire.OutOfTime}, nil
	}
	if err != nil || end.Kind == wire.OutOfMemory { // A new process gives the memory back.
		l.worker.kill()
	}
	return end, err
}

// Offer lets the Lease be released if, after a moment, another script is waiting for
// its worker. Keep must be called before the next Turn.
func (l *Lease) Offer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offered = time.Now()
}

// Keep withdraws any offer, and reports whether the Lease still holds.
func (l *Lease) Keep() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offered = time.Time{}
	return !l.released
}

// Release ends the script, and gives the worker back.
func (l *Lease) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.released {
		l.releaseLocked()
	}
}

func (l *Lease) releaseLocked() {
	l.released = true
	l.timer.Stop()
	if !l.stopWatching() {
		l.worker.kill()
	} else if l.waiting {
		l.worker.stopScript()
	}
	l.pool.release(l)
}
