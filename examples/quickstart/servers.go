package main

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// serve runs one of two ordinary go-sdk servers on standard input and output.
func serve(name string) error {
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
	switch name {
	case "math":
		addMathTools(server)
	case "notes":
		addNoteTools(server)
	default:
		return fmt.Errorf("unknown server %q; run the quickstart without arguments", name)
	}
	return server.Run(context.Background(), &mcp.StdioTransport{})
}

func addMathTools(server *mcp.Server) {
	type operands struct {
		A float64 `json:"a"`
		B float64 `json:"b"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "add", Description: "Adds two numbers.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, _ *mcp.CallToolRequest, in operands) (*mcp.CallToolResult, any, error) {
			return text(fmt.Sprint(in.A + in.B)), nil, nil
		})
}

func addNoteTools(server *mcp.Server) {
	type note struct {
		Text string `json:"text"`
	}
	var mu sync.Mutex
	var notes []string
	mcp.AddTool(server, &mcp.Tool{Name: "save", Description: "Saves a note."},
		func(_ context.Context, _ *mcp.CallToolRequest, in note) (*mcp.CallToolResult, any, error) {
			mu.Lock()
			defer mu.Unlock()
			notes = append(notes, in.Text)
			return text(fmt.Sprintf("Saved as note %d.", len(notes))), nil, nil
		})
	mcp.AddTool(server, &mcp.Tool{Name: "list", Description: "Lists the notes.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			mu.Lock()
			defer mu.Unlock()
			return text(strings.Join(notes, "\n")), nil, nil
		})
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}
