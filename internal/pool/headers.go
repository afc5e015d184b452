package pool

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/redact"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// headerTransport adds a server's configured headers and token to requests for
// its own origin, and to no others.
type headerTransport struct{ conn *conn }

func (t headerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	h := t.conn.spec.Load().HTTP
	if fromLogin := req.Header["Authorization"]; len(fromLogin) > 0 {
		t.conn.explainer.secrets.Add(redact.Credential(fromLogin[0]))
	}
	if len(h.Header) == 0 && h.HeaderFunc == nil && h.Token == nil || transport.Origin(req.URL) != h.Origin {
		return t.send(req, h)
	}
	first, err := t.withHeaders(req, h)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, notSentError{err}
	}
	resp, err := t.send(first, h)
	if err != nil || resp.StatusCode != http.StatusUnauthorized || h.OnUnauthorized == nil {
		return resp, err
	}
	resp.Request = first
	if again := t.renewed(req, resp, h); again != nil {
		_ = resp.Body.Close()
		return t.send(again, h)
	}
	return resp, nil
}

// renewed returns a refused request with new credentials, or nil if there are none.
func (t headerTransport) renewed(req *http.Request, refusal *http.Response, h *HTTP) *http.Request {
	_ = t.conn.pool.opts.Guard.Run("OnUnauthorized", func() error { h.OnUnauthorized(refusal); return nil })
	again, err := t.withHeaders(req, h)
	if err != nil || maps.EqualFunc(again.Header, refusal.Request.Header, slices.Equal) {
		return nil
	}
	if req.Body != nil && req.Body != http.NoBody {
		if req.GetBody == nil {
			return nil
		}
		if again.Body, err = req.GetBody(); err != nil {
			return nil
		}
	}
	return again
}

func (t headerTransport) withHeaders(req *http.Request, h *HTTP) (*http.Request, error) {
	req = req.Clone(req.Context())
	return req, t.conn.pool.opts.Guard.Run("the server's Token or HeaderFunc", func() error { return t.addHeaders(req, h) })
}

func (t headerTransport) send(req *http.Request, h *HTTP) (*http.Response, error) {
	p, base := t.conn.pool, h.RoundTripper
	if base == nil {
		base = p.opts.RoundTripper
	}
	if base == nil {
		return p.transport.RoundTrip(req)
	}
	return guardedRoundTripper{p.opts.Guard, "the RoundTripper", base}.RoundTrip(req)
}

func (t headerTransport) addHeaders(req *http.Request, h *HTTP) error {
	secrets := t.conn.explainer.secrets
	kept := req.Header["Cookie"] // what the server has set
	delete(req.Header, "Cookie")
	defer addCookies(req, kept)
	setHeaders(req, h.Header)
	if h.HeaderFunc != nil {
		header, err := h.HeaderFunc(req.Context())
		if err != nil {
			return fmt.Errorf("getting its headers: %w", err)
		}
		setHeaders(req, header)
		for _, values := range header {
			for _, v := range values {
				secrets.Add(redact.Credential(v))
			}
		}
	}
	if h.Token != nil {
		token, err := h.Token(req.Context())
		if err != nil {
			return fmt.Errorf("getting its token: %w", err)
		}
		if token == "" {
			return errors.New("its Token function returned an empty token")
		}
		req.Header.Set("Authorization", "Bearer "+token)
		secrets.Add(token)
	}
	return nil
}

// addCookies adds the cookies of a Cookie header's lines, but for those whose names
// the request already has.
func addCookies(req *http.Request, lines []string) {
	for _, line := range lines {
		cookies, _ := http.ParseCookie(line) // We wrote it.
		configured := req.Cookies()
		for _, cookie := range cookies {
			if !slices.ContainsFunc(configured, func(c *http.Cookie) bool { return c.Name == cookie.Name }) {
				req.AddCookie(cookie)
			}
		}
	}
}

// setHeaders leaves the protocol's own headers alone: a configured Accept or
// Mcp-Session-Id would break every request.
func setHeaders(req *http.Request, header http.Header) {
	for name, values := range header {
		switch name = http.CanonicalHeaderKey(name); name {
		case "Accept", "Content-Type", "Content-Length", "Last-Event-Id", "Mcp-Session-Id", "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name":
		case "Host":
			if len(values) > 0 {
				req.Host = values[0]
			}
		default:
			req.Header[name] = slices.Clip(values)
		}
	}
}

// notSentError tells the client that a request never left.
type notSentError struct{ error }

func (notSentError) NotSent() bool   { return true }
func (e notSentError) Unwrap() error { return e.error }

// guardedRoundTripper is for one that runs a host's code, or reads its token store.
type guardedRoundTripper struct {
	guard callback.Guard
	what  string
	next  http.RoundTripper
}

func (g guardedRoundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	return callback.Value(g.guard, g.what, func() (*http.Response, error) { return g.next.RoundTrip(req) })
}
