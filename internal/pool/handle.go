package pool

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// ErrMoved says that a request was not run, because its server now has another
// connection or Spec. The caller should find the server's Handle again, and retry.
var ErrMoved = errors.New("the server was reconfigured")

// Handle is one family's use of one server. It is safe for concurrent use.
type Handle struct {
	pool          *Pool
	spec          *Spec
	root          uint64
	tenant        string
	subscriber    Subscriber
	subscriptions *subscriptionSet

	conn      atomic.Pointer[conn] // nil if the Spec is disabled or has an error
	cancelled atomic.Bool          // this user stopped waiting for the start-up

	mu       sync.Mutex // held while the Handle joins or leaves a connection
	detached bool
}

func (h *Handle) key(private bool) key {
	k := key{identity: h.spec.Identity, tenant: h.tenant}
	if h.spec.Scope == Global {
		k.tenant, k.global = "", true
	}
	if private || h.spec.Scope == PerRoot {
		k.root = h.root
	}
	return k
}

func (h *Handle) attach(previous *Handle) error {
	var old *conn
	if previous == nil {
		h.subscriptions = &subscriptionSet{}
	} else {
		h.subscriptions, old = previous.subscriptions, previous.conn.Load()
	}
	defer h.subscriptions.moveTo(h)
	if h.spec.Disabled || h.spec.Err != nil {
		return nil
	}
	staysPrivate := old != nil && old.key == h.key(true) && previous.spec.Scope == h.spec.Scope
	if err := h.pool.join(h, h.key(staysPrivate)); err != nil {
		return err
	}
	h.moveToPrivateConn()
	if old == h.conn.Load() {
		h.cancelled.Store(previous.cancelled.Load())
		if !bytes.Equal(previous.spec.Roots, h.spec.Roots) {
			wait.Signal(old.rootsChanged)
		}
	}
	return nil
}

// SameConn reports whether two Handles use one connection, or both have none.
func (h *Handle) SameConn(other *Handle) bool { return h.conn.Load() == other.conn.Load() }

// RootsChanged tells a connected legacy server to ask for the roots again.
func (h *Handle) RootsChanged() {
	if c := h.conn.Load(); c != nil {
		wait.Signal(c.rootsChanged)
	}
}

// moveToPrivateConn leaves a shared connection whose server asks questions that
// could reach the wrong conversation. It does nothing on any other.
func (h *Handle) moveToPrivateConn() {
	h.mu.Lock()
	defer h.mu.Unlock()
	old := h.conn.Load()
	if h.detached || old.router.admits(h.root) || h.pool.join(h, h.key(true)) != nil {
		return
	}
	h.pool.leave(h, old, true)
	h.subscriber.StateChanged(true)
}

// Detach ends the Handle's use of its connection, and lets its requests finish.
// Linger keeps a shared connection for the idle timeout, though it has no user.
func (h *Handle) Detach(linger bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := h.conn.Load(); c != nil && !h.detached {
		h.pool.leave(h, c, linger)
	}
	h.detached = true
}

// Identity returns the Spec's.
func (h *Handle) Identity() digest.Sum { return h.spec.Identity }

// State returns the connection's state as this user should see it. It never blocks.
func (h *Handle) State() *State {
	switch {
	case h.spec.Disabled:
		return &State{Phase: Disabled}
	case h.spec.Err != nil:
		return &State{Phase: Failed, Err: errkind.Errorf(errkind.ErrUnavailable, "server %q cannot be used: %w", h.spec.Name, h.spec.Err)}
	}
	st := h.conn.Load().state()
	if st.starting() && h.cancelled.Load() {
		seen := *st
		seen.Phase, seen.Err, seen.loading = Cancelled, cancelledError(h.spec.Name), false
		return &seen
	}
	return st
}

// stateChanged runs under the connection's locks.
func (h *Handle) stateChanged(next *State, tools bool) {
	if next.Phase == Connected {
		h.cancelled.Store(false) // Another user saw the start-up through.
	}
	h.subscriber.StateChanged(tools)
}

// Login says how the server knows who is calling.
func (h *Handle) Login() Login {
	if c := h.conn.Load(); c != nil {
		return c.credentials.login()
	}
	return loginOf(h.spec.HTTP, nil)
}

// Refusals lists what the server's sandbox has refused, if this user may see its logs.
func (h *Handle) Refusals() []Refusal {
	if c := h.conn.Load(); c != nil && c.mayShowLogsTo(h.tenant) {
		return c.refusals.all()
	}
	return nil
}

// usableConn returns the connection, or why there is none.
func (h *Handle) usableConn() (*conn, error) {
	switch {
	case h.spec.Disabled:
		return nil, errkind.Errorf(errkind.ErrNotFound, "server %q is disabled", h.spec.Name)
	case h.spec.Err != nil:
		return nil, h.State().Err
	}
	return h.conn.Load(), nil
}

// Start connects in the background. It returns false if the server is connected,
// backing off or unusable.
func (h *Handle) Start() bool {
	c := h.conn.Load()
	return c != nil && c.reconnector.start(startForUse)
}

