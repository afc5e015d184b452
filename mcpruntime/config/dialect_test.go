package config_test

import (
	"errors"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/oauth"
)

const address = "https://example.com/mcp"

var bearer = http.Header{"Authorization": {"Bearer " + token}}

const codexSample = `
model = "any"
mcp_oauth_credentials_store = "file"
mcp_oauth_callback_port = 4000
[mcp_enterprise_managed_auth.idp]
issuer = "https://idp.example.com"
client_id = "host"

[mcp_servers.a]
command = "srv"
args = ["$HOME", "${TOKEN}", 8_080, true]
cwd = "app"
env = { MODE = "ro" }
env_vars = ["TOKEN", { name = "EMPTY", source = "local" }, "UNSET"]
required = true
lazy = true
protocol_version = 2025-11-25
startup_timeout_ms = 9
startup_timeout_sec = 2.5
tool_timeout_sec = 60
supports_parallel_tool_calls = true
enabled_tools = []
disabled_tools = ["rm"]
default_tools_approval_mode = "writes"
tools.ls = { approval_mode = "approve", output_token_limit = 100 }

[mcp_servers.b]
url = "https://example.com/mcp"
bearer_token_env_var = "TOKEN"
http_headers = { X-A = "static", X-B = "static" }
env_http_headers = { x-a = "TOKEN", X-B = "UNSET" }
enabled = false

[mcp_servers.c]
url = "https://example.com/mcp"
auth = "ema_auth"
scopes = ["read"]
oauth_resource = "https://example.com"
[mcp_servers.c.oauth]
client_id = "mine"
client_secret_env_var = "TOKEN"
callback_url = "http://127.0.0.1:5000/cb"
callback_port = 5000
authorization_server_issuer = "https://as.example.com"

[mcp_servers.d]
command = "srv"
cwd = "src"
environment_id = "box"
`

func TestCodex(t *testing.T) {
	l := newLab(t)
	c := l.load(".codex/config.toml", codexSample)
	idp := oauth.IdentityProvider{Issuer: "https://idp.example.com", ClientID: "host"}
	l.wantProblems(c)
	l.wantServers(c,
		server{
			Name: "a", Required: true, Lazy: true, ProtocolVersion: "2025-11-25", ParallelCalls: true,
			Stdio: &stdio{
				Command: "srv", Args: []string{"$HOME", "${TOKEN}", "8080", "true"}, Dir: l.project,
				Env: vars{"MODE": "ro", "TOKEN": token, "EMPTY": ""},
			},
			StartupTimeout: 2500 * time.Millisecond, CallTimeout: time.Minute,
			AllowTools: []string{}, BlockTools: []string{"rm"}, Approval: mcpruntime.ApprovalWrites,
			Tools: map[string]mcpruntime.ToolSettings{"ls": {Approval: mcpruntime.ApprovalApprove, MaxResultBytes: 400}},
		},
		server{Name: "b", Disabled: true, HTTP: &remote{
			URL: address, OAuth: &oauth.Config{RedirectPort: 4000},
			Header: http.Header{"Authorization": bearer["Authorization"], "X-A": {token}, "X-B": {"static"}},
		}},
		server{Name: "c", HTTP: &remote{URL: address, OAuth: &oauth.Config{
			Grant: oauth.GrantEnterprise, IdentityProvider: idp, Scopes: []string{"read"}, Resource: "https://example.com",
			ClientID: "mine", ClientSecret: token, Issuer: "https://as.example.com",
			RedirectURL: "http://127.0.0.1:5000/cb", RedirectPort: 5000,
		}}},
		server{Name: "d", Stdio: &stdio{Command: "srv", Dir: "src", Environment: "box"}},
	)
	if want := (config.OAuthSettings{Store: "file", IdentityProvider: idp}); !cmp.Equal(c.OAuth, want) {
		t.Errorf("OAuth = %+v", c.OAuth)
	}
	if got := c.Servers[0].Source; got != (mcpruntime.Source{File: ".codex/config.toml"}) {
		t.Errorf("Source = %+v", got)
	}
}

