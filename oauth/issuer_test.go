package oauth

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestRootSlashMakesNoOtherIssuer(t *testing.T) {
	slashes := []string{"", "/"}
	for _, listed := range slashes {
		for _, own := range slashes {
			for _, pin := range []string{"none", "", "/"} {
				l := newLab(t)
				l.target.Config.ClientID = "mine"
				if pin != "none" {
					l.target.Config.Issuer = l.issuer.URL + pin
				}
				must(t, l.tryLogin()) // It binds the client to the issuer's plain spelling.
				l.advertise(object{"authorization_servers": []string{l.issuer.URL + listed}})
				l.issuer.publish(object{"issuer": l.issuer.URL + own})
				must(t, l.tryLogin())

				l.issuer.handle("/authorize", sendBack(url.Values{"code": {"c"}, "iss": {l.issuer.URL + strings.TrimSuffix("/", own)}}))
				wantText(t, l.tryLogin(), "the callback is from the issuer")
			}
		}
	}
	equal(t, "a slash after a path", sameIssuer("https://a.example/t", "https://a.example/t/"), false)
}

// followAdvice logs in, and after each failure sets what the error says to set.
// It returns how many errors that took.
func (l *lab) followAdvice() int {
	l.t.Helper()
	c := l.target.Config
	rules := map[*string]*regexp.Regexp{
		&c.Issuer:            regexp.MustCompile(`gives the issuer "([^"]+)".* put it in oauth.authorization_server_issuer`),
		&c.IssuerMetadataURL: regexp.MustCompile(`"([^"]+)" in oauth.authorization_server_metadata_url`),
		&c.Resource:          regexp.MustCompile(`for the resource "([^"]+)".* put it in oauth_resource`),
	}
	for errs := 0; ; errs++ {
		err := l.tryLogin()
		if err == nil {
			return errs
		}
		before := c.Digest()
		for setting, rule := range rules {
			if found := rule.FindStringSubmatch(err.Error()); found != nil {
				*setting = found[1]
			}
		}
		if c.Digest() == before || errs > 3 {
			l.t.Fatalf("a dead end: %v", err)
		}
	}
}

func TestFollowingTheAdviceLogsIn(t *testing.T) {
	listItself := func(l *lab) { l.advertise(object{"authorization_servers": []string{l.mcp.URL}}) }
	for name, c := range map[string]struct {
		arrange func(*lab)
		errors  int
	}{
		"a copy of another origin's metadata": {func(l *lab) {
			listItself(l)
			l.mcp.handle(issuerPath, l.issuer.metadata(object{"token_endpoint": l.mcp.URL + "/token"}))
		}, 1},
		"a copy, and no resource metadata": {func(l *lab) {
			l.mcp.handle(resourcePath, nil)
			l.mcp.handle(issuerPath, l.issuer.metadata(nil))
		}, 1},
		"the only copy": {func(l *lab) {
			listItself(l)
			l.mcp.handle(issuerPath, l.issuer.handle(issuerPath, nil))
		}, 1},
		"the only copy, and no resource metadata": {func(l *lab) {
			l.mcp.handle(resourcePath, nil)
			l.mcp.handle(issuerPath, l.issuer.handle(issuerPath, nil))
		}, 1},
		"a name that is not where the endpoints are": {func(l *lab) { l.issuer.publish(object{"issuer": newSite(l.t).URL}) }, 2},
		"a name that is no URL":                      {func(l *lab) { l.issuer.publish(object{"issuer": "urn:example:issuer"}) }, 1},
		"a path that has no metadata":                {func(l *lab) { l.issuer.publish(object{"issuer": l.issuer.URL + "/realm"}) }, 1},
		"a template":                                 {(*lab).serveManyTenants, 1},
		"a resource of the issuer's naming":          {func(l *lab) { l.advertise(object{"resource": []string{"api://app"}}) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.target.Config = &Config{ClientID: "mine", ClientSecret: "hush"}
			c.arrange(l)
			equal(t, "errors", l.followAdvice(), c.errors)
			equal(t, "secrets sent to the server", len(l.mcp.seen("/token")), 0)

			tr := l.working()
			l.issuer.forget("at-")
			normal := l.issuer.handle("/token", answer(503, nil))
			wantIs(t, call(t.Context(), tr), ErrUnavailable) // The server has not dropped the issuer.
			l.issuer.handle("/token", normal)
			must(t, call(t.Context(), tr))
		})
	}
}

