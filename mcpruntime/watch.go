package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// listenFilter is the filter of subscriptions/listen.
type listenFilter struct {
	Tools     bool     `json:"toolsListChanged,omitempty"`
	Prompts   bool     `json:"promptsListChanged,omitempty"`
	Resources bool     `json:"resourcesListChanged,omitempty"`
	URIs      []string `json:"resourceSubscriptions,omitempty"`
}

func (f listenFilter) empty() bool { return !f.Tools && !f.Prompts && !f.Resources && len(f.URIs) == 0 }

// watch keeps a new client's notifications coming for as long as it lives.
func (c *conn) watch(ctx context.Context, live *liveClient) {
	info := live.client.Info()
	subscribes := boolAt(info.Capabilities, "resources", "subscribe")
	if !info.Modern {
		if subscribes {
			c.spawn(func() { c.keepSubscribed(live) })
		}
		return
	}
	filter := listenFilter{
		Tools:     boolAt(info.Capabilities, "tools", "listChanged"),
		Prompts:   boolAt(info.Capabilities, "prompts", "listChanged"),
		Resources: boolAt(info.Capabilities, "resources", "listChanged"),
	}
	if filter.empty() && !subscribes {
		return
	}
	settled := make(chan struct{}, 1)
	c.spawn(func() { c.keepListening(live, filter, settled) })
	if filter.Tools {
		// Listing after the acknowledgement leaves no gap, and saves listing twice.
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		_ = await(ctx, settled)
	}
}

// wanted takes the URIs to subscribe to, and those who wait for the outcome. A
// client that has been let go leaves those to its successor.
func (c *conn) wanted(live *liveClient) (uris []string, waiters []subscribing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if live.ctx.Err() == nil {
		select {
		case <-c.resubscribe:
		default:
		}
		waiters, c.subscribing = c.subscribing, nil
	}
	for b := range c.users { // Renewing a subscription is a request sent for its Session.
		for _, sub := range b.subscribed() {
			live.senders.add(sub.s)
		}
	}
	return c.subscribedLocked(), waiters
}

func (w subscribing) tell(err error) {
	select {
	case w.done <- err:
	default:
	}
}

// keepListening holds a modern subscription open, and opens it again when it
// ends or the wanted resources change. Anything may have changed in between.
func (c *conn) keepListening(live *liveClient, filter listenFilter, settled chan<- struct{}) {
	defer signal(c.resubscribe) // We may have taken a signal that was for the next client.
	var pause time.Duration
	var waiters []subscribing
	for opened := false; live.ctx.Err() == nil && live.client.Err() == nil; opened = true {
		uris, more := c.wanted(live)
		filter.URIs = uris
		began := time.Now()
		var err error
		waiters, err = c.listen(live, filter, append(waiters, more...), func() {
			if filter.Tools {
				c.refreshSoon(true)
			}
			if opened {
				c.mu.Lock()
				c.newEpochLocked()
				c.mu.Unlock()
			}
			signal(settled)
		})
		if errors.Is(err, errMoved) {
			continue
		}
		signal(settled)
		for _, w := range waiters {
			w.tell(err)
		}
		waiters = nil

		if pause = min(max(2*pause, 100*time.Millisecond), maxRetryDelay); time.Since(began) > healthyUptime {
			pause = 100 * time.Millisecond
		}
		if rpcCode(err) == jsonrpc.CodeMethodNotFound {
			pause = 24 * time.Hour
		}
		retryAfter, _ := client.IsTransient(err)
		timer := time.NewTimer(max(jitter(pause), retryAfter))
		select {
		case <-timer.C:
		case <-c.resubscribe:
		case <-live.ctx.Done():
		}
		timer.Stop()
	}
}

// listen holds one subscription, and tells the waiters once the server has
// accepted it. It returns those that it has not told, and errMoved when the
// filter is out of date.
func (c *conn) listen(live *liveClient, filter listenFilter, waiters []subscribing, acknowledged func()) ([]subscribing, error) {
	ctx, cancel := context.WithCancel(live.ctx)
	defer cancel()
	ended, accepted := make(chan error, 1), make(chan struct{}, 1)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if filter.empty() {
			signal(accepted)
			ended <- await(ctx, nil)
			return
		}
		notifications, _ := json.Marshal(filter) // Plain data cannot fail to encode.
		ended <- live.client.Listen(ctx, notifications, func() {
			acknowledged()
			signal(accepted)
		})
	}()
	for open := false; ; {
		select {
		case err := <-ended:
			return waiters, err
		case <-accepted:
			open = true
		case <-c.resubscribe:
			uris, more := c.wanted(live)
			if waiters = append(waiters, more...); !slices.Equal(uris, filter.URIs) {
				cancel()
				<-done
				return waiters, errMoved
			}
		}
		if open {
			for _, w := range waiters {
				w.tell(nil)
			}
			waiters = nil
		}
	}
}

// keepSubscribed brings a legacy server's subscriptions in line with the users'.
func (c *conn) keepSubscribed(live *liveClient) {
	send := func(method, uri string) error {
		ctx, cancel := context.WithTimeout(live.ctx, c.spec.Load().callTimeout())
		defer cancel()
		_, err := callWithRetries(ctx, live.client, &client.Request{Method: method, Params: rawjson.Set(nil, "uri", rawjson.Quote(uri))})
		return err
	}
	defer signal(c.resubscribe) // We may have taken a signal that was for the next client.
	active := map[string]bool{}
	for {
		uris, waiters := c.wanted(live)
		failures := map[string]error{}
		for _, uri := range uris {
			if !active[uri] {
				failures[uri] = send("resources/subscribe", uri)
				active[uri] = failures[uri] == nil
			}
		}
		for _, w := range waiters {
			w.tell(failures[w.uri])
		}
		for uri, on := range active {
			if _, wanted := slices.BinarySearch(uris, uri); !wanted {
				if delete(active, uri); on {
					_ = send("resources/unsubscribe", uri) // At worst we get updates that nobody wants.
				}
			}
		}
		if await(live.ctx, c.resubscribe) != nil || live.ctx.Err() != nil {
			return
		}
	}
}
