package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
)

// A requestTrace follows a request through net/http, to tell afterwards whether
// it can have reached the server.
type requestTrace struct {
	closeIdle bool // see Outgoing.Fresh

	trace httptrace.ClientTrace
	stage atomic.Int32
	keyed atomic.Bool
}

const (
	stageUnknown   int32 = iota // the RoundTripper may not be net/http's
	stageDialing                // no connection yet, so nothing is written
	stageDiscarded              // the connection was closed unused
	stageConnected              // anything may be written
	stageAnswered
)

// watch starts over at each attempt. net/http makes a second one only when the
// first was not processed, and an authorizing RoundTripper only after a refusal.
func (t *requestTrace) watch(ctx context.Context) context.Context {
	t.trace = httptrace.ClientTrace{
		GetConn:              func(string) { t.stage.Store(stageDialing) },
		GotConn:              t.gotConn,
		GotFirstResponseByte: func() { t.stage.Store(stageAnswered) },
		WroteHeaderField: func(key string, _ []string) {
			if key == "Idempotency-Key" || key == "X-Idempotency-Key" {
				t.keyed.Store(true)
			}
		},
	}
	return httptrace.WithClientTrace(ctx, &t.trace)
}

// gotConn closes an idle HTTP/1 connection that is not to be trusted. The request
// then takes the next, and in the end dials. Unlike CloseIdleConnections, this
// spares other hosts, and works through any RoundTripper that wraps net/http's.
func (t *requestTrace) gotConn(info httptrace.GotConnInfo) {
	if t.closeIdle && info.WasIdle {
		if secure, ok := info.Conn.(*tls.Conn); !ok || secure.ConnectionState().NegotiatedProtocol != "h2" {
			t.stage.Store(stageDiscarded)
			_ = info.Conn.Close()
			return
		}
	}
	t.stage.Store(stageConnected)
}

// replayIsUnsafe covers the exception: given one of the headers above, which a
// configuration may add, net/http repeats a POST that may have run.
func (t *requestTrace) replayIsUnsafe() bool {
	return t.keyed.Load() && t.stage.Load() == stageConnected
}

func (t *requestTrace) maybeSent(err error) bool {
	if RefusedLocally(err) {
		return false
	}
	switch t.stage.Load() {
	case stageDialing, stageDiscarded:
		return false
	case stageUnknown:
		op, ok := errors.AsType[*net.OpError](err)
		return !ok || op.Op != "dial"
	}
	return !closedWhileIdle(err)
}

// closedWhileIdle knows an error that net/http does not export. It means that
// the server's close arrived before the request was begun.
func closedWhileIdle(err error) bool {
	return strings.HasSuffix(err.Error(), "http: server closed idle connection")
}

// IsHangUp reports whether err says that the peer closed the connection.
func IsHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || closedWhileIdle(err)
}

// RefusedLocally reports whether err says that a RoundTripper declined to send.
func RefusedLocally(err error) bool {
	var refusal interface{ NotSent() bool }
	return errors.As(err, &refusal) && refusal.NotSent()
}
