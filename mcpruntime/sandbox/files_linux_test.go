package sandbox

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestItReadsOnlyWhatItIsGiven(t *testing.T) {
	l := newLab(t)
	key, other, named := l.file("me/.ssh/id", "key"), l.file("other/file", "x"), l.file("me/notes/a", "note")
	env, nested := l.file("me/app/.env", "secret"), l.file("me/notes/private/b", "x")
	link := l.link("me/app/link", key)
	p := l.start(&policy{AllowRead: []string{"../notes", "missing"}, DenyRead: []string{".env", l.path("me/notes/private")}})
	p.can("read", "main.go")
	p.can("read", named)
	p.can("read", "$HOME/notes/a")
	p.can("sh", "ls /usr /etc /proc/self/ >/dev/null && head -c1 /dev/urandom")
	p.stopped("read", key, "$HOME/.ssh/id", link, "../.ssh/id", "/proc/self/root"+key, other, env, nested, "$HOME/notes/private/b")
	p.cannot("read", "/proc/1/root"+key)
	p.cannot("unmount", env)
	if got := p.can("sh", "ls -A "+l.path("me")); got != "app\nnotes\n" {
		t.Errorf("the home lists %q", got)
	}
}

func TestAWorkspaceDoesNotRevealTheHome(t *testing.T) {
	l := newLab(t)
	key, beside := l.file("me/.ssh/id", "key"), l.file("beside", "x")
	for _, workspace := range []string{l.path("me"), l.root, "/"} {
		p := l.start(&policy{Workspace: workspace})
		p.stopped("read", key)
		if got := p.try("read", beside).Did; got != (workspace == l.root) {
			t.Errorf("in %s, reading beside the home gave %v", workspace, got)
		}
	}
	l.start(&policy{AllowRead: []string{l.path("me")}}).can("read", key)
	l.start(&policy{AllowRead: []string{"/"}}).can("read", key)
}

func TestADenialBeatsAnAllowance(t *testing.T) {
	l := newLab(t)
	file := l.file("data/a/b/file", "x")
	l.start(&policy{AllowRead: []string{file}, DenyRead: []string{l.path("data")}}).stopped("read", file)
	p := l.start(&policy{AllowWrite: []string{l.path("data/a")}, DenyWrite: []string{l.path("data")}})
	p.can("read", file)
	p.stopped("write", file)
}

func TestTheHostsStoreIsHiddenWhereverItIs(t *testing.T) {
	l := newLab(t)
	l.Dir, l.Hide = l.path("me/app/cache/homes"), []string{l.path("me/app/state/store")}
	other := l.request(&policy{})
	other.Tenant = "other"
	l.startAs(other).can("write", "$HOME/secret")
	p := l.start(&policy{AllowWrite: []string{l.root}, AllowRead: []string{l.Hide[0] + "/token"}})
	p.stopped("read", l.file("me/app/state/store/token", "t"))
	p.stopped("sh", "cat cache/homes/*/secret", "echo x >state/store/approval", "mv state moved")
	req := l.request(&policy{})
	req.StoreDirs = []string{l.path("me/app/tokens")}
	l.startAs(req).stopped("read", l.file("me/app/tokens/a", "t"))
	l.refuses(l.request(&policy{Workspace: l.Dir}), "which the host hides")
}

func TestItWritesOnlyWhereAllowed(t *testing.T) {
	l := newLab(t)
	l.file("me/app/out/keep", "kept")
	single := l.file("me/single.json", "{}")
	p := l.start(&policy{AllowWrite: []string{"out", "made/now", single, os.DevNull}, DenyWrite: []string{"out/keep"}})
	for _, path := range []string{"out/new", "made/now/new", single} {
		if p.can("write", path); head(absolute(l.path("me/app"), path), 100) != "changed" {
			t.Errorf("%s did not reach the host", path)
		}
	}
	p.can("sh", "mkdir out/a out/b && touch out/a/f && ln out/a/f out/b/f && rm -r out/a")
	p.stopped("write", "new", "main.go", "out/keep", l.path("me/.profile"), l.path("elsewhere"))
	p.stopped("sh", "chmod 600 main.go", "touch main.go", "ln main.go out/hard", "ln out/keep out/hard2", "rm out/keep", "rm main.go")
	if said := p.can("sh", `for f in / /usr /etc /dev /proc/self/comm; do test -w $f && echo $f; done; true`); said != "" {
		t.Errorf("these are writable: %s", said)
	}
}

func TestANamedPipeIsNotWritable(t *testing.T) {
	l := newLabIn(t, "/var/tmp") // Below /tmp it would be, as the manual says.
	l.must(unix.Mkfifo(l.path("me/app/pipe"), 0o666))
	l.start(&policy{}).stopped("sh", "echo x 1<>pipe")
}

func TestItsHomeLastsAndIsItsOwn(t *testing.T) {
	l := newLab(t)
	first := l.start(&policy{})
	first.can("write", "$HOME/cache")
	scratch := strings.TrimSpace(first.can("sh", "mktemp"))
	if first.Stop(); exists(l.path("me/cache")) || exists(scratch) {
		t.Error("its files are among the host's")
	}
	again := l.start(&policy{AllowRead: []string{l.Dir}})
	again.can("read", "$HOME/cache")
	again.cannot("read", scratch)
	for _, change := range []func(*request){
		func(r *request) { r.Tenant = "other" },
		func(r *request) { r.Server = "../s" },
		func(r *request) { r.Args = []string{"another-package"} },
		func(r *request) { r.Dir = l.path("me") },
	} {
		req := l.request(&policy{})
		change(req)
		l.startAs(req).cannot("read", "$HOME/cache")
	}
	l.start(&policy{Workspace: "/tmp"}).can("sh", "mktemp")
}

