package watch_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config/watch"
)

// With this variable the test binary is a server, which first creates the file that it names.
const startedVariable = "WATCH_TEST_STARTED"

func TestMain(m *testing.M) {
	if marker := os.Getenv(startedVariable); marker != "" {
		s := mcp.NewServer(&mcp.Implementation{Name: "child", Version: "1"}, nil)
		if os.WriteFile(marker, nil, 0o600) != nil || s.Run(context.Background(), &mcp.StdioTransport{}) != nil {
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// lab is a home directory with a project in it, and a ServerSetter that remembers its servers.
type lab struct {
	*testing.T
	home    string
	opts    watch.Options
	watcher *watch.Watcher
	reloads chan *watch.Reload

	mu      sync.Mutex // guards the fields below
	asked   []string
	servers []mcpruntime.Server
}

// newLab consents to every command but "bad".
func newLab(t *testing.T, files ...string) *lab {
	l := &lab{T: t, home: t.TempDir(), reloads: make(chan *watch.Reload, 100)}
	l.opts = watch.Options{
		Config: &config.Options{Env: config.Environment{Home: l.home, Dir: l.path("app")}},
		Consent: func(_ context.Context, c *watch.Change) (bool, error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.asked = append(l.asked, c.Target())
			return !strings.HasPrefix(c.Target(), "bad"), nil
		},
		OnReload: func(r *watch.Reload) { l.reloads <- r },
		Settle:   5 * time.Millisecond,
	}
	for _, file := range files {
		l.opts.Layers.Files = append(l.opts.Layers.Files, config.File{Path: l.path(file)})
	}
	return l
}

func (l *lab) SetServers(servers []mcpruntime.Server) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.servers = servers
	return nil
}

func (l *lab) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.servers)
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) path(name string) string { return filepath.Join(l.home, name) }

// save replaces a file, as most editors do.
func (l *lab) save(name, content string) {
	l.Helper()
	l.must(os.MkdirAll(filepath.Dir(l.path(name)), 0o700))
	l.must(os.WriteFile(l.path(name)+"~", []byte(content), 0o600))
	l.must(os.Rename(l.path(name)+"~", l.path(name)))
}

func (l *lab) load() {
	l.Helper()
	var err error
	l.watcher, err = watch.Load(l.Context(), &l.opts)
	l.must(err)
	l.servers = l.watcher.Config().Servers
}

func (l *lab) run(target watch.ServerSetter) {
	done := make(chan error)
	go func() { done <- l.watcher.Run(l.Context(), target) }()
	l.Cleanup(func() { l.must(<-done) })
}

func (l *lab) start() {
	l.Helper()
	l.load()
	l.run(l)
}

func (l *lab) next() *watch.Reload {
	l.Helper()
	select {
	case r := <-l.reloads:
		return r
	case <-time.After(time.Minute):
		l.Fatal("nothing was reloaded")
		return nil
	}
}

// want waits for a reload, and checks who was asked about, what changed and what is in force.
func (l *lab) want(want string) {
	l.Helper()
	r := l.next()
	l.mu.Lock()
	defer l.mu.Unlock()
	var changes, servers []string
	for _, c := range r.Changes {
		changes = append(changes, c.Name+" "+string(c.Kind)+map[bool]string{true: " declined"}[c.Declined])
	}
	for _, s := range l.servers {
		servers = append(servers, s.Name+"="+s.Stdio.Command+strings.Join(append([]string{""}, s.BlockTools...), "-")+map[bool]string{true: " off"}[s.Disabled])
	}
	if got := fmt.Sprint(l.asked, changes, servers); got != want || r.Err != nil || len(r.Config.Servers) != len(l.servers) {
		l.Fatalf("got %s, %v; want %s", got, r.Err, want)
	}
	l.asked = nil
}

func declare(pairs ...string) string {
	var entries []string
	for i := 0; i < len(pairs); i += 2 {
		entries = append(entries, fmt.Sprintf(`%q: {"command": %q}`, pairs[i], pairs[i+1]))
	}
	return `{"mcpServers": {` + strings.Join(entries, ",") + `}}`
}

func TestChangesAndConsent(t *testing.T) {
	l := newLab(t, "mcp.json")
	l.save("mcp.json", declare("a", "one"))
	l.load()
	l.save("mcp.json", declare("a", "one", "b", "two"))
	l.run(l)
	l.want("[two] [b added] [a=one b=two]")
	l.save("mcp.json", declare("a", "bad", "c", "bad"))
	l.want("[bad bad] [b removed a changed declined c added declined] [a=one]")
	l.save("mcp.json", declare("a", "bad", "c", "bad", "d", "four"))
	l.want("[four] [d added] [a=one d=four]")
	l.save("mcp.json", declare("a", "new", "d", "four"))
	l.want("[new] [a changed] [a=new d=four]")
}

