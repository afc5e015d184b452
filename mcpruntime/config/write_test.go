package config_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/go-cmp/cmp"

	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func TestAddReadsBackInEveryDialect(t *testing.T) {
	for _, file := range []string{
		".codex/config.toml", "claude_desktop_config.json", ".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", ".gemini/settings.json",
		"windsurf/mcp_config.json", ".zed/settings.json", "cline_mcp_settings.json", "opencode.json", "servers.json",
	} {
		t.Run(file, func(t *testing.T) {
			l := newLab(t)
			path := filepath.Join(l.home, file)
			want := stdio{Command: `C:\a "b"`, Args: []string{"\n]", "", "Zoë"}, Env: vars{"A.B": "'"}, Dir: l.project}
			l.must(config.Add(t.Context(), path, config.Entry{Name: `a."b"`, Command: want.Command, Args: want.Args, Env: want.Env, Dir: want.Dir}))
			l.must(config.Add(t.Context(), path, config.Entry{Name: "web", URL: address, Headers: vars{"X": "1"}, BearerTokenEnvVar: "TOKEN"}))
			c, err := config.Load(&l.opts, path)
			l.must(err)
			l.wantProblems(c)
			if diff := cmp.Diff(&want, c.Servers[0].Stdio); diff != "" {
				t.Error(diff)
			}
			if web := c.Servers[1].HTTP; web.URL != address || web.Header.Get("X") != "1" || web.Header.Get("Authorization") != "Bearer "+token {
				t.Errorf("got %+v", web)
			}
		})
	}
}

func TestAddThenRemoveKeepsEveryByte(t *testing.T) {
	const (
		toml = "# Zoë's\r\nmodel  =  'x'\r\n\r\n[mcp_servers.old] # keep\r\ncommand = 'old'\r\n"
		json = "// Zoë's\r\n{\r\n\t\"mcpServers\": {\r\n\t\t\"old\": {\"command\": \"old\"} // keep\r\n\t},\r\n}\r\n"
	)
	for _, c := range []struct{ file, before, after string }{
		{"a.toml", "\ufeff" + toml, "\ufeff" + toml + "\r\n[mcp_servers.new]\r\ncommand = \"srv\"\r\n"},
		{"a.json", asUTF16(json), asUTF16(strings.Replace(json, " // keep", ", // keep\r\n\t\t\"new\": {\r\n\t\t\t\"command\": \"srv\"\r\n\t\t}", 1))},
		{".mcp.json", `{"old": {"command": "old"}}`, `{"old": {"command": "old"}, "new": {"command": "srv"}}`},
	} {
		l := newLab(t)
		path := l.write(c.file, c.before)
		l.must(config.Add(t.Context(), path, config.Entry{Name: "new", Command: "srv"}))
		if got := l.read(path); got != c.after {
			t.Errorf("Add gave %q", got)
		}
		l.must(config.Remove(t.Context(), path, "new"))
		if got := l.read(path); got != c.before {
			t.Errorf("Remove gave %q", got)
		}
	}
}

func TestARefusedEditChangesNothing(t *testing.T) {
	l := newLab(t)
	const content = `{"mcpServers": {"old": null}}`
	good, bad := l.write("a.json", content), l.write("b.toml", "[mcp_servers.old]\ncommand =")
	if err := config.Add(t.Context(), good, config.Entry{Name: "old", Command: "x"}); !errors.Is(err, config.ErrExists) {
		t.Errorf("got %v", err)
	}
	if err := config.Remove(t.Context(), good, "new"); !errors.Is(err, config.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if err := config.Remove(t.Context(), filepath.Join(l.home, "no", "a.json"), "old"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	for _, err := range []error{config.Add(t.Context(), bad, config.Entry{Name: "new", Command: "x"}), config.Remove(t.Context(), bad, "old")} {
		if e, ok := errors.AsType[*config.SyntaxError](err); !ok || e.Line != 2 {
			t.Errorf("got %v", err)
		}
	}
	for _, entry := range []config.Entry{
		{Command: "x"}, {Name: "n"}, {Name: "n", Command: "x", URL: address}, {Name: "n", URL: "example.com"},
		{Name: "\xff", Command: "x"}, {Name: "n", URL: address, Args: []string{"x"}}, {Name: "n", URL: address, Headers: vars{"X": "a\nb"}},
		{Name: "n", URL: address + "?k=${TOKEN}"}, {Name: "n", Command: "x", Args: []string{"${env:TOKEN:-x}"}},
		{Name: "n", URL: address, Headers: vars{"X": "{env:TOKEN}"}, Variables: true},
		{Name: "n", URL: address, BearerTokenEnvVar: "ghp_aB3dEf6hIj9lMn2pQr5t"}, {Name: "n", URL: address, BearerTokenEnvVar: "sk-abc"},
	} {
		if err := config.Add(t.Context(), good, entry); err == nil {
			t.Errorf("%+v was added", entry)
		}
	}
	if files, _ := os.ReadDir(l.home); l.read(good) != content || l.read(bad) != "[mcp_servers.old]\ncommand =" || len(files) > 4 {
		t.Errorf("something changed: %v", files)
	}
	l.must(config.Add(t.Context(), good, config.Entry{Name: "n", URL: address + "?k=${TOKEN}", Variables: true}))
}

func TestAddKeepsLinksAndModes(t *testing.T) {
	needsUnix(t)
	l := newLab(t)
	existing, missing := l.write("dotfiles/a", "{}"), filepath.Join(l.home, "dotfiles", "new")
	l.must(os.Chmod(existing, 0o664))
	for target, mode := range map[string]fs.FileMode{existing: 0o664, missing: 0o600} {
		link := filepath.Join(l.home, filepath.Base(target)+".json")
		l.must(os.Symlink(filepath.Join("dotfiles", filepath.Base(target)), link))
		l.must(config.Add(t.Context(), link, config.Entry{Name: "s", Command: "srv"}))
		info, err := os.Stat(target)
		l.must(err)
		if _, err := os.Readlink(link); err != nil || info.Mode() != mode || !strings.Contains(l.read(target), "srv") {
			t.Errorf("%s: mode %v, link %v", target, info.Mode(), err)
		}
	}
	if files, _ := os.ReadDir(filepath.Dir(existing)); len(files) != 2 {
		t.Errorf("left behind: %v", files)
	}
}

func TestConcurrentAddsLoseNothing(t *testing.T) {
	l := newLab(t)
	path := filepath.Join(l.home, "new", "config.toml")
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			if err := config.Add(t.Context(), path, config.Entry{Name: fmt.Sprint("s", i), Command: "srv"}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	c, err := config.Load(nil, path)
	if l.must(err); len(c.Servers) != 16 {
		t.Errorf("%d servers are left", len(c.Servers))
	}
}

func TestAddGivesUpOnALockWithItsContext(t *testing.T) {
	needsUnix(t)
	l := newLab(t)
	lock := flock.New(l.home, flock.SetFlag(os.O_RDONLY))
	l.must(lock.Lock())
	defer lock.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := config.Add(ctx, filepath.Join(l.home, "a.json"), config.Entry{Name: "s", Command: "srv"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
