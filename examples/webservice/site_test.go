package main

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/examples/webservice/internal/demo"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// startSite returns a host that keeps everything in memory, its URL, and what shuts it down.
func startSite(t *testing.T) (_ *host, _ string, shutdown func()) {
	servers, web := httptest.NewUnstartedServer(nil), httptest.NewUnstartedServer(nil)
	servers.Config.Handler = demo.New("http://" + servers.Listener.Addr().String())
	servers.Start()
	log := slog.New(slog.DiscardHandler)
	h := must(newHost(declare(servers.URL), must(openStores("", "", log)), log))
	web.Config.Handler = newSite(h, &url.URL{Scheme: "http", Host: web.Listener.Addr().String()})
	web.Start()
	shutdown = sync.OnceFunc(func() { h.shutdown(t.Context()) })
	t.Cleanup(func() { shutdown(); web.Close(); servers.Close() })
	return h, web.URL, shutdown
}

func TestQuestionsStayWithTheirUser(t *testing.T) {
	_, site, _ := startSite(t)
	alice, bob := newUser(t, site), newUser(t, site)
	booking := alice.start(t.Context(), "bistro__book", `{"guests":4}`)
	approval := alice.question()
	if approval.Kind != "approval" || len(approval.Arguments) != 1 || approval.Arguments[0] != (namedValue{"guests", "4"}) {
		t.Errorf("got %+v", approval)
	}
	if state := bob.await("any state", func(stateView) bool { return true }); len(state.Questions) > 0 {
		t.Errorf("another user sees %+v", state.Questions)
	}
	bob.answer(http.StatusNotFound, approval, `"Action":"accept"`)
	alice.answer(http.StatusOK, approval, `"Action":"accept"`)

	form := alice.question()
	bob.answer(http.StatusNotFound, form, `"Action":"decline"`)
	alice.answer(http.StatusBadRequest, form, `"Action":"accept","Content":{"name":"A"}`)
	alice.answer(http.StatusOK, form, `"Action":"accept","Content":{"name":"Alice"}`)
	if got := <-booking; got != (resultView{Text: "Booked for Alice: 4 at 19:30, inside."}) {
		t.Errorf("got %+v", got)
	}
}

func TestANarrowApprovalIsOfferedListedAndRevoked(t *testing.T) {
	_, site, _ := startSite(t)
	alice, bob := newUser(t, site), newUser(t, site)
	// book returns the first question's kind, and gives each question the same answer.
	book := func(arguments, answer string) string {
		booking := alice.start(t.Context(), "bistro__book", arguments)
		first := alice.question()
		if alice.answer(http.StatusOK, first, answer); first.Kind == "approval" && answer != `"Action":"decline"` {
			alice.answer(http.StatusOK, alice.question(), `"Action":"decline"`)
		}
		<-booking
		return string(first.Kind)
	}
	book(`{"guests":4}`, `"Action":"accept","Remember":"session","Extent":"arguments"`)
	listed := alice.await("an approval", func(s stateView) bool { return len(s.Approvals) == 1 }).Approvals[0]
	bob.expect(http.StatusOK, "POST", "/api/approvals/"+listed.ID+"/revoke", "")
	same, other := book(`{"guests":4}`, `"Action":"decline"`), book(`{"guests":5}`, `"Action":"decline"`)
	alice.expect(http.StatusOK, "POST", "/api/approvals/"+listed.ID+"/revoke", "")
	if revoked := book(`{"guests":4}`, `"Action":"decline"`); same != "form" || other != "approval" || revoked != "approval" || listed.Label != "with the same guests" {
		t.Errorf("under %+v the first questions were %s and %s, and then %s", listed, same, other, revoked)
	}
}

func TestLoginsStayWithTheirUser(t *testing.T) {
	h, site, _ := startSite(t)
	alice, bob := newUser(t, site), newUser(t, site)
	callback := alice.consent("alice")
	bob.expect(http.StatusBadRequest, "GET", callback, "")
	alice.expect(http.StatusSeeOther, "GET", callback, "")
	alice.expect(http.StatusBadRequest, "GET", callback, "")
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
}

func TestLeavingThePageCancelsItsCall(t *testing.T) {
	_, site, _ := startSite(t)
	alice := newUser(t, site)
	page, leave := context.WithCancel(t.Context())
	booking := alice.start(page, "bistro__book", `{"guests":2}`)
	alice.question()
	leave()
	<-booking
	alice.await("the question to go", func(s stateView) bool { return len(s.Questions) == 0 })
}

func TestShutdownLetsAnOpenCallFinish(t *testing.T) {
	h, site, shutdown := startSite(t)
	alice := newUser(t, site)
	booking := alice.start(t.Context(), "bistro__book", `{"guests":2}`)
	approval := alice.question()
	go shutdown()
	for (<-alice.start(t.Context(), "bistro__menu", "{}")).Failure != "503" {
		t.Log("new calls are not refused yet")
	}
	alice.answer(http.StatusOK, approval, `"Action":"accept"`)
	alice.answer(http.StatusOK, alice.question(), `"Action":"accept","Content":{"name":"Alice"}`)
	if got := <-booking; !strings.HasPrefix(got.Text, "Booked") {
		t.Errorf("got %+v", got)
	}
	<-h.stopped
}

func TestGuards(t *testing.T) {
	h, site, _ := startSite(t)
	page := user{t, &http.Client{}, site}.expect(http.StatusOK, "GET", "/", "")
	cookie := must(http.ParseSetCookie(page.header.Get("Set-Cookie")))
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || page.header.Get("Content-Security-Policy") != contentPolicy {
		t.Errorf("headers: %v", page.header)
	}
	const menu = `{"Name":"mcp__bistro__menu"}`
	user{t, &http.Client{}, site}.expect(http.StatusUnauthorized, "POST", "/api/call", menu)

	alice := newUser(t, site)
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
		req := alice.request(t.Context(), "POST", "/api/call", menu)
		c.change(req)
		if got := alice.send(req); got.status != c.want {
			t.Errorf("%s: %d %s", name, got.status, got.body)
		}
	}
	alice.expect(http.StatusBadRequest, "POST", "/api/call", "{")
	largest := menu + strings.Repeat(" ", 1<<20-len(menu))
	alice.expect(http.StatusBadRequest, "POST", "/api/call", largest+" ")
	alice.expect(http.StatusNotFound, "POST", "/api/servers/missing/login", "")
	if calls := h.manager.Stats().Calls; calls != 0 {
		t.Errorf("%d calls got through", calls)
	}
	alice.expect(http.StatusOK, "POST", "/api/call", largest)
	for _, server := range []mcpruntime.Server{{Stdio: &mcpruntime.Stdio{Command: "sh"}}, {HTTP: &mcpruntime.HTTP{URL: "https://other.example/mcp"}}} {
		if h.admit(t.Context(), &mcpruntime.AdmitRequest{Server: server}) == nil {
			t.Errorf("admitted %+v", server)
		}
	}
}

func TestConversationsAreCappedAndExpire(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	h := must(newHost(nil, must(openStores("", "", log)), log))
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
		"WEBSERVICE_KEYS": {redis: "redis://127.0.0.1:0", keys: "hunter2"},
		"-redis must be":  {redis: "redis://:hunter2@%", keys: strings.Repeat("0123", 16)},
		"-url must be":    {addr: "127.0.0.1:0", demoAddr: "127.0.0.1:0", url: "app.example.com"},
	} {
		if err := run(t.Context(), set, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
