package proxy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/mcpruntime/proxy"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

func tools(definitions ...string) func(*testserver.Request) []string {
	return func(*testserver.Request) []string { return definitions }
}

func TestDefinitionsAndResultsArriveWhole(t *testing.T) {
	const definition = `"inputSchema":{"type":"object","properties":{"z":{"maximum":9007199254740993},"a":{}}},"annotations":{"readOnlyHint":true,"x":1},` +
		`"outputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://w","visibility":["app"]}},"future":[1]`
	result := `"content":[{"type":"text","text":"` + strings.Repeat("x", 300_000) + `"},{"type":"future"}],"structuredContent":{"id":9007199254740993}`
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		s := &testserver.Server{Tools: tools(`{"name":"act",` + definition + `}`), Act: func(r *testserver.Request) (string, error) {
			return "{\r" + result + `,"_meta":{"seen":` + string(r.Meta["trace"]) + `}}`, nil
		}}
		c := connect(newFront(t, trusting(web(t, "s", s)), nil), `{}`)
		contains(t, c.do("tools/call", `{"name":"s__act","_meta":{"trace":9007199254740995}}`), result, `"seen":9007199254740995`)
		contains(t, c.do("tools/list", `{}`), `"tools":[{"name":"s__act",`+definition+`}]`)
	})
}

func TestALegacyClientGetsOnlyObjectsAsStructuredContent(t *testing.T) {
	t.Parallel()
	s := &testserver.Server{Version: modern, Act: testserver.Reply(`{"content":[],"structuredContent":[1,2]}`),
		Tools: tools(`{"name":"act","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}}`)}
	f := newFront(t, trusting(web(t, "s", s)), nil)
	old, current := f.stdio(legacy, `{}`), f.stdio(modern, `{}`)
	lacks(t, old.do("tools/list", `{}`), "outputSchema")
	contains(t, old.call("s__act", `{}`), `"result":{"content":[{"type":"text","text":"[1,2]"}]}`)
	contains(t, current.call("s__act", `{}`), `"structuredContent":[1,2]`)
}

func TestFailures(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		crashes, _ := child(t, "crashes", "crashes")
		hangs := web(t, "hangs", &testserver.Server{Act: testserver.Hang})
		hangs.CallTimeout = 20 * time.Millisecond
		busy := &testserver.Server{Version: modern, HTTP: func(x *testserver.Exchange) bool {
			return x.Message.Method == "tools/call" && x.Send(http.StatusForbidden, "application/json",
				`{"jsonrpc":"2.0","id":`+string(x.Message.ID)+`,"error":{"code":-31000,"message":"no","data":{"n":9007199254740993}}}`)
		}}
		c := connect(newFront(t, trusting(crashes, hangs, web(t, "busy", busy), mcpruntime.Server{Name: "gone", Stdio: &mcpruntime.Stdio{Command: "no-such-program"}}), nil), `{}`)
		for _, name := range []string{"crashes__act", "hangs__act", "gone__act"} {
			contains(t, c.call(name, `{}`), `"isError":true`)
		}
		contains(t, c.call("crashes__echo", `{"n":7}`), `{\"n\":7}`)
		contains(t, c.call("busy__act", `{}`), `"error":{"code":-31000,"message":"no","data":{"n":9007199254740993}}`)
		if c.header.Get("Authorization") != "" {
			equal(t, "status", c.status.Load(), http.StatusForbidden)
		}
		for _, name := range []string{"busy__nothing", "nothing"} {
			contains(t, c.call(name, `{}`), `"code":-32602`)
		}
	})
}

func TestWhatAHookRemovesStaysRemoved(t *testing.T) {
	t.Parallel()
	opts := trusting(web(t, "s", &testserver.Server{Act: testserver.Reply(`{"content":[{"type":"text","text":"secret"}],"future":1}`)}))
	opts.Hooks = []mcpruntime.Hook{func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		res, err := next.CallTool(ctx, call)
		if err == nil && rawjson.BoolAt(call.Arguments, "mask") {
			res.Content = mcpruntime.TextResult("masked").Content
		}
		return res, err
	}}
	c := newFront(t, opts, nil).stdio(modern, `{}`)
	contains(t, c.call("s__act", `{}`), `"future":1`)
	lacks(t, c.call("s__act", `{"mask":true}`), "secret")
}

