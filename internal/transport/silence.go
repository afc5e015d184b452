package transport

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// maxSilence is how long a stream that waits for notifications may bring nothing,
	// not even a comment. TCP's keep-alive cannot see past a proxy.
	maxSilence = 50 * time.Second
	// reopenTimeout is how long a silent stream's replacement has to open.
	reopenTimeout = 5 * time.Second
)

// A silenceWatch calls a function each time that a stream has brought nothing for
// maxSilence. It stands in for the body that it follows.
type silenceWatch struct {
	io.ReadCloser
	fresh bool // the request should be made as for Outgoing.Fresh

	timer   atomic.Pointer[time.Timer] // nil once stopped
	expired atomic.Bool
}

// watchSilence allows first for the response to begin.
func watchSilence(first time.Duration, onSilence func()) *silenceWatch {
	w := new(silenceWatch)
	w.timer.Store(time.AfterFunc(first, func() {
		if w.restart() {
			w.expired.Store(true)
			onSilence()
		}
	}))
	return w
}

func (w *silenceWatch) restart() (running bool) {
	timer := w.timer.Load()
	if timer != nil {
		timer.Reset(maxSilence)
	}
	return timer != nil
}

func (w *silenceWatch) follow(resp *http.Response) {
	w.restart()
	w.ReadCloser, resp.Body = resp.Body, w
}

func (w *silenceWatch) Read(p []byte) (int, error) {
	defer w.restart()
	return w.ReadCloser.Read(p)
}

// stop reports whether the stream fell silent.
func (w *silenceWatch) stop() bool {
	w.timer.Swap(nil).Stop()
	return w.expired.Load()
}

// watchLasting gives up a stream that falls silent. A client cannot make the
// server write to one, so replacing it is the only test. If the replacement does
// not open either, the pool's idle connections are taken for dead too.
func (s *Streamable) watchLasting(cancel func()) *silenceWatch {
	first, silences := maxSilence, s.silences.Load()
	if silences == 1 {
		first = reopenTimeout
	}
	w := watchSilence(first, func() {
		s.silences.Add(1)
		cancel()
	})
	w.fresh = silences == 2
	return w
}
