package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// notesServers declares a server, in memory, with two tools and a widget.
func notesServers() []mcpruntime.Server {
	type note struct {
		Name string `json:"name"`
	}
	run := func(_ context.Context, req *mcp.CallToolRequest, n note) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: req.Params.Name + " " + n.Name + ": done"}}}, nil, nil
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "delete", Description: "Removes a note."}, run)
	mcp.AddTool(server, &mcp.Tool{
		Name: "show", Description: "Displays a note.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
		Meta: mcp.Meta{"ui": map[string]string{"resourceUri": "ui://note"}},
	}, run)
	server.AddResource(&mcp.Resource{URI: "ui://note", Name: "note"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "ui://note", Text: "the widget"}}}, nil
	})
	return []mcpruntime.Server{mcptest.NewServer(server).Declare("notes")}
}

func ExampleElicitationReviewer() {
	ctx, servers := context.Background(), notesServers()
	m := mcpruntime.NewManager(nil)
	defer m.Close()

	person := elicitation.ReviewerFunc(func(_ context.Context, q *elicitation.Request) (elicitation.Response, error) {
		if q.Kind != elicitation.KindApproval {
			return elicitation.Response{Action: elicitation.Decline}, nil
		}
		fmt.Println(q.Message, q.Remember)
		return elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberSession}, nil
	})
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: servers, Prompter: person})
	if err != nil {
		log.Fatal(err)
	}

	for _, args := range []string{`{"name":"old"}`, `{"name":"older"}`} {
		res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__notes__delete", Arguments: json.RawMessage(args)})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(res.Text())
	}
	// Output:
	// Allow "notes" to run "delete"? [session]
	// delete old: done
	// delete older: done
}

func ExampleHook() {
	ctx, servers := context.Background(), notesServers()
	m := mcpruntime.NewManager(nil)
	defer m.Close()

	protect := func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		if call.Server == "notes" && call.Tool == "delete" {
			return mcpruntime.Deny("notes are kept for a year"), nil
		}
		return next.CallTool(ctx, call)
	}
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: servers, Hooks: []mcpruntime.Hook{protect}})
	if err != nil {
		log.Fatal(err)
	}

	res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__notes__delete", Arguments: json.RawMessage(`{"name":"old"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(errors.Is(res.Err, mcpruntime.ErrDenied), res.Text())
	// Output: true the host refused the call: notes are kept for a year
}

func ExampleHostTool() {
	ctx := context.Background()
	m := mcpruntime.NewManager(nil)
	defer m.Close()

	shout := mcpruntime.HostTool{
		Name: "shout", Description: "Puts text in capitals.", ReadOnly: true,
		InputSchema: json.RawMessage(`{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}`),
		Executor: mcpruntime.ToolExecutorFunc(func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
			var args struct{ Text string }
			if err := json.Unmarshal(call.Arguments, &args); err != nil {
				return &mcpruntime.Result{Err: fmt.Errorf("reading the arguments: %w", err)}, nil
			}
			return mcpruntime.TextResult(strings.ToUpper(args.Text)), nil
		}),
	}
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{shout}})
	if err != nil {
		log.Fatal(err)
	}

	res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "shout", Arguments: json.RawMessage(`{"text":"hello"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	// Output: HELLO
}

func ExampleDeferral() {
	ctx := context.Background()
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: notesServers(), Deferral: mcpruntime.Deferral{MaxTools: 1}})
	if err != nil {
		log.Fatal(err)
	}

	// The model searches, and the next catalog has what it found.
	search := &mcpruntime.Call{Name: mcpruntime.SearchToolName, Arguments: json.RawMessage(`{"query":"removing"}`)}
	if _, err := s.CallTool(ctx, search); err != nil {
		log.Fatal(err)
	}
	catalog, err := s.Catalog(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, tool := range catalog.Tools() {
		fmt.Println(tool.Name)
	}
	// Output:
	// search_tools
	// mcp__notes__delete
}

func ExampleSession_Restore() {
	ctx, opts := context.Background(), &mcpruntime.SessionOptions{Tenant: "alice", Servers: notesServers()}
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	s, err := m.NewSession(ctx, opts)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := s.CallTool(ctx, &mcpruntime.Call{ID: "call-1", TurnID: "turn-1", Name: "mcp__notes__show", Arguments: json.RawMessage(`{"name":"old"}`)}); err != nil {
		log.Fatal(err)
	}

	checkpoint, err := s.Checkpoint() // Store it beside the transcript.
	if err != nil {
		log.Fatal(err)
	}

	resumed, err := m.NewSession(ctx, opts)
	if err != nil {
		log.Fatal(err)
	}
	if err := resumed.Restore(checkpoint); err != nil {
		log.Print(err) // The Session is still usable.
	}
	widget, err := resumed.ReadWidget(ctx, "call-1", "ui://note")

	fmt.Println(strings.Contains(string(widget), "the widget"), err, resumed.History().Attribution().Sources[0].Tool)
	// Output: true <nil> show
}
