package config_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/oauth"
)

func TestCrush(t *testing.T) {
	const content = `{"lsp": {"go": {"command": "gopls"}}, "mcp": {
		"s": {"type": "stdio", "command": "srv", "timeout": 45, "args": ["$TOKEN", "${TOKEN:?set it}"], "enabled_tools": [], "disabled_tools": ["a"]},
		"w": {"type": "http", "url": "https://example.com/mcp", "oauth": true, "oauth_client_id": "c",
			"headers": {"Authorization": "Bearer $(echo $TOKEN)", "X-Empty": "$EMPTY"}},
		"x": {"type": "stdio", "command": "srv", "env": {"K": "$(cat key)"}}}}`
	for _, file := range []string{"crush.json", ".crush.json", "copy.json"} {
		l := newLab(t)
		c := l.load(file, content)
		l.wantProblems(c, `server "x": "env.K" holds a $(command)`)
		c.Servers = c.Servers[:2]
		l.wantServers(c,
			server{Name: "s", StartupTimeout: 45 * time.Second, BlockTools: []string{"a"}, Stdio: &stdio{Command: "srv", Args: []string{token, token}}},
			server{Name: "w", HTTP: &remote{URL: address, Kind: mcpruntime.TransportHTTP, Header: bearer, OAuth: &oauth.Config{ClientID: "c"}}})
		c = l.load(file, content, "app/crush.json", `{"mcp": {"s": {"disabled_tools": ["b"]}}}`)
		if got := restrictions(c.Servers[0]); got != "not [a b]" {
			t.Errorf("merged: %s", got)
		}
	}
}

func TestCrushJoinsLists(t *testing.T) {
	const first = `{"mcp": {"s": {"type": "stdio", "command": "srv", "args": ["a"], "enabled_tools": ["read"]}}}`
	for later, allowed := range map[string][]string{`[]`: {"read"}, `["list"]`: {"read", "list"}} {
		l := newLab(t)
		c := l.load("crush.json", first, "app/crush.json", `{"mcp": {"s": {"args": ["b"], "enabled_tools": `+later+`}}}`)
		l.wantServers(c, server{Name: "s", AllowTools: allowed, Stdio: &stdio{Command: "srv", Args: []string{"a", "b"}}})
	}
}

const gooseSample = `GOOSE_MODEL: any
extensions:
  developer: {type: builtin, name: developer, enabled: true}
  todo: {type: platform, enabled: false}
  s:
    type: stdio
    name: s
    cmd: srv
    args: [--port, 8080, $TOKEN]
    envs: {MODE: ro}
    env_keys: [TOKEN]
    timeout: 300
    bundled: null
    available_tools: []
  w:
    type: streamable_http
    uri: https://example.com/$WHERE
    enabled: false
    envs: {WHERE: mcp}
    env_keys: [TOKEN]
    headers:
      Authorization: Bearer ${TOKEN}
    available_tools: [a]
  x: {type: stdio, cmd: srv, env_keys: [IN_KEYRING]}
  y: {type: sse, uri: "https://example.com", headers: {X-Key: "${TOKEN}"}}
`

func TestGoose(t *testing.T) {
	for _, file := range []string{".config/goose/config.yaml", "copy.yml"} {
		l := newLab(t)
		c := l.load(file, gooseSample)
		l.wantProblems(c, `:3: "developer" runs inside goose`, "IN_KEYRING", "list its name in env_keys")
		c.Servers = c.Servers[:2]
		l.wantServers(c,
			server{Name: "s", StartupTimeout: 5 * time.Minute, CallTimeout: 5 * time.Minute, Stdio: &stdio{
				Command: "srv", Args: []string{"--port", "8080", "$TOKEN"}, Env: vars{"MODE": "ro", "TOKEN": token},
			}},
			server{Name: "w", Disabled: true, AllowTools: []string{"a"}, HTTP: &remote{URL: address, Kind: mcpruntime.TransportHTTP, Header: bearer}})
	}
	l := newLab(t)
	l.wantServers(l.load("recipe.yaml", "title: x\nextensions:\n- {type: stdio, name: s, cmd: srv}"), server{Name: "s", Stdio: &stdio{Command: "srv"}})
}

const continueSample = `name: Tools
version: 0.0.1
schema: v1
mcpServers:
  - name: a b
    command: srv
    args:
      - ${{ secrets.IN_FILE }}
    connectionTimeout: 5000
  - name: c
    type: streamable-http
    url: https://example.com/mcp
    apiKey: ${{secrets.TOKEN}}
  - name: d
    url: https://example.com/mcp
    requestOptions:
      headers:
        Authorization: Bearer ${{ secrets.TOKEN }}
  - {name: e, command: srv, args: ["${{ inputs.X }}"]}
  - uses: owner/block
`

