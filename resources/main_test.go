package resources_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/resources"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type handlers = map[string]testserver.Handler

// scripted is a server on loopback that answers in raw JSON.
type scripted struct {
	*testserver.Server
	declared mcpruntime.Server
}

func script(t *testing.T, name string, h handlers) scripted {
	return listen(t, name, &testserver.Server{Capabilities: `{"tools":{},"resources":{},"prompts":{},"completions":{}}`, Handlers: h})
}

func listen(t *testing.T, name string, server *testserver.Server) scripted {
	return scripted{server, mcpruntime.Server{Name: name, HTTP: &mcpruntime.HTTP{URL: server.Listen(t)}}}
}

func (s scripted) count(method string) int {
	return len(slices.DeleteFunc(s.Noted("methods"), func(m string) bool { return m != method }))
}

// paged answers by cursor. The first page is under "start".
func paged(pages map[string]string) testserver.Handler {
	return func(r *testserver.Request) (string, error) {
		params := struct{ Cursor string }{"start"}
		_ = json.Unmarshal(r.Params, &params)
		if page, ok := pages[params.Cursor]; ok {
			return page, nil
		}
		return testserver.Fail(-32602, "bad cursor", "")(r)
	}
}

// library is a go-sdk server with numbered resources, two to a page.
func library(count int, opts mcp.ServerOptions) *mcp.Server {
	opts.PageSize = 2
	server := mcp.NewServer(&mcp.Implementation{Name: "library"}, &opts)
	for i := range count {
		addResource(server, fmt.Sprintf("doc:%d", i))
	}
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "row", URITemplate: "row:{id}"}, readURI)
	return server
}

func addResource(server *mcp.Server, uri string) {
	server.AddResource(&mcp.Resource{Name: uri, URI: uri}, readURI)
}

func readURI(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "text of " + req.Params.URI}}}, nil
}

func open(t *testing.T, opts mcpruntime.SessionOptions, servers ...mcpruntime.Server) *mcpruntime.Session {
	t.Helper()
	m := mcpruntime.NewManager(nil)
	t.Cleanup(func() { _ = m.Close() })
	opts.Servers = servers
	return must(m.NewSession(t.Context(), &opts))
}

func client(t *testing.T, opts *resources.Options, servers ...mcpruntime.Server) *resources.Client {
	return resources.NewClient(open(t, mcpruntime.SessionOptions{}, servers...), opts)
}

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

// summary gives a listing's items as "server uri", then its problems as "server !kind".
func summary(l *resources.Listing[resources.Resource]) (lines []string) {
	for _, r := range l.Items {
		lines = append(lines, r.Server+" "+r.URI)
	}
	for _, p := range l.Problems {
		lines = append(lines, p.Server+" !"+mcpruntime.ErrorKind(p.Err))
	}
	return lines
}

func call(t *testing.T, s *mcpruntime.Session, name, arguments string) *mcpruntime.Result {
	return must(s.CallTool(t.Context(), &mcpruntime.Call{Name: name, Arguments: []byte(arguments), TurnID: "turn-1"}))
}