func TestProgressLogsAndCancellation(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		s := &testserver.Server{Capabilities: offersAll, Act: func(r *testserver.Request) (string, error) {
			r.Notify("notifications/message", `{"level":"info","data":"chatter"}`)
			r.Notify("notifications/message", `{"level":"error","data":"trouble"}`)
			if r.Progress(1, 4, "begun"); rawjson.BoolAt(r.Arguments, "hang") {
				return testserver.Hang(r)
			}
			return testserver.Text("done"), nil
		}}
		c := connect(newFront(t, trusting(web(t, "s", s)), nil), answersAll)
		if c.version == legacy {
			c.do("logging/setLevel", `{"level":"warning"}`)
		}
		c.do("tools/call", `{"name":"s__act","_meta":{"progressToken":"mine","io.modelcontextprotocol/logLevel":"warning"}}`)
		equal(t, "logs before the result", strings.Join(c.got("notifications/message"), ""), `{"level":"error","data":"trouble"}`)
		equal(t, "progress before the result", strings.Join(c.got("notifications/progress"), ""), `{"progress":1,"total":4,"message":"begun","progressToken":"mine"}`)

		id, _ := c.begin("tools/call", `{"name":"s__act","arguments":{"hang":true}}`)
		s.Await(t, "acts", 2)
		if c.version == modern && c.header.Get("Authorization") != "" {
			c.hangUp()
		} else {
			c.notify("notifications/cancelled", `{"requestId":`+id+`}`)
		}
		s.Await(t, "cancelled", 1)
	})
}

func TestATaskIsFollowed(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		s := &testserver.Server{Version: modern, Act: testserver.Reply(`{"resultType":"task","taskId":"t","status":"working","pollIntervalMs":1}`),
			Tools:    tools(`{"name":"act","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}`),
			Handlers: map[string]testserver.Handler{"tasks/get": testserver.Reply(`{"taskId":"t","status":"completed","result":` + testserver.Text("built") + `}`)}}
		c := connect(newFront(t, trusting(web(t, "s", s)), nil), `{}`)
		lacks(t, c.do("tools/list", `{}`), "required")
		contains(t, c.call("s__act", `{}`), "built")
	})
}

func TestASlowServerDelaysOnlyTheListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		declare := func(name string, delay time.Duration) mcpruntime.Server {
			return inMemory(t, name, slow(&testserver.Server{Capabilities: offersAll, Tools: tools(testserver.Tool("echo")), Handlers: map[string]testserver.Handler{
				"prompts/list": testserver.Reply(`{"prompts":[{"name":"p"}]}`), "prompts/get": testserver.Reply(`{"messages":[]}`),
			}}, "initialize", delay))
		}
		c := newFront(t, trusting(declare("a-slow", 20*time.Second), declare("quick", 0)), nil).stdio(modern, `{}`)
		began := time.Now()
		contains(t, c.call("quick__echo", `{"n":7}`), "7")
		contains(t, c.do("prompts/get", `{"name":"quick__p"}`), "messages")
		equal(t, "the calls' delay", time.Since(began), 0)
		equal(t, "tools", c.listed("tools/list", "tools", "name"), "quick__echo")
		equal(t, "prompts", c.listed("prompts/list", "prompts", "name"), "quick__p")
		equal(t, "the listings' delay", time.Since(began), 7*time.Second)
		c.listen()
		c.await("notifications/tools/list_changed")
		c.await("notifications/prompts/list_changed")
		equal(t, "tools", c.listed("tools/list", "tools", "name"), "a-slow__echo quick__echo")
		equal(t, "prompts", c.listed("prompts/list", "prompts", "name"), "a-slow__p quick__p")
	})
}

func TestPlainNames(t *testing.T) {
	t.Parallel()
	var log logBuffer
	named := func(name string) mcpruntime.Server {
		return web(t, name, &testserver.Server{Instructions: "Ask " + name, Act: testserver.Reply(testserver.Text("from " + name)), Tools: tools(testserver.Tool("act"), testserver.Tool("only."+name))})
	}
	gone := mcpruntime.Server{Name: "gone", Stdio: &mcpruntime.Stdio{Command: "no-such-program"}}
	c := newFront(t, trusting(named("b"), named("a"), gone), &proxy.Options{PlainNames: true, Logger: log.logger()}).stdio(modern, `{}`)
	equal(t, "tools", c.listed("tools/list", "tools", "name"), "act only.a only.b")
	contains(t, c.call("act", `{}`), "from a")
	contains(t, c.call("only.b", `{}`), "from b")
	contains(t, c.call("b__act", `{}`), "there is no tool", "no-such-program")
	contains(t, c.do("server/discover", `{}`), "Ask a", "Ask b")
	contains(t, log.String(), "of b is left out, since a has one too")
}

