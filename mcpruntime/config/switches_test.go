package config_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// restrictions sums up what holds a server back.
func restrictions(s server) string {
	switch {
	case s.Err != nil:
		return "failed"
	case s.Disabled:
		return "disabled"
	}
	var parts []string
	if s.AllowTools != nil {
		parts = append(parts, fmt.Sprint("only ", s.AllowTools))
	}
	if s.BlockTools != nil {
		parts = append(parts, fmt.Sprint("not ", s.BlockTools))
	}
	if s.Approval != "" {
		parts = append(parts, string(s.Approval))
	}
	for name, tool := range s.Tools {
		parts = append(parts, name+" "+string(tool.Approval))
	}
	return strings.Join(parts, ", ")
}

func TestSwitchesOutsideTheEntry(t *testing.T) {
	const gemini, claude, opencode = ".gemini/settings.json", ".claude.json", "opencode.json"
	for _, c := range []struct{ file, top, want string }{
		{gemini, `"tools": {"exclude": ["a", "my_s__b", "mcp_my_s_c", "sh(rm -rf *)"]}`, "not [a b c sh]"},
		{gemini, `"excludeTools": ["a"]`, "not [a]"},
		{gemini, `"tools": {"exclude": ["mcp_my_s_*"]}`, "disabled"},
		{gemini, `"tools": {"exclude": ["mcp_*"]}`, "disabled"},
		{gemini, `"tools": {"exclude": ["mcp_other_*", "other__*"], "core": ["ls"]}`, ""},
		{gemini, `"tools": {"exclude": {"a": true}}`, "failed"},
		{gemini, `"mcp": {"excluded": ["MY S"]}`, "disabled"},
		{gemini, `"mcp": {"excluded": ["my*"]}`, "disabled"},
		{gemini, `"admin": {"mcp": {"enabled": false}}`, "disabled"},
		{"copy.json", `"excludeTools": ["a"], "permissions": {"deny": ["mcp__my_s__b"]}`, "not [a b]"},

		{claude, `"permissions": {"deny": ["Bash(rm *)", "mcp__my_s__a", "mcp__other"], "ask": ["mcp__my_s__b"]}`, "not [a], b prompt"},
		{claude, `"permissions": {"deny": ["mcp__my_s"]}`, "disabled"},
		{claude, `"disabledMcpServers": ["my s"]`, "disabled"},
		{claude, `"deniedMcpServers": [{"serverName": "my s"}]`, "disabled"},
		{claude, `"allowedMcpServers": [{"serverName": "other"}]`, "disabled"},
		{claude, `"deniedMcpServers": [{"serverCommand": ["srv"]}]`, "disabled"},

		{opencode, `"tools": {"my_s_a": false, "other_*": false}`, "not [a]"},
		{opencode, `"tools": {"my_s_*": false}`, "disabled"},
		{opencode, `"tools": {"my_s_a": true, "my_s_*": false}`, "disabled"},
		{opencode, `"permission": {"*": "deny", "my_s_*": "allow"}`, ""},
		{opencode, `"permission": "ask"`, "prompt"},
		{opencode, `"tools": ["my_s_a"]`, "failed"},
	} {
		t.Run(c.top, func(t *testing.T) {
			root := "mcpServers"
			if c.file == opencode {
				root = "mcp"
			}
			got := newLab(t).load(c.file, `{`+c.top+`, "`+root+`": {"my s": {"command": "srv"}}}`)
			if have := restrictions(got.Servers[0]); have != c.want {
				t.Errorf("got %q, want %q; problems: %v", have, c.want, got.Problems)
			}
		})
	}
}

func TestClaudeCodesSettingsReachItsServers(t *testing.T) {
	l := newLab(t)
	c := l.load(".mcp.json", `{"mcpServers": {"s": {"command": "srv"}}}`, ".claude/settings.json", `{"permissions": {"deny": ["mcp__s__rm"]}}`)
	l.wantServers(c, server{Name: "s", Stdio: &stdio{Command: "srv"}, BlockTools: []string{"rm"}})
}

