package mcpruntime

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// closeTimeout bounds Close, whatever servers and host callbacks do.
const closeTimeout = 5 * time.Second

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
	opts      ManagerOptions
	limits    Limits
	logger    *slog.Logger
	events    *eventQueue
	oauth     *oauth.Client
	transport *http.Transport // nil if the host gave a RoundTripper

	life context.Context // of all connections, those that have left the pool too
	end  context.CancelFunc

	serial     atomic.Uint64 // numbers sessions, tool lists and epochs
	draining   atomic.Bool
	requests   tally // calls and other requests, for Shutdown
	goroutines tally // of all connections
	cacheReads tally // see yieldToCacheReads
	counters   counters
	slots      slots
	views      viewCache

	// Locks are taken in this order: Session.reloadMu, Manager.mu, conn.mu,
	// Session.mu. No host code and no I/O runs under the last three.
	mu       sync.Mutex
	closed   bool
	conns    map[connKey]*conn
	sessions map[*Session]struct{} // roots only
}

// NewManager returns a Manager. It starts nothing until a Session needs it.
func NewManager(opts *ManagerOptions) *Manager {
	m := &Manager{conns: map[connKey]*conn{}, sessions: map[*Session]struct{}{}}
	m.life, m.end = context.WithCancel(context.Background())
	if opts != nil {
		m.opts = *opts
	}
	m.opts.ClientName = cmp.Or(m.opts.ClientName, "mcpmoor")
	m.opts.ClientVersion = cmp.Or(m.opts.ClientVersion, "1")
	m.limits = m.opts.Limits.withDefaults()
	m.logger = cmp.Or(m.opts.Logger, slog.New(slog.DiscardHandler))
	m.events = newEventQueue(m, nil, m.opts.Sink)
	if m.opts.Launcher == nil {
		m.opts.Launcher = LaunchLocal
	}
	if m.opts.RoundTripper == nil {
		m.transport = client.NewHTTPTransport()
		m.opts.RoundTripper = m.transport
	}
	if m.oauth = m.opts.OAuth; m.oauth == nil {
		m.oauth = oauth.NewClient(&oauth.Options{ClientName: m.opts.ClientName, Logger: m.logger})
	}
	return m
}

// Close closes every Session, cancelling its calls, and ends every connection
// and process, all in parallel and within 5 seconds. It returns an error if
// something, such as a host callback, had not finished by then. A second call
// is harmless.
func (m *Manager) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()

	m.mu.Lock()
	m.closed = true
	sessions := slices.Collect(maps.Keys(m.sessions))
	m.mu.Unlock()

	var family []*Session
	for _, s := range sessions {
		family = append(family, s.beginClose()...)
	}
	letCancellationsOut(ctx, family)
	for _, s := range sessions {
		s.releaseServers()
	}
	for _, c := range m.allConns() {
		c.shut()
	}
	m.end()

	err := m.goroutines.wait(ctx)
	if m.transport != nil {
		m.transport.CloseIdleConnections()
	}
	if m.opts.OAuth == nil {
		m.oauth.Close()
	}
	if !insideHostCode() {
		err = cmp.Or(err, waitForCallbacks(ctx, family), m.events.flush(ctx))
	}
	if err != nil {
		return fmt.Errorf("mcpruntime: a server or a host callback was still running %v after Close: %w", closeTimeout, err)
	}
	return nil
}

// Shutdown refuses new Sessions and calls, waits for the calls in flight, and
// then closes the Manager. If ctx ends first, the remaining calls are cancelled
// and ctx's error is returned.
func (m *Manager) Shutdown(ctx context.Context) error {
	m.draining.Store(true)
	err := m.requests.wait(ctx)
	return cmp.Or(err, m.Close())
}

func (m *Manager) admit(ctx context.Context, tenant string, server *Server) error {
	if m.opts.Admit == nil {
		return nil
	}
	err := callHost(m.logger, "Admit", func() error {
		return m.opts.Admit(ctx, &AdmitRequest{Tenant: tenant, Server: *server.clone()})
	})
	if err != nil {
		return fmt.Errorf("the host refused it: %w", err)
	}
	return nil
}
