package config

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// Find returns the config files of other hosts that exist for this user and
// project, without opening them. A user's files come before the project's, which
// is the order for [Resolve]. A project's file is as trustworthy as the project:
// ask before loading it.
func Find(env Environment) []File {
	var found []File
	for _, file := range candidates(env, runtime.GOOS) {
		info, err := os.Stat(file.Path)
		if err == nil && info.Mode().IsRegular() && !slices.ContainsFunc(found, func(f File) bool { return f.Path == file.Path }) {
			found = append(found, file)
		}
	}
	return found
}

func candidates(env Environment, goos string) (files []File) {
	add := func(dialect Dialect, dir string, paths ...string) {
		for _, path := range paths {
			if dir != "" {
				files = append(files, File{Path: filepath.Join(dir, filepath.FromSlash(path)), Dialect: dialect})
			}
		}
	}
	xdg := xdgConfig(env)
	apps, zed := xdg, xdg
	switch goos {
	case "darwin":
		apps = homeOr(env, "", "Library/Application Support")
	case "windows":
		apps = homeOr(env, "APPDATA", "AppData/Roaming")
		zed = apps
	}
	add(Codex, homeOr(env, "CODEX_HOME", ".codex"), "config.toml")
	add(ClaudeDesktop, apps, "Claude/claude_desktop_config.json")
	add(ClaudeCode, env.Home, ".claude.json")
	add(Cursor, env.Home, ".cursor/mcp.json")
	add(VSCode, apps, "Code/User/mcp.json")
	add(Generic, homeOr(env, "COPILOT_HOME", ".copilot"), "mcp-config.json")
	add(Gemini, env.Home, ".gemini/settings.json")
	add(Windsurf, env.Home, ".codeium/mcp_config.json", ".codeium/windsurf/mcp_config.json")
	add(Windsurf, zed, "devin/mcp_config.json")
	add(Zed, zed, "zed/settings.json")
	add(Cline, apps, "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json")
	add(Cline, env.Home, ".cline/data/settings/cline_mcp_settings.json", ".cline/mcp.json")
	add(OpenCode, xdg, "opencode/opencode.json", "opencode/opencode.jsonc")
	if path, _ := env.lookup("OPENCODE_CONFIG"); path != "" {
		files = append(files, File{Path: under(env.Dir, path), Dialect: OpenCode})
	}
	for _, dir := range projectDirs(env.Dir) {
		add(Codex, dir, ".codex/config.toml")
		add(ClaudeCode, dir, ".mcp.json")
		add(Cursor, dir, ".cursor/mcp.json")
		add(VSCode, dir, ".vscode/mcp.json")
		add(Gemini, dir, ".gemini/settings.json")
		add(Zed, dir, ".zed/settings.json")
		add(OpenCode, dir, "opencode.json", "opencode.jsonc")
	}
	return files
}

func xdgConfig(env Environment) string { return homeOr(env, "XDG_CONFIG_HOME", ".config") }

// homeOr returns the directory that a variable names, else one in the home
// directory, else "".
func homeOr(env Environment, variable, inHome string) string {
	if variable != "" {
		if dir, _ := env.lookup(variable); dir != "" {
			return dir
		}
	}
	if env.Home == "" {
		return ""
	}
	return filepath.Join(env.Home, filepath.FromSlash(inHome))
}

// projectDirs returns the directories from the root of dir's Git repository down
// to dir, or only dir if it is in none.
func projectDirs(dir string) []string {
	if dir == "" {
		return nil
	}
	var dirs []string
	for d := filepath.Clean(dir); !slices.Contains(dirs, d); d = filepath.Dir(d) {
		dirs = slices.Insert(dirs, 0, d)
		if _, err := os.Lstat(filepath.Join(d, ".git")); err == nil {
			return dirs
		}
	}
	return []string{dir}
}
