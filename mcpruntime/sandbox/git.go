package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A gitFinder gathers the files through which a server could have the user's git run its code.
type gitFinder struct {
	writable []resolved
	users    gitConfig
	seen     map[string]bool
	found    []string
	// To git, an empty include or folder of hooks is the same as none.
	placeholders []placeholder
}

func newGitFinder(writable []resolved) *gitFinder {
	f := &gitFinder{writable: writable, seen: map[string]bool{}, found: usersGitFiles()}
	f.users = readGitConfig(f.found...)
	f.addConfig(f.users, "")
	return f
}

// addWorkTree adds the repository whose work tree is dir, if there is one.
func (f *gitFinder) addWorkTree(dir string) {
	gitDir := dir + "/.git"
	info, err := os.Stat(gitDir)
	if err != nil || f.seen[dir] {
		return
	}
	f.seen[dir] = true
	if !info.IsDir() { // A linked work tree or a submodule has a file that names its directory.
		f.found = append(f.found, gitDir)
		target, ok := strings.CutPrefix(strings.TrimSpace(head(gitDir, 4096)), "gitdir: ")
		if !ok {
			return
		}
		gitDir = absolute(dir, target)
	}
	f.addGitDir(gitDir, dir)
	if common := strings.TrimSpace(head(gitDir+"/commondir", 4096)); common != "" {
		f.found = append(f.found, gitDir+"/commondir")
		f.addGitDir(absolute(gitDir, common), dir)
	}
	f.addConfig(gitConfig{hooks: f.users.hooks}, dir)
	f.addSubmodules(dir)
}

// addGitDir adds all of a git directory, since no list of its files is enough: a
// new commondir points git to other hooks, the index can name another repository,
// and a rebase's plan holds commands. Of one that the policy names, it adds what it can.
func (f *gitFinder) addGitDir(gitDir, workTree string) {
	f.addConfig(readGitConfig(gitDir+"/config", gitDir+"/config.worktree"), workTree)
	if r := resolve(gitDir); withinAny(r.path, f.writable) && !f.isNamed(r.path) {
		f.found = append(f.found, gitDir)
	}
	if isFile(gitDir+"/HEAD") && !isFile(gitDir+"/commondir") {
		f.placeholders = append(f.placeholders, placeholder{path: gitDir + "/hooks", folder: true})
	}
	f.found = append(f.found, gitDir+"/config", gitDir+"/config.worktree")
	f.addHooks(gitDir + "/hooks")
	for _, entry := range readDir(gitDir + "/worktrees") {
		dir := gitDir + "/worktrees/" + entry.Name()
		f.found = append(f.found, dir+"/commondir", dir+"/config.worktree")
	}
	f.addModules(gitDir + "/modules")
}

// isNamed reports whether allowWrite has the git directory itself, or the .git that holds it.
func (f *gitFinder) isNamed(gitDir string) bool {
	return slices.ContainsFunc(f.writable, func(w resolved) bool {
		return w.path == gitDir || filepath.Base(w.path) == ".git" && within(gitDir, w.path)
	})
}

// addModules looks through folders, since a submodule's name may hold slashes.
func (f *gitFinder) addModules(dir string) {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return
	}
	if isFile(dir + "/config") {
		f.addGitDir(dir, "")
		return
	}
	for _, entry := range readDir(dir) {
		f.addModules(dir + "/" + entry.Name())
	}
}

// addSubmodules adds their work trees, which git status enters. One that is not
// checked out is an empty folder, in which a server could make a repository.
func (f *gitFinder) addSubmodules(workTree string) {
	list := workTree + "/.gitmodules"
	if !isFile(list) {
		return
	}
	f.found = append(f.found, list)
	for _, setting := range gitSettings(head(list, 1<<20)) {
		if setting[0] != "submodule.path" || !filepath.IsLocal(setting[1]) {
			continue
		}
		if dir := resolve(workTree + "/" + setting[1]).path; exists(dir + "/.git") {
			f.addWorkTree(dir)
		} else if len(readDir(dir)) == 0 {
			f.found = append(f.found, dir)
		}
	}
}

// addConfig adds what a config names. With no work tree it leaves out relative hooks.
func (f *gitFinder) addConfig(c gitConfig, workTree string) {
	for _, file := range c.included {
		f.placeholders = append(f.placeholders, placeholder{path: file})
		f.found = append(f.found, file)
	}
	for _, dir := range c.hooks {
		if workTree != "" || filepath.IsAbs(dir) {
			f.placeholders = append(f.placeholders, placeholder{path: absolute(workTree, dir), folder: true})
			f.addHooks(absolute(workTree, dir))
		}
	}
}

func (f *gitFinder) addHooks(dir string) {
	f.found = append(f.found, dir)
	for _, entry := range readDir(dir) {
		if entry.Type() == fs.ModeSymlink {
			f.found = append(f.found, dir+"/"+entry.Name())
		}
	}
}
