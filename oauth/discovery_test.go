package oauth

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestDiscoveryRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*lab)
		want  string
	}{
		"another origin's resource": {func(l *lab) { l.advertise(object{"resource": l.issuer.URL + "/mcp"}) }, "oauth_resource"},
		"part of a segment":         {func(l *lab) { l.advertise(object{"resource": l.mcp.URL + "/mc"}) }, "oauth_resource"},
		"no issuer":                 {func(l *lab) { l.advertise(object{"authorization_servers": nil}) }, "authorization_server_issuer"},
		"a path on the issuer":      {func(l *lab) { l.issuer.publish(object{"issuer": l.issuer.URL + "/a"}) }, "authorization_server_issuer"},
		"an issuer not pinned":      {func(l *lab) { l.target.Config.Issuer = l.mcp.URL }, "not the configured"},
		"a claim to the pinned issuer": {func(l *lab) {
			l.target.Config.Issuer = newSite(l.t).URL
			l.issuer.publish(object{"issuer": l.target.Config.Issuer})
		}, "endpoints on another origin"},
		"a file to open":  {func(l *lab) { l.issuer.publish(object{"authorization_endpoint": "file://127.0.0.1/x"}) }, "authorization_endpoint"},
		"plain http":      {func(l *lab) { l.issuer.publish(object{"token_endpoint": "http://plain.example/token"}) }, "must use https"},
		"no PKCE":         {func(l *lab) { l.issuer.publish(object{"code_challenge_methods_supported": nil}) }, "AssumePKCE"},
		"only plain PKCE": {func(l *lab) { l.issuer.publish(object{"code_challenge_methods_supported": []string{"plain"}}) }, "S256"},
		"a challenge's missing document": {func(l *lab) {
			l.mcp.handle(resourcePath, nil)
			l.mcp.handle("/mcp", demand(401, `Bearer resource_metadata="`+l.mcp.URL+`/gone"`))
		}, "/gone"},
		"a failing document": {func(l *lab) { l.mcp.handle(resourcePath, answer(503, nil)) }, "temporarily unavailable"},
		"a malformed one":    {func(l *lab) { l.advertise(object{"authorization_servers": 1}) }, "authorization_servers"},
		"a redirect outwards": {func(l *lab) {
			l.mcp.handle(resourcePath, http.RedirectHandler(l.issuer.URL, http.StatusFound).ServeHTTP)
		}, "another origin"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			c.spoil(l)
			wantText(t, l.tryLogin(), "discovery", c.want)
			equal(t, "registrations", len(l.issuer.seen("/register"))+len(l.mcp.seen("/register")), 0)
		})
	}
}

func TestDiscoveryAccepts(t *testing.T) {
	homePage := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }
	for name, arrange := range map[string]func(*lab){
		"a pinned spelling": func(l *lab) {
			l.target.Config.Issuer = l.issuer.URL + "/"
			l.issuer.publish(object{"issuer": l.issuer.URL + "/"})
		},
		"a pinned origin for a tenant": func(l *lab) {
			l.target.Config.Issuer = l.issuer.URL
			l.advertise(object{"authorization_servers": []string{l.issuer.URL + "/tenant"}})
			l.issuer.handle(issuerPath+"/tenant", l.issuer.handle(issuerPath, nil))
		},
		"the second issuer": func(l *lab) { l.advertise(object{"authorization_servers": []string{l.mcp.URL, l.issuer.URL}}) },
		"OpenID metadata behind a home page": func(l *lab) {
			l.issuer.handle("/.well-known/openid-configuration", l.issuer.handle(issuerPath, homePage))
		},
		"assumed PKCE": func(l *lab) {
			l.target.Config.AssumePKCE = true
			l.issuer.publish(object{"code_challenge_methods_supported": nil})
		},
		"a challenge only on GET": func(l *lab) {
			l.mcp.handle("/where", l.mcp.handle(resourcePath, nil))
			l.mcp.handle("/mcp", func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodGet {
					demand(401, `Basic realm="x", Bearer resource_metadata="`+l.mcp.URL+`/where"`)(w, r)
					return
				}
				w.Header().Set("Content-Type", "text/event-stream")
				w.WriteHeader(http.StatusInternalServerError)
				_, _ = io.WriteString(w, ": hello\n\ndata: {\"error\":\ndata: {\"code\":-32601}}\n\n")
			})
		},
		"a challenge's missing document, at its own issuer": func(l *lab) {
			l.mcp.handle(resourcePath, nil)
			l.mcp.handle("/mcp", demand(401, `Bearer resource_metadata="`+l.mcp.URL+`/gone"`))
			l.mcp.handle(issuerPath, l.issuer.metadata(object{"issuer": l.mcp.URL}))
		},
		"no metadata at all": func(l *lab) {
			l.mcp.handle(resourcePath, nil)
			for _, path := range []string{"/register", "/authorize", "/token"} {
				l.mcp.handle(path, l.issuer.ServeHTTP)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			arrange(l)
			must(t, l.tryLogin())
			equal(t, "token requests", len(l.issuer.seen("/token")), 1)
		})
	}
}