func TestNobodyToAskDeclines(t *testing.T) {
	l := newLab(t, "mcp.json")
	l.opts.Consent = nil
	l.save("mcp.json", "{}")
	l.start()
	l.save("mcp.json", declare("a", "one"))
	l.want("[] [a added declined] []")
}

func TestAnUnansweredQuestionIsAskedAgain(t *testing.T) {
	l := newLab(t, "mcp.json")
	consent, failure := l.opts.Consent, fs.ErrClosed
	l.opts.Consent = func(ctx context.Context, c *watch.Change) (bool, error) {
		if err := failure; err != nil {
			failure = nil
			return true, err
		}
		return consent(ctx, c)
	}
	l.save("mcp.json", "{}")
	l.start()
	l.save("mcp.json", declare("a", "one"))
	if r := l.next(); !errors.Is(r.Err, fs.ErrClosed) || !r.Changes[0].Declined || l.count() > 0 {
		t.Fatalf("got %+v", r)
	}
	l.save("mcp.json", declare("a", "one"))
	l.want("[one] [a added] [a=one]")
}

func TestAHalfWrittenFileChangesNothing(t *testing.T) {
	const toml = "[mcp_servers.a]\ncommand = 'one'\n"
	for file, whole := range map[string]string{"mcp.json": declare("a", "one"), "config.toml": toml + "disabled_tools = []\n"} {
		l := newLab(t, file)
		l.save(file, whole)
		l.start()
		for _, step := range []struct {
			do   func() error
			want string
		}{
			{func() error { return os.Truncate(l.path(file), 25) }, file + ":"},
			{func() error { return os.Truncate(l.path(file), 0) }, "half written"},
			{func() error { return os.Remove(l.path(file)) }, file},
		} {
			l.must(step.do())
			if r := l.next(); r.Err == nil || !strings.Contains(r.Err.Error(), step.want) || len(r.Config.Servers) != 1 || l.count() != 1 {
				t.Fatalf("got %+v, want %q", r, step.want)
			}
		}
		l.save(file, whole)
		l.want("[] [] [a=one]")
	}
}

func TestACutThatStillParsesLiftsNoRestriction(t *testing.T) {
	const head = "[mcp_servers.a]\ncommand = 'bad'\n"
	l := newLab(t, "config.toml")
	l.save("config.toml", head+"disabled_tools = ['rm']\n")
	l.start()
	l.must(os.Truncate(l.path("config.toml"), int64(len(head))))
	l.want("[bad (with more of its tools)] [a changed declined] [a=bad-rm]")
	l.must(config.Remove(t.Context(), l.path("config.toml"), "a"))
	l.want("[] [a removed] []")
}

func TestFilesThatFindWouldReturn(t *testing.T) {
	l := newLab(t)
	l.opts.Find = true
	l.start()
	l.save("app/.mcp.json", declare("a", "one"))
	l.want("[one] [a added] [a=one]")
	l.save("app/.claude/settings.local.json", `{"permissions": {"deny": ["mcp__a__rm"]}}`)
	l.want("[] [a changed] [a=one-rm]")
	for range 2 { // The second time, its directories have been removed and made again.
		l.save("app/.continue/mcpServers/b.yaml", "mcpServers: [{name: b, command: two}]")
		l.want("[two] [b added] [a=one-rm b=two]")
		l.must(os.RemoveAll(l.path("app/.continue")))
		l.want("[] [b removed] [a=one-rm]")
	}
}

func TestFilesBesideAndBehindANamedOne(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links")
	}
	l := newLab(t, "app/.mcp.json")
	l.save("dotfiles/mcp.json", declare("a", "one"))
	l.save("app/keys/.env", "K=1")
	l.must(os.Symlink("../dotfiles/mcp.json", l.path("app/.mcp.json")))
	l.start()
	l.save("dotfiles/mcp.json", `{"a": {"command": "two", "envFile": "keys/.env"}}`)
	l.want("[two (with new values for K)] [a changed] [a=two]")
	l.save("app/keys/.env", "K=2")
	l.want("[two (with new values for K)] [a changed] [a=two]")
	l.save("app/.claude/settings.json", `{"disabledMcpjsonServers": ["a"]}`)
	l.want("[] [a changed] [a=two off]")
}

