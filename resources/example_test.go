package resources_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/resources"
)

func notesServer() mcpruntime.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	server.AddResource(&mcp.Resource{Name: "plan", URI: "notes:plan"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "notes:plan", Text: "Ship on Friday."}}}, nil
	})
	return mcptest.NewServer(server).Declare("notes")
}

func ExampleTools() {
	ctx, m, servers := context.Background(), mcpruntime.NewManager(nil), []mcpruntime.Server{notesServer()}
	defer m.Close()

	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: servers, Tools: resources.Tools(nil)})
	if err != nil {
		log.Fatal(err)
	}
	res, err := s.CallTool(ctx, &mcpruntime.Call{Name: resources.ListToolName})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	// Output: {"resources":[{"server":"notes","name":"plan","uri":"notes:plan"}]}
}

func ExampleClient() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{notesServer()}})
	if err != nil {
		log.Fatal(err)
	}

	client := resources.NewClient(s, nil)
	listing, err := client.Resources(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, problem := range listing.Problems {
		log.Print(problem.Err)
	}
	for _, item := range listing.Items {
		read, err := client.Read(ctx, item.Server, item.URI)
		if err != nil {
			log.Fatal(err)
		}
		for _, part := range read.Contents {
			fmt.Println(item.Server, item.URI, part.Text)
		}
	}
	// Output: notes notes:plan Ship on Friday.
}

// A status page starts no server.
func ExampleClient_Snapshot() {
	ctx, m, notes := context.Background(), mcpruntime.NewManager(nil), notesServer()
	defer m.Close()
	notes.Lazy = true
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{notes}})
	if err != nil {
		log.Fatal(err)
	}

	snapshots, err := resources.NewClient(s, nil).Snapshot(ctx, resources.DetailKnown)
	if err != nil {
		log.Fatal(err)
	}
	for _, server := range snapshots {
		fmt.Println(server.Status.Name, server.Status.State, len(server.Tools)+len(server.Hidden), "tools")
	}
	// Output: notes not_started 0 tools
}
