package genkitmcp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	genkitmcp "github.com/mcpmoor/mcpmoor/adapters/genkit"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func Example() {
	ctx, manager := context.Background(), mcpruntime.NewManager(nil)
	defer manager.Close()
	session, g := newSession(ctx, manager), genkit.Init(ctx)
	model := genkit.DefineModel(g, "example/parrot", &ai.ModelOptions{Supports: &ai.ModelSupports{Tools: true, Multiturn: true}}, parrot)

	tools := genkitmcp.Tools(session, nil)
	reply, err := genkit.Generate(ctx, g, ai.WithModel(model), ai.WithPrompt("What time is it?"),
		ai.WithTools(tools), ai.WithMiddleware(tools.Middleware), ai.WithMaxTurns(25))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Text())
	// Output: It is noon
}

// parrot stands in for a provider's model. It calls the first tool, and repeats the result.
func parrot(_ context.Context, request *ai.ModelRequest, _ ai.ModelStreamCallback) (*ai.ModelResponse, error) {
	part := ai.NewToolRequestPart(&ai.ToolRequest{Name: request.Tools[0].Name})
	if result := request.Messages[len(request.Messages)-1].Content[0].ToolResponse; result != nil {
		part = ai.NewTextPart(fmt.Sprint("It is ", result.Output.(map[string]any)["output"]))
	}
	return &ai.ModelResponse{Message: ai.NewModelMessage(part), FinishReason: ai.FinishReasonStop}, nil
}

// newSession starts a Session with one server, which tells the time.
func newSession(ctx context.Context, manager *mcpruntime.Manager) *mcpruntime.Session {
	server := mcp.NewServer(&mcp.Implementation{Name: "clock"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "now", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "noon"}}}, nil, nil
		})
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: []mcpruntime.Server{mcptest.NewServer(server).Declare("clock")},
		Dialect: provider.Gemini(nil),
	})
	if err != nil {
		log.Fatal(err)
	}
	return session
}
