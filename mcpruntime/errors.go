package mcpruntime

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/redact"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// The kinds of failure, for errors.Is on Result.Err and on the errors of other
// requests. A JSON-RPC error also unwraps to go-sdk's *jsonrpc.Error, and a
// missing program to exec.ErrNotFound.
var (
	// ErrNotFound means that there is no such tool or server, or it is filtered out.
	ErrNotFound = errkind.ErrNotFound
	// ErrInvalidArguments means bad JSON or a breach of the tool's schema. Nothing was sent.
	ErrInvalidArguments = errkind.ErrInvalidArguments
	// ErrDenied means that the call was refused. See [DeniedError].
	ErrDenied = errkind.ErrDenied
	// ErrTool means that the tool ran and reported an error.
	ErrTool = errkind.ErrTool
	// ErrServer means that the server answered with a JSON-RPC or HTTP error.
	ErrServer = errkind.ErrServer
	// ErrUnavailable means that the server, or its authorization server, could
	// not be reached. The call did not run.
	ErrUnavailable = errkind.ErrUnavailable
	// ErrLoginRequired means that only a login can help. See [Session.Login].
	ErrLoginRequired = errkind.ErrLoginRequired
	// ErrTimeout means no answer in time. The call was cancelled. See [TimeoutError].
	ErrTimeout = errkind.ErrTimeout
	// ErrOutcomeUnknown means that the connection broke after the call was
	// sent. It may have run, so it is not sent again.
	ErrOutcomeUnknown = errkind.ErrOutcomeUnknown
	// ErrTooLarge means that the reply was over a limit of [Limits].
	ErrTooLarge = errkind.ErrTooLarge
	// ErrPaused means that the call has not ended: it waits for [Session.Resume].
	// See [Call.Pause].
	ErrPaused = errkind.ErrPaused
	// ErrIncomplete means that the model's reply was cut off or refused, so the
	// call did not run. See [Call.Incomplete].
	ErrIncomplete = errors.New("incomplete call")
	// ErrStopped means that the turn stopped before the call had an outcome. It
	// wraps the cause, and Result.MayHaveRun says whether the call had begun.
	ErrStopped = errors.New("stopped")
)

// ErrClosed is returned by a closed Session or Manager.
var ErrClosed = errkind.ErrClosed

var errorKinds = [...]struct {
	err  error
	name string
}{
	{ErrStopped, "stopped"}, {ErrIncomplete, "incomplete"}, // The first may wrap any other.
	{ErrNotFound, "not_found"}, {ErrInvalidArguments, "invalid_arguments"}, {ErrDenied, "denied"},
	{ErrTool, "tool_error"}, {ErrServer, "server_error"}, {ErrLoginRequired, "login_required"},
	{ErrUnavailable, "unavailable"}, {ErrTimeout, "timeout"}, {ErrOutcomeUnknown, "outcome_unknown"},
	{ErrTooLarge, "too_large"}, {ErrPaused, "paused"},
}

// ErrorKind returns a short, stable name for the kind of a failure: not_found,
// invalid_arguments, denied, tool_error, server_error, login_required,
// unavailable, timeout, outcome_unknown, too_large, paused, incomplete or stopped.
// It returns "" for nil, and "other" for any other error.
func ErrorKind(err error) string {
	if err == nil {
		return ""
	}
	for _, kind := range errorKinds {
		if errors.Is(err, kind.err) {
			return kind.name
		}
	}
	return "other"
}

// withKind makes an ErrTool of a failure that host code reports in its own terms.
func withKind(err error) error {
	if ErrorKind(err) == "other" {
		return errkind.Errorf(ErrTool, "%w", err)
	}
	return err
}

// publicError adds this package's error types to the chain of an error from the pool.
func publicError(err error) error {
	if err == nil {
		return nil
	}
	chain := []error{err}
	if timeout, ok := errors.AsType[*pool.TimeoutError](err); ok {
		chain = append(chain, new(TimeoutError(*timeout)))
	}
	if exit, ok := errors.AsType[*client.ExitError](err); ok {
		chain = append(chain, &ExitError{Code: exit.Code, Stderr: exit.Stderr})
	}
	if failed, ok := errors.AsType[*client.Error](err); ok && failed.Status != 0 {
		chain = append(chain, &HTTPError{StatusCode: failed.Status, RetryAfter: failed.RetryAfter})
	}
	if len(chain) == 1 {
		return err
	}
	return redact.Error(err.Error(), chain...)
}

// Denial says who or what refused a call.
type Denial string

// The denials.
const (
	DeniedByPolicy      Denial = "policy"         // approval was needed, and policy forbids asking
	DeniedByRule        Denial = "rule"           // a Guard refused
	DeniedByHook        Denial = "hook"           // a Hook or the permission hook refused
	DeniedByReviewer    Denial = "reviewer"       // the automatic reviewer refused
	DeniedReviewTimeout Denial = "review_timeout" // the automatic reviewer took too long
	DeniedReviewFailed  Denial = "review_failed"  // asking failed
	DeniedDeclined      Denial = "declined"       // the person said no
	DeniedCancelled     Denial = "cancelled"      // the question was dismissed
	DeniedNobodyToAsk   Denial = "nobody_to_ask"  // approval was needed, and nobody answered
	DeniedChanged       Denial = "changed"        // the tool, or its server's address, changed while the call was paused
)

// DeniedError is a refused call. It matches [ErrDenied].
type DeniedError struct {
	Denial Denial
	// Reason is what the refuser said, if anything.
	Reason string
	// Ruling is the rule that denied the call, or that asked for the approval which
	// it did not get. It is zero if none did.
	Ruling Ruling
}

func (e *DeniedError) Error() string {
	message := "the call was denied"
	switch e.Denial {
	case DeniedByRule:
		return cmp.Or(e.Ruling.String(), message)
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
	case DeniedChanged:
		message = "the tool or its server's address changed while the call was paused, so the call did not go on"
	case DeniedNobodyToAsk:
		message = "the call needs approval, and there is nobody to ask"
	}
	if e.Reason != "" {
		message += ": " + e.Reason
	}
	if e.Ruling.Decision != "" {
		message += " (" + e.Ruling.String() + ")"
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

func (e *TimeoutError) Error() string { return (*pool.TimeoutError)(e).Error() }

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
