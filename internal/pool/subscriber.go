package pool

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// listenFilter is the filter of subscriptions/listen.
type listenFilter struct {
	Tools     bool     `json:"toolsListChanged,omitempty"`
	Prompts   bool     `json:"promptsListChanged,omitempty"`
	Resources bool     `json:"resourcesListChanged,omitempty"`
	URIs      []string `json:"resourceSubscriptions,omitempty"`
}

func (f listenFilter) empty() bool { return !f.Tools && !f.Prompts && !f.Resources && len(f.URIs) == 0 }

// granted returns the part of f that an acknowledgement grants. A server that
// leaves its filter out is taken to grant all.
func (f listenFilter) granted(ack json.RawMessage) listenFilter {
	if ack == nil {
		return f
	}
	var g listenFilter
	_ = json.Unmarshal(ack, &g) // What cannot be read is not granted.
	return listenFilter{Tools: f.Tools && g.Tools, Prompts: f.Prompts && g.Prompts, Resources: f.Resources && g.Resources, URIs: g.URIs}
}

// subscriber keeps a live client's notifications coming: the changes of its lists,
// and the resources that the connection's users want.
type subscriber struct {
	live *liveClient
	// announcesTools says that a modern server has agreed to announce changes of its
	// tools, on a subscription that is open.
	announcesTools atomic.Bool

	mu      sync.Mutex
	pending []pendingSubscription
}

// pendingSubscription is a Subscribe that waits for the server to agree.
type pendingSubscription struct {
	uri  string
	done chan error // has room for the outcome
}

// wanted is what a subscriber should bring about.
type wanted struct {
	uris    []string // sorted
	pending []pendingSubscription
	changed <-chan struct{} // closed when this is out of date
}

// settle gives each pending subscription its outcome.
func (w *wanted) settle(outcome func(uri string) error) {
	for _, p := range w.pending {
		p.done <- outcome(p.uri)
	}
	w.pending = nil
}

// start begins the subscriber's work, which lasts as long as the client.
func (s *subscriber) start(ctx context.Context) {
	c, info := s.live.conn, s.live.client.Info()
	subscribes := rawjson.BoolAt(info.Capabilities, "resources", "subscribe")
	if !info.Modern {
		if subscribes {
			c.spawn(s.keepSubscribed)
		}
		return
	}
	filter := listenFilter{
		Tools:     rawjson.BoolAt(info.Capabilities, "tools", "listChanged"),
		Prompts:   rawjson.BoolAt(info.Capabilities, "prompts", "listChanged"),
		Resources: rawjson.BoolAt(info.Capabilities, "resources", "listChanged"),
	}
	if filter.empty() && !subscribes {
		return
	}
	settled := make(chan struct{}, 1)
	c.spawn(func() { s.keepListening(filter, settled) })
	if filter.Tools { // Listing after the acknowledgement leaves no gap, and saves listing twice.
		_ = wait.SleepOr(ctx, 500*time.Millisecond, settled)
	}
}

