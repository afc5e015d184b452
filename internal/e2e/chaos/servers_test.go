package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// A fault is what a call asks its server to do once it has made its write.
type fault string

const (
	behave   fault = ""
	die      fault = "die"      // exit, or drop the connection
	stall    fault = "stall"    // never answer
	forget   fault = "forget"   // answer, and forget every session
	announce fault = "announce" // answer, and say that the tools changed
)

// order is the arguments of the tool act, and its answer.
type order struct {
	ID    string `json:"id"`
	Fault fault  `json:"fault"`
}

func orderOf(arguments []byte) (o order) {
	_ = json.Unmarshal(arguments, &o) // Other requests have none.
	return o
}

func act(r *testserver.Request) (string, error) {
	o := orderOf(r.Arguments)
	r.Server.Note("writes", o.ID)
	r.Progress(1, 2, o.ID)
	switch o.Fault {
	case die:
		os.Exit(1) // Over HTTP the hook has dropped the connection instead.
	case stall:
		return testserver.Hang(r)
	case forget:
		r.Server.ForgetSessions()
	case announce:
		r.Server.Notify("notifications/tools/list_changed", "")
	}
	return testserver.Text(o.ID), nil
}

func dropAfterWriting(x *testserver.Exchange) bool {
	o := orderOf(x.Message.Arguments)
	if o.Fault != die {
		return false
	}
	x.Message.Server.Note("writes", o.ID)
	return x.Drop()
}

var children = map[string]*testserver.Server{
	testserver.Legacy: {Act: act},
	testserver.Modern: {Act: act, Version: testserver.Modern},
}

// A backend is a server that any number of Sessions declare.
type backend struct {
	server mcpruntime.Server
	notes  testserver.Notes
}

func newBackends(t *testing.T) (backends []backend) {
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		c := testserver.NewChild(t, version)
		backends = append(backends, backend{mcpruntime.Server{Stdio: &mcpruntime.Stdio{Command: c.Command, Env: c.Env}}, c.Notes})
	}
	for _, s := range []*testserver.Server{{}, {Stream: true}, {Version: testserver.Modern}, {Version: "2024-11-05", OldSSE: true}} {
		s.Act, s.HTTP = act, dropAfterWriting
		url := s.Listen(t)
		backends = append(backends, backend{mcpruntime.Server{HTTP: &mcpruntime.HTTP{URL: url, Header: http.Header{"X-Api-Key": {"chaos-key"}}}}, s.Notes})
	}
	backends = append(backends, inMemory(testserver.NewChild(t, "").Notes))
	for i := range backends {
		backends[i].server.Name = fmt.Sprint("s", i)
	}
	return backends
}

// inMemory is a go-sdk server behind a host's own transport.
func inMemory(notes testserver.Notes) backend {
	sdk := mcp.NewServer(&mcp.Implementation{Name: "memory", Version: "1"}, nil)
	server := mcptest.NewServer(sdk)
	sdk.AddTool(&mcp.Tool{Name: "act", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			o := orderOf(req.Params.Arguments)
			switch notes.Note("writes", o.ID); o.Fault {
			case die:
				server.Drop()
			case stall:
				<-ctx.Done()
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: o.ID}}}, nil
		})
	return backend{server.Declare(""), notes}
}
