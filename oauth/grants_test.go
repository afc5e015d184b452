package oauth

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

func TestClientCredentials(t *testing.T) {
	l := newLab(t)
	l.target.Config = &Config{Grant: GrantClientCredentials, ClientID: "a:b", ClientSecret: "s&t", Scopes: []string{"read"}}
	tr := l.client(nil).Transport(l.target)
	inParallel(t, 8, func(int) error { return call(t.Context(), tr) })
	l.working()
	equal(t, "token requests", len(l.issuer.seen("/token")), 1)
	id, secret, _ := l.issuer.seen("/token")[0].BasicAuth()
	equal(t, "credentials", id+" "+secret, "a%3Ab s%26t")

	must(t, call(t.Context(), tr, "write"))
	l.issuer.forget("")
	l.store.down.Store(true)
	must(t, call(t.Context(), tr))
	equal(t, "form", l.issuer.last("/token").Get("grant_type")+" "+l.issuer.last("/token").Get("scope"), "client_credentials read write")
}

func TestPrivateKeyJWT(t *testing.T) {
	ec, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	rs, _ := rsa.GenerateKey(rand.Reader, 2048)
	_, ed, _ := ed25519.GenerateKey(rand.Reader)
	for alg, key := range map[jose.SignatureAlgorithm]crypto.Signer{jose.ES384: ec, jose.PS256: rs, jose.EdDSA: ed} {
		l := newLab(t)
		l.issuer.publish(object{"token_endpoint_auth_signing_alg_values_supported": []string{"ES384", "PS256", "EdDSA"}})
		l.target.Config = &Config{Grant: GrantClientCredentials, ClientID: "me", PrivateKey: key, KeyID: "k1"}
		l.working()
		parsed, err := jwt.ParseSigned(l.issuer.last("/token").Get("client_assertion"), []jose.SignatureAlgorithm{alg})
		must(t, err)
		var claims jwt.Claims
		must(t, parsed.Claims(key.Public(), &claims))
		must(t, claims.Validate(jwt.Expected{Issuer: "me", Subject: "me", AnyAudience: []string{l.issuer.URL}}))
		equal(t, "kid", parsed.Headers[0].KeyID, "k1")
	}
}

func TestAudienceOfPrivateKeyJWT(t *testing.T) {
	l := newLab(t)
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	endpoint := l.issuer.URL + "/token"
	l.target.Config = &Config{Grant: GrantClientCredentials, ClientID: "me", PrivateKey: key}
	l.issuer.handle("/token", func(w http.ResponseWriter, r *http.Request) {
		var claims jwt.Claims
		parsed, err := jwt.ParseSigned(r.Form.Get("client_assertion"), []jose.SignatureAlgorithm{jose.EdDSA})
		if err != nil || parsed.Claims(key.Public(), &claims) != nil || len(claims.Audience) != 1 || claims.Audience[0] != endpoint {
			answer(401, object{"error": "invalid_client"})(w, r)
			return
		}
		l.issuer.token(w, r)
	})
	wantText(t, l.tryLogin(), `"`+endpoint+`" in oauth.client_assertion_audience`)
	l.target.Config.ClientAssertionAudience = endpoint
	l.working()
}

func TestWorkload(t *testing.T) {
	l := newLab(t)
	l.target.Config = &Config{Grant: GrantWorkload, Assertion: func(_ context.Context, r *AssertionRequest) (string, error) {
		return "jwt-for-" + r.Issuer + "\n", nil
	}}
	tr := l.working()
	equal(t, "assertion", l.issuer.last("/token").Get("assertion"), "jwt-for-"+l.issuer.URL)
	l.issuer.forget("")
	l.issuer.handle("/token", answer(400, object{"error": "invalid_grant"}))
	for range 3 {
		e, ok := errors.AsType[*Error](call(t.Context(), tr))
		if !ok || e.Code != "invalid_grant" {
			t.Fatalf("error = %v", e)
		}
	}
	equal(t, "token requests", len(l.issuer.seen("/token")), 2)
}

// enterpriseLab returns a lab with an identity provider, and a Client that
// counts its requests for the identity token.
func enterpriseLab(t *testing.T) (l *lab, idp *issuer, c *Client, asked *int) {
	l, idp, asked = newLab(t), newIssuer(t), new(int)
	l.target.Tenant = "ann"
	l.target.Config = &Config{Grant: GrantEnterprise, ClientID: "app", Scopes: []string{"read"}, IdentityProvider: IdentityProvider{Issuer: idp.URL, ClientID: "sso"}}
	l.issuer.publish(object{"grant_types_supported": []string{grantType(GrantEnterprise)}, "authorization_endpoint": nil, "token_endpoint_auth_methods_supported": []string{"none"}})
	idp.handle("/token", answer(200, object{"access_token": "the-jag", "issued_token_type": oauthex.TokenTypeIDJAG, "token_type": "N_A"}))
	c = l.client(&Options{IdentityToken: func(_ context.Context, r *AssertionRequest) (string, error) {
		*asked++
		return "identity-of-" + r.Tenant, nil
	}})
	return l, idp, c, asked
}

