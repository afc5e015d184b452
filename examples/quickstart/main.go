// Quickstart builds one catalog from two MCP servers, each a child process, and
// calls their tools as a model would. It needs only Go: the servers are this
// same program, started with an argument.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func main() {
	var err error
	if len(os.Args) > 1 {
		err = serve(os.Args[1])
	} else {
		err = run(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}

	manager := mcpruntime.NewManager(nil)
	defer manager.Close()
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: []mcpruntime.Server{
			{Name: "math", Stdio: &mcpruntime.Stdio{Command: self, Args: []string{"math"}}},
			{Name: "notes", Stdio: &mcpruntime.Stdio{Command: self, Args: []string{"notes"}}},
		},
		Prompter: elicitation.ReviewerFunc(approve),
	})
	if err != nil {
		return err
	}

	catalog, err := session.Catalog(ctx)
	if err != nil {
		return err
	}
	for _, problem := range catalog.Problems() {
		log.Print(problem.Err)
	}
	fmt.Println("Catalog:")
	for _, tool := range catalog.Tools() {
		fmt.Printf("  %-18s %s\n", tool.Name, tool.Description)
	}

	// A model would choose these. Its mistakes come back as results that it can read.
	for _, call := range []*mcpruntime.Call{
		{Name: "mcp__math__add", Arguments: json.RawMessage(`{"a":19,"b":23}`)},
		{Name: "mcp__math__add", Arguments: json.RawMessage(`{"a":"nineteen","b":23}`)},
		{Name: "mcp__notes__save", Arguments: json.RawMessage(`{"text":"The answer is 42."}`)},
		{Name: "mcp__notes__list"},
	} {
		fmt.Printf("\n%s(%s)\n", call.Name, call.Arguments)
		result, err := session.CallTool(ctx, call)
		if err != nil {
			return err
		}
		fmt.Println("  ->", result.Text())
	}
	return nil
}

// approve stands in for the person. A real host asks them, for example with
// package elicitation/terminal.
func approve(_ context.Context, req *elicitation.Request) (elicitation.Response, error) {
	if req.Kind != elicitation.KindApproval {
		return elicitation.Response{Action: elicitation.Decline}, nil
	}
	fmt.Println("  ?", req.Message, "Yes.")
	return elicitation.Response{Action: elicitation.Accept}, nil
}
