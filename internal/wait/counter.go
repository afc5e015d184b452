package wait

import (
	"context"
	"sync"
)

// Counter counts work in progress. Unlike a WaitGroup it can be waited for under
// a context, and while more work is being added. The zero Counter is ready.
type Counter struct {
	mu   sync.Mutex
	n    int
	zero chan struct{} // non-nil while someone waits
}

// Add counts one more piece of work.
func (c *Counter) Add() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.n++
}

// Done ends one piece of work.
func (c *Counter) Done() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.n--; c.n == 0 && c.zero != nil {
		close(c.zero)
		c.zero = nil
	}
}

// Count returns how much work is in progress.
func (c *Counter) Count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.n
}

// Wait returns nil once the count has been zero, or else the context's cause.
func (c *Counter) Wait(ctx context.Context) error {
	c.mu.Lock()
	if c.n == 0 {
		c.mu.Unlock()
		return nil
	}
	if c.zero == nil {
		c.zero = make(chan struct{})
	}
	zero := c.zero
	c.mu.Unlock()
	return For(ctx, zero)
}
