package config_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func TestABadEntryCostsOnlyItself(t *testing.T) {
	const web, srv = `{"url": "https://example.com", `, `{"command": "srv", `
	for _, c := range []struct{ file, entry, want string }{
		{"a.json", `5`, "must be an object"},
		{"a.json", `{"args": 5}`, `needs a "command" or a "url"`},
		{"a.json", `{"command": " "}`, "is empty"},
		{"a.json", `{"command": {"x": 1}}`, `needs a "command"`},
		{"a.json", srv + `"args": "SECRET"}`, `"args" must be a list`},
		{"a.json", srv + `"args": [["SECRET"]]}`, "item 1 is a list"},
		{"a.json", srv + `"env": {"K": {"x": "SECRET"}}}`, `"env.K" must be a string`},
		{"a.json", srv + `"url": "https://SECRET"}`, "both"},
		{"a.json", srv + `"bearer_token_env_var": "TOKEN"}`, `belongs to a server with a "url"`},
		{"a.json", srv + `"type": "http"}`, "type is a remote one"},
		{"a.json", srv + `"tool_timeout_sec": -1}`, "above zero"},
		{"a.json", srv + `"protocol_version": "new"}`, "2025-11-25"},
		{"a.json", srv + `"envFile": "missing.env"}`, "missing.env"},
		{"a.json", srv + `"envFile": "."}`, "not a regular file"},
		{"a.json", srv + `"env_vars": [{"name": "K", "source": "remote"}]}`, "another machine"},
		{"a.json", web + `"args": ["x"]}`, `belongs to a server with a "command"`},
		{".cursor/mcp.json", web + `"environment_id": "box"}`, `belongs to a server with a "command"`},
		{"a.json", web + `"type": "ws"}`, `must be "stdio"`},
		{"a.json", `{"url": "ftp://SECRET"}`, "http://"},
		{"a.json", `{"url": "http://a b/SECRET"}`, "http://"},
		{"a.json", web + `"bearer_token": "SECRET"}`, "bearer_token_env_var"},
		{"a.json", web + `"headers": {"X": "SECRET\r\nY: 1"}}`, "line break"},
		{"a.json", web + `"oauth": {"client_secret": "SECRET"}}`, "without client_id"},
		{"a.json", web + `"auth": "ema_auth"}`, "identity provider"},

		// Variables.
		{"a.json", srv + `"args": ["SECRET${NOT_SET}"]}`, "NOT_SET"},
		{"a.json", srv + `"args": ["${input:k}"]}`, `input "k"`},
		{"a.json", srv + `"args": ["` + strings.Repeat("${BIG}", 20) + `"]}`, "grows past"},
		{"a.json", web + `"bearer_token_env_var": "NOT_SET"}`, "NOT_SET"},
		{"a.json", web + `"bearer_token_env_var": "EMPTY"}`, "EMPTY"},
		{"a.json", web + `"bearer_token_env_var": "ghp_SECRET0123456789"}`, "not the secret itself"},
		{"a.json", web + `"bearer_token_env_var": "SECRET0123456789ABCD"}`, "not the secret itself"},
		{"a.json", web + `"bearer_token_env_var": "my_oauth2_service_token"}`, "my_oauth2_service_token"},
		{"a.json", web + `"headers": {"Authorization": "Bearer ${EMPTY}"}}`, "${EMPTY} is empty"},
		{"a.json", web + `"headers": {"Authorization": "Bearer $TOKEN"}}`, "holds $TOKEN"},
		{"a.json", web + `"headers": {"X-Key": "{env:TOKEN}"}}`, "does not expand"},
		{"a.json", web + `"headers": {"X-Key": "${TOKEN"}}`, "does not expand"},
		{".mcp.json", web + `"headers": {"Authorization": "Bearer ${env:TOKEN}"}}`, "write ${NAME}"},
		{".cursor/mcp.json", `{"url": "https://example.com?key=${TOKEN}"}`, "write ${env:NAME}"},
		{".vscode/mcp.json", srv + `"args": ["${command:pick}"]}`, "only the editor"},
		{".gemini/settings.json", srv + `"env": {"K": "$NOT_SET"}}`, "NOT_SET"},
		{"opencode.json", srv + `"environment": {"K": "{env:NOT_SET}"}}`, "NOT_SET"},
		{"claude_desktop_config.json", web + `"headers": {"Authorization": "Bearer ${TOKEN}"}}`, "bearer_token_env_var"},

		// Restrictions.
		{"a.json", srv + `"enabled": "nope"}`, "true or false"},
		{"a.json", srv + `"disabled": []}`, "true or false"},
		{"a.json", srv + `"disabled_tools": 5}`, "must be a list"},
		{"a.json", srv + `"disabled_tools": ["delete_[a]"]}`, "pattern"},
		{"a.json", srv + `"enabled_tools": {"a": true}}`, "must be a list"},
		{"a.json", srv + `"default_tools_approval_mode": "ask"}`, "must be one of"},
		{"a.json", srv + `"tools": {"x": {"approval_mode": "never"}}}`, `"tools.x.approval_mode"`},
		{"a.json", srv + `"tools": {"x": {"approval_mod": "prompt"}}}`, `did you mean "approval_mode"`},
		{"a.json", srv + `"tools": {"x": false}}`, "must be an object"},
		{"a.json", srv + `"disablde_tools": ["x"]}`, `did you mean "disabled_tools"`},
		{"a.json", srv + `"enabled_tool": []}`, "restriction"},
		{"a.json", srv + `"allowedTools": []}`, "restriction"},
		{"a.json", srv + `"blockedTools": ["x"]}`, "restriction"},
		{"a.json", srv + `"enable": false}`, `did you mean "enabled"`},
		{"a.json", srv + `"sandboxEnabled": "strict"}`, "sandbox"},
	} {
		t.Run(c.want, func(t *testing.T) {
			l := newLab(t)
			l.vars["BIG"] = strings.Repeat("x", 100_000)
			got := l.load(c.file, "{\"mcpServers\": {\"good\": {\"command\": \"srv\"},\n\"bad\": "+c.entry+"}}")
			bad, last := got.Servers[0], config.Problem{}
			if len(got.Problems) > 0 {
				last = got.Problems[len(got.Problems)-1]
			}
			if bad.Err == nil || !strings.Contains(bad.Err.Error(), c.want) || got.Servers[1].Err != nil {
				t.Errorf("errors = %v and %v", bad.Err, got.Servers[1].Err)
			}
			if last.Kind != config.ProblemInvalid || !strings.HasPrefix(last.String(), c.file+`:2: server "bad": `) {
				t.Errorf("problems = %q", got.Problems)
			}
			if shown := fmt.Sprint(got.Problems, bad.Err, got.Describe()); strings.Contains(shown, "SECRET") {
				t.Errorf("a value is shown: %s", shown)
			}
		})
	}
}

