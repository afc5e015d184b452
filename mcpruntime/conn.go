package mcpruntime

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// errMoved tells a request that its server now has another connection or
// declaration. Nothing was sent, and it should look again.
var errMoved = errors.New("the server was reconfigured")

// conn is a pooled connection to one server. It outlives the processes and HTTP
// sessions behind it, so tools stay registered across restarts.
type conn struct {
	m      *Manager
	key    connKey
	hello  *handshake
	origin string
	logger *slog.Logger
	http   http.RoundTripper // nil unless the server is reached by HTTP
	auth   *oauth.Transport  // nil unless OAuth is on
	secret secrets

	ctx        context.Context // ends when the connection is shut
	cancel     context.CancelFunc
	goroutines tally

	spec        atomic.Pointer[Server]    // the newest user's declaration
	snapshot    atomic.Pointer[connState] // written under mu, read freely
	relist      chan struct{}
	resubscribe chan struct{}
	cacheMu     sync.Mutex // orders cache writes

	mu        sync.Mutex
	users     map[*binding]struct{}
	retired   bool // out of the pool; shuts when busy is zero
	closed    bool
	busy      int // leases
	questions int // the server's own requests that are being answered
	lastUsed  time.Time
	idle      *time.Timer

	attempt       *attempt
	live          *liveClient // non-nil while the snapshot has a client
	cacheRead     bool
	startTimeouts int // in a row
	backoff       backoff
	reviving      bool // a reconnect for subscribers is due

	nextRefresh, refreshing *refresh
	churning                bool          // the server announces changes faster than we list
	subscribing             []subscribing // each waits for the next reconciling of subscriptions

	askers askers
}

// connState is an immutable snapshot of a connection.
type connState struct {
	state   State
	err     error // why it is not connected
	since   time.Time
	loading bool // the cache is being read

	client  *client.Client // nil unless it is usable, and list came from it
	info    client.Info    // the last known
	list    *toolList      // the last known, perhaps from the cache; nil if none
	listErr error          // why the last refresh failed
	account string         // the login that list and state belong to
	epoch   uint64         // see ServerStatus.Epoch
}

// pending reports whether a first tool list is on its way.
func (st *connState) pending() bool {
	return st.list == nil && (st.loading || st.state == StateStarting)
}

func newConn(m *Manager, key connKey, server *Server, hello *handshake) *conn {
	c := &conn{
		m: m, key: key, hello: hello, origin: server.origin(),
		logger:      m.logger.With("server", server.Name),
		users:       map[*binding]struct{}{},
		relist:      make(chan struct{}, 1),
		resubscribe: make(chan struct{}, 1),
		lastUsed:    time.Now(),
	}
	if key.tenant != "" {
		c.logger = c.logger.With("tenant", key.tenant)
	}
	c.ctx, c.cancel = context.WithCancel(m.life)
	c.spec.Store(server)
	c.snapshot.Store(&connState{state: StateNotStarted, epoch: m.serial.Add(1)})
	c.secret.learn(server)
	if server.HTTP != nil {
		c.http, c.auth = c.newRoundTripper(server)
	}
	return c
}

func (c *conn) state() *connState { return c.snapshot.Load() }
func (c *conn) shared() bool      { return c.key.session == 0 }

// publishLocked is the only place where a connection's state changes.
func (c *conn) publishLocked(change func(*connState)) {
	old := c.state()
	next := *old
	change(&next)
	if next.state != old.state || next.err != nil && next.listErr == nil {
		next.since = time.Now()
	}
	c.snapshot.Store(&next)
	for b := range c.users {
		b.connChanged(old, &next)
	}
}

// spawn runs f on a goroutine that Close waits for.
func (c *conn) spawn(f func()) {
	c.goroutines.add()
	c.m.goroutines.add()
	go func() {
		defer c.m.goroutines.done()
		defer c.goroutines.done()
		f()
	}()
}

// lease returns a live client, connecting if it must, and keeps the connection
// open until release is called.
func (c *conn) lease(ctx context.Context, s *Session) (*liveClient, error) {
	for waited := 0; ; waited++ {
		c.mu.Lock()
		if c.retired || c.closed || !c.askers.admits(s.root) {
			c.mu.Unlock()
			return nil, errMoved
		}
		if c.liveClientLocked() != nil {
			c.busy++
			live, r := c.live, c.awaitedRefreshLocked()
			c.mu.Unlock()
			r.waitBriefly(ctx) // Approval should see the definitions that the server announced.
			return live, nil
		}
		var a *attempt
		if waited < 2 { // A server that dies as soon as it is ready gets no third launch.
			a = c.startLocked(startForUse)
		}
		st := c.state()
		c.mu.Unlock()

		if a == nil {
			return nil, st.unusable()
		}
		if err := await(ctx, a.done); err != nil {
			return nil, err
		}
		if a.err != nil {
			return nil, a.err
		}
	}
}

func (st *connState) unusable() error {
	if st.err != nil {
		return st.err
	}
	return errMoved
}

func (c *conn) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy--
	if c.shared() {
		c.lastUsed = time.Now()
	}
	if c.retired && c.busy == 0 {
		c.shutLocked()
	}
}

// shut ends the connection for good, without waiting.
func (c *conn) shut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shutLocked()
}

func (c *conn) shutLocked() {
	if c.closed {
		return
	}
	c.closed = true
	if c.idle != nil {
		c.idle.Stop()
	}
	c.abortAttemptLocked(errMoved)
	c.disconnectLocked(StateCancelled, nil)
	c.cancel()
}
