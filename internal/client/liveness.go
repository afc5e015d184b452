package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/transport"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// An HTTP connection can stop working without ending: a proxy goes silent, or the
// server forgets the session, or changes era, and says so in its own way. When a
// call's failure suggests that, a harmless request finds out. If it is so, the
// client ends as expired, which lets the calls in flight finish.

const (
	// checkTimeout is how long a server has to answer a check. It may be busy.
	checkTimeout = 10 * time.Second
	// minCheckTimeout is for a host whose short timeouts say that the server is quick.
	minCheckTimeout = time.Second
	// checkHold is how long a new call waits for a check that it could do without.
	checkHold = 500 * time.Millisecond
)

// A check is one test of the connection.
type check struct {
	done      chan struct{}
	holdUntil time.Time // until when new calls wait for it
}

// startCheck runs test in the background, unless a check is running.
func (c *Client) startCheck(hold time.Duration, test func() (verdict error)) {
	k := &check{done: make(chan struct{}), holdUntil: time.Now().Add(hold)}
	if !c.check.CompareAndSwap(nil, k) {
		return
	}
	finish := func() {
		c.check.Store(nil)
		close(k.done)
	}
	if !c.posts.Go(func() {
		defer finish()
		if verdict := test(); verdict != nil {
			_ = c.expire(verdict)
		}
	}) {
		finish()
	}
}

func (c *Client) expire(cause error) *Error {
	err := &Error{Kind: KindExpired, Err: cause}
	c.end(err)
	return err
}

// awaitCheck holds a call back while a check may be about to end the client.
func (c *Client) awaitCheck(ctx context.Context) {
	if k := c.check.Load(); k != nil {
		_ = wait.SleepOr(ctx, time.Until(k.holdUntil), k.done)
	}
}

// review starts the check that a call's failure calls for, and returns the failure
// to report. A call that may have run stays one, whatever the check finds.
func (c *Client) review(method string, err *Error, took time.Duration) *Error {
	switch rpc := rpcError(err); {
	case err.Kind == KindCanceled && err.Sent && isTimeout(err.Err):
		c.checkSilence(took)
	case err.Kind != KindRPC && err.Kind != KindHTTP || transport.IsTransientStatus(err.Status) && err.Status != http.StatusInternalServerError:
	case rpc != nil && rpc.Code == codeUnsupportedVersion && !err.Sent:
		return c.expire(fmt.Errorf("the server has changed its protocol version: %w", err.Err))
	case sessionWords.MatchString(serverText(err)) || isModernError(err) && !c.info.Modern:
		c.checkSession(c.harmlessMethod(method), err)
	case isUnknownMethod(err) || isDenied(err):
	case c.refusals.Add(1) > 1:
		c.checkSession(c.pingMethod(), err)
	}
	return err
}

func isTimeout(cause error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(cause, &timeout) && timeout.Timeout()
}

// sessionWords are how servers speak of a session that they do not know. The last
// is all that the Python SDK says of a request that precedes initialize.
var sessionWords = regexp.MustCompile(`(?i)session|initiali[sz]|protocol.?version|invalid request parameters`)

// BlamesSession reports whether a call's failure says that the client's HTTP session
// is gone. The call may have run, unless the Kind is KindExpired.
func (c *Client) BlamesSession(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && c.info.Streamable && !c.info.Modern && (e.Kind == KindRPC || e.Kind == KindHTTP) && sessionWords.MatchString(serverText(e))
}

func (c *Client) pingMethod() string {
	if c.info.Modern {
		return methodDiscover
	}
	return "ping"
}

// harmlessMethod returns a request, other than failed, that only a server which
// knows the session answers. A ping is allowed before initialize.
func (c *Client) harmlessMethod(failed string) string {
	if list := "tools/list"; !c.info.Modern && failed != list && rawjson.Get(c.info.Capabilities, "tools") != nil {
		return list
	}
	return c.pingMethod()
}

// checkSession ends the client if a harmless request is refused as the call was.
// refusal is nil if it was the server's stream that was refused.
func (c *Client) checkSession(method string, refusal *Error) {
	var words string
	if refusal != nil {
		words = refusal.Error()
	}
	c.startCheck(checkHold, func() error {
		ctx, cancel := context.WithTimeout(c.life, checkTimeout)
		defer cancel()
		_, err := c.call(ctx, c.dialect, &Request{Method: method}, nil)
		if err == nil || err.Kind != KindRPC && err.Kind != KindHTTP {
			return nil
		}
		if _, transient := IsTransient(err); sessionWords.MatchString(serverText(err)) || !transient && err.Error() == words && !isUnknownMethod(err) {
			return fmt.Errorf("the server no longer knows this session: %w", err.Err)
		}
		return nil
	})
}

// checkSilence drops the idle pooled connections, and ends the client if the server
// answers nothing on a new one. took is how long the server has been silent.
func (c *Client) checkSilence(took time.Duration) {
	timeout, hold := checkTimeout, checkHold
	if c.info.Transport == viaSSE { // No call can work without the one stream.
		timeout = min(max(took/2, minCheckTimeout), checkTimeout)
		hold = 2 * timeout
	}
	c.startCheck(hold, func() error {
		// The second request is for a server that ignores pings, and for HTTP/2, where
		// the first only retires the dead connection.
		for _, method := range []string{c.pingMethod(), c.harmlessMethod("")} {
			ctx, cancel := context.WithTimeout(c.life, timeout/2)
			_, err := c.call(ctx, c.dialect, &Request{Method: method, fresh: true}, nil)
			cancel()
			if err == nil || err.Kind != KindCanceled {
				return nil
			}
		}
		return transport.ErrSilent
	})
}

// Stream implements transport.Handler.
func (r receiver) Stream(event transport.StreamEvent) {
	r.mu.Lock()
	established, idle := r.established, len(r.pending) == 0
	r.mu.Unlock()
	switch {
	case !established:
	case event == transport.StreamRefused:
		r.checkSession(r.pingMethod(), nil)
	case event == transport.StreamSilent && idle: // A server may do one thing at a time.
		r.checkSilence(2 * checkTimeout)
	case event == transport.StreamReopened && r.cfg.OnGap != nil:
		r.cfg.OnGap(r.info)
	}
}
