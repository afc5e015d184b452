package pool

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// Login says how a server knows who is calling. The values are mcpruntime.LoginState's.
type Login string

const (
	loginUnknown     Login = "unknown"
	loginUnsupported Login = "unsupported"
	loginNotLoggedIn Login = "not_logged_in"
	loginBearerToken Login = "bearer_token"
	loginOAuth       Login = "oauth"
)

// loginOf describes a server's login. Auth is nil if it has no connection.
func loginOf(h *HTTP, auth *oauth.Transport) Login {
	switch {
	case h.hasBearer():
		return loginBearerToken
	case !h.usesOAuth():
		return loginUnsupported
	case auth == nil:
		return loginUnknown
	}
	switch auth.State() {
	case oauth.StateUnsupported:
		return loginUnsupported
	case oauth.StateNotLoggedIn:
		return loginNotLoggedIn
	case oauth.StateLoggedIn:
		return loginOAuth
	}
	return loginUnknown
}

// credentials is a connection's OAuth login, if it has one.
type credentials struct {
	conn *conn
	auth *oauth.Transport // nil unless OAuth is on
	// askAfter is when the store may be asked about a change again, after it failed.
	askAfter atomic.Pointer[time.Time]
}

func (cr *credentials) init(c *conn) {
	cr.conn = c
	if spec := c.spec.Load(); spec.HTTP.usesOAuth() {
		cr.auth = c.pool.oauth.Transport(cr.target(spec))
	}
}

func (cr *credentials) target(spec *Spec) oauth.Target {
	return oauth.Target{
		Tenant: cr.conn.key.tenant, Name: spec.Name, URL: spec.HTTP.URL, Config: spec.HTTP.OAuth,
		Base: headerTransport{cr.conn}, OnLogin: cr.loginEnded,
	}
}

func (cr *credentials) loginEnded(result oauth.LoginResult) {
	for h := range cr.conn.users.all {
		if h.tenant == cr.conn.key.tenant {
			h.subscriber.LoginEnded(result.Err)
		}
	}
}

// roundTripper stacks OAuth, if it is on, over the configured headers.
func (cr *credentials) roundTripper() http.RoundTripper {
	if cr.auth == nil {
		return headerTransport{cr.conn}
	}
	return guardedRoundTripper{cr.conn.pool.opts.Guard, "the token store", cr.auth}
}

func (cr *credentials) login() Login { return loginOf(cr.conn.spec.Load().HTTP, cr.auth) }

// account returns the id of the current login, or "" if there is none or the
// store cannot tell.
func (cr *credentials) account(ctx context.Context) string {
	account, err := cr.readAccount(ctx)
	if err != nil {
		cr.conn.logger.Debug("the token store cannot be read", "error", err)
	}
	return account
}

func (cr *credentials) readAccount(ctx context.Context) (string, error) {
	if cr.auth == nil {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return callback.Value(cr.conn.pool.opts.Guard, "the token store", func() (string, error) { return cr.auth.Account(ctx) })
}

// accountAround runs a dial, and returns the login that its result belongs to. That
// is the one from before, since another may have replaced it by the end.
func (cr *credentials) accountAround(ctx context.Context, dial func() (ok bool)) string {
	before, err := cr.readAccount(ctx)
	if ok := dial(); err != nil || ok && before != "" {
		return before
	}
	return cr.account(cr.conn.ctx) // The dial may have made a login, or ended one.
}

// followLogin drops what the connection has from a login that has since ended or
// been replaced, in whichever process. Without askStore it goes by the token that
// the next request would carry, which costs no round trip to a remote store.
func (cr *credentials) followLogin(ctx context.Context, askStore bool) (changed bool) {
	c := cr.conn
	st := c.state()
	if cr.auth == nil || st.List == nil {
		return false
	}
	account := cr.auth.AccountInUse(ctx)
	if after := cr.askAfter.Load(); askStore && (st.account != "" || account != "") && (after == nil || time.Now().After(*after)) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout/4)
		defer cancel()
		if stored, err := cr.readAccount(ctx); err == nil {
			account = stored
		} else { // An outage is no logout, and must not hold up every reader.
			cr.askAfter.Store(new(time.Now().Add(retryInterval)))
		}
	}
	if account != st.account && c.reconnector.changeAccount(st.account, account) {
		c.cache.forget(st.account)
	}
	return account != st.account
}
