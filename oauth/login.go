package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

// LoginOptions configure one login.
type LoginOptions struct {
	// Open shows the authorization URL to the person, as a rule in a browser. It
	// may return at once, or block until its context ends; an error ends the
	// login. [Client.Login] needs Open or Paste.
	Open func(ctx context.Context, url string) error
	// Paste returns the address at which the browser ended up, for a browser on
	// another machine. It runs beside the loopback listener, and must return when
	// its context ends because the listener was first. After an error, the
	// listener alone is waited for if there is an Open. Nil offers no pasting.
	Paste func(ctx context.Context, authorizationURL string) (callbackURL string, err error)
	// Scopes are asked for in place of the configured or discovered ones. Empty
	// leaves the choice to those.
	Scopes []string
	// Timeout is how long the person has. Zero means five minutes.
	Timeout time.Duration
	// RedirectURL is the host's callback, used unless [Config.RedirectURL] is
	// set. [Client.Begin] needs one of the two.
	RedirectURL string
}

func (o *LoginOptions) timeout() time.Duration { return cmp.Or(max(o.Timeout, 0), 5*time.Minute) }

// Login logs in to t on a desktop, and saves the login. It listens on loopback
// for the browser's return. With a grant that needs no person, it gets a token.
func (c *Client) Login(ctx context.Context, t Target, opts *LoginOptions) error {
	s, err := c.server(t)
	if err == nil {
		_, err = s.login(ctx, cmp.Or(opts, &LoginOptions{}))
	}
	s.report(err)
	return err
}

// Begin starts a login in a service, and returns the URL to send the person to.
// The login waits in the Store for [Client.Complete], on any replica. The URL's
// state parameter comes back in the callback, and can be used to find the Target.
func (c *Client) Begin(ctx context.Context, t Target, opts *LoginOptions) (authorizationURL string, err error) {
	s, err := c.server(t)
	if err == nil {
		authorizationURL, err = s.begin(ctx, cmp.Or(opts, &LoginOptions{}))
	}
	if err != nil {
		s.report(err)
	}
	return authorizationURL, err
}

// Complete finishes the login that [Client.Begin] started for the same Target,
// given the URL of the callback, of which only the query counts. It works once.
// The tenant must come from the browser's own session, never from the URL: that
// keeps one user from completing a login for another.
func (c *Client) Complete(ctx context.Context, t Target, callbackURL string) error {
	s, err := c.server(t)
	if err != nil {
		return err
	}
	cb, err := parseCallbackURL(callbackURL)
	if err != nil {
		return s.fail(StepAuthorization, err)
	}
	ctx, done, err := s.start(ctx)
	if err != nil {
		return err
	}
	p, err := s.takePending(ctx, cb.state)
	if err == nil {
		err = s.finish(ctx, p, cb)
	}
	done()
	if p != nil { // A stray callback ends no login.
		s.report(err)
	}
	return err
}

// Logout forgets t's login, and revokes its tokens if the issuer has an endpoint
// for that. A failure to revoke is only logged.
func (c *Client) Logout(ctx context.Context, t Target) error {
	s, err := c.server(t)
	if err != nil {
		return err
	}
	var old *record // A store that loses its answer to the deletion shows none the second time.
	if _, err := s.update(ctx, func(r *record) *record { old = cmp.Or(r, old); return nil }); err != nil {
		return err
	}
	s.forgetFailures()
	if old != nil {
		s.e.usesOAuth.Store(true)
		s.revoke(ctx, old, old.Token)
	}
	return nil
}

