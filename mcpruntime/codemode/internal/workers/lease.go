package workers

import (
	"context"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

// offerDelay is how long an offered worker is kept although another script wants it.
const offerDelay = 250 * time.Millisecond

// A Lease is the use of a worker for one script, by one goroutine.
type Lease struct {
	pool     *Pool
	tenant   string
	admitted chan struct{}
	worker   *worker
	waiting  bool // the worker holds a script that has not ended

	mu             sync.Mutex // held while an offer is taken up
	timer          *time.Timer
	offered, taken bool
}

// Turn gives the script an event, and returns the message that ends its turn. If ctx
// ends first, the worker is killed.
func (l *Lease) Turn(ctx context.Context, event wire.Message, listener Listener) (wire.Message, error) {
	stop := context.AfterFunc(ctx, l.worker.kill)
	end, err := l.worker.turn(event, listener)
	if !stop() || end.Kind == wire.OutOfMemory { // A new process gives the memory back.
		l.worker.kill()
	}
	l.waiting = end.Kind == wire.Idle
	return end, err
}

// Offer lets the Lease be released if another script is waiting for its worker. Keep
// must be called before any other method.
func (l *Lease) Offer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.offered = true; l.timer == nil {
		l.timer = time.AfterFunc(offerDelay, l.releaseIfWanted)
	} else {
		l.timer.Reset(offerDelay)
	}
}

func (l *Lease) releaseIfWanted() {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.offered:
	case l.pool.wants(l.tenant):
		l.offered, l.taken = false, true
		l.Release()
	default:
		l.timer.Reset(offerDelay)
	}
}

// Keep withdraws any offer, and reports whether the Lease still holds.
func (l *Lease) Keep() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.offered {
		l.offered = false
		l.timer.Stop()
	}
	return !l.taken
}

// Release ends the script, and gives the worker back.
func (l *Lease) Release() {
	if l.waiting {
		l.worker.stopScript()
	}
	l.pool.release(l)
}
