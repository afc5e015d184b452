// Package transport carries JSON-RPC messages to and from one MCP server, over
// a child process's pipes, streamable HTTP, the old HTTP+SSE transport or a
// host's own [mcp.Transport].
//
// It stands in for go-sdk's client transports, which end a whole session on
// one stray line or one HTTP status. Here a fault costs the message it hit,
// results stay the bytes that the server sent, and every failure says whether
// the server may have run the request.
package transport

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Default limits.
const (
	DefaultMaxMessageBytes = 64 << 20
	DefaultMaxDepth        = 1000
	DefaultStderrTailBytes = 8 << 10
)

// A Conn is one connection to a server. It is safe for concurrent use.
type Conn interface {
	// Send sends a message. For a notification or a response it returns once the
	// message is written. For a request it may return at any time up to the
	// answer's arrival at the Handler, and nil means that an answer, a fault or
	// the connection's end will reach the Handler.
	Send(ctx context.Context, out *Outgoing) *Error
	// Close ends the connection and waits a bounded time for its goroutines. A Send
	// that waits on an HTTP response is ended by its context or by Interrupt.
	Close()
}

// A Handler takes what arrives on a Conn. Its methods must not block.
type Handler interface {
	// Receive takes one message, and owns its bytes. via is the request on whose
	// HTTP response the message arrived, or nil.
	Receive(msg Message, via *Outgoing)
	// Ended reports that the connection takes no more requests. Those in flight
	// can still be answered only if the Kind is KindExpired.
	Ended(err *Error)
	// Misframed says what is wrong with output that looks meant as a message, and
	// quotes it.
	Misframed(diagnosis, excerpt string)
	// Stream reports on the stream that brings a legacy server's own messages.
	Stream(StreamEvent)
}

// A StreamEvent is something that befell the stream of a legacy HTTP session.
type StreamEvent int

const (
	// StreamRefused means a status that may say that the session is gone, or only
	// that the server has no such stream.
	StreamRefused StreamEvent = iota
	// StreamSilent means that an HTTP+SSE stream has long brought nothing.
	StreamSilent
	// StreamReopened means that notifications may have been lost.
	StreamReopened
)

// Options are the settings that every transport shares.
type Options struct {
	Handler Handler
	// Logger takes stray output. It must not be nil.
	Logger *slog.Logger
	// Redact removes secrets from a server's text. Nil removes nothing.
	Redact func(string) string
	// Tap may be nil.
	Tap Tap
	// Zero means the default of the same name.
	MaxMessageBytes, MaxDepth, StderrTailBytes int
	// NoCookies leaves cookies to the RoundTripper.
	NoCookies bool
}

func (o Options) withDefaults() Options {
	o.MaxMessageBytes = cmp.Or(max(o.MaxMessageBytes, 0), DefaultMaxMessageBytes)
	o.MaxDepth = min(cmp.Or(max(o.MaxDepth, 0), DefaultMaxDepth), rawjson.MaxDepth)
	o.StderrTailBytes = cmp.Or(max(o.StderrTailBytes, 0), DefaultStderrTailBytes)
	if o.Redact == nil {
		o.Redact = func(s string) string { return s }
	}
	return o
}

// An Outgoing is one message on its way to the server. It is sent once.
type Outgoing struct {
	// Data is the encoded message: one line, with its newline.
	Data []byte
	// ID is a request's id, and 0 for any other message.
	ID int64
	// Method is empty for a response.
	Method string
	// Modern is the protocol version in the message's _meta, if it has one.
	Modern string
	// Name and Header become Mcp-Name and Mcp-Param-* on modern HTTP.
	Name   string
	Header http.Header
	// Tag is the sender's own mark.
	Tag any
	// Fresh keeps an HTTP request off the pool's idle connections, and closes them.
	Fresh bool
	// Lasting marks a request whose response stays open for notifications. It fails
	// with ErrSilent when that has long brought nothing.
	Lasting bool
	// Polled, if not nil, is called when a server that is being polled for the
	// answer says to come back later.
	Polled func()

	state     atomic.Int32
	interrupt atomic.Pointer[context.CancelFunc]
	written   chan struct{} // closed once a pipe has taken all of Data; may be nil
	pipe      atomic.Pointer[pipeWriter]
	end       int64 // the offset of Data's end in the pipe; set before pipe
}

const (
	stateQueued int32 = iota
	stateStarted
	stateWithdrawn
)

// Withdraw stops the message from being sent if it is not too late. It reports
// whether the server is sure never to see it.
func (o *Outgoing) Withdraw() bool {
	if o.state.CompareAndSwap(stateQueued, stateWithdrawn) || o.state.Load() == stateWithdrawn {
		return true
	}
	pipe := o.pipe.Load()
	return pipe != nil && pipe.neverRead(o.end)
}

// Interrupt ends a Send that is still waiting on the request's HTTP response.
func (o *Outgoing) Interrupt() {
	if cancel := o.interrupt.Load(); cancel != nil {
		(*cancel)()
	}
}

// start claims the message for sending, unless it was withdrawn.
func (o *Outgoing) start() bool { return o.state.CompareAndSwap(stateQueued, stateStarted) }
