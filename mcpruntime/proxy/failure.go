package proxy

import (
	"context"
	"errors"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// serverError returns the server's own JSON-RPC error, if that is what err is.
func serverError(r *request, err error) *rpcError {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || !errors.Is(err, mcpruntime.ErrServer) {
		return nil
	}
	relayed := &rpcError{wire: *wire}
	if failed, ok := errors.AsType[*mcpruntime.HTTPError](err); ok && passesOn(failed.StatusCode, r.modern) {
		relayed.status, relayed.retryAfter = failed.StatusCode, failed.RetryAfter
	}
	return relayed
}

// passesOn reports whether a server's HTTP status means the same from the proxy. A
// client would take 401 to be about its own token, and a legacy one 400 or 404 to be
// about its session.
func passesOn(status int, modern bool) bool {
	switch status {
	case http.StatusUnauthorized:
		return false
	case http.StatusBadRequest, http.StatusNotFound:
		return modern
	}
	return status > http.StatusBadRequest
}

// failed is the error of a request, other than a tool call, that a server did not answer well.
func (c *conversation) failed(ctx context.Context, r *request, server string, err error) error {
	if relayed := serverError(r, err); relayed != nil {
		return relayed
	}
	if errors.Is(err, mcpruntime.ErrInvalidArguments) {
		return invalidParams("%v", err)
	}
	return errors.New(c.explain(ctx, server, "", err))
}

// explain words a failure, with what a person can do about it.
func (c *conversation) explain(ctx context.Context, server, tool string, err error) string {
	var advice string
	denied, _ := errors.AsType[*mcpruntime.DeniedError](err)
	switch {
	case errors.Is(err, mcpruntime.ErrLoginRequired):
		advice = "Log in to it where the proxy runs, and try again."
	case denied != nil && denied.Denial == mcpruntime.DeniedNobodyToAsk:
		advice = `This client cannot show a form. To allow the tool, set its approval mode to "approve" in the proxy's settings.`
	default:
		return err.Error()
	}
	if o := &c.proxy.opts; o.Advise != nil {
		own, _ := panics.GuardValue(o.Logger, "the Advise function", func() (string, error) {
			return o.Advise(ctx, &Refusal{Session: c.session, Server: server, Tool: tool, Err: err}), nil
		})
		if own != "" {
			advice = own
		}
	}
	return err.Error() + ". " + advice
}

func isUnknownMethod(err error) bool {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && wire.Code == jsonrpc.CodeMethodNotFound
}
