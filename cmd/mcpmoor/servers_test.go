package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

// hostile is text that would retitle a terminal, start a C1 sequence and reverse a line.
const hostile = "a\x1b]0;title\x07b\u009bc\u202ed\re"

// shellCode is a name that would make a file if a shell ran it.
const shellCode = "x$(touch ran)`touch ran`(touch ran);touch ran 'a\"*"

const cityForm = `{"message":"Where?","requestedSchema":{"type":"object","required":["city","days"],` +
	`"properties":{"city":{"type":"string"},"days":{"type":"integer","default":3,"minimum":1}}}}`

func scenarios() map[string]*testserver.Server {
	quoted := testserver.Quote(hostile)
	return map[string]*testserver.Server{
		"plain": {},
		"noisy": {OnStart: func(s *testserver.Server) {
			s.Write("listening on stdio\n")
			fmt.Fprintln(os.Stderr, "a log line")
		}},
		// Its result is the arguments.
		"returns": {Act: func(r *testserver.Request) (string, error) { return string(r.Arguments), nil }},
		"meta":    {Act: func(r *testserver.Request) (string, error) { return testserver.Text(marshal(r.Meta)), nil }},
		// It puts the arguments to the person, and its result is the answer.
		"asks": {Act: func(r *testserver.Request) (string, error) {
			r.Progress(1, 4, "asking")
			answer, err := r.Ask("elicitation/create", string(r.Arguments))
			return testserver.Text(answer), err
		}},
		// It asks for approval of an action within the running call, with the arguments added to _meta.
		"nested": {Act: func(r *testserver.Request) (string, error) {
			meta := object{"codex_request_type": "approval_request", "codex_approval_kind": "mcp_tool_call", "tool_name": "inner", "callId": r.Meta["callId"]}
			if err := json.Unmarshal(r.Arguments, &meta); err != nil {
				return "", err
			}
			answer, err := r.Ask("elicitation/create", marshal(object{"message": "Run inner?", "requestedSchema": object{"type": "object"}, "_meta": meta}))
			return testserver.Text(answer), err
		}},
		"needs a link": {Act: testserver.Fail(-32042, "pay first", `{"elicitations":[{"mode":"url","message":"Pay","elicitationId":"1","url":"https://example.com/"}]}`)},
		"custom form": {Act: func(r *testserver.Request) (string, error) {
			answer, err := r.Ask("openai/form", `{"message":"Pick","requestedSchema":{"type":"picker"}}`)
			return testserver.Text(answer), err
		}},
		// It works until it is told to stop, and outlives its input.
		"stubborn": {
			Act: func(r *testserver.Request) (string, error) {
				r.Progress(1, 2, hostile)
				return testserver.Hang(r)
			},
			OnEOF: func(*testserver.Server) { testserver.Linger() },
		},
		"dies": {OnStart: func(*testserver.Server) {
			fmt.Fprintln(os.Stderr, "KEY is not set "+hostile)
			os.Exit(3)
		}},
		"never starts": {OnStart: func(*testserver.Server) { _, _ = io.Copy(io.Discard, os.Stdin) }},
		"leaks": {Act: func(*testserver.Request) (string, error) {
			fmt.Fprintln(os.Stderr, "key", os.Getenv("API_KEY"))
			return testserver.Text("key " + os.Getenv("API_KEY")), nil
		}},
		"odd names": {Tools: func(*testserver.Request) []string {
			return []string{testserver.Tool("--yes"), testserver.Tool(hostile), testserver.Tool("two\nlines"),
				`{"name":` + testserver.Quote(shellCode) + `,"inputSchema":{"type":"object","properties":{` + testserver.Quote(shellCode) + `:{}}}}`}
		}},
		// From its second start it has a tool that takes a string.
		"gains a tool": {Tools: func(r *testserver.Request) []string {
			if len(r.Server.Noted("pids")) == 1 {
				return []string{testserver.Tool("act")}
			}
			return []string{`{"name":"echo","inputSchema":{"type":"object","properties":{"zip":{"type":"string"}}}}`}
		}},
		// It never starts a second time.
		"once": {OnStart: func(s *testserver.Server) {
			if len(s.Noted("pids")) > 1 {
				testserver.Linger()
			}
		}},
		"grows": {Tools: func(r *testserver.Request) []string {
			return []string{testserver.Tool(fmt.Sprint("run", len(r.Server.Noted("pids"))))}
		}},
		"many": {Tools: func(*testserver.Request) (tools []string) {
			for i := range 150 {
				tools = append(tools, testserver.Tool(fmt.Sprint("tool", i)))
			}
			return tools
		}},
		"typed": {Tools: func(*testserver.Request) []string {
			return []string{
				`{"name":"echo","description":"Repeats a count.","annotations":{"readOnlyHint":true},"inputSchema":` +
					`{"type":"object","properties":{"n":{"type":"integer","maximum":9223372036854775807}}}}`,
				`{"name":"act","description":"Forecasts the weather.","inputSchema":{"type":"object"}}`,
				`{"name":"widget","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["app"]}}}`,
			}
		}},
		"hostile": {
			Capabilities: `{"tools":{},"resources":{},"prompts":{},"experimental":{` + quoted + `:{}}}`,
			Instructions: hostile,
			Tools: func(*testserver.Request) []string {
				return []string{
					`{"name":"act","description":` + quoted + `,"inputSchema":{"type":"object","title":` + quoted + `,"properties":{` + quoted + `:{"type":"array"}}}}`,
					`{"name":"fail","inputSchema":{"type":"object"}}`,
				}
			},
			Act: func(r *testserver.Request) (string, error) {
				if r.Name == "fail" {
					return testserver.Fail(-32000, hostile, "")(r)
				}
				return testserver.Text(hostile), nil
			},
			Handlers: map[string]testserver.Handler{
				"resources/list":           testserver.Reply(`{"resources":[{"uri":"x:1","name":` + quoted + `}]}`),
				"resources/templates/list": testserver.Reply(`{"resourceTemplates":[]}`),
				"resources/read":           testserver.Reply(`{"contents":[{"uri":"x:1","text":` + quoted + `}]}`),
				"prompts/get":              testserver.Reply(`{"messages":[{"role":"user","content":{"type":"text","text":` + quoted + `}}]}`),
				"prompts/list":             testserver.Reply(`{"prompts":[{"name":"p","description":` + quoted + `}]}`),
			},
		},
	}
}

