package fantasymcp_test

import (
	"context"
	"fmt"
	"log"

	"charm.land/fantasy"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	fantasymcp "github.com/mcpmoor/mcpmoor/adapters/fantasy"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func Example() {
	ctx, manager := context.Background(), mcpruntime.NewManager(nil)
	defer manager.Close()
	session, model := newSession(ctx, manager), parrot{}

	agent := fantasy.NewAgent(model, fantasy.WithPrepareStep(fantasymcp.PrepareStep(session)))
	result, err := agent.Generate(ctx, fantasy.AgentCall{Prompt: "What time is it?"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Response.Content.Text())
	// Output: It is noon
}

// A model that takes the agent's place for one call must be wrapped.
func ExampleModel() {
	ctx, manager := context.Background(), mcpruntime.NewManager(nil)
	defer manager.Close()
	usual, other := parrot{}, parrot{}
	agent := fantasy.NewAgent(usual, fantasy.WithPrepareStep(fantasymcp.PrepareStep(newSession(ctx, manager))))

	result, err := agent.Generate(ctx, fantasy.AgentCall{
		Prompt:        "What time is it?",
		ModelProvider: func() fantasy.LanguageModel { return fantasymcp.Model(other) },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Response.Content.Text())
	// Output: It is noon
}

// parrot stands in for a provider's model. It calls the first tool, and repeats the result.
type parrot struct{ fantasy.LanguageModel }

func (parrot) Provider() string { return "parrot" }

func (parrot) Generate(_ context.Context, call fantasy.Call) (*fantasy.Response, error) {
	if result, ok := call.Prompt[len(call.Prompt)-1].Content[0].(fantasy.ToolResultPart); ok {
		answer := fantasy.TextContent{Text: "It is " + result.Output.(fantasy.ToolResultOutputContentText).Text}
		return &fantasy.Response{Content: fantasy.ResponseContent{answer}, FinishReason: fantasy.FinishReasonStop}, nil
	}
	use := fantasy.ToolCallContent{ToolCallID: "1", ToolName: call.Tools[0].GetName(), Input: "{}"}
	return &fantasy.Response{Content: fantasy.ResponseContent{use}, FinishReason: fantasy.FinishReasonToolCalls}, nil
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
		Dialect: provider.Anthropic(nil),
	})
	if err != nil {
		log.Fatal(err)
	}
	return session
}
