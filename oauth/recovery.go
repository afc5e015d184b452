package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A recovery answers the challenges to one request, and knows what it has already tried.
type recovery struct {
	*server
	transport *Transport

	nonces    int
	renewed   bool
	loggedIn  bool
	steppedUp bool
}

// answer deals with a challenge to a request that carried the token of sent. It
// reports whether to send the request again. With neither that nor an error,
// the response stands.
func (rc *recovery) answer(req *http.Request, resp *http.Response, c *challenge, sent *record) (again bool, _ error) {
	ctx := req.Context()
	if c.code == "use_dpop_nonce" && sent.hasToken() && sent.Token.DPoP {
		rc.nonces++
		return rc.nonces <= 2 && resp.Header.Get("DPoP-Nonce") != "", nil
	}
	rc.nonces = 0
	moreScope := c.code == "insufficient_scope" && sent.hasToken()
	if !moreScope {
		rc.e.challenge.Store(c)
	}
	if rc.e.current().hasToken() && rc.e.current().serial() != sent.serial() {
		return true, rc.transport.prepare(ctx)
	}
	rec, err := rc.store().reload(ctx)
	switch {
	case err != nil && rc.Config.interactive():
		return false, err
	case err != nil:
		rec = rc.e.current()
	case rec.hasToken() && rec.serial() != sent.serial():
		return true, rc.transport.prepare(ctx)
	}
	// Ending a session is no reason to bother a person.
	mayPrompt := req.Method != http.MethodDelete
	if moreScope && rec.hasToken() {
		return rc.stepUp(ctx, rec, c, mayPrompt)
	}
	err = rc.replaceToken(ctx, rec, c.scopes, mayPrompt)
	if errors.Is(err, ErrLoginRequired) && rc.Config.interactive() && mayPrompt {
		rc.handover().saveChallenge(ctx, c)
	}
	return err == nil, err
}

// replaceToken finds a successor to rec's token, which is missing or refused.
// needed are the scopes of the challenge.
func (rc *recovery) replaceToken(ctx context.Context, rec *record, needed []string, mayPrompt bool) error {
	e := rc.e
	cause := rc.needLogin(StepAuthorization, "no login is stored")
	if rec.hasToken() {
		cause = rc.needLogin(StepAuthorization, "the server refuses the login's token")
	}
	pause := rc.c.timing.coolDown
	if rc.canRenew(rec) && !rc.renewed && !rc.loggedIn && !e.rejected.Load().holds(rec.serial()) {
		rc.renewed = true
		if b := e.failed.Load(); b != nil && errors.Is(b.err, errNoOAuth) {
			e.failed.Store(nil) // Now there is a challenge to follow.
		}
		if _, cause = rc.renewer().renew(ctx, rec, nil); !errors.Is(cause, ErrLoginRequired) {
			return cause
		}
		pause = 0 // A failed renewal sets its own.
	}
	if rec.hasToken() && !e.rejected.Load().holds(rec.serial()) {
		e.rejected.Store(&recentFailure{serial: rec.serial(), until: time.Now().Add(pause)})
	}
	if rc.loggedIn {
		rc.c.setDeclined(e.key, true) // Another prompt would end the same way.
		return cause
	}
	if !mayPrompt {
		return cause
	}
	// Some servers answer 401 to a live token that lacks a scope. A login for that
	// scope alone would lose the others.
	if live := e.current(); live.hasToken() && !live.Token.expired(time.Now()) &&
		rc.Config.interactive() && len(rc.Config.Scopes) == 0 && !containsAll(live.Scopes, needed) {
		if err := rc.store().want(ctx, live, needed); err != nil {
			return err
		}
	}
	rc.loggedIn = true
	return rc.autoLogin(ctx, rec, nil, cause)
}

// stepUp asks for rec's scopes together with those that the server needs.
func (rc *recovery) stepUp(ctx context.Context, rec *record, c *challenge, mayPrompt bool) (again bool, err error) {
	needed := c.scopes
	lack := "the scope " + quote(strings.Join(needed, " "))
	switch {
	case len(needed) == 0 && len(rc.Config.Scopes) > 0:
		lack = "a scope that the server does not name; add it to " + scopesSetting
	case len(needed) == 0:
		needed, lack = rc.discoverer().advertisedScopes(ctx, c), "a scope that the server does not name"
	case containsAll(rec.Token.Scopes, needed):
		return false, nil // No login would change the answer.
	}
	futile := containsAll(rec.Scopes, needed) || rc.e.stepUps.Load() >= maxStepUps
	if !rc.Config.interactive() {
		if futile {
			return false, nil
		}
		rc.steppedUp = true
		fresh, err := rc.renewer().renew(ctx, rec, union(rec.Scopes, needed))
		if err != nil || containsAll(fresh.Scopes, needed) {
			rc.e.stepUps.Add(1)
		}
		return err == nil, err
	}
	if err := rc.store().want(ctx, rec, needed); err != nil {
		return false, err
	}
	err = rc.needLogin(StepAuthorization, "the request needs %s", lack)
	// Where no scope is named, the issuer's defaults may have changed. That is worth one prompt.
	if mayPrompt && (!futile || len(c.scopes) == 0 && !rc.loggedIn && rc.e.stepUps.Load() == 0) {
		rc.steppedUp, rc.loggedIn = true, true
		err = rc.autoLogin(ctx, rec, append([]string{}, needed...), err)
	}
	return err == nil, err
}

// autoLogin replaces stale with a new login if the host allows it, and otherwise
// returns cause. needed are the scopes of a step-up, and nil for any other login.
func (rc *recovery) autoLogin(ctx context.Context, stale *record, needed []string, cause error) error {
	c := rc.c
	if c.opts.AutoLogin == nil || !rc.Config.interactive() {
		return cause
	}
	_, err := rc.e.prompting.do(c, func() (*record, error) {
		if rec := rc.e.current(); rec.hasToken() && rec.serial() != stale.serial() {
			return rec, nil
		}
		if c.isDeclined(rc.e.key) {
			return nil, cause
		}
		given := c.opts.AutoLogin(rc.Target)
		if given == nil {
			return nil, cause
		}
		opts := *given
		if needed != nil {
			rc.e.stepUps.Add(1)
			if len(opts.Scopes) > 0 {
				opts.Scopes = union(opts.Scopes, stale.Scopes, needed)
			}
		}
		prompted, err := rc.login().run(c.ctx, &opts)
		if err != nil && prompted {
			c.setDeclined(rc.e.key, true)
		}
		// The hook runs outside the shared work, so that it may make requests itself.
		c.work.Go(func() { rc.report(err) })
		if e, ok := errors.AsType[*Error](err); ok && (prompted || !errors.Is(err, ErrUnavailable)) {
			// %v: a login that timed out is not a request that did.
			return nil, &Error{rc.Name, e.Step, e.Code, fmt.Errorf("%w: %v", ErrLoginRequired, e.Err)} //nolint:errorlint // See above.
		}
		return nil, err
	}).wait(ctx)
	return err
}
