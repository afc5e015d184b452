package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// enterpriseLab has two ema_auth servers, s and twin, whose identity provider knows the ID token "hush-id".
func enterpriseLab(t *testing.T) *lab {
	l := newLab(t, nil)
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.PostFormValue("subject_token") == "hush-id":
			fmt.Fprint(w, marshal(object{"access_token": "hush-jag", "issued_token_type": oauthex.TokenTypeIDJAG, "token_type": "N_A"}))
		case r.PostFormValue("assertion") == "hush-jag":
			fmt.Fprint(w, marshal(object{"access_token": "hush-token", "token_type": "Bearer", "expires_in": 3600}))
		default:
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, marshal(object{"error": "invalid_grant"}))
		}
	}))
	t.Cleanup(tokens.Close)
	server := &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		base := "http://" + x.R.Host
		send := func(status int, body object) bool { return x.Send(status, "application/json", marshal(body)) }
		metadata := func(issuer, grant string) bool {
			return send(http.StatusOK, object{
				"issuer": issuer, "token_endpoint": tokens.URL,
				"grant_types_supported": []string{grant}, "token_endpoint_auth_methods_supported": []string{"none"},
			})
		}
		switch path := x.R.URL.Path; {
		case strings.HasPrefix(path, "/.well-known/oauth-protected-resource"):
			return send(http.StatusOK, object{"resource": base + "/mcp", "authorization_servers": []string{base}})
		case path == "/.well-known/oauth-authorization-server":
			return metadata(base, "urn:ietf:params:oauth:grant-type:jwt-bearer")
		case path == "/.well-known/oauth-authorization-server/idp":
			return metadata(base+"/idp", oauthex.GrantTypeTokenExchange)
		case x.R.Header.Get("Authorization") != "Bearer hush-token":
			x.W.Header().Set("WWW-Authenticate", "Bearer")
			return x.Send(http.StatusUnauthorized, "text/plain", "")
		}
		return false
	}}
	address := server.Listen(t)
	entry := object{"url": address, "auth": "ema_auth", "oauth": object{"client_id": "mine"}}
	l.write("servers.json", marshal(object{
		"mcpServers":                  object{"s": entry, "twin": entry},
		"mcp_enterprise_managed_auth": object{"idp": object{"issuer": strings.TrimSuffix(address, "/mcp") + "/idp", "client_id": "sso"}},
	}))
	l.flags = append(l.flags, "--config", "servers.json", "--yes")
	return l
}

func TestEnterpriseLoginTakesAnIDTokenFromAFile(t *testing.T) {
	l := enterpriseLab(t)
	l.write("stale", "hush-old")
	l.write("response", `{"id_token":"hush-id"}`)
	for line, want := range map[string]string{
		"call echo --server s":                       "needs an ID token from http://",
		"login s":                                    "needs an ID token from http://",
		"login s --id-token-file hush-id":            "cannot read the file",
		"login s --id-token-file response":           "one token and nothing else",
		"call echo --server s --id-token-file stale": "invalid_grant",
	} {
		_, errs := l.run(exitFailed, strings.Fields(line)...)
		contains(t, errs, want, "--id-token-file FILE")
		lacks(t, errs, "mcpmoor login", "hush", "Options.")
	}

	l.write("id", byteOrderMark+"hush-id\r\n")
	out, errs := l.run(0, "call", "echo", "--server", "s", "--id-token-file", "id", "--verbose")
	lacks(t, out+errs, "hush")
	l.run(0, "call", "echo", "--server", "s") // The access token was kept.
}

func TestAPipedIDTokenServesEveryServer(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs /dev/stdin")
	}
	out, _ := enterpriseLab(t).feed("hush-id\n", 0, "status", "--id-token-file", "/dev/stdin")
	contains(t, squeeze(out), "s connected", "twin connected")
}

func TestARenewedIDTokenIsRead(t *testing.T) {
	l := newLab(t, nil)
	file := &idTokenFile{path: filepath.Join(l.dir, "id")}
	for _, want := range []string{"first", "renewed"} {
		l.write("id", want)
		got, err := file.token(t.Context(), &oauth.AssertionRequest{})
		must(t, err)
		equal(t, got, want)
	}
}
