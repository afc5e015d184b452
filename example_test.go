package mcpmoor_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/elicitation/terminal"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/resources"
)

// A terminal agent's host: the user's servers, lasting logins and approvals, and
// the loop around a model.
func Example() {
	ctx := context.Background()
	configDir, err := os.UserConfigDir()
	if err != nil {
		log.Fatal(err)
	}
	home := filepath.Join(configDir, "my-agent")

	cfg, err := config.Load(&config.Options{Env: config.OSEnvironment()}, "mcp.json")
	if err != nil {
		log.Fatal(err)
	}
	for _, problem := range cfg.Problems {
		log.Print(problem)
	}

	logins := oauth.NewClient(&oauth.Options{ClientName: "my-agent", Store: oauth.NewFileStore(filepath.Join(home, "tokens"))})
	defer logins.Close()
	manager := mcpruntime.NewManager(&mcpruntime.ManagerOptions{
		ClientName: "my-agent",
		Cache:      cache.NewDir(filepath.Join(home, "cache"), nil),
		OAuth:      logins,
	})
	defer manager.Close()

	dialect, prompter := provider.Anthropic(nil), terminal.New(os.Stdin, os.Stderr)
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers:   cfg.Servers,
		Tools:     resources.Tools(nil),
		Guards:    cfg.HostGuards, // The files' rules, for those tools too.
		Dialect:   dialect,
		Prompter:  prompter,
		Approvals: mcpruntime.NewDirApprovalStore(filepath.Join(home, "approvals")),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	loop := &provider.Loop{Session: session, Ask: askModel}
	for {
		line, err := prompter.ReadLine(ctx, "> ")
		if err != nil {
			return
		}
		if strings.TrimSpace(line) == "" {
			continue
		}
		turn, stop := signal.NotifyContext(ctx, os.Interrupt) // Ctrl-C ends only the turn.
		reply, err := loop.Run(turn, dialect.User(line)...)
		stop()
		if err != nil {
			log.Print(err) // Every call has its result, so the conversation can go on.
			continue
		}
		fmt.Println(terminal.Escape(reply.Text))
		if reply.Incomplete != "" {
			log.Printf("the answer was cut off: %q", reply.Incomplete)
		}
	}
}

// askModel stands for the request to the provider. It returns the body of the reply.
func askModel(_ context.Context, req *provider.Request) ([]byte, error) {
	return fmt.Appendf(nil, `{"stop_reason":"end_turn","content":[{"type":"text","text":"I have %d tools."}]}`, len(req.Tools)), nil
}
