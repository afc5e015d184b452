package mcpruntime

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// The kinds of failure, for errors.Is on Result.Err and on the errors of other
// requests. A JSON-RPC error also unwraps to go-sdk's *jsonrpc.Error, and a
// missing program to exec.ErrNotFound.
var (
	// ErrNotFound means that there is no such tool or server, or it is filtered out.
	ErrNotFound = errors.New("not found")
	// ErrInvalidArguments means bad JSON or a breach of the tool's schema. Nothing was sent.
	ErrInvalidArguments = errors.New("invalid arguments")
	// ErrDenied means that the call was refused. See [DeniedError].
	ErrDenied = errors.New("denied")
	// ErrTool means that the tool ran and reported an error.
	ErrTool = errors.New("the tool reported an error")
	// ErrServer means that the server answered with a JSON-RPC or HTTP error.
	ErrServer = errors.New("server error")
	// ErrUnavailable means that the server, or its authorization server, could
	// not be reached. The call did not run.
	ErrUnavailable = errors.New("unavailable")
	// ErrLoginRequired means that only a login can help. See [Session.Login].
	ErrLoginRequired = errors.New("login required")
	// ErrTimeout means no answer in time. The call was cancelled. See [TimeoutError].
	ErrTimeout = errors.New("timeout")
	// ErrOutcomeUnknown means that the connection broke after the call was
	// sent. It may have run, so it is not sent again.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrTooLarge means that the reply was over a limit of [Limits].
	ErrTooLarge = errors.New("too large")
)

// ErrClosed is returned by a closed Session or Manager.
var ErrClosed = errors.New("mcpruntime: closed")

// ErrorKind returns a short, stable name for the kind of a failure: not_found,
// invalid_arguments, denied, tool_error, server_error, login_required,
// unavailable, timeout, outcome_unknown or too_large. It returns "" for nil, and
// "other" for any other error.
func ErrorKind(err error) string {
	if err == nil {
		return ""
	}
	for _, kind := range [...]struct {
		err  error
		name string
	}{
		{ErrNotFound, "not_found"}, {ErrInvalidArguments, "invalid_arguments"}, {ErrDenied, "denied"},
		{ErrTool, "tool_error"}, {ErrServer, "server_error"}, {ErrLoginRequired, "login_required"},
		{ErrUnavailable, "unavailable"}, {ErrTimeout, "timeout"}, {ErrOutcomeUnknown, "outcome_unknown"},
		{ErrTooLarge, "too_large"},
	} {
		if errors.Is(err, kind.err) {
			return kind.name
		}
	}
	return "other"
}

// kindError is a message of one of the sentinel kinds, with an optional cause.
type kindError struct {
	kind    error
	message string
	cause   error
}

// failf formats an error of the given kind. A %w verb keeps its cause.
func failf(kind error, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	return &kindError{kind: kind, message: err.Error(), cause: errors.Unwrap(err)}
}

func (e *kindError) Error() string        { return e.message }
func (e *kindError) Is(target error) bool { return target == e.kind }
func (e *kindError) Unwrap() error        { return e.cause }

// Denial says who or what refused a call.
type Denial string

// The denials.
const (
	DeniedByPolicy      Denial = "policy"         // approval was needed, and policy forbids asking
	DeniedByHook        Denial = "hook"           // a Hook or the permission hook refused
	DeniedByReviewer    Denial = "reviewer"       // the automatic reviewer refused
	DeniedReviewTimeout Denial = "review_timeout" // the automatic reviewer took too long
	DeniedReviewFailed  Denial = "review_failed"  // asking failed
	DeniedDeclined      Denial = "declined"       // the person said no
	DeniedCancelled     Denial = "cancelled"      // the question was dismissed
	DeniedNobodyToAsk   Denial = "nobody_to_ask"  // approval was needed, and nobody answered
)

// DeniedError is a refused call. It matches [ErrDenied].
type DeniedError struct {
	Denial Denial
	// Reason is what the refuser said, if anything.
	Reason string
}

func (e *DeniedError) Error() string {
	message := "the call was denied"
	switch e.Denial {
	case DeniedByPolicy:
		message = "the call needs approval, and policy does not allow asking for it"
	case DeniedByHook:
		message = "the host refused the call"
	case DeniedByReviewer:
		message = "the automatic reviewer denied the call"
	case DeniedReviewTimeout:
		message = "the automatic review of the call timed out"
	case DeniedReviewFailed:
		message = "the call needs approval, and asking for it failed"
	case DeniedDeclined:
		message = "the user declined the call"
	case DeniedCancelled:
		message = "the request for approval was cancelled without a decision"
	case DeniedNobodyToAsk:
		message = "the call needs approval, and there is nobody to ask"
	}
	if e.Reason != "" {
		message += ": " + e.Reason
	}
	return message
}

// Is matches ErrDenied.
func (e *DeniedError) Is(target error) bool { return target == ErrDenied }

// TimeoutError is a start-up or a call that ran out of time. It matches
// [ErrTimeout]; a call that fails because its server did not start in time is
// [ErrUnavailable] as well.
type TimeoutError struct {
	// Setting is the field of [Server] to raise: StartupTimeout, CallTimeout or
	// MaxCallDuration.
	Setting string
	// After is that setting's value.
	After time.Duration
}

func (e *TimeoutError) Error() string {
	switch e.Setting {
	case "StartupTimeout":
		return fmt.Sprintf("not ready after %v; raise StartupTimeout (startup_timeout_sec in a config file)", e.After)
	case "CallTimeout":
		return fmt.Sprintf("no answer or progress for %v; raise CallTimeout (tool_timeout_sec in a config file)", e.After)
	case "MaxCallDuration": // By default it grows with CallTimeout.
		return fmt.Sprintf("still running after %v; raise MaxCallDuration (in a config file, set tool_timeout_sec above that)", e.After)
	}
	return fmt.Sprintf("still running after %v; raise %s", e.After, e.Setting)
}

// Is matches ErrTimeout.
func (e *TimeoutError) Is(target error) bool { return target == ErrTimeout }

// ExitError is the end of a server's process.
type ExitError struct {
	// Code is the exit code, or -1 if a signal ended the process.
	Code int
	// Stderr is the tail of its standard error, with configured secrets masked.
	Stderr string
}

func (e *ExitError) Error() string {
	message := fmt.Sprintf("the process exited with code %d", e.Code)
	if e.Code < 0 {
		message = "the process was ended by a signal"
	}
	return message + transport.StderrNote(e.Stderr)
}

// HTTPError is the HTTP status behind a failure.
type HTTPError struct {
	StatusCode int
	// RetryAfter is how long the server asked us to wait, or zero.
	RetryAfter time.Duration
}

func (e *HTTPError) Error() string { return fmt.Sprintf("HTTP status %d", e.StatusCode) }

// RequiredError says that required servers did not start.
type RequiredError struct {
	// Servers holds the status of each, by name.
	Servers []ServerStatus
}

func (e *RequiredError) Error() string {
	var b strings.Builder
	b.WriteString("required servers did not start:")
	for _, s := range e.Servers {
		fmt.Fprintf(&b, "\n  %v", s.Err)
	}
	return b.String()
}

// Unwrap returns each server's error.
func (e *RequiredError) Unwrap() []error {
	errs := make([]error, len(e.Servers))
	for i, s := range e.Servers {
		errs[i] = s.Err
	}
	return errs
}
