package transport

import (
	"context"
	"io"
	"net/http"
	"time"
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

// exchange runs f for out, until ctx or the connection ends.
func (h *httpBase) exchange(ctx context.Context, out *Outgoing, f func(*exchange) *Error) *Error {
	x := new(exchange)
	x.ctx, x.cancel = context.WithCancel(context.WithoutCancel(ctx))
	out.interrupt.Store(&x.cancel)
	if h.life.Err() != nil || !out.start() {
		x.cancel()
		return Lost(false, ErrClosed)
	}
	unwatchLife := context.AfterFunc(h.life, x.cancel)
	unwatchSender := context.AfterFunc(ctx, x.cancel)
	err := f(x)
	unwatchSender()

	release := func() {
		unwatchLife()
		x.cancel()
		if x.leftover != nil {
			x.leftover.Close()
		}
	}
	if x.leftover == nil || !h.group.Go(func() {
		defer release()
		defer time.AfterFunc(bodyGrace, x.cancel).Stop()
		_, _ = io.CopyN(io.Discard, x.leftover, maxErrorBody)
	}) {
		release()
	}

	switch {
	case err == nil || err.Kind != KindBroken && err.Kind != KindUnreachable:
		return err
	case ctx.Err() != nil:
		return Canceled(ctx, err.Sent)
	case h.life.Err() != nil:
		return Lost(err.Sent, ErrClosed)
	}
	return err
}

// dismiss disposes of a body that holds nothing we need.
func (x *exchange) dismiss(resp *http.Response) {
	if resp.ContentLength == 0 {
		resp.Body.Close()
	} else {
		x.leftover = resp.Body
	}
}
