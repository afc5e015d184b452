package mcpruntime

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// maxErrorBytes bounds a server's words in an error message.
const maxErrorBytes = 16 << 10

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

// costsNoAttempt reports whether a failed start is cured elsewhere, by a login
// or a free slot, and must then work at once.
func costsNoAttempt(err error) bool {
	return needsLogin(err) || errors.Is(err, oauth.ErrUnavailable) || errors.Is(err, errNoSlot)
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

// explained is a client's error with its secrets masked, and with this
// package's typed errors added to its chain.
type explained struct {
	message string
	causes  []error
}

func (e *explained) Error() string   { return e.message }
func (e *explained) Unwrap() []error { return e.causes }

func (c *conn) explain(err error) error {
	if err == nil {
		return errors.New("the connection closed")
	}
	e := &explained{message: termtext.Clip(c.secret.mask(err.Error()), maxErrorBytes+c.m.limits.StderrBytes), causes: []error{err}}
	if exit, ok := errors.AsType[*client.ExitError](err); ok {
		e.causes = append(e.causes, &ExitError{Code: exit.Code, Stderr: exit.Stderr})
	}
	if ce, ok := errors.AsType[*client.Error](err); ok && ce.Status != 0 {
		e.causes = append(e.causes, &HTTPError{StatusCode: ce.Status, RetryAfter: ce.RetryAfter})
	}
	return e
}

// startFailure words a failed attempt to connect.
func (c *conn) startFailure(err error) error {
	if needsLogin(err) {
		return c.loginFailure(err)
	}
	return failf(ErrUnavailable, "server %q did not start: %w", c.spec.Load().Name, c.explain(err))
}

func (c *conn) loginFailure(err error) error {
	server := c.spec.Load()
	if c.auth == nil {
		return failf(ErrLoginRequired, "server %q wants credentials and refused what it was sent; check its token or headers: %w", server.Name, c.explain(err))
	}
	why := err
	if e, ok := errors.AsType[*oauth.Error](err); ok {
		why = e.Err // Without the server's name and the step, which would only repeat.
	}
	reason := strings.TrimPrefix(c.explain(why).Error(), oauth.ErrLoginRequired.Error()+": ")
	message := fmt.Sprintf("server %q needs a login from the user (%s)", server.Name, reason)
	return &kindError{kind: ErrLoginRequired, message: message, cause: c.explain(err)}
}

// requestFailure gives a failed request its kind. Acts says that the request
// may change something, so that a lost reply leaves its outcome unknown.
func (c *conn) requestFailure(err error, acts bool) error {
	name, cause := c.spec.Load().Name, c.explain(err)
	if timeout, ok := errors.AsType[*TimeoutError](err); ok {
		return failf(ErrTimeout, "the request to server %q was cancelled: %w", name, timeout)
	}
	switch kind := kindOf(err); {
	case needsLogin(err):
		return c.loginFailure(err)
	case kind == client.KindTooLarge:
		return failf(ErrTooLarge, "the reply of server %q was too large, so ask for less: %w", name, cause)
	case kind == client.KindRPC || kind == client.KindHTTP:
		return failf(ErrServer, "server %q answered with an error: %w", name, cause)
	case acts && mayHaveRun(err):
		return failf(ErrOutcomeUnknown, "the connection to server %q broke after the call was sent, so it may or may not have run; check before trying again: %w", name, cause)
	}
	return failf(ErrUnavailable, "server %q could not be reached: %w", name, cause)
}

// visibleTo takes a Global process's stderr out of an error for a tenant.
func (c *conn) visibleTo(s *Session, err error) error {
	if err == nil || c.confidesIn(s) {
		return err
	}
	var cause error
	if exit, ok := errors.AsType[*ExitError](err); ok {
		cause = &ExitError{Code: exit.Code}
	} else if quoting, ok := errors.AsType[*client.StderrError](err); ok {
		cause = quoting.Err
	} else {
		return err
	}
	kind := ErrUnavailable
	if errors.Is(err, ErrOutcomeUnknown) {
		kind = ErrOutcomeUnknown
	}
	return failf(kind, "server %q failed (%v): %w", c.spec.Load().Name, kind, cause)
}
