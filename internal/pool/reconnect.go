package pool

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// startReason says why a connection is wanted.
type startReason int

const (
	startForUse   startReason = iota
	startForList              // a cached tool list will do
	startForRetry             // in the background: the state stays failed until it works
)

// attempt is one try to connect. It runs under the connection's life, so an
// early deadline of one caller cannot end a slow start.
type attempt struct {
	reason startReason // guarded by reconnector.mu
	cancel context.CancelCauseFunc
	done   chan struct{}
	err    error // set before done closes
}

func (a *attempt) wait(ctx context.Context) error {
	if err := wait.For(ctx, a.done); err != nil {
		return err
	}
	return a.err
}

// errSuperseded lets a client finish its calls before it closes. A server may
// still answer what it took before the session expired, or the login changed.
var errSuperseded = errors.New("the session was superseded")

// reconnector is a connection's state machine. It decides when to connect, keeps
// at most one attempt or one live client, and publishes each State.
type reconnector struct {
	conn  *conn
	state atomic.Pointer[State] // written under mu, read freely

	mu        sync.Mutex
	closed    bool
	attempt   *attempt
	cacheRead bool
	failures  failures
	retryDue  bool // a reconnect for subscribers is scheduled
}

func (r *reconnector) init(c *conn) {
	r.conn = c
	r.state.Store(&State{Phase: NotStarted, Epoch: c.pool.serial.Add(1)})
}

// publishLocked is the only place where a connection's state changes.
func (r *reconnector) publishLocked(change func(*State)) {
	old := r.state.Load()
	next := *old
	change(&next)
	if next.Phase != old.Phase || next.Err != nil && next.ListErr == nil {
		next.since = time.Now()
	}
	r.state.Store(&next)
	tools := !next.sameTools(old)
	for h := range r.conn.users.all {
		h.stateChanged(&next, tools)
	}
}

// Starting.

// liveOrAttempt returns one of the live client, an attempt to wait for, and the
// reason that there is neither.
func (r *reconnector) liveOrAttempt(mayStart bool) (*liveClient, *attempt, error) {
	if live := r.state.Load().live; live != nil && !live.died() {
		return live, nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if live := r.liveLocked(); live != nil {
		return live, nil, nil
	}
	if mayStart {
		if a := r.startLocked(startForUse); a != nil {
			return nil, a, nil
		}
	}
	return nil, nil, cmp.Or(r.state.Load().Err, ErrMoved)
}

// start connects in the background. It returns false if the connection is up or
// backing off.
func (r *reconnector) start(reason startReason) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.liveLocked() == nil && r.startLocked(reason) != nil
}

// retryIfStale starts the listing or the attempt that is due, if any.
func (r *reconnector) retryIfStale(ctx context.Context) {
	c := r.conn
	c.credentials.followLogin(ctx, true)
	switch st := r.state.Load(); {
	case st.Phase == AuthenticationRequired:
		if account := c.credentials.account(context.WithoutCancel(ctx)); account != st.account && account != "" {
			r.restartForLogin()
		} else if (!c.spec.Load().HTTP.logsInWithAPerson() || account != "") && st.live == nil && time.Since(st.since) > retryInterval {
			r.start(startForRetry) // The token may have been renewed.
		}
	case st.live != nil:
		if due, worth := st.listDue(); due {
			st.live.refresher.requestUnlessBusy(worth)
		}
	case st.List != nil && !st.List.expired():
	case st.Phase == NotStarted || st.Phase == Cancelled: // The reader is not who cancelled it.
		r.start(startForList)
	case st.Phase == Failed && time.Since(st.since) > retryInterval:
		r.start(startForRetry)
	}
}

