package mcpruntime

import (
	"context"
	"errors"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/client"
)

// startReason says why a connection is wanted.
type startReason int

const (
	startForUse   startReason = iota
	startForList              // a cached tool list will do
	startForRetry             // in the background: the state stays failed until it works
)

// attempt is one try to connect. It runs under the connection's life, so an
// impatient caller cannot starve a slow start.
type attempt struct {
	reason startReason // guarded by conn.mu
	cancel context.CancelCauseFunc
	done   chan struct{}
	err    error // set before done closes
}

// startLocked returns the attempt in progress, beginning one if need be. It
// returns nil while the connection is backing off. There must be no live client.
func (c *conn) startLocked(reason startReason) *attempt {
	if a := c.attempt; a != nil {
		if reason == startForUse && a.reason != startForUse {
			a.reason = startForUse
			c.publishLocked(func(st *connState) { st.state, st.err = StateStarting, nil })
		}
		return a
	}
	delay := time.Until(c.backoff.until)
	if c.closed || delay > patience {
		return nil
	}

	ctx, cancel := context.WithCancelCause(c.ctx)
	a := &attempt{reason: reason, cancel: cancel, done: make(chan struct{})}
	c.attempt = a
	readCache := !c.cacheRead && c.cacheable()
	if c.cacheRead = true; readCache {
		c.m.cacheReads.add()
	}
	if reason != startForRetry {
		c.publishLocked(func(st *connState) {
			if st.loading = readCache; reason == startForUse || !readCache {
				st.state, st.err = StateStarting, nil
			}
		})
	}
	c.spawn(func() {
		defer cancel(nil)
		if readCache {
			entry := c.readCache(ctx)
			goOn := c.adoptCached(a, entry)
			if c.m.cacheReads.done(); !goOn {
				return
			}
			if entry != nil && c.spec.Load().Stdio != nil {
				c.m.yieldToCacheReads(ctx)
			}
		}
		if sleep(ctx, delay) == nil {
			c.connect(ctx, a)
		}
	})
	return a
}

// start connects in the background. It returns false if the connection is up or
// backing off.
func (c *conn) start(reason startReason) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.liveClientLocked() == nil && c.startLocked(reason) != nil
}

// adoptCached publishes what the cache held, and reports whether to go on and connect.
func (c *conn) adoptCached(a *attempt, entry *cached) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attempt != a {
		return false
	}
	enough := entry != nil && a.reason == startForList
	c.publishLocked(func(st *connState) {
		st.loading = false
		if entry != nil {
			st.info, st.list, st.account = entry.info, entry.list, entry.account
		}
		if !enough {
			st.state, st.err = StateStarting, nil
		}
	})
	if enough {
		c.finishAttemptLocked(nil)
	}
	return !enough
}

// connect dials, publishes the outcome, and then looks after the client for as
// long as it lives.
func (c *conn) connect(ctx context.Context, a *attempt) {
	began := time.Now()
	live, err := c.dial(ctx)
	account := c.account(c.ctx)

	c.mu.Lock()
	if c.attempt != a { // It was aborted.
		c.mu.Unlock()
		if live != nil {
			c.m.slots.give(c.key.tenant)
			live.close()
		}
		return
	}
	server := c.spec.Load()
	if c.startTimeouts++; !errors.Is(err, ErrTimeout) {
		c.startTimeouts = 0
	}
	if err != nil {
		retryAfter, _ := client.IsTransient(err)
		if !costsNoAttempt(err) {
			c.backoff.fail(server.HTTP == nil, retryAfter)
		}
		state := StateFailed
		if err = c.startFailure(err); errors.Is(err, ErrLoginRequired) {
			state = StateAuthenticationRequired
		}
		c.publishLocked(func(st *connState) { st.state, st.err, st.account, st.listErr = state, err, account, nil })
		if state == StateFailed {
			c.reviveLocked()
		}
	} else {
		c.live, c.lastUsed = live, time.Now()
		c.armIdleLocked(c.m.limits.IdleTimeout)
		c.publishLocked(func(st *connState) {
			*st = connState{
				state: StateConnected, client: live.client, info: live.client.Info(),
				list: live.list.orSame(st.list), account: account, epoch: c.m.serial.Add(1),
			}
		})
		c.spawn(c.writeCache)
	}
	c.reportDial(server, time.Since(began), err)
	c.finishAttemptLocked(err)
	c.mu.Unlock()

	if live != nil {
		c.supervise(live)
	}
}

func (c *conn) reportDial(server *Server, took time.Duration, err error) {
	c.m.counters.dials.Add(1)
	if err != nil {
		c.m.counters.failedDials.Add(1)
	}
	if c.m.events != nil {
		status := c.status(server, c.state())
		c.m.events.push(Event{Kind: EventDial, Tenant: c.key.tenant, Server: server.Name, Status: &status, Duration: took, Err: err}, 0)
	}
}

func (c *conn) finishAttemptLocked(err error) {
	c.attempt.err = err
	close(c.attempt.done)
	c.attempt = nil
}

// abortAttemptLocked ends the attempt in progress, if any. Its waiters get err.
// The caller publishes the new state.
func (c *conn) abortAttemptLocked(err error) {
	if c.attempt != nil {
		c.attempt.cancel(err)
		c.finishAttemptLocked(err)
	}
}

// cancelStartup aborts the attempt in progress, unless a Session still wants it.
func (c *conn) cancelStartup() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for b := range c.users {
		if !b.cancelled.Load() {
			return
		}
	}
	if c.attempt != nil {
		err := cancelledError(c.spec.Load())
		c.abortAttemptLocked(err)
		c.disconnectLocked(StateCancelled, err)
	}
}

func cancelledError(server *Server) error {
	return failf(ErrUnavailable, "server %q: its start-up was cancelled", server.Name)
}
