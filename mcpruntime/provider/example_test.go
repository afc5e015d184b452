package provider_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/resources"
)

// One step of a loop that the host writes itself. The model's reply is given here as text.
func Example() {
	ctx := context.Background()
	servers := []mcpruntime.Server{shop("", tool("list", `{"type":"object","properties":{"page[size]":{"type":"integer"}}}`))}
	askModel := func(tools, _ []json.RawMessage) []byte {
		fmt.Printf("%s\n", tools[0])
		return []byte(`{"stop_reason":"tool_use","content":[{"type":"tool_use","id":"c1","name":"mcp__shop__list","input":{"page_size":5}}]}`)
	}
	manager := mcpruntime.NewManager(nil)
	defer manager.Close()

	dialect := provider.Anthropic(nil)
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{Servers: servers, Dialect: dialect})
	if err != nil {
		log.Fatal(err)
	}
	var messages []json.RawMessage
	step := func() error {
		catalog, err := session.Catalog(ctx)
		if err != nil {
			return err
		}
		if messages, err = dialect.Repair(catalog, messages); err != nil {
			return err
		}
		reply, err := dialect.Read(catalog, askModel(dialect.Tools(catalog), messages))
		if err != nil {
			return err
		}
		results, err := session.CallTools(ctx, reply.Calls, nil)
		messages = slices.Concat(messages, reply.Messages, dialect.Results(catalog, results...))
		return err // Only now: the calls need their results even if the turn stops.
	}
	if err := step(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", messages[1])
	// Output:
	// {"input_schema":{"type":"object","properties":{"page_size":{"type":"integer","description":"(also called \"page[size]\")"}}},"name":"mcp__shop__list"}
	// {"content":[{"content":[{"text":"{\"page[size]\":5}","type":"text"}],"tool_use_id":"c1","type":"tool_result"}],"role":"user"}
}

func ExampleNamed() {
	dialect, err := provider.Named("gemini")
	if err != nil {
		log.Fatal(err)
	}
	schema := `{"type":"object","properties":{"level":{"type":"integer","enum":[1,2]}}}`
	adapted := dialect.Adapt([]mcpruntime.Tool{{InputSchema: []byte(schema)}})[0]
	arguments, err := adapted.Restore([]byte(`{"level":"2"}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n%s\n%s\n", adapted.InputSchema, adapted.Notes[0], arguments)
	// Output:
	// {"type":"object","properties":{"level":{"type":"string","enum":["1","2"]}}}
	// level: the enum's values are offered as strings
	// {"level":2}
}

// A slash command runs a server's prompt, and an @-mention attaches a resource.
func ExampleDialect_Prompt() {
	ctx := context.Background()
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
	server.AddPrompt(&mcp.Prompt{Name: "review"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "Review this."}}}}, nil
	})
	server.AddResource(&mcp.Resource{Name: "plan", URI: "note:plan"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "note:plan", Text: "Ship it."}}}, nil
	})
	manager, dialect := mcpruntime.NewManager(nil), provider.OpenAIChat(nil)
	defer manager.Close()
	session := must(manager.NewSession(ctx, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{mcptest.NewServer(server).Declare("notes")}, Dialect: dialect}))
	client := resources.NewClient(session, nil)
	loop := &provider.Loop{Session: session, Ask: func(_ context.Context, req *provider.Request) ([]byte, error) {
		fmt.Printf("%s\n", req.Messages)
		return []byte(`{"choices":[{"finish_reason":"stop","message":{"content":"A good plan."}}]}`), nil
	}}

	prompt, err := client.GetPrompt(ctx, &resources.PromptRequest{Server: "notes", Name: "review"})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := client.Read(ctx, "notes", "note:plan")
	if err != nil {
		log.Fatal(err)
	}
	reply, err := loop.Run(ctx, append(dialect.Resource(session, plan.Contents), dialect.Prompt(session, prompt.Messages)...)...)
	fmt.Println(reply.Text, err)
	// Output:
	// [{"content":"[Resource note:plan]\nShip it.","role":"user"} {"content":"Review this.","role":"user"}]
	// A good plan. <nil>
}

// A turn stops where a call needs approval, and goes on once the person has answered.
func ExampleLoop_Resume() {
	ctx := context.Background()
	publish := mcpruntime.HostTool{Name: "publish", Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
		return mcpruntime.TextResult("Published."), nil
	})}
	askModel := func(_ context.Context, req *provider.Request) ([]byte, error) {
		if len(req.Messages) == 1 {
			return []byte(`{"stop_reason":"tool_use","content":[{"type":"tool_use","id":"c1","name":"publish","input":{}}]}`), nil
		}
		return []byte(`{"stop_reason":"end_turn","content":[{"type":"text","text":"It is out."}]}`), nil
	}
	manager, dialect := mcpruntime.NewManager(nil), provider.Anthropic(nil)
	defer manager.Close()
	session := must(manager.NewSession(ctx, &mcpruntime.SessionOptions{
		ID: "chat-1", Tools: []mcpruntime.HostTool{publish}, Dialect: dialect, Pauses: &mcpruntime.PauseOptions{Store: pause.NewMemoryStore()},
	}))

	loop := &provider.Loop{Session: session, Ask: askModel, CallOptions: &mcpruntime.CallOptions{Pause: true}}
	_, err := loop.Run(ctx, dialect.User("Publish it.")...)
	paused, ok := errors.AsType[*provider.PausedError](err)
	if !ok {
		log.Fatal(err)
	}
	fmt.Println(paused)

	// Later, in any process that has loop.Messages and the calls' ids:
	var calls []*mcpruntime.Resumption
	for _, call := range paused.Calls {
		answers := map[string]elicitation.Response{}
		for _, question := range call.Questions {
			answers[question.ID] = elicitation.Response{Action: elicitation.Accept}
		}
		calls = append(calls, &mcpruntime.Resumption{ID: call.ID, Answers: answers})
	}
	reply, err := loop.Resume(ctx, calls...)
	fmt.Println(reply.Text, err)
	// Output:
	// one of the model's calls is paused
	// It is out. <nil>
}

// An unattended run bounds its requests, and does not wait long for a slow server.
func ExampleLoop() {
	ctx := context.Background()
	askModel := func(context.Context, *provider.Request) ([]byte, error) { // This model never finishes.
		return []byte(`{"stop_reason":"tool_use","content":[{"type":"tool_use","id":"c1","name":"mcp__shop__list","input":{}}]}`), nil
	}
	manager, dialect := mcpruntime.NewManager(nil), provider.Anthropic(nil)
	defer manager.Close()
	session := must(manager.NewSession(ctx, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{shop("", tool("list", `{"type":"object"}`))}, Dialect: dialect}))

	loop := &provider.Loop{Session: session, Ask: askModel, MaxSteps: 3, MaxWait: 5 * time.Second, TurnID: "turn-1", Model: mcpruntime.Model{Name: "small"}}
	_, err := loop.Run(ctx, dialect.User("List them all.")...)
	fmt.Println(errors.Is(err, provider.ErrTooManySteps), len(loop.Messages))
	// Output: true 7
}
