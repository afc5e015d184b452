package mcpruntime

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
)

// subscription is one Session's interest in one resource.
type subscription struct {
	s   *Session
	uri string
}

// Subscribe asks for an EventResourceUpdated whenever a resource changes, until
// unsubscribe is called or the Session closes. The subscription is renewed after
// a reconnect or a reload.
func (s *Session) Subscribe(ctx context.Context, server, uri string) (unsubscribe func(), err error) {
	var a activity
	if ctx, err = s.begin(ctx, &a, true); err != nil {
		return nil, err
	}
	defer a.end()
	l, err := s.lease(ctx, server)
	if err != nil {
		return nil, err
	}
	defer l.conn.release()
	if !boolAt(l.live.client.Info().Capabilities, "resources", "subscribe") {
		return nil, failf(ErrServer, "server %q does not offer subscriptions to resources", server)
	}

	sub := &subscription{s, uri}
	s.editSubscriptions(server, func(subs []*subscription) []*subscription { return append(subs, sub) })
	unsubscribe = sync.OnceFunc(func() {
		s.editSubscriptions(server, func(subs []*subscription) []*subscription {
			return slices.DeleteFunc(subs, func(other *subscription) bool { return other == sub })
		})
	})
	if err := l.awaitSubscription(ctx, s, uri); err != nil {
		unsubscribe()
		if ctx.Err() != nil {
			return nil, stopReason(ctx)
		}
		return nil, l.conn.visibleTo(s, l.conn.requestFailure(err, false))
	}
	return unsubscribe, nil
}

// subscribing is a Subscribe that waits for the server to agree.
type subscribing struct {
	uri  string
	done chan error // has room for the outcome
}

func (l lease) awaitSubscription(ctx context.Context, s *Session, uri string) error {
	c, waiter := l.conn, subscribing{uri, make(chan error, 1)}
	c.mu.Lock()
	l.live.senders.add(s) // The request is sent for this Session.
	c.subscribing = append(c.subscribing, waiter)
	c.mu.Unlock()
	signal(c.resubscribe)

	timeout := &TimeoutError{Setting: "CallTimeout", After: l.binding.server.callTimeout()}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout.After, timeout)
	defer cancel()
	select {
	case err := <-waiter.done:
		return err
	case <-l.live.ctx.Done():
		return nil // The next connection subscribes.
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// editSubscriptions replaces a server's subscriptions; edit gets a copy.
func (s *Session) editSubscriptions(server string, edit func([]*subscription) []*subscription) {
	s.root.reloadMu.Lock()
	defer s.root.reloadMu.Unlock()
	if b := s.binding(server); b != nil {
		b.subscriptions.Store(new(edit(slices.Clone(b.subscribed()))))
		if c := b.conn.Load(); c != nil {
			signal(c.resubscribe)
		}
	}
}

func (s *Session) unsubscribeAll(family []*Session) {
	for _, b := range s.visibleBindings() {
		if b.hasSubscriptions() {
			s.editSubscriptions(b.server.Name, func(subs []*subscription) []*subscription {
				return slices.DeleteFunc(subs, func(sub *subscription) bool { return slices.Contains(family, sub.s) })
			})
		}
	}
}

func (b *binding) subscribed() []*subscription {
	if subs := b.subscriptions.Load(); subs != nil {
		return *subs
	}
	return nil
}

func (b *binding) hasSubscriptions() bool { return len(b.subscribed()) > 0 }

// subscribedLocked returns the URIs that any user wants, sorted.
func (c *conn) subscribedLocked() []string {
	var uris map[string]bool
	for b := range c.users {
		for _, sub := range b.subscribed() {
			if uris == nil {
				uris = map[string]bool{}
			}
			uris[sub.uri] = true
		}
	}
	return slices.Sorted(maps.Keys(uris))
}

func (c *conn) resourceUpdated(uri string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newEpochLocked()
	told := map[subscription]bool{}
	for b := range c.users {
		for _, sub := range b.subscribed() {
			if sub.covers(uri) && !told[*sub] && !sub.s.closed.Load() {
				told[*sub] = true
				sub.s.events.push(Event{Kind: EventResourceUpdated, Server: b.server.Name, URI: sub.uri}, 0)
			}
		}
	}
}

// covers reports whether uri is the subscribed resource or a part of it, which
// a server may name instead.
func (s *subscription) covers(uri string) bool {
	rest, ok := strings.CutPrefix(uri, s.uri)
	return ok && (rest == "" || strings.HasSuffix(s.uri, "/") || rest[0] == '/' || rest[0] == '#')
}
