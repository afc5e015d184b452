package transport

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	// maxCustomWrites bounds the writes that a stalled connection can hold up.
	maxCustomWrites = 4096
	customGrace     = 3500 * time.Millisecond
)

// Custom is a connection over a host's own [mcp.Connection].
type Custom struct {
	in     *inbox
	conn   mcp.Connection
	life   context.Context
	stop   context.CancelFunc
	group  Group
	writes Group
	once   sync.Once
}

// NewCustom takes over conn.
func NewCustom(conn mcp.Connection, opts Options) *Custom {
	c := &Custom{in: newInbox(opts), conn: conn, writes: Group{Limit: maxCustomWrites}}
	c.life, c.stop = context.WithCancel(context.Background())
	c.group.Go(c.read)
	return c
}

func (c *Custom) read() {
	for {
		msg, err := c.conn.Read(c.life)
		if err != nil {
			c.in.Handler.Ended(Lost(true, fmt.Errorf("the connection ended: %w", err)))
			return
		}
		if c.in.Tap != nil {
			data, _ := jsonrpc.EncodeMessage(msg) // one that cannot be encoded is not shown
			c.in.Tap.frame(TapReceived, frame{data: data})
		}
		switch msg := msg.(type) {
		case *jsonrpc.Request:
			c.in.Handler.Receive(Message{ID: encodeID(msg.ID), Method: msg.Method, Params: nonNull(msg.Params), Fault: c.check(msg.Params)}, nil)
		case *jsonrpc.Response:
			c.in.Handler.Receive(c.response(msg), nil)
		}
	}
}

func (c *Custom) response(resp *jsonrpc.Response) Message {
	msg := Message{ID: encodeID(resp.ID)}
	if rpc, ok := resp.Error.(*jsonrpc.Error); ok { //nolint:errorlint // go-sdk's transport failures wrap one too
		msg.Error = c.in.redactError(rpc)
	} else if resp.Error != nil {
		msg.Fault = Lost(true, resp.Error)
	} else if msg.Fault = c.check(resp.Result); len(resp.Result) == 0 {
		msg.Result = json.RawMessage("null")
	} else {
		msg.Result = resp.Result
	}
	return msg
}

// check applies the limits to the payload of a message.
func (c *Custom) check(payload []byte) *Error {
	if len(payload) > c.in.MaxMessageBytes {
		return c.in.tooLarge()
	}
	if len(payload) == 0 {
		return nil
	}
	if _, mistake := rawjson.Scan(payload, c.in.MaxDepth-1, nil); mistake != rawjson.NoMistake {
		return c.in.unreadable(mistake, payload)
	}
	return nil
}

func encodeID(id jsonrpc.ID) json.RawMessage {
	raw, _ := json.Marshal(id.Raw()) // nil, a string or an integer
	return nonNull(raw)
}

// Send implements Conn. It writes from another goroutine, because go-sdk's own
// connections ignore the context while the peer is not reading.
func (c *Custom) Send(ctx context.Context, out *Outgoing) *Error {
	msg, err := jsonrpc.DecodeMessage(out.Data)
	if err != nil {
		return Lost(false, err)
	}
	done := make(chan error, 1)
	if !out.start() || !c.writes.Go(func() { done <- c.conn.Write(ctx, msg) }) {
		return Lost(false, errors.New("the connection is closed, or is not taking messages"))
	}
	select {
	case err = <-done:
	case <-ctx.Done():
		return Canceled(ctx, true)
	case <-c.life.Done():
		return Lost(true, ErrClosed)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return Canceled(ctx, true)
	case errors.Is(err, mcp.ErrSessionMissing):
		failure := expiry(&Error{Err: err})
		c.in.Handler.Ended(failure)
		return failure
	case errors.Is(err, io.ErrClosedPipe), errors.Is(err, mcp.ErrConnectionClosed):
		out.state.Store(stateWithdrawn)
		c.in.Handler.Ended(Lost(true, fmt.Errorf("the connection ended: %w", err)))
		return Lost(false, err)
	}
	op, ok := errors.AsType[*net.OpError](err)
	return Lost(!RefusedLocally(err) && (!ok || op.Op != "dial"), err)
}

// Close implements Conn.
func (c *Custom) Close() {
	c.once.Do(func() {
		c.stop()
		c.group.Go(func() { _ = c.conn.Close() })
		c.group.Close(customGrace)
		c.writes.Close(joinGrace)
	})
}