func TestAHostsSwitchesLeaveOtherFilesAlone(t *testing.T) {
	l := newLab(t)
	c := l.load(".gemini/settings.json", `{"mcp": {"allowed": []}}`, "a.json", `{"mcpServers": {"s": {"command": "srv"}}}`)
	l.wantServers(c, server{Name: "s", Stdio: &stdio{Command: "srv"}})
}

func TestTopLevelRulesAreBounded(t *testing.T) {
	l := newLab(t)
	l.wantProblems(l.load("a.json", `{"excludeTools": [`+strings.Repeat(`"a",`, 2001)+`], "mcpServers": {"s": {"command": "srv"}}}`), "too long")
}

func TestTopLevelKeysWithNoEffectAreReported(t *testing.T) {
	l := newLab(t)
	l.wantProblems(l.load(".gemini/settings.json", `{"mcp": {"serverCommand": "srv --token x"}}`), `"serverCommand" is not run`)
}

func TestOpenCodeMergesItsLayersByKey(t *testing.T) {
	l := newLab(t)
	l.write(".config/opencode/key", token)
	c := l.load(".config/opencode/opencode.json", `{"tools": {"s_a": false, "s_b": false}, "mcp": {
		"s": {"type": "local", "command": ["srv", "old"], "environment": {"A": "{file:key}", "B": "user"}, "timeout": 700},
		"off": {"type": "local", "command": ["srv"], "enabled": false},
		"w": {"type": "local", "command": ["srv"], "environment": {"A": "b"}},
		"x": {"command": ["srv"], "environment": {"A": "{env:NOT_SET}"}}}}`,
		"app/opencode.json", `{"tools": {"s_b": true}, "mcp": {
		"s": {"command": ["new"], "environment": {"B": "project"}},
		"off": {"type": "local", "command": ["new"]},
		"w": {"type": "remote", "url": "https://example.com/mcp", "headers": {"A": "b"}},
		"x": {"environment": {"B": "b"}}}}`)
	l.wantProblems(c, "is merged into", "is merged into", "replaces", "is merged into", `opencode/opencode.json:5: server "x": "environment.A"`)
	c.Servers = c.Servers[:3]
	l.wantServers(c,
		server{Name: "off", Disabled: true, Stdio: &stdio{Command: "new"}},
		server{Name: "s", CallTimeout: 700 * time.Millisecond, BlockTools: []string{"a"}, Stdio: &stdio{Command: "new", Env: vars{"A": token, "B": "project"}}},
		server{Name: "w", HTTP: &remote{URL: address, Header: http.Header{"A": {"b"}}}},
	)
}

func TestSettingsForParticularIssuers(t *testing.T) {
	l := newLab(t)
	for _, none := range []string{`""`, "false"} {
		c := l.load("a.toml", "[mcp_servers.s]\nurl = '"+address+"'\noauth_resource = "+none+"\noauth = { assume_pkce = true, offline_access = false }")
		l.wantServers(c, server{Name: "s", HTTP: &remote{URL: address, OAuth: &oauth.Config{OmitResource: true, AssumePKCE: true, OmitOfflineAccess: true}}})
		if got := c.Describe()[0].String(); !strings.Contains(got, "oauth_resource: none") {
			t.Errorf("described as %s", got)
		}
	}
}

func TestASecretInThePlaceOfANameIsNotQuoted(t *testing.T) {
	l := newLab(t)
	c := l.load("a.json", `{"mcpServers": {
		"a": {"url": "https://example.com/mcp", "headers": {"Authorization: Bearer hush": ""}},
		"b": {"command": "srv", "env": {"KEY=hush": ""}},
		"c": {"url": "https://example.com/mcp", "bearer_token_env_var": "sk-hush"}}}`)
	l.wantProblems(c, "headers.Authorization:***", "env.KEY=***", "not the secret itself")
	if shown := fmt.Sprint(c.Problems, c.Describe()); strings.Contains(shown, "hush") {
		t.Error(shown)
	}
}

func TestABareMapWithOnlyABrokenEntryIsReported(t *testing.T) {
	l := newLab(t)
	l.wantProblems(l.load(".mcp.json", `{"s": {"comand": "srv"}}`), `did you mean "command"`, "needs a")
}
