package oauth

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestWhatIsSentForARefreshToken(t *testing.T) {
	openID := stringList{"openid", offlineAccess}
	google := issuerMetadata{Issuer: googleIssuer, Scopes: stringList{"openid"}}
	for _, c := range []struct {
		issuer issuerMetadata
		config Config
		want   string
	}{
		{issuerMetadata{Scopes: stringList{offlineAccess}}, Config{}, "map[]"},
		{issuerMetadata{Scopes: openID}, Config{}, "map[prompt:consent]"},
		{issuerMetadata{Scopes: openID, AuthorizationEndpoint: entraOrigin + "/common/oauth2/v2.0/authorize"}, Config{}, "map[]"},
		{google, Config{}, "map[access_type:offline prompt:consent]"},
		{issuerMetadata{Issuer: googleIssuer + "/"}, Config{AuthorizationParams: map[string]string{"prompt": "login"}}, "map[access_type:offline prompt:login]"},
		{google, Config{OmitOfflineAccess: true}, "map[]"},
		{issuerMetadata{Issuer: googleIssuer + ".example"}, Config{}, "map[]"},
	} {
		equal(t, fmt.Sprintf("%+v", c.issuer), fmt.Sprint(extraParams(&c.config, &c.issuer, []string{offlineAccess})), c.want)
	}
}

func TestRefreshTokenWithoutForcedConsent(t *testing.T) {
	l := newLab(t)
	l.target.Config.Scopes = []string{"read"}
	l.issuer.publish(object{"scopes_supported": []string{"openid", offlineAccess}})
	normal := l.issuer.handle("/authorize", sendBack(url.Values{"error": {"access_denied"}}))
	wantText(t, l.tryLogin(), "prompt=consent", "oauth.authorization_params")

	l.issuer.handle("/authorize", normal)
	l.target.Config.AuthorizationParams = map[string]string{"prompt": "", "audience": "a b&state=x"}
	must(t, l.tryLogin())
	asked := l.issuer.last("/authorize")
	equal(t, "has a prompt", asked.Has("prompt"), false)
	equal(t, "audience", asked.Get("audience"), "a b&state=x")
	equal(t, "scope", asked.Get("scope"), "read offline_access")
}

func TestAuthorizationParamsLeaveTheFlowSecure(t *testing.T) {
	l := newLab(t)
	l.target.Config.Scopes = []string{"read"}
	must(t, l.tryLogin())
	names := []string{"request_uri", "request", "response_mode", "state[]", " state", "code.challenge", ""}
	for name := range l.issuer.last("/authorize") {
		names = append(names, name, strings.ToUpper(name))
	}
	for _, name := range names {
		l.target.Config.AuthorizationParams = map[string]string{name: "x"}
		wantText(t, l.tryLogin(), "configuration", "authorization_params", name)
	}
}
