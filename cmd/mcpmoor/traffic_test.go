package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestWireAndTimeoutOverHTTP(t *testing.T) {
	l, server := newLab(t, nil), mcp.NewServer(&mcp.Implementation{Name: "web", Version: "1"}, nil)
	release := make(chan struct{})
	mcp.AddTool(server, &mcp.Tool{Name: "who"}, func(_ context.Context, req *mcp.CallToolRequest, in map[string]bool) (*mcp.CallToolResult, any, error) {
		if in["hang"] {
			<-release
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "you are " + req.Extra.Header.Get("X-Key")}}}, nil, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer web.Close()
	defer close(release)
	_, errs := l.run(0, "call", "who", "--yes", "--wire", "--url", web.URL, "--header", "X-Key: s3cr&t-value")
	contains(t, errs, "server -> {", `"tools/call"`, "http: POST 200 OK", "you are [redacted]")
	lacks(t, errs, "t-value")
	out, errs := l.run(1, "call", "who", "hang=true", "--yes", "--json", "--timeout", "500ms", "--url", web.URL)
	if out != "" { // else it was the start that ran out of time
		errs = decode[reply](t, out).Error.Message
	}
	contains(t, errs, "500ms", "--timeout")
}

func TestStderrAndStrayOutput(t *testing.T) {
	l, _ := labWith(t, "noisy")
	out, errs := l.run(1, "check", "s", "--stderr")
	contains(t, out, "error: output that is not one JSON-RPC message", "listening on stdio")
	contains(t, errs, "s stderr: a log line")
	lacks(t, errs, "->")
}

func TestTrafficOfAProcessIsMasked(t *testing.T) {
	c, entry := child(t, "leaks")
	c.Env["API_KEY"] = "hush-key"
	out, errs := newLab(t, nil).run(0, direct(entry, "call", "act", "password=hush-word", "--yes", "--wire", "--stderr")...)
	contains(t, errs, "server stderr: key [redacted]", `"arguments":{"password":"[redacted]"}`, `"text":"key [redacted]"`)
	lacks(t, errs, "hush")
	equal(t, out, "key hush-key\n")
}
