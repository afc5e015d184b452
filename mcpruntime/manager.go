package mcpruntime

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// ManagerOptions configures a [Manager]. Nil means the defaults.
type ManagerOptions struct {
	// ClientName and ClientVersion are what servers are told of the host. Empty
	// means "mcpmoor" and "1".
	ClientName, ClientVersion string
	// Cache keeps tool lists and protocol versions, so that a catalog is ready
	// before its servers are. Nil means no cache.
	Cache cache.Store
	// OAuth holds logins. The host closes it, after the Manager. Nil keeps
	// logins in memory for the Manager's life.
	OAuth *oauth.Client
	// Launcher starts stdio servers. Nil means [LaunchLocal].
	Launcher Launcher
	// Sandbox starts the stdio servers that have a [SandboxPolicy], in place of
	// Launcher, and must enforce it. Package sandbox has one. Nil fails them.
	Sandbox Launcher
	// RoundTripper reaches HTTP servers that have none of their own. Nil means
	// a transport that follows Go's proxy settings.
	RoundTripper http.RoundTripper
	// Admit is asked before every launch, dial and login, and vetoes it with an
	// error. A service whose tenants supply config needs one. Nil admits all.
	Admit func(context.Context, *AdmitRequest) error
	// Sink receives the Manager's own events, EventDial and EventCacheWrite.
	// Nil discards them.
	Sink ExtensionSink
	// Logger receives diagnostics, such as a server's stray output. Nil discards them.
	Logger *slog.Logger
	// Tap is shown every message and every line of a server's standard error,
	// with secrets masked. It runs on many goroutines, and the connection waits
	// for it. Nil costs nothing.
	Tap func(Traffic)
	// Limits bounds memory and connections.
	Limits Limits
}

// AdmitRequest describes a server that is about to be launched or dialled.
type AdmitRequest struct {
	// Tenant is empty for a Global server.
	Tenant string
	// Server is a copy of its declaration, secrets included.
	Server Server
}

// Manager owns connections, child processes and credentials for all of a
// process's Sessions. It has no list of servers: it finds or dials a connection
// for each server that a Session declares. It is safe for concurrent use.
type Manager struct {
	opts   ManagerOptions
	limits Limits
	logger *slog.Logger
	guard  callback.Guard // for the host's code that a connection runs
	pool   *pool.Pool
	events *eventQueue
	views  viewCache

	spareEvents *sync.Pool // of *queued, for all its Sessions

	lastSession atomic.Uint64
	draining    atomic.Bool
	requests    wait.Counter // calls and other requests, for Shutdown

	openSessions, calls, failedCalls, droppedEvents atomic.Int64

	mu       sync.Mutex
	closed   bool
	sessions map[*Session]struct{} // roots, until nothing of them runs any more
}

// NewManager returns a Manager. It starts nothing until a Session needs it.
func NewManager(opts *ManagerOptions) *Manager {
	m := &Manager{views: viewCache{seed: maphash.MakeSeed()}, sessions: map[*Session]struct{}{}}
	if opts != nil {
		m.opts = *opts
	}
	if m.opts.Launcher == nil {
		m.opts.Launcher = LaunchLocal
	}
	m.limits = m.opts.Limits.withDefaults()
	m.logger = cmp.Or(m.opts.Logger, slog.New(slog.DiscardHandler))
	m.guard = callback.NewGuard(m.logger)
	m.spareEvents = &sync.Pool{New: func() any { return new(queued) }}
	m.events = newEventQueue(m, nil, m.opts.Sink)
	m.pool = pool.New(pool.Options{
		ClientName: cmp.Or(m.opts.ClientName, "mcpmoor"), ClientVersion: cmp.Or(m.opts.ClientVersion, "1"),
		Limits: m.limits.forPool(), Logger: m.logger, Guard: m.guard, Tap: tapForPool(m),
		Cache: m.opts.Cache, RoundTripper: m.opts.RoundTripper, OAuth: m.opts.OAuth,
		CacheWritten: func(tenant, server string, took time.Duration, err error) {
			m.events.push(Event{Kind: EventCacheWrite, Tenant: tenant, Server: server, Duration: took, Err: err}, 0)
		},
	})
	return m
}

