package mcpruntime_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

func init() {
	scenarios["conn/blabs"] = &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		all := fmt.Sprint("my settings: ", os.Args[1:], os.Getenv("API_KEY"), " ", os.Getenv("DATABASE"))
		r.Server.Write(all + "\n")
		r.Notify("notifications/message", `{"level":"info","logger":`+testserver.Quote(all)+`,"data":`+testserver.Quote(all)+`}`)
		fmt.Fprintln(os.Stderr, all)
		return testserver.Exit(1)(r)
	}}
}

func TestRotatedTokenOpensNoNewConnection(t *testing.T) {
	var valid, held atomic.Int32
	backend := &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		want := fmt.Sprint(valid.Load())
		return (x.R.Header.Get("Authorization") != "Bearer "+want || x.R.Header.Get("X-Serial") != want) && x.Send(http.StatusUnauthorized, "text/plain", "")
	}}
	server := remote(t, backend)
	server.HTTP.Token = func(context.Context) (string, error) {
		if held.Load() < 0 {
			return "", errors.New("the vault is sealed")
		}
		return fmt.Sprint(held.Load()), nil
	}
	server.HTTP.HeaderFunc = func(context.Context) (http.Header, error) {
		return http.Header{"X-Serial": {fmt.Sprint(held.Load())}, "Mcp-Session-Id": {"mine"}}, nil
	}
	s := open(t, server)
	echoes(t, s, "srv")
	valid.Store(1)
	failWith(t, mcpruntime.ErrLoginRequired, s, "act", "")
	inState(t, s, "srv", mcpruntime.StateAuthenticationRequired)
	held.Store(-1)
	if res := failWith(t, mcpruntime.ErrUnavailable, s, "act", ""); res.MayHaveRun || !strings.Contains(res.Text(), "sealed") {
		t.Errorf("result = %+v", res)
	}
	held.Store(1)
	echoes(t, s, "srv")
	if got := stateOf(t, s, "srv"); got.State != mcpruntime.StateConnected || got.Login != mcpruntime.LoginBearerToken {
		t.Errorf("status = %+v", got)
	}
	notedTimes(t, backend.Notes, "handshakes", 1)
	errorSays(t, s.Login(soon(t), "srv", nil), "does not use OAuth")
}

