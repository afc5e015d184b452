package sandbox

import "testing"

func (l *lab) repository(dir, config string) {
	l.file(dir+"/.git/HEAD", "")
	l.file(dir+"/.git/config", config)
}

func TestGitsFolderIsReadOnlyUnlessItIsNamed(t *testing.T) {
	l := newLab(t)
	l.repository("me/app", "")
	l.repository("me/app/libs/b", "")
	l.file("me/app/.git/modules/m/config", "")

	named := l.start(&policy{AllowWrite: []string{".", ".git"}})
	named.can("sh", "touch .git/index .git/modules/m/index")
	named.stopped("write", ".git/config", ".git/hooks/pre-commit", "libs/b/.git/index")
	named.Stop()

	p := l.start(&policy{AllowWrite: []string{"."}})
	p.can("sh", "cat .git/HEAD && touch main.go libs/b/new")
	p.stopped("write", ".git/commondir", ".git/config.worktree", ".git/index", ".git/HEAD", ".git/modules/m/commondir", "libs/b/.git/commondir")
	p.stopped("sh", "mkdir .git/rebase-merge", "mv .git aside")
}

func TestALinkedWorkTreesFoldersAreFollowed(t *testing.T) {
	l := newLab(t)
	l.file("me/app/.git", "gitdir: store/own\n")
	l.file("me/app/store/own/commondir", "../common\n")
	l.file("me/app/store/common/config", "[core]\nhooksPath = hooks")
	l.start(&policy{AllowWrite: []string{"."}}).stopped("write", ".git", "store/own/commondir", "store/own/index", "store/common/config", "hooks/pre-commit")
}

func TestWhatTheUsersGitConfigNamesIsKept(t *testing.T) {
	l := newLab(t)
	l.repository("me/app", "")
	l.link("me/.gitconfig", l.file("me/app/dotfiles/git", "[core]\nhooksPath = .githooks\n[include]\npath = .gitconfig.work"))
	l.file("me/.gitconfig.work", "[core] hooksPath = ~/app/shared")
	l.file("me/.config/git/config", "[core]\nhooksPath = ROOT/me/app/xdg")
	t.Setenv("GIT_CONFIG_GLOBAL", l.file("global", "[core]\nhooksPath = ROOT/me/app/variable"))
	l.link("me/app/shared/pre-push", l.file("me/app/scripts/push", ""))

	p := l.start(&policy{AllowWrite: []string{"."}})
	p.can("sh", "touch dotfiles/other scripts/other")
	p.stopped("write", "dotfiles/git", ".githooks/pre-commit", "shared/pre-commit", "xdg/pre-commit", "variable/pre-commit", "scripts/push")
	p.stopped("sh", "mv .githooks aside")
}

func TestGitsIncludesAreKeptAtAnyDepth(t *testing.T) {
	l := newLab(t)
	l.repository("me/app", "[include]\npath = ../conf/first\npath = ROOT/outside\n[tool]\npath = ../main.go")
	l.file("me/app/conf/first", "[includeIf \"onbranch:x\"]\npath = deep/second")
	l.file("me/app/conf/deep/second", "[include]\npath = ../first\npath = not/yet\n[core]\nhooksPath = hooks")

	p := l.start(&policy{AllowWrite: []string{"."}})
	p.can("write", "main.go")
	p.stopped("write", "conf/first", "conf/deep/second", "conf/deep/not/yet", "hooks/pre-commit")
	if exists(l.path("outside")) {
		t.Error("a file was made where the server cannot write")
	}
}

func TestSubmodulesAreKeptAtAnyDepth(t *testing.T) {
	l := newLab(t)
	l.repository("me/app", "")
	l.file("me/app/.gitmodules", "[submodule \"a\"]\npath = a/b/c/d\n[submodule \"e\"]\npath = empty\n[submodule \"loop\"]\npath = .")
	l.file("me/app/a/b/c/d/.git", "gitdir: ../../../../.git/modules/a")
	l.file("me/app/.git/modules/a/config", "[core]\nhooksPath = hooks")
	l.start(nil).can("sh", "mkdir empty")

	p := l.start(&policy{AllowWrite: []string{"."}})
	p.can("write", "a/b/c/d/main.go")
	p.stopped("write", ".gitmodules", "a/b/c/d/.git", "a/b/c/d/hooks/pre-commit", "empty/.git")
}

func TestAServersOwnGitConfigHasTheHostMakeNothingThatItCouldNot(t *testing.T) {
	l := newLab(t)
	l.repository("me/app", "")
	l.file("me/app/kept/a", "")
	l.repository("me/app/its", "[include]\npath = ../../.git/commondir\npath = ../../kept/new\npath = ../../hidden/new\npath = ../../free")
	l.start(&policy{AllowWrite: []string{"."}, DenyWrite: []string{"kept"}, DenyRead: []string{"hidden"}})
	for name, want := range map[string]bool{".git/commondir": false, "kept/new": false, "hidden": false, "free": true} {
		if exists(l.path("me/app/"+name)) != want {
			t.Errorf("%s exists: %v", name, !want)
		}
	}
}
