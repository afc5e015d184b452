//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// buildForProxy builds the command, and go-sdk's conformance server.
func buildForProxy(t *testing.T) (command, server string) {
	t.Helper()
	dir := t.TempDir()
	build := exec.Command("go", "build", "-o", dir, "../../../cmd/mcpmoor", "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(dir, "mcpmoor"), filepath.Join(dir, "everything-server")
}

type proxiedServer struct {
	Command  string   `json:"command"`
	Args     []string `json:"args,omitempty"`
	Version  string   `json:"protocol_version,omitempty"`
	Required bool     `json:"required"`
}

// serveCommand returns the command line that serves some servers on stdio.
func serveCommand(t *testing.T, command string, servers map[string]proxiedServer) []string {
	t.Helper()
	dir := t.TempDir()
	config, _ := json.Marshal(map[string]map[string]proxiedServer{"mcpServers": servers})
	if err := os.WriteFile(filepath.Join(dir, "servers.json"), config, 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{command, "serve", "--config", filepath.Join(dir, "servers.json"), "--home", filepath.Join(dir, "home")}
}

// serveOnLoopback runs that command line until the test ends, and returns its URL.
func serveOnLoopback(t *testing.T, line []string, flags ...string) string {
	t.Helper()
	cmd := exec.Command(line[0], slices.Concat(line[1:], flags, []string{"--http", "127.0.0.1:0"})...)
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait()
	})
	first, err := bufio.NewReader(stderr).ReadString('\n')
	if err != nil {
		t.Fatalf("serve did not start: %v", err)
	}
	go func() { _, _ = io.Copy(io.Discard, stderr) }()
	return regexp.MustCompile(`http://\S+`).FindString(first)
}

// The servers behind it are the TypeScript SDK's, of 2025-11-25, and go-sdk's, of 2026-07-28.
func TestTheSDKsClientsDriveTheProxy(t *testing.T) {
	command, conformanceServer := buildForProxy(t)
	everything, python := npmServer(t, "everything"), pythonServer(t, "proxy_client.py")
	line := serveCommand(t, command, map[string]proxiedServer{
		"old": {Command: everything.Command, Args: everything.Args, Required: true},
		"new": {Command: conformanceServer, Version: "2026-07-28", Required: true},
	})
	targets := map[string][]string{"stdio": line, "HTTP": {serveOnLoopback(t, line)}}
	for name, client := range map[string][]string{
		"TypeScript 1": {everything.Command, "proxy_client.mjs", "v1"},
		"TypeScript 2": {everything.Command, "proxy_client.mjs", "v2"},
		"Python":       append([]string{python.Command}, python.Args...),
	} {
		for transport, target := range targets {
			t.Run(name+" on "+transport, func(t *testing.T) { driveProxy(t, slices.Concat(client, target)) })
		}
	}
}

func driveProxy(t *testing.T, client []string) {
	cmd := exec.CommandContext(t.Context(), client[0], client[1:]...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	var seen struct {
		Questions, Tools, Prompts, Resources             []string
		OldAsked, OldSampled, NewAsked, Prompt, Resource string
		Progress                                         int
	}
	if err != nil || json.Unmarshal(out, &seen) != nil {
		t.Fatalf("%v\n%s\n%s", err, out, &stderr)
	}
	for _, check := range [][2]string{
		{seen.OldAsked, "Ann"}, {seen.OldSampled, "sampled"}, {seen.NewAsked, "sampled Ann — 1 root(s)"},
		{seen.Prompt, "simple prompt"}, {seen.Resource, "static text resource"},
		{strings.Join(seen.Tools, " "), "new__test_simple_text"}, {strings.Join(seen.Tools, " "), "old__echo"},
		{strings.Join(seen.Prompts, " "), "new__test_simple_prompt"}, {strings.Join(seen.Resources, " "), "demo://"},
		{strings.Join(seen.Questions, "\n"), `Allow "old" to run "trigger-sampling-request"?`},
	} {
		if !strings.Contains(check[0], check[1]) {
			t.Errorf("%q lacks %q", check[0], check[1])
		}
	}
	fromServers := slices.DeleteFunc(seen.Questions, func(q string) bool { return strings.HasPrefix(q, "Allow ") })
	if len(fromServers) != 2 || seen.Progress < 2 {
		t.Errorf("the servers asked %q and made %d reports of progress; want a question of each, and at least 2", fromServers, seen.Progress)
	}
}

// That server has no tasks, so it fails their scenarios by itself too.
func TestTheOfficialServerSuitePassesThroughTheProxy(t *testing.T) {
	command, conformanceServer := buildForProxy(t)
	node, suite := absolute(t, "node_modules", ".bin", "node"), absolute(t, "node_modules", "@modelcontextprotocol", "conformance", "dist", "index.js")
	listing, err := exec.Command(node, suite, "list", "--server").Output()
	if err != nil {
		t.Fatal(err)
	}
	runs := 0
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		url := serveOnLoopback(t, serveCommand(t, command, map[string]proxiedServer{"s": {Command: conformanceServer, Version: version}}), "--plain-names", "--yes")
		for _, match := range regexp.MustCompile(`- (\S+) \[(.*)\]`).FindAllStringSubmatch(string(listing), -1) {
			scenario, versions := match[1], strings.ReplaceAll(match[2], "extension", "2026-07-28")
			if !strings.Contains(versions, version) || strings.HasPrefix(scenario, "tasks-") {
				continue
			}
			runs++
			out, err := exec.Command(node, suite, "server", "--url", url, "--scenario", scenario, "--spec-version", version, "--force").CombinedOutput()
			if err != nil || !bytes.Contains(out, []byte("SUCCESS")) {
				t.Errorf("%s at %s: %v\n%s", scenario, version, err, out)
			}
		}
	}
	if runs != 76 {
		t.Errorf("%d runs, want 76", runs)
	}
}