func TestSecretsAreMasked(t *testing.T) {
	local, _ := child(t, "conn/blabs")
	local.Stdio.Env["API_KEY"], local.Stdio.Env["DATABASE"] = "hush1", "postgres://app:hush2@localhost/app"
	local.Stdio.Args = []string{"--token=hush3", "--password", "hush4", "--header", "Authorization: Bearer hush5"}
	web := remote(t, &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		h := x.R.Header
		return x.Message.Name == "act" && x.Send(http.StatusBadGateway, "text/plain",
			fmt.Sprint("my settings: ", x.R.URL, h["Authorization"], h["X-Api-Key"], h["Cookie"], h["X-Fresh"]))
	}})
	web.HTTP.URL += "?key=hush6"
	web.HTTP.Header = http.Header{"X-Api-Key": {"hush7"}, "Cookie": {"token=hush8; theme=dark"}}
	web.HTTP.Token = func(context.Context) (string, error) { return "hush-nine", nil }
	web.HTTP.HeaderFunc = func(context.Context) (http.Header, error) { return http.Header{"X-Fresh": {"hush-ten"}}, nil }

	for _, server := range []mcpruntime.Server{local, web} {
		var log sharedText
		m := newManager(t, &mcpruntime.ManagerOptions{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
		s, events := openAs(t, m, "", server)
		res := callTool(t, s, "srv", "act", "")
		errorSays(t, res.Err, "my settings", "[redacted]")
		seen := res.Text() + everyMessage(res.Err) + fmt.Sprintf("%+v", s.Status())
		noError(t, m.Close())
		for _, e := range events.Events(mcpruntime.EventLog) {
			seen += e.Log.Logger + string(e.Log.Data)
		}
		if seen += log.String(); strings.Contains(seen, "hush") {
			t.Errorf("a secret is in:\n%s", seen)
		}
	}
}

// guardedServer declares a tenantServer behind an authorization server, whose
// codes are its users' names.
func guardedServer(t *testing.T) mcpruntime.Server { return guard(t, tenantServer(testserver.Legacy)) }

func guard(t *testing.T, backend *testserver.Server) mcpruntime.Server {
	mux := http.NewServeMux()
	issuer := httptest.NewServer(mux)
	t.Cleanup(issuer.Close)
	reply := func(path string, body func(*http.Request) string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, body(r))
		})
	}
	reply("/.well-known/oauth-authorization-server", func(*http.Request) string {
		return fmt.Sprintf(`{"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",`+
			`"response_types_supported":["code"],"code_challenge_methods_supported":["S256"]}`, issuer.URL)
	})
	reply("/token", func(r *http.Request) string {
		return `{"access_token":"token-of-` + r.FormValue("code") + r.FormValue("assertion") + `","token_type":"Bearer","expires_in":3600}`
	})

	serve := backend.HTTP
	backend.HTTP = func(x *testserver.Exchange) bool {
		switch token := x.R.Header.Get("Authorization"); {
		case strings.Contains(x.R.URL.Path, "oauth-protected-resource"):
			return x.Send(http.StatusOK, "application/json", fmt.Sprintf(`{"resource":"http://%s/mcp","authorization_servers":[%q]}`, x.R.Host, issuer.URL))
		case token == "":
			x.W.Header().Set("WWW-Authenticate", "Bearer")
			return x.Send(http.StatusUnauthorized, "text/plain", "")
		case string(x.Message.Arguments) == `{"blab":true}`:
			return x.Send(http.StatusBadGateway, "text/plain", "upstream refused "+token)
		}
		return serve(x)
	}
	server := remote(t, backend)
	server.HTTP.OAuth = &oauth.Config{ClientID: "test"}
	return server
}

// consent returns the address at which a user's browser comes back.
func consent(authorizationURL, user string) (string, error) {
	u, err := url.Parse(authorizationURL)
	if err != nil {
		return "", err
	}
	return u.Query().Get("redirect_uri") + "?" + url.Values{"code": {user}, "state": {u.Query().Get("state")}}.Encode(), nil
}

func logInAs(t *testing.T, s *mcpruntime.Session, user string) {
	t.Helper()
	noError(t, s.Login(soon(t), "srv", &oauth.LoginOptions{Paste: func(_ context.Context, link string) (string, error) { return consent(link, user) }}))
}

// replica returns a Manager that keeps its logins and tool lists in shared stores.
func replica(t *testing.T, tokens oauth.Store, lists cache.Store) *mcpruntime.Manager {
	logins := oauth.NewClient(&oauth.Options{Store: tokens})
	t.Cleanup(func() { logins.Close() })
	return newManager(t, &mcpruntime.ManagerOptions{OAuth: logins, Cache: lists})
}

func TestLoginAndLogout(t *testing.T) {
	server, m := guardedServer(t), newManager(t, nil)
	s, events := openAs(t, m, "acme", server)
	sibling, _ := openAs(t, m, "acme", server)
	unused, _ := openAs(t, m, "acme", asLazy(server))
	stranger, _ := openAs(t, m, "other", server)
	errorSays(t, failWith(t, mcpruntime.ErrLoginRequired, s, "tool-ann", "").Err, "needs a login")
	if got := stateOf(t, s, "srv"); got.State != mcpruntime.StateAuthenticationRequired || got.Login != mcpruntime.LoginNotLoggedIn {
		t.Errorf("status = %+v", got)
	}

	for _, user := range []string{"ann", "bob"} {
		logInAs(t, s, user)
		sameList(t, "tools", toolsOf(t, s), "tool-"+user)
		sameList(t, "the sibling's tools", toolsOf(t, sibling), "tool-"+user)
	}
	noError(t, awaitEvent(t, events, mcpruntime.EventLoginEnd).Err)
	inState(t, unused, "srv", mcpruntime.StateNotStarted)
	failWith(t, mcpruntime.ErrLoginRequired, stranger, "tool-bob", "")
	if err := failWith(t, mcpruntime.ErrServer, s, "tool-bob", `{"blab":true}`).Err; strings.Contains(everyMessage(err), "token-of") {
		t.Errorf("the error %q has the token", err)
	}

	noError(t, s.Logout(soon(t), "srv"))
	sameList(t, "tools", toolsOf(t, sibling))
	inState(t, sibling, "srv", mcpruntime.StateAuthenticationRequired)
}

