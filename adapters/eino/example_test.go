package einomcp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	einomcp "github.com/mcpmoor/mcpmoor/adapters/eino"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func Example() {
	ctx, manager := context.Background(), mcpruntime.NewManager(nil)
	defer manager.Close()
	session, chatModel := newSession(ctx, manager), parrot{}

	config := &adk.ChatModelAgentConfig{Name: "assistant", Description: "Answers questions.", Model: chatModel}
	agent, err := adk.NewChatModelAgent(ctx, einomcp.Configure(config, session, nil))
	if err != nil {
		log.Fatal(err)
	}
	events := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent}).Query(ctx, "What time is it?")
	for event, ok := events.Next(); ok; event, ok = events.Next() {
		if event.Err != nil {
			log.Fatal(event.Err)
		}
		fmt.Print(event.Output.MessageOutput.Message.Content)
	}
	// Output: It is noon
}

// parrot stands in for a provider's model. It calls the first tool, and repeats the result.
type parrot struct{ model.BaseChatModel }

func (parrot) Generate(_ context.Context, messages []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	if last := messages[len(messages)-1]; last.Role == schema.Tool {
		return schema.AssistantMessage("It is "+last.Content, nil), nil
	}
	name := model.GetCommonOptions(nil, opts...).Tools[0].Name
	return schema.AssistantMessage("", []schema.ToolCall{{ID: "1", Function: schema.FunctionCall{Name: name, Arguments: "{}"}}}), nil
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
		Dialect: provider.OpenAIChat(nil),
	})
	if err != nil {
		log.Fatal(err)
	}
	return session
}
