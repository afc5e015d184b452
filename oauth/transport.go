package oauth

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"
)

const (
	maxStepUps = 3
	// maxSends bounds the replays of one request: enough for a newer token, a
	// refresh, a login and every step-up, each followed by a DPoP nonce.
	maxSends = 2 * (4 + maxStepUps)
	// earlyWait is how long a request waits for a refresh while its token still works.
	earlyWait = 2 * time.Second
)

// A Transport is an [http.RoundTripper] that authorizes one target's requests.
//
// It sends a request again only after a 401 or 403, using GetBody. It leaves
// alone a request for another origin, or with an Authorization header of its
// own. Errors from [Target.Base] are returned as they are; any other is an [*Error].
type Transport struct {
	s   *server
	err error
}

// State returns what is known of the login. It never blocks.
func (t *Transport) State() State {
	e := t.s.e
	rec := e.current()
	rejected := e.rejected.Load()
	switch {
	case t.s.Config.Disabled:
		return StateUnsupported
	case rec.hasToken() && (rejected == nil || rejected.serial != rec.serial()):
		return StateLoggedIn
	case rec != nil || e.challenge.Load() != nil || e.usesOAuth.Load():
		return StateNotLoggedIn
	case e.served.Load():
		return StateUnsupported
	}
	return StateUnknown
}

// Account returns an opaque name for the current login, or "" if there is none.
// It is no secret, outlasts refreshes, and differs for each new login. Account
// asks the Store, and nothing else. With files or the keyring that costs a stat or
// two while the login is unchanged.
func (t *Transport) Account(ctx context.Context) (string, error) {
	if t.err != nil || t.s.Config.Disabled {
		return "", t.err
	}
	s := t.s
	if last, changed := s.store().sinceLastRead(); last != nil && !changed && !last.failed && time.Since(last.at) < s.c.timing.recheck {
		return s.e.current().account(), nil
	}
	rec, err := s.store().reload(ctx)
	return rec.account(), err
}

// AccountInUse is [Transport.Account] for the login whose token the next request
// would carry. It asks no Store but files or the keyring, and those only after a change.
func (t *Transport) AccountInUse(ctx context.Context) string {
	t.s.store().followLocal(ctx)
	return t.s.e.current().account()
}

// RoundTrip sends req with the login's token, renewing that as needed.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	s := t.s
	if s.Config.Disabled || t.err == nil && (!sameOrigin(req.URL, s.url) || req.Header.Get("Authorization") != "") {
		return s.Base.RoundTrip(req)
	}
	err := t.err
	if err == nil {
		err = t.prepare(req.Context())
	}
	if err != nil {
		closeBody(req.Body)
		return nil, err
	}
	tried := recovery{server: s, transport: t}
	for body, sends := req.Body, 1; ; sends++ {
		v := s.e.view.Load()
		resp, err := t.send(req, body, v)
		if err != nil {
			return nil, err
		}
		c := challengeOf(resp, v.rec.hasToken())
		if c == nil {
			t.noteServed(resp, v.rec, tried.steppedUp)
			return resp, nil
		}
		if sends == maxSends {
			return resp, nil
		}
		again, err := tried.answer(req, resp, c, v.rec)
		if !again && err == nil {
			return resp, nil
		}
		resp.Body.Close()
		if err != nil {
			return nil, s.fail(StepAuthorization, err)
		}
		if body, err = rewind(req); err != nil {
			return nil, s.fail(StepAuthorization, err)
		}
	}
}

func closeBody(body io.ReadCloser) {
	if body != nil {
		body.Close()
	}
}

func rewind(req *http.Request) (io.ReadCloser, error) {
	switch {
	case req.Body == nil || req.Body == http.NoBody:
		return req.Body, nil
	case req.GetBody == nil:
		return nil, errors.New("the token has been renewed, but the request has no GetBody; send it again")
	}
	return req.GetBody()
}

// prepare makes sure that there is a view, and that its token is worth sending.
func (t *Transport) prepare(ctx context.Context) error {
	s, e := t.s, t.s.e
	v := e.view.Load()
	if v == nil {
		// The server may need no login, so the store gets only a moment.
		wait, cancel := context.WithTimeout(ctx, s.c.timing.firstLoad)
		_, _ = s.store().loadInBackground().wait(wait) // After a 401 the store is read again, and reported.
		cancel()
		if err := ctx.Err(); err != nil {
			return s.fail(StepStore, err)
		}
		e.touch()
		v = e.view.Load()
	}
	if s.store().followLocal(ctx) {
		v = e.view.Load()
	}
	rec := v.rec
	if v.known && !rec.hasToken() && s.Config.interactive() {
		return nil
	}
	now := time.Now()
	if now.Sub(v.checked) > s.c.timing.recheck {
		e.touch()
		s.store().loadInBackground()
	}
	if rec.hasToken() && !rec.Token.due(now) || !s.canRenew(rec) {
		return nil
	}
	if rec.hasToken() && !rec.Token.expired(now) {
		if !e.failed.Load().holds(rec.serial()) {
			wait, cancel := context.WithTimeout(ctx, earlyWait)
			defer cancel()
			_, _ = s.renewer().renew(wait, rec, nil) // The token in hand still works.
		}
		return nil
	}
	_, err := s.renewer().renew(ctx, rec, nil)
	if errors.Is(err, errNoOAuth) || errors.Is(err, ErrLoginRequired) && s.Config.interactive() {
		return nil // The request's own challenge says what to do, if it gets one.
	}
	return err
}

// send sends req with body, and with v's token if it has one.
func (t *Transport) send(req *http.Request, body io.ReadCloser, v *view) (*http.Response, error) {
	s := t.s
	out := req.WithContext(req.Context())
	out.Body = body
	if !v.rec.hasToken() {
		return s.Base.RoundTrip(out)
	}
	token := v.rec.Token
	out.Header = make(http.Header, len(req.Header)+2)
	maps.Copy(out.Header, req.Header)
	if !token.DPoP || v.prover == nil {
		out.Header["Authorization"] = []string{"Bearer " + token.Access}
		return s.Base.RoundTrip(out)
	}
	out.Header["Authorization"] = []string{"DPoP " + token.Access}
	prover, err := v.prover()
	if err == nil {
		nonce, _ := s.e.serverNonce.Load().(string)
		err = prove(out, prover, token.Access, nonce)
	}
	if err != nil {
		closeBody(body)
		return nil, s.needLogin(StepAuthorization, "%w", err)
	}
	resp, err := s.Base.RoundTrip(out)
	if err == nil && resp.Header.Get("DPoP-Nonce") != "" {
		s.e.serverNonce.Store(resp.Header.Get("DPoP-Nonce"))
	}
	return resp, err
}

// noteServed learns from a response that makes no OAuth challenge.
func (t *Transport) noteServed(resp *http.Response, sent *record, steppedUp bool) {
	e := t.s.e
	if resp.StatusCode/100 != 2 && resp.StatusCode != http.StatusUnauthorized {
		return
	}
	if !sent.hasToken() && !e.served.Load() {
		e.served.Store(true)
	}
	if b := e.rejected.Load(); b != nil && b.serial == sent.serial() {
		e.rejected.CompareAndSwap(b, nil)
	}
	if steppedUp {
		e.stepUps.Store(0)
	}
}
