package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// hostFiles are the files in a project from which MCP hosts and editors take commands to run.
var hostFiles = []string{
	".mcp.json", "opencode.json", "opencode.jsonc", ".vscode/mcp.json", ".vscode/settings.json", ".vscode/tasks.json",
	".cursor/mcp.json", ".codex/config.toml", ".gemini/settings.json", ".zed/settings.json", ".roo/mcp.json",
	".opencode/opencode.json", ".opencode/opencode.jsonc", "crush.json", ".crush.json", "librechat.yaml", ".cline/mcp.json",
	".continue/mcpServers", ".gemini/policies", ".claude/settings.json", ".claude/settings.local.json", ".gitconfig", ".config/git/config",
}

// The search for repositories below a writable folder is bounded, since it delays the start.
const (
	searchDepth   = 2
	searchFolders = 1000
)

// escapeRoutes returns the files with which a server could have something run
// outside its sandbox, and the placeholders that some of them need.
func escapeRoutes(workspace resolved, writable []resolved) ([]resolved, []placeholder) {
	if len(writable) == 0 {
		return nil, nil
	}
	var paths []string
	git := newGitFinder(writable)
	for _, root := range append(slices.Clone(writable), workspace) {
		for _, name := range hostFiles {
			if path := root.path + "/" + name; root.path == workspace.path || exists(path) {
				paths = append(paths, path)
			}
		}
		// The folder may be a part of a repository, such as its .git.
		for dir := root.path; dir != "/"; dir = filepath.Dir(dir) {
			git.addWorkTree(dir)
		}
	}
	for _, root := range writable {
		for _, dir := range foldersBelow(root.path) {
			git.addWorkTree(dir)
		}
	}
	paths = append(paths, git.found...)
	slices.Sort(paths)
	return resolveAll("/", slices.Compact(paths)...), git.placeholders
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

// A placeholder is an empty file or folder that is made where a protected one is
// missing, since only what exists can be protected.
type placeholder struct {
	path   string
	folder bool
}
