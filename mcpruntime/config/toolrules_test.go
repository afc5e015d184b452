package config_test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// ruling returns the strictest that guards say of a call. A tool that leaves the
// catalog has the decision "gone". Only read_file is read-only.
func (l *lab) ruling(guards []mcpruntime.Guard, serverName, tool, arguments string) (strictest mcpruntime.Ruling) {
	definition := fmt.Sprintf(`{"annotations":{"readOnlyHint":%t}}`, tool == "read_file")
	listing := &mcpruntime.Listing{Server: serverName, Local: true, Dir: l.home, Tools: []mcpruntime.ListedTool{{Name: tool, Definition: []byte(definition)}}}
	order := []mcpruntime.Decision{"", "allow", "ask", "deny", "gone"}
	for _, guard := range guards {
		screening := guard.Screen(listing)
		ruling, gone := screening.Withheld[tool]
		if judge := screening.Judges[tool]; gone {
			ruling.Decision = "gone"
		} else if judge != nil {
			ruling = judge(&mcpruntime.ProposedCall{Arguments: []byte(arguments), ServersRead: func() ([]string, bool) { return []string{"web"}, true }})
		}
		if slices.Index(order, ruling.Decision) > slices.Index(order, strictest.Decision) {
			strictest = ruling
		}
	}
	return strictest
}

// decisions says what becomes of the same call of three tools, with "-" where no rule decides.
func (l *lab) decisions(s server) string {
	if s.Err != nil || s.Disabled {
		return restrictions(s)
	}
	var all []string
	for _, tool := range []string{"read_file", "write_file", "write.many"} {
		all = append(all, string(cmp.Or(l.ruling(s.Guards, s.Name, tool, `{"path": "src/a", "command": "rm -rf x"}`).Decision, "-")))
	}
	return strings.Join(all, " ")
}

// wantDecisions loads files without and with HonorAllowRules. An empty honoured means the same as plain.
func wantDecisions(t *testing.T, plain, honoured string, pairs ...string) {
	t.Helper()
	l := newLab(t)
	l.opts.HonorTrust = true // It has no say in this.
	c := l.load(pairs...)
	reported := strings.Contains(fmt.Sprint(c.Problems), "is not honoured")
	if got := l.decisions(c.Servers[0]); got != plain || honoured != "" && !reported {
		t.Errorf("%q: got %q, want %q; problems: %v", pairs, got, plain, c.Problems)
	}
	l.opts.HonorAllowRules = true
	c = l.load(pairs...)
	if got, want := l.decisions(c.Servers[0]), cmp.Or(honoured, plain); got != want {
		t.Errorf("%q, honoured: got %q, want %q; problems: %v", pairs, got, want, c.Problems)
	}
}

const oneServer = `"mcpServers": {"s": {"command": "srv"}}`

func TestClaudeCodesPermissions(t *testing.T) {
	for _, c := range [][3]string{
		{`"deny": ["mcp__s__write_*"]`, "- gone gone"},
		{`"deny": ["mcp__s__write_many"]`, "- - gone"},
		{`"deny": ["mcp__*__read_file", "mcp__t", "mcp__s2__*", "Read"]`, "gone - -"},
		{`"deny": ["mcp__s__write_file(path:*.env)"]`, "- gone -"},
		{`"deny": ["mcp__*"], "allow": ["mcp__s__read_file"]`, "disabled"},
		{`"ask": ["mcp__s__write_f*"]`, "- ask -"},
		{`"allow": ["mcp__s"], "ask": ["mcp__s__w*"], "deny": ["mcp__s__*_file"]`, "gone gone ask"},
		{`"allow": ["mcp__s"], "ask": ["mcp__s__write_file"]`, "- ask -", "allow ask allow"},
		{`"allow": ["mcp__s__write_*"]`, "- - -", "- allow allow"},
		{`"allow": ["*", "mcp__*", "mcp__s*", "mcp__s__write_file(src/*)"]`, "- - -"},
		{`"allow": 7`, "- - -"},
	} {
		wantDecisions(t, c[1], c[2], ".mcp.json", "{"+oneServer+"}", ".claude/settings.json", `{"permissions": {`+c[0]+`}}`)
	}
	wantDecisions(t, "- - -", "allow - -", ".mcp.json", `{"permissions": {"allow": ["mcp__s"]}, `+oneServer+"}",
		"managed-settings.json", `{"allowManagedPermissionRulesOnly": true, "permissions": {"allow": ["mcp__s__read_file"]}}`)
}

