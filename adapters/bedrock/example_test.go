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
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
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