func library() object {
	return object{"command": self(), "env": object{roleVariable: "library", "GORACE": "atexit_sleep_ms=0"}}
}

// serveLibrary runs a go-sdk server that has one of everything.
func serveLibrary() int {
	server := mcp.NewServer(&mcp.Implementation{Name: "library", Version: "1"}, nil)
	type loan struct {
		Title string `json:"title"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "borrow", Description: "Borrows a book."},
		func(_ context.Context, _ *mcp.CallToolRequest, in loan) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "lent " + in.Title}}}, nil, nil
		})
	serve := func(contents mcp.ResourceContents) mcp.ResourceHandler {
		return func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{&contents}}, nil
		}
	}
	server.AddResource(&mcp.Resource{URI: "lib://hours", Name: "hours", MIMEType: "text/plain"}, serve(mcp.ResourceContents{Text: "9 to 5"}))
	server.AddResource(&mcp.Resource{URI: "lib://map", Name: "map", MIMEType: "image/png"}, serve(mcp.ResourceContents{Blob: []byte{0, 0x1b, 0xff}}))
	server.AddResourceTemplate(&mcp.ResourceTemplate{URITemplate: "lib://books/{id}", Name: "book"}, serve(mcp.ResourceContents{Text: "a book"}))
	server.AddPrompt(&mcp.Prompt{Name: "review", Description: "Reviews a book.", Arguments: []*mcp.PromptArgument{{Name: "title", Required: true}, {Name: "tone"}}},
		func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			text := &mcp.TextContent{Text: "Review " + req.Params.Arguments["title"] + "."}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: text}}}, nil
		})
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		return 1
	}
	return 0
}
