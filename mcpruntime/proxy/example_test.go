package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/proxy"
	"github.com/mcpmoor/mcpmoor/oauth"
)

func Example() {
	clock := mcp.NewServer(&mcp.Implementation{Name: "clock"}, nil)
	mcp.AddTool(clock, &mcp.Tool{Name: "now"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
		return nil, struct{}{}, nil
	})
	servers := []mcpruntime.Server{mcptest.NewServer(clock).Declare("clock")}

	manager := mcpruntime.NewManager(nil)
	defer manager.Close()
	p, err := proxy.New(manager, &proxy.Options{
		Session: func(context.Context, *proxy.Caller) (*mcpruntime.SessionOptions, error) {
			return &mcpruntime.SessionOptions{Servers: servers}, nil
		},
	})
	if err != nil {
		panic(err)
	}
	defer p.Close()

	site := httptest.NewServer(p)
	defer site.Close()
	ctx := context.Background()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "any"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: site.URL}, nil)
	if err != nil {
		panic(err)
	}
	defer session.Close()
	for tool, err := range session.Tools(ctx, nil) {
		fmt.Println(tool.Name, err)
	}
	// Output: clock__now <nil>
}

func ExampleProxy_ServeStdio() {
	var p *proxy.Proxy // from proxy.New
	if err := p.ServeStdio(context.Background(), os.Stdin, os.Stdout); err != nil {
		log.Print(err)
	}
}

// Each caller is a tenant, and is given a link when a server needs its login.
func ExampleOptions_verify() {
	var (
		manager   *mcpruntime.Manager
		verify    auth.TokenVerifier // checks a token, and names its user
		serversOf func(user string) []mcpruntime.Server
	)
	p, err := proxy.New(manager, &proxy.Options{
		Verify: verify,
		Hosts:  []string{"mcp.example.com"},
		Session: func(_ context.Context, caller *proxy.Caller) (*mcpruntime.SessionOptions, error) {
			return &mcpruntime.SessionOptions{Servers: serversOf(caller.ID)}, nil
		},
		Advise: func(ctx context.Context, r *proxy.Refusal) string {
			if !errors.Is(r.Err, mcpruntime.ErrLoginRequired) {
				return ""
			}
			link, err := r.Session.BeginLogin(ctx, r.Server, &oauth.LoginOptions{RedirectURL: "https://mcp.example.com/callback"})
			if err != nil {
				return ""
			}
			return "Log in at " + link
		},
	})
	if err != nil {
		panic(err)
	}
	http.Handle("/mcp", p)
}
