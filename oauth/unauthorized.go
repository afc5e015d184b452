package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// attempts is what one request has already tried.
type attempts struct {
	nonces    int
	renewed   bool
	loggedIn  bool
	steppedUp bool
}

// answer deals with a challenge to a request that carried the token of sent. It
// reports whether to send the request again. With neither that nor an error,
// the response stands.
func (s *server) answer(req *http.Request, resp *http.Response, c *challenge, sent *record, tried *attempts) (again bool, _ error) {
	ctx := req.Context()
	if c.code == "use_dpop_nonce" && sent.hasToken() && sent.Token.DPoP {
		tried.nonces++
		return tried.nonces <= 2 && resp.Header.Get("DPoP-Nonce") != "", nil
	}
	tried.nonces = 0
	moreScope := c.code == "insufficient_scope" && sent.hasToken()
	if !moreScope {
		s.e.challenge.Store(c)
	}
	if s.e.current().hasToken() && s.e.current().serial() != sent.serial() {
		return true, s.prepare(ctx)
	}
	rec, err := s.reload(ctx)
	switch {
	case err != nil && s.Config.interactive():
		return false, err
	case err != nil:
		rec = s.e.current()
	case rec.hasToken() && rec.serial() != sent.serial():
		return true, s.prepare(ctx)
	}
	// Ending a session is no reason to bother a person.
	mayPrompt := req.Method != http.MethodDelete
	if moreScope && rec.hasToken() {
		return s.stepUp(ctx, rec, c, mayPrompt, tried)
	}
	err = s.replaceToken(ctx, rec, c.scopes, mayPrompt, tried)
	if errors.Is(err, ErrLoginRequired) && s.Config.interactive() && mayPrompt {
		s.saveChallenge(ctx, c)
	}
	return err == nil, err
}

// replaceToken finds a successor to rec's token, which is missing or refused.
// needed are the scopes of the challenge.
func (s *server) replaceToken(ctx context.Context, rec *record, needed []string, mayPrompt bool, tried *attempts) error {
	e := s.e
	cause := s.needLogin(StepAuthorization, "no login is stored")
	if rec.hasToken() {
		cause = s.needLogin(StepAuthorization, "the server refuses the login's token")
	}
	pause := s.c.timing.coolDown
	if s.canRenew(rec) && !tried.renewed && !tried.loggedIn && !e.rejected.Load().holds(rec.serial()) {
		tried.renewed = true
		if b := e.failed.Load(); b != nil && errors.Is(b.err, errNoOAuth) {
			e.failed.Store(nil) // Now there is a challenge to follow.
		}
		if _, cause = s.renew(ctx, rec, nil); !errors.Is(cause, ErrLoginRequired) {
			return cause
		}
		pause = 0 // A failed renewal sets its own.
	}
	if rec.hasToken() && !e.rejected.Load().holds(rec.serial()) {
		e.rejected.Store(&recentFailure{serial: rec.serial(), until: time.Now().Add(pause)})
	}
	if tried.loggedIn {
		s.c.setDeclined(e.key, true) // Another prompt would end the same way.
		return cause
	}
	if !mayPrompt {
		return cause
	}
	// Some servers answer 401 to a live token that lacks a scope. A login for that
	// scope alone would lose the others.
	if live := e.current(); live.hasToken() && !live.Token.expired(time.Now()) &&
		s.Config.interactive() && len(s.Config.Scopes) == 0 && !containsAll(live.Scopes, needed) {
		if err := s.want(ctx, live, needed); err != nil {
			return err
		}
	}
	tried.loggedIn = true
	return s.autoLogin(ctx, rec, nil, cause)
}

// want has the next login, in whichever process, ask for rec's scopes and needed.
func (s *server) want(ctx context.Context, rec *record, needed []string) error {
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.store)
	defer cancel()
	_, err := s.update(ctx, editLogin(rec.ID, func(r *record) {
		r.Wanted = union(rec.Scopes, needed, r.Wanted)
		r.Wanted = r.Wanted[:min(len(r.Wanted), maxScopes)]
	}))
	return err
}

