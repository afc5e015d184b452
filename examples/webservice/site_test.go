package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/examples/webservice/internal/demo"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

var discard = slog.New(slog.DiscardHandler)

// A replica is a host with its site, in this process.
type replica struct {
	*host
	url      string
	shutdown func()
}

func startReplica(t *testing.T, servers []mcpruntime.Server, shared *stores) replica {
	web := httptest.NewUnstartedServer(nil)
	h := must(newHost(servers, shared, discard))
	web.Config.Handler = newSite(h, &url.URL{Scheme: "http", Host: web.Listener.Addr().String()})
	web.Start()
	shutdown := sync.OnceFunc(func() { web.Close(); h.shutdown(t.Context()) })
	t.Cleanup(shutdown)
	return replica{h, web.URL, shutdown}
}

func localStores(t *testing.T) *stores {
	s := must(openStores(settings{}, discard))
	t.Cleanup(s.close)
	return s
}

// startDemo returns the URL of the demo servers. Each request goes through wrap, unless it is nil.
func startDemo(t *testing.T, wrap func(http.ResponseWriter, *http.Request, *demo.Servers)) (string, *demo.Servers) {
	web := httptest.NewUnstartedServer(nil)
	servers := demo.New("http://" + web.Listener.Addr().String())
	web.Config.Handler = servers
	if wrap != nil {
		web.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { wrap(w, r, servers) })
	}
	web.Start()
	t.Cleanup(web.Close)
	return web.URL, servers
}

// startPair returns two replicas with the same stores, and a user at each: the same one.
func startPair(t *testing.T, servers ...mcpruntime.Server) (a, b replica, atA, atB user) {
	if servers == nil {
		address, _ := startDemo(t, nil)
		servers = declare(address)
	}
	shared := localStores(t)
	a, b = startReplica(t, servers, shared), startReplica(t, servers, shared)
	atA = newUser(t, a.url)
	return a, b, atA, atA.on(b.url)
}

func TestLoginsStayWithTheirUser(t *testing.T) {
	h, _, alice, elsewhere := startPair(t)
	bob, nobody := newUser(t, h.url), alice
	nobody.client = &http.Client{Transport: alice.client.Transport, CheckRedirect: alice.client.CheckRedirect}
	callback := alice.consent("alice")
	pages := []string{alice.callback(alice.consent("")), nobody.callback(callback), bob.callback(callback), elsewhere.callback(callback), alice.callback(callback)}
	if got, want := strings.Join(pages, " "), "/?sign-in=declined /?sign-in=failed /?sign-in=failed / /?sign-in=failed"; got != want {
		t.Errorf("the callbacks led to %s, want %s", got, want)
	}
	alice.await("the account's tools", func(s stateView) bool { return len(s.Servers[0].Tools) == 1 })
	if got := bob.whoami(); got.Failure != "login_required" {
		t.Errorf("another user got %+v", got)
	}

	h.closeIdle(time.Now())
	active := h.manager.Stats().Sessions
	h.closeIdle(time.Now().Add(2 * maxIdle))
	if left := h.manager.Stats().Sessions; active != 2 || left != 0 {
		t.Errorf("%d conversations while active, %d when idle", active, left)
	}
	if got := alice.whoami(); got.Text != "You are alice." {
		t.Errorf("in a new conversation: %+v", got)
	}
	alice.expect(http.StatusOK, "POST", "/api/servers/account/logout", "")
	if got := alice.whoami(); got.Failure != "login_required" {
		t.Errorf("after signing out: %+v", got)
	}
	elsewhere.await("the other replica to notice", func(s stateView) bool { return s.Servers[0].State == mcpruntime.StateAuthenticationRequired })
}

func TestAFailuresCauseGoesToTheLogAndNotThePage(t *testing.T) {
	server := &testserver.Server{HTTP: func(x *testserver.Exchange) bool { return x.Send(http.StatusTeapot, "text/plain", "no") }}
	r, logged := startReplica(t, []mcpruntime.Server{scripted(t, server)}, localStores(t)), &strings.Builder{}
	r.log = slog.New(slog.NewTextHandler(logged, nil))
	alice := newUser(t, r.url)
	alice.await("the failure", func(s stateView) bool { return s.Servers[0].State == mcpruntime.StateFailed })
	alice.outcome(alice.start("srv__act", "{}"))
	shown := fmt.Sprint(alice.state().Servers, alice.state().Calls[0].Outcome, alice.expect(http.StatusServiceUnavailable, "POST", "/api/servers/srv/reconnect", "").body)
	if r.shutdown(); strings.Contains(shown, "418") || !regexp.MustCompile(`a server failed.*418`).MatchString(logged.String()) {
		t.Errorf("the page has %s, and the log %s", shown, logged)
	}
}

