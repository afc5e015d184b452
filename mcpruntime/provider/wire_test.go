package provider_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shop declares a server in this process. Its tools answer with their arguments.
func shop(instructions string, tools ...*mcp.Tool) mcpruntime.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, &mcp.ServerOptions{Instructions: instructions})
	for _, tool := range tools {
		tool.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: true}
		server.AddTool(tool, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(req.Params.Arguments)}}}, nil
		})
	}
	return mcpruntime.Server{Name: "shop", Required: true, Transport: func(context.Context) (mcp.Transport, error) {
		near, far := mcp.NewInMemoryTransports()
		_, err := server.Connect(context.Background(), far, nil)
		return near, err
	}}
}

const (
	sizeSchema  = `{"type":"object","properties":{"size":{"type":"integer","minimum":1}}}`
	emptySchema = `{"type":"object","properties":{}}`
)

func tool(name, schema string) *mcp.Tool {
	return &mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)}
}

func open(t *testing.T, d *provider.Dialect, servers ...mcpruntime.Server) (*mcpruntime.Session, *mcpruntime.Catalog) {
	t.Helper()
	m := mcpruntime.NewManager(nil)
	t.Cleanup(func() { m.Close() })
	s, err := m.NewSession(t.Context(), &mcpruntime.SessionOptions{Servers: servers, Dialect: d})
	if err != nil {
		t.Fatal(err)
	}
	return s, catalogOf(t, s)
}

