package transport

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
)

// Header values that all requests share.
var (
	contentJSON  = []string{"application/json"}
	acceptEither = []string{"application/json, text/event-stream"}
	acceptEvents = []string{"text/event-stream"}
)

// Streamable is a connection over streamable HTTP, of either era. A request's
// response is read on the goroutine that sends it.
type Streamable struct {
	httpBase
	// Each is a header's values, which requests share.
	session atomic.Pointer[[]string]
	version atomic.Pointer[[]string] // the legacy version, once agreed

	silences atomic.Int32 // lasting streams given up since one last opened
	expired  atomic.Bool
	checks   atomic.Int64
}

// NewStreamable makes no request. A nil rt means a transport of its own.
func NewStreamable(url string, rt http.RoundTripper, opts Options) (*Streamable, *Error) {
	s := new(Streamable)
	if err := s.init(url, rt, opts); err != nil {
		return nil, err
	}
	return s, nil
}

// SetLegacyVersion gives the version that initialize agreed on.
func (s *Streamable) SetLegacyVersion(version string) { s.version.Store(&[]string{version}) }

// sessionHeader returns the headers that every legacy request has.
func (s *Streamable) sessionHeader() http.Header {
	header := make(http.Header, 8)
	if version := s.version.Load(); version != nil {
		header[headerVersion] = *version
	}
	if session := s.session.Load(); session != nil {
		header[headerSession] = *session
	}
	return header
}

func (s *Streamable) postHeader(out *Outgoing) http.Header {
	var header http.Header
	if out.Modern == "" {
		if header = s.sessionHeader(); out.Method == "initialize" {
			clear(header)
		}
	} else {
		header = make(http.Header, 8)
		for name, values := range out.Header {
			header[name] = values
		}
		header[headerVersion] = []string{out.Modern}
		if out.Method != "" {
			header["Mcp-Method"] = []string{out.Method}
		}
		if out.Name != "" {
			header["Mcp-Name"] = []string{EncodeHeaderValue(out.Name)}
		}
	}
	header["Content-Type"], header["Accept"] = contentJSON, acceptEither
	return header
}

// EncodeHeaderValue returns s, or its Base64 form if a header cannot carry it
// unchanged.
func EncodeHeaderValue(s string) string {
	const prefix, suffix = "=?base64?", "?="
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) || strings.TrimSpace(s) != s ||
		strings.HasPrefix(s, prefix) && strings.HasSuffix(s, suffix) {
		return prefix + base64.StdEncoding.EncodeToString([]byte(s)) + suffix
	}
	return s
}

// Send implements Conn. For a request it returns after the answer.
func (s *Streamable) Send(ctx context.Context, out *Outgoing) *Error {
	return s.exchange(ctx, out, func(x *exchange) *Error {
		if !out.Lasting {
			return s.post(x, out, nil)
		}
		watch := s.watchLasting(x.cancel)
		err := s.post(x, out, watch)
		if watch.stop() && err != nil {
			return Lost(true, ErrSilent)
		}
		return err
	})
}

// post sends out, and reads its answer. watch is nil unless out is Lasting.
func (s *Streamable) post(x *exchange, out *Outgoing, watch *silenceWatch) *Error {
	header := s.postHeader(out)
	inSession := header[headerSession] != nil
	resp, err := s.origin.do(x.ctx, request{method: http.MethodPost, url: s.origin.url, header: header, body: out.Data,
		fresh: out.Fresh || watch != nil && watch.fresh})
	switch {
	case err != nil:
		return err
	case !isSuccess(resp):
		r := s.in.reject(resp, x.cancel)
		// A server may refuse a stale response or notification with any status.
		if inSession && out.ID != 0 {
			return s.checkSession(x.ctx, r)
		}
		return r.err
	case out.ID == 0:
		x.dismiss(resp)
		return nil
	case watch != nil:
		s.silences.Store(0)
		watch.follow(resp)
	}
	if out.Method == "initialize" {
		if session := resp.Header.Get(headerSession); session != "" {
			s.session.Store(&[]string{session})
		}
	}
	if isEventStream(resp) {
		return s.readAnswerStream(x, resp, out)
	}
	return s.readAnswerBody(resp, out)
}

// readAnswerBody goes by the content, because servers mislabel JSON.
func (s *Streamable) readAnswerBody(resp *http.Response, out *Outgoing) *Error {
	defer resp.Body.Close()
	f, err := readBody(resp.Body, resp.ContentLength, s.in.MaxMessageBytes)
	switch {
	case err != nil:
		return Lost(true, fmt.Errorf("reading the server's response: %w", err)).diagnosed(diagnoseOpenResponse(out, nil))
	case f.oversized:
		return s.in.tooLarge()
	case s.in.deliver(f, out):
		return nil
	}
	return s.in.statusError(resp, f.data)
}

// readAnswerStream reads until out is answered. A legacy stream that has event
// ids is resumed when it breaks.
func (s *Streamable) readAnswerStream(x *exchange, resp *http.Response, out *Outgoing) *Error {
	events := newEventParser(s.in.MaxMessageBytes)
	var failure *Error
	emit := func(kind string, f frame) bool {
		if kind == "endpoint" {
			failure = &Error{Kind: KindHTTP, Status: http.StatusOK,
				Err: errors.New("the server speaks the old HTTP+SSE transport")}
			return false
		}
		return !isMessageEvent(kind) || !s.in.deliver(f, out)
	}
	for backoff := (wait.Backoff{First: firstReconnect, Max: maxResumeDelay}); ; {
		before := events.lastID
		src := source{r: resp.Body}
		err := events.read(&src, emit)
		if err == nil && failure == nil && src.err == nil {
			x.leftover = resp.Body
			return nil
		}
		resp.Body.Close()
		if err == nil {
			return failure
		}
		closed := errors.Is(err, io.EOF)
		if closed {
			err = io.ErrUnexpectedEOF
		}
		broken := Lost(true, fmt.Errorf("the server's response ended before its answer: %w", err))
		switch {
		case x.ctx.Err() != nil:
			return broken.diagnosed(diagnoseOpenResponse(out, events))
		case events.bareJSON:
			return broken.diagnosed(diagnosisBareJSON)
		case out.Modern != "" || events.lastID == "":
			return broken
		}
		// A server that names a delay is being polled, and may have nothing to say.
		if events.lastID != before || events.hasRetry {
			backoff.Reset()
			if closed && out.Polled != nil {
				out.Polled()
			}
		}
		if resp = s.resume(x.ctx, events, &backoff); resp == nil {
			return broken
		}
	}
}

// Close implements Conn.
func (s *Streamable) Close() {
	s.stop()
	s.deleteSession()
	s.close()
}
