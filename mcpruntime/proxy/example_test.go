package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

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

func ExampleProxy_ServeHTTP() {
	var p *proxy.Proxy // from proxy.New
	err := http.ListenAndServe("127.0.0.1:8080", p)
	log.Print(err)
}

func ExampleProxy_ServeStdio() {
	var p *proxy.Proxy // from proxy.New
	err := p.ServeStdio(context.Background(), os.Stdin, os.Stdout)
	log.Print(err)
}

// Each caller is a tenant, and is given a link when a server needs its login.
func ExampleOptions_verify() {
	var (
		manager   *mcpruntime.Manager
		lookUp    func(token string) (user string, expires time.Time, ok bool)
		serversOf func(user string) []mcpruntime.Server
	)
	verify := func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		user, expires, ok := lookUp(token)
		if !ok {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{UserID: user, Expiration: expires}, nil
	}
	p, err := proxy.New(manager, &proxy.Options{
		Name:   "example",
		Verify: verify,
		VerifyOptions: &auth.RequireBearerTokenOptions{
			ResourceMetadataURL: "https://mcp.example.com/.well-known/oauth-protected-resource",
		},
		Hosts:                []string{"mcp.example.com"},
		MaxSessions:          500,
		MaxSessionsPerCaller: 8,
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
