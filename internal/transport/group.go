package transport

import (
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// A Group owns goroutines that may be started while it is being closed.
// The zero value is ready to use.
type Group struct {
	// Limit is the most goroutines that run at once. Zero means no limit.
	Limit int

	mu      sync.Mutex
	running int
	idle    chan struct{} // made by Close; closed when nothing runs
}

// Go runs f in a goroutine. It reports false, without running f, if the group
// is closed or full.
func (g *Group) Go(f func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle != nil || g.Limit > 0 && g.running >= g.Limit {
		return false
	}
	g.running++
	go func() {
		defer g.finish()
		f()
	}()
	return true
}

func (g *Group) finish() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running--; g.running == 0 && g.idle != nil {
		close(g.idle)
	}
}

// Close refuses new goroutines and waits up to d for the running ones. The wait
// is bounded because they call a host's code, which may ignore cancellation.
func (g *Group) Close(d time.Duration) {
	g.mu.Lock()
	if g.idle == nil {
		g.idle = make(chan struct{})
		if g.running == 0 {
			close(g.idle)
		}
	}
	idle := g.idle
	g.mu.Unlock()
	wait.Within(idle, d)
}
