package config_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func TestSandboxKeys(t *testing.T) {
	l := newLab(t)
	c := l.load("app/.vscode/mcp.json", `{
		"sandbox": {"filesystem": {"denyRead": [".env"], "allowWrite": ["/"]}, "network": {"deniedDomains": ["b.a.test"]}, "limits": {"processes": 50}},
		"servers": {"s": {"command": "a", "cwd": "sub", "sandboxEnabled": true, "sandbox": {
			"filesystem": {"allowRead": ["~/notes"], "allowWrite": ["${workspaceFolder}/out"], "denyRead": ["${userHome}/notes/a"], "denyWrite": ["out/keep"]},
			"network": {"allowedDomains": ["*.a.test", "127.0.0.1:8080"]}, "registryCredentials": true, "limits": {"memoryMB": 256, "processes": 64}}}}}`)
	l.wantProblems(c, `"allowWrite" is ignored in the top-level "sandbox"`)
	in := func(names ...string) (paths []string) {
		for _, name := range names {
			paths = append(paths, filepath.Join(l.home, name))
		}
		return paths
	}
	want := &mcpruntime.SandboxPolicy{
		Workspace: l.project, ConfigFiles: in("app/.vscode/mcp.json"),
		AllowRead: in("notes"), AllowWrite: in("app/out"), DenyRead: in("notes/a", "app/.env"), DenyWrite: in("app/out/keep"),
		AllowedDomains: []string{"*.a.test", "127.0.0.1:8080"}, DeniedDomains: []string{"b.a.test"},
		RegistryCredentials: true, MaxMemoryBytes: 256 << 20, MaxProcesses: 50,
	}
	if diff := cmp.Diff(want, c.Servers[0].Stdio.Sandbox, cmp.Transformer("slashes", filepath.ToSlash)); diff != "" {
		t.Error(diff)
	}
	if settings := c.Describe()[0].Settings; !slices.Contains(settings, "sandboxEnabled: true") || !slices.Contains(settings, "sandbox.limits.memoryMB: 256") {
		t.Errorf("it is described as %q", settings)
	}
}

func TestAnEmptySandboxIsReported(t *testing.T) {
	l := newLab(t)
	const empty = `{"mcpServers": {"s": {"command": "a", "sandbox": {}}}}`
	c := l.load("a.json", empty)
	l.wantProblems(c, `an empty "sandbox" leaves the server unconfined`)
	if c.Servers[0].Stdio.Sandbox != nil {
		t.Error("it is confined")
	}
	l.wantProblems(l.load("b.json", `{"mcpServers": {"s": {"command": "a", "sandbox": {}, "sandboxEnabled": false}}}`))

	l.opts.Sandbox = true
	c = l.load("a.json", empty)
	l.wantProblems(c)
	if c.Servers[0].Stdio.Sandbox == nil {
		t.Error("Options.Sandbox did not confine it")
	}
}

func TestWhatTurnsTheSandboxOn(t *testing.T) {
	const rules = `"sandbox": {"network": {"allowedDomains": ["${TOKEN}"]}}`
	for keys, want := range map[string]bool{
		``: false, `"sandbox": false`: false, `"sandboxEnabled": false, ` + rules: false,
		`"sandboxEnabled": true`: true, `"sandboxEnabled": "true"`: true, `"sandbox": true`: true, rules: true,
	} {
		l := newLab(t)
		for _, l.opts.Sandbox = range []bool{false, true} {
			c := l.load(".mcp.json", `{"mcpServers": {"web": {"url": "https://a.test"}, "s": {"command": "a", `+keys+`}}}`)
			if l.wantProblems(c); (c.Servers[0].Stdio.Sandbox != nil) != (want || l.opts.Sandbox) {
				t.Errorf("%s, with the option %v: got %+v", keys, l.opts.Sandbox, c.Servers[0].Stdio.Sandbox)
			}
			if shown := c.Describe()[0].String(); strings.Contains(shown, token) {
				t.Errorf("a variable is shown: %s", shown)
			}
		}
	}
}

func TestASandboxThatIsMisspeltFailsTheEntry(t *testing.T) {
	for _, keys := range []string{
		`"url": "https://a.test", "sandboxEnabled": true`,
		`"command": "a", "sandboxEnable": true`,
		`"command": "a", "sandbox": "strict"`,
		`"command": "a", "sandbox": {"filesytem": {"denyRead": ["x"]}}`,
		`"command": "a", "sandbox": {"denyRead": ["x"]}`,
		`"command": "a", "sandbox": {"filesystem": {"deny_read": ["x"]}}`,
		`"command": "a", "sandbox": {"filesystem": {"denyRead": "x"}}`,
		`"command": "a", "sandbox": {"filesystem": {"denyRead": ["${env:UNSET}/x"]}}`,
		`"command": "a", "sandbox": {"filesystem": {"allowWrite": [""]}}`,
		`"command": "a", "sandbox": {"limits": {"memory": 64}}`,
		`"command": "a", "sandbox": {"limits": {"processes": -1}}`,
	} {
		if c := newLab(t).load(".vscode/mcp.json", `{"servers": {"s": {`+keys+`}}}`); c.Servers[0].Err == nil {
			t.Errorf("%s was accepted, with %v", keys, c.Problems)
		}
	}
}

func TestAddWritesTheSandbox(t *testing.T) {
	l := newLab(t)
	for _, name := range []string{"config.toml", "mcp.json"} {
		path := filepath.Join(l.home, name)
		l.must(config.Add(t.Context(), path, config.Entry{Name: "s", Command: "a", Sandbox: true}))
		c, err := config.Load(&l.opts, path)
		if l.must(err); c.Servers[0].Stdio.Sandbox == nil || !strings.Contains(l.read(path), " true") {
			t.Errorf("%s holds %s", name, l.read(path))
		}
		if config.Add(t.Context(), path, config.Entry{Name: "web", URL: "https://a.test", Sandbox: true}) == nil {
			t.Error("a URL was given a sandbox")
		}
	}
}
