// Package standin gives the agents' tests an MCP server, and a scripted stand-in
// for a model's API, both on loopback.
package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Instructions is what the MCP server says of itself.
const Instructions = "Temperatures are in Celsius."

// Config starts an MCP server named weather, and returns a config file for it.
// It has enough tools to have them deferred. The one named forecast answers with
// the arguments that it got, and a PNG.
func Config(t *testing.T) string {
	var chart bytes.Buffer
	if err := png.Encode(&chart, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	echo := func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{
			&mcp.TextContent{Text: "Sunny for " + strings.ReplaceAll(string(req.Params.Arguments), `"`, "")},
			&mcp.ImageContent{MIMEType: "image/png", Data: chart.Bytes()},
		}}, nil
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "weather", Version: "1"}, &mcp.ServerOptions{Instructions: Instructions})
	server.AddTool(&mcp.Tool{
		Name: "forecast", Description: "Tells tomorrow's weather.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
		InputSchema: json.RawMessage(`{"type":"object","properties":{"place[name]":{"type":"string"},"days":{"type":"integer"}},"required":["place[name]"]}`),
	}, echo)
	for i := range 120 {
		server.AddTool(&mcp.Tool{Name: fmt.Sprint("station_", i), InputSchema: json.RawMessage(`{"type":"object"}`)}, echo)
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)

	path := filepath.Join(t.TempDir(), "mcp.json")
	if err := os.WriteFile(path, fmt.Appendf(nil, `{"mcpServers":{"weather":{"type":"http","url":%q}}}`, web.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Step is one exchange with the model.
type Step struct {
	// Want and Avoid are texts that the request's body must and must not hold.
	Want, Avoid []string
	Reply       string
}

// API starts a server that plays the steps in order, and returns its URL.
func API(t *testing.T, steps ...Step) string {
	script := make(chan Step, len(steps))
	for _, step := range steps {
		script <- step
	}
	close(script)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		step, ok := <-script
		if err != nil || !ok {
			http.Error(w, "unexpected request", http.StatusBadRequest)
			return
		}
		for _, text := range step.Want {
			if !bytes.Contains(body, []byte(text)) {
				t.Errorf("the request lacks %s:\n%.3000s", text, body)
			}
		}
		for _, text := range step.Avoid {
			if bytes.Contains(body, []byte(text)) {
				t.Errorf("the request holds %s:\n%.3000s", text, body)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, step.Reply)
	}))
	t.Cleanup(func() {
		web.Close()
		if len(script) > 0 {
			t.Errorf("%d steps were never reached", len(script))
		}
	})
	return web.URL
}