func TestInputsAreAskedOnceAndStaySecret(t *testing.T) {
	const file, inputs = "app/.vscode/mcp.json", `{"inputs": [{"id": "k"}], "servers": {`
	l := newLab(t, file)
	asks := 0
	l.opts.Config.Input = func(*config.Input) (string, error) {
		asks++
		return "hunter", nil
	}
	l.opts.Contributors = []config.Contributor{{ID: "host", Contribute: func(context.Context) (config.Contribution, error) {
		return config.Contribution{Set: []mcpruntime.Server{{Name: "z", Stdio: &mcpruntime.Stdio{Command: "own"}}}}, nil
	}}}
	l.save(file, inputs+`"a": {"command": "one", "args": ["/srv/${input:k}"]}}}`)
	l.start()
	l.save(file, inputs+`"a": {"command": "bad"}, "b": {"command": "two", "args": ["/srv/${input:k}"]}}}`)
	r := l.next()
	if shown := fmt.Sprint(r.Changes, r.Config.Describe()); asks != 1 || l.count() != 3 || strings.Contains(shown, "hunter") || !strings.Contains(shown, "one /srv/***") {
		t.Errorf("%d questions, and %s", asks, shown)
	}
}

func TestRulesForHostToolsFollowTheFiles(t *testing.T) {
	l, manager := newLab(t, "mcp.json"), mcpruntime.NewManager(nil)
	t.Cleanup(func() { manager.Close() })
	var session *mcpruntime.Session
	var consents atomic.Bool
	asked := make(chan string, 10)
	l.opts.SetHostGuards = func(guards []mcpruntime.Guard) error { return session.SetGuards(guards) }
	l.opts.Consent = func(_ context.Context, c *watch.Change) (bool, error) {
		asked <- c.Target()
		return consents.Load(), nil
	}
	l.save("mcp.json", `{"mcpServers": {}}`)
	l.load()
	run := mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) { return &mcpruntime.Result{}, nil })
	session, err := manager.NewSession(t.Context(), &mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{{Name: "x", Executor: run}, {Name: "y", Executor: run}}})
	l.must(err)
	l.run(session)

	const denyX, denyY = `{"decision": "deny", "tool": "x"}`, `{"decision": "deny", "tool": "y"}`
	for _, step := range []struct {
		rules         string
		asks, consent bool
		tools         string
	}{
		{`{"decision": "deny", "server": "other"}`, false, false, "xy"},
		{"", false, false, "xy"},
		{denyX, false, false, "y"},
		{denyY, true, false, ""},
		{"", true, true, "xy"},
		{`{"decision": "allow"}`, true, false, "xy"},
	} {
		consents.Store(step.consent)
		l.save("mcp.json", `{"rules": [`+step.rules+`], "mcpServers": {}}`)
		r, tools := l.next(), ""
		for _, tool := range session.PeekCatalog().Tools() {
			tools += tool.Name
		}
		if r.Err != nil || len(r.Config.Servers) > 0 || tools != step.tools || len(asked) == 1 != step.asks {
			t.Fatalf("under %s: got %+v, the tools %q and %d questions", step.rules, r, tools, len(asked))
		}
		if step.asks && <-asked != "the host's own tools (with looser rules)" {
			t.Errorf("under %s the question was %s", step.rules, r.Changes[0].Target())
		}
	}
}

func TestASessionStartsACommandOnlyAfterConsent(t *testing.T) {
	l := newLab(t, "mcp.json")
	l.save("mcp.json", declare("old", "missing"))
	manager := mcpruntime.NewManager(nil)
	t.Cleanup(func() { manager.Close() })
	var session *mcpruntime.Session
	l.opts.Consent = func(ctx context.Context, c *watch.Change) (bool, error) {
		if status := session.Status(); len(status) > 0 {
			t.Errorf("while the person was asked, the Session had %+v", status)
		}
		return c.Name == "yes", nil
	}
	l.load()
	session, err := manager.NewSession(t.Context(), &mcpruntime.SessionOptions{Servers: l.watcher.Config().Servers})
	l.must(err)
	done := make(chan error, 1)
	go func() { done <- l.watcher.Run(t.Context(), session) }()

	self, err := os.Executable()
	l.must(err)
	child := func(name string) string {
		return fmt.Sprintf(`%q: {"command": %q, "env": {%q: %q}}`, name, self, startedVariable, l.path(name))
	}
	l.save("mcp.json", "{"+child("no")+","+child("yes")+"}")
	l.must(l.next().Err)
	l.must(session.WaitForServer(t.Context(), "yes"))
	if _, err := os.Stat(l.path("no")); !errors.Is(err, fs.ErrNotExist) || len(session.Status()) != 1 {
		t.Errorf("the declined server was started: %v", err)
	}
	if err := l.watcher.Run(t.Context(), session); err == nil {
		t.Error("a second Run was allowed")
	}

	l.must(session.Close())
	l.save("mcp.json", "{}")
	if err := <-done; !errors.Is(err, mcpruntime.ErrClosed) {
		t.Errorf("after Close, Run gave %v", err)
	}
}
