package mcpruntime

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// SetServers replaces the Session's servers, and returns without waiting for
// any. A server whose connection settings are unchanged keeps its connection.
// One that is removed or replaced finishes the calls it was sent, and its
// start-up is cancelled. Policy, approvals and open questions are kept, and
// subagents follow. If a declaration is invalid, nothing changes.
func (s *Session) SetServers(servers []Server) error {
	if s.parent != nil {
		return errors.New("mcpruntime: a subagent's servers are its parent's; call SetServers on the root Session")
	}
	if err := validateServers(servers); err != nil {
		return fmt.Errorf("mcpruntime: %w", err)
	}
	return s.bind(servers, false)
}

// bind attaches the new bindings before it retires the old, so that a
// connection which both use is never without a user.
func (s *Session) bind(servers []Server, initial bool) error {
	s.reloadMu.Lock()
	defer s.reloadMu.Unlock()
	if s.closed.Load() {
		return ErrClosed
	}

	old := *s.bindings.Load()
	next := make([]*binding, 0, len(servers))
	kept := map[*binding]*binding{} // new to old, where the connection is the same
	for i := range servers {
		b := newBinding(s, &servers[i])
		previous := s.binding(b.server.Name)
		if err := b.connect(previous); err != nil {
			for _, b := range next {
				b.retire(false)
			}
			return err
		}
		if previous != nil && previous.conn.Load() == b.conn.Load() {
			kept[b] = previous
		}
		next = append(next, b)
	}
	slices.SortFunc(next, func(a, b *binding) int { return cmp.Compare(a.server.Name, b.server.Name) })

	starting := map[*binding]bool{}
	s.m.cacheReads.add() // The first launch should not overtake the last read.
	for _, b := range next {
		c := b.conn.Load()
		if c == nil || b.server.Lazy && !b.server.Required && !b.hasSubscriptions() {
			continue
		}
		if previous := kept[b]; previous == nil || previous.server.Lazy || c.state().state == StateFailed {
			starting[b] = c.start(startForUse)
		}
	}
	s.m.cacheReads.done()

	s.mu.Lock()
	s.bindings.Store(&next)
	s.generation.Add(1)
	s.startingUp = s.startingUp || initial || len(starting) > 0
	s.announceReloadLocked(old, kept, starting)
	s.summarizeStartupLocked()
	s.wakeLocked()
	s.mu.Unlock()

	for _, b := range old {
		b.retire(false)
	}
	s.catalogMayHaveChanged()
	return nil
}

// announceReloadLocked ends the start-ups that a reload cuts short, and reports
// the state of each server that it brings.
func (s *Session) announceReloadLocked(old []*binding, kept map[*binding]*binding, starting map[*binding]bool) {
	told := map[string]State{} // what the sink last heard
	for _, b := range old {
		successor := s.binding(b.server.Name)
		if b.announced == StateStarting && kept[successor] == nil {
			b.reportLocked(&connState{state: StateCancelled, err: cancelledError(b.server)})
		}
		told[b.server.Name] = b.announced
		b.announced = "" // Its connection may speak once more before it is retired.
	}
	for _, b := range *s.bindings.Load() {
		b.announced = cmp.Or(told[b.server.Name], StateNotStarted)
		if kept[b] == nil && starting[b] {
			// A quick server may be up already. The sink still hears that it started.
			b.reportLocked(&connState{state: StateStarting})
		}
		if st := b.state(); st.state != b.announced {
			b.reportLocked(st)
		}
	}
}

// connect attaches a new binding, carrying over what its predecessor had.
func (b *binding) connect(previous *binding) error {
	if previous != nil {
		b.subscriptions.Store(previous.subscriptions.Load())
	}
	if !b.server.usable() {
		return nil
	}
	s, private := b.session, false
	if previous != nil {
		if c := previous.conn.Load(); c != nil && previous.server.Sharing == b.server.Sharing {
			private = !c.shared() && c.key.identity == b.server.identity(s.handshakeFor(b.server))
		}
	}
	c, err := s.m.attach(b, private)
	if err != nil {
		return err
	}
	b.leaveIfUnwelcome()
	if previous != nil && previous.conn.Load() == c {
		b.cancelled.Store(previous.cancelled.Load())
	} else if b.hasSubscriptions() {
		signal(b.conn.Load().resubscribe)
	}
	return nil
}
