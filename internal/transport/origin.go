package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const maxRedirects = 5

// NewHTTPTransport returns a transport tuned for many calls to few hosts.
func NewHTTPTransport() *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        90 * time.Second,
		TLSHandshakeTimeout:    10 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: time.Minute},
	}
}

// An origin makes HTTP requests to one scheme, host and port, and no other.
type origin struct {
	url *url.URL
	rt  http.RoundTripper
	own *http.Transport // set if rt is ours to close
}

// newOrigin's errors never repeat the URL, which may hold a secret.
func newOrigin(rawURL string, rt http.RoundTripper) (*origin, *Error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, Lost(false, errors.New("the server's URL is not a valid http or https URL"))
	}
	o := &origin{url: u, rt: rt}
	if rt == nil {
		o.own = NewHTTPTransport()
		o.rt = o.own
	}
	return o, nil
}

func (o *origin) close() {
	if o.own != nil {
		o.own.CloseIdleConnections()
	}
}

// Origin returns the scheme, host and port of u, spelled so that equal origins
// are equal strings.
func Origin(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

// resolve reads an address that the server gave as its what, relative to base.
func (o *origin) resolve(base *url.URL, ref, what string) (*url.URL, error) {
	u, err := base.Parse(ref)
	if err != nil || ref == "" {
		return nil, fmt.Errorf("the server's %s is not a valid URL", what)
	}
	if theirs, ours := Origin(u), Origin(o.url); theirs != ours {
		return nil, fmt.Errorf("the server's %s leads from %s to %.200q: %w", what, ours, theirs, ErrOtherOrigin)
	}
	return u, nil
}

// do makes a request and follows redirects within the origin. The response's
// Request has the final URL.
func (o *origin) do(ctx context.Context, method string, u *url.URL, header http.Header, body []byte) (*http.Response, *Error) {
	for hops := 0; ; hops++ {
		resp, failure := o.roundTrip(ctx, method, u, header, body)
		if failure != nil || !isRedirect(method, resp.StatusCode) {
			return resp, failure
		}
		resp.Body.Close()
		var err error
		if u, err = o.resolve(u, resp.Header.Get("Location"), "redirect"); err == nil && hops == maxRedirects {
			err = fmt.Errorf("the server redirected more than %d times", maxRedirects)
		}
		if err != nil {
			return nil, &Error{Kind: KindHTTP, Status: resp.StatusCode, Err: err}
		}
		header = header.Clone()
	}
}

// isRedirect leaves out a 303 to a POST, which says that the POST was processed.
func isRedirect(method string, status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return status == http.StatusSeeOther && method == http.MethodGet
}

func (o *origin) roundTrip(ctx context.Context, method string, u *url.URL, header http.Header, body []byte) (*http.Response, *Error) {
	w := new(witness)
	req := (&http.Request{Method: method, URL: u, Host: u.Host, Header: header, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}).
		WithContext(w.watch(ctx))
	if user := o.url.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if body != nil {
		req.ContentLength, req.Body = int64(len(body)), io.NopCloser(bytes.NewReader(body))
		req.GetBody = func() (io.ReadCloser, error) {
			if w.replayIsUnsafe() {
				return nil, errors.New("the connection broke after the request was sent")
			}
			return io.NopCloser(bytes.NewReader(body)), nil
		}
	}
	resp, err := o.rt.RoundTrip(req)
	if err != nil {
		return nil, Lost(w.maybeSent(err), err)
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	resp.Request = req
	return resp, nil
}

// A witness follows a request through net/http, to tell afterwards whether it
// can have reached the server.
type witness struct {
	trace httptrace.ClientTrace
	stage atomic.Int32
	keyed atomic.Bool
}

const (
	stageUnknown   int32 = iota // the RoundTripper may not be net/http's
	stageDialing                // no connection yet, so nothing is written
	stageConnected              // anything may be written
	stageAnswered
)

// watch starts over at each attempt. net/http makes a second one only when the
// first was not processed, and an authorizing RoundTripper only after a refusal.
func (w *witness) watch(ctx context.Context) context.Context {
	w.trace = httptrace.ClientTrace{
		GetConn:              func(string) { w.stage.Store(stageDialing) },
		GotConn:              func(httptrace.GotConnInfo) { w.stage.Store(stageConnected) },
		GotFirstResponseByte: func() { w.stage.Store(stageAnswered) },
		WroteHeaderField: func(key string, _ []string) {
			if key == "Idempotency-Key" || key == "X-Idempotency-Key" {
				w.keyed.Store(true)
			}
		},
	}
	return httptrace.WithClientTrace(ctx, &w.trace)
}

// replayIsUnsafe covers the exception: given one of the headers above, which a
// configuration may add, net/http repeats a POST that may have run.
func (w *witness) replayIsUnsafe() bool {
	return w.keyed.Load() && w.stage.Load() == stageConnected
}

func (w *witness) maybeSent(err error) bool {
	if RefusedLocally(err) {
		return false
	}
	switch w.stage.Load() {
	case stageDialing:
		return false
	case stageUnknown:
		op, ok := errors.AsType[*net.OpError](err)
		return !ok || op.Op != "dial"
	}
	return !closedWhileIdle(err)
}

// closedWhileIdle knows an error that net/http does not export. It means that
// the server's close arrived before the request was begun.
func closedWhileIdle(err error) bool {
	return strings.HasSuffix(err.Error(), "http: server closed idle connection")
}

// IsHangUp reports whether err says that the peer closed the connection.
func IsHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || closedWhileIdle(err)
}

// RefusedLocally reports whether err says that a RoundTripper declined to send.
func RefusedLocally(err error) bool {
	var refusal interface{ NotSent() bool }
	return errors.As(err, &refusal) && refusal.NotSent()
}
