package mcpruntime

import "sync/atomic"

// Stats is a snapshot of a Manager's counters.
type Stats struct {
	// Sessions counts open Sessions, without subagents.
	Sessions int
	// Connections counts connections that are open or being opened.
	Connections int
	// InFlight counts running calls and other requests.
	InFlight int

	// The rest are totals since the Manager was made.

	// Calls counts tool calls that have ended, and FailedCalls those with an error.
	Calls, FailedCalls int64
	// Dials counts attempts to connect, and FailedDials those that failed.
	Dials, FailedDials int64
	// LostConnections counts servers that died and sessions that expired.
	LostConnections int64
	// IdleClosed counts shared connections closed for being idle or to make room.
	IdleClosed int64
	// CacheHits and CacheMisses count reads of the tool list cache.
	CacheHits, CacheMisses int64
	// DroppedEvents counts log messages and Manager events that a slow sink lost.
	DroppedEvents int64
}

type counters struct {
	calls, failedCalls, dials, failedDials, lost, idleClosed, cacheHits, cacheMisses, droppedEvents atomic.Int64
}

// Stats returns the Manager's counters.
func (m *Manager) Stats() Stats {
	m.mu.Lock()
	sessions := len(m.sessions)
	m.mu.Unlock()
	c := &m.counters
	return Stats{
		Sessions: sessions, Connections: m.slots.count(), InFlight: m.requests.count(),
		Calls: c.calls.Load(), FailedCalls: c.failedCalls.Load(),
		Dials: c.dials.Load(), FailedDials: c.failedDials.Load(),
		LostConnections: c.lost.Load(), IdleClosed: c.idleClosed.Load(),
		CacheHits: c.cacheHits.Load(), CacheMisses: c.cacheMisses.Load(),
		DroppedEvents: c.droppedEvents.Load(),
	}
}
