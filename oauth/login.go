package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"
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

// A loginFlow runs the steps of a login.
type loginFlow struct{ *server }

// start ties a login to the Client: Close cancels it, and waits for done.
func (f loginFlow) start(ctx context.Context) (_ context.Context, done func(), _ error) {
	if f.Config.Disabled {
		return nil, nil, f.fail(StepConfig, errors.New("OAuth is disabled for this server"))
	}
	if !f.c.hold() {
		return nil, nil, f.fail(StepConfig, errClosed)
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(f.c.ctx, cancel)
	return ctx, func() { stop(); cancel(); f.c.work.Done() }, nil
}

// run runs a whole login, and reports whether it got as far as the person.
func (f loginFlow) run(ctx context.Context, opts *LoginOptions) (prompted bool, _ error) {
	ctx, done, err := f.start(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	previous, err := f.store().load(ctx)
	if err != nil {
		return false, err
	}
	if !f.Config.interactive() {
		if _, err = f.machineGrant().obtain(ctx, previous.serial(), opts.Scopes, nil); err == nil {
			f.forgetFailures()
		}
		return false, err
	}
	if opts.Open == nil && opts.Paste == nil {
		return false, f.fail(StepConfig, errors.New("a login needs LoginOptions.Open or Paste"))
	}
	d, err := f.discoverer().discover(ctx, previous)
	if err != nil {
		return false, err
	}
	l, err := listen(f.server, opts, previous)
	if err != nil {
		return false, f.fail(StepAuthorization, err)
	}
	defer l.close()
	p, address, err := f.newPending(ctx, d, previous, l.redirect.String(), opts)
	if err != nil {
		return false, err
	}
	err = l.await(ctx, opts, address, p.State, func(cb *callback) error { return f.finish(ctx, p, cb) })
	return true, f.fail(StepAuthorization, err)
}

func (f loginFlow) begin(ctx context.Context, opts *LoginOptions) (string, error) {
	ctx, done, err := f.start(ctx)
	if err != nil {
		return "", err
	}
	defer done()
	if !f.Config.interactive() {
		return "", f.fail(StepConfig, fmt.Errorf("the %s grant involves no browser; use Login", f.Config.Grant))
	}
	redirect := cmp.Or(f.Config.RedirectURL, opts.RedirectURL)
	if _, err := parseSecure(redirect); err != nil {
		return "", f.fail(StepConfig, fmt.Errorf("set LoginOptions.RedirectURL to the service's callback: %w", err))
	}
	previous, err := f.store().load(ctx)
	if err != nil {
		return "", err
	}
	d, err := f.discoverer().discover(ctx, previous)
	if err != nil {
		return "", err
	}
	p, address, err := f.newPending(ctx, d, previous, redirect, opts)
	if err != nil {
		return "", err
	}
	if err := f.handover().savePending(ctx, p, opts.timeout()); err != nil {
		return "", err
	}
	return address, nil
}

// newPending gets a client, and returns a login with its authorization URL.
func (f loginFlow) newPending(ctx context.Context, d *discovery, previous *record, redirect string, opts *LoginOptions) (*pending, string, error) {
	var wanted []string
	if previous.isFrom(d.issuer) {
		wanted = previous.Wanted
	}
	scopes := chooseScopes(f.Config, d, opts.Scopes, wanted)
	c, err := f.registrar().client(ctx, d.issuer, previous, redirect, scopes)
	if err != nil {
		return nil, "", err
	}
	rec, err := newRecord(d, c, scopes)
	if err != nil {
		return nil, "", f.fail(StepAuthorization, err)
	}
	// What a step-up added lasts until a logout: the next login would lose it again.
	usual := chooseScopes(f.Config, d, nil, nil)
	rec.Wanted = slices.DeleteFunc(slices.Clone(wanted), func(scope string) bool {
		return slices.Contains(usual, scope) || !slices.Contains(rec.Scopes, scope)
	})
	p := &pending{
		Version:       formatVersion,
		State:         rand.Text(),
		Verifier:      oauth2.GenerateVerifier(),
		NeedsIss:      bool(d.issuer.SendsIss),
		ForcedConsent: forcesConsent(f.Config, d.issuer, rec.Scopes),
		Expires:       time.Now().Add(opts.timeout()).UTC(),
		Login:         *rec,
	}
	address, err := authorizationURL(f.Config, d.issuer, p)
	return p, address, f.fail(StepAuthorization, err)
}

// finish checks the callback, redeems its code and saves the login.
func (f loginFlow) finish(ctx context.Context, p *pending, cb *callback) error {
	rec := &p.Login
	if err := cb.check(rec.Issuer, p.NeedsIss); err != nil {
		if refusalCode(err) == "invalid_scope" {
			f.store().forgetScopes(ctx)
		}
		if p.ForcedConsent {
			err = adviseOnConsent(err)
		}
		return f.fail(StepAuthorization, err)
	}
	// The code works once, so a browser that leaves must not cancel its exchange.
	t, err := f.tokens().request(context.WithoutCancel(ctx), rec, url.Values{
		"grant_type":    {"authorization_code"},
		"code":          {cb.code},
		"code_verifier": {p.Verifier},
		"redirect_uri":  {rec.Client.RedirectURL},
	})
	if err != nil {
		return f.fail(StepToken, err)
	}
	rec.Token = t
	f.forgetFailures()
	_, err = f.store().commit(func(r *record) *record {
		if r != nil && r.ID == rec.ID {
			return r
		}
		return rec
	})
	return err
}
