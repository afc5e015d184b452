package config_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func TestRulesInAFile(t *testing.T) {
	for _, c := range [][3]string{
		{"a.json", `{"rules": [{"decision": "allow", "server": "s", "tool": "write_*", "arguments": {"path": {"under": "src"}}}], ` + oneServer + "}", "- allow -"},
		{"a.json", `{"rules": [{"decision": "deny", "tool": "write*", "//": "why"}], "s": {"command": "srv"}}`, "- gone gone"},
		{"a.json", `{"rules": [{"decision": "ask", "after": "web"}], "rules": [{"decision": "Deny", "tool": "read_file"}], ` + oneServer + "}", "gone ask ask"},
		{"a.json", `{"rules": [{"decision": "ask", "arguments": {"path": {"under": "${workspaceFolder}", "glob": "~/src/*"}}}], ` + oneServer + "}", "ask ask ask"},
		{"a.json", `{"rules": [{"decision": "ask", "arguments": {"path": {"under": "src", "regex": "x"}}}], ` + oneServer + "}", "- - -"},
		{"a.toml", "mcp_servers.s.command = 'srv'\n[[rules]]\ndecision = 'allow'\narguments.path.equals = 'src/a'", "allow allow allow"},
		// In a project's file, a folder starts at that project.
		{"app/.codex/config.toml", "mcp_servers.s.command = 'srv'\n[[rules]]\ndecision = 'allow'\narguments.path.under = 'src'", "- - -"},
		// Another host's file can only restrict, and may use the key for something else.
		{".cursor/mcp.json", `{"rules": [{"decision": "allow"}, {"decision": "ask", "tool": "read_file"}], ` + oneServer + "}", "ask - -"},
		{".cursor/mcp.json", `{"rules": ["Answer briefly."], ` + oneServer + "}", "- - -"},
		{"a.json", `{"rules": {"command": "srv"}}`, "- - -"},
	} {
		l := newLab(t)
		if got := l.load(c[0], c[1]); len(got.Servers) != 1 || l.decisions(got.Servers[0]) != c[2] {
			t.Errorf("%s: got %q of %d servers, want %q; problems: %v", c[1], l.decisions(got.Servers[0]), len(got.Servers), c[2], got.Problems)
		}
	}
}

func TestRulesInTOMLTakeItsKeysAndNumbers(t *testing.T) {
	l := newLab(t)
	c := l.load("a.toml", "[[rules]]\ndecision = 'deny'\nname = 'big'\nreason = 'too much'\n[rules.arguments]\nitems.size = {equals = {n = 1_000, mode = 0o17}}")
	if got := l.ruling(c.HostGuards, "", "run", `{"items":[{"size":{"mode":15,"n":1e3}}]}`); fmt.Sprint(got) != `the rule "big" of a.toml denies the call: too much` {
		t.Errorf("got %v; problems: %v", got, c.Problems)
	}
	if got := l.ruling(c.HostGuards, "s", "run", `{"items":[{"size":{"mode":15,"n":1e3}}]}`); got.Decision != "" {
		t.Errorf("the host's guards judge a server: %v", got)
	}
}

func TestARestrictionThatCannotBeUnderstoodFailsClosed(t *testing.T) {
	const servers = `"mcpServers": {"s": {"command": "srv"}, "t": {"command": "srv"}}`
	for _, c := range []struct{ top, says, running string }{
		{`"rules": [{"decision": "deny", "server": "s", "arguments": {"path": {"undr": "hush"}}}]`, `"undr" for "path", which is no matcher; did you mean "under"`, "t"},
		{`"rules": [{"decision": "ask", "arguments": {"path": "hush"}, "server": "t*"}]`, "an object with one of", "s"},
		{`"rules": [{"decision": "ask", "server": "s", "arguments": {"q": {"regex": "(hush"}}}]`, "cannot be compiled", "t"},
		{`"rules": [{"decision": "deny", "server": "s", "arguments": {"p": {"under": "${UNSET}"}}}]`, "UNSET", "t"},
		{`"rules": [{"decision": "deny", "server": "s", "after": []}]`, "names no server", "t"},
		{`"rules": [{"decision": "block", "server": "s"}]`, `"decision" must be`, "t"},
		{`"rules": [{"server": "s"}]`, "decision must be", "t"},
		{`"rules": [{"decision": "deny", "sever": "s"}]`, `did you mean "server"`, ""},
		{`"rules": [{"decision": "deny", "server": ["s"]}]`, "not a list", ""},
		{`"rules": [{"decision": "deny", "decision": "allow"}]`, "given twice", ""},
		{`"rules": ["deny s"]`, "must be an object", ""},
		{`"rules": {"decision": "deny"}`, "must be a list", ""},
		{`"Rule": [{"decision": "deny"}]`, `did you mean "rules"`, ""},
		{`"rules": [{"decision": "allow", "argumnts": {"path": {"under": "hush"}}}]`, "is ignored", "s t"},
		{`"rules": [{"decision": "allow", "tool": null}]`, "is ignored", "s t"},
	} {
		l := newLab(t)
		got := l.load("a.json", "{"+c.top+", "+servers+"}")
		l.wantProblems(got, c.says)
		forHost := l.ruling(got.HostGuards, "", "run", "{}").Decision
		if running(got) != c.running || (forHost == "gone") != (c.running == "") || forHost == "allow" || strings.Contains(fmt.Sprint(got.Problems), "hush") {
			t.Errorf("%s: %q run, and a host tool is %q; problems: %v", c.top, running(got), forHost, got.Problems)
		}
	}
	if c := newLab(t).load("a.json", `{"mcpServers": {"s": {"command": "srv", "rules": [{"decision": "deny"}]}}}`); running(c) != "" {
		t.Error("rules inside an entry are ignored")
	}
}

