package pool

import (
	"context"
	"net/http"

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