func TestClaudeDesktop(t *testing.T) {
	l := newLab(t)
	c := l.load("claude_desktop_config.json", `{"globalShortcut": "", "mcpServers": {
		"s": {"command": "~/srv", "args": ["pa$word", "Authorization:${AUTH}"], "env": {"K": "${TOKEN}"}}}}`)
	l.wantServers(c, server{Name: "s", Stdio: &stdio{
		Command: filepath.Join(l.home, "srv"), Args: []string{"pa$word", "Authorization:${AUTH}"}, Env: vars{"K": "${TOKEN}"},
	}})
	l.wantProblems(c, `"env.K" looks like a variable`)
}

func TestClaudeCode(t *testing.T) {
	l := newLab(t)
	c := l.load(".mcp.json", `{"mcpServers": {
		"s": {"type": "stdio", "command": "srv", "timeout": 1500,
			"args": ["${TOKEN}", "${UNSET:-a b}", "${EMPTY:-${TOKEN}}", "$TOKEN", "${UNSET:-}", "${EMPTY}"]},
		"w": {"type": "http", "url": "${BASE:-https://example.com}/mcp", "timeout": 5, "headers": {"Authorization": "Bearer ${TOKEN}"},
			"oauth": {"clientId": "c", "callbackPort": 80, "scopes": "a b",
				"authServerMetadataUrl": "https://as.example.com/.well-known/oauth-authorization-server/t"}}}}`)
	l.wantServers(c,
		server{Name: "s", CallTimeout: 1500 * time.Millisecond, Stdio: &stdio{Command: "srv", Args: []string{token, "a b", token, "$TOKEN", "", ""}}},
		server{Name: "w", HTTP: &remote{URL: address, Kind: mcpruntime.TransportHTTP, Header: bearer, OAuth: &oauth.Config{
			ClientID: "c", RedirectPort: 80, Scopes: []string{"a", "b"}, Issuer: "https://as.example.com/t",
		}}},
	)
	l.wantProblems(c, `"timeout" is too short`)

	c = l.load(".claude.json", `{"mcpServers": {"s": {"command": "user"}, "t": {"command": "user"}}, "projects": {
		"/elsewhere": {"mcpServers": {"x": {"command": "other"}}},
		"`+filepath.ToSlash(l.home)+`": {"mcpServers": {"s": {"command": "local"}}, "disabledMcpServers": ["t"]}}}`)
	l.wantServers(c, server{Name: "s", Stdio: &stdio{Command: "local"}}, server{Name: "t", Disabled: true, Stdio: &stdio{Command: "user"}})
}

func TestCursor(t *testing.T) {
	l := newLab(t)
	const content = `{"mcpServers": {
		"s": {"command": "srv", "args": ["${workspaceFolder}${/}src", "${userHome}", "${workspaceFolderBasename}", "${SHELL_VAR}"]},
		"w": {"url": "https://example.com/mcp", "auth": {"CLIENT_ID": "c", "CLIENT_SECRET": "${env:TOKEN}", "scopes": ["a"]}}}}`
	want := []server{
		{Name: "s", Stdio: &stdio{Command: "srv", Args: []string{filepath.Join(l.project, "src"), l.home, "app", "${SHELL_VAR}"}}},
		{Name: "w", HTTP: &remote{URL: address, OAuth: &oauth.Config{ClientID: "c", ClientSecret: token, Scopes: []string{"a"}}}},
	}
	l.wantServers(l.load("app/.cursor/mcp.json", content), want...)

	// The user-level file is about the project that is open.
	l.opts.Env.Dir = l.project
	c, err := config.Load(&l.opts, l.write(".cursor/mcp.json", content))
	l.must(err)
	l.wantServers(c, want...)
}

const vscodeSample = `{
	// Comments and trailing commas are normal here.
	"inputs": [
		{"type": "pickString", "id": "region", "default": "eu", "options": ["eu", {"label": "US", "value": "us"}]},
		{"type": "promptString", "id": "unused", "password": true},
	],
	"servers": {
		"s": {"type": "stdio", "command": "srv", "args": ["${input:region}", "${input:region}",],
			"env": {"PORT": 8080, "GONE": null, "B": "own"}, "envFile": "${workspaceFolder}/.env", "dev": {"watch": "*"}},
		"t": {"command": "srv", "args": ["${input:unused}"], "disabled": true},
	},
}`