func TestOpenCodesLastMatchDecides(t *testing.T) {
	for _, c := range [][3]string{
		{`"permission": {"s_*": "deny", "s_read_*": "allow"}`, "- gone gone", "allow gone gone"},
		{`"permission": {"s_read_*": "allow", "s_*": "deny"}`, "disabled"},
		{`"permission": {"s_write_file": "deny", "s_w*": "ask"}`, "- ask ask"},
		{`"permission": {"*": "ask", "*_fil?": "deny", "bash": "allow"}`, "gone gone ask"},
		{`"permission": {"s_write_file": "deny", "s_*": "allow"}`, "- gone -", "allow allow allow"},
		{`"permission": {"*": "deny", "s_write_file": "deny", "s_*": "allow"}`, "- gone -", "allow allow allow"},
		{`"permission": {"s_*": "deny", "*": "allow"}`, "disabled", "allow allow allow"},
		{`"permission": {"s_*": "ask", "s_read_file": "allow"}`, "ask ask ask", "allow ask ask"},
		{`"tools": {"s_write_file": false, "s_*": true}`, "- gone -", "- - -"},
		{`"tools": {"s_*": false}, "permission": {"s_*": "allow"}`, "disabled", "allow allow allow"},
		{`"permission": "allow"`, "- - -", "allow allow allow"},
		{`"permission": {"*": {"*": "ask", "rm *": "deny"}}`, "ask ask ask"},
		{`"permission": {"s_write_file": {"*": "allow", "*.env": "deny"}}`, "- gone -"},
		{`"permission": {"s_write_file": "denny"}`, "- gone -"},
		{`"tools": {"s_*": false, "s_write_many": true}`, "gone gone -"},
		{`"permission": {"s_read_file": "ask"}, "tools": {"s_*": false}`, "ask gone gone"},
	} {
		wantDecisions(t, c[1], c[2], "opencode.json", `{`+c[0]+`, "mcp": {"s": {"command": ["srv"]}}}`)
	}
	// The project's key takes the place of the user's, before the denial.
	wantDecisions(t, "ask gone gone", "", ".config/opencode/opencode.json", `{"permission": {"s_*": "deny", "s_w*": "deny"}}`,
		"opencode.json", `{"permission": {"s_*": "ask"}, "mcp": {"s": {"command": ["srv"]}}}`)
}

func TestAPatternInABlockListBlocksOnlyItsTools(t *testing.T) {
	for _, file := range []string{
		`{"tools": {"exclude": ["write*"]}, ` + oneServer + "}",
		`{"excludeTools": ["mcp_*_write*"], ` + oneServer + "}",
		`{"mcpServers": {"s": {"command": "srv", "excludeTools": ["write*"]}}}`,
		`{"mcpServers": {"s": {"command": "srv", "disabled_tools": ["mcp__s__write_*"]}}}`,
	} {
		wantDecisions(t, "- gone gone", "", ".gemini/settings.json", file)
	}
	wantDecisions(t, "- - -", "- allow -", ".gemini/settings.json", `{"tools": {"allowed": ["mcp_s_write_file", "read_file"]}, `+oneServer+"}")
}

func geminiPolicy(rules ...string) string {
	return "[[rule]]\n" + strings.ReplaceAll(strings.Join(rules, "\n[[rule]]\n"), "; ", "\n")
}

