package pool

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/redact"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// conn is a pooled connection to one server. It outlives the processes and HTTP
// sessions behind it, so tools stay registered across restarts. Its own job is to
// stay open while it is leased, and to close when it is idle or retired.
type conn struct {
	pool   *Pool
	key    key
	spec   atomic.Pointer[Spec] // the newest user's
	logger *slog.Logger

	ctx        context.Context // ends when the connection is closed
	cancel     context.CancelFunc
	goroutines wait.Counter

	rootsChanged chan struct{} // has room for one signal, which the live client passes on

	users       handleSet
	reconnector reconnector
	router      router
	alarm       alarm
	credentials credentials
	cache       listCache
	explainer   explainer
	refusals    refusalList

	mu       sync.Mutex
	retired  bool // out of the pool; it closes with its last lease
	closed   bool
	leases   int
	lastUsed time.Time
	idle     *time.Timer
}

func newConn(p *Pool, k key, spec *Spec) *conn {
	c := &conn{pool: p, key: k, logger: p.opts.Logger.With("server", spec.Name), lastUsed: time.Now(), rootsChanged: make(chan struct{}, 1)}
	if k.tenant != "" {
		c.logger = c.logger.With("tenant", k.tenant)
	}
	c.ctx, c.cancel = context.WithCancel(p.ctx)
	c.spec.Store(spec)
	c.explainer = explainer{
		server: spec.Name, secrets: redact.NewSet(spec.Secrets()),
		maxBytes: maxErrorBytes + p.opts.Limits.StderrBytes, usesOAuth: spec.HTTP.usesOAuth(), overHTTP: spec.HTTP != nil,
	}
	c.cache.conn, c.alarm.conn = c, c
	c.reconnector.init(c)
	c.credentials.init(c)
	return c
}

func (c *conn) state() *State { return c.reconnector.state.Load() }

// spawn runs f on a goroutine that Close waits for.
func (c *conn) spawn(f func()) {
	c.goroutines.Add()
	c.pool.goroutines.Add()
	go func() {
		defer c.pool.goroutines.Done()
		defer c.goroutines.Done()
		f()
	}()
}

func (c *conn) admit(ctx context.Context, spec *Spec) error {
	if spec.Admit == nil {
		return nil
	}
	if err := c.pool.opts.Guard.Run("Admit", func() error { return spec.Admit(ctx, c.key.tenant) }); err != nil {
		return fmt.Errorf("the host refused it: %w", err)
	}
	return nil
}

// mayShowLogsTo reports whether a tenant may see the server's logs and stderr. A
// Global server's may tell of other tenants' calls.
func (c *conn) mayShowLogsTo(tenant string) bool { return tenant == c.key.tenant || !c.key.shared() }

func (c *conn) visibleTo(tenant string, err error) error {
	if err == nil || c.mayShowLogsTo(tenant) {
		return err
	}
	return c.explainer.withoutStderr(err)
}

// acquire returns a live client, connecting if it must, and keeps the connection
// open until release is called.
func (c *conn) acquire(ctx context.Context, owner Owner) (*liveClient, error) {
	const maxAttempts = 2 // A server that dies as soon as it is ready gets no third launch.
	for waited := 0; ; waited++ {
		live, a, err := c.tryAcquire(owner, waited < maxAttempts)
		if a == nil {
			return live, err
		}
		if err := a.wait(ctx); err != nil {
			return nil, err
		}
	}
}

// tryAcquire returns one of a leased client, an attempt to wait for, and an error.
func (c *conn) tryAcquire(owner Owner, mayStart bool) (*liveClient, *attempt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired || c.closed || !c.router.admits(owner.Root) {
		return nil, nil, ErrMoved
	}
	live, a, err := c.reconnector.liveOrAttempt(mayStart)
	if live != nil {
		c.leases++
	}
	return live, a, err
}

// retain adds a lease to one that is already held.
func (c *conn) retain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leases++
}

func (c *conn) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leases--
	if c.key.shared() {
		c.lastUsed = time.Now()
	}
	if c.retired && c.leases == 0 {
		c.closeLocked()
	}
}

func (c *conn) lastUse() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastUsed
}

// markUsed starts the idle timeout anew.
func (c *conn) markUsed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastUsed = time.Now()
	c.armIdleLocked(c.pool.opts.Limits.IdleTimeout)
}

// watchIdle makes sure that the idle timer is running.
func (c *conn) watchIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armIdleLocked(c.pool.opts.Limits.IdleTimeout - time.Since(c.lastUsed))
}

func (c *conn) armIdleLocked(after time.Duration) {
	switch {
	case !c.key.shared() || c.closed:
	case c.idle == nil:
		c.idle = time.AfterFunc(after, func() { c.pool.closeIfIdle(c) })
	default:
		c.idle.Reset(after)
	}
}

func (c *conn) idleLocked() bool {
	return c.leases == 0 && !c.reconnector.attempting() && !c.router.answering() && !c.users.subscribed()
}

// disconnectIfExpired reports whether the connection has been idle for the whole
// timeout, and then drops its client. Otherwise it sets the timer again.
func (c *conn) disconnectIfExpired() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	timeout := c.pool.opts.Limits.IdleTimeout
	switch left := timeout - time.Since(c.lastUsed); {
	case c.closed:
	case !c.idleLocked():
		c.armIdleLocked(timeout)
	case left > 0:
		c.armIdleLocked(left)
	default:
		c.reconnector.disconnectIdle()
		return true
	}
	return false
}

// evict drops the client of an idle connection, and reports whether it did.
func (c *conn) evict() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.idleLocked() && c.reconnector.disconnectIdle()
}

// retire refuses new leases, and closes the connection once it has none.
func (c *conn) retire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retired = true
	if c.leases == 0 {
		c.closeLocked()
	}
}

// close ends the connection for good, without waiting.
func (c *conn) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked()
}

func (c *conn) closeLocked() {
	if c.closed {
		return
	}
	c.closed = true
	if c.idle != nil {
		c.idle.Stop()
	}
	c.alarm.stop()
	c.reconnector.close()
	c.cancel()
}

// ended reports whether the connection is closed, and nothing of it still runs.
func (c *conn) ended() bool { return c.ctx.Err() != nil && c.goroutines.Count() == 0 }