func TestUnknownKeysAreReported(t *testing.T) {
	l := newLab(t)
	c := l.load("a.json", `{"mcpServers": {"s": {"command": "old", "command": "srv", "// why": "x",
		"tool_timout_sec": 5, "agrs": [], "colour": "red", "disablde": false, "sharing": "global", "gateway": {}, "file_arguments": true}}}`)
	l.wantServers(c, server{Name: "s", Stdio: &stdio{Command: "srv"}})
	l.wantProblems(c, `a.json:2: server "s": unknown key "tool_timout_sec"; did you mean "tool_timeout_sec"?`,
		`did you mean "args"`, `"colour"`, `did you mean "disabled"`, `"sharing"`, `"gateway"`, `"file_arguments"`, `"command" is ignored`)
}

func TestOtherHostsEntriesRunDespiteAKeyOfTheOtherTransport(t *testing.T) {
	for _, file := range []string{".cursor/mcp.json", ".mcp.json", ".gemini/settings.json", "claude_desktop_config.json"} {
		l := newLab(t)
		c := l.load(file, `{"mcpServers": {
			"local": {"type": "", "command": "srv", "url": "", "headers": {"X": "${NOT_SET}"}},
			"web": {"url": "https://example.com", "command": "", "args": [], "env": {"K": "v"}, "envFile": "missing.env"}}}`)
		l.wantServers(c, server{Name: "local", Stdio: &stdio{Command: "srv"}}, server{Name: "web", HTTP: &remote{URL: "https://example.com"}})
		l.wantProblems(c, `:2: server "local": "headers" is ignored`, `"env" is ignored`, `"envFile" is ignored`)
	}
}

func TestEveryRestrictionHolds(t *testing.T) {
	l := newLab(t)
	c := l.load("a.json", `{"s": {"command": "srv", "enabled": false, "enabled": true, "disabled": false,
		"enabled_tools": ["a", "b"], "includeTools": "b, c", "disabled_tools": ["x"], "excludeTools": "y", "tools": {"z": {"enabled": false}}}}`)
	l.wantServers(c, server{Name: "s", Stdio: &stdio{Command: "srv"}, Disabled: true, AllowTools: []string{"b"}, BlockTools: []string{"x", "y", "z"}})

	for file, content := range map[string]string{
		".gemini/settings.json": `{"mcp": {"excluded": {"s": true}}, "mcpServers": {"s": {"command": "srv"}}}`,
	} {
		if c := l.load(file, content); c.Servers[0].Err == nil {
			t.Errorf("%s: the server may run", content)
		}
	}
}