// Status reports whether t has a login. Without one, it asks the server whether
// it uses OAuth.
func (c *Client) Status(ctx context.Context, t Target) (State, error) {
	s, err := c.server(t)
	if err != nil {
		return StateUnknown, err
	}
	if s.Config.Disabled {
		return StateUnsupported, nil
	}
	rec, err := s.load(ctx)
	switch {
	case err != nil:
		return StateUnknown, err
	case rec.hasToken() && (!rec.Token.expired(time.Now()) || s.canRenew(rec)):
		return (&Transport{s: s}).State(), nil
	case rec != nil:
		return StateNotLoggedIn, nil
	case s.url.Scheme != "https" && !isLoopbackHost(s.url.Hostname()):
		return StateUnsupported, nil
	}
	switch _, err := s.discover(ctx, nil); {
	case errors.Is(err, errNoOAuth):
		return StateUnsupported, nil
	case err != nil:
		return StateUnknown, err
	}
	return StateNotLoggedIn, nil
}

func (s *server) report(err error) {
	if s.OnLogin != nil {
		_ = panics.Guard(s.c.opts.Logger, "OnLogin", func() error { s.OnLogin(LoginResult{Server: s.Name, Err: err}); return nil })
	}
}

func (s *server) forgetFailures() {
	s.e.rejected.Store(nil)
	s.e.failed.Store(nil)
	s.c.setDeclined(s.e.key, false)
}

// start ties a login to the Client: Close cancels it, and waits for done.
func (s *server) start(ctx context.Context) (_ context.Context, done func(), _ error) {
	if s.Config.Disabled {
		return nil, nil, s.fail(StepConfig, errors.New("OAuth is disabled for this server"))
	}
	if !s.c.hold() {
		return nil, nil, s.fail(StepConfig, errClosed)
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.c.ctx, cancel)
	return ctx, func() { stop(); cancel(); s.c.work.Done() }, nil
}

