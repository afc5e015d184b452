package transport

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"
)

const (
	firstReconnect = 100 * time.Millisecond
	maxReconnect   = 30 * time.Second
	// minReconnect keeps "retry: 0" from becoming a busy loop.
	minReconnect = 10 * time.Millisecond
	// maxResumes is how many attempts in a row may bring a call's stream nothing.
	maxResumes = 4
	// steadyStream is how long a stream must last to count as having worked.
	steadyStream = 5 * time.Second
	// openGrace is how long OpenStream waits for the server to accept the stream.
	openGrace = 250 * time.Millisecond
)

// Backoff returns the delay after some failures in a row: first, doubled for
// each one up to limit, less up to a quarter for jitter.
func Backoff(failures int, first, limit time.Duration) time.Duration {
	d := min(first<<min(failures, 20), limit)
	return d - rand.N(d/4+1)
}

// delay is the wait before a stream's next connection. It is never shorter than
// the server asked for.
func (p *eventParser) delay(failures int) time.Duration {
	if p.hasRetry && failures == 0 {
		return max(p.retry, minReconnect)
	}
	return max(p.retry, Backoff(failures, firstReconnect, maxReconnect))
}

// getStream opens an event stream, after lastID if there is one.
func (s *Streamable) getStream(ctx context.Context, lastID string) (*http.Response, *Error) {
	header := s.sessionHeader()
	header["Accept"] = []string{"text/event-stream"}
	if lastID != "" {
		header["Last-Event-Id"] = []string{lastID}
	}
	resp, err := s.origin.do(ctx, http.MethodGet, s.origin.url, header, nil)
	if err == nil && (!isSuccess(resp) || !isEventStream(resp)) {
		resp.Body.Close()
		return nil, s.in.statusError(resp, nil)
	}
	return resp, err
}

// resume reopens a call's stream, or returns nil if that cannot be done.
func (s *Streamable) resume(ctx context.Context, events *eventParser, fruitless *int) *http.Response {
	var wait time.Duration
	for *fruitless < maxResumes && Sleep(ctx, max(wait, events.delay(*fruitless))) {
		*fruitless++
		resp, err := s.getStream(ctx, events.lastID)
		if err == nil {
			return resp
		}
		// 409 means that the server has not yet noticed the old connection's end.
		if err.Status != 0 && err.Status < 500 && err.Status != http.StatusConflict && err.Status != http.StatusTooManyRequests {
			break
		}
		wait = err.RetryAfter
	}
	return nil
}

// OpenStream keeps a legacy session's GET stream open in the background. Trouble
// on it costs notifications, never the session.
//
// It waits a moment for the first attempt, because servers drop what they would
// have sent on a stream that is not open yet.
func (s *Streamable) OpenStream(ctx context.Context) {
	ctx, tried := context.WithTimeout(ctx, openGrace)
	defer tried()
	s.group.Go(func() { s.keepStreamOpen(tried) })
	<-ctx.Done()
}

func (s *Streamable) keepStreamOpen(tried func()) {
	events := newEventParser(s.in.MaxMessageBytes)
	for failures := 0; !s.expired.Load(); {
		var wait time.Duration
		resp, err := s.getStream(s.life, events.lastID)
		tried()
		switch {
		case err == nil:
			opened, lastID := time.Now(), events.lastID
			_ = events.read(&source{r: resp.Body}, func(kind string, f frame) bool {
				if isMessageEvent(kind) {
					failures = 0
					s.in.deliver(f, nil)
				}
				return true
			})
			resp.Body.Close()
			if events.hasRetry || events.lastID != lastID || time.Since(opened) > steadyStream {
				failures = 0
			}
		case err.Status == http.StatusMethodNotAllowed || s.life.Err() != nil:
			return
		default:
			s.in.Logger.Debug("the server's notification stream did not open", "error", s.in.Redact(err.Error()))
			if wait = err.RetryAfter; err.Status == http.StatusBadRequest || err.Status == http.StatusNotFound {
				events.lastID = "" // the server may have forgotten it
			}
		}
		if !Sleep(s.life, max(wait, events.delay(failures))) {
			return
		}
		failures++
	}
}
