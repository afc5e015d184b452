package oauth

import (
	"context"
	"sync"
)

// A singleFlight runs one piece of work at a time, for whoever asks while it runs.
// The work belongs to the Client, so it outlives a caller that gives up.
type singleFlight struct {
	mu      sync.Mutex
	running *outcome
}

// An outcome is the result of such work, set before done is closed.
type outcome struct {
	done chan struct{}
	rec  *record
	err  error
}

// do returns the outcome of the running work, starting work if there is none.
func (f *singleFlight) do(c *Client, work func() (*record, error)) *outcome {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running != nil {
		return f.running
	}
	o := &outcome{done: make(chan struct{})}
	if !c.hold() {
		o.err = errClosed
		close(o.done)
		return o
	}
	f.running = o
	go func() {
		defer c.work.Done()
		o.rec, o.err = work()
		f.mu.Lock()
		f.running = nil
		f.mu.Unlock()
		close(o.done)
	}()
	return o
}

func (o *outcome) wait(ctx context.Context) (*record, error) {
	select {
	case <-o.done:
	case <-ctx.Done():
	}
	select { // A result that is there beats a deadline that has passed.
	case <-o.done:
		return o.rec, o.err
	default:
		return nil, ctx.Err()
	}
}
