package pool

import (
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
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// Options configures a Pool. Only Cache, RoundTripper, OAuth and CacheWritten may be nil.
type Options struct {
	ClientName, ClientVersion string
	Limits                    Limits
	Logger                    *slog.Logger
	// Guard runs the host's functions.
	Guard callback.Guard
	Cache cache.Store
	// RoundTripper and OAuth default to ones that the Pool owns.
	RoundTripper http.RoundTripper
	OAuth        *oauth.Client
	// Tap, if set, is shown all traffic, with its secrets masked.
	Tap func(tenant, server, kind, text string)
	// CacheWritten is told of each write to Cache.
	CacheWritten func(tenant, server string, took time.Duration, err error)
}

// Limits are the fields of mcpruntime.Limits that bound connections. None is zero.
type Limits struct {
	MessageBytes, JSONDepth, ListPages, Tools, StderrBytes, Rounds int
	Connections, TenantConnections                                 int
	IdleTimeout                                                    time.Duration
}

// Stats is a snapshot of a Pool's counters. mcpruntime.Stats documents them.
type Stats struct {
	Connections                                                  int
	Dials, FailedDials, Lost, IdleClosed, CacheHits, CacheMisses int64
}

type counters struct {
	dials, failedDials, lost, idleClosed, cacheHits, cacheMisses atomic.Int64
}

// key finds a connection in the pool.
type key struct {
	identity digest.Sum
	tenant   string // empty for a Global server
	global   bool
	root     uint64 // the Owner.Root of a private connection; zero for a shared one
}

func (k key) shared() bool { return k.root == 0 }

// Pool has no list of servers: it finds or makes a connection for each key. It
// is safe for concurrent use.
type Pool struct {
	opts      Options
	oauth     *oauth.Client
	transport *http.Transport // nil if the host gave a RoundTripper

	ctx    context.Context // of all connections, those that have left the pool too
	cancel context.CancelFunc

	serial     atomic.Uint64 // numbers tool lists and epochs
	goroutines wait.Counter
	counters   counters
	slots      slots

	mu       sync.Mutex
	closed   bool
	conns    map[key]*conn
	draining map[uint64][]*conn // by root: private connections that are out of conns, and may still be running
}

// New returns a Pool. It starts nothing.
func New(opts Options) *Pool {
	p := &Pool{opts: opts, oauth: opts.OAuth, conns: map[key]*conn{}, draining: map[uint64][]*conn{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	if opts.RoundTripper == nil {
		p.transport = client.NewHTTPTransport()
	}
	if p.oauth == nil {
		p.oauth = oauth.NewClient(&oauth.Options{ClientName: opts.ClientName, Logger: opts.Logger})
	}
	return p
}

// Attachment says who a Handle is for.
type Attachment struct {
	// Root is the Owner.Root of all who will use it.
	Root       uint64
	Tenant     string
	Subscriber Subscriber
	// Replaces is the Handle, if any, that the new one takes over from. It keeps its
	// subscriptions, and its connection if the key is the same. Detach it afterwards.
	Replaces *Handle
}

// Attach returns a Handle on the connection for a Spec, making one if need be. It
// starts nothing. Its only error is errkind.ErrClosed.
func (p *Pool) Attach(spec *Spec, a Attachment) (*Handle, error) {
	h := &Handle{pool: p, spec: spec, root: a.Root, tenant: a.Tenant, subscriber: a.Subscriber}
	if err := h.attach(a.Replaces); err != nil {
		return nil, err
	}
	return h, nil
}

// join makes h a user of the connection with a key.
func (p *Pool) join(h *Handle, k key) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errkind.ErrClosed
	}
	c := p.conns[k]
	if c == nil {
		c = newConn(p, k, h.spec)
		p.conns[k] = c
	}
	if old := h.conn.Load(); old != nil { // It is leaving a shared connection, and keeps its tools meanwhile.
		c.reconnector.seed(old.state())
	} else if current := c.spec.Load(); k.shared() && current.standsFor(h.spec) {
		h.spec = current // Thousands of users then hold one copy. The Handle is not yet in use.
	}
	c.spec.Store(h.spec)
	h.conn.Store(c)
	c.users.add(h)
	return nil
}

// leave ends h's use of a connection. When that was the last user the connection
// closes, once its calls have ended; a shared one is first kept for the idle
// timeout, if linger is set.
func (p *Pool) leave(h *Handle, c *conn, linger bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch othersLeft := c.users.remove(h); {
	case othersLeft:
	case linger && c.key.shared():
		c.watchIdle()
	default:
		p.retireLocked(c)
	}
}

func (p *Pool) retireLocked(c *conn) {
	if p.conns[c.key] == c {
		delete(p.conns, c.key)
	}
	if root := c.key.root; root != 0 {
		p.draining[root] = append(slices.DeleteFunc(p.draining[root], (*conn).ended), c)
	}
	c.retire()
}

// closeIfIdle runs on a shared connection's idle timer. Its users keep their
// tools, and their next call connects again.
func (p *Pool) closeIfIdle(c *conn) {
	if !c.disconnectIfExpired() { // It tells every user, so the other connections do not wait for it.
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.users.empty() {
		p.retireLocked(c)
	}
}

func (p *Pool) all() []*conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.conns))
}

