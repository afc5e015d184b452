package proxy

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	toolsChanged     = "notifications/tools/list_changed"
	promptsChanged   = "notifications/prompts/list_changed"
	resourcesChanged = "notifications/resources/list_changed"
	resourceUpdated  = "notifications/resources/updated"

	// maxListeners bounds a conversation's subscriptions.
	maxListeners = 4096
)

// listFilters are the members of a modern filter, with the notifications that they ask for.
var listFilters = [][2]string{{"toolsListChanged", toolsChanged}, {"promptsListChanged", promptsChanged}, {"resourcesListChanged", resourcesChanged}}

// listener is a client's wish for one kind of notification.
type listener struct {
	method string
	// For resourceUpdated: the resource, as its server and the client spell it.
	server, own, uri string

	notify func() // must not block
	end    func() // ends the subscription at the server; may be nil
}

type listeners struct {
	mu  sync.Mutex
	all []*listener
}

// add reports whether there was room.
func (s *listeners) add(l *listener) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.all) >= maxListeners {
		return false
	}
	s.all = append(s.all, l)
	return true
}

func (s *listeners) matching(match func(*listener) bool) []*listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.all), func(l *listener) bool { return !match(l) })
}

func (s *listeners) remove(gone []*listener) {
	s.mu.Lock()
	s.all = slices.DeleteFunc(s.all, func(l *listener) bool { return slices.Contains(gone, l) })
	s.mu.Unlock()
	for _, l := range gone {
		if l.end != nil {
			l.end()
		}
	}
}

func (s *listeners) resourceUpdated(server, own string) {
	for _, l := range s.matching(func(l *listener) bool { return l.server == server && l.own == own }) {
		l.notify()
	}
}

// announce tells the client that a list has changed. It never blocks.
func (c *conversation) announce(method string) {
	if c.peer != nil {
		c.peer.announce(method)
	}
	for _, l := range c.listeners.matching(func(l *listener) bool { return l.method == method }) {
		l.notify()
	}
}

// watch subscribes to a resource at its server, and adds a listener for it.
func (c *conversation) watch(ctx context.Context, r *request, uri string, notify func()) (*listener, error) {
	servers, own, err := c.findResource(ctx, r, uri)
	if err != nil {
		return nil, err
	}
	l := &listener{method: resourceUpdated, server: servers[0], own: own, uri: uri, notify: notify}
	// A server may report a change as soon as it agrees, so the listener comes first.
	var unsubscribe func()
	subscribed := make(chan struct{})
	l.end = func() {
		if <-subscribed; unsubscribe != nil {
			unsubscribe()
		}
	}
	if !c.listeners.add(l) {
		return nil, unavailable("this client has %d subscriptions already", maxListeners)
	}
	unsubscribe, err = c.session.Subscribe(ctx, l.server, own)
	if close(subscribed); err != nil {
		c.listeners.remove([]*listener{l})
		return nil, c.failed(ctx, r, l.server, err)
	}
	return l, nil
}

func (c *conversation) watchers(uri string) []*listener {
	return c.listeners.matching(func(l *listener) bool { return l.method == resourceUpdated && l.uri == uri })
}

func (c *conversation) subscribe(ctx context.Context, r *request) (_ json.RawMessage, err error) {
	switch uri := rawjson.StringAt(r.params, "uri"); {
	case uri == "":
		err = invalidParams(`%s needs the string "uri"`, r.method)
	case len(c.watchers(uri)) == 0:
		_, err = c.watch(ctx, r, uri, func() { c.peer.send(nil, encodeRequest(nil, resourceUpdated, object(text("uri", uri)))) })
	}
	return emptyObject, err
}

func (c *conversation) unsubscribe(_ context.Context, r *request) (json.RawMessage, error) {
	c.listeners.remove(c.watchers(rawjson.StringAt(r.params, "uri")))
	return emptyObject, nil
}

// listen serves a modern subscription until the client or the proxy ends it. The
// acknowledgement leaves out what cannot be had.
func (c *conversation) listen(ctx context.Context, r *request) (json.RawMessage, error) {
	filter := rawjson.Get(r.params, "notifications")
	if !rawjson.IsObject(filter) {
		return nil, invalidParams(`%s needs the object "notifications"`, r.method)
	}
	meta := member{"_meta", object(member{mcp.MetaKeySubscriptionID, r.id})}
	acknowledged := make(chan struct{}) // Nothing may come before the acknowledgement.
	gate := &outbox{write: func(message []byte) error {
		<-acknowledged
		r.out.post(message)
		return nil
	}}
	defer gate.close()
	notify := func(method string, params member) func() {
		return func() { gate.post(encodeRequest(nil, method, object(params, meta))) }
	}

	var own []*listener
	var uris []json.RawMessage
	defer func() { c.listeners.remove(own) }()
	granted := emptyObject
	for _, f := range listFilters {
		if l := (&listener{method: f[1], notify: notify(f[1], member{})}); rawjson.BoolAt(filter, f[0]) && c.listeners.add(l) {
			own, granted = append(own, l), rawjson.Set(granted, f[0], []byte("true"))
		}
	}
	for quoted := range rawjson.Elements(rawjson.Get(filter, "resourceSubscriptions")) {
		uri, _ := rawjson.String(quoted)
		if l, err := c.watch(ctx, r, uri, notify(resourceUpdated, text("uri", uri))); err == nil {
			own, uris = append(own, l), append(uris, quoted)
			granted = rawjson.Set(granted, "resourceSubscriptions", array(uris))
		}
	}
	r.out.post(encodeRequest(nil, "notifications/subscriptions/acknowledged", object(member{"notifications", granted}, meta)))
	if close(acknowledged); own != nil {
		select {
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
	}
	return object(meta), nil
}
