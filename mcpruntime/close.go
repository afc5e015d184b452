package mcpruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// activity is a call, request or question that Close cancels and waits for.
type activity struct {
	s       *Session
	cancel  context.CancelCauseFunc
	counted bool
}

// begin registers a, and returns a context that ends when the Session closes.
// Fresh says that it is new work, which a draining Manager refuses, and not a
// part of work in flight.
func (s *Session) begin(ctx context.Context, a *activity, fresh bool) (context.Context, error) {
	if fresh {
		s.m.requests.add()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() || fresh && s.m.draining.Load() && runFrom(ctx) == nil {
		if fresh {
			s.m.requests.done()
		}
		return nil, ErrClosed
	}
	a.s, a.counted = s, fresh
	ctx, a.cancel = context.WithCancelCause(ctx)
	if s.activities == nil {
		s.activities = map[*activity]struct{}{}
	}
	s.activities[a] = struct{}{}
	s.work.add()
	return ctx, nil
}

func (a *activity) end() {
	s := a.s
	a.cancel(nil)
	s.mu.Lock()
	delete(s.activities, a)
	s.mu.Unlock()
	s.work.done()
	if a.counted {
		s.m.requests.done()
	}
}

// stopReason returns why a context ended: ErrClosed, or else its own error.
func stopReason(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return ctx.Err()
}

// Close cancels the Session's calls and questions, closes its subagents, and
// ends the servers that only it uses. It waits for all that, and for the sink
// to get the last event, for at most 5 seconds; it returns an error if
// something was still running then. Called from a sink, hook, reviewer or host
// tool, it does not wait for callbacks. A second call is harmless.
func (s *Session) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	family, reentered := s.beginClose(), insideHostCode()

	var err error
	if s.parent == nil {
		letCancellationsOut(ctx, family)
		for _, c := range s.releaseServers() {
			err = cmp.Or(err, c.goroutines.wait(ctx))
		}
	}
	if !reentered {
		err = cmp.Or(err, waitForCallbacks(ctx, family))
	}
	if s.parent != nil {
		s.unsubscribeAll(family)
		s.parent.mu.Lock()
		delete(s.parent.children, s)
		s.parent.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("mcpruntime: a server or a host callback was still running %v after Close: %w", closeTimeout, err)
	}
	return nil
}

// beginClose refuses new work and cancels the rest, in the Session and all its
// descendants, which it returns.
func (s *Session) beginClose() []*Session {
	s.mu.Lock()
	s.closed.Store(true)
	activities := slices.Collect(maps.Keys(s.activities))
	children := slices.Collect(maps.Keys(s.children))
	s.pages = pageStore{}
	s.mu.Unlock()

	for _, a := range activities {
		a.cancel(ErrClosed)
	}
	s.root.wake()
	family := []*Session{s}
	for _, child := range children {
		family = append(family, child.beginClose()...)
	}
	return family
}

// letCancellationsOut gives cancelled calls a moment to tell their servers
// before the connections go.
func letCancellationsOut(ctx context.Context, family []*Session) {
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	for _, s := range family {
		_ = s.work.wait(ctx)
	}
}

// releaseServers lets go of a closed root's connections, and returns those that
// are ending.
func (s *Session) releaseServers() []*conn {
	s.reloadMu.Lock()
	defer s.reloadMu.Unlock()
	s.endStartup()
	for _, b := range *s.bindings.Load() {
		b.retire(true)
	}
	s.m.mu.Lock()
	delete(s.m.sessions, s)
	s.m.mu.Unlock()

	s.mu.Lock()
	released := slices.Clone(s.released)
	s.mu.Unlock()
	for _, c := range released {
		c.shut()
	}
	return released
}

func waitForCallbacks(ctx context.Context, family []*Session) error {
	var err error
	for _, s := range family {
		err = cmp.Or(err, s.work.wait(ctx), s.events.flush(ctx))
	}
	return err
}