// takeSlot reserves room for one connection, closing idle ones if it must.
func (p *Pool) takeSlot(tenant string) error {
	limits := &p.opts.Limits
	for {
		tenantFull, poolFull := p.slots.take(tenant, limits)
		switch {
		case tenantFull && !p.evictOne(func(k key) bool { return k.tenant == tenant }):
			return fmt.Errorf("%w: this tenant has %d open; close a Session or raise Limits.TenantConnections", errNoSlot, limits.TenantConnections)
		case poolFull && !p.evictOne(func(key) bool { return true }):
			return fmt.Errorf("%w: %d are open; close a Session or raise Limits.Connections", errNoSlot, limits.Connections)
		case !tenantFull && !poolFull:
			return nil
		}
	}
}

// evictOne disconnects the idle shared connection that was used least recently.
func (p *Pool) evictOne(eligible func(key) bool) bool {
	lastUsed := map[*conn]time.Time{}
	for _, c := range p.all() {
		if c.key.shared() && eligible(c.key) && c.state().live != nil {
			lastUsed[c] = c.lastUse()
		}
	}
	oldestFirst := slices.SortedFunc(maps.Keys(lastUsed), func(a, b *conn) int { return lastUsed[a].Compare(lastUsed[b]) })
	return slices.ContainsFunc(oldestFirst, (*conn).evict)
}

// loginChanged restarts every connection that uses the login of c.
func (p *Pool) loginChanged(c *conn) {
	changed := c.spec.Load()
	for _, other := range p.all() {
		spec := other.spec.Load()
		if spec.HTTP.usesOAuth() && other.key.tenant == c.key.tenant && spec.Name == changed.Name && spec.HTTP.URL == changed.HTTP.URL {
			other.reconnector.restartForLogin()
		}
	}
}

// Stats returns the counters.
func (p *Pool) Stats() Stats {
	c := &p.counters
	return Stats{
		Connections: p.slots.count(), Dials: c.dials.Load(), FailedDials: c.failedDials.Load(), Lost: c.lost.Load(),
		IdleClosed: c.idleClosed.Load(), CacheHits: c.cacheHits.Load(), CacheMisses: c.cacheMisses.Load(),
	}
}

// CloseRoot ends the private connections of a root whose Handles are all
// detached, calls in flight or not. The function that it returns waits for them.
func (p *Pool) CloseRoot(root uint64) (waitFor func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.draining[root]
	delete(p.draining, root)
	for _, c := range conns {
		c.close()
	}
	return func() {
		for _, c := range conns {
			_ = c.goroutines.Wait(context.Background())
		}
	}
}

// Close ends every connection and process, and waits for them under ctx.
func (p *Pool) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	for _, c := range p.conns {
		c.close()
	}
	p.mu.Unlock()
	p.cancel()
	err := p.goroutines.Wait(ctx)
	if p.transport != nil {
		p.transport.CloseIdleConnections()
	}
	if p.opts.OAuth == nil {
		p.oauth.Close()
	}
	return err
}
