package transport

import (
	"context"
	"net/http"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	firstReconnect = 100 * time.Millisecond
	maxReconnect   = 30 * time.Second
	// maxResumeDelay is shorter, since a caller is waiting.
	maxResumeDelay = 2 * time.Second
	// minReconnect keeps "retry: 0" from becoming a busy loop.
	minReconnect = 10 * time.Millisecond
	// steadyStream is how long a stream must last to count as having worked.
	steadyStream = 5 * time.Second
	// openGrace is how long OpenStream waits for the server to accept the stream.
	openGrace = 250 * time.Millisecond
)

// delay is the wait before a stream's next connection. It is never shorter than
// the server asked for. failure is that of the last attempt to open it, or nil.
func (p *eventParser) delay(backoff *wait.Backoff, failure *Error) time.Duration {
	switch {
	case failure != nil:
		return max(p.retry, failure.RetryAfter, wait.Jitter(backoff.Next()))
	case p.hasRetry:
		return max(p.retry, minReconnect)
	}
	return wait.Jitter(backoff.Next())
}

// getStream opens an event stream, after lastID if there is one.
func (s *Streamable) getStream(ctx context.Context, lastID string, fresh bool) (*http.Response, *Error) {
	header := s.sessionHeader()
	header["Accept"] = acceptEvents
	if lastID != "" {
		header["Last-Event-Id"] = []string{lastID}
	}
	resp, err := s.origin.do(ctx, request{method: http.MethodGet, url: s.origin.url, header: header, fresh: fresh})
	if err == nil && (!isSuccess(resp) || !isEventStream(resp)) {
		resp.Body.Close()
		return nil, s.in.statusError(resp, nil)
	}
	return resp, err
}

// resume reopens a call's stream. It waits out an outage for as long as ctx lasts,
// and returns nil if the server refuses.
func (s *Streamable) resume(ctx context.Context, events *eventParser, backoff *wait.Backoff) *http.Response {
	var failure *Error
	for wait.Sleep(ctx, events.delay(backoff, failure)) == nil {
		var resp *http.Response
		if resp, failure = s.getStream(ctx, events.lastID, false); failure == nil || !isOutage(failure) {
			return resp
		}
	}
	return nil
}

// isOutage reports whether a stream that did not open may do so later.
func isOutage(err *Error) bool {
	switch err.Status {
	case 0:
		return !RefusedLocally(err)
	case http.StatusConflict: // The server has not yet noticed the old connection's end.
		return true
	}
	return IsTransientStatus(err.Status)
}

// OpenStream keeps a legacy session's GET stream open in the background. Trouble
// on it costs only notifications, and the Handler hears what may mean more.
//
// It waits a moment for the first attempt, because servers drop what they would
// have sent on a stream that is not open yet.
func (s *Streamable) OpenStream(ctx context.Context) {
	ctx, tried := context.WithTimeout(ctx, openGrace)
	defer tried()
	g := &standaloneStream{Streamable: s, tried: tried, events: newEventParser(s.in.MaxMessageBytes),
		backoff: wait.Backoff{First: firstReconnect, Max: maxReconnect}}
	s.group.Go(g.keepOpen)
	<-ctx.Done()
}

// standaloneStream is the GET stream, from one of its connections to the next.
type standaloneStream struct {
	*Streamable
	tried   func() // called after each attempt to open it
	events  *eventParser
	backoff wait.Backoff
	opened  bool // it has been open before
}

func (g *standaloneStream) keepOpen() {
	for refusals := 0; !g.expired.Load(); {
		silent, err := g.read()
		switch {
		case silent:
			continue
		case err == nil:
			refusals = 0
		case err.Status == http.StatusMethodNotAllowed || g.life.Err() != nil:
			return
		default:
			g.in.Logger.Debug("the server's notification stream did not open", "error", g.in.Redact(err.Error()))
			if err.Status == http.StatusBadRequest || err.Status == http.StatusNotFound || err.Status == http.StatusGone {
				g.events.lastID = "" // the server may have forgotten it
				// A server with no GET route says the same each time, and is asked once.
				if refusals++; (refusals == 1 || g.opened) && g.session.Load() != nil {
					g.in.Handler.Stream(StreamRefused)
				}
			}
		}
		if wait.Sleep(g.life, g.events.delay(&g.backoff, err)) != nil {
			return
		}
	}
}

// read opens the stream once, and reads it until it ends or falls silent.
func (g *standaloneStream) read() (silent bool, err *Error) {
	ctx, cancel := context.WithCancel(g.life)
	defer cancel()
	watch, lastID := g.watchLasting(cancel), g.events.lastID
	resp, err := g.getStream(ctx, lastID, watch.fresh)
	g.tried()
	if err != nil {
		return watch.stop(), err
	}
	defer resp.Body.Close()
	g.silences.Store(0)
	watch.follow(resp)
	if g.opened && lastID == "" {
		g.in.Handler.Stream(StreamReopened)
	}
	g.opened = true

	began := time.Now()
	_ = g.events.read(&source{r: resp.Body}, func(kind string, f frame) bool {
		if isMessageEvent(kind) {
			g.backoff.Reset()
			g.in.deliver(f, nil)
		}
		return true
	})
	if g.events.hasRetry || g.events.lastID != lastID || time.Since(began) > steadyStream {
		g.backoff.Reset()
	}
	return watch.stop(), nil
}