// startLocked returns the attempt in progress, beginning one if need be. It
// returns nil while the connection is backing off. There must be no live client.
func (r *reconnector) startLocked(reason startReason) *attempt {
	if a := r.attempt; a != nil {
		if reason == startForUse && a.reason != startForUse {
			a.reason = startForUse
			r.publishLocked(func(st *State) { st.Phase, st.Err, st.relisting = Starting, nil, st.relisting && st.Phase != Failed })
		}
		return a
	}
	c, delay := r.conn, time.Until(r.failures.retryAt)
	if r.closed || delay > maxInlineWait {
		return nil
	}
	ctx, cancel := context.WithCancelCause(c.ctx)
	a := &attempt{reason: reason, cancel: cancel, done: make(chan struct{})}
	readCache := !r.cacheRead && c.cache.enabled()
	r.attempt, r.cacheRead = a, true
	if reason != startForRetry {
		r.publishLocked(func(st *State) {
			st.loading, st.relisting = readCache, st.Phase != Failed && st.List.expired()
			if reason == startForUse || !readCache {
				st.Phase, st.Err = Starting, nil
			}
		})
	}
	c.spawn(func() {
		defer cancel(nil)
		if readCache && !r.adoptCached(a, c.cache.read(ctx)) {
			return
		}
		if readCache && r.state.Load().List != nil && c.spec.Load().Launch != nil {
			delay = max(delay, cachedLaunchDelay)
		}
		if wait.Sleep(ctx, delay) == nil {
			r.connect(ctx, a)
		}
	})
	return a
}

// adoptCached publishes what the cache held, and reports whether to go on and connect.
func (r *reconnector) adoptCached(a *attempt, cached *State) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attempt != a {
		return false
	}
	enough := cached != nil && cached.List != nil && !cached.List.expired() && a.reason == startForList
	r.publishLocked(func(st *State) {
		st.loading = false
		if cached != nil {
			st.Info, st.List, st.account = cached.Info, cmp.Or(cached.List, st.List), cached.account
			st.relisting = st.List.expired()
		}
		if !enough {
			st.Phase, st.Err = Starting, nil
		}
	})
	if enough {
		r.finishAttemptLocked(nil)
	}
	return !enough
}

// seed gives a connection that has no tools yet those that another had.
func (r *reconnector) seed(known *State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Load().List == nil {
		r.publishLocked(func(st *State) { st.Info, st.List, st.account = known.Info, known.List, known.account })
	}
}

// connect dials, publishes the outcome, and then runs the client for as long as it lives.
func (r *reconnector) connect(ctx context.Context, a *attempt) {
	c, began := r.conn, time.Now()
	var live *liveClient
	var list *ToolList
	var err error
	account := c.credentials.accountAround(ctx, func() bool {
		live, list, err = dial(ctx, c, r.state.Load().Info.Hint)
		return err == nil
	})
	if live != nil {
		c.markUsed()
	}
	current := r.dialled(a, dialOutcome{live, list, account, time.Since(began), err})
	switch {
	case live == nil:
	case current:
		live.run()
	default:
		c.pool.slots.release(c.key.tenant)
		live.close()
	}
}

type dialOutcome struct {
	live    *liveClient
	list    *ToolList
	account string
	took    time.Duration
	err     error
}

// dialled ends an attempt with its outcome. It returns false if the attempt was aborted.
func (r *reconnector) dialled(a *attempt, out dialOutcome) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attempt != a {
		return false
	}
	c, err := r.conn, out.err
	c.pool.counters.dials.Add(1)
	if err != nil {
		c.pool.counters.failedDials.Add(1)
		err = r.startFailedLocked(err, out.account)
	} else {
		r.publishLocked(func(st *State) {
			*st = State{
				Phase: Connected, live: out.live, Info: out.live.client.Info(),
				List: out.list.orSame(st.List), account: out.account, Epoch: c.pool.serial.Add(1),
			}
		})
		c.spawn(c.cache.write)
	}
	if report := c.spec.Load().Dialled; report != nil {
		report(Dial{Tenant: c.key.tenant, State: r.state.Load(), Login: c.credentials.login(), Took: out.took, Err: err})
	}
	r.finishAttemptLocked(err)
	return true
}

