package mcpruntime

import (
	"context"
	"errors"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/client"
)

// supervise lists again when asked to, and ends the client when it dies or is
// no longer wanted.
func (c *conn) supervise(live *liveClient) {
	var pause time.Duration
	for live.ctx.Err() == nil {
		select {
		case <-c.relist:
			pause = c.refreshList(live, pause)
		case <-live.client.Done():
			c.mu.Lock()
			c.liveClientLocked()
			c.mu.Unlock()
			live.hangUp(nil)
		case <-live.ctx.Done():
		}
	}
	if errors.Is(context.Cause(live.ctx), errSuperseded) {
		_ = live.calls.wait(c.ctx)
	}
	live.close()
}

// errSuperseded lets a client finish its calls before it closes. A server may
// still answer what it took before the session expired, or the login changed.
var errSuperseded = errors.New("the session was superseded")

// liveClientLocked returns the client if it is usable. One that has died is let
// go here, so whoever notices first reports it.
func (c *conn) liveClientLocked() *client.Client {
	st := c.state()
	if st.client == nil {
		return nil
	}
	select {
	case <-st.client.Done():
	default:
		return st.client
	}

	c.m.counters.lost.Add(1)
	defer c.reviveLocked()
	cause := st.client.Err()
	if kindOf(cause) == client.KindExpired {
		c.live.hangUp(errSuperseded)
		c.disconnectLocked(StateNotStarted, nil)
		return nil
	}
	if time.Since(st.since) > healthyUptime {
		c.backoff = backoff{}
	}
	server := c.spec.Load()
	c.backoff.fail(server.HTTP == nil, 0)
	c.disconnectLocked(StateFailed, failf(ErrUnavailable, "server %q stopped: %w", server.Name, c.explain(cause)))
	return nil
}

// reviveLocked connects again after the backoff if a Session has subscriptions,
// since one that only waits for updates makes no call that would.
func (c *conn) reviveLocked() {
	if c.closed || c.reviving || len(c.subscribedLocked()) == 0 {
		return
	}
	c.reviving = true
	delay := max(time.Until(c.backoff.until), time.Second)
	c.spawn(func() {
		if sleep(c.ctx, delay) != nil {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.reviving = false
		if c.liveClientLocked() == nil && len(c.subscribedLocked()) > 0 && c.startLocked(startForRetry) == nil {
			c.reviveLocked()
		}
	})
}

// disconnectLocked drops the live client, if any, and publishes a state.
func (c *conn) disconnectLocked(state State, err error) {
	if c.live != nil {
		c.live.hangUp(nil)
		c.live = nil
		c.m.slots.give(c.key.tenant)
	}
	c.abandonRefreshesLocked()
	c.publishLocked(func(st *connState) {
		st.state, st.err, st.client, st.loading, st.listErr = state, err, nil, false, nil
	})
}

// restart drops the client and any backoff, and connects again. After a change
// of login the calls in flight may finish, and the old login's tools are forgotten.
func (c *conn) restart(loginChanged bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	if loginChanged && c.attempt == nil && c.state().state == StateNotStarted { // It is lazy, or idle.
		c.cacheRead = false
		c.publishLocked(func(st *connState) { st.list, st.epoch = nil, c.m.serial.Add(1) })
		return
	}
	if loginChanged && c.live != nil {
		c.live.hangUp(errSuperseded)
	}
	c.abortAttemptLocked(errMoved)
	c.backoff = backoff{}
	c.disconnectLocked(StateStarting, nil)
	if loginChanged {
		c.publishLocked(func(st *connState) { st.list, st.epoch = nil, c.m.serial.Add(1) })
	}
	c.startLocked(startForUse)
}

// noteOutcomeLocked keeps the state truthful while a client lives: an HTTP
// server can go away, or want a login, and come back with its session intact.
func (c *conn) noteOutcomeLocked(live *liveClient, answered bool, failure error) {
	if c.live != live {
		return
	}
	switch was := c.state().state; {
	case failure != nil && live.client.Info().Modern && suggestsOtherVersion(failure):
		live.hangUp(errSuperseded) // It holds no state, and the next request detects the version.
		c.disconnectLocked(StateNotStarted, nil)
		c.reviveLocked()
	case answered:
		c.backoff = backoff{}
		if was != StateConnected {
			c.publishLocked(func(st *connState) { st.state, st.err = StateConnected, nil })
			c.refreshSoonLocked(false)
		}
	case errors.Is(failure, ErrLoginRequired):
		if c.key.global && c.shared() { // The refusal may quote one tenant's call, and all see the state.
			failure = failf(ErrLoginRequired, "server %q refused its credentials", c.spec.Load().Name)
		}
		c.publishLocked(func(st *connState) { st.state, st.err = StateAuthenticationRequired, failure })
	case errors.Is(failure, ErrUnavailable):
		c.publishLocked(func(st *connState) { st.state, st.err = StateFailed, failure })
	}
}

// retryInterval spaces the retries that reading the catalog sets off.
const retryInterval = 5 * time.Second

// nudge does what a reader of the catalog is owed: a server whose tools the
// model has never seen gets no call, so nothing else would bring it back.
func (c *conn) nudge(ctx context.Context) {
	switch st := c.state(); {
	case st.state == StateAuthenticationRequired:
		if account := c.account(context.WithoutCancel(ctx)); account != st.account && account != "" {
			c.restart(true)
		} else if (!c.spec.Load().logsInWithAPerson() || account != "") && st.client == nil && time.Since(st.since) > retryInterval {
			c.start(startForRetry) // The token may have been renewed.
		}
	case st.client != nil:
		if st.outdated() {
			c.refreshSoon(false)
		}
	case st.list != nil:
	case st.state == StateNotStarted || st.state == StateCancelled: // The reader is not who cancelled it.
		c.start(startForList)
	case st.state == StateFailed && time.Since(st.since) > retryInterval:
		c.start(startForRetry)
	}
}
