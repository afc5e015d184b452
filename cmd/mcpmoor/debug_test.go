package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// direct returns the words that name a config entry's server on the command line.
func direct(entry object, args ...string) []string {
	var env map[string]string
	_ = json.Unmarshal([]byte(marshal(entry["env"])), &env)
	for name, value := range env {
		args = append(args, "--env", name+"="+value)
	}
	return append(args, "--", entry["command"].(string))
}

func TestAServerNeedsNoConfig(t *testing.T) {
	l := newLab(t, nil)
	for want, args := range map[string][]string{
		"lent 1984":                 {"call", "borrow", "title=1984", "--yes"},
		"9 to 5":                    {"read", "lib://hours"},
		"Implementation: library 1": {"server"},
		"server answered in":        {"ping"},
		"Errors: 0.":                {"check"},
		"gemini":                    {"tool", "borrow"},
		`"messages"`:                {"prompt", "review", "title=x", "--json"},
	} {
		out, _ := l.run(0, direct(library(), args...)...)
		contains(t, squeeze(out), want)
	}
	out, _ := l.run(1, direct(library(), "check", "--max-tokens", "1")...)
	contains(t, out, "more than --max-tokens 1")
	_, dies := child(t, "dies")
	_, errs := l.run(1, direct(dies, "tools")...)
	contains(t, errs, "KEY is not set")
	l.run(2, direct(library(), "tools", "--url", "http://127.0.0.1:1")...)
}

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
	_, errs = l.run(1, "call", "who", "hang=true", "--yes", "--timeout", "500ms", "--url", web.URL)
	contains(t, errs, "500ms")
}

func TestStderrAndStrayOutput(t *testing.T) {
	l, _ := labWith(t, "noisy")
	out, errs := l.run(1, "check", "s", "--stderr")
	contains(t, out, "error: output that is not one JSON-RPC message", "listening on stdio")
	contains(t, errs, "s stderr: a log line")
	lacks(t, errs, "->")
}

func TestWordsAfterTwoDashesStayOperands(t *testing.T) {
	for line, want := range map[string]bool{
		"call -- t {}": false, "call t -- {}": false, "search a -- ls": false, "read s -- x:1": false, "prompts -- s": false,
		"call t -- srv": true, "call t {} -- srv": true, "read x:1 -- srv": true, "prompts -- ./srv": true, "tools -- srv": true,
	} {
		var f flags
		if _, _, err := f.parse(strings.Fields(line)); err != nil || (f.direct != nil) != want {
			t.Errorf("%s: a program is %t, want %t; error %v", line, f.direct != nil, want, err)
		}
	}
}

func TestPairsAreTypedByTheSchema(t *testing.T) {
	const input = `{"properties":{"s":{"type":"string"},"n":{"$ref":"#/$defs/n"},"b":{"anyOf":[{"type":"boolean"},{"type":"null"}]},` +
		`"l":{"type":"array","items":{"type":"string"}},"e":{"enum":["1"]}},"$defs":{"n":{"type":"integer"}}}`
	for pairs, want := range map[string]string{
		"s=007 n=9007199254740993 b=null": `{"b":null,"n":9007199254740993,"s":"007"}`,
		"s=true e=1 other=2 l=1":          `{"e":"1","l":["1"],"other":2,"s":"true"}`,
		`l=a l=b=c s:=1`:                  `{"l":["a","b=c"],"s":1}`,
		`l=["x"] s=`:                      `{"l":["x"],"s":""}`,
		"n=many":                          "n takes a value of type integer",
		"s=a s=b":                         "s is given twice, and is not a list",
	} {
		got, err := typedArguments([]byte(input), strings.Fields(pairs))
		if err != nil {
			got = []byte(err.Error())
		}
		equal(t, string(got), want)
	}
}

func TestSlipsAreFound(t *testing.T) {
	for answer, want := range map[string]string{
		`{"id":1,"result":{"tools":[]}}`:                                `lacks "jsonrpc"`,
		`{"jsonrpc":"2.0","id":"1","result":{}}`:                        "id is not exactly",
		`{"jsonrpc":"2.0","id":1,"result":{},"error":null}`:             "not both",
		`{"jsonrpc":"2.0","id":1,"error":"no"}`:                         "a number as its code",
		`{"jsonrpc":"2.0","id":1,"result":{"tools":null}}`:              `"tools" must be of type array`,
		`{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"tool"}]}}`: `"inputSchema" must be`,
	} {
		f := &slipFinder{pending: map[string]string{}}
		f.observe(mcpruntime.Traffic{Kind: mcpruntime.TrafficSent, Text: `{"id":1,"method":"tools/list"}`})
		f.observe(mcpruntime.Traffic{Kind: mcpruntime.TrafficReceived, Text: answer})
		equal(t, len(f.found()), 1)
		contains(t, strings.Join(f.found(), ""), want)
	}
}

func TestRefusedSchemasAreFound(t *testing.T) {
	for input, want := range map[string]string{
		`{}`:                             `"type": "object"`,
		`{"type":"object","anyOf":[{}]}`: "refuse anyOf",
		`{"type":"object","properties":{"a":{"type":"array"}}}`: "the array a,",
		`{"type":"object","properties":{"a":{"type":"text"}}}`:  "at /properties/a/type",
	} {
		contains(t, strings.Join(refusals([]byte(input)), "\n"), want)
	}
	equal(t, refusals([]byte(`{"type":"object","properties":{"a":{"type":"string","pattern":"^(?!x)"}}}`)), nil)
}

func TestCompletionStartsNoServer(t *testing.T) {
	l, c := labWith(t, "typed")
	complete := func(words ...string) string {
		out, _ := l.run(0, slices.Concat([]string{"completion", "words", "--"}, l.flags, words)...)
		return squeeze(out)
	}
	equal(t, complete("call", ""), "")
	equal(t, len(c.Noted("pids")), 0)
	l.run(0, "tools", "--refresh")
	equal(t, complete("call", "--server", "s", "e"), "echo")
	equal(t, complete("call", "--server", "s", "echo", ""), "n=")
	equal(t, complete("ping", ""), "s")
	equal(t, complete("check", "--max"), "--max-tokens")
	equal(t, len(c.Noted("pids")), 1)
}
