package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// hostFiles are the files in a project from which MCP hosts and editors take commands to run.
var hostFiles = []string{
	".mcp.json", "opencode.json", "opencode.jsonc", ".vscode/mcp.json", ".vscode/settings.json", ".vscode/tasks.json",
	".cursor/mcp.json", ".codex/config.toml", ".gemini/settings.json", ".zed/settings.json", ".roo/mcp.json",
	".claude/settings.json", ".claude/settings.local.json", ".gitconfig", ".config/git/config",
}

// The search for repositories below a writable folder is bounded, since it delays the start.
const (
	searchDepth   = 2
	searchFolders = 1000
)

// escapeRoutes returns the files with which a server could have something run
// outside its sandbox.
func escapeRoutes(workspace resolved, writable []resolved) []resolved {
	if len(writable) == 0 {
		return nil
	}
	var paths []string
	for _, root := range append(slices.Clone(writable), workspace) {
		for _, name := range hostFiles {
			if path := root.path + "/" + name; root.path == workspace.path || exists(path) {
				paths = append(paths, path)
			}
		}
		// The folder may be a part of a repository, such as its .git.
		for dir := root.path; dir != "/"; dir = filepath.Dir(dir) {
			paths = append(paths, gitFiles(dir, writable)...)
		}
	}
	for _, root := range writable {
		for _, dir := range foldersBelow(root.path) {
			paths = append(paths, gitFiles(dir, writable)...)
		}
	}
	slices.Sort(paths)
	return resolveAll("/", slices.Compact(paths)...)
}

// foldersBelow returns the nearest folders below root.
func foldersBelow(root string) (found []string) {
	level := []string{root}
	for range searchDepth {
		start := len(found)
		for _, dir := range level {
			for _, entry := range readDir(dir) {
				if name := entry.Name(); entry.IsDir() && name != ".git" && name != "node_modules" {
					if found = append(found, dir+"/"+name); len(found) == searchFolders {
						return found
					}
				}
			}
		}
		level = found[start:]
	}
	return found
}

func readDir(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir)
	return entries
}

// gitFiles returns the hooks and config of the repository whose work tree is dir, if there is one.
func gitFiles(dir string, writable []resolved) (files []string) {
	gitDir := dir + "/.git"
	info, err := os.Stat(gitDir)
	if err != nil {
		return nil
	}
	if !info.IsDir() { // A linked work tree or a submodule has a file that names its directory.
		files = append(files, gitDir)
		target, ok := strings.CutPrefix(strings.TrimSpace(head(gitDir, 4096)), "gitdir: ")
		if !ok {
			return files
		}
		gitDir = absolute(dir, target)
	}
	// Git takes hooks and config from the folder that commondir names. A missing one
	// cannot be made in order to guard it, as hooks is: git fails on an empty one,
	// and with any other it ignores core.worktree and core.bare.
	if common := strings.TrimSpace(head(gitDir+"/commondir", 4096)); common != "" {
		files = append(files, gitDir+"/commondir")
		files = append(files, gitDirFiles(absolute(gitDir, common), dir, writable)...)
		if !info.IsDir() {
			return append(files, gitDir+"/config.worktree")
		}
	}
	return append(files, gitDirFiles(gitDir, dir, writable)...)
}

func gitDirFiles(gitDir, workTree string, writable []resolved) []string {
	hooks := gitDir + "/hooks"
	if r := resolve(hooks); !r.exists && withinAny(r.path, writable) && isFile(gitDir+"/HEAD") {
		_ = os.Mkdir(r.path, 0o777) // Only what exists can be protected.
	}
	files := []string{hooks, gitDir + "/config", gitDir + "/config.worktree"}
	for _, entry := range readDir(hooks) {
		if entry.Type() == fs.ModeSymlink {
			files = append(files, hooks+"/"+entry.Name())
		}
	}
	for _, setting := range settings(gitDir + "/config") {
		switch name, value := strings.ToLower(setting[0]), setting[1]; {
		case name == "hookspath" && filepath.Clean(value) != ".":
			files = append(files, absolute(workTree, value))
		case name == "path" && isFile(absolute(gitDir, value)): // an include
			files = append(files, absolute(gitDir, value))
		}
	}
	for _, entry := range readDir(gitDir + "/worktrees") {
		dir := gitDir + "/worktrees/" + entry.Name()
		files = append(files, dir+"/commondir", dir+"/config.worktree")
	}
	return append(files, submoduleFiles(gitDir+"/modules", workTree, writable)...)
}

// submoduleFiles looks through folders, since a submodule's name may hold slashes.
func submoduleFiles(dir, workTree string, writable []resolved) (files []string) {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return nil
	}
	if isFile(dir + "/config") {
		return gitDirFiles(dir, workTree, writable)
	}
	for _, entry := range readDir(dir) {
		files = append(files, submoduleFiles(dir+"/"+entry.Name(), workTree, writable)...)
	}
	return files
}
