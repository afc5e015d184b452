package transport

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// OldSSE is a connection over the HTTP+SSE transport of 2024-11-05: one GET
// stream brings every message, and names the endpoint that takes ours.
type OldSSE struct {
	httpBase
	endpoint *url.URL
}

// DialOldSSE opens the stream and waits for its endpoint. ctx bounds only that.
func DialOldSSE(ctx context.Context, url string, rt http.RoundTripper, opts Options) (*OldSSE, *Error) {
	s := new(OldSSE)
	if err := s.init(url, rt, opts); err != nil {
		return nil, err
	}
	opened := make(chan *Error, 1)
	s.group.Go(func() { s.readStream(opened) })
	select {
	case err := <-opened:
		if err != nil {
			s.Close()
			return nil, err
		}
		return s, nil
	case <-ctx.Done():
	}
	s.Close()
	err := Canceled(ctx, false)
	select {
	case cut := <-opened:
		if cut != nil && cut.Sent {
			err.Diagnosis = diagnosisNoEndpoint
		}
	default:
	}
	return nil, err
}

// readStream sends one value on opened: nil once the endpoint is known.
func (s *OldSSE) readStream(opened chan<- *Error) {
	resp, failure := s.origin.do(s.life, request{method: http.MethodGet, url: s.origin.url, header: http.Header{"Accept": acceptEvents}})
	if failure != nil {
		opened <- failure
		return
	}
	defer resp.Body.Close()
	if !isSuccess(resp) || !isEventStream(resp) {
		opened <- s.in.reject(resp, s.stop).err
		return
	}
	watch := watchSilence(maxSilence, func() { s.in.Handler.Stream(StreamSilent) })
	defer watch.stop()
	watch.follow(resp)
	var refused error
	err := newEventParser(s.in.MaxMessageBytes).read(&source{r: resp.Body}, func(kind string, f frame) bool {
		switch {
		case isMessageEvent(kind):
			s.in.deliver(f, nil)
		case kind == "endpoint" && s.endpoint == nil && !f.oversized:
			if s.endpoint, refused = s.origin.resolve(resp.Request.URL, string(bytes.TrimSpace(f.data)), "message endpoint"); refused != nil {
				return false
			}
			opened <- nil
		}
		return true
	})
	switch {
	case refused != nil:
		opened <- &Error{Kind: KindHTTP, Status: resp.StatusCode, Err: refused}
	case s.endpoint == nil:
		opened <- Lost(true, fmt.Errorf("the server's event stream ended before it named an endpoint: %w", err))
	default:
		s.in.Handler.Ended(Lost(true, fmt.Errorf("the server's event stream ended: %w", err)))
	}
}

// Send implements Conn. It returns once the server has accepted the message.
func (s *OldSSE) Send(ctx context.Context, out *Outgoing) *Error {
	return s.exchange(ctx, out, func(x *exchange) *Error {
		resp, err := s.origin.do(x.ctx, request{method: http.MethodPost, url: s.endpoint,
			header: http.Header{"Content-Type": contentJSON}, body: out.Data, fresh: out.Fresh})
		if err != nil {
			return err
		}
		if isSuccess(resp) {
			x.dismiss(resp)
			return nil
		}
		err = s.in.reject(resp, x.cancel).err
		if out.ID != 0 && (err.Status == http.StatusNotFound || err.Status == http.StatusGone) {
			err = expiry(err)
			s.in.Handler.Ended(err)
		}
		return err
	})
}

// Close implements Conn.
func (s *OldSSE) Close() { s.close() }
