package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// testTimeout bounds a wait that only a bug makes long.
const testTimeout = time.Minute

func soon(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

// trusting returns options under which no call needs approval.
func trusting(servers ...mcpruntime.Server) *mcpruntime.SessionOptions {
	return &mcpruntime.SessionOptions{Servers: servers, Policy: mcpruntime.Policy{FullAccess: true}}
}

// open returns a trusting Session of a Manager of its own.
func open(t testing.TB, servers ...mcpruntime.Server) *mcpruntime.Session {
	t.Helper()
	return newSession(t, newManager(t, nil), trusting(servers...))
}

// openAs returns a tenant's trusting Session, and its events.
func openAs(t testing.TB, m *mcpruntime.Manager, tenant string, servers ...mcpruntime.Server) (*mcpruntime.Session, *mcptest.Recorder) {
	t.Helper()
	opts, events := trusting(servers...), new(mcptest.Recorder)
	opts.Tenant, opts.Sink = tenant, events
	return newSession(t, m, opts), events
}

func openChild(t testing.TB, scenario string) (*mcpruntime.Session, *testserver.Child) {
	t.Helper()
	server, c := child(t, scenario)
	return open(t, server), c
}

func named(name string, server mcpruntime.Server) mcpruntime.Server {
	server.Name = name
	return server
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// succeed returns the text of a call that must work.
func succeed(t testing.TB, s *mcpruntime.Session, server, tool, args string) string {
	t.Helper()
	res := callTool(t, s, server, tool, args)
	if res.Err != nil {
		t.Fatalf("%s on %s: %v", tool, server, res.Err)
	}
	return res.Text()
}

// echoes checks that a server answers a call with that call's own arguments.
func echoes(t testing.TB, s *mcpruntime.Session, server string) {
	t.Helper()
	const args = `{"v":"héllo"}`
	if got := succeed(t, s, server, "echo", args); got != args {
		t.Fatalf("echo on %s = %q, want %q", server, got, args)
	}
}

// failWith returns the result of a call to "srv" that must fail in a given way.
func failWith(t testing.TB, kind error, s *mcpruntime.Session, tool, args string) *mcpruntime.Result {
	t.Helper()
	res := callTool(t, s, "srv", tool, args)
	if !errors.Is(res.Err, kind) {
		t.Fatalf("%s: error = %v, want %v", tool, res.Err, kind)
	}
	return res
}

// callLater makes a call in the background. A Go error becomes the Result's Err.
func callLater(ctx context.Context, s *mcpruntime.Session, server, tool string) <-chan *mcpruntime.Result {
	done := make(chan *mcpruntime.Result, 1)
	go func() {
		res, err := s.CallTool(ctx, &mcpruntime.Call{Server: server, Tool: tool})
		if err != nil {
			res = &mcpruntime.Result{Err: err}
		}
		done <- res
	}()
	return done
}

func errorSays(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error = %v, want it to say %q", err, part)
		}
	}
}

