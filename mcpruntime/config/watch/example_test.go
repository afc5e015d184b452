package watch_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config/watch"
)

func Example() {
	dir, err := os.MkdirTemp("", "watch")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	manager := mcpruntime.NewManager(nil)
	defer manager.Close()
	path := filepath.Join(dir, "mcp.json")
	confirm := func(question string) (bool, error) {
		fmt.Println(question, "No.")
		return false, nil
	}
	show := func(r *watch.Reload) {
		fmt.Println(r.Changes[0].Name, r.Changes[0].Kind, "declined:", r.Changes[0].Declined)
		stop()
	}

	var session *mcpruntime.Session
	w, err := watch.Load(ctx, &watch.Options{
		Config: &config.Options{Env: config.OSEnvironment()},
		Layers: config.Layers{Files: []config.File{{Path: path, Optional: true}}},
		Consent: func(_ context.Context, c *watch.Change) (bool, error) {
			return confirm("Start " + c.Target() + "?")
		},
		OnReload:      show,
		SetHostGuards: func(guards []mcpruntime.Guard) error { return session.SetGuards(guards) },
	})
	if err != nil {
		log.Fatal(err)
	}
	session, err = manager.NewSession(ctx, &mcpruntime.SessionOptions{Servers: w.Config().Servers, Guards: w.Config().HostGuards})
	if err != nil {
		log.Fatal(err)
	}
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx, session) }()

	if err := config.Add(ctx, path, config.Entry{Name: "notes", Command: "notes-server", Args: []string{"--all"}}); err != nil {
		log.Fatal(err)
	}
	if err := <-done; err != nil {
		log.Fatal(err)
	}
	// Output:
	// Start notes-server --all? No.
	// notes added declined: true
}

// A host adds a server of its own to each reading, and gives slow writers longer.
func ExampleLoad() {
	builtIn := config.Contributor{ID: "my-agent", Contribute: func(context.Context) (config.Contribution, error) {
		return config.Contribution{Set: []mcpruntime.Server{{Name: "docs", HTTP: &mcpruntime.HTTP{URL: "https://docs.example.com/mcp"}}}}, nil
	}}
	w, err := watch.Load(context.Background(), &watch.Options{
		Layers:       config.Layers{Files: []config.File{{Path: "mcp.json", Optional: true}}},
		Contributors: []config.Contributor{builtIn},
		Settle:       time.Second,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(w.Config().Servers[0].Name)
	// Output: docs
}
