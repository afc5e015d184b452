package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"golang.org/x/oauth2"
)

const tokenLife = 5 * time.Minute

// An Issuer is a toy authorization server: it believes any name, and forgets
// everything when the process ends. It does check redirects and PKCE, and each
// code and refresh token works once.
type Issuer struct {
	url string

	mu                     sync.Mutex
	clients                map[string]string // redirect URLs by client id
	codes, access, refresh map[string]grant
}

type grant struct {
	user, client, challenge string
	expires                 time.Time
}

type object = map[string]any

func newIssuer(base string, mux *http.ServeMux) *Issuer {
	i := &Issuer{url: base, clients: map[string]string{}, codes: map[string]grant{}, access: map[string]grant{}, refresh: map[string]grant{}}
	mux.HandleFunc("GET /.well-known/oauth-authorization-server", i.metadata)
	mux.HandleFunc("POST /register", i.register)
	mux.HandleFunc("GET /authorize", consent)
	mux.Handle("POST /authorize", http.NewCrossOriginProtection().Handler(http.HandlerFunc(i.authorize)))
	mux.HandleFunc("POST /token", i.token)
	return i
}

// ExpireTokens ends every access token, so that each login needs a refresh.
func (i *Issuer) ExpireTokens() {
	i.mu.Lock()
	defer i.mu.Unlock()
	clear(i.access)
}

func (i *Issuer) verify(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if g, ok := i.access[token]; ok {
		return &auth.TokenInfo{UserID: g.user, Expiration: g.expires}, nil
	}
	return nil, auth.ErrInvalidToken
}

func (i *Issuer) metadata(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, object{
		"issuer": i.url, "authorization_endpoint": i.url + "/authorize", "token_endpoint": i.url + "/token", "registration_endpoint": i.url + "/register",
		"response_types_supported": []string{"code"}, "grant_types_supported": []string{"authorization_code", "refresh_token"},
		"code_challenge_methods_supported": []string{"S256"}, "token_endpoint_auth_methods_supported": []string{"none"},
	})
}

func (i *Issuer) register(w http.ResponseWriter, r *http.Request) {
	var client struct {
		Redirects []string `json:"redirect_uris"`
	}
	if json.NewDecoder(io.LimitReader(r.Body, 1<<16)).Decode(&client) != nil || len(client.Redirects) == 0 {
		reply(w, http.StatusBadRequest, object{"error": "invalid_client_metadata"})
		return
	}
	id := rand.Text()
	i.mu.Lock()
	defer i.mu.Unlock()
	i.clients[id] = client.Redirects[0]
	reply(w, http.StatusCreated, object{"client_id": id, "redirect_uris": client.Redirects[:1], "token_endpoint_auth_method": "none"})
}

// consent's form has no action, so it is posted with the request's own query.
func consent(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	_, _ = io.WriteString(w, `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Toy sign-in</title>
<style>:root{color-scheme:light dark} form{display:grid;gap:.7rem;max-width:21rem;margin:15vh auto;font:15px/1.45 system-ui,sans-serif}
h1,p{margin:0} h1{font-size:1.3rem} input,button{padding:.5rem;font:inherit}</style>
<form method="post"><h1>Toy authorization server</h1><p>It stands in for a real one, and believes any name.</p>
<label for="user">Name</label><input id="user" name="user" required autofocus><button>Sign in</button><button name="deny" value="1" formnovalidate>Cancel</button></form>`)
}

func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	client, redirect, user := r.FormValue("client_id"), r.FormValue("redirect_uri"), r.PostFormValue("user")
	i.mu.Lock()
	defer i.mu.Unlock()
	if redirect == "" || i.clients[client] != redirect {
		http.Error(w, "unknown client or wrong redirect", http.StatusBadRequest)
		return
	}
	if user == "" || r.PostFormValue("deny") != "" {
		http.Redirect(w, r, redirect+"?"+url.Values{"error": {"access_denied"}, "state": {r.FormValue("state")}}.Encode(), http.StatusSeeOther)
		return
	}
	code := rand.Text()
	i.codes[code] = grant{user: user, client: client, challenge: r.FormValue("code_challenge")}
	http.Redirect(w, r, redirect+"?"+url.Values{"code": {code}, "state": {r.FormValue("state")}}.Encode(), http.StatusSeeOther)
}

func (i *Issuer) token(w http.ResponseWriter, r *http.Request) {
	secrets, secret, challenge := i.refresh, r.PostFormValue("refresh_token"), ""
	if r.PostFormValue("grant_type") == "authorization_code" {
		secrets, secret, challenge = i.codes, r.PostFormValue("code"), oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier"))
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	g, ok := secrets[secret]
	delete(secrets, secret)
	if !ok || g.client != r.PostFormValue("client_id") || g.challenge != challenge {
		reply(w, http.StatusBadRequest, object{"error": "invalid_grant"})
		return
	}
	g.challenge, g.expires = "", time.Now().Add(tokenLife)
	access, refresh := rand.Text(), rand.Text()
	i.access[access], i.refresh[refresh] = g, g
	reply(w, http.StatusOK, object{"token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": tokenLife.Seconds()})
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