func TestVSCode(t *testing.T) {
	l := newLab(t)
	l.write("app/.env", "export A=\"a b\"\nB=file\nC=${TOKEN}")
	want := func(c *config.Config, region string) {
		t.Helper()
		l.wantProblems(c)
		c.Servers = c.Servers[:1]
		l.wantServers(c, server{Name: "s", Stdio: &stdio{
			Command: "srv", Args: []string{region, region}, Dir: l.project, Env: vars{"PORT": "8080", "A": "a b", "B": "own", "C": "${TOKEN}"}, Unset: []string{"GONE"},
		}})
	}
	const file = "app/.vscode/mcp.json"
	want(l.load(file, vscodeSample), "eu")
	want(l.load("app/.vscode/settings.json", `{"editor.tabSize": 2, "mcp": `+vscodeSample+`}`), "eu")

	var asked []config.Input
	l.opts.Input = func(in *config.Input) (string, error) {
		asked = append(asked, *in)
		return "us", nil
	}
	want(l.load(file, vscodeSample), "us")
	if diff := cmp.Diff([]config.Input{{File: file, ID: "region", Default: "eu", Choices: []string{"eu", "us"}}}, asked); diff != "" {
		t.Error(diff)
	}
	l.opts.Input = func(*config.Input) (string, error) { return "", config.ErrNoAnswer }
	want(l.load(file, vscodeSample), "eu")
	l.opts.Input = func(*config.Input) (string, error) { return "", fs.ErrClosed }
	if err := l.load(file, vscodeSample).Servers[0].Err; !errors.Is(err, fs.ErrClosed) {
		t.Errorf("Err = %v", err)
	}
}

func TestGemini(t *testing.T) {
	l := newLab(t)
	c := l.load(".gemini/settings.json", `{"mcp": {"allowed": ["s", "w", "x"], "excluded": ["x"]}, "mcpServers": {
		"s": {"command": "srv", "env": {"K": "$TOKEN/${TOKEN}"}, "timeout": 500, "includeTools": ["a", "b"], "excludeTools": ["b"]},
		"w": {"httpUrl": "https://example.com/mcp", "headers": {"Authorization": "Bearer $TOKEN"}, "oauth": {"enabled": false}},
		"x": {"command": "srv"}}}`,
		"app/.gemini/settings.json", `{"mcpServers": {"y": {"command": "srv", "cwd": "src"}}}`)
	l.wantProblems(c, `server "x": is switched off by "x" under "mcp.excluded"`, `server "y": is switched off by "mcp.allowed"`)
	l.wantServers(c,
		server{
			Name: "s", Stdio: &stdio{Command: "srv", Env: vars{"K": token + "/" + token}},
			CallTimeout: 500 * time.Millisecond, AllowTools: []string{"a", "b"}, BlockTools: []string{"b"},
		},
		server{Name: "w", HTTP: &remote{URL: address, Kind: mcpruntime.TransportHTTP, Header: bearer, OAuth: &oauth.Config{Disabled: true}}},
		server{Name: "x", Disabled: true, Stdio: &stdio{Command: "srv"}},
		server{Name: "y", Disabled: true, Stdio: &stdio{Command: "srv", Dir: filepath.Join(l.project, "src")}},
	)
}

func TestWindsurf(t *testing.T) {
	l := newLab(t)
	l.write("key", "\ufeff"+token+"\r\n")
	c := l.load(".codeium/windsurf/mcp_config.json", `{"mcpServers": {
		"a": {"serverUrl": "https://example.com/mcp", "headers": {"Authorization": "Bearer ${env:TOKEN}"}, "disabledTools": ["x"]},
		"b": {"url": "https://example.com/mcp", "headers": {"Authorization": "Bearer\u00a0${file:~/key}"}}}}`)
	l.wantServers(c,
		server{Name: "a", HTTP: &remote{URL: address, Header: bearer}, BlockTools: []string{"x"}},
		server{Name: "b", HTTP: &remote{URL: address, Header: bearer}},
	)
}

func TestZed(t *testing.T) {
	l := newLab(t)
	const content = `{"theme": "x", "context_server_timeout": 60, "context_servers": {
		"ext": {"settings": {}},
		"new": {"command": "srv", "args": ["$TOKEN"], "timeout": 2000, "enabled": false},
		"old": {"source": "custom", "command": {"path": "srv", "args": ["x"], "env": null}}}}`
	for _, file := range []string{".zed/settings.json", "copy.json"} {
		c := l.load(file, content)
		l.wantProblems(c, "Zed extension")
		c.Servers = c.Servers[1:]
		l.wantServers(c,
			server{Name: "new", Disabled: true, CallTimeout: 2000 * time.Second, Stdio: &stdio{Command: "srv", Args: []string{"$TOKEN"}}},
			server{Name: "old", CallTimeout: time.Minute, Stdio: &stdio{Command: "srv", Args: []string{"x"}}},
		)
	}
}