// NewSession starts a conversation. Its servers start in parallel, in the
// background. Only the Required ones are waited for, under ctx; if any fails,
// the error is a [*RequiredError] that names them all.
func (m *Manager) NewSession(ctx context.Context, opts *SessionOptions) (*Session, error) {
	if opts == nil {
		opts = &SessionOptions{}
	}
	checked, err := opts.checked()
	if err != nil {
		return nil, err
	}
	s := newSession(m, checked, nil, nil)
	s.policy.Store(&checked.Policy)
	if s.servers, err = newServerSet(s); err != nil {
		return nil, fmt.Errorf("mcpruntime: %w", err)
	}
	if !m.addSession(s) {
		return nil, ErrClosed
	}
	if err = s.servers.replace(opts.Servers); err == nil {
		err = s.servers.waitForRequired(ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (m *Manager) addSession(s *Session) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed || m.draining.Load() {
		return false
	}
	m.sessions[s] = struct{}{}
	m.openSessions.Add(1)
	return true
}

func (m *Manager) removeSession(s *Session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.sessions, s)
}

// storeDirs returns the folders in which tokens, approvals and paused calls are kept.
func (m *Manager) storeDirs() []string {
	dirs := map[string]bool{}
	if m.opts.OAuth != nil {
		dirs[m.opts.OAuth.StoreDir()] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for s := range m.sessions {
		if store, ok := s.opts.Approvals.(dirApprovals); ok {
			dirs[string(store.whole)] = true
		}
		if pauses := s.opts.Pauses; pauses != nil {
			if store, ok := pauses.Store.(interface{ Dir() string }); ok {
				dirs[store.Dir()] = true
			}
		}
	}
	delete(dirs, "")
	return slices.Sorted(maps.Keys(dirs))
}

// Close closes every Session, cancelling its calls, and ends every connection
// and process, all in parallel and within 5 seconds. It returns an error if
// something, such as a host callback, had not finished by then. A callback may
// call it, as it may [Session.Close]. A second call is harmless.
func (m *Manager) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	m.mu.Lock()
	m.closed = true
	sessions := slices.Collect(maps.Keys(m.sessions))
	m.mu.Unlock()

	closings := make([]*closing, len(sessions))
	for i, s := range sessions {
		closings[i] = s.life.close()
	}
	for _, c := range closings {
		_ = wait.For(ctx, c.detached)
	}
	err := m.pool.Close(ctx)
	callers := callback.Active()
	for i, s := range sessions {
		if !s.life.isCaller(callers) {
			err = cmp.Or(err, wait.For(ctx, closings[i].done))
		}
	}
	if !callers.Has(m.guard) && !m.events.isCaller(callers) {
		err = cmp.Or(err, m.events.flush(ctx))
	}
	return closeError(err)
}

// Shutdown refuses new Sessions and calls, waits for the calls in flight, and
// then closes the Manager. If ctx ends first, the remaining calls are cancelled
// and ctx's error is returned.
func (m *Manager) Shutdown(ctx context.Context) error {
	m.draining.Store(true)
	err := m.requests.Wait(ctx)
	return cmp.Or(err, m.Close())
}

// Stats returns the Manager's counters.
func (m *Manager) Stats() Stats {
	p := m.pool.Stats()
	return Stats{
		Sessions: int(m.openSessions.Load()), Connections: p.Connections, InFlight: m.requests.Count(),
		Calls: m.calls.Load(), FailedCalls: m.failedCalls.Load(), Dials: p.Dials, FailedDials: p.FailedDials,
		LostConnections: p.Lost, IdleClosed: p.IdleClosed, CacheHits: p.CacheHits, CacheMisses: p.CacheMisses,
		DroppedEvents: m.droppedEvents.Load(),
	}
}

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

// Traffic is one thing that passed between the host and a server. See
// [ManagerOptions.Tap].
type Traffic struct {
	// Tenant is empty for a Global server.
	Tenant, Server string
	Kind           TrafficKind
	// Text is as it passed, with secrets masked. It need not be JSON, or UTF-8,
	// and is not escaped for a terminal.
	Text string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// TrafficKind says what a [Traffic] is.
type TrafficKind string

// The kinds of traffic.
const (
	TrafficSent     TrafficKind = "sent"     // a message, as it is about to be sent
	TrafficReceived TrafficKind = "received" // a line, event or body, before it is parsed
	TrafficStderr   TrafficKind = "stderr"   // a line of a process's standard error
	TrafficHTTP     TrafficKind = "http"     // an HTTP request's method, and its response's status and type; or the JSON-RPC error of a failed one
)

// tapForPool returns nil if the host has no tap, so that nothing is copied or masked.
func tapForPool(m *Manager) func(tenant, server, kind, text string) {
	if m.opts.Tap == nil {
		return nil
	}
	return func(tenant, server, kind, text string) {
		_ = m.guard.Run("the Tap", func() error { // The guard logs a panic.
			m.opts.Tap(Traffic{Tenant: tenant, Server: server, Kind: TrafficKind(kind), Text: text})
			return nil
		})
	}
}
