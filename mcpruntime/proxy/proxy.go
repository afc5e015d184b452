package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// closeTimeout bounds the wait for servers to end.
const closeTimeout = 5 * time.Second

// Proxy is one MCP server in front of many. It is an [http.Handler], and serves
// stdio with [Proxy.ServeStdio]. Make one with [New]. It is safe for concurrent use.
type Proxy struct {
	dispatcher *dispatcher
	handler    http.Handler

	ctx  context.Context // ends at Close
	stop context.CancelFunc
}

// New returns a Proxy whose Sessions run on m. It starts nothing. Close it before m.
func New(m *mcpruntime.Manager, opts *Options) (*Proxy, error) {
	if m == nil {
		return nil, errors.New("proxy: New needs a Manager")
	}
	if err := opts.check(); err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	opts = opts.withDefaults()
	p := &Proxy{dispatcher: newDispatcher(m, opts)}
	p.handler = checkAccess(opts, &httpHandler{p.dispatcher})
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p, nil
}

// ServeHTTP serves streamable HTTP, at whatever path it is given. Middleware that
// wraps w must let [http.ResponseController] flush it, or questions never arrive.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) { p.handler.ServeHTTP(w, r) }

// ServeStdio serves one client, whose messages are the lines of in. It needs no token,
// and its [Caller] has no ID.
//
// When in ends, requests get 3 seconds to finish, and then it ends the client's servers
// and returns nil. It returns an error if ctx ends, the Proxy closes, or a stream
// fails; a Read or Write that is under way then is left to return by itself.
func (p *Proxy) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(p.ctx, func() { stop(errClosed()) })()
	return newStdioConn(p.dispatcher, out, stop).serve(ctx, in)
}

// Close ends every request, stream and Session, and waits up to 5 seconds for their
// servers to end. Later requests are refused. A second call is harmless.
func (p *Proxy) Close() error {
	p.stop()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if p.dispatcher.close(ctx) != nil {
		return fmt.Errorf("proxy: a Session was still closing after %v", closeTimeout)
	}
	return nil
}
