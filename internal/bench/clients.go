package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os/exec"
	"sync/atomic"

	mcpgo "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// contender is one client, connected.
type contender struct {
	// call returns the whole text of a tool's result.
	call func(ctx context.Context, tool, arguments string) (string, error)
	// list asks the server for its tools, and counts them.
	list  func(ctx context.Context) (int, error)
	close func()
	// session is nil except for mcpmoor.
	session *mcpruntime.Session
}

// tunedHTTP gives the other clients the transport that mcpmoor uses.
func tunedHTTP() *http.Client { return &http.Client{Transport: client.NewHTTPTransport()} }

func (e *endpoint) declare(name string) mcpruntime.Server {
	if e.url != "" {
		return mcpruntime.Server{Name: name, HTTP: &mcpruntime.HTTP{URL: e.url}}
	}
	return mcpruntime.Server{Name: name, Stdio: &mcpruntime.Stdio{Command: e.command, Args: e.args}}
}

// dialMcpmoor uses the default policy, so every call is validated and checked
// for approval, and has a sink.
func dialMcpmoor(ctx context.Context, e *endpoint) (*contender, error) {
	var events atomic.Int64
	m := mcpruntime.NewManager(nil)
	server := e.declare("s")
	server.Required = true
	s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: []mcpruntime.Server{server},
		Sink:    mcpruntime.SinkFunc(func(mcpruntime.Event) { events.Add(1) }),
	})
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	names := map[string]string{"forecast": "mcp__s__forecast", "read": "mcp__s__read"}
	return &contender{
		call: func(ctx context.Context, tool, arguments string) (string, error) {
			res, err := s.CallTool(ctx, &mcpruntime.Call{Name: names[tool], Arguments: json.RawMessage(arguments)})
			if err != nil {
				return "", err
			}
			return firstText(res.Full), res.Err
		},
		list: func(ctx context.Context) (int, error) {
			if err := s.RefreshTools(ctx, "s"); err != nil {
				return 0, err
			}
			catalog, err := s.Catalog(ctx)
			if err != nil {
				return 0, err
			}
			return len(catalog.All()), nil
		},
		close:   func() { _ = m.Close() },
		session: s,
	}, nil
}

func firstText(blocks []mcp.Content) string {
	if len(blocks) > 0 {
		if t, ok := blocks[0].(*mcp.TextContent); ok {
			return t.Text
		}
	}
	return ""
}

func dialSDK(ctx context.Context, e *endpoint) (*contender, error) {
	var t mcp.Transport = &mcp.CommandTransport{Command: exec.Command(e.command, e.args...)}
	if e.url != "" {
		t = &mcp.StreamableClientTransport{Endpoint: e.url, HTTPClient: tunedHTTP()}
	}
	cs, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(ctx, t, nil)
	if err != nil {
		return nil, err
	}
	return &contender{
		call: func(ctx context.Context, tool, arguments string) (string, error) {
			res, err := cs.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
			if err != nil {
				return "", err
			}
			return firstText(res.Content), nil
		},
		list: func(ctx context.Context) (int, error) {
			res, err := cs.ListTools(ctx, nil)
			if err != nil {
				return 0, err
			}
			return len(res.Tools), nil
		},
		close: func() { _ = cs.Close() },
	}, nil
}

func dialMcpGo(ctx context.Context, e *endpoint) (c *contender, err error) {
	var cl *mcpgo.Client
	if e.url == "" {
		cl, err = mcpgo.NewStdioMCPClient(e.command, nil, e.args...)
	} else if cl, err = mcpgo.NewStreamableHttpClient(e.url, transport.WithHTTPBasicClient(tunedHTTP())); err == nil {
		err = cl.Start(ctx)
	}
	if err != nil {
		return nil, err
	}
	hello := mcpgotypes.InitializeRequest{Params: mcpgotypes.InitializeParams{ClientInfo: mcpgotypes.Implementation{Name: "bench", Version: "1"}}}
	if _, err := cl.Initialize(ctx, hello); err != nil {
		return nil, errors.Join(err, cl.Close())
	}
	return &contender{
		call: func(ctx context.Context, tool, arguments string) (string, error) {
			res, err := cl.CallTool(ctx, mcpgotypes.CallToolRequest{Params: mcpgotypes.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}})
			if err != nil || len(res.Content) == 0 {
				return "", err
			}
			text, _ := res.Content[0].(mcpgotypes.TextContent)
			return text.Text, nil
		},
		list: func(ctx context.Context) (int, error) {
			res, err := cl.ListTools(ctx, mcpgotypes.ListToolsRequest{})
			if err != nil {
				return 0, err
			}
			return len(res.Tools), nil
		},
		close: func() { _ = cl.Close() },
	}, nil
}
