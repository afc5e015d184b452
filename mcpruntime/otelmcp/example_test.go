package otelmcp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/otelmcp"
)

func Example() {
	ctx := context.Background()
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	clock := mcp.NewServer(&mcp.Implementation{Name: "clock"}, nil)
	mcp.AddTool(clock, &mcp.Tool{Name: "now", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "noon"}}}, nil, nil
		})
	servers := []mcpruntime.Server{mcptest.NewServer(clock).Declare("clock")}

	telemetry, err := otelmcp.New(&otelmcp.Options{TracerProvider: tracers})
	if err != nil {
		log.Fatal(err)
	}
	manager := mcpruntime.NewManager(telemetry.Manager(nil))
	defer manager.Close()
	session, err := manager.NewSession(ctx, telemetry.Session(&mcpruntime.SessionOptions{Servers: servers}))
	if err != nil {
		log.Fatal(err)
	}

	if _, err := session.CallTool(ctx, &mcpruntime.Call{Name: "mcp__clock__now"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(spans.Ended()[0].Name())
	// Output: tools/call now
}
