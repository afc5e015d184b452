package oauth_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// A Session logs in through its Manager's Client.
func Example_session() {
	ctx := context.Background()
	dir, err := os.UserConfigDir()
	if err != nil {
		log.Fatal(err)
	}
	dir = filepath.Join(dir, "myagent", "tokens")

	logins := oauth.NewClient(&oauth.Options{Store: oauth.NewFileStore(dir), ClientName: "My Agent"})
	defer logins.Close()
	manager := mcpruntime.NewManager(&mcpruntime.ManagerOptions{OAuth: logins})
	defer manager.Close()
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: []mcpruntime.Server{{Name: "docs", HTTP: &mcpruntime.HTTP{URL: "https://mcp.example.com/mcp"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	err = session.Login(ctx, "docs", &oauth.LoginOptions{
		Open: func(_ context.Context, url string) error {
			fmt.Println("Log in at", url)
			return nil
		},
	})
	if err != nil {
		log.Print(err)
	}
}
