package mcpruntime

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// attach gives a binding the connection for its key, making one if need be. It
// starts nothing.
func (m *Manager) attach(b *binding, private bool) (*conn, error) {
	s, server := b.session, b.server
	hello := s.handshakeFor(server)
	key := s.scopeOf(server)
	key.identity = server.identity(hello)
	if private || !server.shared() {
		key.session = s.serial
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, ErrClosed
	}
	c := m.conns[key]
	if c == nil {
		c = newConn(m, key, server, hello)
		m.conns[key] = c
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.conn.Load() == nil && !server.hasFuncs() {
		// The key proves them equal, so thousands of Sessions can share one copy.
		// The binding is not yet visible to any other goroutine.
		first := c.spec.Load()
		if first != server {
			server.Stdio, server.HTTP = first.Stdio, first.HTTP
		}
	}
	if old := b.conn.Load(); old != nil && c.state().list == nil {
		// The Session is leaving a shared connection, and keeps its catalog meanwhile.
		known := old.state()
		c.publishLocked(func(st *connState) { st.info, st.list, st.account = known.info, known.list, known.account })
	}
	c.spec.Store(server)
	c.users[b] = struct{}{}
	b.conn.Store(c)
	return c, nil
}

// scopeOf is the part of a key that says whose a server's connection and login are.
func (s *Session) scopeOf(server *Server) connKey {
	if server.Sharing == Global {
		return connKey{global: true}
	}
	return connKey{tenant: s.tenant}
}

// detach ends a binding's use of a connection. When that was the last user the
// connection closes, once its calls have ended; a shared one is first kept for
// the idle timeout, if linger is set.
func (m *Manager) detach(b *binding, c *conn, linger bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.users, b)
	if b.hasSubscriptions() {
		signal(c.resubscribe)
	}
	switch {
	case len(c.users) > 0:
	case linger && c.shared():
		c.armIdleLocked(m.limits.IdleTimeout - time.Since(c.lastUsed))
	default:
		c.retireLocked()
	}
}

// retireLocked takes the connection out of the pool. It needs Manager.mu too.
func (c *conn) retireLocked() {
	if c.m.conns[c.key] == c {
		delete(c.m.conns, c.key)
	}
	c.retired = true
	if c.busy == 0 {
		c.shutLocked()
	}
}

func (m *Manager) allConns() []*conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.conns))
}

func (c *conn) armIdleLocked(after time.Duration) {
	switch {
	case !c.shared() || c.closed:
	case c.idle == nil:
		c.idle = time.AfterFunc(after, c.closeIfIdle)
	default:
		c.idle.Reset(after)
	}
}

// closeIfIdle disconnects a shared connection that nobody has used lately. Its
// Sessions keep their tools, and their next call connects again.
func (c *conn) closeIfIdle() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	timeout := c.m.limits.IdleTimeout
	switch left := timeout - time.Since(c.lastUsed); {
	case c.closed:
	case !c.idleLocked():
		c.armIdleLocked(timeout)
	case left > 0:
		c.armIdleLocked(left)
	default:
		c.evictLocked()
		if len(c.users) == 0 {
			c.retireLocked()
		}
	}
}

func (c *conn) idleLocked() bool {
	return c.busy == 0 && c.attempt == nil && c.questions == 0 && len(c.subscribedLocked()) == 0
}

func (c *conn) evictLocked() bool {
	if c.state().client == nil {
		return false
	}
	c.m.counters.idleClosed.Add(1)
	c.disconnectLocked(StateNotStarted, nil)
	return true
}

// evictOne closes the idle shared connection that was used least recently, of
// one tenant or of any.
func (m *Manager) evictOne(tenant string, anyTenant bool) bool {
	type candidate struct {
		c        *conn
		lastUsed int64
	}
	var candidates []candidate
	for _, c := range m.allConns() {
		if c.shared() && (anyTenant || c.key.tenant == tenant) && c.state().client != nil {
			c.mu.Lock()
			candidates = append(candidates, candidate{c, c.lastUsed.UnixNano()})
			c.mu.Unlock()
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.lastUsed, b.lastUsed) })
	for _, v := range candidates {
		v.c.mu.Lock()
		evicted := v.c.idleLocked() && v.c.evictLocked()
		v.c.mu.Unlock()
		if evicted {
			return true
		}
	}
	return false
}
