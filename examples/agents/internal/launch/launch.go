// Package launch is the command line that the three agents share.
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
)

// Agent answers a prompt with a model and a Session's tools.
type Agent func(ctx context.Context, session *mcpruntime.Session, model, prompt string) (string, error)

// Main runs an agent as a program.
func Main(dialect mcpruntime.Dialect, defaultModel string, agent Agent) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	answer, err := Run(ctx, os.Args[1:], dialect, defaultModel, agent)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(answer)
}

// Run gives an agent the servers and the prompt that args name.
func Run(ctx context.Context, args []string, dialect mcpruntime.Dialect, defaultModel string, agent Agent) (string, error) {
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
	loaded, err := config.Load(nil, *file)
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
	return agent(ctx, session, *model, flags.Arg(0))
}

// CallAll runs a model's calls in order. A tool's failure is a result, for the
// model to hear; an error means that the turn is over.
func CallAll(ctx context.Context, session *mcpruntime.Session, calls []*mcpruntime.Call) ([]*mcpruntime.Result, error) {
	results := make([]*mcpruntime.Result, len(calls))
	for i, call := range calls {
		var err error
		if results[i], err = session.CallTool(ctx, call); err != nil {
			return nil, err
		}
	}
	return results, nil
}
