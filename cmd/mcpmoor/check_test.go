package main

import (
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// check runs the command on a server, and returns its report.
func (l *lab) check(server *testserver.Server, status int, flags ...string) checkJSON {
	l.Helper()
	out, _ := l.run(status, append(flags, "--json", "--url", server.Listen(l.T))...)
	return decode[checkJSON](l.T, out)
}

func withTools(tools ...string) *testserver.Server {
	return &testserver.Server{Tools: func(*testserver.Request) []string { return tools }}
}

func TestCheckFailsOnlyForWhatWasAsked(t *testing.T) {
	const bounded = `{"name":"t","description":"d","inputSchema":{"type":"object","properties":{"n":{"type":"integer","minimum":1}}}}`
	l := newLab(t, nil)
	report := l.check(withTools(bounded), 0, "check", "--strict")
	equal(t, report.Notes, []string{`tool "t": n: "minimum" moved to the description (anthropic-strict)`})
	equal(t, report.Sizes, []sizeJSON{{"t", 82, 21}})
	equal(t, l.check(withTools(bounded), exitFailed, "check", "--strict", "--provider", "anthropic-strict").Warnings, report.Notes)
	l.check(withTools(bounded), 0, "check", "--strict", "--provider", "openai", "--max-tokens", "21")
	l.check(withTools(bounded), exitFailed, "check", "--max-tokens", "20")

	const plain = `{"name":"1t","inputSchema":{"type":"object"}}`
	contains(t, marshal(l.check(withTools(plain), 0, "check", "--provider", "openai").Warnings), "rename", "no description", "properties")
	l.check(withTools(plain), exitFailed, "check", "--strict")
}

func TestCheckReportsFailedListings(t *testing.T) {
	server := withTools()
	server.Capabilities = `{"tools":{},"prompts":{},"resources":{}}`
	server.Handlers = map[string]testserver.Handler{
		"ping":                     testserver.Fail(-32603, "no pong", ""),
		"resources/list":           testserver.Reply(`{"resources":[],"nextCursor":"again"}`),
		"resources/templates/list": testserver.Fail(-32603, "no templates", ""),
	}
	report := newLab(t, nil).check(server, exitFailed, "check")
	contains(t, marshal(report.Errors), "no pong", "cursor", "no templates", "prompts/list is not implemented")
}

func TestCheckSeesTheWholeHandshakeEachTime(t *testing.T) {
	l, _ := labWith(t, "plain")
	l.run(0, "tools", "--refresh")
	_, errs := l.run(0, "check", "s", "--wire")
	contains(t, errs, "server/discover")
}

func TestMaskingMakesNoViolation(t *testing.T) {
	l := newLab(t, nil)
	l.run(0, direct(library(), "check", "--env", "A=resources", "--env", "B=inputSchema", "--env", "USE_AUTH=true")...)
}

func TestViolationsAreFound(t *testing.T) {
	const (
		legacy = `{"id":1,"method":"tools/list"}`
		modern = `{"id":1,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`
		tool   = `{"name":"t","inputSchema":{}}`
	)
	result := func(text string) string { return `{"jsonrpc":"2.0","id":1,"result":` + text + `}` }
	for _, c := range []struct{ sent, received, want string }{
		{legacy, `{"id":1,"result":{"tools":[]}}`, `a message lacks "jsonrpc": "2.0"`},
		{legacy, `{"jsonrpc":"2.0","id":"1","result":{}}`, "id is not exactly"},
		{legacy, `{"jsonrpc":"2.0","id":1,"result":{},"error":null}`, "not both"},
		{legacy, `{"jsonrpc":"2.0","id":1,"error":{"code":"1","message":""}}`, `"code" must be of type number`},
		{legacy, `{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":""}}`, "tools/list is not implemented"},
		{legacy, result(`{"tools":null}`), `"tools" must be of type array`},
		{legacy, result(`{"tools":[{"name":"t"}]}`), `item "t" lacks "inputSchema"`},
		{legacy, result(`{"tools":[` + tool + `,` + tool + `]}`), "listed twice"},
		{legacy, `[` + result(`{"tools":[]}`) + `]`, "batch"},
		{legacy, `[1, 2]`, "logs belong on standard error"},
		{legacy, byteOrderMark + result(`{"tools":[]}`), "byte order mark"},
		{modern, result(`{"tools":[],"resultType":"complete","cacheScope":"public"}`), `lacks "ttlMs"`},
		{`{"id":1,"method":"server/discover"}`, `{"jsonrpc":"2.0","method":"notifications/message"}`, "server/discover got no answer"},
		{`{"id":1,"method":"initialize"}`, result(`{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s"}}`), `serverInfo lacks "version"`},
	} {
		checker := newProtocolChecker()
		checker.version, checker.capabilities = "2025-11-25", members{"tools": []byte("{}")}
		checker.observe(mcpruntime.Traffic{Kind: mcpruntime.TrafficSent, Text: c.sent})
		checker.observe(mcpruntime.Traffic{Kind: mcpruntime.TrafficReceived, Text: c.received})
		if got := checker.violations(); len(got) != 1 || !strings.Contains(got[0], c.want) {
			t.Errorf("%s: got %q, want one with %q", c.received, got, c.want)
		}
	}
}

func TestRefusedSchemasAreFound(t *testing.T) {
	const lookahead = `"p":{"type":"string","pattern":"^(?!x)"}`
	const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#",`
	with := func(top, properties string) string {
		return `{` + top + `"type":"object","properties":{` + properties + `}}`
	}
	for input, want := range map[string]string{
		`{}`:                             `"type": "object"`,
		with(`"anyOf":[{}],`, ""):        `Anthropic and OpenAI refuse "anyOf"`,
		with(`"not":{},`, ""):            `OpenAI refuses "not"`,
		with("", `"$filter":{}`):         `Anthropic refuses the property name "$filter"`,
		with("", `"a":{"type":"array"}`): "the array a,",
		with("", `"a":{"type":"array","items":true}`):                      "the array a,",
		with("", `"a":{"additionalProperties":{"type":["array","null"]}}`): "the array a.*,",
		with("", `"a":{"type":"text"}`):                                    "at /properties/a/type",
		with("", lookahead+`,"z":{"$ref":"#/$defs/gone"}`):                 "#/$defs/gone not found",
		with("", `"a":{"$ref":"https://example.com/a"}`):                   "which hosts do not load",
		with(draft7, `"a":{"type":"array","items":[{}]}`):                  "draft 2020-12, where this one is not valid: at /properties/a/items",
	} {
		if got := refusals([]byte(input)); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: got %q, want one with %q", input, got, want)
		}
	}
	equal(t, refusals([]byte(with(draft7+`"patternProperties":{"(?=a)":{}},`, lookahead+`,"pattern":{"type":"string"}`))), nil)
}