// startFailedLocked publishes a failed dial, and returns its error as users see it.
func (r *reconnector) startFailedLocked(cause error, account string) error {
	c := r.conn
	if !costsNoAttempt(cause) {
		retryAfter, _ := client.IsTransient(cause)
		r.failures.add(c.spec.Load().HTTP == nil, retryAfter)
	}
	phase, err := Failed, c.explainer.startFailure(cause)
	if errors.Is(err, errkind.ErrLoginRequired) {
		phase = AuthenticationRequired
	}
	r.publishLocked(func(st *State) {
		st.Phase, st.Err, st.ListErr = phase, err, nil
		if st.List == nil { // A list that is kept stays its own login's.
			st.account = account
		}
	})
	if errors.Is(cause, errkind.ErrTimeout) && !hasDiagnosis(cause) && c.spec.Load().ProtocolVersion == "" {
		r.setHintLocked(client.HintAfterTimeout(r.state.Load().Info.Hint))
	}
	if phase == Failed {
		r.retryForSubscribersLocked()
	}
	return err
}

// setHint keeps what a client that is closing has learnt of how to open the next.
func (r *reconnector) setHint(hint string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setHintLocked(hint)
}

func (r *reconnector) setHintLocked(hint string) {
	r.publishLocked(func(st *State) { st.Info.Hint = hint })
	r.conn.spawn(r.conn.cache.write)
}

func (r *reconnector) attempting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attempt != nil
}

func (r *reconnector) finishAttemptLocked(err error) {
	r.attempt.err = err
	close(r.attempt.done)
	r.attempt = nil
}

// abortAttemptLocked ends the attempt in progress, if any. Its waiters get err.
// The caller publishes the new state.
func (r *reconnector) abortAttemptLocked(err error) {
	if r.attempt != nil {
		r.attempt.cancel(err)
		r.finishAttemptLocked(err)
	}
}

// cancelStart aborts the attempt in progress, unless a user still wants it.
func (r *reconnector) cancelStart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attempt != nil && r.conn.users.allCancelled() {
		err := cancelledError(r.conn.spec.Load().Name)
		r.abortAttemptLocked(err)
		r.disconnectLocked(Cancelled, err)
	}
}

// While connected.

// requestEnded keeps the state truthful while a client lives: an HTTP server can
// go away, or want a login, and come back with its session intact.
func (r *reconnector) requestEnded(live *liveClient, answered bool, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, was := r.conn, r.state.Load()
	switch {
	case was.live != live:
	case failure != nil && was.Info.Modern && suggestsOtherVersion(failure):
		live.stop(errSuperseded) // It holds no state, and the next request detects the version.
		r.disconnectLocked(NotStarted, nil)
		r.retryForSubscribersLocked()
	case answered:
		r.failures = failures{}
		if was.Phase != Connected {
			r.publishLocked(func(st *State) { st.Phase, st.Err = Connected, nil })
			live.refresher.requestUnlessBusy(0)
		}
	case errors.Is(failure, errkind.ErrLoginRequired):
		if c.key.global && c.key.shared() { // The refusal may quote one tenant's call, and all see the state.
			failure = errkind.Errorf(errkind.ErrLoginRequired, "server %q refused its credentials", c.spec.Load().Name)
		}
		r.publishLocked(func(st *State) { st.Phase, st.Err = AuthenticationRequired, failure })
	case errors.Is(failure, errkind.ErrUnavailable):
		r.publishLocked(func(st *State) { st.Phase, st.Err = Failed, failure })
	}
}

// listed publishes the outcome of a refresh, and returns its error as users see
// it. The list is replaced only on success.
func (r *reconnector) listed(live *liveClient, list *ToolList, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.liveLocked() != live:
		return ErrMoved
	case err != nil:
		err = r.conn.explainer.requestFailure(err, false)
		r.publishLocked(func(st *State) {
			retried := *st.List
			retried.fetched = time.Now()
			st.List, st.ListErr = &retried, err
		})
		return err
	}
	r.publishLocked(func(st *State) {
		st.Phase, st.Err = Connected, nil
		st.List, st.ListErr = list.orSame(st.List), nil
	})
	r.conn.spawn(r.conn.cache.write)
	return nil
}

// newEpoch says that resources and prompts may have changed.
func (r *reconnector) newEpoch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.publishLocked(func(st *State) { st.Epoch = r.conn.pool.serial.Add(1) })
}

// Losing and dropping the client.

