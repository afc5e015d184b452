package transport

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// A Kind is a class of failure.
type Kind string

// The kinds of failure.
const (
	// KindRPC is the server's own error. Err is a *jsonrpc.Error.
	KindRPC Kind = "rpc"
	// KindHTTP is an HTTP error status, or a reply that is not JSON-RPC.
	KindHTTP Kind = "http"
	// KindUnreachable means that the request was provably never sent.
	KindUnreachable Kind = "unreachable"
	// KindExpired means that the server rejected the session, and ran nothing.
	KindExpired Kind = "expired"
	// KindBroken means that the request was sent and its answer was lost.
	KindBroken Kind = "broken"
	// KindTooLarge means that the answer passed the limit on size or depth.
	KindTooLarge Kind = "too_large"
	// KindCanceled means that the context ended. Err is its cause.
	KindCanceled Kind = "canceled"
	// KindVersion means that no protocol version suits both sides.
	KindVersion Kind = "version"
)

// An Error is a failure to get an answer from a server.
type Error struct {
	Kind Kind
	// Sent reports that the server may have run the request.
	Sent bool
	// Status is the HTTP status, or 0.
	Status int
	// RetryAfter is how long the server asked us to wait, or 0.
	RetryAfter time.Duration
	Err        error
	// Diagnosis, if not empty, says what the server sent that could not be taken for
	// the answer. Waiting longer would not have helped.
	Diagnosis string
}

func (e *Error) Error() string {
	if e.Err == nil {
		return string(e.Kind)
	}
	if rpc, ok := e.Err.(*jsonrpc.Error); ok { //nolint:errorlint // only the server's own, unwrapped
		if len(rpc.Data) == 0 {
			return fmt.Sprintf("%s (code %d)", rpc.Message, rpc.Code)
		}
		return fmt.Sprintf("%s (code %d, data: %s)", rpc.Message, rpc.Code, rpc.Data)
	}
	if e.Diagnosis != "" {
		return e.Err.Error() + ": " + e.Diagnosis
	}
	return e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) diagnosed(diagnosis string) *Error {
	e.Diagnosis = diagnosis
	return e
}

// Lost is the failure of a request whose connection gave way.
func Lost(sent bool, cause error) *Error {
	if sent {
		return &Error{Kind: KindBroken, Sent: true, Err: cause}
	}
	return &Error{Kind: KindUnreachable, Err: cause}
}

// Canceled is the failure of a request whose context ended.
func Canceled(ctx context.Context, sent bool) *Error {
	return &Error{Kind: KindCanceled, Sent: sent, Err: context.Cause(ctx)}
}

var (
	// ErrClosed is the cause of failures that Close brought about.
	ErrClosed = errors.New("the connection was closed")
	// ErrSilent is the cause when a connection or a stream is given up for its silence.
	ErrSilent = errors.New("the connection has gone silent")
	// ErrOtherOrigin is in the chain when a server points to another origin.
	ErrOtherOrigin = errors.New("requests go only to the server's own origin")
)

// An ExitError reports that a server's process ended.
type ExitError struct {
	// Code is the exit code, or -1 if there is none, as after a signal.
	Code int
	// Stderr is the redacted tail of what the process wrote there.
	Stderr string
	// Err is what waiting for the process returned. It is nil for code 0.
	Err error
}

func (e *ExitError) Error() string {
	msg := fmt.Sprintf("the server exited with code %d", e.Code)
	if e.Code < 0 && e.Err != nil {
		msg = fmt.Sprintf("the server ended (%v)", e.Err)
	}
	return msg + StderrNote(e.Stderr)
}

func (e *ExitError) Unwrap() error { return e.Err }

// A StderrError is a failure of a process that had not exited, with the redacted
// tail of its standard error.
type StderrError struct {
	Err    error
	Stderr string
}

func (e *StderrError) Error() string { return e.Err.Error() + StderrNote(e.Stderr) }
func (e *StderrError) Unwrap() error { return e.Err }

// StderrNote words a stderr tail for the end of an error message. Characters
// that could drive a terminal are escaped.
func StderrNote(tail string) string {
	if tail = strings.TrimSpace(tail); tail == "" {
		return ""
	}
	var b strings.Builder
	b.WriteString("; its stderr ends: ")
	for _, r := range strings.ReplaceAll(tail, "\r\n", "\n") {
		if r == '\n' || r == '\t' || strconv.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

const (
	excerptBytes = 300
	// redactMargin is how far past a cut text is redacted, so that a secret which
	// straddles the cut is still recognised.
	redactMargin = 8 << 10
)

// excerpt redacts, clips and quotes a server's text.
func (o *Options) excerpt(text []byte) string {
	s := strings.TrimSpace(o.Redact(string(text[:min(len(text), excerptBytes+redactMargin)])))
	if len(s) > excerptBytes {
		return strconv.Quote(strings.ToValidUTF8(s[:excerptBytes], "")) + "..."
	}
	return strconv.Quote(s)
}
