package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAnUnreadableConfigNamesItsLine(t *testing.T) {
	l := newLab(t, object{})
	const broken = "{\"mcpServers\": {\n\"a\": {\"command\": \"x\"}\n\"b\": {}}}"
	l.write("servers.json", broken)
	for _, args := range [][]string{{"tools"}, {"batch"}, {"config"}, {"add", "c", "--", "x"}, {"remove", "a"}} {
		out, errs := l.run(exitUsage, args...)
		equal(t, out, "")
		contains(t, errs, "servers.json:3")
	}
	data, err := os.ReadFile(filepath.Join(l.dir, "servers.json"))
	must(t, err)
	equal(t, string(data), broken)

	l.flags = nil
	_, errs := l.run(exitUsage, "tools", "--config", "absent.json")
	contains(t, errs, "absent.json")
}

func TestConfigMasksSecretsAndStartsNothing(t *testing.T) {
	server, entry := child(t, "plain", "args", []string{"--token", "${TOKEN}"}, "comand", "x")
	l := newLab(t, object{"s": entry, "web": object{"url": "https://old.example.com/"}})
	l.write("later.json", `{"mcpServers":{"web":{"url":"https://example.com/mcp?key=hush-1","headers":{"X-Key":"hush-2"}}}}`)
	l.env = []string{"TOKEN=hush-3"}
	for _, format := range []string{"--json=false", "--json"} {
		out, errs := l.run(0, "config", "--config", "later.json", format)
		contains(t, out, "https://example.com/mcp", "X-Key", "later.json", "servers.json:1", "comand")
		lacks(t, out+errs, "hush", "old.example")
	}
	equal(t, server.Noted("pids"), nil)
}

func TestOtherHostsFilesAreOnlyListed(t *testing.T) {
	server, entry := child(t, "plain")
	l := newLab(t, nil)
	l.write(".mcp.json", marshal(object{"mcpServers": object{"s": entry}}))
	out, _ := l.run(0, "config")
	contains(t, out, "No servers in", "config.toml", ".mcp.json")
	_, errs := l.run(0, "tools")
	contains(t, errs, "mcpmoor add", ".mcp.json")
	equal(t, server.Noted("pids"), nil)
}

func TestAddAndRemoveInTheUsersOwnFile(t *testing.T) {
	l := newLab(t, nil)
	l.flags = nil
	l.run(exitFailed, "remove", "lib")
	l.run(0, "add", "lib", "--env", roleVariable+"=library", "--", self())
	l.run(exitFailed, "add", "lib", "--", "other")
	l.run(exitUsage, "add", "old", "--url", "ftp://example.com")
	out, _ := l.run(0, "call", "mcp__lib__borrow", `{"title":"Emma"}`, "--yes")
	equal(t, out, "lent Emma\n")
	l.run(0, "remove", "lib")
	out, _ = l.run(0, "config", "--json")
	contains(t, out, `"servers":[]`)
}

func TestAddAndRemoveEditTheFileThatWins(t *testing.T) {
	l := newLab(t, object{"s": object{"command": "first"}})
	l.flags = append(l.flags, "--config", "later.json")
	out, _ := l.run(0, "add", "s", "--url", "https://example.com/mcp", "--header", "X-Key: ${KEY}", "--json")
	equal(t, out, `{"server":"s","file":"later.json"}`+"\n")
	data, err := os.ReadFile(filepath.Join(l.dir, "later.json"))
	must(t, err)
	contains(t, string(data), `"https://example.com/mcp"`, `"${KEY}"`)
	for _, file := range []string{"later.json", "servers.json"} {
		out, _ = l.run(0, "remove", "s")
		equal(t, out, "Removed s from "+file+".\n")
	}
	l.run(exitFailed, "remove", "s")
}

func TestAddSaysWhatWillNotWork(t *testing.T) {
	l := newLab(t, nil)
	_, errs := l.run(0, "add", "a", "--env", "KEY=${KEY}", "--", "srv")
	contains(t, errs, `"env.KEY" looks like a variable`)
	_, errs = l.run(0, "add", "b", "--", "srv")
	equal(t, errs, "")

	// The shell expanded $TOKEN, where its name was wanted.
	_, errs = l.run(exitUsage, "add", "c", "--url", "https://example.com", "--bearer-token-env-var", "ghp_hush0123456789abcdef")
	lacks(t, errs, "hush")
	l.run(exitFailed, "remove", "c")
}

func TestRemoveOwnsUpToAnEntryThatItCannotEdit(t *testing.T) {
	l := newLab(t, nil)
	dir, err := filepath.EvalSymlinks(l.dir)
	must(t, err)
	l.write(".claude.json", marshal(object{"projects": object{dir: object{"mcpServers": object{"s": object{"command": "srv"}}}}}))
	_, errs := l.run(exitFailed, "remove", "s", "--config", ".claude.json")
	contains(t, errs, "by hand")
}

func TestRestrictionsBesideANamedFileHold(t *testing.T) {
	server, entry := child(t, "plain")
	l := newLab(t, nil)
	l.flags = nil
	l.write(".mcp.json", marshal(object{"mcpServers": object{"s": entry}}))
	must(t, os.Mkdir(filepath.Join(l.dir, ".claude"), 0o700))
	l.write(".claude/settings.local.json", `{"disabledMcpjsonServers": ["s"]}`)
	_, errs := l.run(0, "tools", "--config", ".mcp.json")
	contains(t, errs, "settings.local.json:1", "disabledMcpjsonServers")
	equal(t, server.Noted("pids"), nil)
	out, _ := l.run(0, "config")
	contains(t, out, "settings.local.json", "claude-code restrictions")
}