func TestEnterprise(t *testing.T) {
	l, idp, c, _ := enterpriseLab(t)
	wantIs(t, call(t.Context(), l.client(nil).Transport(l.target)), ErrLoginRequired)
	var probe []byte
	var normal http.HandlerFunc
	normal = l.mcp.handle("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "server/discover" {
			probe, _ = io.ReadAll(r.Body)
		}
		normal(w, r)
	})
	must(t, call(t.Context(), c.Transport(l.target)))
	equal(t, "the probe names the extension", strings.Contains(string(probe), enterpriseExtension), true)
	for field, want := range map[string]string{"subject_token": "identity-of-ann", "audience": l.issuer.URL, "resource": l.target.URL, "client_id": "sso", "scope": "read"} {
		equal(t, field, idp.last("/token").Get(field), want)
	}
	grant := l.issuer.last("/token")
	equal(t, "assertion", grant.Get("assertion")+" "+grant.Get("client_id"), "the-jag app")
	equal(t, "identity sent on or stored", strings.Contains(grant.Encode()+string(l.stored()), "identity-of"), false)

	l.issuer.forget("")
	idp.handle("/token", answer(200, object{"access_token": "for-the-provider", "token_type": "Bearer"}))
	wantText(t, call(t.Context(), c.Transport(l.target)), "not an ID-JAG")
	equal(t, "token requests", len(l.issuer.seen("/token")), 1)
}

func TestEnterpriseChecksComeBeforeTheIdentityToken(t *testing.T) {
	for want, spoil := range map[string]func(l *lab, idp *issuer){
		"not the configured \"api": func(l *lab, _ *issuer) { l.target.Config.Resource = "api://other" },
		"names the issuer":         func(l *lab, _ *issuer) { l.target.Config.Issuer = l.issuer.URL + "/a" },
		"does not offer the grant": func(l *lab, _ *issuer) { l.issuer.publish(nil) },
		"authentication methods": func(l *lab, _ *issuer) {
			l.issuer.publish(object{"grant_types_supported": []string{grantType(GrantEnterprise)}, "token_endpoint_auth_methods_supported": []string{authBasic}})
		},
		"set client_id":         func(l *lab, _ *issuer) { l.target.Config.ClientID = "" },
		"no metadata":           func(l *lab, _ *issuer) { l.mcp.handle(resourcePath, nil) },
		"HTTP 503":              func(l *lab, _ *issuer) { l.mcp.handle("/mcp", answer(503, nil)) },
		"the identity provider": func(_ *lab, idp *issuer) { idp.publish(object{"issuer": "https://other.example"}) },
		"token exchange":        func(_ *lab, idp *issuer) { idp.publish(object{"grant_types_supported": []string{"implicit"}}) },
	} {
		t.Run(want, func(t *testing.T) {
			l, idp, c, asked := enterpriseLab(t)
			spoil(l, idp)
			wantText(t, call(t.Context(), c.Transport(l.target)), want)
			equal(t, "requests for the identity token", *asked, 0)
		})
	}
}

func TestDPoPWithNonces(t *testing.T) {
	l := newLab(t)
	l.advertise(object{"dpop_bound_access_tokens_required": true})
	var mu sync.Mutex
	ids, keys := map[any]bool{}, map[string]bool{}
	guard := func(s *site, path, nonce string, refuse http.HandlerFunc) {
		var next http.HandlerFunc
		next = s.handle(path, func(w http.ResponseWriter, r *http.Request) {
			scheme, access, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			if path == "/mcp" && access == "" {
				next(w, r)
				return
			}
			var claims map[string]any
			proof, err := jwt.ParseSigned(r.Header.Get("DPoP"), []jose.SignatureAlgorithm{jose.ES256})
			if err != nil || proof.Claims(proof.Headers[0].JSONWebKey, &claims) != nil {
				t.Errorf("%s: bad proof: %v", path, err)
				return
			}
			equal(t, "htm and htu", fmt.Sprint(claims["htm"], claims["htu"]), r.Method+s.URL+path)
			if sum := sha256.Sum256([]byte(access)); access != "" {
				equal(t, "scheme and ath", fmt.Sprint(scheme, claims["ath"]), "DPoP"+base64.RawURLEncoding.EncodeToString(sum[:]))
			}
			thumbprint, _ := proof.Headers[0].JSONWebKey.Thumbprint(crypto.SHA256)
			mu.Lock()
			equal(t, "jti reused", ids[claims["jti"]], false)
			ids[claims["jti"]], keys[string(thumbprint)] = true, true
			mu.Unlock()
			if claims["nonce"] != nonce {
				w.Header().Set("DPoP-Nonce", nonce)
				refuse(w, r)
				return
			}
			next(w, r)
		})
	}
	guard(l.issuer.site, "/token", "n1", answer(400, object{"error": "use_dpop_nonce"}))
	guard(l.mcp, "/mcp", "n2", demand(401, `DPoP error="use_dpop_nonce"`))
	l.target.URL += "?left=out"
	tr := l.loggedIn()
	l.issuer.forget("at-")
	must(t, call(t.Context(), tr))
	equal(t, "keys", len(keys), 1)
	equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
}
