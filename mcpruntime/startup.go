package mcpruntime

import (
	"context"
	"errors"
	"fmt"
)

func (s *Session) waitForRequired(ctx context.Context) error {
	for _, b := range s.visibleBindings() {
		// A shared HTTP server that was away for its last request may be back.
		if st := b.state(); b.server.Required && st.client != nil && st.err != nil {
			_ = s.RefreshTools(ctx, b.server.Name) // The state tells the outcome.
		}
	}
	if err := s.waitUntil(ctx, func() bool { return !s.requiredStarting() }); err != nil {
		return fmt.Errorf("mcpruntime: waiting for the required servers %q: %w", s.awaitedServers(), err)
	}
	var failed []ServerStatus
	for _, b := range s.visibleBindings() {
		if st := b.state(); b.server.Required && st.err != nil {
			failed = append(failed, b.status(st))
		}
	}
	if failed != nil {
		return &RequiredError{Servers: failed}
	}
	return nil
}

func (s *Session) requiredStarting() bool { return s.root.awaitedServers() != nil }

// awaitedServers names the required servers that are still starting.
func (s *Session) awaitedServers() (names []string) {
	for _, b := range s.visibleBindings() {
		if b.server.Required && b.state().state == StateStarting {
			names = append(names, b.server.Name)
		}
	}
	return names
}

// summarizeStartupLocked emits the summary once no server is starting. It goes
// by the announced states, so the summary follows each server's own event.
func (s *Session) summarizeStartupLocked() {
	if !s.startingUp {
		return
	}
	summary := &StartupSummary{}
	for _, b := range *s.bindings.Load() {
		switch name := b.server.Name; b.announced {
		case StateStarting:
			return
		case StateConnected:
			summary.Ready = append(summary.Ready, name)
		case StateFailed, StateAuthenticationRequired:
			summary.Failed = append(summary.Failed, name)
		case StateCancelled:
			summary.Cancelled = append(summary.Cancelled, name)
		}
	}
	s.startingUp = false
	s.events.push(Event{Kind: EventStartupDone, Startup: summary}, 0)
}

// endStartup reports the servers that a closing Session leaves unstarted, so
// that their starts have an end.
func (s *Session) endStartup() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range *s.bindings.Load() {
		if b.announced == StateStarting {
			b.reportLocked(&connState{state: StateCancelled, err: cancelledError(b.server)})
		}
	}
	s.summarizeStartupLocked()
}

// CancelStartup gives up on the servers that are still starting. They show as
// cancelled until a call, WaitForServer or Reconnect starts them again. A shared
// server goes on starting while another Session wants it. On a subagent's
// Session it does nothing.
func (s *Session) CancelStartup() {
	if s.parent != nil {
		return
	}
	for _, b := range s.visibleBindings() {
		if st := b.state(); st.state == StateStarting || st.loading {
			b.cancelled.Store(true)
			b.conn.Load().cancelStartup()
			s.generation.Add(1)
			b.announce()
		}
	}
}

// WaitForServer starts a server if need be, and waits until it is connected.
// Otherwise it returns the reason that it is not.
func (s *Session) WaitForServer(ctx context.Context, server string) error {
	var a activity
	ctx, err := s.begin(ctx, &a, false)
	if err != nil {
		return err
	}
	defer a.end()
	l, err := s.lease(ctx, server)
	if err == nil {
		l.conn.release()
	}
	return err
}

// Reconnect ends a server's connection, and its calls in flight, then connects
// again at once, whatever the backoff, and waits for the outcome. A tenant
// cannot restart a Global server, unless it is the tenant "".
func (s *Session) Reconnect(ctx context.Context, server string) error {
	_, c, err := s.connOf(server)
	if err != nil {
		return err
	}
	if !c.confidesIn(s) {
		return failf(ErrDenied, "server %q is shared by all tenants, so only the tenant \"\" may restart it", server)
	}
	c.restart(false)
	return s.WaitForServer(ctx, server)
}

// RefreshTools lists a server's tools again, and waits for the outcome. The
// catalog and the cache change only on success.
func (s *Session) RefreshTools(ctx context.Context, server string) error {
	var a activity
	ctx, err := s.begin(ctx, &a, false)
	if err != nil {
		return err
	}
	defer a.end()
	for range maxMoves {
		l, err := s.lease(ctx, server)
		if err != nil {
			return err
		}
		r := l.conn.refreshSoon(true)
		select {
		case <-r.done:
			err = l.conn.visibleTo(s, r.err)
		case <-l.live.ctx.Done():
			err = errMoved
		case <-ctx.Done():
			err = stopReason(ctx)
		}
		l.conn.release()
		if !errors.Is(err, errMoved) {
			return err
		}
	}
	return keepsMoving(server)
}
