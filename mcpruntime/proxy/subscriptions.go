package proxy

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// listFilters are the members of a modern filter, with the notifications that they ask for.
var listFilters = []struct{ key, method string }{
	{"toolsListChanged", toolsChanged}, {"promptsListChanged", promptsChanged}, {"resourcesListChanged", resourcesChanged},
}

// subscriptions serves the requests with which a client of either era asks to hear of changes.
type subscriptions struct {
	upstream  *upstream
	resources *resources
	listeners *listeners
}

func (s *subscriptions) subscribe(ctx context.Context, r *request) (_ json.RawMessage, err error) {
	switch uri := rawjson.StringAt(r.params, "uri"); {
	case uri == "":
		err = invalidParams(`%s needs the string "uri"`, r.method)
	case len(s.listeners.matching(func(l *listener) bool { return l.uri == uri })) == 0:
		err = s.watch(ctx, r, uri, r.peer)
	}
	return emptyObject, err
}

func (s *subscriptions) unsubscribe(_ context.Context, r *request) (json.RawMessage, error) {
	uri := rawjson.StringAt(r.params, "uri")
	s.listeners.remove(func(l *listener) bool { return l.uri == uri })
	return emptyObject, nil
}

// listen serves a modern subscription until the client or the proxy ends it. The
// acknowledgement leaves out what cannot be had.
func (s *subscriptions) listen(ctx context.Context, r *request) (json.RawMessage, error) {
	filter := rawjson.Get(r.params, "notifications")
	if !rawjson.IsObject(filter) {
		return nil, invalidParams(`%s needs the object "notifications"`, r.method)
	}
	to := newListenStream(r)
	defer to.queue.close()
	defer s.listeners.remove(func(l *listener) bool { return l.to == to })

	var granted []member
	for _, f := range listFilters {
		if rawjson.BoolAt(filter, f.key) && s.listeners.add(&listener{method: f.method, to: to}) {
			granted = append(granted, member{f.key, []byte("true")})
		}
	}
	var uris []json.RawMessage
	for quoted := range rawjson.Elements(rawjson.Get(filter, "resourceSubscriptions")) {
		if uri, _ := rawjson.String(quoted); uri != "" && ctx.Err() == nil && s.watch(ctx, r, uri, to) == nil {
			uris = append(uris, quoted)
		}
	}
	if uris != nil {
		granted = append(granted, member{"resourceSubscriptions", array(uris)})
	}
	to.acknowledge(object(granted...))
	if granted != nil {
		select {
		case <-ctx.Done():
		case <-s.upstream.ctx.Done():
		}
	}
	return object(to.meta), nil
}

// watch subscribes to a resource at its server, and adds a listener for it.
func (s *subscriptions) watch(ctx context.Context, r *request, uri string, to notifier) error {
	servers, own, err := s.resources.find(ctx, r, uri)
	if err != nil {
		return err
	}
	l := &listener{method: resourceUpdated, server: servers[0], own: own, uri: uri, to: to}
	// A server may report a change as soon as it agrees, so the listener comes first.
	var unsubscribe func()
	subscribed := make(chan struct{})
	l.end = func() {
		<-subscribed
		if unsubscribe != nil {
			unsubscribe()
		}
	}
	if !s.listeners.add(l) {
		return unavailable("this client has %d subscriptions already", maxListeners)
	}
	unsubscribe, err = s.upstream.session.Subscribe(ctx, l.server, own)
	close(subscribed)
	if err != nil {
		s.listeners.remove(func(other *listener) bool { return other == l })
		return s.upstream.failure(ctx, r, l.server, err)
	}
	return nil
}

// listenStream is the response to subscriptions/listen. Its notifications wait in the
// queue until it is acknowledged.
type listenStream struct {
	meta         member
	out, queue   *outbox
	acknowledged chan struct{}
}

func newListenStream(r *request) *listenStream {
	s := &listenStream{meta: member{"_meta", object(member{mcp.MetaKeySubscriptionID, r.id})}, out: r.out, acknowledged: make(chan struct{})}
	s.queue = &outbox{write: func(message []byte) error {
		<-s.acknowledged
		s.out.post(message)
		return nil
	}}
	return s
}

func (s *listenStream) acknowledge(granted json.RawMessage) {
	s.out.post(encodeRequest(nil, "notifications/subscriptions/acknowledged", object(member{"notifications", granted}, s.meta)))
	close(s.acknowledged)
}

func (s *listenStream) notify(method string, param member) {
	s.queue.post(encodeRequest(nil, method, object(param, s.meta)))
}