func catalogOf(t *testing.T, s *mcpruntime.Session) *mcpruntime.Catalog {
	t.Helper()
	catalog, err := s.Catalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func named(t *testing.T, name string) *provider.Dialect {
	t.Helper()
	d, err := provider.Named(name)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func join(items []json.RawMessage) string { return string(must(json.Marshal(items))) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantJSON(t *testing.T, name string, got []json.RawMessage, want string) {
	t.Helper()
	if !rawjson.Equal([]byte(join(got)), []byte(want)) {
		t.Errorf("%s:\n got %s\nwant %s", name, join(got), want)
	}
}

func TestTools(t *testing.T) {
	const a = `"name":"mcp__shop__a","description":"About all the mcp__shop tools: Prices are net."`
	for name, want := range map[string]string{
		"openai": `[{"type":"namespace","name":"mcp__shop","description":"Prices are net.","tools":[
			{"type":"function","name":"a","strict":false,"parameters":$A},{"type":"function","name":"b","strict":false,"parameters":$B}]}]`,
		"openai-chat": `[{"type":"function","function":{$a,"strict":false,"parameters":$A}},
			{"type":"function","function":{$b,"strict":false,"parameters":$B}}]`,
		"anthropic":   `[{$a,"input_schema":$A},{$b,"input_schema":$B}]`,
		"gemini":      `[{"functionDeclarations":[{$a,"parameters":$A},{$b}]}]`,
		"gemini-json": `[{"functionDeclarations":[{$a,"parametersJsonSchema":$A},{$b,"parametersJsonSchema":$B}]}]`,
		"bedrock":     `[{"toolSpec":{$a,"inputSchema":{"json":$A}}},{"toolSpec":{$b,"inputSchema":{"json":$B}}}]`,
	} {
		d := named(t, name)
		_, catalog := open(t, d, shop("Prices are net.", tool("a", sizeSchema), tool("b", `{"type":"object"}`)))
		wantJSON(t, name, d.Tools(catalog),
			strings.NewReplacer("$A", sizeSchema, "$B", emptySchema, "$a", a, "$b", `"name":"mcp__shop__b"`).Replace(want))
		if _, empty := open(t, d); d.Tools(empty) != nil {
			t.Errorf("%s: no tools gave %s", name, d.Tools(empty))
		}
	}
}

func TestLongChatDescriptionMovesIntoTheSchema(t *testing.T) {
	long := tool("a", sizeSchema)
	long.Description = strings.Repeat("é", 600)
	d := provider.OpenAIChat(nil)
	_, catalog := open(t, d, shop("", long))
	function := rawjson.Get(d.Tools(catalog)[0], "function")
	head, _ := rawjson.String(rawjson.Get(function, "description"))
	rest, _ := rawjson.String(rawjson.Get(function, "parameters", "description"))
	if len(head) != 1024 || head+rest != long.Description {
		t.Errorf("got %s", function)
	}
}

func TestCalls(t *testing.T) {
	const arguments = `{"size":12345678901234567890}`
	quoted := string(rawjson.Quote(arguments))
	for name, reply := range map[string]string{
		"openai": `{"output":[{"type":"reasoning"},{"type":"tool_search_call","execution":"server"},
			{"type":"function_call","call_id":"c","namespace":"mcp__shop","name":"a","arguments":` + quoted + `}]}`,
		"openai-chat": `{"choices":[{"message":{"tool_calls":[{"id":"c","function":{"name":"mcp__shop__a","arguments":` + quoted + `}}]}}]}`,
		"anthropic":   `{"content":[{"type":"server_tool_use"},{"type":"tool_use","id":"c","name":"mcp__shop__a","input":` + arguments + `}]}`,
		"gemini":      `{"candidates":[{"content":{"parts":[{"text":"t"},{"functionCall":{"id":"c","name":"mcp__shop__a","args":` + arguments + `}}]}}]}`,
		"bedrock":     `{"output":{"message":{"content":[{"text":"t"},{"toolUse":{"toolUseId":"c","name":"mcp__shop__a","input":` + arguments + `}}]}}}`,
	} {
		d := named(t, name)
		s, catalog := open(t, d, shop("", tool("a", sizeSchema)))
		calls, err := d.Calls(catalog, []byte(reply))
		if err != nil || len(calls) != 1 {
			t.Fatalf("%s: %d calls, %v", name, len(calls), err)
		}
		if res := must(s.CallTool(t.Context(), calls[0])); res.CallID != "c" || res.Text() != arguments {
			t.Errorf("%s: call %q gave %q", name, res.CallID, res.Text())
		}
		for _, bad := range []string{`{"error":{"message":"overloaded"}}`, reply[:len(reply)-1]} {
			if _, err := d.Calls(catalog, []byte(bad)); err == nil {
				t.Errorf("%s: %s passed for a reply", name, bad)
			}
		}
	}
}

func TestResults(t *testing.T) {
	results := []*mcpruntime.Result{
		{CallID: "1", Name: "a", Content: []mcp.Content{&mcp.TextContent{Text: "see"}, &mcp.ImageContent{MIMEType: "image/png", Data: pngOf(1)}}},
		{CallID: "2", Name: "a", Content: []mcp.Content{&mcp.TextContent{Text: " "}}, Err: errors.New("failed")},
		{CallID: "3", Name: "a", Content: []mcp.Content{pdf}},
	}
	fill := strings.NewReplacer("$PNG", strings.Trim(string(must(json.Marshal(pngOf(1)))), `"`), "$PDF", "JVBERi0x")
	for name, want := range map[string]string{
		"openai": `[{"type":"function_call_output","call_id":"1","output":[{"type":"input_text","text":"see"},
				{"type":"input_image","image_url":"data:image/png;base64,$PNG"}]},
			{"type":"function_call_output","call_id":"2","output":"The call failed.\nfailed"},
			{"type":"function_call_output","call_id":"3","output":[{"type":"input_text","text":"[Resource u:p]"},
				{"type":"input_file","filename":"result.pdf","file_data":"data:application/pdf;base64,$PDF"}]}]`,
		"openai-chat": `[{"role":"tool","tool_call_id":"1","content":"see\n\n[This result's attachments follow in a user message.]"},
			{"role":"tool","tool_call_id":"2","content":"The call failed.\nfailed"},
			{"role":"tool","tool_call_id":"3","content":"[Resource u:p]\n\n[This result's attachments follow in a user message.]"},
			{"role":"user","content":[{"type":"text","text":"Attached by the tool, not the user, to call 1:"},
				{"type":"image_url","image_url":{"url":"data:image/png;base64,$PNG"}},
				{"type":"text","text":"Attached by the tool, not the user, to call 3:"},
				{"type":"file","file":{"filename":"result.pdf","file_data":"data:application/pdf;base64,$PDF"}}]}]`,
		"anthropic": `[{"role":"user","content":[
			{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"see"},
				{"type":"image","source":{"type":"base64","media_type":"image/png","data":"$PNG"}}]},
			{"type":"tool_result","tool_use_id":"2","is_error":true,"content":[{"type":"text","text":"failed"}]},
			{"type":"tool_result","tool_use_id":"3","content":[{"type":"text","text":"[Resource u:p]"},
				{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"$PDF"}}]}]}]`,
		"gemini": `[{"role":"user","parts":[
			{"functionResponse":{"id":"1","name":"a","response":{"output":"see"},"parts":[{"inlineData":{"mimeType":"image/png","data":"$PNG"}}]}},
			{"functionResponse":{"id":"2","name":"a","response":{"error":"failed"}}},
			{"functionResponse":{"id":"3","name":"a","response":{"output":"[Resource u:p]"},
				"parts":[{"inlineData":{"mimeType":"application/pdf","data":"$PDF"}}]}}]}]`,
		"bedrock": `[{"role":"user","content":[
			{"toolResult":{"toolUseId":"1","content":[{"text":"see"},{"image":{"format":"png","source":{"bytes":"$PNG"}}}]}},
			{"toolResult":{"toolUseId":"2","status":"error","content":[{"text":"failed"}]}},
			{"toolResult":{"toolUseId":"3","content":[{"text":"[Resource u:p]"},
				{"document":{"format":"pdf","name":"result-4e074085-1","source":{"bytes":"$PDF"}}}]}}]}]`,
	} {
		d := named(t, name)
		_, catalog := open(t, d)
		wantJSON(t, name, d.Results(catalog, results...), fill.Replace(want))
	}
}

func TestBedrockCountsDocumentsAcrossAMessage(t *testing.T) {
	d := provider.Bedrock(nil)
	_, catalog := open(t, d)
	three := &mcpruntime.Result{Content: []mcp.Content{pdf, pdf, pdf}}
	if got := join(d.Results(catalog, three, three)); strings.Count(got, `"document"`) != 5 || strings.Count(got, "Left out") != 1 {
		t.Errorf("got %s", got)
	}
}

// TestSearch checks that a search gives the model the tool and its server's
// instructions, and leaves the start of the next request as it was.
func TestSearch(t *testing.T) {
	for _, c := range []struct {
		dialect *provider.Dialect
		answer  string // in the search's result
		native  bool
	}{
		{provider.OpenAIResponses(nil), `"type":"tool_search_output"`, true},
		{provider.Anthropic(nil), `{"tool_name":"mcp__shop__refund","type":"tool_reference"}`, true},
		{provider.OpenAIResponses(&provider.OpenAIResponsesOptions{NoNativeDeferral: true}), "function_call_output", false},
		{provider.Anthropic(&provider.AnthropicOptions{NoNativeDeferral: true}), "mcp__shop__refund", false},
		{provider.OpenAIChat(nil), "mcp__shop__refund", false},
		{provider.Bedrock(nil), "mcp__shop__refund", false},
	} {
		t.Run(c.dialect.Info().Name, func(t *testing.T) {
			tools := []*mcp.Tool{tool("refund", sizeSchema)}
			for i := range 130 {
				tools = append(tools, tool(fmt.Sprint("other", i), emptySchema))
			}
			s, catalog := open(t, c.dialect, shop("Prices are net.", tools...))
			before := join(c.dialect.Tools(catalog))
			res := must(s.CallTool(t.Context(), &mcpruntime.Call{ID: "c", Name: mcpruntime.SearchToolName, Arguments: []byte(`{"query":"refund"}`)}))
			answer, after := join(c.dialect.Results(catalog, res)), join(c.dialect.Tools(catalogOf(t, s)))
			if !strings.HasPrefix(after, strings.TrimSuffix(before, "]")) || (before == after) != c.native {
				t.Errorf("the tools went from\n%.900s\nto\n%.900s", before, after)
			}
			if !strings.Contains(answer, c.answer) || !strings.Contains(answer+after, `"minimum":1`) || !strings.Contains(answer+after, "Prices are net.") {
				t.Errorf("the answer is %s\nand the tools are %.2000s", answer, after)
			}
		})
	}
}

func TestFailedSearchIsExplained(t *testing.T) {
	d := provider.OpenAIResponses(nil)
	_, catalog := open(t, d)
	res := mcpruntime.TextResult("no query")
	res.CallID, res.Name, res.Err = "c", mcpruntime.SearchToolName, errors.New("no query")
	wantJSON(t, "openai", d.Results(catalog, res), `[{"type":"tool_search_output","execution":"client","status":"completed","call_id":"c","tools":[]},
		{"role":"user","content":"The tool search c failed: no query"}]`)
}
