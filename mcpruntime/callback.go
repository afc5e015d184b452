package mcpruntime

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// callHost runs host code, and turns a panic into an error. Its frame also
// marks the stack for insideHostCode.
//
//go:noinline
func callHost(logger *slog.Logger, what string, f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			logger.Error("a host callback panicked", "callback", what, "panic", p, "stack", string(debug.Stack()))
			err = fmt.Errorf("mcpruntime: %s panicked: %v", what, p)
		}
	}()
	return f()
}

// insideHostCode reports whether this goroutine is running a callback of ours.
// Close takes no context that could say so, and must then not wait for
// callbacks: one of them is its own caller.
func insideHostCode() bool {
	marker := runtime.FuncForPC(reflect.ValueOf(callHost).Pointer()).Name()
	pcs := make([]uintptr, 128)
	for skip := 0; ; skip += len(pcs) {
		n := runtime.Callers(skip, pcs)
		frames := runtime.CallersFrames(pcs[:n])
		for more := n > 0; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); frame.Function == marker {
				return true
			}
		}
		if n < len(pcs) {
			return false
		}
	}
}

// tally counts work in progress. Unlike a WaitGroup it can be waited for under
// a context, while more work is being added.
type tally struct {
	mu   sync.Mutex
	n    int
	zero chan struct{} // non-nil while someone waits
}

func (t *tally) add() {
	t.mu.Lock()
	t.n++
	t.mu.Unlock()
}

func (t *tally) done() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.n--; t.n == 0 && t.zero != nil {
		close(t.zero)
		t.zero = nil
	}
}

func (t *tally) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.n
}

// wait returns nil once the count has been zero.
func (t *tally) wait(ctx context.Context) error {
	t.mu.Lock()
	if t.n == 0 {
		t.mu.Unlock()
		return nil
	}
	if t.zero == nil {
		t.zero = make(chan struct{})
	}
	zero := t.zero
	t.mu.Unlock()
	return await(ctx, zero)
}

// await waits for a channel to close, or returns the context's cause.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// sleep waits for d, or returns the context's cause.
func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return context.Cause(ctx)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// signal wakes the receiver of a channel with room for one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
