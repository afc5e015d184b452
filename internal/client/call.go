package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/transport"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	methodDiscover     = "server/discover"
	methodInitialize   = "initialize"
	methodInitialized  = "notifications/initialized"
	methodListen       = "subscriptions/listen"
	methodCancelled    = "notifications/cancelled"
	methodProgress     = "notifications/progress"
	methodAcknowledged = "notifications/subscriptions/acknowledged"
)

// A Request is one request to the server.
type Request struct {
	Method string
	// Params is a valid JSON object without _meta, or nil.
	Params []byte
	// Meta is added to _meta. The protocol's own keys win over it.
	Meta map[string]json.RawMessage
	// Name is the tool, prompt, URI or task id, for the Mcp-Name header.
	Name string
	// Header holds the Mcp-Param-* headers.
	Header http.Header
	// Progress, if not nil, asks for progress. It runs on a reading goroutine,
	// before Call returns and never after, and must not block.
	Progress func(Progress)
	// Tag is given to the server's requests that arrive on this one's response.
	Tag Tag
	// Polled, if not nil, is called when a legacy server that has the client poll for
	// the answer says to come back later. It runs before Call returns.
	Polled func()
	// FollowsUp marks a request about work that the server has already taken on. It
	// is sent even after the client has expired, unless its session is gone.
	FollowsUp bool

	fresh bool // see transport.Outgoing.Fresh
}

// Progress is one report from the server. Total is 0 if it is not known.
type Progress struct {
	Progress, Total float64
	Message         string
}

// A call is a request in flight. Whoever takes it out of Client.pending settles it.
type call struct {
	out    transport.Outgoing
	done   chan struct{}
	result json.RawMessage
	err    *Error

	// mu is held while a callback runs, so that none runs after the caller has left.
	mu           sync.Mutex
	progress     func(Progress)
	acknowledged func(granted json.RawMessage)
}

func (k *call) settle(result json.RawMessage, err *Error) {
	k.result, k.err = result, err
	close(k.done)
}

// reportProgress reports whether the caller was still listening.
func (k *call) reportProgress(report Progress) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.progress != nil {
		k.progress(report)
	}
	return k.progress != nil
}

// acknowledge passes on the first acknowledgement of a subscription.
func (k *call) acknowledge(granted json.RawMessage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if acknowledged := k.acknowledged; acknowledged != nil {
		k.acknowledged = nil
		acknowledged(granted)
	}
}

func (k *call) endCallbacks() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.progress, k.acknowledged = nil, nil
}

// Call sends a request, once, and returns the exact bytes of its result, which
// are valid JSON and the caller's own. When ctx ends it returns at once, and the
// server is told.
//
// It does not go through go-sdk's ClientSession. Over the same transport, with
// the result left raw, that takes half as long again on a small call and over
// twice as long with many at once (BenchmarkCall has both), which is the margin
// that the rest of the host needs. The session also refuses methods that were
// not registered in advance, and takes a server's error -32004 for its own
// "connection closed".
func (c *Client) Call(ctx context.Context, req *Request) (json.RawMessage, error) {
	if !c.info.Streamable && c.info.Transport != viaSSE {
		result, err := c.call(ctx, c.dialect, req, nil)
		return result, orNil(err)
	}
	c.awaitCheck(ctx)
	began := time.Now()
	result, err := c.call(ctx, c.dialect, req, nil)
	if err != nil {
		return nil, c.review(req.Method, err, time.Since(began))
	}
	if c.refusals.Load() != 0 {
		c.refusals.Store(0)
	}
	return result, nil
}

