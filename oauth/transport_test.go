package oauth

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

func echo(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

func TestLoginAndLogoutReachOtherClients(t *testing.T) {
	l := newLab(t)
	tr := l.client(nil).Transport(l.target)
	equal(t, "state", tr.State(), StateUnknown)
	wantIs(t, call(t.Context(), tr), ErrLoginRequired)
	equal(t, "state", tr.State(), StateNotLoggedIn)
	equal(t, "prompts", len(l.issuer.seen("/authorize")), 0)

	must(t, l.tryLogin())
	must(t, call(t.Context(), tr))
	equal(t, "state", tr.State(), StateLoggedIn)
	loads := l.store.loads.Load()
	must(t, call(t.Context(), tr))
	equal(t, "store reads", l.store.loads.Load(), loads)

	must(t, l.client(nil).Logout(t.Context(), l.target))
	equal(t, "revoked first", l.issuer.seen("/revoke")[0].Form.Get("token")[:3], "rt-")
	l.issuer.forget("")
	wantIs(t, call(t.Context(), tr), ErrLoginRequired)
	account, err := tr.Account(t.Context())
	must(t, err)
	equal(t, "account", account, "")
}

func TestLoginsAreSeparate(t *testing.T) {
	l := newLab(t)
	c := l.loggedIn().s.c
	for name, change := range map[string]func(*Target){
		"tenant": func(t *Target) { t.Tenant = "other" },
		"name":   func(t *Target) { t.Name = "other" },
		"URL":    func(t *Target) { t.URL += "?site=other" },
		"issuer": func(t *Target) { t.Config = &Config{Issuer: l.issuer.URL + "/other"} },
		"client": func(t *Target) { t.Config = &Config{ClientID: "other"} },
	} {
		t.Run(name, func(t *testing.T) {
			other := l.target
			change(&other)
			wantIs(t, call(t.Context(), c.Transport(other)), ErrLoginRequired)
		})
	}
}

type hangingStore struct{ Store }

func (hangingStore) Load(ctx context.Context, _ string) ([]byte, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestOpenServerNeedsNoStore(t *testing.T) {
	l := newLab(t)
	l.mcp.handle("/mcp", echo)
	l.store.down.Store(true)
	for _, store := range []Store{l.store, hangingStore{}} {
		c := l.client(&Options{Store: store})
		c.timing.firstLoad, c.timing.store = time.Millisecond, time.Hour
		tr := c.Transport(l.target)
		inParallel(t, 4, func(int) error { return call(t.Context(), tr) })
		equal(t, "state", tr.State(), StateUnsupported)
	}
}

func TestRequestsThatPassThrough(t *testing.T) {
	l := newLab(t)
	tr := l.loggedIn()
	elsewhere := newSite(t)
	l.mcp.handle("/moved", http.RedirectHandler(elsewhere.URL+"/x", http.StatusTemporaryRedirect).ServeHTTP)
	l.mcp.handle("/basic", demand(401, `Basic realm="x"`))
	l.mcp.handle("/forbidden", demand(403, "Bearer"))
	off := l.target
	off.Config = &Config{Disabled: true}
	for _, c := range []struct {
		tr           *Transport
		path, header string
		want         int
	}{
		{tr, "/moved", "", 404},
		{tr, "/basic", "", 401},
		{tr, "/forbidden", "", 403},
		{tr, "/mcp", "Bearer its-own", 401},
		{tr.s.c.Transport(off), "/mcp", "", 401},
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, l.mcp.URL+c.path, nil)
		req.Header.Set("Authorization", c.header)
		resp, err := (&http.Client{Transport: c.tr}).Do(req)
		must(t, err)
		resp.Body.Close()
		equal(t, c.path, resp.StatusCode, c.want)
		equal(t, "the caller's header", req.Header.Get("Authorization"), c.header)
	}
	equal(t, "header at another origin", elsewhere.seen("/x")[0].Header.Get("Authorization"), "")
	equal(t, "refreshes", l.issuer.refreshes.Load(), 0)
}

func TestBodyThatCannotBeReplayed(t *testing.T) {
	l := newLab(t)
	tr := l.loggedIn()
	l.issuer.forget("at-")
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, l.target.URL, io.NopCloser(strings.NewReader("x")))
	_, err := tr.RoundTrip(req) //nolint:bodyclose // There is no response.
	wantText(t, err, "GetBody")
	must(t, call(t.Context(), tr))
}

