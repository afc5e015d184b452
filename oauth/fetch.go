package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
)

const (
	maxBody          = 1 << 20
	maxFetchRequests = 10
)

// errNotFound means that a URL holds no metadata document.
var errNotFound = errors.New("no metadata document")

// A reply is a whole response.
type reply struct {
	status int
	header http.Header
	body   []byte
}

func transient(status int) bool {
	return status >= 500 && status != http.StatusNotImplemented ||
		status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// A fetcher sends the OAuth requests of a server, under the address rule.
type fetcher struct{ *server }

// do sends one OAuth request. It follows no redirect.
func (f fetcher) do(req *http.Request) (*reply, error) {
	if err := checkSecure(req.URL); err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	failed := func(err error) (*reply, error) {
		if errors.Is(err, context.Canceled) {
			err = cmp.Or(context.Cause(req.Context()), err)
		}
		err = fmt.Errorf("%s: %w", display(req.URL), err)
		if errors.Is(err, errAddressRefused) || errors.Is(err, context.Canceled) {
			return nil, err
		}
		return nil, unavailable(err)
	}
	transport, err := f.route(req)
	if err != nil {
		return failed(err)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return failed(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	if err != nil {
		return failed(err)
	}
	if len(body) > maxBody && resp.StatusCode < 300 {
		return nil, fmt.Errorf("%s: the response is over %d bytes", display(req.URL), maxBody)
	}
	return &reply{resp.StatusCode, resp.Header, body}, nil
}

// fetch gets a metadata document, following redirects within its origin.
func fetch[T any](ctx context.Context, f fetcher, address string) (*T, error) {
	u, err := parseSecure(address)
	if err != nil {
		return nil, err
	}
	for range maxFetchRequests {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
		if err != nil {
			return nil, err
		}
		r, err := f.do(req)
		if err != nil {
			return nil, err
		}
		switch {
		case r.status == http.StatusOK:
			doc := new(T)
			if !json.Valid(r.body) { // Many sites answer every path with their home page.
				return nil, fmt.Errorf("%w at %s: the response is not JSON", errNotFound, display(u))
			}
			if err := json.Unmarshal(r.body, doc); err != nil {
				return nil, fmt.Errorf("%s: %w", display(u), err)
			}
			return doc, nil
		case transient(r.status):
			return nil, unavailable(fmt.Errorf("%s answered HTTP %d", display(u), r.status))
		case r.status/100 != 3 || r.header.Get("Location") == "":
			return nil, fmt.Errorf("%w at %s: HTTP %d", errNotFound, display(u), r.status)
		}
		next, err := u.Parse(r.header.Get("Location"))
		if err != nil || !sameOrigin(next, u) {
			return nil, fmt.Errorf("%s redirects to another origin, which is not followed", display(u))
		}
		u = next
	}
	return nil, fmt.Errorf("%s: still redirected after %d requests", display(u), maxFetchRequests)
}

// fetchFirst returns the first document at urls that accept takes. The error
// is errNotFound only if that is true of them all: a failure must not look like
// a server from before metadata.
func fetchFirst[T any](ctx context.Context, f fetcher, urls []string, accept func(doc *T, url string) error) (*T, error) {
	var worst error
	for _, u := range urls {
		doc, err := fetch[T](ctx, f, u)
		if err == nil {
			if err = accept(doc, u); err == nil {
				return doc, nil
			}
			if !errors.Is(err, errNotFound) {
				return nil, err
			}
		}
		if worst == nil || errors.Is(worst, errNotFound) && !errors.Is(err, errNotFound) {
			worst = err
		}
		if ctx.Err() != nil {
			return nil, err
		}
	}
	return nil, worst
}

// route returns the transport for one OAuth request. Outside the server's
// origin it is a new one, so that no connection outlives the check that let it be.
func (f fetcher) route(req *http.Request) (http.RoundTripper, error) {
	if sameOrigin(req.URL, f.url) {
		return f.Base, nil
	}
	check := func(host string, addr netip.Addr) error { return f.addresses().check(req.Context(), host, addr) }
	var proxy *url.URL
	// Plain http is allowed for every name of loopback, so none may go to a proxy.
	if f.c.dialer().usesProxy() && !isLoopbackHost(req.URL.Hostname()) {
		var err error
		if proxy, err = http.ProxyFromEnvironment(req); err != nil {
			return nil, errors.New("the environment's proxy setting is malformed")
		}
	}
	if proxy != nil {
		// The proxy dials, and may know names that this machine does not: check
		// what can be seen from here.
		addrs, _ := f.c.dialer().lookup(req.Context(), req.URL.Hostname())
		for _, addr := range addrs {
			if err := check(req.URL.Hostname(), addr.Unmap()); err != nil {
				return nil, err
			}
		}
		check = nil
	}
	t := f.c.dialer().newTransport(check)
	t.DisableKeepAlives = true
	return t, nil
}
