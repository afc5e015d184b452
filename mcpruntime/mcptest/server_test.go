package mcptest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func greeter() *mcptest.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "greeter", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "greet", InputSchema: map[string]string{"type": "object"}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "hello"}}}, nil
		})
	return mcptest.NewServer(server)
}

func Example() {
	ctx := context.Background()
	m := mcpruntime.NewManager(nil)
	defer m.Close()

	var events mcptest.Recorder
	person := mcptest.NewReviewer(elicitation.Response{Action: elicitation.Accept})
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers:  []mcpruntime.Server{greeter().Declare("greeter")},
		Prompter: person,
		Sink:     &events,
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__greeter__greet"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(res.Text())
	}
	s.Close()
	fmt.Println(len(person.Asked()), "questions,", len(events.Events(mcpruntime.EventCallEnd)), "calls")
	// Output:
	// hello
	// the call needs approval, and there is nobody to ask
	// 2 questions, 2 calls
}

func TestServerIsDroppedRefusedAndRedialled(t *testing.T) {
	ctx, server := t.Context(), greeter()
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	var events mcptest.Recorder
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server.Declare("s")}, Sink: &events})
	if err != nil {
		t.Fatal(err)
	}
	if err := s.WaitForServer(ctx, "s"); err != nil {
		t.Fatal(err)
	}

	down := errors.New("down for repairs")
	server.Refuse(down)
	server.Drop()
	if _, err := events.Wait(ctx, mcpruntime.EventServerState, func(e mcpruntime.Event) bool { return e.Status.State == mcpruntime.StateFailed }); err != nil {
		t.Fatal(err)
	}
	if err := s.WaitForServer(ctx, "s"); !errors.Is(err, down) {
		t.Fatalf("while refusing: got %v, want %v", err, down)
	}
	server.Refuse(nil)
	before := server.Dials()
	if err := s.Reconnect(ctx, "s"); err != nil || server.Dials() != before+1 {
		t.Fatalf("Reconnect: %v, with %d dials; want one", err, server.Dials()-before)
	}
}
