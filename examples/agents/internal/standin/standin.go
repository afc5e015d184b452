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

	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
)

// Instructions is what the MCP server says of itself.
const Instructions = "Temperatures are in Celsius."

// Config starts an MCP server named weather, and returns a config file for it.
// It has enough tools to have them deferred. The one named forecast answers with
// the arguments that it got, and a PNG, and meet returns once two calls of it are
// running. It also has a prompt and a resource. Its address is in a variable.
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
	addMeeting(t, server)
	server.AddPrompt(&mcp.Prompt{Name: "report"}, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		text := &mcp.TextContent{Text: "Report on " + req.Params.Arguments["place"] + "."}
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: text}}}, nil
	})
	server.AddResource(&mcp.Resource{Name: "log", URI: "log://today"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "Rain: 3 mm"}}}, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)

	t.Setenv("WEATHER_URL", web.URL)
	path := filepath.Join(t.TempDir(), "mcp.json")
	if err := os.WriteFile(path, []byte(`{"mcpServers":{"weather":{"type":"http","url":"${WEATHER_URL}"}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func addMeeting(t *testing.T, server *mcp.Server) {
	meeting := make(chan struct{})
	tool := &mcp.Tool{Name: "meet", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}, InputSchema: json.RawMessage(`{"type":"object"}`)}
	server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		select {
		case meeting <- struct{}{}:
		case <-meeting:
		case <-t.Context().Done():
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Met."}}}, nil
	})
}

// Step is one exchange with the model.
type Step struct {
	// Want and Avoid are texts that the request's body must and must not hold.
	Want, Avoid []string
	// Reply is JSON, or a stream of events.
	Reply string
	// Stall keeps the response open after Reply.
	Stall bool
}

// API starts a server that plays the steps in order, and returns its URL. It
// checks each request against the rules of the API.
func API(t *testing.T, rules modelapi.API, steps ...Step) string {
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
		if err := modelapi.Check(rules, body); err != nil {
			t.Errorf("the API would refuse the request: %v", err)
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
		if strings.HasPrefix(step.Reply, "event:") {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		fmt.Fprint(w, step.Reply)
		if step.Stall {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(func() {
		web.Close()
		if len(script) > 0 {
			t.Errorf("%d steps were never reached", len(script))
		}
	})
	return web.URL
}
