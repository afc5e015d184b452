// Package client is one live connection to one MCP server, of either era.
// It agrees on a version, matches requests to their answers, and finds out when
// the connection has stopped working.
package client

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// Config says how to reach a server. One of Launch, URL and Transport is set.
type Config struct {
	// Launch starts a stdio server. One Dial may call it again, if the server does
	// not survive the version probe.
	Launch func(context.Context) (*proc.Process, error)

	URL string
	// HTTPKind is "streamable" or "sse". Empty tries the first, then the second.
	HTTPKind string
	// RoundTripper sees only requests to URL's origin. Nil means NewHTTPTransport.
	RoundTripper http.RoundTripper

	// Transport is called for each attempt to connect. Its context lasts as long
	// as the connection.
	Transport func(context.Context) (mcp.Transport, error)

	// Name and Version identify the client.
	Name, Version string
	// Capabilities is the client's capabilities object. Nil means none.
	Capabilities json.RawMessage
	// Pin is the only protocol version to accept. Empty detects one.
	Pin string
	// Hint says how to open, from what an earlier connection found:
	//
	//	""                 with the probe, and initialize if that is refused or slow
	//	a modern version   the same, with a longer wait for the probe
	//	a legacy version   with initialize, since the probe went unanswered
	//	hintSkipProbe      with initialize
	Hint string
	// LogLevel is asked of a server that has logging. Empty asks nothing.
	LogLevel string

	// Zero means 64 MiB, 1,000 levels and 8 KiB.
	MaxMessageBytes, MaxDepth, StderrTailBytes int

	// Background runs the closing of a connection whose handshake ran out of time,
	// since stopping a stalled process takes seconds. With nil, Dial waits for it.
	Background func(func())

	// Tap may be nil.
	Tap transport.Tap
	// Logger takes stray output. Nil discards it.
	Logger *slog.Logger
	// Redact removes secrets from stderr, stray output, HTTP bodies and the
	// server's errors. Nil removes nothing.
	Redact func(string) string

	// OnNotification gets every notification but the progress of a request in
	// flight. It runs on a reading goroutine, and must not block. Over HTTP several
	// may run at once. Nil drops notifications.
	OnNotification func(method string, params json.RawMessage)
	// OnGap is called when a legacy stream has opened again, and notifications may
	// have been lost meanwhile. It must not block, and may be nil.
	OnGap func(Info)
	// OnRequest answers every request from the server but ping, on a goroutine of
	// its own. ctx ends when the server cancels the request or the connection ends.
	// A *jsonrpc.Error is sent as it is. Nil answers "method not found".
	OnRequest func(ctx context.Context, req *ServerRequest) (json.RawMessage, error)
}

func (cfg *Config) redact(text string) string {
	if cfg.Redact == nil {
		return text
	}
	return cfg.Redact(text)
}

// A Tag marks a request with its owner. The client never looks inside.
type Tag any

// Info is what the handshake found out.
type Info struct {
	ProtocolVersion string
	// Modern reports a version without sessions: 2026-07-28 or later.
	Modern bool
	// Transport is "stdio", "http", "sse" or "custom".
	Transport string
	// Streamable reports streamable HTTP, which a custom transport may be too.
	Streamable   bool
	Server       mcp.Implementation
	Instructions string
	// Capabilities is the server's capabilities object, and never empty.
	Capabilities json.RawMessage
	// Hint is for the next Dial. [Client.NextHint] may know better.
	Hint string
}

const (
	// maxPosts bounds the cancellations and short replies waiting to be sent.
	maxPosts    = 4096
	postTimeout = time.Minute
	// postGrace is how long Close lets them go out.
	postGrace = 150 * time.Millisecond
)

// A Client is one connection. It is safe for concurrent use, and once it is
// done it stays so.
type Client struct {
	cfg Config

	// These are set before Dial returns.
	conn      transport.Conn
	connected chan struct{} // closed once conn is set
	info      Info
	dialect   *dialect

	life  context.Context // ends when no answer can be sent or received
	stop  context.CancelFunc
	posts transport.Group
	done  chan struct{}
	once  sync.Once

	check    atomic.Pointer[check] // the one that is running
	refusals atomic.Int32          // calls that the server has refused in a row

	// mu guards what follows. No callback runs, and no I/O is done, under it.
	mu            sync.Mutex
	err           *Error
	lastID        int64
	pending       map[int64]*call
	serving       map[string]context.CancelFunc // the server's requests, by id
	load          requestLoad
	established   bool  // the handshake is over
	lastAbandoned int64 // the highest id of a request that failed unanswered
	strayOutput   strayOutput
}

func newClient(cfg *Config) *Client {
	c := &Client{cfg: *cfg, connected: make(chan struct{}), done: make(chan struct{}), posts: transport.Group{Limit: maxPosts},
		pending: map[int64]*call{}, serving: map[string]context.CancelFunc{}, load: requestLoad{}}
	if c.cfg.Logger == nil {
		c.cfg.Logger = slog.New(slog.DiscardHandler)
	}
	c.life, c.stop = context.WithCancel(context.Background())
	return c
}

// Info returns what the handshake found out.
func (c *Client) Info() Info { return c.info }

// Done is closed when the client takes no more calls: its process exited, its
// stream ended, its session expired, or it was closed. It must still be closed.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err returns the *Error that closed Done, or nil.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return orNil(c.err)
}

// Stderr returns the redacted tail of a stdio server's standard error.
func (c *Client) Stderr() string {
	if stdio, ok := c.conn.(*transport.Stdio); ok {
		return stdio.Stderr()
	}
	return ""
}

// Close fails the calls in flight, ends the session or process, and waits for
// the client's goroutines, OnRequest's aside. Every call of it waits for that.
func (c *Client) Close() {
	c.once.Do(func() {
		c.end(transport.Lost(true, ErrClosed))
		c.posts.Close(postGrace)
		c.stop()
		if c.conn != nil {
			c.conn.Close()
		}
		c.posts.Close(postGrace)
	})
}

// end marks the client done. Unless the session merely expired, it fails what
// is in flight.
func (c *Client) end(cause *Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = cause
		close(c.done)
	}
	if cause.Kind == KindExpired {
		return
	}
	for id, call := range c.pending {
		delete(c.pending, id)
		call.settle(nil, transport.Lost(!call.out.Withdraw(), cause.Err))
		call.out.Interrupt()
	}
	for _, cancel := range c.serving {
		cancel()
	}
}

// refusal is the error for a message that comes after the end. It needs mu.
func (c *Client) refusal() *Error {
	switch {
	case c.err == nil:
		return nil
	case c.err.Kind == KindExpired:
		own := *c.err
		return &own
	}
	return transport.Lost(false, c.err.Err)
}

// post sends a message in the background, if it can.
func (c *Client) post(out *transport.Outgoing) {
	c.posts.Go(func() { c.sendUnawaited(out) })
}

// sendUnawaited sends a message whose failure nobody can act on.
func (c *Client) sendUnawaited(out *transport.Outgoing) {
	ctx, cancel := context.WithTimeout(c.life, postTimeout)
	defer cancel()
	select {
	case <-c.connected:
	case <-ctx.Done():
		return
	}
	if err := c.transmit(ctx, out); err != nil {
		c.cfg.Logger.Debug("a message to the server was lost", "method", out.Method, "kind", err.Kind, "status", err.Status)
	}
}

// NewHTTPTransport returns a transport tuned for many calls to few hosts. It
// takes its proxy from the environment.
func NewHTTPTransport() *http.Transport { return transport.NewHTTPTransport() }
