package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// binding ties one of a root Session's declarations to a connection. A reload
// replaces bindings; it never changes one.
type binding struct {
	session *Session
	server  *Server
	viewSum digest // of the settings that shape a catalog

	conn          atomic.Pointer[conn] // nil for a server that is disabled or unusable
	subscriptions atomic.Pointer[[]*subscription]
	cancelled     atomic.Bool // this Session stopped waiting for the start-up
	retired       atomic.Bool

	announced State // the last state in an event; "" until published. Guarded by session.mu.
}

func newBinding(s *Session, server *Server) *binding {
	var d digester
	d.add(server.Name, server.Source.File, server.Source.PluginID, server.Source.PluginName, server.Source.Contributor)
	d.addList(server.AllowTools)
	d.addList(server.BlockTools)
	d.addBool(server.ParallelCalls, server.FileArguments)
	if server.Gateway != nil {
		gateway, _ := json.Marshal(server.Gateway) // Plain data cannot fail to encode.
		d.add(string(gateway))
	}
	return &binding{session: s, server: server.clone(), viewSum: d.sum()}
}

// visibleBindings returns the Session's servers, by name. Do not change the slice.
func (s *Session) visibleBindings() []*binding {
	all := *s.root.bindings.Load()
	if s.narrowing == nil {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), func(b *binding) bool { return !s.narrowing.allowsServer(b.server.Name) })
}

// binding returns the current binding of a server, or nil.
func (s *Session) binding(name string) *binding {
	all := *s.root.bindings.Load()
	i, ok := slices.BinarySearchFunc(all, name, func(b *binding, name string) int { return cmp.Compare(b.server.Name, name) })
	if !ok || !s.narrowing.allowsServer(name) {
		return nil
	}
	return all[i]
}

// connOf returns the connection of a server that can be used.
func (s *Session) connOf(name string) (*binding, *conn, error) {
	b := s.binding(name)
	switch {
	case s.closed.Load():
		return nil, nil, ErrClosed
	case b == nil:
		return nil, nil, failf(ErrNotFound, "there is no server %q", termtext.Clip(name, 256))
	case b.server.Disabled:
		return nil, nil, failf(ErrNotFound, "server %q is disabled", name)
	case b.server.Err != nil:
		return nil, nil, b.state().err
	}
	return b, b.conn.Load(), nil
}

// state is the connection's state as this Session should see it.
func (b *binding) state() *connState {
	switch {
	case b.server.Disabled:
		return &connState{state: StateDisabled}
	case b.server.Err != nil:
		return &connState{state: StateFailed, err: failf(ErrUnavailable, "server %q cannot be used: %w", b.server.Name, b.server.Err)}
	}
	st := b.conn.Load().state()
	if b.cancelled.Load() && (st.state == StateStarting || st.loading) {
		seen := *st
		seen.state, seen.err, seen.loading = StateCancelled, cancelledError(b.server), false
		return &seen
	}
	return st
}

// lease is the use of a live connection by one request.
type lease struct {
	binding *binding
	conn    *conn
	live    *liveClient
}

// lease connects to a server, following it through reloads and moves.
func (s *Session) lease(ctx context.Context, name string) (lease, error) {
	for range maxMoves {
		b, c, err := s.connOf(name)
		if err != nil {
			return lease{}, err
		}
		if b.cancelled.Load() {
			b.resume()
		}
		live, err := c.lease(ctx, s)
		switch {
		case err == nil:
			return lease{b, c, live}, nil
		case ctx.Err() != nil:
			return lease{}, stopReason(ctx)
		case !errors.Is(err, errMoved):
			return lease{}, c.visibleTo(s, err)
		}
		s.root.reloadMu.Lock()
		b.leaveIfUnwelcome()
		s.root.reloadMu.Unlock()
	}
	return lease{}, keepsMoving(name)
}

// maxMoves bounds how often one request starts over because its server changed.
const maxMoves = 16

// followMoves makes an attempt, and another whenever one ends in errMoved.
func followMoves[T any](ctx context.Context, server string, attempt func() (T, error)) (none T, _ error) {
	for range maxMoves {
		if ctx.Err() != nil {
			return none, stopReason(ctx)
		}
		if result, err := attempt(); !errors.Is(err, errMoved) {
			return result, err
		}
	}
	return none, keepsMoving(server)
}

func keepsMoving(name string) error {
	return failf(ErrUnavailable, "server %q keeps restarting or changing, so the request was not sent", name)
}

// resume undoes CancelStartup.
func (b *binding) resume() {
	b.cancelled.Store(false)
	b.session.generation.Add(1)
	b.announce()
}

// leaveIfUnwelcome gives the Session a connection of its own if the shared one
// asks questions that could reach the wrong conversation. It needs reloadMu.
func (b *binding) leaveIfUnwelcome() {
	s, old := b.session, b.conn.Load()
	old.mu.Lock()
	welcome := old.askers.admits(s)
	old.mu.Unlock()
	if welcome || b.retired.Load() {
		return
	}
	if _, err := s.m.attach(b, true); err == nil {
		s.m.detach(b, old, true)
		s.catalogMayHaveChanged()
		b.announce()
	}
}

// retire ends the binding's use of its connection. It needs reloadMu.
func (b *binding) retire(linger bool) {
	c, s := b.conn.Load(), b.session
	if b.retired.Swap(true) || c == nil {
		return
	}
	s.m.detach(b, c, linger)
	c.mu.Lock()
	ending := c.retired && !c.shared()
	c.mu.Unlock()
	if ending {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.released = append(slices.DeleteFunc(s.released, func(c *conn) bool { return c.goroutines.count() == 0 }), c)
	}
}

// connChanged runs under the connection's lock.
func (b *binding) connChanged(old, next *connState) {
	if next.state == StateConnected {
		b.cancelled.Store(false) // Another Session saw the start-up through.
	}
	if next.list != old.list && (next.list == nil || old.list == nil || next.list.serial != old.list.serial) ||
		next.info.Instructions != old.info.Instructions {
		b.session.catalogMayHaveChanged()
	} else {
		b.session.generation.Add(1)
	}
	b.announce()
}

// announce wakes waiters, and reports a state that is new to the sink.
func (b *binding) announce() {
	s := b.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakeLocked()
	if b.announced != "" {
		b.announceLocked()
		s.summarizeStartupLocked()
	}
}

func (b *binding) announceLocked() {
	if st := b.state(); st.state != b.announced && !b.session.closed.Load() {
		b.reportLocked(st)
	}
}

func (b *binding) reportLocked(st *connState) {
	b.announced = st.state
	if events := b.session.events; events != nil {
		events.push(Event{Kind: EventServerState, Server: b.server.Name, Status: new(b.status(st))}, 0)
	}
}