func TestGeminisHighestPriorityDecides(t *testing.T) {
	const deny, ask, allow = `decision = "deny"; priority = `, `decision = "ask_user"; priority = `, `decision = "allow"; priority = `
	for _, c := range []struct {
		rules           []string
		plain, honoured string
	}{
		{[]string{deny + `1; mcpName = "s"`}, "disabled", ""},
		{[]string{deny + `1; mcpName = "t"`, deny + `1; toolName = "write_file"`, deny + `1; toolName = "run_shell_command"; typo = 1`}, "- - -", ""},
		{[]string{deny + `1; toolName = "mcp_*"`, allow + `2; mcpName = "s"; toolName = ["read_file"]`}, "disabled", "allow gone gone"},
		{[]string{allow + `5; mcpName = "s"`, ask + `5; toolName = "mcp_*_write_file"`, deny + `4; toolName = "*"`}, "gone ask gone", "allow ask allow"},
		{[]string{deny + `1; toolName = "s__write.many"`}, "- - gone", ""},
		{[]string{ask + `1; mcpName = "*"; toolName = "*"; toolAnnotations = {readOnlyHint = false}`}, "- ask ask", ""},
		{[]string{deny + `2; toolName = "mcp_s_write_file"; argsPattern = '"command":"rm -rf x","path":"src/'`, deny + `2; mcpName = "s"; argsPattern = "secret"`}, "- deny -", ""},
		{[]string{deny + `1; toolName = "*"`, allow + `2; toolName = "mcp_s_write_file"; argsPattern = '\0"path":"src/a"\0'`}, "disabled", "gone allow gone"},
		{[]string{deny + `1; mcpName = "s"; toolName = "write_file"; commandPrefix = ["rm"]`, deny + `1; mcpName = "s"; commandPrefix = "r"`}, "- deny -", ""},
		{[]string{deny + `1; toolName = "*"; modes = ["plan"]`, allow + `1; toolName = "*"; modes = ["yolo"]`, ask + `1; toolName = "mcp_s_read_file"; interactive = false`}, "ask - -", ""},
		{[]string{allow + `1; toolName = "mcp_s_write_*"`, allow + `1; mcpName = "s"; argsPatern = "src"`}, "- - -", ""},
		{[]string{deny + `1; mcpName = "s"; argsPattern = "(?!src)"`}, "failed", ""},
		{[]string{deny + `1; mcpName = "s"; argsPatern = "x"`}, "failed", ""},
		{[]string{`decision = "block"; toolName = "mcp_s_read_file"`}, "failed", ""},
	} {
		wantDecisions(t, c.plain, c.honoured, ".gemini/settings.json", "{"+oneServer+"}", ".gemini/policies/p.toml", geminiPolicy(c.rules...))
	}
	wantDecisions(t, "gone ask ask", "gone allow ask", "a.json", "{"+oneServer+"}",
		"etc/gemini-cli/policies/p.toml", geminiPolicy(deny+`0; toolName = "mcp_s_read_file"`),
		".gemini/policies/p.toml", geminiPolicy(allow+`1; toolName = ["mcp_s_read_file", "mcp_s_write_file"]`),
		"app/.gemini/policies/p.toml", geminiPolicy(ask+`999; mcpName = "s"`))
}

func TestAnotherHostsRuleIsNamed(t *testing.T) {
	l := newLab(t)
	c := l.load("a.json", `{"permissions": {"ask": ["mcp__s__r*"], "deny": ["mcp__s__wrte"]}, `+oneServer+"}",
		"p.toml", geminiPolicy(`decision = "deny"; priority = 1; toolName = "mcp_s_write_file"; denyMessage = "it is final"`))
	guards := c.Servers[0].Guards
	got := fmt.Sprint(l.ruling(guards, "s", "read_file", "{}"), l.ruling(guards, "s", "write_file", "{}"))
	if got != `"mcp__s__r*" under "permissions.ask" in a.json asks for approval rule 1 of p.toml denies the call: it is final` {
		t.Error(got)
	}
	problems := guards[0].Problems([]mcpruntime.Listing{{Server: "s", Complete: true, Tools: []mcpruntime.ListedTool{{Name: "read_file"}}}})
	if len(problems) != 1 || !strings.Contains(problems[0].Err.Error(), "mcp__s__wrte") {
		t.Errorf("problems: %v", problems)
	}
}

