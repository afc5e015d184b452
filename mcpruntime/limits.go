package mcpruntime

import (
	"cmp"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/pool"
)

// Limits bounds what servers and tenants can make a Manager hold. A field that
// is zero or negative takes its default.
type Limits struct {
	// MessageBytes bounds one message from a server, and one server's tool
	// list. The default is 64 MiB.
	MessageBytes int
	// JSONDepth bounds the nesting of messages and arguments. The default is 512.
	JSONDepth int
	// ListPages bounds the pages of one tool list. The default is 1,000.
	ListPages int
	// Tools bounds the tools of one server. The default is 10,000.
	Tools int
	// StderrBytes is how much of a process's last output is kept for errors.
	// The default is 8 KiB.
	StderrBytes int
	// QueuedEvents is how many events may wait for a slow sink before progress
	// is merged, log messages are dropped and new calls wait. The default is 1,024.
	QueuedEvents int
	// Rounds bounds how often one request is sent again with more input. The
	// default is 16.
	Rounds int
	// PagedBytes bounds the cut results that one Session keeps for the model to
	// page through. The newest is always kept. The default is 16 MiB.
	PagedBytes int
	// Connections bounds live connections. At the bound an idle shared one is
	// closed, or the new one is refused. The default is 4,096.
	Connections int
	// TenantConnections bounds one tenant's live connections in the same way.
	// The default is Connections.
	TenantConnections int
	// IdleTimeout is how long an unused shared connection stays open. The next
	// call opens it again. The default is 5 minutes.
	IdleTimeout time.Duration
}

func (l Limits) withDefaults() Limits {
	l.MessageBytes = positiveOr(l.MessageBytes, 64<<20)
	l.JSONDepth = positiveOr(l.JSONDepth, 512)
	l.ListPages = positiveOr(l.ListPages, 1000)
	l.Tools = positiveOr(l.Tools, 10_000)
	l.StderrBytes = positiveOr(l.StderrBytes, 8<<10)
	l.QueuedEvents = positiveOr(l.QueuedEvents, 1024)
	l.Rounds = positiveOr(l.Rounds, 16)
	l.PagedBytes = positiveOr(l.PagedBytes, 16<<20)
	l.Connections = positiveOr(l.Connections, 4096)
	l.TenantConnections = positiveOr(l.TenantConnections, l.Connections)
	l.IdleTimeout = positiveOr(l.IdleTimeout, 5*time.Minute)
	return l
}

func (l Limits) forPool() pool.Limits {
	return pool.Limits{
		MessageBytes: l.MessageBytes, JSONDepth: l.JSONDepth, ListPages: l.ListPages, Tools: l.Tools, StderrBytes: l.StderrBytes,
		Rounds: l.Rounds, Connections: l.Connections, TenantConnections: l.TenantConnections, IdleTimeout: l.IdleTimeout,
	}
}

func positiveOr[T int | int64 | time.Duration](value, fallback T) T {
	return cmp.Or(max(value, 0), fallback)
}
