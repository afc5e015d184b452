package provider_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// One step of an agent loop. The model's reply is given here as text.
func Example() {
	ctx := context.Background()
	servers := []mcpruntime.Server{shop("", tool("list", `{"type":"object","properties":{"page[size]":{"type":"integer"}}}`))}
	reply := []byte(`{"content":[{"type":"tool_use","id":"c1","name":"mcp__shop__list","input":{"page_size":5}}]}`)
	manager := mcpruntime.NewManager(nil)
	defer manager.Close()

	dialect := provider.Anthropic(nil)
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{Servers: servers, Dialect: dialect})
	if err != nil {
		log.Fatal(err)
	}
	catalog, err := session.Catalog(ctx)
	if err != nil {
		log.Fatal(err)
	}
	tools := dialect.Tools(catalog) // goes in the request

	calls, err := dialect.Calls(catalog, reply) // reply is the response's body
	if err != nil {
		log.Fatal(err)
	}
	var results []*mcpruntime.Result
	for _, call := range calls {
		result, err := session.CallTool(ctx, call)
		if err != nil {
			log.Fatal(err)
		}
		results = append(results, result)
	}
	messages := dialect.Results(catalog, results...) // follow the model's own message

	fmt.Printf("%s\n%s\n", tools[0], messages[0])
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
