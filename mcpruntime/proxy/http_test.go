package proxy_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/proxy"
)

func tokenIsUser(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	return &auth.TokenInfo{UserID: strings.TrimPrefix(token, "nobody"), Expiration: time.Now().Add(time.Hour)}, nil
}

func TestWhichRequestsAreServed(t *testing.T) {
	t.Parallel()
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{` + meta + `}}`
	type header = map[string]string
	for name, test := range map[string]struct {
		opts              proxy.Options
		header            header
		host, local, body string
		want              int
	}{
		"plain":                      {want: 200},
		"a rebound host":             {host: "evil.example", want: 403},
		"a listed host":              {opts: proxy.Options{Hosts: []string{"mcp.example"}}, host: "MCP.example:443", want: 200},
		"another origin":             {header: header{"Origin": "http://localhost:9"}, want: 403},
		"its own origin":             {header: header{"Origin": "http://localhost:80"}, want: 200},
		"a listed origin":            {opts: proxy.Options{Origins: []string{"https://app.example"}}, header: header{"Origin": "https://app.example"}, want: 200},
		"beyond loopback":            {local: "192.0.2.1", want: 403},
		"there with a token":         {opts: proxy.Options{Token: "t"}, header: header{"Authorization": "Bearer t"}, local: "192.0.2.1", host: "mcp.example", want: 200},
		"no token":                   {opts: proxy.Options{Token: "t"}, want: 401},
		"a wrong token":              {opts: proxy.Options{Token: "t"}, header: header{"Authorization": "Bearer u"}, want: 401},
		"a token of no user":         {opts: proxy.Options{Verify: tokenIsUser}, header: header{"Authorization": "Bearer nobody"}, want: 401},
		"a form":                     {header: header{"Content-Type": "text/plain"}, want: 415},
		"too large":                  {body: strings.Repeat(" ", 16<<20) + list, want: 413},
		"a legacy version in base64": {header: header{"Mcp-Protocol-Version": "=?base64?MjAyNS0xMS0yNQ==?="}, body: strings.Replace(list, modern, legacy, 1), want: 400},
		"too much about itself":      {body: strings.Replace(list, "{}", `{"x":"`+strings.Repeat("x", 64<<10)+`"}`, 1), want: 400},
		"not JSON":                   {body: "{", want: 400},
		"a modern batch":             {body: "[" + list + "]", want: 400},
		"another method":             {header: header{"Mcp-Method": "tools/call"}, want: 400},
		"an unknown method":          {header: header{"Mcp-Method": "x"}, body: strings.Replace(list, "tools/list", "x", 1), want: 404},
		"no session":                 {header: header{"Mcp-Protocol-Version": legacy}, body: `{"jsonrpc":"2.0","id":1,"method":"ping"}`, want: 400},
		"an unknown session":         {header: header{"Mcp-Protocol-Version": legacy, "Mcp-Session-Id": "x"}, body: `{"jsonrpc":"2.0","id":1,"method":"ping"}`, want: 404},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(cmp.Or(test.local, "127.0.0.1"))})
		req := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://"+cmp.Or(test.host, "localhost:80"), strings.NewReader(cmp.Or(test.body, list)))
		req.Header = http.Header{"Content-Type": {"application/json"}, "Mcp-Protocol-Version": {modern}, "Mcp-Method": {"tools/list"}}
		for key, value := range test.header {
			req.Header.Set(key, value)
		}
		w := httptest.NewRecorder()
		newFront(t, trusting(), &test.opts).ServeHTTP(w, req)
		equal(t, name, w.Code, test.want)
	}
}

func TestAVerifierThatLeavesOutAFieldIsLogged(t *testing.T) {
	t.Parallel()
	for field, info := range map[string]*auth.TokenInfo{"UserID": {Expiration: time.Now().Add(time.Hour)}, "Expiration": {UserID: "ann"}} {
		var log logBuffer
		verify := func(context.Context, string, *http.Request) (*auth.TokenInfo, error) { return info, nil }
		f := newFront(t, trusting(), &proxy.Options{Verify: verify, Logger: log.logger()})
		equal(t, "status", f.post(t.Context(), http.Header{"Authorization": {"Bearer hush"}}, "initialize", `{}`).Code, http.StatusUnauthorized)
		contains(t, log.String(), field)
		lacks(t, log.String(), "hush")
	}
}

func TestMirroredHeadersMustMatch(t *testing.T) {
	t.Parallel()
	s := &testserver.Server{Tools: tools(`{"name":"echo","inputSchema":{"type":"object","properties":{"r":{"type":"string","x-mcp-header":"R"}}}}`)}
	c := newFront(t, trusting(web(t, "s", s)), nil).http(modern, `{}`, "any")
	contains(t, c.call("s__echo", `{"r":"é"}`), "-32020")
	c.header.Set("Mcp-Param-R", "=?base64?w6k=?=")
	contains(t, c.call("s__echo", `{"r":"é"}`), `"result"`)
	contains(t, c.call("s__echo", `{}`), "-32020")
}

func TestCallersAreTenantsAndTheirTokensStayHere(t *testing.T) {
	t.Parallel()
	server := web(t, "s", &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		equal(t, "the server's Authorization", x.R.Header.Get("Authorization"), "")
		return false
	}})
	opts := trusting(server)
	opts.Tools = []mcpruntime.HostTool{{Name: "whoami", Executor: mcpruntime.ToolExecutorFunc(func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
		return mcpruntime.TextResult(call.Session().Tenant()), nil
	})}}
	f := newFront(t, nil, &proxy.Options{Verify: tokenIsUser, Session: func(ctx context.Context, caller *proxy.Caller) (*mcpruntime.SessionOptions, error) {
		equal(t, "the user in the context", auth.TokenInfoFromContext(ctx).UserID, caller.ID)
		if caller.ID == "eve" {
			return nil, errors.New("the database at 10.0.0.1 has no eve")
		}
		return opts, nil
	}})
	ann := f.http(legacy, `{}`, "ann")
	contains(t, ann.call("whoami", `{}`), "ann")
	contains(t, f.http(modern, `{}`, "bob").call("whoami", `{}`), "bob")
	refusal := f.http(modern, `{}`, "eve").call("whoami", `{}`)
	contains(t, refusal, "could not open a session")
	lacks(t, refusal, "database")
	ann.header.Set("Authorization", "Bearer bob")
	contains(t, ann.call("whoami", `{}`), "session is unknown")
}

func TestAClientThatVanishesLeavesNoProcess(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		server, _ := child(t, "s", "plain")
		f := newFront(t, trusting(server), &proxy.Options{IdleTimeout: 100 * time.Millisecond})
		c := connect(f, `{}`)
		c.call("s__echo", `{}`)
		equal(t, "processes started", f.manager.Stats().Dials, 1)
		c.hangUp()
		eventually(t, "the server's end", func() bool { return f.manager.Stats().Connections == 0 })
	})
}

func TestSessionsAreCapped(t *testing.T) {
	t.Parallel()
	f := newFront(t, trusting(), &proxy.Options{Verify: tokenIsUser, MaxSessions: 2, MaxSessionsPerCaller: 1})
	f.http(modern, `{}`, "ann").listen()
	contains(t, f.http(modern, `{"roots":{}}`, "ann").do("tools/list", `{}`), "sessions in use")
	for _, capabilities := range []string{`{}`, `{"roots":{}}`} { // An idle one makes room.
		contains(t, f.http(modern, capabilities, "bob").do("tools/list", `{}`), `"result"`)
	}
	contains(t, f.http(modern, `{}`, "cy").do("tools/list", `{}`), "no room")
}

func TestAProxyRefusesItself(t *testing.T) {
	t.Parallel()
	var f *front
	var opened atomic.Int32
	var log logBuffer
	f = newFront(t, nil, &proxy.Options{Logger: log.logger(), Session: func(context.Context, *proxy.Caller) (*mcpruntime.SessionOptions, error) {
		opened.Add(1)
		return trusting(mcpruntime.Server{Name: "self", HTTP: &mcpruntime.HTTP{URL: f.url()}}), nil
	}})
	contains(t, f.stdio(modern, `{}`).call("self__act", `{}`), "among its own servers")
	equal(t, "Sessions", opened.Load(), 2)
	contains(t, log.String(), "the proxy is among its own servers")
}

func TestALegacyClientWhoseStreamBreaksIsSoonForgotten(t *testing.T) {
	for name, during := range map[string]string{"idle": "ping", "asked a question": "tools/call"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFront(t, trusting(inMemory(t, "s", asking(legacy))), nil)
				session := http.Header{"Mcp-Session-Id": f.post(t.Context(), nil, "initialize", `{"capabilities":`+answersAll+`}`).Header()["Mcp-Session-Id"]}

				ctx, cancel := context.WithTimeout(t.Context(), 11*time.Minute)
				defer cancel()
				go f.post(ctx, session, during, act)
				req := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost", nil)
				req.Header = session
				f.ServeHTTP(httptest.NewRecorder(), req)
				time.Sleep(29 * time.Second)
				equal(t, "Sessions", f.manager.Stats().Sessions, 1)
				time.Sleep(2 * time.Second)
				equal(t, "Sessions", f.manager.Stats().Sessions, 0)
			})
		})
	}
}

func TestAClientThatLeavesDuringTheHandshakeLeavesNoSession(t *testing.T) {
	for _, required := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			server := inMemory(t, "s", slow(&testserver.Server{}, "initialize", 5*time.Second))
			server.Required = required
			f := newFront(t, trusting(server), nil)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			f.post(ctx, nil, "initialize", `{}`)
			time.Sleep(10 * time.Second)
			equal(t, "Sessions", f.manager.Stats().Sessions, 0)
		})
	}
}

func TestOpenRequestsAreCappedAndEndAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFront(t, trusting(inMemory(t, "s", slow(&testserver.Server{}, "initialize", time.Hour))), &proxy.Options{PlainNames: true})
		var open sync.WaitGroup
		open.Go(func() { f.postModern("tools/call", `{"name":"act"}`) })
		for range 1023 {
			open.Go(func() { f.postModern("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`) })
		}
		synctest.Wait()
		equal(t, "one more", f.postModern("tools/list", `{}`).Code, http.StatusTooManyRequests)
		began := time.Now()
		equal(t, "Close", f.Close(), nil)
		open.Wait()
		equal(t, "the wait for requests", time.Since(began), 0)
		equal(t, "one after Close", f.postModern("tools/list", `{}`).Code, http.StatusServiceUnavailable)
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	for want, all := range map[string][]proxy.Options{
		"not both":          {{Token: "t", Verify: tokenIsUser}},
		"needs Verify":      {{Token: "t", VerifyOptions: &auth.RequireBearerTokenOptions{Scopes: []string{"mcp"}}}},
		"white space":       {{Token: "t\n"}},
		"negative":          {{MaxSessions: -1}, {IdleTimeout: -1}},
		"no scheme or port": {{Hosts: []string{"mcp.example:443"}}, {Hosts: []string{"https://mcp.example"}}, {Hosts: []string{"*.example"}}},
		"no path":           {{Origins: []string{"https://app.example/"}}, {Origins: []string{"app.example"}}, {Origins: []string{"*"}}, {Origins: []string{"null"}}},
		"<nil>":             {{Hosts: []string{"mcp.example", "2001:db8::1"}, Origins: []string{"http://[::1]:5173", "chrome-extension://abc"}}},
	} {
		for _, opts := range all {
			opts.Session = func(context.Context, *proxy.Caller) (*mcpruntime.SessionOptions, error) { return nil, nil }
			_, err := proxy.New(m, &opts)
			contains(t, fmt.Sprint(err), want)
		}
	}
}

func TestAPageCanEndItsSession(t *testing.T) {
	t.Parallel()
	f := newFront(t, trusting(), &proxy.Options{Token: "t", Origins: []string{"https://app.example"}})
	c := f.http(legacy, `{}`, "t")
	for method, header := range map[string]http.Header{http.MethodOptions: {}, http.MethodDelete: c.header.Clone()} {
		req, w := httptest.NewRequest(method, "http://localhost", nil), httptest.NewRecorder()
		req.Header = header
		req.Header.Set("Origin", "https://app.example")
		f.ServeHTTP(w, req)
		equal(t, method, w.Code, http.StatusNoContent)
		equal(t, "the allowed origin", w.Header().Get("Access-Control-Allow-Origin"), "https://app.example")
	}
	contains(t, c.do("tools/list", `{}`), "session is unknown")
}
