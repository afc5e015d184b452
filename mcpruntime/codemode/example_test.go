package codemode_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// ledger is a server whose one tool has a large result.
func ledger() mcpruntime.Server {
	type rows struct {
		Cents []int `json:"cents"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "ledger"}, nil)
	tool := &mcp.Tool{Name: "rows", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	mcp.AddTool(server, tool, func(context.Context, *mcp.CallToolRequest, struct{}) (_ *mcp.CallToolResult, out rows, _ error) {
		for i := range 5000 {
			out.Cents = append(out.Cents, i)
		}
		return nil, out, nil
	})
	return mcptest.NewServer(server).Declare("ledger")
}

func Example() {
	ctx, servers := context.Background(), []mcpruntime.Server{ledger()}
	manager := mcpruntime.NewManager(nil)
	defer manager.Close()

	runner := codemode.NewRunner(nil) // one for the process
	defer runner.Close()
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: servers,
		Tools:   []mcpruntime.HostTool{runner.Tool(&codemode.ToolOptions{Exclusive: true})},
	})
	if err != nil {
		log.Fatal(err)
	}

	// This is the call that a model would make.
	result, err := session.CallTool(ctx, &mcpruntime.Call{
		Name:      codemode.ToolName,
		Arguments: json.RawMessage(`{"code": "const {cents} = await tools.ledger.rows(); return cents.reduce((a, b) => a + b)"}`),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output: 12497500
}
