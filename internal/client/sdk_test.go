package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

const regionSchema = `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`

func sdkServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "2"}, nil)
	s.AddTool(&mcp.Tool{Name: "where", InputSchema: json.RawMessage(regionSchema)},
		func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1})
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(req.Params.Arguments)}}}, err
		})
	return s
}

func otherServers() map[string]*ts.Server {
	return map[string]*ts.Server{
		"sdk": {OnStart: func(*ts.Server) {
			_ = sdkServer().Run(context.Background(), &mcp.StdioTransport{})
			os.Exit(0)
		}},
		"fast": {OnStart: serveFast},
	}
}

func serve(t testing.TB, handler http.Handler) string {
	listener := httptest.NewServer(handler)
	t.Cleanup(listener.Close)
	return listener.URL
}

func inMemory(s *mcp.Server, sessions chan<- *mcp.ServerSession) func(context.Context) (mcp.Transport, error) {
	return func(ctx context.Context) (mcp.Transport, error) {
		ours, theirs := mcp.NewInMemoryTransports()
		session, err := s.Connect(ctx, theirs, nil)
		if sessions != nil {
			sessions <- session
		}
		return ours, err
	}
}

func TestAgainstSDKServers(t *testing.T) {
	t.Parallel()
	streamable := func(t *testing.T, s *mcp.Server, opts *mcp.StreamableHTTPOptions) string {
		return serve(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, opts))
	}
	oldSSE := func(t *testing.T, s *mcp.Server) string {
		return serve(t, mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return s }, nil))
	}
	given := func(transport mcp.Transport) *Config {
		return &Config{Transport: func(context.Context) (mcp.Transport, error) { return transport, nil }}
	}
	all := mcp.SupportedProtocolVersions()
	legacy := slices.DeleteFunc(slices.Clone(all), isModern)
	for _, tc := range []struct {
		name     string
		versions []string // newest first
		config   func(*testing.T, *mcp.Server) *Config
	}{
		{"stdio", all, func(t *testing.T, _ *mcp.Server) *Config { return &Config{Launch: ts.NewChild(t, "sdk").Launch} }},
		{"memory", all, func(_ *testing.T, s *mcp.Server) *Config { return &Config{Transport: inMemory(s, nil)} }},
		{"stateless", all, func(t *testing.T, s *mcp.Server) *Config {
			return &Config{URL: streamable(t, s, &mcp.StreamableHTTPOptions{Stateless: true})}
		}},
		{"sessions", legacy, func(t *testing.T, s *mcp.Server) *Config {
			return &Config{URL: streamable(t, s, &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)})}
		}},
		{"old sse", legacy, func(t *testing.T, s *mcp.Server) *Config { return &Config{URL: oldSSE(t, s)} }},
		{"given streamable", legacy, func(t *testing.T, s *mcp.Server) *Config {
			return given(&mcp.StreamableClientTransport{Endpoint: streamable(t, s, nil), HTTPClient: &http.Client{}})
		}},
		{"given sse", legacy, func(t *testing.T, s *mcp.Server) *Config {
			return given(&mcp.SSEClientTransport{Endpoint: oldSSE(t, s)})
		}},
	} {
		for _, pin := range append([]string{""}, tc.versions...) {
			t.Run(tc.name+" "+pin, func(t *testing.T) {
				cfg := tc.config(t, sdkServer())
				cfg.Pin, cfg.LogLevel = pin, "info"
				c := dial(t, cfg)
				if info := c.Info(); info.Server.Name != "sdk" || pin != "" && info.ProtocolVersion != pin ||
					pin == "" && info.ProtocolVersion < tc.versions[0] {
					t.Errorf("Info = %+v", info)
				}
				callWhere(t, c)
			})
		}
	}
}

func callWhere(t *testing.T, c *Client) {
	t.Helper()
	const arguments = `{"region":" 世界"}`
	headers, err := ParseParamHeaders([]byte(regionSchema))
	if err != nil {
		t.Fatal(err)
	}
	reports := 0
	req := tool("where", arguments)
	req.Header, req.Progress = headers.Header([]byte(arguments)), func(Progress) { reports++ }
	if got, err := c.Call(within(t, testTimeout), req); err != nil || !strings.Contains(string(got), "世界") || reports != 1 {
		t.Errorf("got %s, %v, after %d reports", got, err, reports)
	}
	_, err = c.Call(within(t, testTimeout), tool("missing", "{}"))
	if rpc, ok := errors.AsType[*jsonrpc.Error](err); !ok || rpc.Code != jsonrpc.CodeInvalidParams {
		t.Errorf("a missing tool gave %v", err)
	}
}

func TestListenToAnSDKServer(t *testing.T) {
	t.Parallel()
	s, methods := sdkServer(), make(chan string, 4)
	url := serve(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &mcp.StreamableHTTPOptions{Stateless: true}))
	c := dial(t, &Config{URL: url, OnNotification: func(method string, _ json.RawMessage) { methods <- method }})
	acknowledged := make(chan struct{})
	go func() {
		_ = c.Listen(t.Context(), []byte(`{"toolsListChanged":true}`), func(json.RawMessage) { close(acknowledged) })
	}()
	receive(t, acknowledged)
	receive(t, methods)
	s.RemoveTools("where")
	if got := receive(t, methods); got != "notifications/tools/list_changed" {
		t.Errorf("got %s", got)
	}
}

func TestCustomTransportThatIsDropped(t *testing.T) {
	t.Parallel()
	sessions := make(chan *mcp.ServerSession, 1)
	c := dial(t, &Config{Transport: inMemory(sdkServer(), sessions), MaxMessageBytes: 1000})
	req := tool("where", `{"region":"`+strings.Repeat("x", 1000)+`"}`)
	req.Progress = func(Progress) {}
	_, err := c.Call(within(t, testTimeout), req)
	wantError(t, err, KindTooLarge, true, "1000 bytes")
	callWhere(t, c)

	_ = receive(t, sessions).Close()
	receive(t, c.Done())
	_, err = act(t, c)
	wantError(t, err, KindUnreachable, false, "ended")
}
