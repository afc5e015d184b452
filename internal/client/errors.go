package client

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/transport"
)

type (
	// Error is every failure of Dial, Call and Listen.
	Error = transport.Error
	// Kind is a class of failure.
	Kind = transport.Kind
	// ExitError is in the chain whenever a process's exit caused a failure.
	ExitError = transport.ExitError
	// StderrError is in the chain of any other failure that quotes a process's stderr.
	StderrError = transport.StderrError
)

// The kinds of failure, as package transport describes them.
const (
	KindRPC         = transport.KindRPC
	KindHTTP        = transport.KindHTTP
	KindUnreachable = transport.KindUnreachable
	KindExpired     = transport.KindExpired
	KindBroken      = transport.KindBroken
	KindTooLarge    = transport.KindTooLarge
	KindCanceled    = transport.KindCanceled
	KindVersion     = transport.KindVersion
)

// ErrClosed is in the chain when Close caused a failure.
var ErrClosed = transport.ErrClosed

// ErrSilent is in the chain when a connection or a stream was given up for its silence.
var ErrSilent = transport.ErrSilent

// IsTransient reports whether a request that failed with err may succeed if it
// is made again on the same client, and how long the server asked us to wait.
// It does not say that repeating it is safe: see Error.Sent.
func IsTransient(err error) (retryAfter time.Duration, ok bool) {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return 0, false
	}
	switch e.Kind {
	case KindHTTP, KindRPC:
		return e.RetryAfter, transport.IsTransientStatus(e.Status)
	case KindBroken:
		return 0, !hasExited(e) && !errors.Is(e, ErrClosed)
	case KindUnreachable:
		return 0, isNetworkTrouble(e)
	}
	return 0, false
}

func isNetworkTrouble(err error) bool {
	if transport.RefusedLocally(err) || hasExited(err) {
		return false
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert
	}
	return transport.IsHangUp(err)
}

func hasExited(err error) bool {
	_, ok := errors.AsType[*ExitError](err)
	return ok
}

// rpcError returns the server's own error, if err is one.
func rpcError(err *Error) *jsonrpc.Error {
	if err == nil || err.Kind != KindRPC {
		return nil
	}
	rpc, _ := errors.AsType[*jsonrpc.Error](err.Err)
	return rpc
}

func isUnknownMethod(err *Error) bool {
	rpc := rpcError(err)
	return rpc != nil && rpc.Code == jsonrpc.CodeMethodNotFound
}

// isDenied reports a refusal of the credentials: by the server, or by a RoundTripper
// that has none to send.
func isDenied(err *Error) bool {
	return err.Status == http.StatusUnauthorized || err.Status == http.StatusForbidden || transport.RefusedLocally(err)
}

// serverText returns the start of what a server said in refusing, with its data.
func serverText(err *Error) string {
	const limit = 4 << 10
	if rpc := rpcError(err); rpc != nil {
		return rpc.Message[:min(len(rpc.Message), limit)] + " " + string(rpc.Data[:min(len(rpc.Data), limit)])
	}
	return err.Error()
}

// orNil keeps a nil *Error from becoming an error that is not nil.
func orNil(err *Error) error {
	if err == nil {
		return nil
	}
	return err
}
