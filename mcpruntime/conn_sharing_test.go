package mcpruntime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const otherTenantsData = "order 4711 of another tenant"

func init() {
	confide := writesToStderr(otherTenantsData)
	scenarios["conn/confides/exits"] = &testserver.Server{OnStart: confide, Act: testserver.Exit(7)}
	scenarios["conn/confides/closes"] = &testserver.Server{OnStart: confide, Act: func(r *testserver.Request) (string, error) {
		_ = os.Stdout.Close()
		return testserver.Hang(r)
	}}
	scenarios["conn/confides/stalls"] = &testserver.Server{OnStart: confide, Handlers: map[string]testserver.Handler{"initialize": testserver.Hang}}
	scenarios["conn/logs"] = &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		r.Notify("notifications/message", `{"level":"info","data":"`+otherTenantsData+`"}`)
		return testserver.Text("done"), nil
	}}
}

func TestSharingScopes(t *testing.T) {
	for sharing, want := range map[mcpruntime.Sharing]int{"": 4, mcpruntime.PerTenant: 2, mcpruntime.Global: 1} {
		server, c := child(t, "legacy")
		server.Sharing = sharing
		m := newManager(t, nil)
		for _, tenant := range []string{"a", "a", "b", "b"} {
			s, _ := openAs(t, m, tenant, server)
			echoes(t, s, "srv")
		}
		notedTimes(t, c.Notes, "pids", want)
	}
}

func TestConnectionsThatDifferAreNotShared(t *testing.T) {
	backend, m := &testserver.Server{}, newManager(t, nil)
	url := backend.Listen(t)
	for i, change := range []func(*mcpruntime.Server, *mcpruntime.SessionOptions){
		func(*mcpruntime.Server, *mcpruntime.SessionOptions) {},
		func(s *mcpruntime.Server, _ *mcpruntime.SessionOptions) { s.HTTP.URL += "?v=2" },
		func(s *mcpruntime.Server, _ *mcpruntime.SessionOptions) { s.HTTP.Header = http.Header{"X-User": {"a"}} },
		func(s *mcpruntime.Server, _ *mcpruntime.SessionOptions) { s.HTTP.Header = http.Header{"X-User": {"b"}} },
		func(s *mcpruntime.Server, _ *mcpruntime.SessionOptions) { s.Identity = "someone" },
		func(s *mcpruntime.Server, _ *mcpruntime.SessionOptions) { s.ProtocolVersion = testserver.Legacy },
		func(_ *mcpruntime.Server, o *mcpruntime.SessionOptions) {
			o.Roots = []mcpruntime.Root{{URI: "file:///a"}}
		},
		func(_ *mcpruntime.Server, o *mcpruntime.SessionOptions) {
			o.Roots = []mcpruntime.Root{{URI: "file:///b"}}
		},
	} {
		for range 2 {
			opts := trusting(mcpruntime.Server{Name: "srv", HTTP: &mcpruntime.HTTP{URL: url}, Sharing: mcpruntime.Global})
			change(&opts.Servers[0], opts)
			echoes(t, newSession(t, m, opts), "srv")
		}
		notedTimes(t, backend.Notes, "handshakes", i+1)
	}
}

func TestSessionsKeepTheirOwnViewOfASharedServer(t *testing.T) {
	server, c := child(t, "legacy")
	server.Sharing = mcpruntime.PerTenant
	m := newManager(t, nil)
	wide := newSession(t, m, trusting(server))
	server.AllowTools = []string{"echo"}
	for range 20 {
		narrow := newSession(t, m, trusting(server))
		sameList(t, "tools", toolsOf(t, narrow), "echo")
		failWith(t, mcpruntime.ErrNotFound, narrow, "act", "")
		noError(t, narrow.Close())
	}
	succeed(t, wide, "srv", "act", "")
	noError(t, wide.Close())
	echoes(t, newSession(t, m, trusting(server)), "srv")
	notedTimes(t, c.Notes, "pids", 1)
}