func sameList[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

// notedTimes checks the length of one of a server's lists.
func notedTimes(t testing.TB, notes testserver.Notes, list string, want int) {
	t.Helper()
	if got := notes.Noted(list); len(got) != want {
		t.Fatalf("the server's %s = %q, want %d", list, got, want)
	}
}

func timesSent(notes testserver.Notes, method string) int {
	return len(slices.DeleteFunc(notes.Noted("methods"), func(m string) bool { return m != method }))
}

// until polls for what happens in another process, or brings no event.
func until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func stateOf(t testing.TB, s *mcpruntime.Session, server string) mcpruntime.ServerStatus {
	t.Helper()
	for _, status := range s.Status() {
		if status.Name == server {
			return status
		}
	}
	t.Fatalf("the status has no server %q", server)
	return mcpruntime.ServerStatus{}
}

func inState(t testing.TB, s *mcpruntime.Session, server string, want mcpruntime.State) {
	t.Helper()
	if got := stateOf(t, s, server); got.State != want {
		t.Fatalf("%s is %s (%v), want %s", server, got.State, got.Err, want)
	}
}

func awaitState(t testing.TB, s *mcpruntime.Session, server string, want mcpruntime.State) {
	t.Helper()
	until(t, server+" is "+string(want), func() bool { return stateOf(t, s, server).State == want })
}

func awaitEvent(t testing.TB, events *mcptest.Recorder, kind mcpruntime.EventKind) mcpruntime.Event {
	t.Helper()
	e, err := events.Wait(soon(t), kind, nil)
	if err != nil {
		t.Fatalf("no %s event: %v", kind, err)
	}
	return e
}

// statesHeard returns a server's states as the sink heard them.
func statesHeard(events *mcptest.Recorder, server string) (states []mcpruntime.State) {
	for _, e := range events.Events(mcpruntime.EventServerState) {
		if e.Server == server {
			states = append(states, e.Status.State)
		}
	}
	return states
}

func catalogOf(t testing.TB, s *mcpruntime.Session) *mcpruntime.Catalog {
	t.Helper()
	c, err := s.Catalog(soon(t))
	noError(t, err)
	return c
}

// toolsOf returns the catalog's tools by their servers' own names.
func toolsOf(t testing.TB, s *mcpruntime.Session) (names []string) {
	t.Helper()
	for _, tool := range catalogOf(t, s).All() {
		names = append(names, tool.Tool)
	}
	return names
}

func problemsOf(t testing.TB, s *mcpruntime.Session) (all error) {
	t.Helper()
	for _, p := range catalogOf(t, s).Problems() {
		all = errors.Join(all, p.Err)
	}
	return all
}

func infoOf(t testing.TB, s *mcpruntime.Session, server string) (info testserver.Info) {
	t.Helper()
	noError(t, json.Unmarshal([]byte(succeed(t, s, server, "info", "")), &info))
	return info
}

func pidOf(t testing.TB, s *mcpruntime.Session, server string) int {
	t.Helper()
	return infoOf(t, s, server).PID
}

// killServer ends a process that the test's own Session launched.
func killServer(t testing.TB, pid int) {
	t.Helper()
	p, err := os.FindProcess(pid)
	noError(t, err)
	noError(t, errors.Join(p.Kill(), p.Release()))
}

// running reports whether a process lives. Where there is no /proc it cannot tell.
func running(t testing.TB, pid string) bool {
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		t.Skip("there is no /proc")
	}
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func awaitExit(t testing.TB, pids ...string) {
	t.Helper()
	if len(pids) == 0 {
		t.Fatal("no process was started")
	}
	for _, pid := range pids {
		until(t, "process "+pid+" has ended", func() bool { return !running(t, pid) })
	}
}

func toolsNamed(names ...string) func(*testserver.Request) []string {
	return func(*testserver.Request) (tools []string) {
		for _, name := range names {
			tools = append(tools, testserver.Tool(name))
		}
		return tools
	}
}

// gated holds a request until the test notes "go", then answers as usual.
func gated(r *testserver.Request) (string, error) {
	r.Server.Note("held", r.Method)
	for len(r.Server.Noted("go")) == 0 && r.Context.Err() == nil {
		time.Sleep(2 * time.Millisecond)
	}
	if r.Method == "tools/call" {
		return testserver.Text("done"), nil
	}
	return r.Server.Default(r)
}

// inMemory returns a go-sdk server for tests under synctest. Its tools are echo,
// crash (which drops the connection) and wait (for the given seconds).
func inMemory() (*mcptest.Server, *mcp.Server) {
	sdk := mcp.NewServer(&mcp.Implementation{Name: "memory", Version: "1"}, nil)
	server := mcptest.NewServer(sdk)
	addTool(sdk, "echo", func(_ context.Context, req *mcp.CallToolRequest) string { return string(req.Params.Arguments) })
	addTool(sdk, "crash", func(context.Context, *mcp.CallToolRequest) string { server.Drop(); return "" })
	addTool(sdk, "wait", func(ctx context.Context, req *mcp.CallToolRequest) string {
		var args struct{ Seconds, Every int }
		_ = json.Unmarshal(req.Params.Arguments, &args)
		for i := 1; i <= args.Seconds; i++ {
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return ""
			}
			if args.Every > 0 && i%args.Every == 0 {
				_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: float64(i)})
			}
		}
		return strconv.Itoa(args.Seconds)
	})
	return server, sdk
}

func addTool(sdk *mcp.Server, name string, run func(context.Context, *mcp.CallToolRequest) string) {
	sdk.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(ctx, req)}}}, nil
		})
}

// sharedText is a log's destination that a test may read meanwhile.
type sharedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *sharedText) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *sharedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func inBothEras(t *testing.T, test func(t *testing.T, version string)) {
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

func writesToStderr(text string) func(*testserver.Server) {
	return func(s *testserver.Server) {
		fmt.Fprintln(os.Stderr, text)
		s.Note("stderr", text)
	}
}

// managerWithChildStarted returns a Manager whose first launch gets a process that
// has already run writesToStderr. On a busy machine that can take longer than a
// short StartupTimeout.
func managerWithChildStarted(t *testing.T, server mcpruntime.Server, c *testserver.Child) *mcpruntime.Manager {
	t.Helper()
	started, err := mcpruntime.LaunchLocal(t.Context(), &mcpruntime.LaunchRequest{Stdio: *server.Stdio})
	noError(t, err)
	t.Cleanup(started.Stop)
	c.Await(t, "stderr", 1)
	var taken atomic.Bool
	return newManager(t, &mcpruntime.ManagerOptions{Launcher: func(ctx context.Context, req *mcpruntime.LaunchRequest) (*mcpruntime.Process, error) {
		if taken.Swap(true) {
			return mcpruntime.LaunchLocal(ctx, req)
		}
		return started, nil
	}})
}
