// Command conformance is the client that the official MCP conformance suite
// runs: see .ci/conformance. It is a host like any other, on the public API and
// its defaults. A scenario decides only what to call, and with which credentials.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

const serverName = "suite"

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: MCP_CONFORMANCE_SCENARIO=NAME conformance URL")
		os.Exit(2)
	}
	sc := &scenario{name: os.Getenv("MCP_CONFORMANCE_SCENARIO")}
	var err error
	if given := os.Getenv("MCP_CONFORMANCE_CONTEXT"); given != "" {
		err = json.Unmarshal([]byte(given), sc)
	}
	if err == nil {
		err = run(sc, os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func run(sc *scenario, url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))

	options := &oauth.Options{
		Logger:    logger,
		AutoLogin: func(oauth.Target) *oauth.LoginOptions { return &oauth.LoginOptions{Open: browse} },
	}
	config, err := sc.credentials(options)
	if err != nil {
		return err
	}
	logins := oauth.NewClient(options)
	defer logins.Close()
	manager := mcpruntime.NewManager(&mcpruntime.ManagerOptions{OAuth: logins, Logger: logger})
	defer manager.Close()
	session, err := manager.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers:  []mcpruntime.Server{{Name: serverName, HTTP: &mcpruntime.HTTP{URL: url, OAuth: config}}},
		Prompter: elicitation.ReviewerFunc(agree),
	})
	if err != nil {
		return err
	}
	if err := session.WaitForServer(ctx, serverName); err != nil {
		return err
	}
	return errors.Join(sc.act(ctx, session), session.Close())
}

// browse stands in for a browser. The suite's issuers redirect back at once.
func browse(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// agree stands in for a person who approves everything and fills in nothing.
func agree(context.Context, *elicitation.Request) (elicitation.Response, error) {
	return elicitation.Response{Action: elicitation.Accept}, nil
}
