package main

import (
	"bufio"
	"context"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// served is go-sdk's client of a running serve.
type served struct {
	*mcp.ClientSession
	t *testing.T
}

func connectTo(l *lab, transport mcp.Transport, opts *mcp.ClientOptions) served {
	l.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, opts).Connect(l.Context(), transport, nil)
	must(l.T, err)
	l.Cleanup(func() { _ = session.Close() })
	return served{session, l.T}
}

func serveOnStdio(l *lab, opts *mcp.ClientOptions, flags ...string) served {
	l.Helper()
	return connectTo(l, &mcp.CommandTransport{Command: l.command(append([]string{"serve"}, flags...)...)}, opts)
}

// serveOnHTTP serves on loopback until the test ends, and returns the URL.
func serveOnHTTP(l *lab, flags ...string) string {
	l.Helper()
	cmd := l.command(append([]string{"serve", "--http", "127.0.0.1:0"}, flags...)...)
	stderr, err := cmd.StderrPipe()
	must(l.T, err)
	must(l.T, cmd.Start())
	l.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	line, err := bufio.NewReader(stderr).ReadString('\n')
	must(l.T, err)
	return regexp.MustCompile(`http://\S+/mcp`).FindString(line)
}

func (s served) call(name string, arguments object) string {
	s.t.Helper()
	res, err := s.CallTool(s.t.Context(), &mcp.CallToolParams{Name: name, Arguments: arguments})
	if err != nil {
		return err.Error()
	}
	return res.Content[0].(*mcp.TextContent).Text
}

func (s served) tools() (names []string) {
	s.t.Helper()
	for tool, err := range s.Tools(s.t.Context(), nil) {
		must(s.t, err)
		names = append(names, tool.Name)
	}
	return names
}

func TestServeSaysHowToAllowAToolAndHowToLogIn(t *testing.T) {
	_, entry := child(t, "plain")
	l := newLab(t, object{"s": entry, "web": object{"url": protectedServer(t), "oauth": object{"client_id": "mine"}}})
	s := serveOnStdio(l, nil)
	contains(t, s.call("s__act", nil), "approval_mode", "tools.act", "--yes")
	contains(t, s.call("web__echo", nil), "mcpmoor login web --config ", filepath.Join(filepath.Base(l.dir), "servers.json"), "--home ")
	l.env = []string{"BROWSER=" + self()}
	l.run(0, "login", "web")
	contains(t, s.call("web__act", nil), "approval_mode")
}

func TestServeAppliesRulesAndTheLock(t *testing.T) {
	_, entry := child(t, "plain", "required", true, "enabled_tools", []string{"act", "echo"})
	l := newLab(t, object{"s": entry})
	l.run(0, "lock", "--lock", "tools.lock")
	delete(entry, "enabled_tools")
	l.write("servers.json", marshal(object{"mcpServers": object{"s": entry}, "rules": []object{{"decision": "deny", "arguments": object{"n": object{"equals": 1}}, "reason": "not one"}}}))
	s := serveOnStdio(l, nil, "--yes", "--plain-names")
	contains(t, s.call("echo", object{"n": 1}), "not one")
	contains(t, s.call("echo", object{"n": 2}), `{"n":2}`)

	c, other := child(t, "plain", "required", true)
	l.configure(object{"s": entry, "new": other})
	s = serveOnStdio(l, nil, "--yes", "--lock", "tools.lock")
	contains(t, strings.Join(s.tools(), " "), "s__act")
	lacks(t, strings.Join(s.tools(), " "), "new__")
	s.call("new__act", nil)
	equal(t, len(c.Noted("acts")), 0)
}

func TestServeInCodeModeAsksTheClientAboutEachCall(t *testing.T) {
	l, _ := labWith(t, "asks", "required", true)
	var asked []string
	s := serveOnStdio(l, &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		asked = append(asked, req.Params.Message)
		return &mcp.ElicitResult{Action: "accept"}, nil
	}}, "--code-mode")
	equal(t, s.tools(), []string{"run_code"})
	contains(t, s.call("run_code", object{"code": `return await tools.s.act({message: "Sure?", requestedSchema: {type: "object", properties: {}}})`}), "accept")
	contains(t, strings.Join(asked, "\n"), `Allow "s" to run "act"?`, "\nSure?")
}

