package mcpruntime

import (
	"cmp"
	"context"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	// refreshPatience is how long a call or a catalog waits for an announced change.
	refreshPatience = 2 * time.Second
	maxRefreshPause = 5 * time.Second
)

// refresh is one listing of a connected server's tools.
type refresh struct {
	deadline time.Time // until when it is worth waiting for; zero if not at all
	done     chan struct{}
	err      error // set before done closes
}

func (r *refresh) finish(err error) {
	r.err = err
	close(r.done)
}

func (r *refresh) waitBriefly(ctx context.Context) {
	if r != nil {
		ctx, cancel := context.WithDeadline(ctx, r.deadline)
		defer cancel()
		_ = await(ctx, r.done)
	}
}

// refreshSoon asks for a listing that begins after now. Announced says that the
// list is known to have changed.
func (c *conn) refreshSoon(announced bool) *refresh {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refreshSoonLocked(announced)
}

func (c *conn) refreshSoonLocked(announced bool) *refresh {
	if !announced && cmp.Or(c.nextRefresh, c.refreshing) != nil {
		return nil
	}
	if c.nextRefresh == nil {
		c.nextRefresh = &refresh{done: make(chan struct{})}
		if announced {
			c.nextRefresh.deadline = time.Now().Add(refreshPatience)
		}
		signal(c.relist)
	}
	return c.nextRefresh
}

func (c *conn) awaitedRefreshLocked() *refresh {
	if c.churning {
		return nil
	}
	return cmp.Or(c.nextRefresh, c.refreshing)
}

func (c *conn) awaitedRefresh() *refresh {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaitedRefreshLocked()
}

func (c *conn) abandonRefreshesLocked() {
	if c.nextRefresh != nil {
		c.nextRefresh.finish(errMoved)
		c.nextRefresh = nil
	}
}

// refreshList lists again, and replaces the list only on success. It returns
// the pause to take before the next listing, which grows while every listing
// brings another announcement.
func (c *conn) refreshList(live *liveClient, pause time.Duration) time.Duration {
	_ = sleep(live.ctx, pause)
	c.mu.Lock()
	r := c.nextRefresh
	if c.state().client != live.client {
		signal(c.relist) // It is for the next client.
		r = nil
	}
	if r == nil {
		c.mu.Unlock()
		return 0
	}
	c.nextRefresh, c.refreshing = nil, r
	c.mu.Unlock()

	server := c.spec.Load()
	timeout := &TimeoutError{Setting: "StartupTimeout", After: server.startupTimeout()}
	ctx, cancel := context.WithTimeoutCause(live.ctx, timeout.After, timeout)
	account := c.account(ctx)
	list, err := c.fetchTools(ctx, live.client)
	cancel()

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.liveClientLocked() != live.client:
		err = errMoved
	case err != nil:
		err = c.requestFailure(err, false)
		c.publishLocked(func(st *connState) {
			retried := *st.list
			retried.fetched = time.Now()
			st.list, st.listErr = &retried, err
		})
	default:
		c.publishLocked(func(st *connState) {
			st.state, st.err = StateConnected, nil
			st.list, st.listErr, st.account = list.orSame(st.list), nil, account
		})
		c.spawn(c.writeCache)
	}
	if c.refreshing == r {
		c.refreshing = nil
	}
	r.finish(err)
	if c.nextRefresh == nil {
		pause = 0
	} else {
		pause = min(max(2*pause, 25*time.Millisecond), maxRefreshPause)
	}
	c.churning = pause > patience
	return pause
}

// outdated reports whether a connected server's tools are due for another listing.
func (st *connState) outdated() bool {
	switch {
	case st.listErr != nil || st.list.partial || st.state == StateFailed:
		return time.Since(st.list.fetched) > retryInterval
	case st.list.ttl > 0:
		return time.Since(st.list.fetched) > max(st.list.ttl, time.Second)
	}
	// To the letter such a list is stale at once. It is read again at most once
	// a minute, and not at all if the server announces changes.
	return st.info.Modern && time.Since(st.list.fetched) > time.Minute &&
		rawjson.Get(st.info.Capabilities, "tools") != nil && !boolAt(st.info.Capabilities, "tools", "listChanged")
}
