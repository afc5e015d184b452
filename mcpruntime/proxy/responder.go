package proxy

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// keepAlive is the most silence on a response. It keeps what is in between from
	// hanging up, and shows up a client that has vanished.
	keepAlive    = 15 * time.Second
	writeTimeout = time.Minute
)

// responder writes one HTTP response: as JSON, or as an event stream once anything
// is posted. A nil message is a comment.
type responder struct {
	outbox
	w         http.ResponseWriter
	control   *http.ResponseController
	streaming bool // written by the outbox's goroutine, and read once that has ended

	// prefersEvents makes a stream of any response that needs no status of its own.
	// The legacy SDKs' servers do that, so it is what their clients are tested on.
	prefersEvents bool

	timerMu sync.Mutex
	timer   *time.Timer
}

func newResponder(w http.ResponseWriter) *responder {
	r := &responder{w: w, control: http.NewResponseController(w)}
	r.write = r.writeAndFlush
	return r
}

// keepAlive posts comments until the responder is closed.
func (r *responder) keepAlive() {
	r.timerMu.Lock()
	defer r.timerMu.Unlock()
	r.timer = time.AfterFunc(keepAlive, func() {
		if r.post(nil) {
			r.keepAlive()
		}
	})
}

func (r *responder) close() {
	r.outbox.close()
	r.timerMu.Lock()
	defer r.timerMu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
	}
}

func (r *responder) writeAndFlush(message []byte) error {
	if err := r.event(message); err != nil {
		return err
	}
	return r.control.Flush()
}

func (r *responder) event(message []byte) error {
	var retry []byte
	if !r.streaming {
		r.streaming, retry = true, []byte("retry: 1000\n") // how soon a broken stream may be opened again
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache, no-transform")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	event := slices.Concat(retry, []byte(":\n\n"))
	if message != nil {
		event = slices.Concat(retry, []byte("event: message\ndata: "), message, []byte("\n\n"))
	}
	_ = r.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err := r.w.Write(event)
	return err
}

// respond ends the response. Requests that were cancelled leave an empty stream.
func (r *responder) respond(responses []*response, batch, modern bool) {
	r.close()
	if len(responses) == 0 {
		_ = r.event(nil)
		return
	}
	body, h, status := encodeResponses(responses, batch), r.w.Header(), http.StatusOK
	err := responses[0].err
	if err != nil && !batch {
		status = err.httpStatus(modern)
	}
	if r.streaming || r.prefersEvents && status == http.StatusOK {
		_ = r.event(body)
		return
	}
	if err != nil && err.retryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(int((err.retryAfter+time.Second-1)/time.Second)))
	}
	h.Set("Content-Type", "application/json")
	h.Set("Content-Length", strconv.Itoa(len(body)))
	_ = r.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	r.w.WriteHeader(status)
	_, _ = r.w.Write(body)
}
