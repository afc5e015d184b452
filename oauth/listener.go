package oauth

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

// A listener waits on loopback for the browser to come back.
type listener struct {
	c        *Client
	redirect *url.URL
	sockets  []net.Listener // empty if only pasting can work
}

// listen opens the callback's port, and works out the redirect URL.
func listen(s *server, opts *LoginOptions, previous *record) (*listener, error) {
	u, err := parseSecure(cmp.Or(s.Config.RedirectURL, opts.RedirectURL, "http://127.0.0.1/callback"))
	if err != nil {
		return nil, fmt.Errorf("the redirect URL: %w", err)
	}
	l := &listener{c: s.c, redirect: u}
	port := strconv.Itoa(s.Config.RedirectPort)
	host := "127.0.0.1"
	if l.direct() {
		addr, _ := literalAddress(u.Hostname())
		host = addr.String()
		if port == "0" {
			port = cmp.Or(u.Port(), port)
		}
	} else if port == "0" {
		if opts.Paste == nil {
			return nil, fmt.Errorf("the redirect URL %s is not http on loopback; put the port to which it is forwarded in "+portSetting, display(u))
		}
		return l, nil
	}

	ports := []string{port}
	if port == "0" && previous != nil {
		// The same port keeps the same registration.
		if old, err := parseHTTP(previous.Client.RedirectURL); err == nil && old.Port() != "" {
			ports = []string{old.Port(), port}
		}
	}
	var socket net.Listener
	for _, p := range ports {
		if socket, err = net.Listen("tcp", net.JoinHostPort(host, p)); err == nil {
			break
		}
	}
	switch {
	case err == nil:
		l.sockets = append(l.sockets, socket)
		_, port, _ = net.SplitHostPort(socket.Addr().String())
	case opts.Paste == nil || port == "0":
		return nil, fmt.Errorf("%w; free the port, or put another in "+portSetting, err)
	}
	if l.direct() && (u.Port() == "" || u.Port() == "0") {
		u.Host = net.JoinHostPort(u.Hostname(), port)
	}
	if err == nil && l.direct() && u.Hostname() != host {
		// A browser may take localhost for either address. Not every machine has both.
		if second, err := net.Listen("tcp", net.JoinHostPort("::1", port)); err == nil {
			l.sockets = append(l.sockets, second)
		}
	}
	return l, nil
}

// direct reports whether the browser comes straight to the listener, and not
// through something that forwards to it.
func (l *listener) direct() bool { return l.redirect.Scheme == "http" }

func (l *listener) close() {
	for _, socket := range l.sockets {
		socket.Close()
	}
}

// match returns the callback in u, if it is exactly the one that is awaited.
func (l *listener) match(u *url.URL, state string) (*callback, error) {
	if cmp.Or(u.EscapedPath(), "/") != cmp.Or(l.redirect.EscapedPath(), "/") {
		return nil, fmt.Errorf("the address does not begin with %s", display(l.redirect))
	}
	cb, err := parseCallback(u.RawQuery)
	if err == nil && subtle.ConstantTimeCompare([]byte(cb.state), []byte(state)) != 1 {
		return nil, errors.New("the callback belongs to another login")
	}
	return cb, err
}

// An arrival is the end of the wait: a callback, or a reason why none will come.
type arrival struct {
	cb  *callback
	err error
}

// await shows the person the address, and calls finish with the one callback.
func (l *listener) await(ctx context.Context, opts *LoginOptions, address, state string, finish func(*callback) error) (result error) {
	wait, cancel := context.WithTimeout(ctx, opts.timeout())
	arrivals := make(chan arrival, 3) // One each from the browser, Open and Paste.
	finished := make(chan struct{})   // Closed once result is set.
	answered := make(chan struct{})   // Closed once the browser has been told the result.
	var claimed atomic.Bool

	srv := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			cb, err := l.match(r.URL, state)
			if err != nil || r.Method != http.MethodGet || l.direct() && !strings.EqualFold(r.Host, l.redirect.Host) ||
				!claimed.CompareAndSwap(false, true) {
				page(w, http.StatusBadRequest, "This is not the login that is being waited for.")
				return
			}
			defer close(answered)
			arrivals <- arrival{cb: cb}
			<-finished
			if result != nil {
				page(w, http.StatusBadRequest, "The login failed. Return to the application for details.")
				return
			}
			page(w, http.StatusOK, "You are logged in. You can close this window.")
		}),
	}
	var workers sync.WaitGroup
	for _, socket := range l.sockets {
		workers.Go(func() { _ = srv.Serve(socket) }) // It ends when srv is closed.
	}
	workers.Go(func() {
		if opts.Open == nil {
			return
		}
		if err := panics.Guard(l.c.opts.Logger, "Open", func() error { return opts.Open(wait, address) }); err != nil && !claimed.Load() {
			arrivals <- arrival{err: fmt.Errorf("opening the login page: %w", err)}
		}
	})
	if opts.Paste != nil {
		workers.Go(func() {
			pasted, err := panics.GuardValue(l.c.opts.Logger, "Paste", func() (string, error) { return opts.Paste(wait, address) })
			if err == nil {
				arrivals <- l.pasted(pasted, state)
			} else if opts.Open == nil || len(l.sockets) == 0 {
				arrivals <- arrival{err: fmt.Errorf("reading the pasted address: %w", err)}
			}
		})
	}
	defer func() {
		close(finished)
		if claimed.Swap(true) {
			<-answered
		}
		srv.Close()
		cancel()
		workers.Wait()
	}()

	select {
	case a := <-arrivals:
		if a.err == nil {
			return finish(a.cb)
		}
		if wait.Err() == nil {
			return a.err
		}
	case <-wait.Done():
		// A callback that has arrived beats the timer.
		if len(arrivals) > 0 && ctx.Err() == nil {
			if a := <-arrivals; a.err == nil {
				return finish(a.cb)
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return fmt.Errorf("the browser did not come back to %s within %v (if it showed an error, check client_id and %s): %w",
		display(l.redirect), opts.timeout(), redirectSetting, wait.Err())
}

func (l *listener) pasted(text, state string) arrival {
	u, err := parseHTTP(strings.TrimSpace(text))
	if err != nil || !sameOrigin(u, l.redirect) {
		return arrival{err: fmt.Errorf("the pasted address does not begin with %s", display(l.redirect))}
	}
	cb, err := l.match(u, state)
	return arrival{cb, err}
}

// page answers the browser. Nothing from the request appears in it.
func page(w http.ResponseWriter, status int, text string) {
	h := w.Header()
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Connection", "close")
	h.Set("Content-Length", strconv.Itoa(len(text)+1))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text+"\n")
	// The listener may close as soon as this returns.
	response := http.NewResponseController(w)
	_ = response.SetWriteDeadline(time.Now().Add(10 * time.Second))
	_ = response.Flush()
}
