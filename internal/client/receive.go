package client

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// A ServerRequest is a request from the server.
type ServerRequest struct {
	Method string
	Params json.RawMessage
	// Tag is that of the Request on whose HTTP response this arrived, or nil.
	Tag Tag
}

// receiver is a Client as its transport sees it.
type receiver struct{ *Client }

func (r receiver) Ended(err *Error) { r.end(err) }

func (r receiver) Receive(msg transport.Message, via *transport.Outgoing) {
	switch {
	case msg.Method == "":
		r.receiveResponse(&msg, via)
	case msg.ID != nil:
		r.receiveRequest(&msg, via)
	case msg.Fault == nil:
		r.receiveNotification(&msg, via)
	}
}

func (c *Client) receiveResponse(msg *transport.Message, via *transport.Outgoing) {
	id := transport.ParseID(msg.ID)
	if msg.ID == nil && msg.Error != nil {
		id = c.subjectOfError(via)
	}
	k := c.take(id)
	switch {
	case k == nil:
		c.noteStrayResponse(msg)
		return
	case msg.Fault != nil:
		k.settle(nil, msg.Fault)
	case msg.Error != nil:
		k.settle(nil, &Error{Kind: KindRPC, Sent: true, Err: msg.Error})
	default:
		k.settle(msg.Result, nil)
	}
	// On the old transport the POST ends by itself, and its connection is reused.
	if via != &k.out && c.info.Streamable {
		k.out.Interrupt()
	}
}

// subjectOfError returns the request that an error without an id is about, or 0. On a
// shared stream that is known only during the handshake, which goes in order.
func (c *Client) subjectOfError(via *transport.Outgoing) int64 {
	if via != nil {
		return via.ID
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var oldest int64
	if !c.established {
		for id := range c.pending {
			if oldest == 0 || id < oldest {
				oldest = id
			}
		}
	}
	return oldest
}

func (c *Client) inFlight(id int64) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[id]
}

func (c *Client) receiveNotification(msg *transport.Message, via *transport.Outgoing) {
	switch msg.Method {
	case methodProgress:
		if c.receiveProgress(msg.Params) {
			return
		}
	case methodCancelled:
		c.receiveCancelled(msg.Params)
	case methodAcknowledged:
		c.receiveAcknowledged(msg.Params, via)
	}
	if c.cfg.OnNotification != nil {
		c.cfg.OnNotification(msg.Method, msg.Params)
	}
}

// decodeLeniently leaves a field zero if the server gave it the wrong type.
func decodeLeniently[T any](raw json.RawMessage) (v T) {
	_ = json.Unmarshal(raw, &v)
	return v
}

// receiveProgress reports whether a call took the notification.
func (c *Client) receiveProgress(params json.RawMessage) bool {
	var token json.RawMessage
	var report Progress
	for key, value := range rawjson.Members(params) {
		switch key {
		case "progressToken":
			token = value
		case "progress":
			report.Progress = decodeLeniently[float64](value)
		case "total":
			report.Total = decodeLeniently[float64](value)
		case "message":
			report.Message, _ = rawjson.String(value)
		}
	}
	k := c.inFlight(transport.ParseID(token))
	return k != nil && k.reportProgress(report)
}

func (c *Client) receiveAcknowledged(params json.RawMessage, via *transport.Outgoing) {
	id := transport.ParseID(rawjson.Get(params, "_meta", mcp.MetaKeySubscriptionID))
	if via != nil {
		id = via.ID
	}
	if k := c.inFlight(id); k != nil {
		k.acknowledge(rawjson.Get(params, "notifications"))
	}
}

// receiveCancelled ends a request of the server's own or, since that is how a
// modern server ends one, a subscription of ours.
func (c *Client) receiveCancelled(params json.RawMessage) {
	id := rawjson.Get(params, "requestId")
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.serving[string(id)]; cancel != nil {
		cancel()
	} else if k := c.pending[transport.ParseID(id)]; k != nil && k.out.Method == methodListen {
		delete(c.pending, k.out.ID)
		k.settle(nil, nil)
		k.out.Interrupt()
	}
}

func (c *Client) receiveRequest(msg *transport.Message, via *transport.Outgoing) {
	var refusal error
	switch {
	case msg.Fault != nil:
		refusal = &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the request is malformed, too large or too deep"}
	case msg.Method == "ping":
	case c.cfg.OnRequest == nil:
		refusal = &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"}
	default:
		req := &ServerRequest{Method: msg.Method, Params: msg.Params}
		if via != nil {
			req.Tag = via.Tag
		}
		if refusal = c.serve(msg.ID, req); refusal == nil {
			return
		}
	}
	c.post(&transport.Outgoing{Data: encodeResponse(msg.ID, nil, refusal)})
}

// serve starts OnRequest, or returns the error to answer with.
func (c *Client) serve(id json.RawMessage, req *ServerRequest) error {
	key, party := string(id), partyOf(req.Tag)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.err != nil && c.err.Kind != KindExpired:
		return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the client is closing"}
	case c.serving[key] != nil:
		return nil // a repeat, as after a resumed stream; the first one's answer serves
	case c.load[party].full():
		return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "too many requests are open"}
	}
	ctx, cancel := context.WithCancel(c.life)
	c.serving[key] = cancel
	c.load.add(party, 1, len(req.Params))
	go func() {
		defer cancel()
		result, err := c.cfg.OnRequest(ctx, req)
		c.mu.Lock()
		delete(c.serving, key)
		c.load.add(party, -1, -len(req.Params))
		c.mu.Unlock()
		if ctx.Err() == nil {
			c.post(&transport.Outgoing{Data: encodeResponse(id, result, err)})
		}
	}()
	return nil
}
