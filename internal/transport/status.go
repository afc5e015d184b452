package transport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	maxErrorBody = 64 << 10
	// bodyGrace is how long a body that carries no answer may take to end.
	bodyGrace     = 2 * time.Second
	maxRetryAfter = 24 * time.Hour
)

// A rejection is an HTTP response that carries no result.
type rejection struct {
	err *Error
	// addressed reports that the body is an error with a request's id, and so came
	// from a server that read the request.
	addressed bool
	body      []byte
}

// reject reads and closes resp's body. cancel ends the request if it stalls.
func (in *inbox) reject(resp *http.Response, cancel context.CancelFunc) rejection {
	defer resp.Body.Close()
	defer time.AfterFunc(bodyGrace, cancel).Stop()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // the status is enough without it
	r := rejection{err: in.statusError(resp, body), body: body}
	data := body
	if isEventStream(resp) {
		_ = newEventParser(maxErrorBody).read(&source{r: bytes.NewReader(body)}, func(_ string, f frame) bool {
			data = f.data
			return false
		})
	}
	if msgs, _ := parseMessages(nil, data, in.MaxDepth); len(msgs) == 1 && msgs[0].Error != nil {
		in.Tap.frame(TapHTTP, frame{data: data})
		rpc := in.redactError(msgs[0].Error)
		r.addressed = ParseID(msgs[0].ID) != 0
		r.err.Kind, r.err.Err = KindRPC, rpc
		// Servers also use 400 for errors that a handler returned.
		if resp.StatusCode == http.StatusBadRequest && r.addressed && !precedesDispatch(rpc.Code) {
			r.err.Sent = true
		}
	}
	return r
}

func (in *inbox) statusError(resp *http.Response, body []byte) *Error {
	msg := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	if isSuccess(resp) {
		msg += " without an MCP response"
	}
	if len(bytes.TrimSpace(body)) > 0 {
		msg += ": " + in.excerpt(body)
	}
	return &Error{Kind: KindHTTP, Sent: !isRefusal(resp.StatusCode), Status: resp.StatusCode,
		RetryAfter: parseRetryAfter(resp.Header.Get("Retry-After"), time.Now()),
		Err:        fmt.Errorf("the server answered %s", msg)}
}

func isSuccess(resp *http.Response) bool { return resp.StatusCode/100 == 2 }

func isEventStream(resp *http.Response) bool {
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}

// isRefusal reports whether a status means that the request was turned away
// unprocessed. A gateway can send 408 or any 5xx after the server has acted.
func isRefusal(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden,
		http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusProxyAuthRequired,
		http.StatusGone, http.StatusLengthRequired, http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong,
		http.StatusUnsupportedMediaType, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusUpgradeRequired,
		http.StatusPreconditionRequired, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge:
		return true
	}
	return false
}

func precedesDispatch(code int64) bool {
	switch code {
	case jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound,
		mcp.CodeHeaderMismatch, mcp.CodeUnsupportedProtocolVersion:
		return true
	}
	return false
}

// parseRetryAfter reads a number of seconds or an HTTP date. It returns 0 for
// anything else.
func parseRetryAfter(value string, now time.Time) time.Duration {
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if when, err := http.ParseTime(value); err == nil {
		return min(max(when.Sub(now), 0), maxRetryAfter)
	}
	return 0
}

// IsTransientStatus reports whether an HTTP status says to try again later.
func IsTransientStatus(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return false
	}
	return status >= 500
}
