package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// governed returns a lab whose one server, s, is under the given top-level settings.
func governed(t *testing.T, settings object) *lab {
	_, entry := child(t, "plain")
	l := newLab(t, object{})
	settings["mcpServers"] = object{"s": entry}
	l.write("servers.json", marshal(settings))
	return l
}

func TestADryRunMakesNoCall(t *testing.T) {
	l := governed(t, object{"rules": []object{
		{"decision": "allow", "tool": "act", "arguments": object{"path": object{"under": "src"}}},
		{"decision": "deny", "arguments": object{"path": object{"glob": "**/.env"}}, "reason": "it holds secrets"},
		{"decision": "deny", "tool": "echo"},
		{"decision": "ask", "server": "typo"},
	}})
	for arguments, want := range map[string]string{
		`{"path":"src/a"}`: "allow: rule 1 of servers.json allows", `{"path":"a"}`: "ask: the tool needs approval",
		`{"path":"src/.env"}`: "deny: rule 2 of servers.json denies the call: it holds secrets",
	} {
		out, _ := l.run(0, "call", "--dry-run", "mcp__s__act", arguments)
		contains(t, out, want)
	}
	out, _ := l.run(0, "call", "--dry-run", "--json", "--yes", "--server", "s", "echo")
	contains(t, out, `"decision":"deny"`, `"rule":"rule 3 of servers.json"`)
	l.run(1, "call", "--dry-run", "mcp__s__none")

	_, notes := l.run(0, "tools")
	contains(t, notes, `tool "echo" is left out by rule 3`, `rule 4 of servers.json can never match`)
	out, _ = l.run(0, "config", "--json")
	contains(t, out, "rule 4 of servers.json can never match")
}

func TestAScriptsCallsAreJudged(t *testing.T) {
	l := governed(t, object{"rules": []object{
		{"decision": "deny", "arguments": object{"path": object{"glob": "**/.env"}}, "reason": "it holds secrets"},
		{"decision": "deny", "tool": "run_code", "arguments": object{"code": object{"regex": ".*forbidden.*"}}},
	}})
	out, _ := l.run(0, "call", "--yes", "--code-mode", "run_code", marshal(object{"code": `return tools.s.act({path: "a/.env"}).catch((e) => e.kind + ": " + e.message)`}))
	contains(t, out, "denied: ", "it holds secrets")
	_, notes := l.run(1, "call", "--yes", "--code-mode", "run_code", `{"code":"// forbidden"}`)
	contains(t, notes, "rule 2 of servers.json")
}

func TestAnotherHostsAllowNeedsTheFlag(t *testing.T) {
	l := governed(t, object{"permissions": object{"allow": []string{"mcp__s__act"}}})
	l.run(1, "call", "mcp__s__act")
	l.run(0, "call", "mcp__s__act", "--honor-allow-rules")
}

func TestANarrowApprovalIsListedAndRevoked(t *testing.T) {
	l := governed(t, object{})
	l.feed(`{"op":"call","name":"mcp__s__act","arguments":{"path":"src/a"},"answers":[{"action":"accept","remember":"always","extent":"folder"}]}`, 0, "batch")
	l.run(0, "call", "mcp__s__act", `{"path":"src/b"}`)
	l.run(1, "call", "mcp__s__act", `{"path":".env"}`)
	out, _ := l.run(0, "approvals")
	contains(t, out, "COVERS", `with path in "`)
	l.run(0, "approvals", "revoke", "--all")
	l.run(1, "call", "mcp__s__act", `{"path":"src/b"}`)
}

func TestTheLock(t *testing.T) {
	l := governed(t, object{})
	l.run(2, "lock")
	for _, command := range [][]string{{"tools"}, {"batch"}, {"lock", "--check"}} {
		_, notes := l.run(2, append(command, "--lock", "tools.lock")...)
		contains(t, notes, "tools.lock")
	}
	l.run(0, "lock", "--lock", "tools.lock")
	l.run(0, "lock", "--lock", "tools.lock", "--check")

	written, err := os.ReadFile(filepath.Join(l.dir, "tools.lock"))
	must(t, err)
	l.write("tools.lock", strings.Replace(string(written), `"name": "act"`, `"name": "act", "title": "Old\u200b"`, 1))
	out, _ := l.run(1, "lock", "--lock", "tools.lock", "--check")
	contains(t, out, `tool "act" has changed`, `- title: "Old\u200b"`)
	out, notes := l.run(0, "tools", "--lock", "tools.lock")
	lacks(t, out, "mcp__s__act")
	contains(t, notes, `tool "act" has changed`)
	l.run(1, "call", "--yes", "--lock", "tools.lock", "mcp__s__act")
	l.run(0, "lock", "--lock", "tools.lock")

	l.configure(object{"s": object{"command": filepath.Join(l.dir, "absent")}})
	l.run(1, "lock", "--lock", "tools.lock", "--check")
	l.run(1, "lock", "--lock", "tools.lock")
	after, err := os.ReadFile(filepath.Join(l.dir, "tools.lock"))
	must(t, err)
	equal(t, string(after), string(written))
}