func TestLogoutOfAServerThatCannotBeUsed(t *testing.T) {
	server, m := guardedServer(t), newManager(t, nil)
	s := newSession(t, m, trusting(server))
	logInAs(t, s, "ann")
	sameList(t, "tools", toolsOf(t, s), "tool-ann")
	server.Err = errors.New("CLIENT_SECRET is not set")
	noError(t, newSession(t, m, trusting(server)).Logout(soon(t), "srv"))
	failWith(t, mcpruntime.ErrLoginRequired, s, "tool-ann", "")
}

func TestAGrantWithoutAPersonIsTriedAgain(t *testing.T) {
	t.Parallel()
	var renewed atomic.Bool
	server := guardedServer(t)
	server.HTTP.OAuth.Grant = oauth.GrantWorkload
	server.HTTP.OAuth.Assertion = func(context.Context, *oauth.AssertionRequest) (string, error) {
		if !renewed.Load() {
			return "", oauth.ErrLoginRequired
		}
		return "ann", nil
	}
	caller, reader := open(t, server), open(t, server)
	for _, s := range []*mcpruntime.Session{caller, reader} {
		sameList(t, "tools", toolsOf(t, s))
		inState(t, s, "srv", mcpruntime.StateAuthenticationRequired)
	}

	renewed.Store(true)
	succeed(t, caller, "srv", "tool-ann", "")
	for ctx := soon(t); len(toolsOf(t, reader)) == 0; time.Sleep(50 * time.Millisecond) {
		noError(t, ctx.Err())
	}
}

func TestLoginElsewhereIsPickedUp(t *testing.T) {
	server, tokens := guardedServer(t), oauth.NewMemoryStore()
	var sessions [3]*mcpruntime.Session
	for i := range sessions {
		sessions[i] = newSession(t, replica(t, tokens, nil), trusting(server))
		sameList(t, "tools", toolsOf(t, sessions[i]))
	}
	link, err := sessions[0].BeginLogin(soon(t), "srv", &oauth.LoginOptions{RedirectURL: "http://127.0.0.1/callback"})
	noError(t, err)
	callback, err := consent(link, "ann")
	noError(t, err)
	noError(t, sessions[1].CompleteLogin(soon(t), "srv", callback))
	sameList(t, "tools", toolsOf(t, sessions[0]), "tool-ann")
	succeed(t, sessions[2], "srv", "tool-ann", "")
}

func TestCacheIsKeyedByAccount(t *testing.T) {
	server, tokens, lists := asLazy(guardedServer(t)), oauth.NewMemoryStore(), cache.NewMemory(nil)
	run := func(lists cache.Store) *mcpruntime.Session {
		return newSession(t, replica(t, tokens, lists), trusting(server))
	}
	first := run(lists)
	logInAs(t, first, "ann")
	sameList(t, "tools", toolsOf(t, first), "tool-ann")
	noError(t, first.Close())
	warm := run(lists)
	sameList(t, "tools", toolsOf(t, warm), "tool-ann")
	inState(t, warm, "srv", mcpruntime.StateNotStarted)

	logInAs(t, run(nil), "bob")
	sameList(t, "tools", toolsOf(t, run(lists)), "tool-bob")
	noError(t, run(nil).Logout(soon(t), "srv"))
	sameList(t, "tools", toolsOf(t, run(lists)))
}

