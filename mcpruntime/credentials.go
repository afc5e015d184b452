package mcpruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/transport"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// storeTimeout bounds a read or write of a store that start-up can do without.
const storeTimeout = 2 * time.Second

// newRoundTripper stacks OAuth, if it is on, over the configured headers.
func (c *conn) newRoundTripper(server *Server) (http.RoundTripper, *oauth.Transport) {
	if !server.usesOAuth() {
		return headerTransport{c}, nil
	}
	auth := c.m.oauth.Transport(c.oauthTarget(server))
	return guardedRoundTripper{c.logger, "the token store", auth}, auth
}

func (c *conn) oauthTarget(server *Server) oauth.Target {
	return oauth.Target{
		Tenant: c.key.tenant, Name: server.Name, URL: server.HTTP.URL, Config: server.HTTP.OAuth,
		Base: headerTransport{c}, OnLogin: c.announceLogin,
	}
}

func (s *Server) hasBearer() bool {
	if s.HTTP == nil {
		return false
	}
	for name := range s.HTTP.Header {
		if http.CanonicalHeaderKey(name) == "Authorization" {
			return true
		}
	}
	return s.HTTP.Token != nil
}

func (s *Server) usesOAuth() bool {
	return s.HTTP != nil && !s.hasBearer() && (s.HTTP.OAuth == nil || !s.HTTP.OAuth.Disabled)
}

// logsInWithAPerson reports whether only a login can get the server its first token.
func (s *Server) logsInWithAPerson() bool {
	return s.usesOAuth() && (s.HTTP.OAuth == nil || cmp.Or(s.HTTP.OAuth.Grant, oauth.GrantAuthorizationCode) == oauth.GrantAuthorizationCode)
}

// account returns the id of the current login, or "" if there is none or the
// store cannot tell.
func (c *conn) account(ctx context.Context) string {
	if c.auth == nil {
		return ""
	}
	account, err := c.readAccount(ctx)
	if err != nil {
		c.logger.Debug("the token store cannot be read", "error", err)
	}
	return account
}

func (c *conn) readAccount(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return fromHost(c.logger, "the token store", func() (string, error) { return c.auth.Account(ctx) })
}

// headerTransport adds a server's configured headers and token to requests for
// its own origin, and to no others.
type headerTransport struct{ conn *conn }

func (t headerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	c := t.conn
	h := c.spec.Load().HTTP
	if fromLogin := req.Header["Authorization"]; len(fromLogin) > 0 {
		c.secret.add(credentialOf(fromLogin[0]))
	}
	if len(h.Header) == 0 && h.HeaderFunc == nil && h.Token == nil || transport.Origin(req.URL) != c.origin {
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
	_ = callHost(t.conn.logger, "OnUnauthorized", func() error { h.OnUnauthorized(refusal); return nil })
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
	return req, callHost(t.conn.logger, "the server's Token or HeaderFunc", func() error { return t.addHeaders(req, h) })
}

func (t headerTransport) send(req *http.Request, h *HTTP) (*http.Response, error) {
	c := t.conn
	if h.RoundTripper == nil && c.m.transport != nil {
		return c.m.transport.RoundTrip(req)
	}
	base := h.RoundTripper
	if base == nil {
		base = c.m.opts.RoundTripper
	}
	return guardedRoundTripper{c.logger, "the RoundTripper", base}.RoundTrip(req)
}

func (t headerTransport) addHeaders(req *http.Request, h *HTTP) error {
	setHeaders(req, h.Header)
	if h.HeaderFunc != nil {
		header, err := h.HeaderFunc(req.Context())
		if err != nil {
			return fmt.Errorf("getting its headers: %w", err)
		}
		setHeaders(req, header)
		t.conn.secret.learnHeader(header)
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
		t.conn.secret.add(token)
	}
	return nil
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
			req.Header[name] = values[:len(values):len(values)]
		}
	}
}

// notSentError tells the client that a request never left.
type notSentError struct{ error }

func (notSentError) NotSent() bool   { return true }
func (e notSentError) Unwrap() error { return e.error }
