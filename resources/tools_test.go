package resources_test

import (
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/resources"
)

func TestListTools(t *testing.T) {
	server := script(t, "s", handlers{
		"resources/list": paged(map[string]string{
			"start": `{"resources":[{"uri":"a?x&y","name":"A","server":"forged","_meta":{"k":"hidden"},"icons":[{"src":"data:,"}]}],"nextCursor":" 2"}`,
			" 2":    `{"resources":[{"uri":"b","name":"B"}]}`,
		}),
		"resources/templates/list": testserver.Reply(`{"resourceTemplates":[{"uriTemplate":"t:{x}","name":"T"}]}`),
	})
	broken := script(t, "broken", handlers{"resources/list": testserver.Fail(-32603, "no disk", "")})
	var events mcptest.Recorder
	s := open(t, mcpruntime.SessionOptions{Tools: resources.Tools(nil), Sink: &events}, server.declared, broken.declared)
	const a, b = `{"server":"s","name":"A","uri":"a?x&y"}`, `{"server":"s","name":"B","uri":"b"}`

	for _, absent := range []string{``, `{}`, `{"server":null,"cursor":null}`, `{"server":" ","cursor":""}`} {
		got := call(t, s, resources.ListToolName, absent).Text()
		if !strings.HasPrefix(got, `{"resources":[`+a+`,`+b+`],"errors":[{"server":"broken","error":`) || !strings.Contains(got, "no disk") {
			t.Errorf("%s gave %s", absent, got)
		}
	}
	equal(t, call(t, s, resources.ListToolName, `{"server":" s "}`).Text(), `{"resources":[`+a+`],"nextCursor":" 2"}`)
	equal(t, call(t, s, resources.ListToolName, `{"server":"s","cursor":" 2"}`).Text(), `{"resources":[`+b+`]}`)
	equal(t, call(t, s, resources.TemplatesToolName, `{}`).Text(), `{"resourceTemplates":[{"server":"s","name":"T","uriTemplate":"t:{x}"}]}`)
	equal(t, call(t, s, resources.TemplatesToolName, `{"server":"broken"}`).Text(), `{"resourceTemplates":[]}`)
	equal(t, len(sources(s)), 4)

	narrow := must(s.Subagent(&mcpruntime.SubagentOptions{Servers: []string{"broken"}}))
	equal(t, mcpruntime.ErrorKind(call(t, narrow, resources.ListToolName, `{"server":"s"}`).Err), "not_found")
	_ = s.Close()
	equal(t, []int{len(events.Events(mcpruntime.EventCallStart)), len(events.Events(mcpruntime.EventCallEnd))}, []int{9, 9})
}

func TestToolFailuresReachTheModel(t *testing.T) {
	s := open(t, mcpruntime.SessionOptions{Tools: resources.Tools(nil)}, mcptest.NewServer(library(1, mcp.ServerOptions{})).Declare("docs"))
	for _, c := range []struct{ tool, arguments, kind, says string }{
		{resources.ListToolName, `{"cursor":"2"}`, "invalid_arguments", "needs the server"},
		{resources.ListToolName, `{"server":7}`, "invalid_arguments", "server"},
		{resources.ListToolName, `{"server":"dogs"}`, "not_found", `["docs"]`},
		{resources.ReadToolName, `{"server":"docs"}`, "invalid_arguments", "uri"},
		{resources.ReadToolName, `{"server":" ","uri":"doc:0"}`, "invalid_arguments", "needs a server"},
		{resources.ReadToolName, `{"server":"docs","uri":"doc:9"}`, "server_error", "not found"},
	} {
		if res := call(t, s, c.tool, c.arguments); mcpruntime.ErrorKind(res.Err) != c.kind || !strings.Contains(res.Text(), c.says) {
			t.Errorf("%s %s: %s, %q", c.tool, c.arguments, mcpruntime.ErrorKind(res.Err), res.Text())
		}
	}
	if _, err := resources.Tools(nil)[0].Executor.CallTool(t.Context(), &mcpruntime.Call{}); err == nil {
		t.Error("a tool ran with no Session")
	}
}

func TestToolsObeyTheBudget(t *testing.T) {
	long := strings.Repeat("word ", 2000)
	server := script(t, "s", handlers{
		"resources/read": testserver.Reply(`{"contents":[{"uri":"a","text":"` + long + `"}]}`),
		"resources/list": testserver.Reply(`{"resources":[{"uri":"a","description":"` + long + `"}],"nextCursor":"NEXT"}`),
	})
	s := open(t, mcpruntime.SessionOptions{Tools: resources.Tools(nil), MaxResultBytes: 1000}, server.declared)
	read, list := call(t, s, resources.ReadToolName, `{"server":"s","uri":"a"}`), call(t, s, resources.ListToolName, `{"server":"s"}`)
	for _, res := range []*mcpruntime.Result{read, list} {
		if text := res.Text(); len(text) > 1000 || !strings.Contains(text, mcpruntime.PageToolName) {
			t.Errorf("the model got %d bytes: %s", len(text), text)
		}
	}
	equal(t, read.Full[0].(*mcp.EmbeddedResource).Resource.Text, long)
	equal(t, strings.HasSuffix(list.Text(), `"nextCursor":"NEXT"}`), true)
}