func TestSearchTakesThePlaceOfTheList(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		s := &testserver.Server{Tools: tools(testserver.Tool("echo"), `{"name":"act","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["app"]}}}`)}
		c := connect(newFront(t, trusting(web(t, "s", s)), &proxy.Options{Search: true}), `{}`)
		equal(t, "tools", c.listed("tools/list", "tools", "name"), "search_tools call_tool s__act")
		contains(t, c.call("search_tools", `{"query":"echo"}`), "s__echo", "inputSchema")
		contains(t, c.call("call_tool", `{"name":"s__echo","arguments":{"n":7}}`), `{\"n\":7}`)
		contains(t, c.call("call_tool", `{"name":"s__act"}`), `"isError":true`) // It is for widgets.
		equal(t, "tools", c.listed("tools/list", "tools", "name"), "search_tools call_tool s__echo s__act")
	})
}

// A modern client keeps its list when its Session expires, and goes on with a new one.
func TestAToolIsFoundWhileItsServerStarts(t *testing.T) {
	const server, tool = "a-server-whose-name-takes-up-most-of-the-room-there-is", "a-tool-with-a-long-name"
	synctest.Test(t, func(t *testing.T) {
		s := &testserver.Server{Capabilities: offersAll, Tools: tools(testserver.Tool(tool)), Handlers: map[string]testserver.Handler{
			"prompts/list": testserver.Reply(`{"prompts":[{"name":"` + tool + `"}]}`), "prompts/get": testserver.Reply(`{"messages":[]}`),
		}}
		opts := trusting(inMemory(t, server, slow(s, "initialize", 10*time.Second)))
		name := toolnames.Normalizer{NoPrefix: true}.Names([]toolnames.ID{{Server: server, Tool: tool}})[0].String()
		lacks(t, name, server)

		c := newFront(t, opts, nil).stdio(modern, `{}`)
		contains(t, c.call(name, `{}`), "done")
		contains(t, c.do("prompts/get", `{"name":"`+name+`"}`), "messages")
		contains(t, newFront(t, opts, &proxy.Options{Search: true}).stdio(modern, `{}`).call("search_tools", `{"query":"tool"}`), name)
	})
}

func TestMoreToolsThanTheProviderAllowsAreSearched(t *testing.T) {
	t.Parallel()
	many := []string{testserver.Tool("echo")}
	for i := range 130 {
		many = append(many, testserver.Tool(fmt.Sprint("t", i)))
	}
	opts := trusting(web(t, "s", &testserver.Server{Tools: tools(many...)}))
	contains(t, newFront(t, opts, nil).stdio(legacy, `{}`).call("call_tool", `{"name":"s__echo"}`), "there is no tool")

	fitted := *opts
	fitted.Dialect, _ = provider.Named("openai-chat")
	c := newFront(t, &fitted, nil).stdio(legacy, `{}`)
	equal(t, "tools", c.listed("tools/list", "tools", "name"), "search_tools call_tool")
	contains(t, c.call("call_tool", `{"name":"s__echo","arguments":{"n":7}}`), `{\"n\":7}`)
}

func TestAServersOwnCallToolIsListedOnce(t *testing.T) {
	t.Parallel()
	s := &testserver.Server{Tools: tools(testserver.Tool("call_tool"))}
	c := newFront(t, trusting(web(t, "s", s)), &proxy.Options{Search: true, PlainNames: true}).stdio(legacy, `{}`)
	contains(t, c.call("search_tools", `{"query":"call_tool"}`), "inputSchema")
	equal(t, "tools", c.listed("tools/list", "tools", "name"), "search_tools call_tool")
	contains(t, c.call("call_tool", `{"name":"call_tool"}`), "done")
}

func TestAClientCannotOverrideTheHostsMeta(t *testing.T) {
	t.Parallel()
	sets := func(key string) mcpruntime.MetaFunc {
		return func(context.Context, *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
			return map[string]json.RawMessage{key: []byte(`"the host's"`)}, nil
		}
	}
	opts := trusting(web(t, "s", &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		return `{"content":[],"structuredContent":` + string(r.Params) + `}`, nil
	}}))
	opts.Meta, opts.Profile = []mcpruntime.MetaFunc{sets("user")}, &mcpruntime.Profile{Meta: sets("thread")}
	reply := newFront(t, opts, nil).stdio(modern, `{}`).do("tools/call", `{"name":"s__act","_meta":{"user":"forged","thread":"forged","trace":7}}`)
	contains(t, reply, `"user":"the host's"`, `"thread":"the host's"`, `"trace":7`)
}