func TestTenantCannotChangeAGlobalLogin(t *testing.T) {
	server := guardedServer(t)
	server.Sharing = mcpruntime.Global
	s, _ := openAs(t, newManager(t, nil), "acme", server)
	for _, err := range []error{s.Login(soon(t), "srv", nil), s.Logout(soon(t), "srv")} {
		if !errors.Is(err, mcpruntime.ErrDenied) {
			t.Errorf("error = %v", err)
		}
	}
}

func TestARefusedTokenIsRenewedAndTheCallRunsOnce(t *testing.T) {
	var valid, held, refusals atomic.Int32
	backend := &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		return x.R.Header.Get("Authorization") != fmt.Sprint("Bearer t", valid.Load()) && x.Send(http.StatusUnauthorized, "text/plain", "no")
	}, Version: testserver.Modern, Capabilities: `{"tools":{}}`}
	server := remote(t, backend)
	server.HTTP.Token = func(context.Context) (string, error) { return fmt.Sprint("t", held.Load()), nil }
	server.HTTP.OnUnauthorized = func(*http.Response) { refusals.Add(1); held.Store(1) }
	s := open(t, server)
	echoes(t, s, "srv")

	valid.Store(1)
	succeed(t, s, "srv", "act", "")
	valid.Store(2) // The host has nothing newer, so nothing is sent again.
	failWith(t, mcpruntime.ErrLoginRequired, s, "act", "")
	if acts := backend.Noted("acts"); len(acts) != 1 || refusals.Load() != 2 {
		t.Errorf("%d acts after %d refusals, want 1 after 2", len(acts), refusals.Load())
	}
}

func TestUnsetLeavesOutABaseVariable(t *testing.T) {
	t.Setenv("TZ", "UTC")
	t.Setenv("TERM", "dumb")
	server, _ := child(t, "legacy")
	server.Stdio.Unset = []string{"TZ"}
	if env := infoOf(t, open(t, server), "srv").Env; slices.Contains(env, "TZ=UTC") || !slices.Contains(env, "TERM=dumb") {
		t.Errorf("the child's environment is %q", env)
	}
}

func TestAKeyInUseStaysMaskedBesideChangingHeaders(t *testing.T) {
	const key = "sk-live-0123456789"
	server := remote(t, &testserver.Server{Act: testserver.Fail(-32000, "quota exceeded for "+key, "")})
	var n atomic.Int64
	server.HTTP.HeaderFunc = func(context.Context) (http.Header, error) {
		return http.Header{"X-Api-Key": {key}, "X-Request-Id": {fmt.Sprintf("request-%08d", n.Add(1))}}, nil
	}
	r := rigFor(t, newManager(t, nil), server, testserver.Notes{}, unapproved)
	leaks := 0
	for range 400 {
		if strings.Contains(r.call("act", "{}").Err.Error(), key) {
			leaks++
		}
	}
	if leaks > 0 {
		t.Errorf("the key is in %d of 400 errors", leaks)
	}
}

func TestAFailedTasksMessageIsMasked(t *testing.T) {
	const key = "sk-live-0123456789"
	failed := testserver.Reply(`{"resultType":"task","taskId":"t","status":"failed","statusMessage":"bad key ` + key + `","pollIntervalMs":1}`)
	server := remote(t, &testserver.Server{Version: testserver.Modern, Act: failed, Handlers: map[string]testserver.Handler{"tasks/get": failed}})
	server.HTTP.Header = http.Header{"X-Api-Key": {key}}
	if err := rigFor(t, newManager(t, nil), server, testserver.Notes{}, unapproved).call("act", "{}").Err; strings.Contains(err.Error(), key) {
		t.Error(err)
	}
}
