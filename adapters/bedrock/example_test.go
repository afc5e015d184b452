package bedrockmcp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	bedrockmcp "github.com/mcpmoor/mcpmoor/adapters/bedrock"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func Example() {
	ctx, manager := context.Background(), mcpruntime.NewManager(nil)
	defer manager.Close()
	api := httptest.NewServer(http.HandlerFunc(parrot))
	defer api.Close()
	session, client, modelID := newSession(ctx, manager), newClient(api.URL), "parrot"

	ask := bedrockmcp.Ask(client, &bedrockruntime.ConverseInput{ModelId: aws.String(modelID)})
	loop := &provider.Loop{Session: session, Ask: ask}
	reply, err := loop.Run(ctx, provider.Bedrock(nil).User("What time is it?")...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Text)
	// Output: It is noon
}

// The answer is shown as it arrives.
func ExampleAskStream() {
	ctx, manager := context.Background(), mcpruntime.NewManager(nil)
	defer manager.Close()
	api := httptest.NewServer(http.HandlerFunc(streamNoon))
	defer api.Close()

	show := func(event types.ConverseStreamOutput) {
		if block, ok := event.(*types.ConverseStreamOutputMemberContentBlockDelta); ok {
			if text, ok := block.Value.Delta.(*types.ContentBlockDeltaMemberText); ok {
				fmt.Println(text.Value)
			}
		}
	}
	ask := bedrockmcp.AskStream(newClient(api.URL), &bedrockruntime.ConverseStreamInput{ModelId: aws.String("parrot")}, show)
	loop := &provider.Loop{Session: newSession(ctx, manager), Ask: ask}
	if _, err := loop.Run(ctx, provider.Bedrock(nil).User("What time is it?")...); err != nil {
		log.Fatal(err)
	}
	// Output:
	// It is
	// noon
}

// One step of a loop that keeps its transcript in the SDK's types.
func Example_ownLoop() {
	ctx, manager := context.Background(), mcpruntime.NewManager(nil)
	defer manager.Close()
	api := httptest.NewServer(http.HandlerFunc(parrot))
	defer api.Close()
	session, dialect := newSession(ctx, manager), provider.Bedrock(nil)

	catalog := orExit(session.Catalog(ctx))
	input := &bedrockruntime.ConverseInput{
		ModelId:    aws.String("parrot"),
		ToolConfig: orExit(bedrockmcp.ToolConfig(dialect.Tools(catalog))),
		Messages:   orExit(bedrockmcp.Messages(dialect.User("What time is it?"))),
	}
	output := orExit(newClient(api.URL).Converse(ctx, input))
	reply := orExit(dialect.Read(catalog, orExit(bedrockmcp.Body(output))))
	results, err := session.CallTools(ctx, reply.Calls, nil)
	input.Messages = append(input.Messages, orExit(bedrockmcp.Messages(append(reply.Messages, dialect.Results(catalog, results...)...)))...)
	fmt.Println(len(input.Messages), results[0].Text(), err)
	// Output: 3 noon <nil>
}

func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// streamNoon stands in for ConverseStream.
func streamNoon(w http.ResponseWriter, _ *http.Request) {
	for _, event := range [][2]string{
		{"contentBlockDelta", `{"contentBlockIndex":0,"delta":{"text":"It is"}}`},
		{"contentBlockDelta", `{"contentBlockIndex":0,"delta":{"text":"noon"}}`},
		{"messageStop", `{"stopReason":"end_turn"}`},
	} {
		if err := writeEvent(w, event[0], []byte(event[1])); err != nil {
			log.Print(err)
		}
	}
}

// newClient returns a client of a stand-in. A program would use NewFromConfig.
func newClient(url string) *bedrockruntime.Client {
	keys := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "example", SecretAccessKey: "example"}, nil
	})
	return bedrockruntime.New(bedrockruntime.Options{Region: "us-east-1", BaseEndpoint: &url, Credentials: keys})
}

// parrot stands in for Converse. It calls the tool, and answers once it has the result.
func parrot(w http.ResponseWriter, r *http.Request) {
	reason, block := "tool_use", `{"toolUse":{"toolUseId":"1","name":"mcp__clock__now","input":{}}}`
	if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte("noon")) {
		reason, block = "end_turn", `{"text":"It is noon"}`
	}
	fmt.Fprintf(w, `{"stopReason":%q,"output":{"message":{"role":"assistant","content":[%s]}}}`, reason, block)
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
		Dialect: provider.Bedrock(nil),
	})
	if err != nil {
		log.Fatal(err)
	}
	return session
}

func writeEvent(w http.ResponseWriter, event string, payload []byte) error {
	message := eventstream.Message{Payload: payload}
	message.Headers.Set(":message-type", eventstream.StringValue("event"))
	message.Headers.Set(":event-type", eventstream.StringValue(event))
	return eventstream.NewEncoder().Encode(w, message)
}
