package mcpruntime_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func ExampleServer() {
	servers := []mcpruntime.Server{
		{
			Name:       "files",
			Stdio:      &mcpruntime.Stdio{Command: "npx", Args: []string{"-y", "@modelcontextprotocol/server-filesystem", "."}},
			Required:   true,
			BlockTools: []string{"move_file"},
		},
		{
			Name:        "tickets",
			HTTP:        &mcpruntime.HTTP{URL: "https://tickets.example/mcp"},
			Sharing:     mcpruntime.PerTenant,
			CallTimeout: time.Minute,
		},
	}
	for _, server := range servers {
		fmt.Println(server.Name, server.Validate())
	}
	// Output:
	// files <nil>
	// tickets <nil>
}

func ExampleSession_SetServers() {
	ctx := context.Background()
	notes := mcptest.NewServer(mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil))
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	s, err := m.NewSession(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}

	if err := s.SetServers([]mcpruntime.Server{notes.Declare("notes"), {Name: "mail", Disabled: true}}); err != nil {
		log.Fatal(err)
	}
	if err := s.WaitForServer(ctx, "notes"); err != nil {
		log.Fatal(err)
	}
	for _, status := range s.Status() {
		fmt.Println(status.Name, status.State)
	}
	// Output:
	// mail disabled
	// notes connected
}

func ExampleLimits() {
	m := mcpruntime.NewManager(&mcpruntime.ManagerOptions{
		Limits: mcpruntime.Limits{MessageBytes: 4 << 20, Tools: 500, TenantConnections: 8},
	})
	defer m.Close()
	fmt.Println(m.Stats().Connections)
	// Output: 0
}

func ExampleSession_BeginClose() {
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	s, err := m.NewSession(context.Background(), &mcpruntime.SessionOptions{
		Sink: mcpruntime.SinkFunc(func(e mcpruntime.Event) { fmt.Println(e.Kind) }),
	})
	if err != nil {
		log.Fatal(err)
	}

	closed := s.BeginClose() // Safe from any goroutine, even one that a callback waits for.
	<-closed                 // Only here, outside the Session's callbacks.
	// Output: startup_done
}
