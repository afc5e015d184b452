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

// checkSession returns the failure of a request that was rejected in a session,
// which is KindExpired if it was rejected for that. The specification says 404,
// but many servers say 400 after a restart, and 400 also means a bad request.
// Unless the body settles it, a ping does.
func (s *Streamable) checkSession(ctx context.Context, r rejection) *Error {
	switch status := r.err.Status; {
	case status == http.StatusNotFound && !isUnknownMethod(r):
		return s.expire(r.err)
	case status != http.StatusBadRequest && status != http.StatusGone:
		return r.err
	case !r.addressed && blamesSession(r.body):
		return s.expire(r.err)
	}
	ctx, cancel := context.WithTimeout(ctx, sessionCheckTimeout)
	defer cancel()
	ping := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":"session-check-%d","method":"ping"}`, s.checks.Add(1))
	resp, err := s.origin.do(ctx, request{method: http.MethodPost, url: s.origin.url, header: s.postHeader(&Outgoing{}), body: ping})
	if err != nil {
		return r.err
	}
	check := s.in.reject(resp, cancel)
	if resp.StatusCode != r.err.Status && resp.StatusCode != http.StatusNotFound || isUnknownMethod(check) {
		return r.err
	}
	// Unless the two were turned away in the same words, the request may have run,
	// and the session ended after it.
	if expired := s.expire(r.err); !r.err.Sent || check.err.Error() == r.err.Error() {
		return expired
	}
	return r.err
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
		if resp, err := s.origin.do(ctx, request{method: http.MethodDelete, url: s.origin.url, header: s.sessionHeader()}); err == nil {
			resp.Body.Close()
		}
	})
	<-ctx.Done()
}
