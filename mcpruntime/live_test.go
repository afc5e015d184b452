package mcpruntime_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func rootsAt(uri string) tuning {
	return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Roots = []mcpruntime.Root{{URI: uri}} }
}

const listRoots = `{"method":"roots/list"}`

func TestSetRootsKeepsAPrivateConnection(t *testing.T) {
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		r := open(rootsAt("file:///a"))
		wantJSON(t, r.text("act", listRoots), `{"roots":[{"uri":"file:///a"}]}`)
		handshakes := len(r.notes.Noted("handshakes"))
		noError(t, r.SetRoots([]mcpruntime.Root{{URI: "file:///b"}}))
		r.reload(func(*mcpruntime.Server) {})
		wantJSON(t, r.text("act", listRoots), `{"roots":[{"uri":"file:///b"}]}`)
		if got := len(r.notes.Noted("handshakes")); got != handshakes {
			t.Errorf("%d handshakes became %d", handshakes, got)
		}
		noError(t, r.SetRoots(nil))
		wantFailure(t, r.call("act", listRoots), mcpruntime.ErrServer, "ethod not found")
	})
}

func TestSetRootsTellsALegacyServer(t *testing.T) {
	heard := make(chan string, 1)
	backend := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, &mcp.ServerOptions{
		RootsListChangedHandler: func(ctx context.Context, req *mcp.RootsListChangedRequest) { //nolint:staticcheck // Older servers have roots.
			if listed, err := req.Session.ListRoots(ctx, nil); err == nil { //nolint:staticcheck // The same.
				heard <- listed.Roots[0].URI
			}
		},
	})
	server := mcptest.NewServer(backend).Declare("srv")
	server.ProtocolVersion = testserver.Legacy
	r := rigFor(t, newManager(t, nil), server, testserver.Notes{}, rootsAt("file:///a"))
	r.catalog()
	noError(t, r.SetRoots([]mcpruntime.Root{{URI: "file:///b"}}))
	if got := arrival(t, heard); got != "file:///b" {
		t.Errorf("the server has the root %s", got)
	}
}

func TestSetRootsLeavesASharedConnectionToTheOthers(t *testing.T) {
	m, server := newManager(t, nil), remote(t, &testserver.Server{Act: askArguments})
	server.Sharing = mcpruntime.PerTenant
	one, other := rigFor(t, m, server, testserver.Notes{}, unapproved, rootsAt("file:///a")), rigFor(t, m, server, testserver.Notes{}, unapproved, rootsAt("file:///a"))
	one.catalog()
	noError(t, one.SetRoots([]mcpruntime.Root{{URI: "file:///b"}}))
	wantJSON(t, one.text("act", listRoots), `{"roots":[{"uri":"file:///b"}]}`)
	wantJSON(t, other.text("act", listRoots), `{"roots":[{"uri":"file:///a"}]}`)
}

// toolSaying returns a host tool whose description is also its answer.
func toolSaying(name, words string) mcpruntime.HostTool {
	return mcpruntime.HostTool{Name: name, Description: words, Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
		return mcpruntime.TextResult(words), nil
	})}
}

func TestSetTools(t *testing.T) {
	r := newRig(t, &testserver.Server{}, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Tools, o.Policy.FullAccess = []mcpruntime.HostTool{toolSaying("old", "1"), toolSaying("kept", "2")}, true
	})
	sub := r.subagent(&mcpruntime.SubagentOptions{Tools: []mcpruntime.HostTool{toolSaying("own", "3")}, BlockTools: []string{"secret"}})
	grandchild, version := sub.subagent(nil), r.catalog().Version()
	grandchild.catalog()
	noError(t, r.SetTools([]mcpruntime.HostTool{toolSaying("kept", "4"), toolSaying("own", "5"), toolSaying("secret", "6")}))
	errorSays(t, r.SetTools([]mcpruntime.HostTool{{Name: "bad"}}), "no Executor")
	errorSays(t, sub.SetTools(nil), "root Session")
	errorSays(t, sub.SetRoots(nil), "root Session")

	for session, want := range map[*rig]string{r: "not_found 4 5 6", sub: "not_found 4 3 not_found", grandchild: "not_found 4 3 not_found"} {
		if results, _ := session.CallTools(t.Context(), replyOf("old kept own secret"), nil); outcomesOf(t, results) != want {
			t.Errorf("got %q, want %q", outcomesOf(t, results), want)
		}
	}
	if r.catalog().Version() == version {
		t.Error("the catalog's version is the same")
	}
	noError(t, r.Close())
	for _, err := range []error{r.SetTools(nil), r.SetDialect(nil), r.SetRoots(nil)} {
		if !errors.Is(err, mcpruntime.ErrClosed) {
			t.Errorf("a closed Session gave %v", err)
		}
	}
}

