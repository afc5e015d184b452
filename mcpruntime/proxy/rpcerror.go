package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// rpcError is a JSON-RPC error for the client.
type rpcError struct {
	wire jsonrpc.Error
	// status is its HTTP status. Zero leaves that to the code.
	status     int
	retryAfter time.Duration
}

func newError(code int64, format string, args ...any) *rpcError {
	return &rpcError{wire: jsonrpc.Error{Code: code, Message: fmt.Sprintf(format, args...)}}
}

func invalidParams(format string, args ...any) *rpcError {
	return newError(jsonrpc.CodeInvalidParams, format, args...)
}

// unavailable is the error for a request that the proxy has no room for, or gets too late.
func unavailable(format string, args ...any) *rpcError {
	return newError(jsonrpc.CodeInternalError, format, args...).withStatus(http.StatusServiceUnavailable)
}

func errClosed() *rpcError { return unavailable("the proxy is shutting down") }

func errTooLarge() *rpcError {
	return newError(jsonrpc.CodeInvalidRequest, "the message is larger than %d bytes", maxMessageBytes).withStatus(http.StatusRequestEntityTooLarge)
}

func errTooManyRequests() *rpcError {
	return unavailable("%d requests are open already", maxOpenRequests).withStatus(http.StatusTooManyRequests)
}

func asRPCError(err error) *rpcError {
	if known, ok := errors.AsType[*rpcError](err); ok || err == nil {
		return known
	}
	return newError(jsonrpc.CodeInternalError, "%v", err)
}

func (e *rpcError) Error() string { return e.wire.Message }

func (e *rpcError) withStatus(status int) *rpcError {
	e.status = status
	return e
}

func (e *rpcError) withData(data json.RawMessage) *rpcError {
	e.wire.Data = data
	return e
}

func (e *rpcError) httpStatus(modern bool) int {
	if e.status != 0 {
		return e.status
	}
	if modern {
		switch e.wire.Code {
		case jsonrpc.CodeMethodNotFound:
			return http.StatusNotFound
		case jsonrpc.CodeInvalidParams, mcp.CodeHeaderMismatch, mcp.CodeMissingRequiredClientCapabilities, mcp.CodeUnsupportedProtocolVersion:
			return http.StatusBadRequest
		}
	}
	return http.StatusOK
}

// serverError returns the server's own JSON-RPC error, if that is what err is.
func serverError(err error, modern bool) *rpcError {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || !errors.Is(err, mcpruntime.ErrServer) {
		return nil
	}
	relayed := &rpcError{wire: *wire}
	if failed, ok := errors.AsType[*mcpruntime.HTTPError](err); ok && passesOn(failed.StatusCode, modern) {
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

func isUnknownMethod(err error) bool {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && wire.Code == jsonrpc.CodeMethodNotFound
}
