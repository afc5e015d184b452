// Command conversation serves a small agent to MCP clients.
//
// Over stdio:
//
//	go run ./examples/conversation
//
// Over HTTP, where each bearer token stands for one caller:
//
//	AGENT_TOKENS=ada=s3cret,bob=hunter2 go run ./examples/conversation -http 127.0.0.1:8080
//
// With -store DIR, conversations survive a restart.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
)

func main() {
	address := flag.String("http", "", "serve HTTP on this address, in place of stdio")
	dir := flag.String("store", "", "keep conversations in this `directory`, in place of memory")
	flag.Parse()
	if err := run(*address, *dir); err != nil {
		fmt.Fprintln(os.Stderr, "conversation:", err)
		os.Exit(1)
	}
}

func run(address, dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	store := conversation.NewMemoryStore()
	if dir != "" {
		store = conversation.NewDirStore(dir)
	}
	conversations, err := conversation.NewServer(conversation.AgentFunc(tally), &conversation.Options{
		Defaults: conversation.Settings{Model: "tally", Sandbox: conversation.SandboxWorkspaceWrite},
		Store:    store,
		Logger:   slog.Default(),
	})
	if err != nil {
		return err
	}
	defer conversations.Close()
	server := mcp.NewServer(&mcp.Implementation{Name: "tally", Version: "1.0.0"}, nil)
	conversations.Register(server)

	// A transport waits for its open calls, and streams stay open until this.
	context.AfterFunc(ctx, func() { conversations.Close() })
	if address != "" {
		return serveHTTP(ctx, server, address, os.Getenv("AGENT_TOKENS"))
	}
	if err := server.Run(ctx, &mcp.StdioTransport{}); ctx.Err() == nil {
		return err
	}
	return nil
}
