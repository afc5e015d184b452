package testserver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%s,"params":%s}`, Quote(method), cmp.Or(params, "{}"))
}

// Send writes a message on the stream that r's response will use. On HTTP that
// makes the response an event stream.
func (r *Request) Send(message string) { r.out.send(message) }

// Notify sends a notification about r. params is a JSON object, or empty.
func (r *Request) Notify(method, params string) { r.Send(notification(method, params)) }

// Progress reports progress, if r asked for it.
func (r *Request) Progress(progress, total float64, message string) {
	if token := r.Meta["progressToken"]; token != nil {
		r.Notify("notifications/progress",
			fmt.Sprintf(`{"progressToken":%s,"progress":%v,"total":%v,"message":%s}`, token, progress, total, Quote(message)))
	}
}

// Ask sends a request on r's stream, and waits for the client's result or error.
func (r *Request) Ask(method, params string) (string, error) {
	s, reply := r.Server, make(chan *Request, 1)
	id := Quote(s.newID("ask"))
	s.mu.Lock()
	s.asked[id] = reply
	s.mu.Unlock()
	r.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%s,"params":%s}`, id, Quote(method), cmp.Or(params, "{}")))
	select {
	case response := <-reply:
		if response.Error != nil {
			return "", response.Error
		}
		return string(response.Result), nil
	case <-r.Context.Done():
		return "", r.Context.Err()
	}
}

func (s *Server) newID(prefix string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	return fmt.Sprint(prefix, "-", s.lastID)
}

// Notify sends a notification that belongs to no request: on a modern server's
// subscriptions, and on a legacy server's stdout or GET streams.
func (s *Server) Notify(method, params string) {
	s.mu.Lock()
	streams := maps.Clone(s.streams)
	s.mu.Unlock()
	for out, subscription := range streams {
		out.send(notification(method, withSubscription(params, subscription)))
	}
}

func withSubscription(params, id string) string {
	if id == "" {
		return params
	}
	members := map[string]json.RawMessage{}
	_ = json.Unmarshal([]byte(params), &members) // params may be empty
	members["_meta"] = fmt.Appendf(nil, `{%q:%s}`, mcp.MetaKeySubscriptionID, id)
	return marshal(members)
}

// attach makes out a stream for Server.Notify, until the returned function runs.
func (s *Server) attach(out *outlet, subscription string) (detach func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[out] = subscription
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.streams, out)
	}
}

func (s *Server) subscribe(r *Request) (string, error) {
	out := &outlet{write: r.Send}
	out.mu.Lock() // nothing may come before the acknowledgement
	defer s.attach(out, string(r.ID))()
	r.Notify("notifications/subscriptions/acknowledged", withSubscription(string(r.Params), string(r.ID)))
	out.mu.Unlock()
	return Hang(r)
}
