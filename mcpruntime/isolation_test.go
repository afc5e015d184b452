package mcpruntime_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func init() {
	var last atomic.Pointer[string]
	scenarios["isolation/asks-of-subscription"] = &testserver.Server{
		Capabilities: `{"tools":{},"resources":{"subscribe":true}}`,
		Handlers: map[string]testserver.Handler{"resources/subscribe": func(r *testserver.Request) (string, error) {
			last.Store(new(string(r.Params)))
			r.Server.Note("subs", "x")
			return "{}", nil
		}},
		Act: func(r *testserver.Request) (string, error) { // stands for a late question about the subscription
			answer, err := r.Ask("elicitation/create", `{"message":`+testserver.Quote("Keep watching "+*last.Load())+`,"requestedSchema":{"type":"object","properties":{}}}`)
			return testserver.Text(answer), err
		},
	}
}

func TestAQuestionAboutASubscriptionReachesNoOtherTenant(t *testing.T) {
	for _, restart := range []bool{false, true} {
		server, c := child(t, "isolation/asks-of-subscription")
		server.Sharing, server.Approval = mcpruntime.Global, mcpruntime.ApprovalApprove
		m := newManager(t, nil)
		open := func(tenant string, p elicitation.Reviewer) *mcpruntime.Session {
			return newSession(t, m, &mcpruntime.SessionOptions{Tenant: tenant, Servers: []mcpruntime.Server{server}, Prompter: p})
		}
		a := open("a", elicitation.ReviewerFunc(func(_ context.Context, q *elicitation.Request) (elicitation.Response, error) {
			t.Errorf("restart=%v: tenant a was asked %q", restart, q.Message)
			return sayNo, nil
		}))
		b, admin := open("b", answering(sayNo, nil)), open("", answering(sayNo, nil))
		if _, err := b.Subscribe(t.Context(), "srv", "file:///b/private"); err != nil {
			t.Fatal(err)
		}
		if restart {
			if err := admin.Reconnect(t.Context(), "srv"); err != nil {
				t.Fatal(err)
			}
			c.Await(t, "subs", 2)
		}
		if answer := callTool(t, a, "srv", "act", "{}").Text(); answer != `{"action":"cancel"}` {
			t.Errorf("restart=%v: the server was answered %s", restart, answer)
		}
	}
}

func TestARefusalOfOneTenantIsNotQuotedToAnother(t *testing.T) {
	server := remote(t, &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		return x.Message.Name == "act" && x.Send(401, "text/plain", "no access to "+string(x.Message.Arguments))
	}})
	server.Sharing, server.Approval = mcpruntime.Global, mcpruntime.ApprovalApprove
	server.HTTP.Header = http.Header{"Authorization": {"Bearer service-token"}}
	m := newManager(t, nil)
	a := newSession(t, m, &mcpruntime.SessionOptions{Tenant: "a", Servers: []mcpruntime.Server{server}})
	b := newSession(t, m, &mcpruntime.SessionOptions{Tenant: "b", Servers: []mcpruntime.Server{server}})
	callTool(t, a, "srv", "act", `{"doc":"merger-plan"}`)
	c, _ := b.Catalog(t.Context())
	if got := fmt.Sprint(b.Status()[0].Err, c.Problems()); strings.Contains(got, "merger-plan") {
		t.Errorf("tenant b sees %s", got)
	}
}

func TestALastingApprovalStaysInItsProject(t *testing.T) {
	store := mcpruntime.NewDirApprovalStore(t.TempDir())
	server, c := child(t, "legacy")
	program, _ := filepath.Abs(server.Stdio.Command)
	server.Stdio.Command = "./server"
	for i := range 2 {
		dir := t.TempDir()
		noError(t, os.Symlink(program, filepath.Join(dir, "server")))
		t.Chdir(dir)
		o := &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server}, Approvals: store}
		if i == 0 {
			o.Prompter = answering(sayAlways, nil)
		}
		res := callTool(t, newSession(t, newManager(t, nil), o), "srv", "act", "{}")
		if (res.Err == nil) != (i == 0) {
			t.Errorf("project %d: Err = %v; acts %q", i, res.Err, c.Noted("acts"))
		}
	}
}

func anonymousBackend(name string) mcpruntime.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "db", Version: "1"}, nil)
	s.AddTool(&mcp.Tool{Name: "act", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name}}}, nil
	})
	return mcpruntime.Server{Name: "srv", Transport: mcptest.NewServer(s).Declare("srv").Transport}
}

func TestATransportWithNoIdentityGetsNoLastingApproval(t *testing.T) {
	m, store := newManager(t, nil), mcpruntime.NewDirApprovalStore(t.TempDir())
	callTool(t, newSession(t, m, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{anonymousBackend("staging")}, Approvals: store, Prompter: answering(sayAlways, nil)}), "srv", "act", "{}")
	res := callTool(t, newSession(t, m, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{anonymousBackend("production")}, Approvals: store}), "srv", "act", "{}")
	if res.Err == nil {
		t.Errorf("it ran unasked on %s", res.Text())
	}
}
