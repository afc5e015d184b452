package wait

import "sync"

// Broadcast tells any number of waiters that something has changed. A waiter
// takes Changed before it reads the state, so that it misses nothing. The zero
// Broadcast is ready.
type Broadcast struct {
	mu      sync.Mutex
	changed chan struct{} // non-nil while someone may wait
}

// Changed returns a channel that the next Notify closes.
func (b *Broadcast) Changed() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.changed
}

// Notify wakes every waiter.
func (b *Broadcast) Notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
