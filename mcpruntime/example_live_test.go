package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// editorSession starts a Session whose one tool answers with the roots that its server is told.
func editorSession(ctx context.Context, m *mcpruntime.Manager) *mcpruntime.Session {
	server := mcp.NewServer(&mcp.Implementation{Name: "editor"}, nil)
	server.AddTool(&mcp.Tool{
		Name:        "project",
		InputSchema: json.RawMessage(`{"type":"object","properties":{"depth":{"type":"integer"}}}`),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		listed, err := req.Session.ListRoots(ctx, nil) //nolint:staticcheck // Older servers ask this way.
		if err != nil {
			return nil, err
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: listed.Roots[0].URI}}}, nil
	})
	editor := mcptest.NewServer(server).Declare("editor")
	editor.ProtocolVersion, editor.Required = "2025-11-25", true
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: []mcpruntime.Server{editor},
		Roots:   []mcpruntime.Root{{URI: "file:///src/api"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	return s
}

func ExampleSession_SetRoots() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s := editorSession(ctx, m)

	if err := s.SetRoots([]mcpruntime.Root{{URI: "file:///src/web"}}); err != nil {
		log.Fatal(err)
	}
	res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__editor__project"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	// Output: file:///src/web
}

func ExampleSession_SetDialect() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s := editorSession(ctx, m)

	// The person has picked another model.
	dialect, err := provider.Named("openai-strict")
	if err != nil {
		log.Fatal(err)
	}
	if err := s.SetDialect(dialect); err != nil {
		log.Fatal(err)
	}
	for _, tool := range s.PeekCatalog().Tools() {
		fmt.Println(tool.Name, "strict:", tool.Strict)
	}
	// Output: mcp__editor__project strict: true
}

func ExampleSession_SetGuards() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s := editorSession(ctx, m)

	set, err := rules.New(rules.Rule{Decision: rules.Deny, Server: "editor", Reason: "the editor is locked"})
	if err != nil {
		log.Fatal(err)
	}
	if err := s.SetGuards([]mcpruntime.Guard{set}); err != nil {
		log.Fatal(err)
	}
	res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__editor__project"})
	if err != nil {
		log.Fatal(err)
	}
	if denied, ok := errors.AsType[*mcpruntime.DeniedError](res.Err); ok && denied.Denial == mcpruntime.DeniedByRule {
		fmt.Println(denied.Ruling)
	}
	// Output: rule 1 denies the call: the editor is locked
}

func ExampleSession_CallTools() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s := editorSession(ctx, m)

	calls := []*mcpruntime.Call{
		{ID: "call_1", Name: "mcp__editor__project"},
		{ID: "call_2", Name: "mcp__editor__project", Incomplete: "max_tokens"},
	}
	results, err := s.CallTools(ctx, calls, &mcpruntime.CallOptions{MaxParallel: 4})
	for _, res := range results { // There is one for each call, even with an error.
		switch {
		case errors.Is(res.Err, mcpruntime.ErrIncomplete):
			fmt.Println(res.CallID, "was cut off, and did not run")
		case errors.Is(res.Err, mcpruntime.ErrStopped):
			fmt.Println(res.CallID, "was stopped; it may have run:", res.MayHaveRun)
		default:
			fmt.Println(res.CallID, res.Text())
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// call_1 file:///src/api
	// call_2 was cut off, and did not run
}
