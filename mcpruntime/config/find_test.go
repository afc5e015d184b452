package config_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func TestFind(t *testing.T) {
	l := newLab(t)
	l.vars["CODEX_HOME"] = filepath.Join(l.home, "cx")
	l.opts.Env.Dir = filepath.Join(l.project, "src")
	l.write("app/.git/HEAD", "")
	l.write(".mcp.json", "above the repository")
	want := []config.File{
		{Path: l.write("cx/config.toml", "never parsed"), Dialect: config.Codex},
		{Path: l.write(".cursor/mcp.json", ""), Dialect: config.Cursor},
		{Path: l.write("app/.vscode/mcp.json", ""), Dialect: config.VSCode},
		{Path: l.write("app/src/.mcp.json", ""), Dialect: config.ClaudeCode},
	}
	if diff := cmp.Diff(want, config.Find(l.opts.Env)); diff != "" {
		t.Error(diff)
	}
	if got := config.Find(config.Environment{}); got != nil {
		t.Errorf("an empty environment found %v", got)
	}
}

func TestFindFollowsEachHostsVariables(t *testing.T) {
	l := newLab(t)
	l.opts.Env.Dir = l.project
	for name, dir := range (vars{"CLAUDE_CONFIG_DIR": "cc", "GEMINI_CLI_HOME": "g", "LOCALAPPDATA": "local"}) {
		l.vars[name] = filepath.Join(l.home, dir)
	}
	for _, unused := range []string{".claude.json", ".claude/settings.json", ".gemini/settings.json"} {
		l.write(unused, "")
	}
	want := []config.File{
		{Path: l.write("local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json", ""), Dialect: config.ClaudeDesktop},
		{Path: l.write("cc/.claude.json", ""), Dialect: config.ClaudeCode},
		{Path: l.write("cc/settings.json", `{"mcpServers": {"unread": {"command": "srv"}}}`), Dialect: config.ClaudeCode, RestrictionsOnly: true},
		{Path: l.write("g/.gemini/settings.json", `{"mcpServers": {"Maps": {"command": "srv", "cwd": "."}}}`), Dialect: config.Gemini},
		{Path: l.write("g/.gemini/mcp-server-enablement.json", `{"maps": {"enabled": false}}`), Dialect: config.Gemini, RestrictionsOnly: true},
		{Path: l.write("app/.mcp.json", `{"mcpServers": {"s": {"command": "srv"}}}`), Dialect: config.ClaudeCode},
		{Path: l.write("app/.claude/settings.local.json", `{"permissions": {"deny": ["mcp__s__rm"]}}`), Dialect: config.ClaudeCode, RestrictionsOnly: true},
		{Path: l.write("app/.opencode/opencode.jsonc", ""), Dialect: config.OpenCode},
		{Path: l.write("app/.crush.json", ""), Dialect: config.Crush},
		{Path: l.write("app/.continue/mcpServers/docs.yaml", ""), Dialect: config.Continue},
	}
	found := config.Find(l.opts.Env)
	if diff := cmp.Diff(want, found); diff != "" {
		t.Error(diff)
	}
	c, err := config.Resolve(&l.opts, config.Layers{Files: found})
	l.must(err)
	l.wantServers(c,
		server{Name: "Maps", Disabled: true, Stdio: &stdio{Command: "srv", Dir: l.project}},
		server{Name: "s", BlockTools: []string{"rm"}, Stdio: &stdio{Command: "srv"}})
	l.wantProblems(c, `mcp-server-enablement.json:1: server "Maps": is switched off by "maps.enabled"`)
}

// loadRestricted loads one file, and those that restrict it.
func (l *lab) loadRestricted(path string) (*config.Config, error) {
	files := []config.File{{Path: path}}
	return config.Resolve(&l.opts, config.Layers{Files: slices.Concat(files, config.RestrictionFiles(l.opts.Env, files...))})
}

func TestRestrictionFiles(t *testing.T) {
	const rejected, off = `{"disabledMcpjsonServers": ["s"]}`, `{"s": {"enabled": false}}`
	for _, c := range []struct{ named, other, content, want string }{
		{"app/.mcp.json", "app/.claude/settings.local.json", rejected, "disabled"},
		{"app/.mcp.json", "app/.claude/settings.json", `{"permissions": {"ask": ["mcp__s"]}, "statusLine": {"command": "ls"}}`, "prompt"},
		{"app/.mcp.json", ".claude/settings.json", `{"permissions": {"deny": ["mcp__s__rm"]}}`, "not [rm]"},
		{"app/.mcp.json", ".claude.json", `{"mcpServers": {"t": {"command": "srv"}}, "projects": {"@PROJECT": ` + rejected + `}}`, "disabled"},
		{"app/.mcp.json", "other/.claude/settings.json", rejected, ""},
		{"app/.mcp.json", "app/.claude", "a file in the folder's place", ""},
		{"app/.cursor/mcp.json", "app/.claude/settings.json", rejected, ""},
		{"cc/.claude.json", "cc/settings.json", `{"deniedMcpServers": [{"serverName": "s"}]}`, "disabled"},
		{"app/.gemini/settings.json", "app/.gemini/mcp-server-enablement.json", off, "disabled"},
		{"app/.gemini/settings.json", ".gemini/mcp-server-enablement.json", off, "disabled"},
		{"app/.gemini/settings.json", ".gemini/mcp-server-enablement.json", `{"s": {"enabled": true}, "t": {"enabled": false}}`, ""},
		{"app/.gemini/settings.json", ".gemini/mcp-server-enablement.json", `{"s": false}`, "failed"},
		{"app/.gemini/settings.json", ".gemini/settings.json", `{"mcp": {"excluded": ["s"]}}`, "disabled"},
		{"x/gemini-extension.json", ".gemini/mcp-server-enablement.json", `{"ext:x:s": {"enabled": false}}`, "disabled"},
		{"x/.claude-plugin/plugin.json", ".claude/settings.json", `{"permissions": {"deny": ["mcp__plugin_x_s__rm"]}}`, "not [rm]"},
		{"goose/config.yaml", "goose/permission.yaml", "user: {never_allow: [s__rm], ask_before: [s__mv], always_allow: [s__ls]}", "not [rm], mv prompt"},
	} {
		t.Run(c.named+" "+c.other, func(t *testing.T) {
			l := newLab(t)
			l.write(c.named, `{"mcpServers": {"s": {"command": "srv"}}}`)
			l.write(c.other, strings.ReplaceAll(c.content, "@PROJECT", filepath.ToSlash(l.project)))
			got, err := l.loadRestricted(c.named)
			l.must(err)
			if len(got.Servers) != 1 || restrictions(got.Servers[0]) != c.want {
				t.Fatalf("got %+v, want %q; problems: %v", got.Servers, c.want, got.Problems)
			}
			if by := got.Describe()[0].DisabledBy; c.want == "disabled" && (!strings.Contains(by, filepath.FromSlash(c.other)) || got.Problems[0].Kind != config.ProblemDisabled) {
				t.Errorf("disabled by %q; problems: %v", by, got.Problems)
			}
		})
	}
}

func TestABrokenRestrictionFileLetsNothingRun(t *testing.T) {
	l := newLab(t)
	l.write("app/.claude/settings.json", `{"permissions": {"deny": [`)
	if _, err := l.loadRestricted(l.write("app/.mcp.json", declares("srv", "s"))); !errors.As(err, new(*config.SyntaxError)) {
		t.Errorf("got %v", err)
	}
}
