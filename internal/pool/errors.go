package pool

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/redact"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/transport"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// Every error that the pool gives its users has a kind of package errkind, names
// its server, and has its secrets masked. The client's errors stay in its chain.

// maxErrorBytes bounds a server's words in an error message.
const maxErrorBytes = 16 << 10

// TimeoutError is a start-up or a request that ran out of time.
type TimeoutError struct {
	// Setting names the field of Spec that was exceeded, and After is its value.
	Setting string
	After   time.Duration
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

// Is matches errkind.ErrTimeout.
func (e *TimeoutError) Is(target error) bool { return target == errkind.ErrTimeout }

// Timeout tells the client that the request was not cancelled by choice.
func (e *TimeoutError) Timeout() bool { return true }

// diagnosed returns a timeout as it is, unless the server did answer the request
// that failed with err. Then it names the cause, in place of advice to wait longer.
func diagnosed(timeout *TimeoutError, err error) error {
	failed, ok := errors.AsType[*client.Error](err)
	if !ok || failed.Diagnosis == "" {
		return timeout
	}
	cause := redact.Error(fmt.Sprintf("no usable answer within %v: %s", timeout.After, failed.Diagnosis), timeout)
	if quoting, ok := errors.AsType[*client.StderrError](err); ok {
		return &client.StderrError{Err: cause, Stderr: quoting.Stderr}
	}
	return cause
}

// RequestError is a request that failed, or whose context ended.
type RequestError struct {
	Err error
	// MayHaveRun is false only when the server certainly did not run it.
	MayHaveRun bool
}

func (e *RequestError) Error() string { return e.Err.Error() }
func (e *RequestError) Unwrap() error { return e.Err }

func cancelledError(server string) error {
	return errkind.Errorf(errkind.ErrUnavailable, "server %q: its start-up was cancelled", server)
}

func hasDiagnosis(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && e.Diagnosis != ""
}

// wentUnanswered reports whether a request had been sent when it was given up.
func wentUnanswered(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && e.Kind == client.KindCanceled && e.Sent
}

func kindOf(err error) (kind client.Kind) {
	if e, ok := errors.AsType[*client.Error](err); ok {
		kind = e.Kind
	}
	return kind
}

// rpcCode returns the code of the server's JSON-RPC error, or zero.
func rpcCode(err error) int64 {
	if e, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return e.Code
	}
	return 0
}

// mayHaveRun is false only when the client proves that a request did not run.
func mayHaveRun(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return !ok || e.Sent
}

func needsLogin(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return errors.Is(err, oauth.ErrLoginRequired) || ok && e.Status == http.StatusUnauthorized
}

// suggestsOtherVersion reports whether a modern HTTP server refused a request
// as one would that has been replaced by a server of another version.
func suggestsOtherVersion(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	if !ok || e.Status != http.StatusBadRequest || e.Sent {
		return false
	}
	code := rpcCode(err)
	return code != mcp.CodeHeaderMismatch && code != mcp.CodeMissingRequiredClientCapabilities
}

// explainer words one server's failures.
type explainer struct {
	server    string
	secrets   *redact.Set
	maxBytes  int
	usesOAuth bool
	overHTTP  bool
}

// masked returns a client's error with its secrets masked and its length bounded.
func (x *explainer) masked(err error) error {
	if err == nil {
		return errors.New("the connection closed")
	}
	return redact.Error(termtext.Clip(x.secrets.Text(err.Error()), x.maxBytes), err)
}

func (x *explainer) startFailure(err error) error {
	if needsLogin(err) {
		return x.loginFailure(err)
	}
	if timeout, ok := errors.AsType[*TimeoutError](err); ok && hasDiagnosis(err) {
		err = diagnosed(timeout, err)
	} else if ok && x.overHTTP && wentUnanswered(err) {
		err = redact.Error(fmt.Sprintf("not ready after %v: %s", timeout.After, transport.UnansweredStart), err)
	}
	return errkind.Errorf(errkind.ErrUnavailable, "server %q did not start: %w", x.server, x.masked(err))
}

func (x *explainer) lost(err error) error {
	return errkind.Errorf(errkind.ErrUnavailable, "server %q stopped: %w", x.server, x.masked(err))
}

func (x *explainer) loginFailure(err error) error {
	if !x.usesOAuth {
		return errkind.Errorf(errkind.ErrLoginRequired, "server %q wants credentials and refused what it was sent; check its token or headers: %w", x.server, x.masked(err))
	}
	why := err
	if e, ok := errors.AsType[*oauth.Error](err); ok {
		why = e.Err // Without the server's name and the step, which would only repeat.
	}
	reason := strings.TrimPrefix(x.masked(why).Error(), oauth.ErrLoginRequired.Error()+": ")
	message := fmt.Sprintf("server %q needs a login from the user (%s)", x.server, reason)
	return &errkind.Error{Kind: errkind.ErrLoginRequired, Message: message, Cause: x.masked(err)}
}

// requestFailure gives a failed request its kind. Acts says that the request
// may change something, so that a lost reply leaves its outcome unknown.
func (x *explainer) requestFailure(err error, acts bool) error {
	if timeout, ok := errors.AsType[*TimeoutError](err); ok {
		return errkind.Errorf(errkind.ErrTimeout, "the request to server %q was cancelled: %w", x.server, diagnosed(timeout, err))
	}
	switch kind, cause := kindOf(err), x.masked(err); {
	case needsLogin(err):
		return x.loginFailure(err)
	case kind == client.KindTooLarge:
		return errkind.Errorf(errkind.ErrTooLarge, "the reply of server %q was too large, so ask for less: %w", x.server, cause)
	case kind == client.KindRPC || kind == client.KindHTTP:
		return errkind.Errorf(errkind.ErrServer, "server %q answered with an error: %w", x.server, cause)
	case acts && mayHaveRun(err):
		return errkind.Errorf(errkind.ErrOutcomeUnknown, "the connection to server %q broke after the call was sent, so it may or may not have run; check before trying again: %w", x.server, cause)
	default:
		return errkind.Errorf(errkind.ErrUnavailable, "server %q could not be reached: %w", x.server, cause)
	}
}

// misbehaved reports a server that broke the protocol.
func (x *explainer) misbehaved(format string, args ...any) error {
	return errkind.Errorf(errkind.ErrServer, "server %q %s", x.server, x.secrets.Text(fmt.Sprintf(format, args...)))
}

// withoutStderr takes a process's stderr out of an error.
func (x *explainer) withoutStderr(err error) error {
	var cause error
	if exit, ok := errors.AsType[*client.ExitError](err); ok {
		cause = &client.ExitError{Code: exit.Code, Err: exit.Err}
	} else if quoting, ok := errors.AsType[*client.StderrError](err); ok {
		cause = quoting.Err
	} else {
		return err
	}
	kind := errkind.ErrUnavailable
	if errors.Is(err, errkind.ErrOutcomeUnknown) {
		kind = errkind.ErrOutcomeUnknown
	}
	return errkind.Errorf(kind, "server %q failed (%v): %w", x.server, kind, cause)
}
