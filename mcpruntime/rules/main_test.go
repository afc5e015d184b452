package rules_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var yes = elicitation.Response{Action: elicitation.Accept}

// lab has a Manager, and servers that each have the tools read, which is read-only, and write.
type lab struct {
	*testing.T
	m *mcpruntime.Manager

	mu  sync.Mutex
	ran []string
}

func newLab(t *testing.T) *lab {
	l := &lab{T: t, m: mcpruntime.NewManager(nil)}
	t.Cleanup(func() { l.must(l.m.Close()) })
	return l
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) equal(got, want string) {
	l.Helper()
	if got != want {
		l.Errorf("got %q, want %q", got, want)
	}
}

func (l *lab) contains(text string, parts ...string) {
	l.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.Errorf("%q lacks %q", text, part)
		}
	}
}

func (l *lab) addTool(server *mcp.Server, name, description string) {
	tool := &mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name == "read"}}
	server.AddTool(tool, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ran = append(l.ran, name+string(req.Params.Arguments))
		return &mcp.CallToolResult{}, nil
	})
}

func (l *lab) sdkServer(instructions string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "s", Version: "1"}, &mcp.ServerOptions{Instructions: instructions})
	l.addTool(server, "read", "Reads.")
	l.addTool(server, "write", "Writes.")
	return server
}

func (l *lab) servers(names ...string) (servers []mcpruntime.Server) {
	for _, name := range names {
		servers = append(servers, mcptest.NewServer(l.sdkServer("")).Declare(name))
	}
	return servers
}

func (l *lab) sent() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.ran, " ")
}

func (l *lab) guards(list ...rules.Rule) []mcpruntime.Guard {
	l.Helper()
	set, err := rules.New(list...)
	l.must(err)
	return []mcpruntime.Guard{set}
}

// open gives the Session the servers s and web, unless opts has others.
func (l *lab) open(opts mcpruntime.SessionOptions, list ...rules.Rule) *mcpruntime.Session {
	l.Helper()
	if opts.Servers == nil {
		opts.Servers = l.servers("s", "web")
	}
	if list != nil {
		opts.Guards = l.guards(list...)
	}
	s, err := l.m.NewSession(l.Context(), &opts)
	l.must(err)
	return s
}

func (l *lab) result(s *mcpruntime.Session, name, arguments string) *mcpruntime.Result {
	l.Helper()
	res, err := s.CallTool(l.Context(), &mcpruntime.Call{Name: name, Arguments: json.RawMessage(arguments)})
	l.must(err)
	return res
}

// call returns "ran", a Denial, or another kind of failure.
func (l *lab) call(s *mcpruntime.Session, name, arguments string) string {
	l.Helper()
	return outcome(l.result(s, name, arguments))
}

func outcome(res *mcpruntime.Result) string {
	if denied, ok := errors.AsType[*mcpruntime.DeniedError](res.Err); ok {
		return string(denied.Denial)
	} else if res.Err != nil {
		return mcpruntime.ErrorKind(res.Err)
	}
	return "ran"
}

// catalog returns the names of the Session's tools, and its problems.
func (l *lab) catalog(s *mcpruntime.Session) (names, problems string) {
	l.Helper()
	c, err := s.Catalog(l.Context())
	l.must(err)
	for _, tool := range c.All() {
		names += strings.TrimPrefix(tool.Name, "mcp__") + " "
	}
	for _, p := range c.Problems() {
		problems += fmt.Sprintln(p.Err)
	}
	return strings.TrimSpace(names), problems
}
