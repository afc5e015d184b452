package proxy

import (
	"net/http"
	"sync"
	"time"
)

// registry keeps the open conversations, bounds their number, and closes idle ones.
type registry struct {
	opts *Options

	mu      sync.Mutex
	closed  bool
	entries map[string]*registered // by the conversation's key
}

type registered struct {
	*conversation
	users     int
	idleSince time.Time
	timer     *time.Timer
}

// use returns a conversation, which stays open until release, or nil.
func (g *registry) use(key string) *conversation {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.entries[key]
	if e == nil {
		return nil
	}
	e.users++
	return e.conversation
}

// add is use for a conversation that is added unless its key is taken.
func (g *registry) add(c *conversation) (*conversation, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, errClosed()
	}
	if e := g.entries[c.key]; e != nil {
		e.users++
		return e.conversation, nil
	}
	if err := g.makeRoomLocked(c.client.caller); err != nil {
		return nil, err
	}
	if g.entries == nil {
		g.entries = map[string]*registered{}
	}
	g.entries[c.key] = &registered{conversation: c, users: 1}
	return c, nil
}

// makeRoomLocked never closes another caller's conversation.
func (g *registry) makeRoomLocked(of caller) error {
	var own int
	var idlest *registered
	for _, e := range g.entries {
		if e.client.caller != of {
			continue
		}
		own++
		if e.users == 0 && (idlest == nil || e.idleSince.Before(idlest.idleSince)) {
			idlest = e
		}
	}
	switch {
	case own < g.opts.MaxSessionsPerCaller && len(g.entries) < g.opts.MaxSessions:
	case idlest != nil:
		g.removeLocked(idlest)
	case own >= g.opts.MaxSessionsPerCaller:
		return unavailable("this caller has %d sessions in use already", own).withStatus(http.StatusTooManyRequests)
	default:
		return unavailable("the proxy has no room for another session")
	}
	return nil
}

func (g *registry) release(c *conversation) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.findLocked(c)
	if e == nil {
		return
	}
	e.users--
	if e.users > 0 {
		return
	}
	e.idleSince = time.Now()
	switch {
	case c.client.stdio: // It lasts as long as its client.
	case e.timer == nil:
		e.timer = time.AfterFunc(g.idleTimeout(c), func() { g.expire(c) })
	default:
		e.timer.Reset(g.idleTimeout(c))
	}
}

func (g *registry) idleTimeout(c *conversation) time.Duration {
	if c.streamLost.Load() {
		return min(g.opts.IdleTimeout, reconnectTimeout)
	}
	return g.opts.IdleTimeout
}

// retain is use for a conversation that the caller is using already.
func (g *registry) retain(c *conversation) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if e := g.findLocked(c); e != nil {
		e.users++
	}
}

func (g *registry) findLocked(c *conversation) *registered {
	if e := g.entries[c.key]; e != nil && e.conversation == c {
		return e
	}
	return nil
}

func (g *registry) expire(c *conversation) {
	g.removeIf(func(e *registered) bool {
		return e.conversation == c && e.users == 0 && time.Since(e.idleSince) >= g.idleTimeout(c)
	})
}

func (g *registry) remove(c *conversation) {
	g.removeIf(func(e *registered) bool { return e.conversation == c })
}

// removeClients closes the conversations of some clients, and returns them.
func (g *registry) removeClients(match func(*downstream) bool) []*conversation {
	return g.removeIf(func(e *registered) bool { return match(e.client) })
}

func (g *registry) close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.removeIf(func(*registered) bool { return true })
}

func (g *registry) removeIf(match func(*registered) bool) (removed []*conversation) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range g.entries {
		if match(e) {
			g.removeLocked(e)
			removed = append(removed, e.conversation)
		}
	}
	return removed
}

func (g *registry) removeLocked(e *registered) {
	delete(g.entries, e.key)
	if e.timer != nil {
		e.timer.Stop()
	}
	e.stop()
}