// login runs a whole login, and reports whether it got as far as the person.
func (s *server) login(ctx context.Context, opts *LoginOptions) (prompted bool, _ error) {
	ctx, done, err := s.start(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	previous, err := s.load(ctx)
	if err != nil {
		return false, err
	}
	if !s.Config.interactive() {
		if _, err = s.obtain(ctx, previous.serial(), opts.Scopes, nil); err == nil {
			s.forgetFailures()
		}
		return false, err
	}
	if opts.Open == nil && opts.Paste == nil {
		return false, s.fail(StepConfig, errors.New("a login needs LoginOptions.Open or Paste"))
	}
	d, err := s.discover(ctx, previous)
	if err != nil {
		return false, err
	}
	l, err := s.listen(opts, previous)
	if err != nil {
		return false, s.fail(StepAuthorization, err)
	}
	defer l.close()
	p, address, err := s.newPending(ctx, d, previous, l.redirect.String(), opts)
	if err != nil {
		return false, err
	}
	err = l.await(ctx, opts, address, p.State, func(cb *callback) error { return s.finish(ctx, p, cb) })
	return true, s.fail(StepAuthorization, err)
}

func (s *server) begin(ctx context.Context, opts *LoginOptions) (string, error) {
	ctx, done, err := s.start(ctx)
	if err != nil {
		return "", err
	}
	defer done()
	if !s.Config.interactive() {
		return "", s.fail(StepConfig, fmt.Errorf("the %s grant involves no browser; use Login", s.Config.Grant))
	}
	redirect := cmp.Or(s.Config.RedirectURL, opts.RedirectURL)
	if _, err := parseSecure(redirect); err != nil {
		return "", s.fail(StepConfig, fmt.Errorf("set LoginOptions.RedirectURL to the service's callback: %w", err))
	}
	previous, err := s.load(ctx)
	if err != nil {
		return "", err
	}
	d, err := s.discover(ctx, previous)
	if err != nil {
		return "", err
	}
	p, address, err := s.newPending(ctx, d, previous, redirect, opts)
	if err != nil {
		return "", err
	}
	data, err := json.Marshal(p)
	if err != nil {
		return "", s.fail(StepStore, err)
	}
	// The state is random, so the key is free.
	if _, err := s.c.store.Swap(ctx, &Change{Key: s.pendingKey(p.State), New: data, TTL: opts.timeout()}); err != nil {
		return "", s.fail(StepStore, unavailable(err))
	}
	return address, nil
}

// pendingKey binds a pending login to its tenant and server.
func (s *server) pendingKey(state string) string { return "pending-" + digest(s.e.key, state) }

// takePending removes a pending login from the store. Only one caller gets it.
func (s *server) takePending(ctx context.Context, state string) (*pending, error) {
	key := s.pendingKey(state)
	unknown := s.fail(StepAuthorization, errors.New("no such login is waiting: it has expired, was completed, or belongs to another tenant or server"))
	data, err := s.c.store.Load(ctx, key)
	if err != nil {
		return nil, s.fail(StepStore, unavailable(err))
	}
	if data == nil {
		return nil, unknown
	}
	p, err := decode[pending](data)
	if err != nil {
		return nil, s.fail(StepStore, err)
	}
	taken, err := s.c.store.Swap(ctx, &Change{Key: key, Old: data})
	if err != nil {
		return nil, s.fail(StepStore, unavailable(err))
	}
	if !taken || time.Now().After(p.Expires) {
		return nil, unknown
	}
	return p, nil
}

// newPending gets a client, and returns a login with its authorization URL.
func (s *server) newPending(ctx context.Context, d *discovery, previous *record, redirect string, opts *LoginOptions) (*pending, string, error) {
	var wanted []string
	if previous.isFrom(d.issuer) {
		wanted = previous.Wanted
	}
	scopes := chooseScopes(s.Config, d, opts.Scopes, wanted)
	c, err := s.client(ctx, d.issuer, previous, redirect, scopes)
	if err != nil {
		return nil, "", err
	}
	rec, err := newRecord(d, c, scopes)
	if err != nil {
		return nil, "", s.fail(StepAuthorization, err)
	}
	// What a step-up added lasts until a logout: the next login would lose it again.
	usual := chooseScopes(s.Config, d, nil, nil)
	rec.Wanted = slices.DeleteFunc(slices.Clone(wanted), func(scope string) bool {
		return slices.Contains(usual, scope) || !slices.Contains(rec.Scopes, scope)
	})
	p := &pending{
		Version:       formatVersion,
		State:         rand.Text(),
		Verifier:      oauth2.GenerateVerifier(),
		NeedsIss:      bool(d.issuer.SendsIss),
		ForcedConsent: forcesConsent(s.Config, d.issuer, rec.Scopes),
		Expires:       time.Now().Add(opts.timeout()).UTC(),
		Login:         *rec,
	}
	address, err := authorizationURL(s.Config, d.issuer, p)
	return p, address, s.fail(StepAuthorization, err)
}

// finish checks the callback, redeems its code and saves the login.
func (s *server) finish(ctx context.Context, p *pending, cb *callback) error {
	rec := &p.Login
	if err := cb.check(rec.Issuer, p.NeedsIss); err != nil {
		if refusalCode(err) == "invalid_scope" {
			s.forgetScopes(ctx)
		}
		if p.ForcedConsent {
			err = adviseOnConsent(err)
		}
		return s.fail(StepAuthorization, err)
	}
	// The code works once, so a browser that leaves must not cancel its exchange.
	t, err := s.requestToken(context.WithoutCancel(ctx), rec, url.Values{
		"grant_type":    {"authorization_code"},
		"code":          {cb.code},
		"code_verifier": {p.Verifier},
		"redirect_uri":  {rec.Client.RedirectURL},
	})
	if err != nil {
		return s.fail(StepToken, err)
	}
	rec.Token = t
	s.forgetFailures()
	_, err = s.commit(func(r *record) *record {
		if r != nil && r.ID == rec.ID {
			return r
		}
		return rec
	})
	return err
}

// forgetScopes keeps a scope that the issuer lacks, or has withdrawn, from spoiling
// every later login. If the store fails, the next refusal tries again.
func (s *server) forgetScopes(ctx context.Context) {
	if old, _ := s.reload(ctx); old != nil {
		_, _ = s.updateDetached(editLogin(old.ID, func(r *record) { r.Scopes, r.Wanted = nil, nil }))
	}
}