func TestCline(t *testing.T) {
	l := newLab(t)
	c := l.load("cline_mcp_settings.json", `{"mcpServers": {
		"a": {"command": "srv", "transportType": "stdio", "timeout": 1800, "autoApprove": [], "disabled": true},
		"b": {"transport": {"type": "streamableHttp", "url": "https://example.com/mcp", "headers": {"Authorization": "Bearer ${env:TOKEN}"}}},
		"c": {"type": "sse", "url": "https://example.com/mcp", "oauth": {"tokens": {}}}}}`)
	l.wantProblems(c)
	l.wantServers(c,
		server{Name: "a", Disabled: true, CallTimeout: 30 * time.Minute, Stdio: &stdio{Command: "srv"}},
		server{Name: "b", HTTP: &remote{URL: address, Kind: mcpruntime.TransportHTTP, Header: bearer}},
		server{Name: "c", HTTP: &remote{URL: address, Kind: mcpruntime.TransportSSE}},
	)
}

func TestOpenCode(t *testing.T) {
	l := newLab(t)
	l.write("app/key", token+"\n")
	c := l.load(".config/opencode/opencode.json", `{"mcp": {"on": {"type": "local", "command": ["srv"], "enabled": false}}}`,
		"app/opencode.jsonc", `{"tools": {"bash": false, "s_rm": false, "w*": false, "s_ls": true}, "permission": {"s_mv": "ask"}, "mcp": {
		"on": {"enabled": true},
		"s": {"type": "local", "command": ["srv", "{env:TOKEN}", "${TOKEN}"], "environment": {"K": "{env:TOKEN}"}, "cwd": ".", "timeout": 700},
		"w": {"type": "remote", "url": "https://example.com/mcp", "oauth": false, "headers": {"Authorization": "Bearer {file:key}"}}}}`)
	l.wantProblems(c, `server "w": is switched off by "tools.w*"`)
	l.wantServers(c,
		server{Name: "on", Stdio: &stdio{Command: "srv"}},
		server{
			Name: "s", CallTimeout: 700 * time.Millisecond, BlockTools: []string{"rm"},
			Tools: map[string]mcpruntime.ToolSettings{"mv": {Approval: mcpruntime.ApprovalPrompt}},
			Stdio: &stdio{Command: "srv", Args: []string{token, "${TOKEN}"}, Env: vars{"K": token}, Dir: l.project},
		},
		server{Name: "w", Disabled: true, HTTP: &remote{URL: address, Header: bearer, OAuth: &oauth.Config{Disabled: true}}},
	)
}

func TestGeneric(t *testing.T) {
	l := newLab(t)
	l.vars["NESTED"] = "${TOKEN}"
	c := l.load("servers.json", `{"mcpServers": {"_comment": "a note",
		"a": {"command": "srv", "args": ["${TOKEN}", "${env:TOKEN}", "$TOKEN", "${NESTED}", 1.10], "timeout": 30, "required": "TRUE", "tools": ["*"]},
		"b": {"url": "https://example.com/mcp", "bearer_token_env_var": "TOKEN", "timeout": "30000", "args": [], "tools": ["x"]}}}`)
	l.wantServers(c,
		server{Name: "a", Required: true, CallTimeout: 30 * time.Second, Stdio: &stdio{Command: "srv", Args: []string{token, token, "$TOKEN", "${TOKEN}", "1.10"}}},
		server{Name: "b", CallTimeout: 30 * time.Second, AllowTools: []string{"x"}, HTTP: &remote{URL: address, Header: bearer}},
	)
	l.wantProblems(c, "taken as seconds", "taken as milliseconds")
}

