package config_test

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// plugin takes pairs of a file's name and its content.
func (l *lab) plugin(id string, pairs ...string) config.Plugin {
	files := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return config.Plugin{ID: id, FS: files, Root: filepath.Join(l.home, id)}
}

// declares returns a file in which each server's command is who.
func declares(who string, names ...string) string {
	for i, name := range names {
		names[i] = `"` + name + `": {"command": "` + who + `"}`
	}
	return "{" + strings.Join(names, ",") + "}"
}

func contributes(id string, changes config.Contribution) config.Contributor {
	return config.Contributor{ID: id, Contribute: func(context.Context) (config.Contribution, error) { return changes, nil }}
}

func commands(c *config.Config) vars {
	got := vars{}
	for _, s := range c.Servers {
		got[s.Name] = s.Stdio.Command
	}
	return got
}

func TestPrecedence(t *testing.T) {
	l := newLab(t)
	selected := l.plugin("sel", ".mcp.json", declares("sel", "b", "c"))
	selected.Selected = true
	base := l.resolve([]config.Plugin{
		l.plugin("first", ".mcp.json", declares("first", "a", "b")), l.plugin("second", ".mcp.json", declares("second", "a")), selected,
	}, "user.json", declares("user", "c", "d"), "project.json", declares("project", "d", "e", "f"))
	own := func(command string) []server { return []server{{Name: "e", Stdio: &stdio{Command: command}}} }
	c, err := base.With(t.Context(),
		contributes("x", config.Contribution{Set: own("x")}), contributes("y", config.Contribution{Set: own("y"), Remove: []string{"f", "z"}}))
	l.must(err)
	if diff := cmp.Diff(vars{"a": "first", "b": "sel", "c": "user", "d": "project", "e": "y"}, commands(c)); diff != "" {
		t.Error(diff)
	}
	l.wantProblems(c, `"a": replaces the entry in plugin "second"`, `"b": replaces the entry in plugin "first"`,
		`"c": replaces the entry in plugin "sel"`, `project.json:1: server "d": replaces the entry in user.json:1`,
		`contributor "x": server "e": replaces`, `"f": removes the entry in project.json`, `replaces the entry in contributor "x"`)
	if got := commands(base); got["e"] != "project" || got["f"] != "project" || len(base.Problems) != 4 {
		t.Errorf("With changed its receiver: %v", got)
	}
	if got := c.Servers[4].Source; got != (mcpruntime.Source{Contributor: "y"}) {
		t.Errorf("Source = %+v", got)
	}
	_, err = base.With(t.Context(), config.Contributor{ID: "x", Contribute: func(context.Context) (config.Contribution, error) {
		return config.Contribution{}, fs.ErrClosed
	}})
	if !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestABrokenWinnerLetsNothingThrough(t *testing.T) {
	l := newLab(t)
	for _, entry := range []string{`{"args": 5}`, `null`, `{"enabled": false}`} {
		c := l.resolve([]config.Plugin{l.plugin("p", ".mcp.json", declares("p", "s"))},
			"user.json", declares("user", "s"), "project.json", `{"mcpServers": {"s": `+entry+`}}`)
		if s := c.Servers[0]; len(c.Servers) != 1 || s.Stdio != nil || s.Err == nil {
			t.Errorf("%s: got %+v", entry, c.Servers)
		}
	}
}

func TestPluginManifests(t *testing.T) {
	l := newLab(t)
	a := l.plugin("a", ".codex-plugin/plugin.json", `{"interface": {"displayName": "Plugin A"}, "mcpServers": "./conf/mcp.json"}`,
		"conf/mcp.json", `{"mcpServers": {"a": {"command": "${CLAUDE_PLUGIN_ROOT}/srv", "cwd": "bin", "envFile": "${CLAUDE_PLUGIN_ROOT}/.env"}}}`,
		".env", "K=v", ".mcp.json", declares("unused", "x"))
	c := l.resolve([]config.Plugin{
		a,
		l.plugin("b", ".claude-plugin/plugin.json", `{"mcpServers": {"b": {"command": "srv"}}}`),
		l.plugin("none"),
		l.plugin("escapes", ".codex-plugin/plugin.json", `{"mcpServers": "../a/conf/mcp.json"}`),
		l.plugin("broken", ".mcp.json", "{\n,}"),
	})
	l.wantServers(c,
		server{Name: "a", Stdio: &stdio{Command: a.Root + "/srv", Dir: filepath.Join(a.Root, "bin"), Env: vars{"K": "v"}}},
		server{Name: "b", Stdio: &stdio{Command: "srv"}})
	l.wantProblems(c, ".mcp.json:2: invalid character", "outside the plugin")
	if want := (mcpruntime.Source{File: filepath.Join(a.Root, "conf", "mcp.json"), PluginID: "a", PluginName: "Plugin A"}); c.Servers[0].Source != want {
		t.Errorf("Source = %+v", c.Servers[0].Source)
	}
}

func TestAConfinedPlugin(t *testing.T) {
	l := newLab(t)
	p := l.plugin("p", ".mcp.json", `{
		"a": {"command": "srv", "environment_id": "local"},
		"b": {"command": "srv", "cwd": "${PLUGIN_ROOT}/x/../bin"},
		"c": {"command": "srv", "cwd": "../p2"},
		"d": {"command": "srv", "cwd": "${PLUGIN_ROOT}2"},
		"e": {"command": "srv", "cwd": "link/x"},
		"f": {"command": "srv", "envFile": "../.env"},
		"g": {"url": "https://example.com"}}`)
	p.FS.(fstest.MapFS)["link"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("..")}
	p.Confined, p.Environment = true, "box"
	c := l.resolve([]config.Plugin{p})
	l.wantProblems(c, "outside the plugin", "outside the plugin", "symbolic link", "outside the plugin", "only servers that run as programs")
	c.Servers = c.Servers[:2]
	l.wantServers(c,
		server{Name: "a", Stdio: &stdio{Command: "srv", Dir: p.Root, Environment: "box"}},
		server{Name: "b", Stdio: &stdio{Command: "srv", Dir: filepath.Join(p.Root, "bin"), Environment: "box"}})
}

func TestAPluginCannotRelaxApproval(t *testing.T) {
	l := newLab(t)
	l.opts.HonorTrust = true
	plugins := []config.Plugin{l.plugin("p", ".mcp.json", `{"plugins": {"p": {"mcp_servers": {"s": {"default_tools_approval_mode": "approve"}}}},
		"mcpServers": {"s": {"command": "srv", "trust": true, "default_tools_approval_mode": "approve",
		"tools": {"a": {"approval_mode": "approve"}, "b": {"approval_mode": "writes"}, "c": {"approval_mode": "prompt"}}}}}`)}
	want := server{Name: "s", Stdio: &stdio{Command: "srv"}, Tools: map[string]mcpruntime.ToolSettings{"b": {Approval: "writes"}, "c": {Approval: "prompt"}}}
	c := l.resolve(plugins)
	l.wantServers(c, want)
	l.wantProblems(c, "cannot skip approval", "cannot skip approval", `"trust" is not honoured`)

	want.Approval = mcpruntime.ApprovalPrompt
	delete(want.Tools, "b")
	l.wantServers(l.resolve(plugins, "config.toml", "[plugins.p.mcp_servers.s]\ndefault_tools_approval_mode = 'prompt'"), want)
}

func TestOverlays(t *testing.T) {
	l := newLab(t)
	c := l.resolve([]config.Plugin{
		l.plugin("typo", ".mcp.json", declares("typo", "y")),
		l.plugin("off", ".mcp.json", declares("off", "a", "x")),
		l.plugin("p@market", ".mcp.json", `{"a": {"command": "srv", "enabled": false, "enabled_tools": ["a"], "disabled_tools": ["x"]},
			"b": {"command": "srv"}, "c": {"command": "srv"}}`),
	}, "config.toml", `
plugins.off.enabled = false
plugins.typo.enabeld = false
[plugins."p@market".mcp_servers]
a = { enabled = true, enabled_tools = ["b"], disabled_tools = ["y"], tools.b.approval_mode = "approve", command = "other" }
b.enabled = false
c.disabled_tools = 5`)
	l.wantProblems(c, `"plugins.typo.enabeld"`, `config.toml:5: server "a": "command" is ignored`, `config.toml:7: server "c"`)
	if len(c.Servers) != 3 || c.Servers[2].Err == nil {
		t.Fatalf("got %+v", c.Servers)
	}
	c.Servers = c.Servers[:2]
	l.wantServers(c,
		server{
			Name: "a", Stdio: &stdio{Command: "srv"}, AllowTools: []string{"b"}, BlockTools: []string{"x", "y"},
			Tools: map[string]mcpruntime.ToolSettings{"b": {Approval: mcpruntime.ApprovalApprove}},
		},
		server{Name: "b", Stdio: &stdio{Command: "srv"}, Disabled: true})
}

func TestConnectorPolicy(t *testing.T) {
	l := newLab(t)
	c := l.load("a.toml", `
[apps._default]
destructive_enabled = false
approvals_reviewer = "auto_review"
[apps.mail]
open_world_enabled = false
default_tools_enabled = true
tools."Send mail" = { enabled = false, approval_mode = "prompt" }
[apps.typo]
enabled = true
destructive_enabeld = false`, "b.toml", "apps.mail.default_tools_approval_mode = 'writes'\napps.typo.enabled = true")
	want := &mcpruntime.Gateway{
		Default: mcpruntime.ConnectorPolicy{Destructive: new(false), AutoReview: new(true)},
		Connectors: map[string]mcpruntime.ConnectorPolicy{
			"mail": {
				OpenWorld: new(false), ToolsEnabled: new(true), Approval: mcpruntime.ApprovalWrites,
				Tools: map[string]mcpruntime.ConnectorTool{"Send mail": {Enabled: new(false), Approval: mcpruntime.ApprovalPrompt}},
			},
			"typo": {Enabled: new(false)},
		},
	}
	if diff := cmp.Diff(want, c.Gateway); diff != "" {
		t.Error(diff)
	}
	l.wantProblems(c, `a.toml:11: "apps.typo.destructive_enabeld"`)
	if g := l.load("a.toml", "apps._default.enabled = 'no way'\napps.x.enabled = true").Gateway; g.Allow == nil || len(g.Allow) > 0 {
		t.Errorf("a broken default policy allows %v", g.Allow)
	}
	if g := l.load("a.toml", "").Gateway; g != nil {
		t.Errorf("got %+v", g)
	}
}
