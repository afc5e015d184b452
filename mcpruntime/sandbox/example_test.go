package sandbox_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/sandbox"
)

func Example() {
	manager := mcpruntime.NewManager(&mcpruntime.ManagerOptions{Sandbox: sandbox.Launcher(nil)})
	defer manager.Close()

	server := mcpruntime.Server{Name: "files", Lazy: true, Stdio: &mcpruntime.Stdio{
		Command: "npx", Args: []string{"-y", "@modelcontextprotocol/server-filesystem", "."},
		Sandbox: &mcpruntime.SandboxPolicy{AllowWrite: []string{"out"}, DenyRead: []string{".env"}},
	}}
	session, err := manager.NewSession(context.Background(), &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server}})
	if err != nil {
		log.Fatal(err)
	}
	for _, status := range session.Status() {
		fmt.Println(status.Name, "confined:", status.Confined, "refused:", status.RefusedConnections)
	}
	// Output: files confined: true refused: []
}