func TestGuards(t *testing.T) {
	h, _, alice, _ := startPair(t)
	site := h.url
	page := user{t, &http.Client{}, site}.expect(http.StatusOK, "GET", "/", "")
	cookie := must(http.ParseSetCookie(page.header.Get("Set-Cookie")))
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || page.header.Get("Content-Security-Policy") != contentPolicy {
		t.Errorf("headers: %v", page.header)
	}
	const menu = `{"Name":"mcp__bistro__menu"}`
	user{t, &http.Client{}, site}.expect(http.StatusUnauthorized, "POST", "/api/calls", menu)

	for name, c := range map[string]struct {
		change func(*http.Request)
		want   int
	}{
		"another site":       {func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") }, http.StatusForbidden},
		"another port":       {func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "same-site") }, http.StatusForbidden},
		"an older browser":   {func(r *http.Request) { r.Header.Set("Origin", "https://other.example") }, http.StatusForbidden},
		"another host name":  {func(r *http.Request) { r.Host = "other.example" }, http.StatusMisdirectedRequest},
		"a link to the call": {func(r *http.Request) { r.Method = http.MethodGet }, http.StatusMethodNotAllowed},
	} {
		req := alice.request(t.Context(), "POST", "/api/calls", menu)
		c.change(req)
		if got := alice.send(req); got.status != c.want {
			t.Errorf("%s: %d %s", name, got.status, got.body)
		}
	}
	alice.expect(http.StatusBadRequest, "POST", "/api/calls", "{")
	largest := menu + strings.Repeat(" ", 1<<20-len(menu))
	alice.expect(http.StatusBadRequest, "POST", "/api/calls", largest+" ")
	alice.expect(http.StatusNotFound, "POST", "/api/servers/missing/login", "")
	if calls := h.manager.Stats().Calls; calls != 0 {
		t.Errorf("%d calls got through", calls)
	}
	alice.expect(http.StatusOK, "POST", "/api/calls", largest)
	for _, server := range []mcpruntime.Server{{Stdio: &mcpruntime.Stdio{Command: "sh"}}, {HTTP: &mcpruntime.HTTP{URL: "https://other.example/mcp"}}} {
		if h.admit(t.Context(), &mcpruntime.AdmitRequest{Server: server}) == nil {
			t.Errorf("admitted %+v", server)
		}
	}
}

func TestConversationsAreCappedAndExpire(t *testing.T) {
	h := must(newHost(nil, localStores(t), discard))
	defer h.shutdown(t.Context())
	used := time.Now()
	for i := range maxConversations {
		must(h.conversationOf(t.Context(), strconv.Itoa(i))).used = used
	}
	h.closeIdle(used.Add(maxIdle))
	if _, err := h.conversationOf(t.Context(), "late"); err == nil {
		t.Error("a full service took another user")
	}
	h.closeIdle(used.Add(maxIdle + 1))
	if _, err := h.conversationOf(t.Context(), "late"); err != nil || h.manager.Stats().Sessions != 1 {
		t.Errorf("after the others expired: %v, with %d Sessions", err, h.manager.Stats().Sessions)
	}
}

func TestBadSettings(t *testing.T) {
	for want, set := range map[string]settings{
		"WEBSERVICE_KEYS":      {redis: "redis://127.0.0.1:0", keys: "hunter2"},
		"-redis must be":       {redis: "redis://:hunter2@%", keys: strings.Repeat("0123", 16)},
		"-calls-redis must be": {redis: "redis://127.0.0.1:0", callsRedis: "redis://:hunter2@%", keys: strings.Repeat("0123", 16)},
		"-url must be":         {addr: "127.0.0.1:0", demoAddr: "127.0.0.1:0", url: "app.example.com"},
	} {
		if err := run(t.Context(), set, discard); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