// checkLive drops the client if it has died.
func (r *reconnector) checkLive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.liveLocked()
}

// liveLocked returns the client if it is usable. One that has died is dropped
// here, so whoever notices first reports it.
func (r *reconnector) liveLocked() *liveClient {
	c, st := r.conn, r.state.Load()
	if st.live == nil || !st.live.died() {
		return st.live
	}
	c.pool.counters.lost.Add(1)
	defer r.retryForSubscribersLocked()
	cause := st.live.client.Err()
	if kindOf(cause) == client.KindExpired {
		st.live.stop(errSuperseded)
		r.disconnectLocked(NotStarted, nil)
		r.publishLocked(func(st *State) { st.List = st.List.expiredNow() }) // The server may be a new one.
		return nil
	}
	if time.Since(st.since) > healthyUptime {
		r.failures = failures{}
	}
	r.failures.add(c.spec.Load().HTTP == nil, 0)
	r.disconnectLocked(Failed, c.explainer.lost(cause))
	return nil
}

// retryForSubscribersLocked connects again after the backoff if a user has
// subscriptions, since one that only waits for updates makes no call that would.
func (r *reconnector) retryForSubscribersLocked() {
	c := r.conn
	if r.closed || r.retryDue || !c.users.subscribed() {
		return
	}
	r.retryDue = true
	delay := max(time.Until(r.failures.retryAt), time.Second)
	c.spawn(func() {
		if wait.Sleep(c.ctx, delay) != nil {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.retryDue = false
		if r.liveLocked() == nil && c.users.subscribed() && r.startLocked(startForRetry) == nil {
			r.retryForSubscribersLocked()
		}
	})
}

// disconnectLocked drops the live client, if any, and publishes a phase.
func (r *reconnector) disconnectLocked(phase Phase, err error) {
	if live := r.state.Load().live; live != nil {
		live.stop(nil)
		r.conn.pool.slots.release(r.conn.key.tenant)
	}
	r.publishLocked(func(st *State) { st.Phase, st.Err, st.live, st.loading, st.ListErr = phase, err, nil, false, nil })
}

// disconnectIdle drops the live client, and reports whether there was one.
func (r *reconnector) disconnectIdle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Load().live == nil {
		return false
	}
	r.conn.pool.counters.idleClosed.Add(1)
	r.disconnectLocked(NotStarted, nil)
	return true
}

// restart drops the client, its calls and any backoff, and connects again.
func (r *reconnector) restart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.resetLocked()
		r.startLocked(startForUse)
	}
}

// changeAccount moves the connection from one login to another, or to none. It
// reports false if someone else already has.
func (r *reconnector) changeAccount(from, to string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	st := r.state.Load()
	if st.account != from || st.List == nil {
		return false
	}
	if from != "" || st.live == nil {
		r.restartForLoginLocked(to)
		return true
	}
	// A session that began with no login holds nobody else's data, and may go on.
	r.publishLocked(func(st *State) { st.account, st.Epoch = to, r.conn.pool.serial.Add(1) })
	st.live.refresher.request()
	return true
}

// restartForLogin forgets the old login's tools, and connects again. The calls in
// flight may finish.
func (r *reconnector) restartForLogin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restartForLoginLocked("")
}

func (r *reconnector) restartForLoginLocked(account string) {
	forget := func(st *State) {
		st.List, st.Info.Instructions, st.account, st.Epoch = nil, "", account, r.conn.pool.serial.Add(1)
	}
	switch st := r.state.Load(); {
	case r.closed:
	case r.attempt == nil && st.Phase == NotStarted: // It is lazy, or idle.
		r.cacheRead = false
		r.publishLocked(forget)
	default:
		if st.live != nil {
			st.live.stop(errSuperseded)
		}
		r.resetLocked()
		r.publishLocked(forget)
		r.startLocked(startForUse)
	}
}

func (r *reconnector) resetLocked() {
	r.abortAttemptLocked(ErrMoved)
	r.failures = failures{}
	r.disconnectLocked(Starting, nil)
}

// close is final.
func (r *reconnector) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.abortAttemptLocked(ErrMoved)
	r.disconnectLocked(Cancelled, nil)
}
