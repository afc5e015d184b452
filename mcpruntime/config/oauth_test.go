package config_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/oauth"
)

func (l *lab) loadOAuth(settings string) server {
	l.Helper()
	return l.load("app/.mcp.json", `{"mcpServers": {"s": {"type": "http", "url": "https://mcp.example.com/", "oauth": {`+settings+`}}}}`).Servers[0]
}

func TestOAuthKeys(t *testing.T) {
	for settings, want := range map[string]oauth.Config{
		`"grant": "client_credentials", "client_id": "me", "client_secret_env_var": "TOKEN"`: {
			Grant: oauth.GrantClientCredentials, ClientID: "me", ClientSecret: token,
		},
		`"clientMetadataUrl": "https://app.example.com/c.json", "registration": "metadata_document"`: {
			ClientMetadataURL: "https://app.example.com/c.json", Registration: oauth.RegistrationMetadataDocument,
		},
		`"authorization_params": {"prompt": "", "max_age": 0, "login_hint": "${TOKEN}"}`: {
			AuthorizationParams: map[string]string{"prompt": "", "max_age": "0", "login_hint": token},
		},
		`"authServerMetadataUrl": "https://as.example.com/meta.json"`:     {IssuerMetadataURL: "https://as.example.com/meta.json"},
		`"authorization_server_metadata_url": "https://as.example.com/m"`: {IssuerMetadataURL: "https://as.example.com/m"},
		`"authorization_server_issuer": "https://as.example.com/{tenantid}/v2.0", "authServerMetadataUrl": "https://as.example.com/.well-known/openid-configuration"`: {
			Issuer: "https://as.example.com/{tenantid}/v2.0",
		},
	} {
		if s := newLab(t).loadOAuth(settings); s.Err != nil || s.HTTP.OAuth.Digest() != want.Digest() {
			t.Errorf("%s gave %+v: %v", settings, s.HTTP, s.Err)
		}
	}
}

func pemOf(kind string, der []byte, headers map[string]string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der, Headers: headers}))
}

func TestPrivateKeyInEachForm(t *testing.T) {
	ec, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rs, _ := rsa.GenerateKey(rand.Reader, 1024)
	sec1, _ := x509.MarshalECPrivateKey(ec)
	pkcs8, _ := x509.MarshalPKCS8PrivateKey(ec)
	for text, key := range map[string]crypto.Signer{
		pemOf("PRIVATE KEY", pkcs8, nil):                                            ec,
		pemOf("EC PARAMETERS", []byte{6}, nil) + pemOf("EC PRIVATE KEY", sec1, nil): ec,
		pemOf("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rs), nil):              rs,
	} {
		l := newLab(t)
		l.write("app/keys/me.pem", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
		l.vars["KEY"], l.vars["ONE_LINE"] = text, strings.ReplaceAll(text, "\n", `\n`)
		want := oauth.Config{Grant: oauth.GrantClientCredentials, ClientID: "me", PrivateKey: key, KeyID: "k1", ClientAssertionAudience: "aud"}
		for _, source := range []string{`"private_key_file": "keys/me.pem"`, `"private_key_file": "~/app/keys/me.pem"`, `"private_key_env_var": "ONE_LINE"`, `"private_key": "${KEY}"`} {
			s := l.loadOAuth(`"grant": "client_credentials", "client_id": "me", "key_id": "k1", "client_assertion_audience": "aud", ` + source)
			if s.Err != nil || s.HTTP.OAuth.Digest() != want.Digest() {
				t.Errorf("%.30s from %s: %v", text, source, s.Err)
			}
		}
	}
}

func TestWrongOAuthKeysFailTheServer(t *testing.T) {
	l := newLab(t)
	l.vars["LOCKED"] = pemOf("RSA PRIVATE KEY", []byte("x"), map[string]string{"DEK-Info": "AES-128-CBC,00"})
	l.vars["DAMAGED"] = pemOf("EC PRIVATE KEY", []byte("x"), nil)
	for settings, want := range map[string]string{
		`"grant": "password"`:                             "must be one of",
		`"grant": "client_credentials", "client_id": "a"`: "client credentials need",
		`"authorization_params": {"state": "x"}`:          "cannot set state",
		`"authorization_params": "prompt=none"`:           "must be an object",
		`"client_metadata_url": "http://127.0.0.1/c"`:     "must be https",
		`"private_key_file": "gone.pem"`:                  "cannot be read",
		`"private_key_env_var": "TOKEN"`:                  "no private key in PEM form",
		`"private_key_env_var": "LOCKED"`:                 "passphrase",
		`"private_key_env_var": "DAMAGED"`:                "PKCS #8",
	} {
		if err := l.loadOAuth(settings).Err; err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