func TestServeRefusesToServeItself(t *testing.T) {
	for _, version := range []string{"2026-07-28", "2025-11-25", "2025-03-26"} {
		t.Run(version, func(t *testing.T) {
			l := newLab(t, nil)
			path := filepath.Join(l.dir, "servers.json")
			l.configure(object{"self": object{
				"command": self(), "args": []string{"serve", "--config", path, "--home", l.dir}, "env": object{roleVariable: "command"}, "protocol_version": version,
			}})
			contains(t, serveOnStdio(l, nil).call("self__x", nil), `server "self" did not start: the proxy is among its own servers`)
		})
	}
}

// bearer sends a token with every request.
type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	r.Close = true
	return http.DefaultTransport.RoundTrip(r)
}

func TestServeOverHTTP(t *testing.T) {
	l, _ := labWith(t, "plain", "required", true)
	l.env = []string{"TOKEN=hush-0123456789"}
	url := serveOnHTTP(l, "--token-env", "TOKEN", "--search", "--yes")

	resp, err := (&http.Client{Transport: bearer("guess")}).Post(url, "application/json", nil)
	must(t, err)
	must(t, resp.Body.Close())
	equal(t, resp.StatusCode, http.StatusUnauthorized)
	s := connectTo(l, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer("hush-0123456789")}}, nil)
	equal(t, s.tools(), []string{"search_tools", "call_tool"})
	lacks(t, s.call("call_tool", object{"name": "s__info"}), "hush")
}

func TestServeBridgesStdioAndHTTPWithNoConfig(t *testing.T) {
	l := newLab(t, nil)
	url := serveOnHTTP(l, direct(library(), "--yes")...)
	s := serveOnStdio(l, nil, "--yes", "--url", url)
	equal(t, s.tools(), []string{"borrow"})
	equal(t, s.call("borrow", object{"title": "Emma"}), "lent Emma")
	read, err := s.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "lib://hours"})
	must(t, err)
	equal(t, read.Contents[0].Text, "9 to 5")

	refusal := serveOnStdio(l, nil, "--url", url).call("borrow", object{"title": "Emma"})
	contains(t, refusal, "--yes")
	lacks(t, refusal, "config")
	url = protectedServer(t)
	contains(t, serveOnStdio(l, nil, "--url", url).call("act", nil), "To log in, run: mcpmoor login ", "--url "+url)
}

func TestServeFindsAPlainNameOnceTheUserHasLoggedIn(t *testing.T) {
	l := newLab(t, object{"web": object{"url": protectedServer(t), "required": true, "oauth": object{"client_id": "mine"}}})
	s := serveOnStdio(l, nil, "--yes", "--plain-names")
	contains(t, s.call("act", nil), "mcpmoor login web")
	l.env = []string{"BROWSER=" + self()}
	l.run(0, "login", "web")
	equal(t, s.call("act", nil), "done")
}

func TestServeFitsSchemasToAProvider(t *testing.T) {
	l := newLab(t, object{"s": library()})
	for provider, strict := range map[string]bool{"anthropic": true, "gemini": false} {
		s := serveOnStdio(l, nil, "--yes", "--provider", provider)
		equal(t, s.call("s__borrow", object{"title": "Emma"}), "lent Emma")
		listed, err := s.ListTools(t.Context(), nil)
		must(t, err)
		equal(t, strings.Contains(marshal(listed.Tools), "additionalProperties"), strict)
	}
}

func TestServeRefusesBadFlags(t *testing.T) {
	l, _ := labWith(t, "plain")
	for want, flags := range map[string][]string{
		"pass --token-env":  {"--http", ":0"},
		"HOST:PORT":         {"--http", "8080"},
		"unset or empty":    {"--http", "127.0.0.1:0", "--token-env", "UNSET"},
		"need --http":       {"--token-env", "PATH"},
		"no scheme or port": {"--http", "127.0.0.1:0", "--allow-host", "mcp.example:443"},
		"no path":           {"--http", "127.0.0.1:0", "--allow-origin", "https://app.example/"},
		"not both":          {"--search", "--code-mode"},
	} {
		_, stderr := l.run(2, append([]string{"serve"}, flags...)...)
		contains(t, stderr, want)
	}
}
