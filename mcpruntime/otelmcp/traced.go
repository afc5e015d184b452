package otelmcp

import (
	"runtime"
	"sync"
	"weak"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// tracedCalls holds the calls that the hook has seen and the sink has not, so that
// the sink gives a span to the others only. Ids are counted because they may
// repeat. A Session's entry goes when the Session is collected: a subagent may
// have a sink that never takes its calls.
type tracedCalls struct {
	mu       sync.Mutex
	sessions map[weak.Pointer[mcpruntime.Session]]map[string]int
}

func (c *tracedCalls) add(s *mcpruntime.Session, id string) {
	key := weak.Make(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions == nil {
		c.sessions = map[weak.Pointer[mcpruntime.Session]]map[string]int{}
	}
	if c.sessions[key] == nil {
		c.sessions[key] = map[string]int{}
		runtime.AddCleanup(s, c.forget, key)
	}
	c.sessions[key][id]++
}

// take reports whether the hook saw the call.
func (c *tracedCalls) take(s *mcpruntime.Session, id string) bool {
	key := weak.Make(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	calls := c.sessions[key]
	n := calls[id]
	if n > 1 {
		calls[id]--
	} else {
		delete(calls, id)
	}
	return n > 0
}

func (c *tracedCalls) forget(key weak.Pointer[mcpruntime.Session]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sessions, key)
}