// await waits until the server has agreed to a subscription that its Owner has just added.
func (s *subscriber) await(ctx context.Context, sub *subscription) error {
	c, pending := s.live.conn, pendingSubscription{sub.uri, make(chan error, 1)}
	c.router.addSenders(s.live, sub)
	s.mu.Lock()
	s.pending = append(s.pending, pending)
	s.mu.Unlock()
	c.users.subscriptionsChanged.Notify()
	select {
	case err := <-pending.done:
		return err
	case <-s.live.ctx.Done():
		return nil // The next client subscribes.
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// update brings w up to date, and adds the subscriptions that have begun to wait.
func (s *subscriber) update(w *wanted) {
	c := s.live.conn
	w.changed = c.users.subscriptionsChanged.Changed()
	s.mu.Lock()
	w.pending, s.pending = append(w.pending, s.pending...), nil
	s.mu.Unlock()
	subs := c.users.subscriptions()
	c.router.addSenders(s.live, subs...) // Renewing a subscription is a request sent for its Owner.
	w.uris = nil
	for _, sub := range subs {
		w.uris = append(w.uris, sub.uri)
	}
	slices.Sort(w.uris)
	w.uris = slices.Compact(w.uris)
}

var (
	errFilterChanged = errors.New("other resources are wanted")
	errNotGranted    = errors.New("it did not agree to report changes of that resource")
)

// keepListening holds a modern subscription open, and opens it again when it
// ends or the wanted resources change. Anything may have changed in between.
func (s *subscriber) keepListening(filter listenFilter, settled chan<- struct{}) {
	live := s.live
	backoff := wait.Backoff{First: 100 * time.Millisecond, Max: maxRetryDelay}
	var w wanted
	var silent bool // the last one was given up for its silence
	for reopened := false; live.ctx.Err() == nil && !live.died(); reopened = true {
		s.update(&w)
		filter.URIs = w.uris
		began := time.Now()
		err := s.listen(filter, &w, func(granted listenFilter) {
			s.announcesTools.Store(granted.Tools)
			if granted.Tools && silent {
				live.refresher.mayHaveMissed.Store(true)
			} else if granted.Tools {
				live.refresher.request()
			}
			if reopened {
				live.conn.reconnector.newEpoch()
			}
			wait.Signal(settled)
		})
		s.announcesTools.Store(false)
		silent = errors.Is(err, client.ErrSilent)
		if silent || errors.Is(err, errFilterChanged) {
			continue
		}
		wait.Signal(settled)
		w.settle(func(string) error { return err })
		if time.Since(began) > healthyUptime {
			backoff.Reset()
		}
		pause, _ := client.IsTransient(err)
		if rpcCode(err) == jsonrpc.CodeMethodNotFound {
			pause = 24 * time.Hour
		}
		_ = wait.SleepOr(live.ctx, max(pause, wait.Jitter(backoff.Next())), w.changed)
	}
}

// listen holds one subscription until it ends or its filter is out of date. It
// settles the pending subscriptions once the server has accepted it.
func (s *subscriber) listen(filter listenFilter, w *wanted, acknowledged func(granted listenFilter)) error {
	ctx, cancel := context.WithCancel(s.live.ctx)
	var listener sync.WaitGroup
	defer listener.Wait()
	defer cancel()
	ended, accepted := make(chan error, 1), make(chan listenFilter, 1)
	listener.Go(func() {
		if filter.empty() {
			accepted <- filter
			ended <- wait.For(ctx, nil)
			return
		}
		notifications, _ := json.Marshal(filter) // Plain data cannot fail to encode.
		ended <- s.live.client.Listen(ctx, notifications, func(ack json.RawMessage) {
			granted := filter.granted(ack)
			acknowledged(granted)
			accepted <- granted
		})
	})
	var granted listenFilter
	for open := false; ; {
		select {
		case err := <-ended:
			return err
		case granted = <-accepted:
			open = true
		case <-w.changed:
			s.update(w)
			if !slices.Equal(w.uris, filter.URIs) {
				return errFilterChanged
			}
		}
		if open {
			w.settle(func(uri string) error {
				// One that was not asked for has passed to another connection, in a reload.
				if slices.Contains(filter.URIs, uri) && !slices.Contains(granted.URIs, uri) {
					return &client.Error{Kind: client.KindRPC, Sent: true, Err: errNotGranted}
				}
				return nil
			})
		}
	}
}

// keepSubscribed brings a legacy server's subscriptions in line with the users'.
func (s *subscriber) keepSubscribed() {
	live := s.live
	send := func(method, uri string) error {
		ctx, cancel := context.WithTimeout(live.ctx, live.conn.spec.Load().CallTimeout)
		defer cancel()
		_, err := callWithRetries(ctx, live.client, &client.Request{Method: method, Params: rawjson.Set(nil, "uri", rawjson.Quote(uri))})
		return err
	}
	active := map[string]bool{}
	for w := (wanted{}); live.ctx.Err() == nil; _ = wait.For(live.ctx, w.changed) {
		s.update(&w)
		failed := map[string]error{}
		for _, uri := range w.uris {
			if active[uri] {
				continue
			}
			if failed[uri] = send("resources/subscribe", uri); failed[uri] == nil {
				active[uri] = true
			}
		}
		w.settle(func(uri string) error { return failed[uri] })
		for uri := range active {
			if _, kept := slices.BinarySearch(w.uris, uri); !kept {
				delete(active, uri)
				_ = send("resources/unsubscribe", uri) // At worst we get updates that nobody wants.
			}
		}
	}
}