func TestLinksInItsHomeLeadTheHostNowhere(t *testing.T) {
	l := newLab(t)
	l.file("me/.config/tool/settings", "x")
	l.start(&policy{}).can("sh", "ln -s "+l.path("me/app")+" ~/.config")
	l.start(&policy{AllowRead: []string{l.path("me/.config/tool")}})
	if _, err := os.Lstat(l.path("me/app/tool")); err == nil {
		t.Error("the host followed the server's link")
	}
}

func TestItCannotChangeWhatWouldLetItOut(t *testing.T) {
	files := []string{
		".vscode/mcp.json", "conf/deep/servers.toml", "tools.lock", "real.json", ".git/config", ".git/hooks/pre-commit", "scripts/push", ".husky/_/h",
		".git/modules/a/b/config", ".git/worktrees/w/commondir", "included", "a/.git", "libs/b/.git/config",
	}
	attempts := []string{
		"echo x >.git/hooks/new", "mkdir -p libs/b/.git/hooks && echo x >libs/b/.git/hooks/new", "ln -sf main.go linked.json",
		"mv .vscode v", "mv conf/deep d", "mv conf c", "mv .git/hooks h", "mv .git g", "mv libs l", "mv secrets s",
	}
	var changes []string
	for _, file := range files {
		changes = append(changes, "echo x >>"+file, "mv "+file+" aside && mv aside "+file, "echo x >new && mv -f new "+file, "rm "+file)
	}
	l := newLab(t)
	for _, file := range append(files, ".git/HEAD", "libs/b/.git/HEAD", "secrets/key") {
		l.file("me/app/"+file, "{}")
	}
	l.file("me/app/.git/config", "[core]\n\thooksPath = .husky/_\n[include]\n\tpath = ../included\n")
	l.link("me/app/.git/hooks/pre-push", "../../scripts/push")
	l.link("me/app/linked.json", "real.json")
	l.Protect = []string{l.path("me/app/tools.lock")}
	p := l.start(&policy{AllowWrite: []string{".", ".git", ".git/hooks", "libs/b/.git"}, ConfigFiles: []string{l.path("me/app/conf/deep/servers.toml")}, DenyWrite: []string{"linked.json"}, DenyRead: []string{"secrets/key"}})
	p.can("sh", "cat .git/config && touch .git/index conf/deep/other .vscode/launch.json && mv main.go conf/ && mv conf/main.go .")
	p.stopped("sh", append(changes, attempts...)...)
}

func TestItCannotChangeOtherHostsSettings(t *testing.T) {
	l := newLab(t)
	files := []string{".opencode/opencode.json", "crush.json", ".crush.json", "librechat.yaml", ".continue/mcpServers/a.yaml", ".gemini/policies/a.toml"}
	for _, file := range files {
		l.file("me/app/"+file, "")
	}
	l.start(&policy{AllowWrite: []string{"."}}).stopped("write", append(files, ".continue/mcpServers/new.yaml")...)
}

func TestAGuardOutlastsTheHostsEdits(t *testing.T) {
	l := newLab(t)
	l.file("me/app/.mcp.json", "{}")
	l.file("me/app/.env", "old")
	p := l.start(&policy{AllowWrite: []string{"."}, DenyRead: []string{".env", "a/b/later"}})
	l.file("me/app/a/b/other", "")
	for _, name := range []string{".mcp.json", ".env", "a/b/later"} {
		l.must(os.Rename(l.file("saved", "new"), l.path("me/app/"+name)))
	}
	l.eventually("the guards are back", func() bool { return !p.try("sh", "test -w .mcp.json || cat .env || cat a/b/later").Did })
	p.stopped("read", ".env", "a/b/later")
	p.stopped("write", ".mcp.json")
}

func TestOneRunCannotWidenTheNext(t *testing.T) {
	l := newLab(t)
	l.file("me/.ssh/id", "key")
	p := &policy{AllowWrite: []string{"."}, AllowRead: []string{"data"}}
	l.start(p).can("sh", "ln -s ../.ssh data")
	l.refuses(l.request(p), "will not follow the link")

	// A link that the user keeps elsewhere is followed.
	l.file("disk/notes/a", "x")
	l.start(&policy{AllowRead: []string{l.link("me/notes", "../disk/notes")}}).can("read", l.path("me/notes/a"))
}

func TestAPolicyThatCannotBeEnforcedIsRefused(t *testing.T) {
	l := newLab(t)
	for want, p := range map[string]*policy{
		"is a pattern":            {DenyRead: []string{"**/.env"}},
		`begins with "~"`:         {DenyRead: []string{"~/.ssh"}},
		"denyWrite is empty":      {DenyWrite: []string{""}},
		"a /proc of its own":      {AllowRead: []string{"/proc"}},
		"may be a file":           {AllowWrite: []string{"memory.json"}},
		"with no scheme or path":  {DeniedDomains: []string{"https://a.test/"}},
		"denyRead does not cover": {DenyRead: []string{l.request(nil).Command}},
	} {
		l.refuses(l.request(p), want)
	}
	req := l.request(&policy{})
	req.Environment = "remote"
	l.refuses(req, "only this machine's processes")
	req.Environment, req.Command = "", "no-such-program"
	l.refuses(req, "install it")
}