func TestWhereTheServersAre(t *testing.T) {
	for _, c := range []struct{ file, content, server, problem string }{
		{"p/.mcp.json", `{"$schema": "x", "s": {"command": "srv"}}`, "s", ""},
		{"a.json", `{"servers": {"command": "srv"}}`, "servers", ""},
		{"a.json", `{"mcp": {"command": "srv"}}`, "mcp", ""},
		{"a.json", `{"mcpServers": {"command": {"command": "srv"}}}`, "command", ""},
		{"a.json", `{"mcp_servers": {"s": {"command": "srv"}}}`, "s", ""},
		{"a.json", `{"mcp": {"s": {"type": "local", "command": ["srv"]}}}`, "s", ""},
		{".cursor/mcp.json", `{"servers": {"s": {"command": "srv"}}}`, "s", ""},
		{"rc", "[mcp_servers.s]\ncommand = 'srv'", "s", ""},
		{"rc", `{"mcpServers": {"s": {"command": "srv"}}}`, "s", ""},
		{"a.yml", "mcp_servers:\n  s: {command: srv}", "s", ""},
		{"a.json", "", "", ""},
		{"package.json", `{"name": "x", "author": {"url": "https://example.com"}, "repository": {"type": "git", "url": "https://example.com"}}`, "", ""},
		{"a.json", `{"version": 1, "owner": {"url": "https://example.com"}, "s": {"command": "srv"}}`, "s", `"owner" is taken to describe`},
		{".claude/settings.json", `{"statusLine": {"type": "command", "command": "ls"}}`, "", ""},
		{"a.json", `{"theme": {"x": 1}}`, "", ""},
		{".zed/settings.json", `{"terminal": {"command": "sh"}}`, "", ""},
		{"a.json", `{"mcpservers": {"s": {"command": "srv"}}}`, "", `did you mean "mcpServers"`},
		{"a.toml", "[mcp-servers.s]\ncommand = 'srv'", "", `did you mean "mcp_servers"`},
		{"a.json", `{"mcpServers": [{"command": "srv"}]}`, "", "must be an object"},
		{"a.json", `{"command": "srv"}`, "", "without a name"},
		{"a.json", `{"mcpServers": {"x": {"command": "x"}}, "mcpServers": {"s": {"command": "srv"}}}`, "s", "appears again"},
	} {
		t.Run(c.content, func(t *testing.T) {
			l := newLab(t)
			got := l.load(c.file, c.content)
			if c.server == "" {
				l.wantServers(got)
			} else {
				l.wantServers(got, server{Name: c.server, Stdio: &stdio{Command: "srv"}})
			}
			l.wantProblems(got, strings.FieldsFunc(c.problem, func(rune) bool { return false })...)
		})
	}
}

func TestTheCallersDialectWins(t *testing.T) {
	l := newLab(t)
	file := config.File{Path: ".mcp.json", Dialect: config.Cline, Data: []byte(`{"mcpServers": {"s": {"command": "${TOKEN}", "timeout": 2000}}}`)}
	c, err := config.Resolve(&l.opts, config.Layers{Files: []config.File{file}})
	l.must(err)
	l.wantServers(c, server{Name: "s", CallTimeout: 2000 * time.Second, Stdio: &stdio{Command: "${TOKEN}"}})
	file.Dialect = "emacs"
	if _, err := config.Resolve(nil, config.Layers{Files: []config.File{file}}); err == nil {
		t.Error("an unknown dialect was accepted")
	}
}

func asUTF16(text string) string {
	data := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(text)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	l := newLab(t)
	for file, clean := range map[string]string{
		"a.json": "{\n\"mcpServers\": {\"s\": {\"command\": \"Zoë\"}} // ë\n}\n",
		"a.toml": "[mcp_servers.s] # ë\ncommand = \"Zoë\"\n",
	} {
		crlf := strings.ReplaceAll(clean, "\n", "\r\n")
		for _, content := range []string{crlf, "\ufeff" + crlf, asUTF16(crlf)} {
			l.wantServers(l.load(file, content), server{Name: "s", Stdio: &stdio{Command: "Zoë"}})
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	l := newLab(t)
	l.write("servers.json", "{\"mcpServers\": {\n\"a\": {}\n\"b\": {}}}")
	_, err := config.Load(&l.opts, "servers.json")
	if e, ok := errors.AsType[*config.SyntaxError](err); !ok || !strings.HasPrefix(e.Error(), "servers.json:3: ") {
		t.Errorf("got %v", err)
	}
	if _, err := config.Load(&l.opts, "missing.json"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