// stepUp asks for rec's scopes together with those that the server needs.
func (s *server) stepUp(ctx context.Context, rec *record, c *challenge, mayPrompt bool, tried *attempts) (again bool, err error) {
	needed := c.scopes
	lack := "the scope " + quote(strings.Join(needed, " "))
	switch {
	case len(needed) == 0 && len(s.Config.Scopes) > 0:
		lack = "a scope that the server does not name; add it to " + scopesSetting
	case len(needed) == 0:
		needed, lack = s.advertisedScopes(ctx, c), "a scope that the server does not name"
	case containsAll(rec.Token.Scopes, needed):
		return false, nil // No login would change the answer.
	}
	futile := containsAll(rec.Scopes, needed) || s.e.stepUps.Load() >= maxStepUps
	if !s.Config.interactive() {
		if futile {
			return false, nil
		}
		tried.steppedUp = true
		fresh, err := s.renew(ctx, rec, union(rec.Scopes, needed))
		if err != nil || containsAll(fresh.Scopes, needed) {
			s.e.stepUps.Add(1)
		}
		return err == nil, err
	}
	if err := s.want(ctx, rec, needed); err != nil {
		return false, err
	}
	err = s.needLogin(StepAuthorization, "the request needs %s", lack)
	// Where no scope is named, the issuer's defaults may have changed. That is worth one prompt.
	if mayPrompt && (!futile || len(c.scopes) == 0 && !tried.loggedIn && s.e.stepUps.Load() == 0) {
		tried.steppedUp, tried.loggedIn = true, true
		err = s.autoLogin(ctx, rec, append([]string{}, needed...), err)
	}
	return err == nil, err
}

// advertisedScopes returns the scopes that the server's metadata lists now, or
// none if it cannot be read.
func (s *server) advertisedScopes(ctx context.Context, c *challenge) []string {
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.discovery/10)
	defer cancel()
	if c.metadataURL == "" {
		c = s.e.challenge.Load()
	}
	m, _, err := s.resourceMetadata(ctx, c)
	if err != nil {
		return nil
	}
	// A login decides for itself whether to ask for offline_access.
	return slices.DeleteFunc(m.Scopes[:min(len(m.Scopes), maxScopes)], func(scope string) bool { return scope == offlineAccess })
}

// autoLogin replaces stale with a new login if the host allows it, and otherwise
// returns cause. needed are the scopes of a step-up, and nil for any other login.
func (s *server) autoLogin(ctx context.Context, stale *record, needed []string, cause error) error {
	c := s.c
	if c.opts.AutoLogin == nil || !s.Config.interactive() {
		return cause
	}
	_, err := s.e.prompting.do(c, func() (*record, error) {
		if rec := s.e.current(); rec.hasToken() && rec.serial() != stale.serial() {
			return rec, nil
		}
		if c.isDeclined(s.e.key) {
			return nil, cause
		}
		given := c.opts.AutoLogin(s.Target)
		if given == nil {
			return nil, cause
		}
		opts := *given
		if needed != nil {
			s.e.stepUps.Add(1)
			if len(opts.Scopes) > 0 {
				opts.Scopes = union(opts.Scopes, stale.Scopes, needed)
			}
		}
		prompted, err := s.login(c.ctx, &opts)
		if err != nil && prompted {
			c.setDeclined(s.e.key, true)
		}
		// The hook runs outside the shared work, so that it may make requests itself.
		c.work.Go(func() { s.report(err) })
		if e, ok := errors.AsType[*Error](err); ok && (prompted || !errors.Is(err, ErrUnavailable)) {
			// %v: a login that timed out is not a request that did.
			return nil, &Error{s.Name, e.Step, e.Code, fmt.Errorf("%w: %v", ErrLoginRequired, e.Err)} //nolint:errorlint // See above.
		}
		return nil, err
	}).wait(ctx)
	return err
}

func (c *Client) isDeclined(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.declined[key]
}

func (c *Client) setDeclined(key string, declined bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if declined {
		c.declined[key] = true
	} else {
		delete(c.declined, key)
	}
}