func (c *Client) call(ctx context.Context, d *dialect, req *Request, acknowledged func(json.RawMessage)) (json.RawMessage, *Error) {
	if ctx.Err() != nil {
		return nil, transport.Canceled(ctx, false)
	}
	k := &call{done: make(chan struct{}), progress: req.Progress, acknowledged: acknowledged,
		out: transport.Outgoing{Method: req.Method, Modern: d.version, Name: req.Name, Header: req.Header, Tag: req.Tag,
			Fresh: req.fresh, Lasting: req.Method == methodListen, Polled: req.Polled}}
	failure := c.register(k, req.FollowsUp)
	if failure != nil {
		return nil, failure
	}
	defer k.endCallbacks()

	var err error
	accepted := false
	if k.out.Data, err = d.encode(k.out.ID, req); err != nil {
		failure = transport.Lost(false, err)
	} else if failure = c.transmit(ctx, &k.out); failure == nil {
		select {
		case <-k.done:
			return k.result, k.err
		case <-ctx.Done():
			if grace := wait.GraceAfter(ctx); grace > 0 {
				wait.Within(k.done, grace)
			}
			accepted, failure = true, transport.Canceled(ctx, !k.out.Withdraw())
		}
	}
	if !c.abandon(k.out.ID) {
		<-k.done
		// The transport may know that a request cut off by the end never left.
		if k.err != nil && k.err.Kind == KindBroken && failure.Kind == KindUnreachable {
			return nil, transport.Lost(false, k.err.Err)
		}
		return k.result, k.err
	}
	if failure.Sent && failure.Kind != KindRPC && failure.Status/100 <= 2 {
		failure.Diagnosis = c.diagnose(k.out.ID, accepted, failure)
	}
	if failure.Kind == KindCanceled && failure.Sent {
		c.tellCancelled(&k.out)
	}
	return nil, failure
}

func (c *Client) register(k *call, followsUp bool) *Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusal(); err != nil {
		if !followsUp || err.Kind != KindExpired || !c.info.Modern && !errors.Is(err, ErrSilent) {
			return err
		}
	}
	c.lastID++
	k.out.ID = c.lastID
	c.pending[k.out.ID] = k
	return nil
}

// take removes a call from those in flight. It returns nil if it is not there.
func (c *Client) take(id int64) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.pending[id]
	delete(c.pending, id)
	return k
}

// abandon is take for a call that has failed. It reports whether it was in flight.
func (c *Client) abandon(id int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, inFlight := c.pending[id]
	if inFlight {
		delete(c.pending, id)
		c.lastAbandoned = max(c.lastAbandoned, id)
	}
	return inFlight
}

// tellCancelled gives no reason, since a context's cause is the host's own text.
func (c *Client) tellCancelled(out *transport.Outgoing) {
	// The handshake cannot be cancelled, and on modern HTTP hanging up is the signal.
	if out.Method == methodInitialize || out.Method == methodDiscover {
		return
	}
	if _, overHTTP := c.conn.(*transport.Streamable); overHTTP && out.Modern != "" {
		return
	}
	data := fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{"requestId":%d}}`, methodCancelled, out.ID)
	c.post(&transport.Outgoing{Data: endLine(data), Method: methodCancelled, Modern: out.Modern})
}

// RootsChanged tells a legacy server to ask for the roots again. A modern one asks
// within each request that needs them.
func (c *Client) RootsChanged() {
	const method = "notifications/roots/list_changed"
	if !c.info.Modern {
		c.post(&transport.Outgoing{Data: endLine(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q}`, method)), Method: method})
	}
}

// notify sends a notification of the handshake.
func (c *Client) notify(ctx context.Context, method string) *Error {
	if ctx.Err() != nil {
		return transport.Canceled(ctx, false)
	}
	c.mu.Lock()
	refusal := c.refusal()
	c.mu.Unlock()
	if refusal != nil {
		return refusal
	}
	data, err := new(dialect).encode(0, &Request{Method: method})
	if err != nil {
		return transport.Lost(false, err)
	}
	return c.transmit(ctx, &transport.Outgoing{Data: data, Method: method})
}

// Listen opens a modern subscription with the given filter, and blocks until it
// ends. It returns nil if the server ended it in good order, and ErrSilent if its
// HTTP stream has long brought nothing. Its notifications go to OnNotification.
// acknowledged, if not nil, runs at most once, on a reading goroutine, when the
// server has accepted it. It gets the filter that the server grants, or nil if the
// server does not say.
func (c *Client) Listen(ctx context.Context, notifications json.RawMessage, acknowledged func(granted json.RawMessage)) error {
	if !c.info.Modern || !json.Valid(notifications) {
		return transport.Lost(false, errors.New(methodListen+" needs a modern server and a filter that is valid JSON"))
	}
	req := &Request{Method: methodListen, Params: fmt.Appendf(nil, `{"notifications":%s}`, notifications)}
	_, err := c.call(ctx, c.dialect, req, acknowledged)
	return orNil(err)
}

func (c *Client) transmit(ctx context.Context, out *transport.Outgoing) *Error {
	c.cfg.Tap.Sending(out)
	return c.conn.Send(ctx, out)
}