func TestSubagentsUseTheirParentsProcess(t *testing.T) {
	server, c := child(t, "legacy")
	second := named("second", remote(t, &testserver.Server{}))
	parent := open(t, server, second)
	for range 20 {
		sub, err := parent.Subagent(&mcpruntime.SubagentOptions{Servers: []string{"srv"}, BlockTools: []string{"mcp__srv__act"}})
		noError(t, err)
		inner, err := sub.Subagent(&mcpruntime.SubagentOptions{Servers: []string{"srv", "second"}, AllowTools: []string{"mcp__srv__act", "mcp__srv__echo"}})
		noError(t, err)
		sameList(t, "the subagent's tools", toolsOf(t, sub), "echo", "info")
		sameList(t, "its subagent's tools", toolsOf(t, inner), "echo")
		echoes(t, inner, "srv")
		failWith(t, mcpruntime.ErrNotFound, inner, "act", "")
		if err := inner.WaitForServer(soon(t), "second"); !errors.Is(err, mcpruntime.ErrNotFound) || len(inner.Status()) != 1 {
			t.Fatalf("a hidden server gave %v, and the status is %v", err, inner.Status())
		}
		noError(t, sub.Close())
		if _, err := inner.Catalog(soon(t)); !errors.Is(err, mcpruntime.ErrClosed) {
			t.Fatalf("a closed Session's subagent gave %v", err)
		}
	}
	echoes(t, parent, "srv")
	notedTimes(t, c.Notes, "pids", 1)

	sub, err := parent.Subagent(nil)
	noError(t, err)
	errorSays(t, sub.SetServers(nil), "root Session")
	noError(t, parent.SetServers([]mcpruntime.Server{second}))
	failWith(t, mcpruntime.ErrNotFound, sub, "echo", "")
	noError(t, parent.Close())
	if _, err := parent.Subagent(nil); !errors.Is(err, mcpruntime.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

// tenantServer gives each bearer token a tool of its own, which logs and
// returns that token's owner.
func tenantServer(version string) *testserver.Server {
	return &testserver.Server{Version: version, HTTP: func(x *testserver.Exchange) bool {
		owner := strings.TrimPrefix(x.R.Header.Get("Authorization"), "Bearer token-of-")
		reply := func(result string) bool {
			return x.Events(`data: {"jsonrpc":"2.0","id":` + string(x.Message.ID) + `,"result":` + result + "}\n\n")
		}
		switch x.Message.Method {
		case "tools/list":
			return reply(`{"tools":[` + testserver.Tool("tool-"+owner) + `]}`)
		case "tools/call":
			x.Events(`data: {"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"` + owner + "\"}}\n\n")
			return reply(testserver.Text(owner))
		}
		return false
	}}
}

func TestFiftyTenantsOnOneURL(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		url, store := tenantServer(version).Listen(t), cache.NewMemory(nil)
		for _, warm := range []bool{false, true} {
			m := newManager(t, &mcpruntime.ManagerOptions{Cache: store})
			var tenants sync.WaitGroup
			for i := range 50 {
				tenant := "t" + strconv.Itoa(i)
				// Only the tenant tells these declarations apart.
				server := mcpruntime.Server{Name: "srv", Sharing: mcpruntime.PerTenant, Identity: "the user", Lazy: warm, HTTP: &mcpruntime.HTTP{
					URL: url, Token: func(context.Context) (string, error) { return "token-of-" + tenant, nil },
				}}
				tenants.Go(func() {
					t.Run(tenant, func(t *testing.T) {
						s, events := openAs(t, m, tenant, server)
						sameList(t, "tools", toolsOf(t, s), "tool-"+tenant)
						if got := succeed(t, s, "srv", "tool-"+tenant, ""); got != tenant {
							t.Errorf("the call ran as %s", got)
						}
						failWith(t, mcpruntime.ErrNotFound, s, "tool-t"+strconv.Itoa((i+1)%50), "")
						noError(t, s.Close())
						if logs := events.Events(mcpruntime.EventLog); len(logs) != 1 || string(logs[0].Log.Data) != strconv.Quote(tenant) {
							t.Errorf("logs = %+v", logs)
						}
					})
				})
			}
			tenants.Wait()
			noError(t, m.Close())
			if stats := m.Stats(); stats.Dials != 50 || warm && stats.CacheHits != 50 || !warm && stats.CacheHits != 0 {
				t.Errorf("stats = %+v", stats)
			}
		}
	})
}

func TestGlobalServersLogsStayFromTenants(t *testing.T) {
	server, _ := child(t, "conn/logs")
	server.Sharing = mcpruntime.Global
	m := newManager(t, nil)
	_, operator := openAs(t, m, "", server)
	s, tenant := openAs(t, m, "acme", server)
	succeed(t, s, "srv", "act", "")
	awaitEvent(t, operator, mcpruntime.EventLog)
	if err := s.Reconnect(soon(t), "srv"); !errors.Is(err, mcpruntime.ErrDenied) {
		t.Errorf("a tenant's Reconnect gave %v", err)
	}
	noError(t, s.Close())
	if logs := tenant.Events(mcpruntime.EventLog); len(logs) > 0 {
		t.Errorf("the tenant heard %s", logs[0].Log.Data)
	}
}

// everyMessage joins the messages of all the errors in a chain.
func everyMessage(err error) string {
	text := fmt.Sprint(err)
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			text += "\n" + everyMessage(cause)
		}
	} else if cause := errors.Unwrap(err); cause != nil {
		text += "\n" + everyMessage(cause)
	}
	return text
}

func TestGlobalServersStderrStaysFromTenants(t *testing.T) {
	t.Parallel()
	for fault, kind := range map[string]error{"exits": mcpruntime.ErrOutcomeUnknown, "closes": mcpruntime.ErrOutcomeUnknown, "stalls": mcpruntime.ErrTimeout} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			server, c := child(t, "conn/confides/"+fault)
			server.Sharing = mcpruntime.Global
			if fault == "stalls" {
				server.StartupTimeout = 2 * time.Second
			}
			m := managerWithChildStarted(t, server, c)
			operator, _ := openAs(t, m, "", server)
			s, events := openAs(t, m, "acme", server)
			seen := failWith(t, kind, s, "act", "").Err
			awaitState(t, s, "srv", mcpruntime.StateFailed)
			errorSays(t, stateOf(t, operator, "srv").Err, otherTenantsData)
			seen = errors.Join(seen, stateOf(t, s, "srv").Err, problemsOf(t, s))
			noError(t, s.Close())
			for _, e := range events.Events() {
				if seen = errors.Join(seen, e.Err); e.Status != nil {
					seen = errors.Join(seen, e.Status.Err)
				}
			}
			if text := everyMessage(seen); strings.Contains(text, otherTenantsData) {
				t.Errorf("the tenant saw:\n%s", text)
			}
		})
	}
}