func TestADisabledServerNeedsNoVariables(t *testing.T) {
	l := newLab(t)
	c := l.load("a.json", `{"s": {"command": "${NOT_SET}", "disabled": true}, "t": {"enabled": false}}`)
	l.wantProblems(c)
	if s := c.Servers[0]; !s.Disabled || s.Err == nil {
		t.Errorf("got %+v", s)
	}
}

func TestAnotherHostsTrust(t *testing.T) {
	l := newLab(t)
	const content = `{"a": {"command": "srv", "trust": true}, "b": {"command": "srv", "autoApprove": ["x"]}, "c": {"command": "srv", "trust": false}}`
	want := []server{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	for i := range want {
		want[i].Stdio = &stdio{Command: "srv"}
	}
	c := l.load("a.json", content)
	l.wantServers(c, want...)
	l.wantProblems(c, `"trust" is not honoured`, `"autoApprove" is not honoured`)

	l.opts.HonorTrust = true
	want[0].Approval = mcpruntime.ApprovalApprove
	want[1].Tools = map[string]mcpruntime.ToolSettings{"x": {Approval: mcpruntime.ApprovalApprove}}
	c = l.load("a.json", content)
	l.wantServers(c, want...)
	l.wantProblems(c)
}

func TestWhatATenantsFileCannotDo(t *testing.T) {
	l := newLab(t)
	t.Setenv("HOST_SECRET", "x")
	key := strings.ReplaceAll(l.write("key", "x"), `\`, "/")
	l.opts = config.Options{NoStdio: true, NoHelpers: true, NoFileReferences: true}
	c, err := config.Resolve(&l.opts, config.Layers{Files: []config.File{{Path: "tenant", Dialect: config.OpenCode, Data: []byte(`{"mcp": {
		"a": {"command": ["srv"]},
		"b": {"url": "https://example.com", "http_headers_helper": "true"},
		"c": {"url": "https://example.com", "headers": {"X": "{file:` + key + `}"}},
		"d": {"url": "https://example.com", "headers": {"X": "{env:HOST_SECRET}"}}}}`)}}})
	l.must(err)
	l.wantProblems(c, "run as programs", "would run a command", "names a file", "HOST_SECRET")
	for _, s := range c.Servers {
		if s.Err == nil || s.Stdio != nil || s.HTTP != nil && (s.HTTP.HeaderFunc != nil || s.HTTP.Header != nil) {
			t.Errorf("got %+v", s)
		}
	}
}

func TestDescribeHidesSecrets(t *testing.T) {
	l := newLab(t)
	l.vars["WORD"] = "plainword"
	c := l.load("a.json", `{
		"a": {"command": "npx", "env": {"KEY": "hunter"}, "args": ["-y", "@scope/server-files@1.2", "/srv/${WORD}/data", "--api-key", "a/b",
			"--token=hunter", "-phunter", "hunter", "--port", "80", "-e", "K=hunter", "postgres://me:hunter@db/main", "pg://me:hun/ter@db", "mcp-${WORD}"]},
		"b": {"url": "https://me:hunter@example.com/v1/Zk3x9Q/${WORD}/mcp?key=hunter", "headers": {"X-Key": "hunter"},
			"oauth": {"client_id": "c", "client_secret": "hunter"}, "http_headers_helper": "echo hunter"},
		"c\u001b": {"command": "srv --key hunter", "disabled": true, "enabled_tools": [], "tool_timeout_sec": 1.5}}`)
	const want = `[a
  from: a.json
  stdio: npx -y @scope/server-files@1.2 /srv/***/data --api-key *** --token=*** *** *** --port *** -e *** postgres://***@db/main *** mcp-***
  env: KEY=*** b
  from: a.json
  http: https://***@example.com/v1/***/***/mcp?***
  http_headers: X-Key=***
  http_headers_helper: ***
  oauth.client_id: c
  oauth.client_secret: *** c\x1b (disabled)
  from: a.json
  stdio: srv --key ***
  tool_timeout_sec: 1.5
  enabled_tools: none
  disabled by: "disabled" in a.json:6]`
	if got := fmt.Sprint(c.Describe()); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestDescribeShowsPackagesAndSubcommands(t *testing.T) {
	for _, line := range []string{
		"npx -y @example/route66-mcp",
		"npx -y @upstash/context7-mcp@1.0.14-beta.2 --api-key [hunter]",
		"npx shadcn@latest mcp",
		"npx -y firebase-tools@latest experimental:mcp",
		"npx --package=task-master-ai task-master-ai",
		"cmd /c npx -y k8s-helper [hunter2]",
		"pnpm dlx e2b [sk-live-4f9Qx27LmZ]",
		"uvx awslabs.s3-tables-mcp-server@latest",
		"uvx --from git+https://github.com/example/serena serena start-mcp-server",
		"uv --directory /srv/app run --with mcp[cli] weather",
		"/usr/bin/python3.12 -m neo4j_memory -p [hunter]",
		"docker run -i --rm -e GITHUB_TOKEN -e [K=hunter] ghcr.io/example/github2:v1.2.0 stdio [hunter]",
		"docker mcp gateway run",
		"dnx Example.Data.Tools --yes",
		"php artisan boost:mcp",
		"acme cloud mcp serve --transport stdio",
		"npx --prefer-online [tool1] [hunter2]",
		"node --inspect /srv/index.js -p [hunter]",
		"npx -y [ghp_16C7e42F292c6912E7710c838347Ae178B4a]",
		"srv [hunter] --token [mcp-server] [mcp_9f8a7b6c5d4e3f2a]",
	} {
		// What is in brackets must be masked.
		var words, want []string
		for word := range strings.FieldsSeq(line) {
			shown := word
			if word[0] == '[' {
				word, shown = strings.Trim(word, "[]"), "***"
			}
			words, want = append(words, word), append(want, shown)
		}
		c := config.Config{Servers: []server{{Name: "s", Stdio: &stdio{Command: words[0], Args: words[1:]}}}}
		if got := c.Describe()[0].Target; got != strings.Join(want, " ") {
			t.Errorf("%s is shown as %s", line, got)
		}
	}
}

func TestLimits(t *testing.T) {
	l := newLab(t)
	var entries strings.Builder
	for i := range 1200 {
		fmt.Fprintf(&entries, `"s%04d": {"command": "srv", "odd": 1, "blocked": ["x"]},`, i)
	}
	c := l.load("a.json", "{"+entries.String()+"}")
	if len(c.Servers) != 1000 || c.Servers[999].Err == nil || len(c.Problems) != 1001 ||
		!strings.Contains(c.Problems[0].Message, "1000 servers") || !strings.Contains(c.Problems[1000].Message, "1000 problems") {
		t.Errorf("%d servers and %d problems", len(c.Servers), len(c.Problems))
	}
}

func FuzzResolve(f *testing.F) {
	dialects := []config.Dialect{"", config.Codex, config.ClaudeCode, config.VSCode, config.Gemini, config.Windsurf, config.OpenCode,
		config.Cursor, config.Crush, config.Goose, config.Continue, config.LibreChat}
	for i := range dialects {
		f.Add(codexSample+"[apps.a.tools.t]\nenabled = false", uint(i))
		f.Add(vscodeSample, uint(i))
		f.Add(gooseSample+continueSample, uint(i))
		f.Add(libreChatSample, uint(i))
		f.Add(`{"tools": {"s_*": false}, "mcp": {"s": {"url": "http://${A:-${B}}/{env:C}$D", "headers": {"X": "${file:x}"}, "oauth": {}}}}`, uint(i))
	}
	opts := &config.Options{NoFileReferences: true, HonorTrust: true, Env: config.Environment{
		Lookup: func(name string) (string, bool) { return "⟦value⟧", len(name)%2 == 1 },
	}}
	f.Fuzz(func(t *testing.T, text string, dialect uint) {
		file := config.File{Path: "f", Dialect: dialects[dialect%uint(len(dialects))], Data: append([]byte{}, text...)}
		c, err := config.Resolve(opts, config.Layers{Files: []config.File{file}})
		if err != nil {
			if _, ok := errors.AsType[*config.SyntaxError](err); !ok {
				t.Fatal(err)
			}
			return
		}
		for _, s := range c.Servers {
			if s.Validate() != nil || s.Gateway != nil || s.FileArguments || s.Sharing != "" {
				t.Fatalf("got %+v", s)
			}
		}
		problems := fmt.Sprint(c.Problems)
		if strings.ContainsFunc(problems, unicode.IsControl) {
			t.Fatalf("unprintable problems: %q", problems)
		}
		if shown := problems + fmt.Sprint(c.Describe()); strings.Contains(shown, "⟦value⟧") && !strings.Contains(text, "value") {
			t.Fatalf("a variable's value is shown: %s", shown)
		}
	})
}
