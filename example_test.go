package mcpmoor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"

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

	dialect := provider.Anthropic(nil)
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers:   cfg.Servers,
		Tools:     resources.Tools(nil),
		Dialect:   dialect,
		Prompter:  terminal.New(os.Stdin, os.Stderr),
		Approvals: mcpruntime.NewDirApprovalStore(filepath.Join(home, "approvals")),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	if err := converse(ctx, session, dialect); err != nil {
		log.Print(err)
	}
}

func converse(ctx context.Context, session *mcpruntime.Session, dialect *provider.Dialect) error {
	messages := []json.RawMessage{json.RawMessage(`{"role":"user","content":"What is in this directory?"}`)}
	for {
		catalog, err := session.Catalog(ctx)
		if err != nil {
			return err
		}
		reply, message := askModel(dialect.Tools(catalog), messages)
		messages = append(messages, message) // The results must follow the model's own message.
		calls, err := dialect.Calls(catalog, reply)
		if err != nil || len(calls) == 0 {
			return err
		}
		var results []*mcpruntime.Result
		for _, call := range calls {
			result, err := session.CallTool(ctx, call)
			if err != nil {
				return err // The turn is over. A failed call is a Result, for the model to read.
			}
			results = append(results, result)
		}
		messages = append(messages, dialect.Results(catalog, results...)...)
	}
}

// askModel stands for the request to the provider. It returns the body of the
// reply, and the model's message in it.
func askModel(tools, messages []json.RawMessage) (reply []byte, message json.RawMessage) {
	fmt.Println(len(tools), "tools,", len(messages), "messages")
	message = json.RawMessage(`{"role":"assistant","content":[{"type":"text","text":"Nothing."}]}`)
	return message, message
}
