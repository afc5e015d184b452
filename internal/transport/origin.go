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
	"net/url"
	"strings"
	"time"
)

const maxRedirects = 5

// NewHTTPTransport returns a transport tuned for many calls to few hosts. It
// finds a connection that the network has dropped within a minute.
func NewHTTPTransport() *http.Transport {
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 3}
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second, KeepAliveConfig: keepAlive}).DialContext,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        90 * time.Second,
		TLSHandshakeTimeout:    10 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}

// An origin makes HTTP requests to one scheme, host and port, and no other.
type origin struct {
	url     *url.URL
	rt      http.RoundTripper
	own     *http.Transport // set if rt is ours to close
	cookies *cookies        // nil if they are left to rt
}

// A request is one HTTP request to an origin.
type request struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	fresh  bool // see Outgoing.Fresh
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
func (o *origin) do(ctx context.Context, r request) (*http.Response, *Error) {
	for hops := 0; ; hops++ {
		resp, failure := o.roundTrip(ctx, r)
		if failure != nil || !isRedirect(r.method, resp.StatusCode) {
			return resp, failure
		}
		resp.Body.Close()
		var err error
		if r.url, err = o.resolve(r.url, resp.Header.Get("Location"), "redirect"); err == nil && hops == maxRedirects {
			err = fmt.Errorf("the server redirected more than %d times", maxRedirects)
		}
		if err != nil {
			return nil, &Error{Kind: KindHTTP, Status: resp.StatusCode, Err: err}
		}
		r.header = r.header.Clone()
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

func (o *origin) roundTrip(ctx context.Context, r request) (*http.Response, *Error) {
	w, body := &requestTrace{closeIdle: r.fresh}, r.body
	o.cookies.add(r.url, r.header)
	// On HTTP/2, Close retires the shared connection once its streams have ended.
	req := (&http.Request{Method: r.method, URL: r.url, Host: r.url.Host, Header: r.header, Close: r.fresh, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}).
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
	if err != nil && w.stage.Load() == stageDiscarded && ctx.Err() == nil {
		r.header = r.header.Clone()
		return o.roundTrip(ctx, r) // The pool has one idle connection fewer.
	}
	if err != nil {
		return nil, Lost(w.maybeSent(err), err)
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	resp.Request = req
	o.cookies.keep(r.url, resp)
	return resp, nil
}