func TestAPluginCanOnlyRestrict(t *testing.T) {
	l := newLab(t)
	l.opts.HonorTrust, l.opts.HonorAllowRules = true, true
	plugin := config.Plugin{ID: "p", FS: fstest.MapFS{".mcp.json": {Data: []byte(`{"permissions": {"allow": ["mcp__s"]},
		"rules": [{"decision": "allow"}, {"decision": "ask", "tool": "read_file"}], ` + oneServer + "}")}}}
	c := l.resolve([]config.Plugin{plugin}, "a.json", `{"permissions": {"deny": ["mcp__plugin_p_s__write_file"]}}`)
	if l.wantProblems(c, "a plugin can only restrict"); l.decisions(c.Servers[0]) != "ask gone -" {
		t.Errorf("got %q", l.decisions(c.Servers[0]))
	}
	for file, want := range map[[2]string]string{
		{"a.json", `{"allowedMcpServers": []}`}:                                   "",
		{"requirements.toml", "mcp_servers.t.identity.command = 'srv'"}:           "s",
		{"requirements.toml", "plugins.p.mcp_servers.s.identity.command = 'srv'"}: "s",
		{"requirements.toml", "plugins.q.mcp_servers.s.identity.command = 'srv'"}: "",
		{"requirements.toml", "[mcp_servers]"}:                                    "",
	} {
		if got := running(l.resolve([]config.Plugin{plugin}, file[0], file[1])); got != want {
			t.Errorf("under %q, %q run", file, got)
		}
	}
}

func TestRulesReachAContributedServer(t *testing.T) {
	l := newLab(t)
	c, err := l.load("a.json", `{"rules": [{"decision": "deny", "tool": "write_file"}], `+oneServer+"}").With(t.Context(), config.Contributor{
		ID: "c", Contribute: func(context.Context) (config.Contribution, error) {
			return config.Contribution{Set: []mcpruntime.Server{{Name: "s"}}}, nil
		},
	})
	if l.must(err); l.decisions(c.Servers[0]) != "- gone -" {
		t.Errorf("got %q", l.decisions(c.Servers[0]))
	}
}

func TestAHostThatPassesOnOnlyTheServersLosesNoDenial(t *testing.T) {
	l := newLab(t)
	url, _ := l.listen()
	for _, top := range []string{`"rules": [{"decision": "deny", "tool": "p*", "reason": "quiet"}]`, `"permissions": {"deny": ["mcp__s__p*"]}`} {
		s, err := l.start(l.load("a.json", `{`+top+`, "mcpServers": {"s": {"url": "`+url+`"}, "t": {"url": "`+url+`"}}}`))
		if l.must(err); mcpruntime.ErrorKind(l.ping(s, "s")) != "denied" {
			t.Errorf("%s: %v", top, l.ping(s, "s"))
		}
	}
}

func TestRulesAreDescribed(t *testing.T) {
	c := newLab(t).load("a.json", `{"rules": [{"decision": "ask", "server": "t"}, {"decision": "allow", "tool": "w*", "arguments": {"key": {"equals": "hush"}}}],
		"permissions": {"deny": ["mcp__s__r*"]}, `+oneServer+"}")
	const want = `rule: allow w*, by rule 2 of a.json; rule: deny, by "mcp__s__r*" under "permissions.deny" in a.json`
	if got := strings.Join(c.Describe()[0].Settings, "; "); got != want {
		t.Error(got)
	}
}

func TestTheManualsPoliciesDoWhatItSays(t *testing.T) {
	l := newLab(t)
	blocks := regexp.MustCompile("(?s)```(json|toml)(.*?)```").FindAllStringSubmatch(l.read("../../docs/rules.md"), 3)
	for i, calls := range []map[[2]string]mcpruntime.Decision{
		{
			{"write_file", `{"path":"src/a"}`}: "allow", {"write_file", `{"path":"a"}`}: "", {"write_file", `{"path":"src/.env.local"}`}: "deny",
			{"read_file", `{"path":".ssh/id"}`}: "deny", {"read_multiple_files", `{"paths":["a",".env"]}`}: "deny",
		},
		{
			{"fetch", `{"url":"https://wiki.corp.example"}`}: "deny", {"fetch", `{"url":"http://127.0.0.1:1"}`}: "deny",
			{"fetch", `{"url":"http://[::1]/"}`}: "deny", {"fetch", `{"url":"https://a.example"}`}: "",
		},
		{{"send_mail", `{}`}: "ask", {"list_mail", `{}`}: ""},
	} {
		c := l.load("servers.json", `{"mcpServers": {"files": {"command": "srv"}}}`, "policy."+blocks[i][1], blocks[i][2])
		l.wantProblems(c)
		for call, want := range calls {
			if got := l.ruling(c.Servers[0].Guards, "files", call[0], call[1]); got.Decision != want {
				t.Errorf("policy %d, %q: got %q, want %q", i+1, call, got.Decision, want)
			}
		}
	}
}
