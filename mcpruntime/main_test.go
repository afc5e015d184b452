package mcpruntime_test

import (
	"encoding/json"
	"flag"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// scenarios are the servers that the test binary can become. Test files add to
// it in init.
var scenarios = map[string]*testserver.Server{
	"legacy": {},
	"modern": {Version: testserver.Modern},
}

func TestMain(m *testing.M) {
	testserver.Main(scenarios)
	// The parallel tests wait on real clocks, and need no CPU each.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// newManager returns a Manager that must close cleanly when the test ends.
func newManager(t testing.TB, opts *mcpruntime.ManagerOptions) *mcpruntime.Manager {
	t.Helper()
	m := mcpruntime.NewManager(opts)
	t.Cleanup(func() {
		if err := m.Close(); err != nil {
			t.Errorf("Manager.Close: %v", err)
		}
	})
	return m
}

// newSession returns a Session that must close cleanly when the test ends.
func newSession(t testing.TB, m *mcpruntime.Manager, opts *mcpruntime.SessionOptions) *mcpruntime.Session {
	t.Helper()
	s, err := m.NewSession(t.Context(), opts)
	if err != nil {
		t.Fatalf("NewSession: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("Session.Close: %v", err)
		}
	})
	return s
}

// child declares a scenario as a stdio server named "srv".
func child(t testing.TB, scenario string) (mcpruntime.Server, *testserver.Child) {
	t.Helper()
	c := testserver.NewChild(t, scenario)
	return mcpruntime.Server{Name: "srv", Stdio: &mcpruntime.Stdio{Command: c.Command, Env: c.Env}}, c
}

// remote serves a scenario on loopback, and declares it as "srv".
func remote(t testing.TB, server *testserver.Server) mcpruntime.Server {
	t.Helper()
	return mcpruntime.Server{Name: "srv", HTTP: &mcpruntime.HTTP{URL: server.Listen(t)}}
}

// callTool makes a call that must not stop the turn. Its Result may be a failure.
func callTool(t testing.TB, s *mcpruntime.Session, server, tool, args string) *mcpruntime.Result {
	t.Helper()
	res, err := s.CallTool(t.Context(), &mcpruntime.Call{Server: server, Tool: tool, Arguments: json.RawMessage(args)})
	if err != nil {
		t.Fatalf("calling %s on %s: %v", tool, server, err)
	}
	return res
}