func TestAutomaticLoginPromptsOnce(t *testing.T) {
	l := newLab(t)
	results := make(chan LoginResult, 16)
	l.target.OnLogin = func(r LoginResult) { results <- r }
	c := l.client(automatic())
	inParallel(t, 8, func(int) error { return call(t.Context(), c.Transport(l.target)) })
	equal(t, "prompts", len(l.issuer.seen("/authorize")), 1)
	if result := <-results; result.Server != "docs" || result.Err != nil {
		t.Errorf("result = %+v", result)
	}
}

func TestAutomaticLoginOutlivesItsCaller(t *testing.T) {
	l := newLab(t)
	ctx, cancel := context.WithCancel(t.Context())
	gone := make(chan struct{})
	tr := l.client(&Options{AutoLogin: func(Target) *LoginOptions {
		return &LoginOptions{Open: func(ctx context.Context, address string) error { cancel(); <-gone; return browse(ctx, address) }}
	}}).Transport(l.target)
	wantIs(t, call(ctx, tr), context.Canceled)
	close(gone)
	must(t, call(t.Context(), tr))
	equal(t, "prompts", len(l.issuer.seen("/authorize")), 1)
}

func TestAutomaticLoginStops(t *testing.T) {
	for name, spoil := range map[string]func(*lab){
		"after a refusal":         func(l *lab) { l.issuer.handle("/authorize", sendBack(url.Values{"error": {"access_denied"}})) },
		"when it changes nothing": func(l *lab) { l.mcp.handle("/mcp", demand(401, "Bearer")) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			spoil(l)
			c := l.client(automatic())
			for range 3 {
				wantIs(t, call(t.Context(), c.Transport(l.target)), ErrLoginRequired)
				runtime.GC()
			}
			equal(t, "prompts", len(l.issuer.seen("/authorize")), 1)
		})
	}
}

func TestStepUp(t *testing.T) {
	l := newLab(t)
	l.pasteOnly()
	l.target.Config.Scopes = []string{"read"}
	tr := l.loggedIn()
	err := call(t.Context(), tr, "write")
	wantIs(t, err, ErrLoginRequired)
	wantText(t, err, `"write"`)
	must(t, call(t.Context(), tr, "read"))
	must(t, l.tryLogin())
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "read write")
	must(t, call(t.Context(), tr, "write"))
	must(t, l.tryLogin())
	equal(t, "scope of a later login", l.issuer.last("/authorize").Get("scope"), "read write")

	auto := l.client(&Options{AutoLogin: func(Target) *LoginOptions { return l.person }}).Transport(l.target)
	for _, scope := range []string{"a", "b", "c", "d"} {
		must(t, call(t.Context(), auto, scope))
	}
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "read write a b c d")
	equal(t, "registrations", len(l.issuer.seen("/register")), 1)
}

