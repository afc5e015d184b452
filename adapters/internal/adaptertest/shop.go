package adaptertest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const instructions = "Prices are in cents."

// orderSchema has what frameworks stumble on: a keyword of draft 4, a reference, a
// count written as a fraction, a choice, and an integer that a float64 cannot hold.
const orderSchema = `{"$schema":"http://json-schema.org/draft-04/schema#","type":"object","required":["id"],"properties":{
	"id":{"type":"integer","minimum":0,"exclusiveMinimum":true},
	"to":{"$ref":"#/definitions/address"},
	"note":{"anyOf":[{"type":"string","maxLength":80.0},{"type":"null"}]},
	"depot":{"type":"integer","enum":[9007199254740995]}},
	"definitions":{"address":{"type":"object","properties":{"street":{"type":"string"}}}}}`

// Shop is an MCP server, and a Session that has it under the name shop.
//
// Its tools are order, which answers with its arguments and two images; broken, which
// fails with an image; add, which writes; count, which reads how often add has run; and
// meet, which returns once two calls of it are running.
type Shop struct {
	Session *mcpruntime.Session

	server  mcpruntime.Server
	mu      sync.Mutex
	added   int
	callIDs []string
}

// NewShop starts a Shop. It fills in the options' servers.
func NewShop(t *testing.T, options mcpruntime.SessionOptions) *Shop {
	s := &Shop{}
	server := s.newServer(t)
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)
	manager := mcpruntime.NewManager(nil)
	t.Cleanup(func() { _ = manager.Close() })

	s.server = mcpruntime.Server{Name: "shop", HTTP: &mcpruntime.HTTP{URL: web.URL}, Required: true}
	options.Servers, options.Hooks = []mcpruntime.Server{s.server}, append(options.Hooks, s.record)
	var err error
	if s.Session, err = manager.NewSession(t.Context(), &options); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *Shop) newServer(t *testing.T) *mcp.Server {
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	picture := &mcp.ImageContent{MIMEType: "image/png", Data: encoded.Bytes()}
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, &mcp.ServerOptions{Instructions: instructions})
	add := func(name, schema string, answer func(context.Context, json.RawMessage) string, media ...mcp.Content) {
		tool := &mcp.Tool{Name: name, InputSchema: json.RawMessage(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name != "add"}}
		server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text := &mcp.TextContent{Text: answer(ctx, req.Params.Arguments)}
			return &mcp.CallToolResult{Content: append([]mcp.Content{text}, media...), IsError: name == "broken"}, nil
		})
	}
	const anything = `{"type":"object"}`
	add("order", orderSchema, func(_ context.Context, arguments json.RawMessage) string { return string(arguments) }, picture, picture)
	add("broken", anything, func(context.Context, json.RawMessage) string { return "out of stock" }, picture)
	add("add", anything, func(context.Context, json.RawMessage) string { return fmt.Sprint("now ", s.add(1)) })
	add("count", anything, func(context.Context, json.RawMessage) string { return fmt.Sprint("has ", s.add(0)) })
	meeting := make(chan struct{})
	add("meet", anything, func(ctx context.Context, _ json.RawMessage) string {
		select {
		case meeting <- struct{}{}:
		case <-meeting:
		case <-ctx.Done():
		case <-t.Context().Done():
		}
		return "met"
	})
	return server
}

func (s *Shop) add(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.added += n
	return s.added
}

// Added returns how often add has run.
func (s *Shop) Added() int { return s.add(0) }

func (s *Shop) record(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
	s.mu.Lock()
	s.callIDs = append(s.callIDs, call.ID)
	s.mu.Unlock()
	return next.CallTool(ctx, call)
}

// saw reports whether the Session got a call with this id.
func (s *Shop) saw(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.callIDs, id)
}
