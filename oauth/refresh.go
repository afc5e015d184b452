package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"time"
)

// A renewer replaces a server's token without a person.
type renewer struct{ *server }

// renew replaces the token of stale, which may be nil, once for all who ask.
// wanted are further scopes, for the grants that can simply ask for them.
func (rn renewer) renew(ctx context.Context, stale *record, wanted []string) (*record, error) {
	serial := stale.serial()
	rec, err := rn.e.renewing.do(rn.c, func() (rec *record, err error) {
		if b := rn.e.failed.Load(); b.holds(serial) && !errors.Is(b.err, ErrUnavailable) && wanted == nil && b.config == rn.Config.Digest() {
			return nil, b.err
		}
		if rn.Config.interactive() {
			rec, err = rn.refresh(serial)
		} else {
			rec, err = rn.machineGrant().obtain(rn.c.ctx, serial, nil, wanted)
		}
		var failed *recentFailure
		// The host may have an identity token at any moment, and asking it is free.
		if err != nil && wanted == nil && !errors.Is(err, errNoIdentity) {
			failed = &recentFailure{serial, time.Now().Add(rn.c.timing.coolDown), err, rn.Config.Digest()}
		}
		rn.e.failed.Store(failed)
		return rec, err
	}).wait(ctx)
	return rec, rn.fail(StepRefresh, err)
}

// endsLogin reports whether a refusal of a refresh is definite. A configured
// client that fails to authenticate is a mistake in one process's settings, and
// must not log out the others.
func endsLogin(code string, source Registration) bool {
	switch code {
	case "invalid_grant", "bad_refresh_token", "invalid_refresh_token":
		return true
	case "invalid_client", "unauthorized_client":
		return source == RegistrationDynamic
	}
	return false
}

// refresh spends the refresh token, unless someone else already has. Nothing
// cancels the request once it may have been sent: the answer is the only copy
// of a rotated token.
func (rn renewer) refresh(stale string) (*record, error) {
	lease := rand.Text()
	defer rn.store().presence().Hold(lease)()
	old, taken, err := rn.leases().take(stale, lease)
	if err != nil {
		return nil, err
	}
	if !taken {
		if !old.hasToken() || old.serial() == stale {
			return nil, rn.needLogin(StepRefresh, "the login has ended")
		}
		return old, nil
	}
	stop := rn.leases().keep(old.ID, lease)
	fresh, refused := rn.tokens().request(context.Background(), old, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {old.Token.Refresh}})
	stop()
	said, isRefusal := errors.AsType[*refusal](refused)
	if isRefusal && !said.fromIssuer() {
		refused, isRefusal = unexplainedError{said.Error()}, false
	}
	code := refusalCode(refused)
	if fresh != nil {
		fresh.Refresh = cmp.Or(fresh.Refresh, old.Token.Refresh)
	}

	// A failure to save is retried, and this process has the result meanwhile.
	rec, _ := rn.store().commit(editLogin(old.ID, func(r *record) {
		spent := r.serial() == old.serial()
		switch {
		case fresh != nil && (spent || r.Token == nil):
			// No token means that a successor took over while this process stalled,
			// and was refused because the token had been spent here.
			r.Token, r.Lease = fresh, ""
		case spent && endsLogin(code, r.Client.Source):
			r.Token, r.Lease = nil, ""
			r.Client.MaybeUnknown = r.Client.MaybeUnknown || code == "invalid_client" || code == "unauthorized_client"
		case holds(r, lease):
			r.Lease = ""
		}
	}))
	switch {
	case rec.hasToken() && rec.serial() != old.serial():
		return rec, nil
	case fresh != nil:
		rn.tokens().revoke(context.Background(), old, fresh)
		return nil, rn.needLogin(StepRefresh, "logged out during the refresh")
	case isRefusal && !errors.Is(refused, ErrUnavailable):
		return nil, rn.needLogin(StepRefresh, "%w", refused)
	case rn.discoverer().issuerDropped(rn.c.ctx, old):
		return nil, rn.needLogin(StepRefresh, "the server no longer uses the issuer %s", quote(old.Issuer))
	}
	return nil, refused
}