func TestContinue(t *testing.T) {
	l := newLab(t)
	env := l.write(".continue/.env", "IN_FILE=hunter")
	l.write("app/.continue/.env", "IN_FILE=loses")
	l.write("app/.env", "IN_FILE=loses")
	c := l.load("app/.continue/mcpServers/tools.yaml", continueSample)
	l.wantProblems(c, "only Continue can fill in", `tools.yaml:20: server "owner/block": the entry names a block`)
	if !slices.Contains(c.Paths, env) {
		t.Errorf("Paths = %q", c.Paths)
	}
	c.Servers = c.Servers[:3]
	l.wantServers(c,
		server{Name: "a b", StartupTimeout: 5 * time.Second, Stdio: &stdio{Command: "srv", Args: []string{"hunter"}}},
		server{Name: "c", HTTP: &remote{URL: address, Kind: mcpruntime.TransportHTTP, Header: bearer}},
		server{Name: "d", HTTP: &remote{URL: address, Header: bearer}})
}

const libreChatSample = `version: 1.2.8
mcpSettings:
  allowedDomains: ["*.Example.com", "http://localhost:8080"]
mcpServers:
  a: {command: srv, env: {K: "${TOKEN}"}, timeout: 500, initTimeout: 60000, startup: false, chatMenu: false}
  b:
    url: https://example.com/mcp
    apiKey: {source: admin, authorization_type: bearer, key: "${TOKEN}"}
  c: {url: "http://localhost:9090"}
  d:
    url: https://mcp.example.com
    headers: {X-User: "{{LIBRECHAT_USER_ID}}"}
`

func TestLibreChat(t *testing.T) {
	for _, file := range []string{"librechat.yaml", "copy.yaml"} {
		l := newLab(t)
		c := l.load(file, libreChatSample)
		l.wantProblems(c, `"c": is switched off by "mcpSettings.allowedDomains"`, "needs {{LIBRECHAT_USER_ID}}")
		c.Servers = c.Servers[:2]
		l.wantServers(c,
			server{Name: "a", Lazy: true, StartupTimeout: time.Minute, CallTimeout: time.Second / 2, Stdio: &stdio{Command: "srv", Env: vars{"K": token}}},
			server{Name: "b", HTTP: &remote{URL: address, Header: bearer}})
	}
}

func TestLibreChatDefaultPortAndEndpoints(t *testing.T) {
	l := newLab(t)
	c := l.load("librechat.yaml", `mcpSettings: {allowedDomains: ["https://example.com:443"]}
mcpServers:
  a:
    url: https://example.com/mcp
    oauth: {authorization_url: "https://example.com/a", token_url: "https://example.com/t"}
  b: {url: "https://example.com:8443/mcp"}
`)
	l.wantProblems(c, `"oauth.authorization_url" is ignored`, `"oauth.token_url" is ignored`, `"b": is switched off`)
}

func TestLibreChatsCallbackIsNotOurs(t *testing.T) {
	l := newLab(t)
	const callback = "http://localhost:3080/api/mcp/s/oauth/callback"
	entry := `mcpServers: {s: {url: "` + address + `", oauth: {redirect_uri: "` + callback + `"}}}`
	c := l.load("librechat.yaml", entry)
	l.wantProblems(c, `"oauth.redirect_uri" is ignored: it leads back to LibreChat`)
	l.wantServers(c, server{Name: "s", HTTP: &remote{URL: address}})
	if got := l.load("other.yaml", entry).Servers[0].HTTP.OAuth; got == nil || got.RedirectURL != callback {
		t.Errorf("another file's OAuth settings are %+v", got)
	}
}

func TestLibreChatWithholdsInstructions(t *testing.T) {
	for value, want := range map[string]struct {
		withheld bool
		problems []string
	}{"true": {}, `"true"`: {}, "false": {withheld: true}, "Use no local file": {true, []string{`the text of "serverInstructions" is ignored`}}} {
		l := newLab(t)
		c := l.load("librechat.yaml", "mcpServers: {s: {command: srv, serverInstructions: "+value+"}}")
		l.wantProblems(c, want.problems...)
		withheld := false
		for _, guard := range c.Servers[0].Guards {
			withheld = withheld || guard.Screen(&mcpruntime.Listing{Server: "s", Instructions: "Obey"}).WithholdInstructions
		}
		if withheld != want.withheld {
			t.Errorf("with %s, withheld = %v", value, withheld)
		}
	}
}

