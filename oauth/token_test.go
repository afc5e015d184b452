package oauth

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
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

// registerAsAsked makes the issuer give a secret for any method but none, and
// returns the methods that it is asked for. It refuses none with the reason given.
func (i *issuer) registerAsAsked(reason string) *[]string {
	asked := new([]string)
	i.handle("/register", func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Method string `json:"token_endpoint_auth_method"`
		}
		_ = json.NewDecoder(r.Body).Decode(&body)
		if *asked = append(*asked, body.Method); body.Method == authNone {
			answer(400, object{"error": "invalid_client_metadata", "error_description": reason})(w, r)
			return
		}
		answer(201, object{"client_id": "c", "client_secret": "hush", "token_endpoint_auth_method": body.Method})(w, r)
	})
	return asked
}

func TestRegistersWithASecretAfterAnUnexplainedRefusal(t *testing.T) {
	l := newLab(t)
	l.issuer.publish(object{"token_endpoint_auth_methods_supported": []string{}})
	asked := l.issuer.registerAsAsked("")
	must(t, l.tryLogin())
	equal(t, "methods", strings.Join(*asked, " "), authNone+" "+authPost)
}

func TestRegistersForTheFormWhereNoClientIsPublic(t *testing.T) {
	for listed, want := range map[string]string{
		authBasic + " " + authPost: authPost,
		authBasic:                  authBasic,
		"":                         authNone + " " + authPost,
	} {
		l := newLab(t)
		l.issuer.publish(object{"token_endpoint_auth_methods_supported": strings.Fields(listed)})
		asked := l.issuer.registerAsAsked("unsupported token_endpoint_auth_method")
		must(t, l.tryLogin())
		equal(t, "methods", strings.Join(*asked, " "), want)
		sent := l.issuer.seen("/token")[0]
		equal(t, "client_id is in the form", sent.Form.Has("client_id"), sent.Header.Get("Authorization") == "")
	}
}

func TestSecretIsTriedTheOtherWay(t *testing.T) {
	for name, refuse := range map[string]http.HandlerFunc{
		"unauthorized_client": answer(400, object{"error": "unauthorized_client"}),
		"invalid_request":     answer(400, object{"error": "invalid_request", "error_description": "Missing client_id"}),
		"a bare 401":          demand(401, "Basic"),
	} {
		for _, wantsBasic := range []bool{false, true} {
			l := newLab(t)
			l.issuer.publish(object{"token_endpoint_auth_methods_supported": []string{authBasic, authPost}})
			if l.issuer.registerAsAsked("unsupported token_endpoint_auth_method"); !wantsBasic {
				l.target.Config = &Config{ClientID: "c", ClientSecret: "hush"}
			}
			l.issuer.handle("/token", func(w http.ResponseWriter, r *http.Request) {
				if _, _, basic := r.BasicAuth(); basic != wantsBasic || basic == r.Form.Has("client_id") {
					refuse(w, r)
					return
				}
				l.issuer.token(w, r)
			})
			must(t, l.tryLogin())
			l.issuer.forget("at-")
			l.working()
			equal(t, "token requests after "+name, len(l.issuer.seen("/token")), 3)
		}
	}
}

func TestSecretRefusedBothWaysShowsBothAnswers(t *testing.T) {
	l := newLab(t)
	l.target.Config = &Config{ClientID: "c", ClientSecret: "hush"}
	l.issuer.handle("/token", func(w http.ResponseWriter, r *http.Request) {
		words := map[bool]string{false: "wrong password", true: "use the header"}[r.Form.Has("client_id")]
		answer(401, object{"error": "invalid_client", "error_description": words})(w, r)
	})
	wantText(t, l.tryLogin(), "wrong password", "use the header", "check client_id")
}