func TestResourceParameter(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   func(*lab) []string
	}{
		{Config{}, func(l *lab) []string { return []string{l.mcp.URL} }},
		{Config{Resource: "api://app"}, func(*lab) []string { return []string{"api://app"} }},
		{Config{OmitResource: true}, func(*lab) []string { return nil }},
	} {
		l := newLab(t)
		l.target.Config = &c.config
		l.advertise(object{"resource": l.mcp.URL})
		must(t, l.tryLogin())
		l.issuer.forget("at-")
		l.working()
		for _, r := range []*http.Request{l.issuer.seen("/authorize")[0], l.issuer.seen("/token")[0], l.issuer.seen("/token")[1]} {
			equal(t, "resource", fmt.Sprintf("%q", r.Form["resource"]), fmt.Sprintf("%q", c.want(l)))
		}
	}
}

func TestBaseStaysOnItsOrigin(t *testing.T) {
	l := newLab(t)
	l.target.URL += "?site=a"
	l.target.Base = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("X-Key", "configured")
		return http.DefaultTransport.RoundTrip(r)
	})
	must(t, l.tryLogin())
	equal(t, "query", l.mcp.last(resourcePath).Get("site"), "a")
	equal(t, "header at the server", l.mcp.seen(resourcePath)[0].Header.Get("X-Key"), "configured")
	for _, path := range []string{issuerPath, "/register", "/token"} {
		equal(t, "header at "+path, l.issuer.seen(path)[0].Header.Get("X-Key"), "")
	}
}

func TestChooseScopes(t *testing.T) {
	f := strings.Fields
	for _, c := range []struct {
		config                       Config
		own, found, wanted, supports string
		want                         string
	}{
		{found: "read", want: "read"},
		{config: Config{Scopes: f("read offline_access")}, found: "all", want: "read offline_access"},
		{config: Config{Scopes: f("a")}, own: "b", wanted: "c", want: "b"},
		{config: Config{Scopes: f("a")}, wanted: "a c", want: "a c"},
		{found: "read", supports: "offline_access", want: "read offline_access"},
		{supports: "offline_access", want: ""},
		{found: "read offline_access", supports: "read", want: "read"},
		{config: Config{OmitOfflineAccess: true}, found: "read offline_access", supports: "offline_access", want: "read"},
		{config: Config{Grant: GrantWorkload}, found: "read", supports: "offline_access", want: "read"},
	} {
		d := &discovery{scopes: f(c.found), issuer: &issuerMetadata{Scopes: f(c.supports)}}
		equal(t, fmt.Sprintf("%+v", c), strings.Join(chooseScopes(&c.config, d, f(c.own), f(c.wanted)), " "), c.want)
	}
}
