package main

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A conversation is one user's Session and its open questions. Both live in this
// process only, so a load balancer must keep a user on one replica.
type conversation struct {
	*mcpruntime.Session
	questions *elicitation.Router
	used      time.Time // guarded by host.mu

	mu      sync.Mutex
	version string        // names what the page should show
	changed chan struct{} // closed when version changes
}

func (c *conversation) owner() elicitation.Owner {
	return elicitation.Owner{Tenant: c.Tenant(), SessionID: c.ID()}
}

// Emit hears the Session's events.
func (c *conversation) Emit(e mcpruntime.Event) {
	switch e.Kind {
	case mcpruntime.EventServerState, mcpruntime.EventCatalogChanged, mcpruntime.EventLoginEnd, mcpruntime.EventCallEnd:
		c.touch()
	}
}

// touch wakes the pages that wait for a change.
func (c *conversation) touch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	c.version, c.changed = rand.Text(), make(chan struct{})
}

func (c *conversation) watch() (version string, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.version, c.changed
}
