// Package launch is the command line that the three one-prompt agents share.
package launch

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// Ask sends one request to a model, and returns the body of its reply.
type Ask func(ctx context.Context, model string, request *provider.Request) ([]byte, error)

// Main runs an agent as a program.
func Main(dialect *provider.Dialect, defaultModel string, ask Ask) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	answer, err := Run(ctx, os.Args[1:], dialect, defaultModel, ask)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(answer)
}

// Run answers the prompt that args give, with the servers that they name.
func Run(ctx context.Context, args []string, dialect *provider.Dialect, defaultModel string, ask Ask) (string, error) {
	flags := flag.NewFlagSet("agent", flag.ContinueOnError)
	file := flags.String("config", "mcp.json", "the `file` that lists the MCP servers")
	model := flags.String("model", defaultModel, "the model's `name`")
	yes := flags.Bool("yes", false, "run the tools that need approval, instead of refusing them")
	if err := flags.Parse(args); err != nil {
		return "", err
	}
	if flags.NArg() != 1 {
		return "", errors.New("give the prompt as one argument, after any flags")
	}
	loaded, err := config.Load(&config.Options{Env: config.OSEnvironment()}, *file)
	if err != nil {
		return "", err
	}
	for i := range loaded.Servers {
		loaded.Servers[i].Required = true // there is one prompt, so wait for every server
	}

	manager := mcpruntime.NewManager(nil)
	defer manager.Close()
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: loaded.Servers,
		Dialect: dialect,
		Policy:  mcpruntime.Policy{FullAccess: *yes},
	})
	if err != nil {
		return "", err
	}
	loop := &provider.Loop{Session: session, Ask: func(ctx context.Context, request *provider.Request) ([]byte, error) {
		return ask(ctx, *model, request)
	}}
	reply, err := loop.Run(ctx, dialect.User(flags.Arg(0))...)
	if err != nil {
		return "", err
	}
	return reply.Text, nil
}