// needUnnamedScope makes the server refuse a token without scope, and not say which it lacks.
func (l *lab) needUnnamedScope(scope string) {
	var normal http.HandlerFunc
	normal = l.mcp.handle("/mcp", func(w http.ResponseWriter, r *http.Request) {
		l.issuer.grantsMu.Lock()
		granted, live := l.issuer.scopes[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		l.issuer.grantsMu.Unlock()
		if live && !strings.Contains(granted, scope) {
			demand(403, `Bearer error="insufficient_scope"`)(w, r)
			return
		}
		normal(w, r)
	})
}

func TestUnnamedScopeComesFromTheMetadata(t *testing.T) {
	for _, how := range []string{"by hand", "automatically", "with no person"} {
		l := newLab(t)
		if how == "with no person" {
			l.target.Config = &Config{Grant: GrantClientCredentials, ClientID: "id", ClientSecret: "secret"}
		}
		l.advertise(object{"scopes_supported": []string{"read"}})
		tr := l.loggedIn()
		l.needUnnamedScope("write")
		l.advertise(object{"scopes_supported": []string{"write"}})
		switch how {
		case "by hand":
			wantIs(t, call(t.Context(), tr), ErrLoginRequired)
			must(t, l.tryLogin())
			equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "write read")
		case "automatically":
			tr = l.client(automatic()).Transport(l.target)
		}
		must(t, call(t.Context(), tr))
	}
}

func TestUnnamedScopeThatNoLoginGivesPromptsOnce(t *testing.T) {
	l := newLab(t)
	l.target.Config.Scopes = []string{"read"}
	l.advertise(object{"scopes_supported": []string{"write"}})
	must(t, l.tryLogin())
	l.needUnnamedScope("write")
	tr := l.client(automatic()).Transport(l.target)
	for range 3 {
		err := call(t.Context(), tr)
		wantIs(t, err, ErrLoginRequired)
		wantText(t, err, "Config.Scopes")
	}
	equal(t, "prompts", len(l.issuer.seen("/authorize")), 1+1)
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "read")
}

// Some servers answer 401 to a token that lacks a scope, and name only that scope.
func TestScopesOfA401JoinTheOldOnes(t *testing.T) {
	for configured, want := range map[string]string{"": "read write", "read": "read"} {
		l := newLab(t)
		l.target.Config.Scopes = strings.Fields(configured)
		l.mcp.handle("/mcp", demand(401, `Bearer scope="read"`))
		must(t, l.tryLogin())
		l.mcp.handle("/mcp", demand(401, `Bearer scope="write"`))
		wantIs(t, call(t.Context(), l.client(nil).Transport(l.target)), ErrLoginRequired)
		l.mcp.handle("/mcp", demand(401, `Bearer scope="read"`))
		must(t, l.tryLogin())
		equal(t, "scope", l.issuer.last("/authorize").Get("scope"), want)
	}
}

func TestWithdrawnScopeSpoilsOneLoginOnly(t *testing.T) {
	l := newLab(t)
	l.mcp.handle("/mcp", demand(401, `Bearer scope="old"`))
	must(t, l.tryLogin())
	l.mcp.handle("/mcp", demand(401, `Bearer scope="new"`))
	l.issuer.handle("/authorize", sendBack(url.Values{"error": {"invalid_scope"}}))
	for _, want := range []string{"new old", "new"} {
		wantIs(t, call(t.Context(), l.client(nil).Transport(l.target)), ErrLoginRequired)
		wantText(t, l.tryLogin(), "invalid_scope")
		equal(t, "scope", l.issuer.last("/authorize").Get("scope"), want)
	}
}

func TestScopeThatTheIssuerLacksIsForgotten(t *testing.T) {
	l := newLab(t)
	wantIs(t, call(t.Context(), l.loggedIn(), "unheard-of"), ErrLoginRequired)
	normal := l.issuer.handle("/authorize", sendBack(url.Values{"error": {"invalid_scope"}}))
	wantText(t, l.tryLogin(), "invalid_scope")
	l.issuer.handle("/authorize", normal)
	must(t, l.tryLogin())
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "")
}

