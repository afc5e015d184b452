package transport

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// httpBase is what the two HTTP transports share.
type httpBase struct {
	in     *inbox
	origin *origin
	group  Group
	life   context.Context // ends at Close
	stop   context.CancelFunc
}

func (h *httpBase) init(rawURL string, rt http.RoundTripper, opts Options) (err *Error) {
	if h.origin, err = newOrigin(rawURL, rt); err == nil {
		h.in = newInbox(opts)
		if !opts.NoCookies {
			h.origin.cookies = new(cookies)
		}
		h.life, h.stop = context.WithCancel(context.Background())
	}
	return err
}

func (h *httpBase) close() {
	h.stop()
	h.group.Close(joinGrace)
	h.origin.close()
}

// An exchange is the HTTP traffic of one message. Its context has the sender's
// values, but outlives the sender, so that the end of a response can still be
// read and the connection reused.
type exchange struct {
	ctx    context.Context
	cancel context.CancelFunc
	// leftover is a body that has told us all we need and has not ended.
	leftover io.ReadCloser
}

// exchange runs f for out, until ctx ends or out is interrupted.
func (h *httpBase) exchange(ctx context.Context, out *Outgoing, f func(*exchange) *Error) *Error {
	x := new(exchange)
	x.ctx, x.cancel = context.WithCancel(context.WithoutCancel(ctx))
	out.interrupt.Store(&x.cancel)
	if h.life.Err() != nil || !out.start() {
		x.cancel()
		return Lost(false, ErrClosed)
	}
	unwatch := context.AfterFunc(ctx, func() {
		wait.Within(x.ctx.Done(), wait.GraceAfter(ctx))
		x.cancel()
	})
	err := f(x)
	unwatch()
	if x.leftover == nil || !h.group.Go(func() { h.drain(x) }) {
		x.release()
	}

	switch {
	case err == nil || err.Kind != KindBroken && err.Kind != KindUnreachable:
		return err
	case ctx.Err() != nil:
		canceled := Canceled(ctx, err.Sent)
		canceled.Diagnosis = err.Diagnosis
		return canceled
	case h.life.Err() != nil:
		return Lost(err.Sent, ErrClosed)
	}
	return err
}

// drain reads a leftover body to its end, so that its connection can be reused.
func (h *httpBase) drain(x *exchange) {
	defer x.release()
	defer context.AfterFunc(h.life, x.cancel)()
	defer time.AfterFunc(bodyGrace, x.cancel).Stop()
	_, _ = io.CopyN(io.Discard, x.leftover, maxErrorBody)
}

func (x *exchange) release() {
	x.cancel()
	if x.leftover != nil {
		x.leftover.Close()
	}
}

// dismiss disposes of a body that holds nothing we need.
func (x *exchange) dismiss(resp *http.Response) {
	if resp.ContentLength == 0 {
		resp.Body.Close()
	} else {
		x.leftover = resp.Body
	}
}
