package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/sandboxtest"
)

// scriptedLab returns a lab whose workspace is app, and whose server s runs a bash script before it serves.
func scriptedLab(t *testing.T, script string, enabled bool, writable ...string) *lab {
	sandboxtest.Need(t)
	c, entry := child(t, "plain", "sandboxEnabled", enabled)
	c.Env["MCPMOOR_TEST_NOTES"], c.Env["GOCOVERDIR"] = "/dev/shm", "/dev/shm"
	l := newLab(t, nil)
	entry["command"], entry["args"] = "bash", []string{"-c", script + `; exec "$0"`, self()}
	entry["sandbox"] = object{"filesystem": object{"allowRead": []string{self()}, "allowWrite": writable}}
	l.write("app/.vscode/mcp.json", marshal(object{"servers": object{"s": entry}}))
	l.flags = []string{"--home", "app/home", "--config", "app/.vscode/mcp.json"}
	return l
}

func wantAll(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("got %q, want %q in it", text, want)
		}
	}
}

func TestTheSandboxFlagKeepsTheCommandsFilesFromAServer(t *testing.T) {
	const script = `{ cat home/tokens/a || echo >>.vscode/mcp.json || { test -e tools.lock && echo >>tools.lock; } || cat ../key; } >/dev/null && exit 3`
	l := scriptedLab(t, script, false, ".")
	l.write("app/home/tokens/a", "token")
	l.write("key", "key")
	l.run(0, "lock", "--lock", "app/tools.lock", "--sandbox")
	l.run(0, "lock", "--lock", "app/tools.lock", "--sandbox", "--check")
	out, _ := l.run(0, "status", "--lock", "app/tools.lock", "--sandbox")
	wantAll(t, out, "connected", "SANDBOX", "confined")
	if out, _ = l.run(0, "status"); strings.Contains(out, "connected") || strings.Contains(out, "SANDBOX") {
		t.Errorf("unconfined: %s", out)
	}
}

func TestOnlyTheStoresOfAHomeThatTheUserWorksInAreHidden(t *testing.T) {
	if got := foldersToHide("home"); !slices.Equal(got, []string{"home"}) {
		t.Errorf("got %q", got)
	}
	if got := foldersToHide(".."); !slices.Contains(got, "../tokens") || slices.Contains(got, "..") {
		t.Errorf("got %q", got)
	}
}

// askProxy is a script that asks the sandbox's proxy for a server of the test's own.
func askProxy(t *testing.T) (script, advice string) {
	site := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(site.Close)
	return fmt.Sprintf(`exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; printf 'GET %s/ HTTP/1.0\r\n\r\n' >&3; cat <&3 >/dev/null`, site.URL),
		fmt.Sprintf("add %q to sandbox.network.allowedDomains", site.Listener.Addr())
}

func TestStatusShowsARefusedConnection(t *testing.T) {
	script, advice := askProxy(t)
	l := scriptedLab(t, script, true)
	out, _ := l.run(0, "status")
	wantAll(t, out, "connected", "s: the sandbox refused a connection", advice)
	out, _ = l.run(0, "status", "--json")
	wantAll(t, strings.ReplaceAll(out, " ", ""), `"confined":true`, `"refused":[`)
	_, errs := l.run(0, "call", "mcp__s__echo", `{"v":"x"}`, "--yes")
	wantAll(t, errs, advice)
}

func TestAStartThatFailsConfinedSaysWhatToTry(t *testing.T) {
	script, advice := askProxy(t)
	out, _ := scriptedLab(t, script+"; touch file; exit 1", true).run(0, "status")
	wantAll(t, out, "failed", "Read-only file system", "sandbox.filesystem.allowWrite", advice)
}

func TestAddWritesTheSandbox(t *testing.T) {
	l := newLab(t, object{})
	l.run(0, "add", "--sandbox", "s", "--", "npx", "-y", "server")
	out, _ := l.run(0, "config")
	wantAll(t, out, "sandboxEnabled: true")
	l.run(exitUsage, "add", "--sandbox", "web", "--url", "https://a.test")
}