func TestStepUpIsLimited(t *testing.T) {
	l := newLab(t)
	must(t, l.tryLogin())
	l.mcp.handle("/mcp", func(w http.ResponseWriter, r *http.Request) {
		demand(403, `Bearer error="insufficient_scope", scope="s`+strconv.Itoa(len(l.mcp.seen("/mcp")))+`"`)(w, r)
	})
	tr := l.client(automatic()).Transport(l.target)
	for range 2 {
		wantIs(t, call(t.Context(), tr), ErrLoginRequired)
	}
	equal(t, "prompts", len(l.issuer.seen("/authorize")), 1+3)

	l.mcp.handle("/mcp", demand(403, `Bearer error="insufficient_scope", scope="s2"`))
	wantText(t, call(t.Context(), tr), "HTTP 403")
}

func TestNewIssuerGetsNothingOld(t *testing.T) {
	l := newLab(t)
	must(t, l.tryLogin())
	old := l.issuer
	l.trust(newIssuer(t))
	old.handle("/token", answer(503, nil))
	wantIs(t, call(t.Context(), l.client(nil).Transport(l.target)), ErrLoginRequired)
	must(t, call(t.Context(), l.client(automatic()).Transport(l.target)))
	equal(t, "registrations", len(l.issuer.seen("/register")), 1)
	equal(t, "token requests", len(l.issuer.seen("/token")), 1)
	if l.issuer.last("/token").Get("client_id") == old.last("/token").Get("client_id") {
		t.Error("the old client was used")
	}
}

func TestNewIssuerGetsNoConfiguredCredential(t *testing.T) {
	for _, config := range []*Config{
		{ClientID: "mine", ClientSecret: "hush"},
		{Grant: GrantClientCredentials, ClientID: "mine", ClientSecret: "hush"},
		{Grant: GrantWorkload, Assertion: func(context.Context, *AssertionRequest) (string, error) { return "hush", nil }},
	} {
		t.Run(string(config.grant()), func(t *testing.T) {
			l := newLab(t)
			l.target.Config = config
			must(t, l.tryLogin())
			old := l.issuer
			l.trust(newIssuer(t))
			wantText(t, l.tryLogin(), old.URL, l.issuer.URL)

			// While the old one is listed, its outage is no move.
			l.advertise(object{"authorization_servers": []string{l.issuer.URL, old.URL}})
			old.handle(issuerPath, answer(503, nil))
			wantIs(t, l.tryLogin(), ErrUnavailable)
			equal(t, "token requests", len(l.issuer.seen("/token")), 0)

			must(t, l.client(nil).Logout(t.Context(), l.target))
			must(t, l.tryLogin())
		})
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func BenchmarkRoundTrip(b *testing.B) {
	for _, name := range []string{"open", "bearer", "dpop"} {
		b.Run(name, func(b *testing.B) {
			l := newLab(b)
			l.target.Config.DPoP = name == "dpop"
			if name != "open" {
				must(b, l.tryLogin())
			}
			ok := &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}
			l.target.Base = roundTripFunc(func(*http.Request) (*http.Response, error) { return ok, nil })
			tr := l.client(nil).Transport(l.target)
			req, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, l.target.URL, nil)
			req.Header.Set("Content-Type", "application/json")
			b.ReportAllocs()
			for b.Loop() {
				resp, err := tr.RoundTrip(req)
				if err != nil {
					b.Fatal(err)
				}
				resp.Body.Close()
			}
		})
	}
}

func TestInsufficientScopeInTheBodyAlone(t *testing.T) {
	l := newLab(t)
	tr := l.loggedIn()
	for _, body := range []string{`{"error":"not_in_plan"} and more`, `{"error":`} {
		l.mcp.handle("/mcp", say(403, "application/json", body))
		wantText(t, call(t.Context(), tr), "HTTP 403: "+body)
	}
	for _, body := range []object{{"error": object{"code": "insufficient_scope"}}, {"error": "insufficient_scope", "scope": "write"}} {
		l.mcp.handle("/mcp", answer(403, body))
		wantIs(t, call(t.Context(), tr), ErrLoginRequired)
	}
	must(t, l.tryLogin())
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "write")
}
