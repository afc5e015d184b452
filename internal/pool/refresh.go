package pool

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	// maxRefreshWait is how long a call or a catalog waits for an announced change.
	maxRefreshWait = 2 * time.Second
	// maxExpiredWait is how long they wait for a list whose ttlMs has passed.
	maxExpiredWait  = 10 * time.Second
	maxRefreshPause = 5 * time.Second
)

// listing is one reading of a connected server's tools.
type listing struct {
	deadline time.Time // until when it is worth waiting for
	done     chan struct{}
	err      error // set before done closes
}

// refresher lists a live client's tools again on request. Requests that arrive
// during one listing share the next.
type refresher struct {
	live      *liveClient
	requested chan struct{}
	// mayHaveMissed says that a change may have gone unheard since the last listing began.
	mayHaveMissed atomic.Bool

	// The pause before a listing grows while each brings another announcement. Only
	// the goroutine that calls refresh uses these.
	pause   time.Duration
	backoff wait.Backoff

	mu            sync.Mutex
	next, running *listing
	fallingBehind bool // the server announces changes faster than we list
}

func (r *refresher) init(live *liveClient) {
	r.live, r.requested = live, make(chan struct{}, 1)
	r.backoff = wait.Backoff{First: 25 * time.Millisecond, Max: maxRefreshPause}
}

// request asks for a listing that begins after now, of tools that are known to have changed.
func (r *refresher) request() *listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.queueLocked(time.Now().Add(maxRefreshWait))
	}
	return r.next
}

// requestUnlessBusy asks for a listing that is worth waiting for so long, if at all.
// It returns that, or the newest that was under way.
func (r *refresher) requestUnlessBusy(worth time.Duration) *listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil && r.running == nil {
		r.queueLocked(time.Now().Add(worth))
	}
	return cmp.Or(r.next, r.running)
}

func (r *refresher) queueLocked(deadline time.Time) {
	r.next = &listing{deadline: deadline, done: make(chan struct{})}
	wait.Signal(r.requested)
}

// discard forgets the requests made while the client was being dialled.
func (r *refresher) discard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = nil
}

// await waits for a listing, and returns its error, or ErrMoved if the client is dropped.
func (r *refresher) await(ctx context.Context, l *listing) error {
	select {
	case <-l.done:
		return l.err
	case <-r.live.ctx.Done():
		return ErrMoved
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitAnnounced waits briefly for the listing that an announced change or an expiry has set off.
func (r *refresher) awaitAnnounced(ctx context.Context) {
	if l := r.worthAwaiting(); l != nil {
		ctx, cancel := context.WithDeadline(ctx, l.deadline)
		defer cancel()
		_ = r.await(ctx, l)
	}
}

func (r *refresher) worthAwaiting() *listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fallingBehind {
		return nil
	}
	return cmp.Or(r.next, r.running)
}

// refresh runs the listing that was requested, if any.
func (r *refresher) refresh() {
	live, c := r.live, r.live.conn
	if wait.Sleep(live.ctx, r.pause) != nil || !r.begin() {
		return
	}
	ctx, cancel := c.spec.Load().withStartupTimeout(live.ctx)
	defer cancel()
	list, err := listTools(ctx, live)
	r.end(c.reconnector.listed(live, list, err))
}

func (r *refresher) begin() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running, r.next = r.next, nil
	if r.running != nil {
		r.mayHaveMissed.Store(false)
	}
	return r.running != nil
}

func (r *refresher) end(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running.err = err
	close(r.running.done)
	r.running, r.pause = nil, 0
	if r.next == nil {
		r.backoff.Reset()
	} else {
		r.pause = r.backoff.Next()
	}
	r.fallingBehind = r.pause > maxInlineWait
}
