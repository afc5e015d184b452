package conversation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
)

func Example() {
	agent := conversation.AgentFunc(func(_ context.Context, turn *conversation.Turn) error {
		data, err := json.Marshal("You said: " + turn.Message.Content[0].Text)
		if err != nil {
			return err
		}
		return turn.Emit("agentMessage", data)
	})
	conversations, err := conversation.NewServer(agent, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer conversations.Close()
	server := mcp.NewServer(&mcp.Implementation{Name: "echo", Version: "1.0.0"}, nil)
	conversations.Register(server)

	// What follows is a client's side.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	near, far := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, far, nil); err != nil {
		log.Fatal(err)
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "client", Version: "1.0.0"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			var payload struct {
				InitialState struct{ Events []conversation.Event }
				Event        conversation.Event
			}
			convert(req.Params.Meta[conversation.MetaKey], &payload)
			for _, event := range append(payload.InitialState.Events, payload.Event) {
				if event.Type == "agentMessage" {
					fmt.Println(string(event.Data))
					cancel()
				}
			}
		},
	})
	session, err := client.Connect(ctx, near, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	created, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "conversationCreate", Arguments: map[string]string{"prompt": "hello"}})
	if err != nil {
		log.Fatal(err)
	}
	var ids map[string]string
	convert(created.StructuredContent, &ids)
	stream := &mcp.CallToolParams{Name: "conversationStream", Arguments: map[string]string{"conversationId": ids["conversationId"]}}
	stream.SetProgressToken("stream-1")
	_, _ = session.CallTool(ctx, stream) // It stays open until it is cancelled.
	// Output: "You said: hello"
}

func convert(from, to any) {
	text, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(text, to)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A host expires idle conversations by running this from time to time.
func ExampleServer_List() {
	agent := conversation.AgentFunc(func(context.Context, *conversation.Turn) error { return nil })
	conversations, err := conversation.NewServer(agent, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer conversations.Close()

	for _, c := range conversations.List() {
		if !c.Running && time.Since(c.Updated) > 24*time.Hour {
			conversations.Delete(c.Caller, c.ID)
		}
	}
}
