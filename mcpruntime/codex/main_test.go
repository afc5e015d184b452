package codex_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codex"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func sameJSON(t *testing.T, got, want string) {
	t.Helper()
	var a, b any
	if json.Unmarshal([]byte(got), &a) != nil || json.Unmarshal([]byte(want), &b) != nil || !cmp.Equal(a, b) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// tool defines a tool that takes any object and has the given _meta.
func tool(name, meta string) string {
	return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"},"_meta":%s}`, name, meta)
}

// declare serves tools on loopback. They need no approval.
func declare(t *testing.T, name string, server *testserver.Server, tools ...string) mcpruntime.Server {
	server.Tools = func(*testserver.Request) []string { return tools }
	return mcpruntime.Server{Name: name, HTTP: &mcpruntime.HTTP{URL: server.Listen(t)}, Approval: mcpruntime.ApprovalApprove}
}

func gateway(server mcpruntime.Server) mcpruntime.Server {
	server.Gateway = &mcpruntime.Gateway{}
	return server
}

// open starts the Session "root", with the default profile if opts has none.
func open(t *testing.T, opts mcpruntime.SessionOptions, servers ...mcpruntime.Server) *mcpruntime.Session {
	m := mcpruntime.NewManager(nil)
	t.Cleanup(func() { _ = m.Close() })
	if opts.ID, opts.Servers = "root", servers; opts.Profile == nil {
		opts.Profile = codex.Profile(nil)
	}
	return must(m.NewSession(t.Context(), &opts))
}

// act is the call "call-1" of a server's tool "act", in "turn-1".
func act(server string) *mcpruntime.Call {
	return &mcpruntime.Call{ID: "call-1", TurnID: "turn-1", Server: server, Tool: "act", Model: mcpruntime.Model{Name: "model-1"}}
}

func run(t *testing.T, s *mcpruntime.Session, call *mcpruntime.Call) *mcpruntime.Result {
	return must(s.CallTool(t.Context(), call))
}

// mirror answers each call with its _meta, less the protocol's own keys.
func mirror(capabilities string) *testserver.Server {
	return &testserver.Server{Capabilities: capabilities, Act: func(r *testserver.Request) (string, error) {
		for key := range r.Meta {
			if key == "progressToken" || strings.HasPrefix(key, "io.modelcontextprotocol/") {
				delete(r.Meta, key)
			}
		}
		return testserver.Text(string(must(json.Marshal(r.Meta)))), nil
	}}
}
