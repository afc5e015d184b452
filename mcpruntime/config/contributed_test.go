package config_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func setting(server mcpruntime.Server) config.Contributor {
	return config.Contributor{ID: "host", Contribute: func(context.Context) (config.Contribution, error) {
		return config.Contribution{Set: []mcpruntime.Server{server}}, nil
	}}
}

func TestOtherHostsRulesReachContributedServers(t *testing.T) {
	const claude, gemini = ".claude/settings.json", ".gemini/settings.json"
	for _, c := range []struct{ file, content, added, replacing string }{
		{claude, `{"permissions": {"deny": ["mcp__s__write_*"], "ask": ["mcp__s"]}}`, "ask gone gone", "ask gone gone"},
		{claude, `{"permissions": {"deny": ["mcp__s"]}}`, "disabled", "disabled"},
		{claude, `{"permissions": {"deny": ["mcp__t"], "allow": ["mcp__s"]}}`, "- - -", "- - -"},
		{claude, `{"deniedMcpServers": [{"serverCommand": ["hosted"]}]}`, "disabled", "disabled"},
		{claude, `{"deniedMcpServers": [{"serverCommand": ["srv"]}]}`, "- - -", "- - -"},
		{claude, `{"allowedMcpServers": [{"serverCommand": ["srv"]}]}`, "- - -", "disabled"},
		{"requirements.toml", "[mcp_servers.s.identity]\ncommand = 'srv'", "- - -", "disabled"},
		{"policy.toml", geminiPolicy(`decision = "ask_user"; priority = 1; mcpName = "s"; toolName = "read_file"`), "ask - -", "ask - -"},
		// The entry that is replaced is Claude Code's, which these do not reach.
		{gemini, `{"mcp": {"allowed": ["t"]}, "tools": {"exclude": ["mcp_s_read_file"]}}`, "gone - -", "- - -"},
		{"opencode.json", `{"permission": {"s_write_file": "deny"}}`, "- gone -", "- - -"},
	} {
		for entries, want := range map[string]string{`"mcpServers": {}`: c.added, oneServer: c.replacing} {
			l := newLab(t)
			got, err := l.load(".mcp.json", "{"+entries+"}", c.file, c.content).With(t.Context(), setting(server{Name: "s", Stdio: &mcpruntime.Stdio{Command: "hosted"}}))
			if err != nil {
				t.Fatal(err)
			}
			reported := strings.Contains(fmt.Sprint(got.Problems), "is switched off by")
			if decisions := l.decisions(got.Servers[0]); decisions != want || want == "disabled" && !reported {
				t.Errorf("%s, with %s: got %q, want %q; problems: %v", c.content, entries, decisions, want, got.Problems)
			}
		}
	}
}

func TestRestrictingLeavesAContributorsServerAsItWas(t *testing.T) {
	base := newLab(t).load(".claude/settings.json", `{"permissions": {"deny": ["mcp__s__a"], "ask": ["mcp__s__b"]}}`)
	own := server{Name: "s", Stdio: &mcpruntime.Stdio{Command: "hosted"}, BlockTools: make([]string, 0, 1), Tools: map[string]mcpruntime.ToolSettings{}}
	got, err := base.With(t.Context(), setting(own))
	if err != nil {
		t.Fatal(err)
	}
	if s := got.Servers[0]; len(s.BlockTools) != 1 || len(s.Tools) != 1 || own.BlockTools[:1][0] != "" || len(own.Tools) != 0 {
		t.Errorf("got %v and %v, and the contributor has %q and %v", s.BlockTools, s.Tools, own.BlockTools[:1], own.Tools)
	}
}