func TestAnApprovalDoesNotPassToAReplacedHostTool(t *testing.T) {
	person := make(manualReviewer)
	s := newSession(t, newManager(t, nil), &mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{toolSaying("do", "first")}, Prompter: person})
	ended := make(chan *mcpruntime.Result)
	go func() {
		res, _ := s.CallTool(t.Context(), &mcpruntime.Call{Name: "do"})
		ended <- res
	}()
	for _, next := range [][]mcpruntime.HostTool{{toolSaying("do", "second")}, nil} {
		q := person.next(t)
		noError(t, s.SetTools(next))
		q.reply <- sayYes
	}
	wantFailure(t, arrival(t, ended), mcpruntime.ErrNotFound, "removed")
}

func TestSetDialect(t *testing.T) {
	r := newRig(t, &testserver.Server{Act: echoArguments, Tools: listing(`{"name":"act","inputSchema":{"type":"object","properties":{"a[b]":{"type":"integer"}}}}`)}, unapproved)
	anthropic, chat := provider.Anthropic(nil), provider.OpenAIChat(nil)
	follower, own, before := r.subagent(nil), r.subagent(&mcpruntime.SubagentOptions{Dialect: chat}), r.catalog()
	noError(t, r.SetDialect(anthropic))
	for session, want := range map[*rig]mcpruntime.Dialect{r: anthropic, follower: anthropic, own: chat} {
		if c := session.catalog(); c.Dialect() != want || session.Dialect() != want || strings.Contains(string(c.Tools()[0].InputSchema), "a_b") != (want == anthropic) {
			t.Errorf("want %s, and the schema is %s", want.Info().Name, c.Tools()[0].InputSchema)
		}
	}
	wantJSON(t, r.named("mcp__srv__act", `{"a_b":1}`).Text(), `{"a[b]":1}`)
	if before.Dialect() != nil || len(r.notes.Noted("handshakes")) != 1 {
		t.Error("an earlier catalog changed, or the server was dialled again")
	}
}

func TestRemovedToolsOutliveAReloadAndARestart(t *testing.T) {
	deferred := func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Deferral.MaxTools = 1 }
	r := newRig(t, &testserver.Server{}, deferred)
	r.catalog()
	r.named(mcpruntime.SearchToolName, `{"query":"mcp__srv__echo","limit":1}`)
	want := func(r *rig, names ...string) {
		t.Helper()
		if got := r.catalog().Removed(); !slices.EqualFunc(got, names, func(tool mcpruntime.Tool, name string) bool { return tool.Name == name && tool.Deferred }) {
			t.Errorf("got %+v, want %q", got, names)
		}
	}
	want(r)
	noError(t, r.SetServers(nil))
	want(r, "mcp__srv__echo")
	wantFailure(t, r.named("mcp__srv__echo", "{}"), mcpruntime.ErrNotFound)

	checkpoint, err := r.Checkpoint()
	noError(t, err)
	resumed := r.sibling(func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.Disabled = true })
	noError(t, resumed.Restore(checkpoint))
	want(resumed, "mcp__srv__echo")
	r.reload(func(*mcpruntime.Server) {})
	want(r)
}
