package config_test

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// listen serves one tool on loopback, and returns the headers seen so far.
func (l *lab) listen() (url string, seen func() []http.Header) {
	s := mcp.NewServer(&mcp.Implementation{Name: "web", Version: "1"}, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "ping", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "pong"}}}, nil, nil
		})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &mcp.StreamableHTTPOptions{Stateless: true})
	var (
		mu      sync.Mutex
		headers []http.Header
	)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		headers = append(headers, r.Header.Clone())
		mu.Unlock()
		handler.ServeHTTP(w, r)
	}))
	l.Cleanup(web.Close)
	return web.URL, func() []http.Header {
		mu.Lock()
		defer mu.Unlock()
		return headers
	}
}

func (l *lab) start(c *config.Config) (*mcpruntime.Session, error) {
	m := mcpruntime.NewManager(nil)
	l.Cleanup(func() { m.Close() })
	return m.NewSession(l.Context(), &mcpruntime.SessionOptions{Servers: c.Servers})
}

func (l *lab) ping(s *mcpruntime.Session, server string) error {
	result, err := s.CallTool(l.Context(), &mcpruntime.Call{Server: server, Tool: "ping"})
	l.must(err)
	return result.Err
}

func TestCredentialsReachTheServer(t *testing.T) {
	needsUnix(t)
	l := newLab(t)
	l.vars["ODD"] = "$(touch injected)"
	url, seen := l.listen()
	content := `[mcp_servers.web]
url = "` + url + `"
bearer_token_env_var = "TOKEN"
http_headers = { X-Static = "s", X-Variable = "loses", X-Helper = "loses" }
env_http_headers = { X-Variable = "TOKEN", X-Unset = "UNSET" }
http_headers_helper = '''echo run >> runs; printf '{"X-Helper": "%s"}' "${ODD}"'''`
	c := l.load("config.toml", content)
	runs := filepath.Join(l.home, "runs")
	if _, err := os.Stat(runs); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal("loading ran the helper")
	}
	s, err := l.start(c)
	l.must(err)
	l.must(l.ping(s, "web"))
	l.must(l.ping(s, "web"))
	for _, h := range seen() {
		if h.Get("Authorization") != "Bearer "+token || h.Get("X-Static") != "s" || h.Get("X-Variable") != token ||
			h.Get("X-Helper") != l.vars["ODD"] || h["X-Unset"] != nil {
			t.Errorf("a request had %v", h)
		}
	}
	if got := l.read(runs); got != "run\n" || len(seen()) < 3 {
		t.Errorf("%d requests took these runs: %q", len(seen()), got)
	}

	identity := c.Servers[0].Identity
	if again := l.load("config.toml", content).Servers[0].Identity; again != identity || identity == "" {
		t.Errorf("the identity went from %q to %q", identity, again)
	}
	l.vars["ODD"] = "another user's"
	if l.load("config.toml", content).Servers[0].Identity == identity {
		t.Error("the identity ignores the helper's variables")
	}
}

func TestABrokenEntrySendsNothing(t *testing.T) {
	l := newLab(t)
	url, seen := l.listen()
	other, _ := l.listen()
	c := l.load("a.json", `{
		"unset": {"url": "`+url+`", "headers": {"Authorization": "Bearer ${NOT_SET}"}},
		"helper": {"url": "`+url+`", "http_headers_helper": "exit 1"},
		"shapeless": 5, "off": {"enabled": false}, "version": {"url": "`+url+`", "protocol_version": "1999-01-01"},
		"good": {"url": "`+other+`"}}`)
	s, err := l.start(c)
	l.must(err)
	l.must(l.ping(s, "good"))
	for server, want := range map[string]string{"unset": "NOT_SET", "helper": "header helper", "shapeless": "must be an object", "version": "version"} {
		if err := l.ping(s, server); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", server, err)
		}
	}
	if len(seen()) > 0 {
		t.Errorf("requests were sent: %v", seen())
	}

	_, err = l.start(l.load("a.json", `{"web": {"url": "`+url+`", "bearer_token_env_var": "EMPTY", "required": true}}`))
	if _, ok := errors.AsType[*mcpruntime.RequiredError](err); !ok || !strings.Contains(err.Error(), "EMPTY") {
		t.Errorf("got %v", err)
	}
}

func TestANullVariableIsUnset(t *testing.T) {
	stdio := newLab(t).load(".vscode/mcp.json", `{"servers": {"s": {"type": "stdio", "command": "x", "env": {"HOME": null, "K": "v"}}}}`).Servers[0].Stdio
	if !slices.Equal(stdio.Unset, []string{"HOME"}) || len(stdio.Env) != 1 {
		t.Errorf("got %+v, want HOME unset and K set", stdio)
	}
}
