package oauth

import (
	"io"
	"net/http"
	"net/url"
	"testing"
	"time"
)

func TestSecretGoesWhereTheIssuerTakesIt(t *testing.T) {
	for _, c := range []struct {
		listed   []string
		grant    Grant
		requests int // for a login and a renewal; 1 means that the login fails
	}{
		{nil, GrantAuthorizationCode, 3},
		{[]string{authBasic, authPost}, GrantAuthorizationCode, 3},
		{[]string{authBasic, authPost}, GrantClientCredentials, 4},
		{[]string{authBasic}, GrantAuthorizationCode, 1},
	} {
		l := newLab(t)
		l.target.Config = &Config{Grant: c.grant, ClientID: "mine", ClientSecret: "hush"}
		l.issuer.publish(object{"token_endpoint_auth_methods_supported": c.listed})
		l.issuer.takeOnlyPostedSecrets()
		if err := l.tryLogin(); err == nil {
			l.issuer.forget("at-")
			l.working()
		}
		equal(t, "token requests", len(l.issuer.seen("/token")), c.requests)
	}
}

func TestTokenResponseAsAForm(t *testing.T) {
	l := newLab(t)
	l.issuer.handle("/token", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", formType+"; charset=utf-8")
		_, _ = io.WriteString(w, "access_token=a%2Bb&refresh_token=r&expires_in=60&token_type=bearer\n")
	})
	must(t, l.tryLogin())
	rec, err := decode[record](l.stored())
	must(t, err)
	if got := rec.Token; got.Access != "a+b" || got.Refresh != "r" || got.Expires.Sub(got.Issued) != time.Minute {
		t.Errorf("token = %+v", got)
	}
}

func TestRefusalsNameTheSetting(t *testing.T) {
	for _, c := range [][3]string{
		{"invalid_target", "", "oauth_resource"},
		{"invalid_request", "The resource parameter is not supported.", "oauth_resource"},
		{"invalid_scope", "", "oauth.offline_access"},
		{"redirect_uri_mismatch", "", "oauth.callback_url"},
	} {
		for path, handler := range map[string]http.HandlerFunc{
			"/register":  answer(400, object{"error": c[0], "error_description": c[1]}),
			"/authorize": sendBack(url.Values{"error": {c[0]}, "error_description": {c[1]}}),
			"/token":     answer(400, object{"error": c[0], "error_description": c[1]}),
		} {
			l := newLab(t)
			l.issuer.handle(path, handler)
			wantText(t, l.tryLogin(), c[0], c[2])
		}
	}
}

func TestRegisteredSecretGoesWhereTheIssuerTakesIt(t *testing.T) {
	for assigned, works := range map[string]bool{"": true, authBasic: false} {
		l := newLab(t)
		l.issuer.handle("/register", answer(201, object{"client_id": "c", "client_secret": "hush", "token_endpoint_auth_method": assigned}))
		l.issuer.takeOnlyPostedSecrets()
		equal(t, "logged in with the method "+assigned, l.tryLogin() == nil, works)
		if works {
			l.issuer.forget("at-")
			l.working()
			equal(t, "token requests", len(l.issuer.seen("/token")), 3)
		}
	}
}

func (i *issuer) takeOnlyPostedSecrets() {
	i.handle("/token", func(w http.ResponseWriter, r *http.Request) {
		if r.Form.Get("client_secret") != "hush" || r.Header.Get("Authorization") != "" {
			answer(401, object{"error": "invalid_client"})(w, r)
			return
		}
		i.token(w, r)
	})
}