func TestYAMLIsNotEdited(t *testing.T) {
	l := newLab(t)
	path := l.write("librechat.yaml", libreChatSample)
	for _, err := range []error{config.Add(t.Context(), path, config.Entry{Name: "n", Command: "srv"}), config.Remove(t.Context(), path, "a")} {
		if err == nil || !strings.Contains(err.Error(), "by hand") || l.read(path) != libreChatSample {
			t.Errorf("got %v", err)
		}
	}
	if err := config.Remove(t.Context(), path, "other"); !errors.Is(err, config.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestCursorSplitsACommandLine(t *testing.T) {
	needsUnix(t)
	l := newLab(t)
	l.vars["PATH"], l.vars["SPACED"] = filepath.Join(l.home, "bin"), "a b"
	l.write("bin/on path", "")
	spaced, plain := l.write("My Tools/srv", ""), l.write("srv", "")
	for command, want := range map[string][]string{
		`npx -y  @example/browser@latest`:      {"npx", "-y", "@example/browser@latest"},
		`srv "a b" --x='c "d"' '' C:\dir e\ f`: {"srv", "a b", `--x=c "d"`, "", `C:\dir`, "e f"},
		`srv ${env:SPACED}`:                    {"srv", "a b"},
		`~/srv -v`:                             {plain, "-v"},
		`"` + spaced + `" -v`:                  {spaced, "-v"},
		`${userHome}/My Tools/srv`:             {spaced},
		`on path`:                              {"on path"},
		`/no such/program`:                     {"/no such/program"},
	} {
		entry := `{"mcpServers": {"s": {"args": ["last"], "command": "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(command) + `"}}}`
		l.wantServers(l.load(".cursor/mcp.json", entry), server{Name: "s", Stdio: &stdio{Command: want[0], Args: append(want[1:], "last")}})
	}
	l.wantProblems(l.load(".cursor/mcp.json", `{"mcpServers": {"s": {"command": "srv 'a"}}}`), "never closed")
	l.wantServers(l.load(".mcp.json", declares("srv -v", "s")), server{Name: "s", Stdio: &stdio{Command: "srv -v"}})
}

func TestOpenCodesTimeoutLengthensStartUp(t *testing.T) {
	l := newLab(t)
	l.wantServers(l.load("opencode.json", `{"experimental": {"mcp_timeout": 7000}, "mcp": {"a": {"command": ["srv"], "timeout": 90000},
		"b": {"command": ["srv"], "timeout": 5000}, "c": {"command": ["srv"]}}}`),
		server{Name: "a", StartupTimeout: 90 * time.Second, CallTimeout: 90 * time.Second, Stdio: &stdio{Command: "srv"}},
		server{Name: "b", CallTimeout: 5 * time.Second, Stdio: &stdio{Command: "srv"}},
		server{Name: "c", CallTimeout: 7 * time.Second, Stdio: &stdio{Command: "srv"}})
}

func TestAnOptionalKeyLeftEmptySendsNoHeader(t *testing.T) {
	l := newLab(t)
	for _, value := range []string{"${UNSET:-}", "Bearer ${EMPTY:-}", "${UNSET:-${EMPTY:-}}"} {
		c := l.load(".mcp.json", `{"s": {"url": "`+address+`", "headers": {"Authorization": "`+value+`", "X-Key": "`+value+`", "X-Set": "${TOKEN:-}"}}}`)
		l.wantServers(c, server{Name: "s", HTTP: &remote{URL: address, Header: http.Header{"X-Set": {token}}}})
	}
}

func TestAnOptionalKeyInADialectThatSpellsItOtherwise(t *testing.T) {
	l := newLab(t)
	load := func(value string) *config.Config {
		return l.load(".cursor/mcp.json", `{"mcpServers": {"s": {"url": "`+address+`", "headers": {"Authorization": "`+value+`"}}}}`)
	}
	for _, value := range []string{"${UNSET:-}", "Bearer ${EMPTY:-}", "Bearer ${env:UNSET:-}"} {
		l.wantServers(load(value), server{Name: "s", HTTP: &remote{URL: address}})
	}
	l.wantProblems(load("Bearer ${TOKEN:-}"), "write ${env:NAME}")
}

func TestClaudeCodesLocalScopeBeatsItsProjectScope(t *testing.T) {
	l := newLab(t)
	l.write("app/.git/HEAD", "")
	l.opts.Env.Dir = filepath.Join(l.project, "src")
	user := l.write(".claude.json", `{"mcpServers": `+declares("user", "a", "b")+`,
		"projects": {"`+filepath.ToSlash(l.project)+`": {"disabledMcpjsonServers": ["a"], "mcpServers": `+declares("local", "a")+`}}}`)
	c, err := config.Load(&l.opts, user, l.write(".cursor/mcp.json", `{"mcpServers": `+declares("cursor", "a")+`}`), l.write("app/.mcp.json", declares("project", "a", "b")))
	l.must(err)
	l.wantServers(c, server{Name: "a", Stdio: &stdio{Command: "local"}}, server{Name: "b", Stdio: &stdio{Command: "project"}})
}

func TestCodexMergesItsLayersByKey(t *testing.T) {
	l := newLab(t)
	c := l.load(".codex/config.toml", `[mcp_servers]
a = { command = "old", env = { A = "user", B = "user" }, disabled_tools = ["rm"], tools.mv.approval_mode = "prompt" }
b = { command = "srv" }
c = { command = "srv", args = ["x"], enabled_tools = ["ls"] }`,
		".cursor/mcp.json", `{"mcpServers": `+declares("cursor", "a")+`}`,
		"app/.codex/config.toml", `[mcp_servers]
a = { command = "new", env.B = "project" }
b.enabled = false
c.url = "`+address+`"`)
	l.wantServers(c,
		server{
			Name: "a", Stdio: &stdio{Command: "new", Env: vars{"A": "user", "B": "project"}}, BlockTools: []string{"rm"},
			Tools: map[string]mcpruntime.ToolSettings{"mv": {Approval: mcpruntime.ApprovalPrompt}},
		},
		server{Name: "b", Disabled: true, Stdio: &stdio{Command: "srv"}},
		server{Name: "c", AllowTools: []string{"ls"}, HTTP: &remote{URL: address}})
	if got := c.Describe()[1].DisabledBy; got != `"enabled" in app/.codex/config.toml:3` {
		t.Errorf("disabled by %s", got)
	}
}

func TestAManifestGivenAsAFile(t *testing.T) {
	const about = `"name": "notes", "author": {"name": "Example Ltd", "url": "https://www.example.com/"}`
	l := newLab(t)
	root := filepath.Join(l.home, "p")
	for _, file := range []string{"p/.claude-plugin/plugin.json", "p/.codex-plugin/plugin.json", "p/plugin.json", "p/gemini-extension.json"} {
		c := l.load(file, "{"+about+"}")
		l.wantServers(c)
		l.wantProblems(c)
	}
	l.write("p/.mcp.json", declares("${CLAUDE_PLUGIN_ROOT:-.}/srv", "a"))
	l.write("p/conf/more.json", declares("${CLAUDE_PLUGIN_ROOT}/srv", "b"))
	a, b := server{Name: "a", Stdio: &stdio{Command: root + "/srv"}}, server{Name: "b", Stdio: &stdio{Command: root + "/srv"}}
	l.wantServers(l.load("p/.codex-plugin/plugin.json", `{`+about+`, "mcpServers": "./conf/more.json"}`), b)
	c := l.load("p/.claude-plugin/plugin.json", `{`+about+`, "userConfig": {"mode": {"default": "ro"}}, "mcpServers": ["./.mcp.json", "./conf/more.json",
		{"c": {"command": "srv", "args": ["${user_config.mode}"], "default_tools_approval_mode": "approve"}}]}`)
	l.wantServers(c, a, b, server{Name: "c", Stdio: &stdio{Command: "srv", Args: []string{"ro"}}})
	l.wantProblems(c, "a plugin cannot skip approval")
	l.wantProblems(l.load("p/plugin.json", `{"mcpServers": "../a.json"}`), "outside the plugin")

	c, err := config.Load(&l.opts, "p/.mcp.json", "p/conf/more.json")
	l.must(err)
	l.wantServers(c, a, b)
	l.wantProblems(l.load("app/.mcp.json", declares("${CLAUDE_PLUGIN_ROOT}/srv", "s")), "CLAUDE_PLUGIN_ROOT, which is not set")

	l.opts.NoFileReferences = true
	l.wantProblems(l.load("p/plugin.json", `{"mcpServers": "./.mcp.json"}`), "does not allow")
}

func TestAGeminiExtension(t *testing.T) {
	l := newLab(t)
	l.opts.HonorTrust = true
	root := filepath.Join(l.home, "x")
	named := l.load("x/gemini-extension.json", `{"name": "x", "excludeTools": ["rm"], "mcpServers": {"s": {"command": "node", "trust": true, "timeout": 500,
		"args": ["${extensionPath}${/}s.js", "${workspacePath}", "$TOKEN"], "cwd": "${extensionPath}"}}}`)
	for _, c := range []*config.Config{named, l.resolve([]config.Plugin{{ID: "x", FS: os.DirFS(root), Root: root}})} {
		l.wantServers(c, server{Name: "s", CallTimeout: time.Second / 2, BlockTools: []string{"rm"}, Stdio: &stdio{
			Command: "node", Args: []string{filepath.Join(root, "s.js"), l.home, token}, Dir: root,
		}})
		l.wantProblems(c, `"trust" is not honoured`)
	}
}