// running names the servers that may start.
func running(c *config.Config) string {
	var names []string
	for _, s := range c.Servers {
		if !s.Disabled && s.Err == nil {
			names = append(names, s.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestAdministratorsListsOfServers(t *testing.T) {
	const servers = `{"mcpServers": {"cmd": {"command": "npx", "args": ["-y", "${TOKEN}"]}, "web": {"url": "https://MCP.example.com/v1/mcp"},
		"odd": {"url": "https://evil.example:8443/mcp.example.com/v1/"}}}`
	const command = `{"serverCommand": ["npx", "-y", "${TOKEN}"]}`
	for lists, want := range map[string]string{
		`"allowedMcpServers": []`:                "",
		`"allowedMcpServers": [` + command + `]`: "cmd",
		`"allowedMcpServers": [{"serverCommand": ["npx", "-y"]}, {"serverName": "cmd"}, {"serverName": "web"}]`:          "web",
		`"allowedMcpServers": [{"serverUrl": "https://*.example.COM./*"}, {"serverName": "odd"}, {"serverName": "cmd"}]`: "cmd web",
		`"allowedMcpServers": [{"serverUrl": "https://*example.com/v1/*"}]`:                                              "web",
		`"allowedMcpServers": [{"serverUrl": "https://mcp.example.com/V1/*"}, {"serverUrl": "https://evil.example/*"}]`:  "",
		`"allowedMcpServers": [{"serverUrl": "*://mcp.example.com:443"}, {"serverUrl": "https://evil.example:*/*"}]`:     "odd web",
		`"allowedMcpServers": [{"serverUrl": "https://${UNSET}/*"}, {"serverName": "web"}]`:                              "",
		`"allowedMcpServers": [{"serverUrl": "*"}], "deniedMcpServers": [{"serverUrl": "https://*.example"}]`:            "web",
		`"deniedMcpServers": [` + command + `, {"serverName": "odd"}]`:                                                   "web",
		`"deniedMcpServers": [{"serverUrl": "https://${UNSET}/*"}]`:                                                      "",
		`"deniedMcpServers": [{"serverURL": "https://x.example"}]`:                                                       "",
	} {
		c := newLab(t).load("a.json", servers, "managed-settings.json", "{"+lists+"}")
		if got := running(c); got != want || strings.Contains(fmt.Sprint(c.Problems), token) {
			t.Errorf("%s: got %q, want %q; problems: %v", lists, got, want, c.Problems)
		}
	}
}

func TestOneFileWidensAnothersListOnlyIfThatIsHonoured(t *testing.T) {
	for _, c := range []struct {
		honour        bool
		managed, want string
	}{{false, "", ""}, {true, "", "s"}, {true, `, "allowManagedMcpServersOnly": true`, ""}} {
		l := newLab(t)
		l.opts.HonorAllowRules = c.honour
		got := l.load("managed-settings.json", `{"allowedMcpServers": []`+c.managed+"}", "a.json", `{"allowedMcpServers": [{"serverName": "s"}], `+oneServer+"}")
		if running(got) != c.want {
			t.Errorf("%+v: got %q", c, running(got))
		}
	}
}

func TestCodexsRequirements(t *testing.T) {
	const servers = "[mcp_servers]\ncmd = {command = 'npx', args = ['pkg@1.2']}\nweb = {url = 'https://example.com/mcp'}"
	for requirements, want := range map[string]string{
		"allowed_sandbox_modes = []\n[rules]\nprefix_rules = []": "cmd web",
		"[mcp_servers]": "",
		"[mcp_servers.cmd.identity]\ncommand = 'npx'\n[mcp_servers.web.identity]\nurl = 'https://example.com/mcp'":                  "cmd web",
		"[mcp_servers.cmd.identity]\ncommand = 'uvx'\n[mcp_servers.web.identity]\nurl = 'https://example.com/'":                     "",
		"[mcp_servers.other.identity]\ncommand = 'npx'\n[mcp_servers.web.identity]\ncommand = 'npx'":                                "",
		"[mcp_servers.web.identity]\nurl = {match = 'prefix', value = 'https://example.com/'}":                                      "web",
		"[mcp_servers.cmd.identity]\ncommand = {executable = 'npx', args = [{match = 'regex', expression = 'pkg|pkg@1\\.\\d'}]}":    "cmd",
		"[mcp_servers.cmd.identity]\ncommand = {executable = 'npx', args = [{match = 'regex', expression = 'pkg'}]}":                "",
		"[mcp_servers.cmd.identity]\ncommand = {executable = 'npx', args = []}\n[mcp_servers.web.identity]\nurl = {match = 'glob'}": "",
	} {
		if c := newLab(t).load("requirements.toml", requirements, "config.toml", servers); running(c) != want || len(c.Servers) != 2 {
			t.Errorf("%s: got %q of %d, want %q; problems: %v", requirements, running(c), len(c.Servers), want, c.Problems)
		}
	}
}

func TestAdministratorsFilesAreFoundAndKeepToTheirHosts(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the paths are Linux's")
	}
	l := newLab(t)
	l.opts.Env.Root = filepath.Join(l.home, "root")
	l.write("root/etc/codex/requirements.toml", "[mcp_servers]")
	l.write("root/etc/claude-code/managed-settings.json", `{"deniedMcpServers": [{"serverName": "claude"}]}`)
	l.write("root/etc/gemini-cli/policies/a.toml", geminiPolicy(`decision = "deny"; priority = 1; toolName = "*"`))
	named := []config.File{
		{Path: l.write(".codex/config.toml", "mcp_servers.codex.command = 'srv'")},
		{Path: l.write(".mcp.json", `{"mcpServers": {"claude": {"command": "srv"}}}`)},
		{Path: l.write(".gemini/settings.json", `{"mcpServers": {"gemini": {"command": "srv"}}}`)},
		{Path: l.write(".cursor/mcp.json", `{"mcpServers": {"cursor": {"command": "srv"}}}`)},
	}
	for _, files := range [][]config.File{config.Find(l.opts.Env), append(named, config.RestrictionFiles(l.opts.Env, named...)...)} {
		c, err := config.Resolve(&l.opts, config.Layers{Files: files})
		if l.must(err); running(c) != "cursor" || len(c.Servers) != 4 {
			t.Errorf("%q run; problems: %v", running(c), c.Problems)
		}
	}
}
