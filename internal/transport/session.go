package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const (
	sessionCheckTimeout = 5 * time.Second
	deleteTimeout       = time.Second
)

// sessionIsGone reports whether a request was rejected for its session. The
// specification says 404, but many servers say 400 after a restart, and 400 also
// means a bad request. Unless the body settles it, a ping does.
func (s *Streamable) sessionIsGone(ctx context.Context, r rejection) bool {
	switch {
	case r.err.Status == http.StatusNotFound:
		return !isUnknownMethod(r)
	case r.err.Status != http.StatusBadRequest && r.err.Status != http.StatusGone:
		return false
	case !r.addressed && blamesSession(r.body):
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, sessionCheckTimeout)
	defer cancel()
	ping := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":"session-check-%d","method":"ping"}`, s.checks.Add(1))
	resp, err := s.origin.do(ctx, http.MethodPost, s.origin.url, s.postHeader(&Outgoing{}), ping)
	if err != nil {
		return false
	}
	check := s.in.reject(resp, cancel)
	return (resp.StatusCode == r.err.Status || resp.StatusCode == http.StatusNotFound) && !isUnknownMethod(check)
}

func blamesSession(body []byte) bool {
	body = bytes.ToLower(body)
	return bytes.Contains(body, []byte("session id")) || bytes.Contains(body, []byte("session-id"))
}

func isUnknownMethod(r rejection) bool {
	rpc, ok := errors.AsType[*jsonrpc.Error](r.err.Err)
	return ok && rpc.Code == jsonrpc.CodeMethodNotFound
}

func expiry(cause *Error) *Error {
	return &Error{Kind: KindExpired, Status: cause.Status,
		Err: fmt.Errorf("the server no longer knows this session: %w", cause.Err)}
}

func (s *Streamable) expire(cause *Error) *Error {
	err := expiry(cause)
	s.expired.Store(true)
	s.in.Handler.Ended(err)
	return err
}

// deleteSession tells the server that a live session is over, if it listens.
func (s *Streamable) deleteSession() {
	if s.session.Load() == nil || s.expired.Swap(true) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), deleteTimeout)
	defer cancel()
	s.group.Go(func() {
		defer cancel()
		if resp, err := s.origin.do(ctx, http.MethodDelete, s.origin.url, s.sessionHeader(), nil); err == nil {
			resp.Body.Close()
		}
	})
	<-ctx.Done()
}