// CancelStart gives up on a start-up until the next Acquire. A shared server goes
// on starting while another user wants it.
func (h *Handle) CancelStart() {
	if h.State().starting() {
		h.cancelled.Store(true)
		h.conn.Load().reconnector.cancelStart()
		h.subscriber.StateChanged(false)
	}
}

// Restart ends the connection's calls and any backoff, and connects again in the
// background. Only the tenant "" may restart a Global server.
func (h *Handle) Restart() error {
	c, err := h.usableConn()
	if err != nil {
		return err
	}
	if !c.mayShowLogsTo(h.tenant) {
		return errkind.Errorf(errkind.ErrDenied, "server %q is shared by all tenants, so only the tenant \"\" may restart it", h.spec.Name)
	}
	c.reconnector.restart()
	return nil
}

// RetryIfStale is for a reader of the tool list. It starts whatever is due: a
// listing, or another attempt to connect. A server whose tools the model has never
// seen gets no call, so nothing else would bring it back.
func (h *Handle) RetryIfStale(ctx context.Context) {
	if c := h.conn.Load(); c != nil && !h.cancelled.Load() {
		c.reconnector.retryIfStale(ctx)
	}
}

// FollowLogin asks the token store whether the login has ended or been replaced,
// and if so drops what came with the old one.
func (h *Handle) FollowLogin(ctx context.Context) (changed bool) {
	c := h.conn.Load()
	return c != nil && c.credentials.followLogin(ctx, true)
}

// AwaitRefresh waits briefly for a change of tools that the server has announced.
func (h *Handle) AwaitRefresh(ctx context.Context) {
	if live := h.State().live; live != nil {
		live.refresher.awaitAnnounced(ctx)
	}
}

// Acquire connects if it must, and keeps the connection open until the Lease is
// released. The error may be ErrMoved.
func (h *Handle) Acquire(ctx context.Context, owner Owner) (Lease, error) {
	c, err := h.usableConn()
	if err != nil {
		return Lease{}, err
	}
	if h.cancelled.Load() {
		h.cancelled.Store(false)
		h.subscriber.StateChanged(false)
	}
	c.credentials.followLogin(ctx, false)
	live, err := c.acquire(ctx, owner)
	if err != nil {
		if errors.Is(err, ErrMoved) {
			h.moveToPrivateConn()
		}
		return Lease{}, c.visibleTo(h.tenant, err)
	}
	live.refresher.awaitAnnounced(ctx) // Approval should see the definitions that the server announced.
	return Lease{handle: h, owner: owner, live: live}, nil
}

// Visible returns an error of the State without what this tenant may not see.
func (h *Handle) Visible(err error) error {
	if c := h.conn.Load(); c != nil {
		return c.visibleTo(h.tenant, err)
	}
	return err
}

// HasSubscriptions reports whether any Owner has subscribed to a resource.
func (h *Handle) HasSubscriptions() bool { return len(h.subscriptions.list()) > 0 }

// Unsubscribe ends all of an Owner's subscriptions.
func (h *Handle) Unsubscribe(owner Owner) {
	h.subscriptions.remove(func(s *subscription) bool { return s.owner == owner })
}

// LoginChange begins, completes or ends a login.
type LoginChange struct {
	Run func(context.Context, *oauth.Client, oauth.Target) error
	// Reconnect restarts the connections that use the login, once Run has succeeded.
	Reconnect bool
	// EvenIfUnusable allows it for a Spec that is disabled or has an error.
	EvenIfUnusable bool
}

// ChangeLogin changes the tenant's login to the server.
func (h *Handle) ChangeLogin(ctx context.Context, change LoginChange) error {
	spec := h.spec
	c, err := h.usableConn()
	if err != nil {
		if !change.EvenIfUnusable || !spec.HTTP.usesOAuth() || spec.HTTP.Origin == "" {
			return err
		}
		c = newConn(h.pool, h.key(false), spec) // It is never dialled.
		defer c.cancel()
	}
	switch {
	case !spec.HTTP.usesOAuth():
		return errkind.Errorf(errkind.ErrInvalidArguments, "server %q does not use OAuth: it is not an HTTP server, it has a token of its own, or OAuth is off for it", spec.Name)
	case h.tenant != c.key.tenant:
		return errkind.Errorf(errkind.ErrDenied, "server %q is shared by all tenants, so only the tenant \"\" may change its login", spec.Name)
	}
	if err := c.admit(ctx, spec); err != nil {
		return errkind.Errorf(errkind.ErrUnavailable, "server %q: %w", spec.Name, err)
	}
	var old string
	if change.Reconnect && c.cache.enabled() {
		old = c.credentials.account(ctx)
	}
	err = h.pool.opts.Guard.Run("a login", func() error { return change.Run(ctx, h.pool.oauth, c.credentials.target(spec)) })
	if err == nil && change.Reconnect {
		if old != "" && old != c.credentials.auth.AccountInUse(ctx) {
			c.cache.forget(old)
		}
		h.pool.loginChanged(c)
	}
	return err
}
