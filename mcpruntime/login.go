package mcpruntime

import (
	"context"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// Login signs in to a server on a desktop, and connects to it again with the
// new login. No call ever does this by itself, unless the host opted in through
// oauth.Options. Every login ends with an EventLoginEnd.
func (s *Session) Login(ctx context.Context, server string, opts *oauth.LoginOptions) error {
	return s.changeLogin(ctx, server, true, func(ctx context.Context, t oauth.Target) error { return s.m.oauth.Login(ctx, t, opts) })
}

// BeginLogin starts a login for a web service, and returns the URL to send the
// person to. CompleteLogin may run on another replica with the same token store.
func (s *Session) BeginLogin(ctx context.Context, server string, opts *oauth.LoginOptions) (authorizationURL string, err error) {
	err = s.changeLogin(ctx, server, false, func(ctx context.Context, t oauth.Target) (err error) {
		authorizationURL, err = s.m.oauth.Begin(ctx, t, opts)
		return err
	})
	return authorizationURL, err
}

// CompleteLogin finishes a login with the URL at which the browser came back.
// Pick the Session by the browser's own session, never by anything in that URL.
func (s *Session) CompleteLogin(ctx context.Context, server, callbackURL string) error {
	return s.changeLogin(ctx, server, true, func(ctx context.Context, t oauth.Target) error { return s.m.oauth.Complete(ctx, t, callbackURL) })
}

// Logout forgets the tenant's login to a server, revokes it where it can, and
// drops the tools that came with it. It works for a server that is disabled or
// has Err set too, as long as its URL is known.
func (s *Session) Logout(ctx context.Context, server string) error {
	if b := s.binding(server); b != nil && !b.server.usable() && b.server.usesOAuth() && b.server.origin() != "" {
		c := newConn(s.m, s.scopeOf(b.server), b.server, nil) // It is never dialled.
		defer c.cancel()
		return s.changeLoginOf(ctx, b, c, true, s.m.oauth.Logout)
	}
	return s.changeLogin(ctx, server, true, s.m.oauth.Logout)
}

type loginChange func(context.Context, oauth.Target) error

func (s *Session) changeLogin(ctx context.Context, name string, reconnect bool, change loginChange) error {
	b, c, err := s.connOf(name)
	if err != nil {
		return err
	}
	return s.changeLoginOf(ctx, b, c, reconnect, change)
}

func (s *Session) changeLoginOf(ctx context.Context, b *binding, c *conn, reconnect bool, change loginChange) (err error) {
	name := b.server.Name
	switch {
	case c.auth == nil:
		return failf(ErrInvalidArguments, "server %q does not use OAuth: it is not an HTTP server, it has a token of its own, or OAuth is off for it", name)
	case s.tenant != c.key.tenant:
		return failf(ErrDenied, "server %q is shared by all tenants, so only the tenant \"\" may change its login", name)
	}
	var a activity
	if ctx, err = s.begin(ctx, &a, true); err != nil {
		return err
	}
	defer a.end()
	if err := s.m.admit(ctx, c.key.tenant, b.server); err != nil {
		return failf(ErrUnavailable, "server %q: %w", name, err)
	}
	if err := callHost(s.m.logger, "a login", func() error { return change(ctx, c.oauthTarget(b.server)) }); err != nil || !reconnect {
		return err
	}

	for _, other := range s.m.allConns() {
		if server := other.spec.Load(); other.auth != nil && other.key.tenant == c.key.tenant && server.Name == name && server.HTTP.URL == b.server.HTTP.URL {
			other.restart(true)
		}
	}
	return nil
}

func (c *conn) announceLogin(result oauth.LoginResult) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for b := range c.users {
		if b.session.tenant == c.key.tenant {
			b.session.events.push(Event{Kind: EventLoginEnd, Server: b.server.Name, Err: result.Err}, 0)
		}
	}
}