func TestPinIsNotOverruledByTheServer(t *testing.T) {
	l, pinned := newLab(t), newIssuer(t)
	l.target.Config.Issuer = pinned.URL
	wantText(t, l.tryLogin(), "not the configured", "authorization_server_metadata_url")
	l.target.Config.IssuerMetadataURL = l.issuer.URL + issuerPath
	wantText(t, l.tryLogin(), "gives the issuer")
	l.target.Config.IssuerMetadataURL = pinned.URL + issuerPath
	must(t, l.tryLogin())
	equal(t, "requests to the listed issuer", len(l.issuer.seen("/register"))+len(l.issuer.seen("/token")), 0)
}

// serveManyTenants makes the issuer look like Entra's shared endpoint.
func (l *lab) serveManyTenants() {
	l.advertise(object{"authorization_servers": []string{l.issuer.URL + "/organizations/v2.0"}})
	l.issuer.handle(issuerPath, nil)
	l.issuer.handle("/organizations/v2.0/.well-known/openid-configuration", l.issuer.metadata(object{"issuer": l.issuer.URL + "/{tenantid}/v2.0"}))
}

func TestIssOfATemplateHasOneTenantsID(t *testing.T) {
	const id = "72f988bf-86f1-41af-91ab-2d7cd011db47"
	l := newLab(t)
	l.serveManyTenants()
	l.target.Config.Issuer = l.issuer.URL + "/{tenantid}/v2.0"
	l.issuer.handle("/token", answer(200, object{"access_token": "a"}))
	for path, accepted := range map[string]bool{
		"/" + id + "/v2.0": true, "/{tenantid}/v2.0": false, "/organizations/v2.0": false, "//v2.0": false, "/v2.0": false,
		"/" + id: false, "/" + id + "/v2.0/": false, "/" + id + "/" + id + "/v2.0": false, "0/" + id + "/v2.0": false,
	} {
		l.issuer.handle("/authorize", sendBack(url.Values{"code": {"c"}, "iss": {l.issuer.URL + path}}))
		equal(t, "accepted "+path, l.tryLogin() == nil, accepted)
	}
}

func TestResourceGivenAsAList(t *testing.T) {
	l := newLab(t)
	l.advertise(object{"resource": []string{"https://other.example/mcp", l.mcp.URL, l.target.URL}, "authorization_servers": l.issuer.URL, "scopes_supported": "a b"})
	must(t, l.tryLogin())
	equal(t, "resource", l.issuer.last("/token").Get("resource"), l.target.URL)
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "a b")
	l.advertise(object{"resource": []string{"https://other.example/mcp"}})
	wantText(t, l.tryLogin(), "other.example", "oauth_resource")
}

// The advice for a refused resource must work although the metadata gives an odd one, or none.
func TestConfiguredResourceOverrulesTheMetadata(t *testing.T) {
	for _, advertised := range []string{"api://odd", ""} {
		for _, config := range []*Config{{Resource: "api://right"}, {OmitResource: true}} {
			l := newLab(t)
			l.advertise(object{"resource": advertised})
			wantText(t, l.tryLogin(), "oauth_resource")
			l.target.Config = config
			must(t, l.tryLogin())
			equal(t, "resource", l.issuer.last("/token").Get("resource"), config.Resource)
		}
	}
}

func TestServersOwnClientMetadataDocument(t *testing.T) {
	l := newLab(t)
	l.issuer.publish(object{"client_id_metadata_document_supported": true})
	l.issuer.handle("/register", http.NotFound)
	l.target.Config.ClientMetadataURL = "https://app.example/for-this-server.json"
	must(t, l.client(&Options{ClientMetadataURL: "https://app.example/for-all.json"}).Login(t.Context(), l.target, l.person))
	equal(t, "client_id", l.issuer.last("/token").Get("client_id"), l.target.Config.ClientMetadataURL)
}

func TestBooleanGivenAsAString(t *testing.T) {
	const sendsIss = "authorization_response_iss_parameter_supported"
	l := newLab(t)
	l.advertise(object{"dpop_bound_access_tokens_required": "false"})
	l.issuer.publish(object{sendsIss: "False", "client_id_metadata_document_supported": "true"})
	must(t, l.tryLogin())

	l.issuer.publish(object{sendsIss: true})
	missingIss := l.tryLogin()
	wantText(t, missingIss, "iss")
	l.issuer.publish(object{sendsIss: "true"})
	wantText(t, l.tryLogin(), missingIss.Error())
}
