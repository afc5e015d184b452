package codex_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codex"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func ExampleProfile() {
	server := mcp.NewServer(&mcp.Implementation{Name: "docs"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "who.calls"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		text := fmt.Sprint(req.Params.Meta["threadId"], " ", req.Params.Meta["callId"])
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
	})
	servers := []mcpruntime.Server{mcptest.NewServer(server).Declare("my-docs")}
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()

	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{
		ID:      "thread-1",
		Servers: servers,
		Names:   codex.Names(),
		Policy:  codex.FullAccess(),
		Profile: codex.Profile(&codex.Options{
			Extensions: codex.Extensions{StandardFormInput: true},
			Identify:   func(r *mcpruntime.MetaRequest) bool { return r.Gateway || r.Call.Server == "my-docs" },
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	res, err := s.CallTool(ctx, &mcpruntime.Call{ID: "call-1", Name: "mcp__my_docs__who_calls"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	// Output: thread-1 call-1
}
