package config

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Find returns the config files of other hosts that exist for this user and
// project, without opening them. A user's files come before the project's, which
// is the order for [Resolve]. Some have RestrictionsOnly set: pass those on too.
// A project's file is as trustworthy as the project: ask before loading it.
func Find(env Environment) []File {
	var found []File
	for _, place := range candidates(env, runtime.GOOS) {
		for _, path := range matches(place.Path) {
			info, err := os.Stat(path)
			if err == nil && info.Mode().IsRegular() && !slices.ContainsFunc(found, func(f File) bool { return f.Path == path }) {
				place.Path = path
				found = append(found, place)
			}
		}
	}
	return found
}

// SearchPaths returns the paths at which [Find] looks, whether or not a file is
// there. The last element of one may be a pattern of [filepath.Match].
func SearchPaths(env Environment) []string {
	var paths []string
	for _, place := range candidates(env, runtime.GOOS) {
		paths = append(paths, place.Path)
	}
	return paths
}

// matches expands a "*" in the last element of path.
func matches(path string) []string {
	dir, pattern := filepath.Split(path)
	if !strings.Contains(pattern, "*") {
		return []string{path}
	}
	names, _ := fs.Glob(os.DirFS(dir), pattern) // It fails only for a bad pattern.
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names
}

// places lists where files may be.
type places []File

// add lists files under dir, unless that is unknown.
func (p *places) add(dialect Dialect, dir string, paths ...string) {
	for _, path := range paths {
		if dir != "" {
			*p = append(*p, File{Path: filepath.Join(dir, filepath.FromSlash(path)), Dialect: dialect})
		}
	}
}

// addRestrictions is like add, for files whose servers their host does not read.
func (p *places) addRestrictions(dialect Dialect, dir string, paths ...string) {
	first := len(*p)
	p.add(dialect, dir, paths...)
	for i := first; i < len(*p); i++ {
		(*p)[i].RestrictionsOnly = true
	}
}

var claudeSettings = []string{"settings.json", "settings.local.json"}

const (
	geminiEnablement      = "mcp-server-enablement.json"
	goosePermissions      = "permission.yaml"
	claudeManagedSettings = "managed-settings.json"
	geminiPolicies        = "policies/*.toml"
)

func candidates(env Environment, goos string) (p places) {
	for _, dialect := range []Dialect{Codex, ClaudeCode, Gemini} {
		p.addManaged(env, goos, dialect)
	}
	p.addUser(env, goos)
	for _, dir := range projectDirs(env.Dir) {
		p.add(Codex, dir, ".codex/config.toml")
		p.add(ClaudeCode, dir, ".mcp.json")
		p.addRestrictions(ClaudeCode, filepath.Join(dir, ".claude"), claudeSettings...)
		p.add(Cursor, dir, ".cursor/mcp.json")
		p.add(VSCode, dir, ".vscode/mcp.json")
		p.add(Gemini, dir, ".gemini/settings.json")
		p.addRestrictions(Gemini, dir, ".gemini/"+geminiPolicies)
		p.add(Zed, dir, ".zed/settings.json")
		p.add(OpenCode, dir, "opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
		p.add(Crush, dir, "crush.json", ".crush.json")
		p.add(Continue, dir, ".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml")
		p.add(LibreChat, dir, "librechat.yaml")
	}
	return p
}

// managedPaths holds where administrators restrict each host, on Linux, macOS and Windows.
var managedPaths = map[Dialect][3]string{
	Codex:      {"etc/codex/" + codexRequirements, "etc/codex/" + codexRequirements, "ProgramData/OpenAI/Codex/" + codexRequirements},
	ClaudeCode: {"etc/claude-code/" + claudeManagedSettings, "Library/Application Support/ClaudeCode/" + claudeManagedSettings, "Program Files/ClaudeCode/" + claudeManagedSettings},
	Gemini:     {"etc/gemini-cli/" + geminiPolicies, "Library/Application Support/GeminiCli/" + geminiPolicies, "ProgramData/gemini-cli/" + geminiPolicies},
}

func (p *places) addManaged(env Environment, goos string, dialect Dialect) {
	if paths, ok := managedPaths[dialect]; ok {
		p.addRestrictions(dialect, env.Root, paths[max(slices.Index([]string{"linux", "darwin", "windows"}, goos), 0)])
	}
}

func (p *places) addUser(env Environment, goos string) {
	xdg := xdgConfig(env)
	apps, zed, goose, data := xdg, xdg, "goose", homeOr(env, "XDG_DATA_HOME", ".local/share")
	localApps := homeOr(Environment{Lookup: env.Lookup, Dir: env.Dir}, "LOCALAPPDATA", "") // WSL may pass it on.
	switch goos {
	case "darwin":
		apps = homeOr(env, "", "Library/Application Support")
	case "windows":
		apps, localApps = homeOr(env, "APPDATA", "AppData/Roaming"), homeOr(env, "LOCALAPPDATA", "AppData/Local")
		zed, goose, data = apps, "Block/goose/config", localApps
	}
	p.add(Codex, homeOr(env, "CODEX_HOME", ".codex"), "config.toml")
	p.add(ClaudeDesktop, apps, "Claude/claude_desktop_config.json")
	if localApps != "" { // The MSIX build reads its package's own copy of that folder.
		for _, dir := range matches(filepath.Join(localApps, "Packages", "*Claude*_*")) {
			p.add(ClaudeDesktop, dir, "LocalCache/Roaming/Claude/claude_desktop_config.json")
		}
	}
	p.add(ClaudeCode, claudeHome(env), ".claude.json")
	p.addRestrictions(ClaudeCode, claudeDir(env), claudeSettings...)
	p.add(Cursor, env.Home, ".cursor/mcp.json")
	p.add(VSCode, apps, "Code/User/mcp.json")
	p.add(Generic, homeOr(env, "COPILOT_HOME", ".copilot"), "mcp-config.json")
	p.add(Gemini, geminiHome(env), ".gemini/settings.json")
	p.addRestrictions(Gemini, geminiHome(env), ".gemini/"+geminiEnablement, ".gemini/"+geminiPolicies)
	p.add(Windsurf, env.Home, ".codeium/mcp_config.json", ".codeium/windsurf/mcp_config.json")
	p.add(Windsurf, zed, "devin/mcp_config.json")
	p.add(Zed, zed, "zed/settings.json")
	p.add(Cline, apps, "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json")
	p.add(Cline, env.Home, ".cline/data/settings/cline_mcp_settings.json", ".cline/mcp.json")
	p.add(OpenCode, xdg, "opencode/opencode.json", "opencode/opencode.jsonc")
	p.add(OpenCode, env.Home, ".opencode/opencode.json", ".opencode/opencode.jsonc")
	if path, _ := env.lookup("OPENCODE_CONFIG"); path != "" {
		*p = append(*p, File{Path: under(env.Dir, path), Dialect: OpenCode})
	}
	p.add(Crush, xdg, "crush/crush.json")
	p.add(Crush, data, "crush/crush.json")
	p.add(Goose, zed, goose+"/config.yaml")
	p.addRestrictions(Goose, zed, goose+"/"+goosePermissions)
	p.add(Continue, continueDir(env), "config.yaml", "mcpServers/*.yaml", "mcpServers/*.yml")
}

// RestrictionFiles returns the files in which the hosts of the given files keep
// what restricts their servers: those beside each file, and the user's own. Add
// them to the files for [Resolve]. Each has RestrictionsOnly and Optional set,
// and need not exist.
func RestrictionFiles(env Environment, files ...File) []File {
	var p places
	seen := map[string]bool{}
	for _, file := range files {
		path := absolute(env.Dir, file.Path)
		seen[path] = true
		dir := filepath.Dir(path)
		if root := pluginRootOf(path); root != "" {
			dir = root
		}
		dialect := cmp.Or(file.Dialect, dialectOfPath(path))
		p.addManaged(env, runtime.GOOS, dialect)
		switch dialect {
		case Codex:
			p.addRestrictions(Codex, dir, codexRequirements)
		case ClaudeCode:
			p.addClaudeRestrictions(env, dir, filepath.Base(path) == ".claude.json")
		case Gemini:
			p.addRestrictions(Gemini, dir, geminiEnablement, geminiPolicies)
			p.addRestrictions(Gemini, geminiHome(env), ".gemini/settings.json", ".gemini/"+geminiEnablement, ".gemini/"+geminiPolicies)
			if env.Dir != "" && workspaceOf(dir, Gemini, env) == env.Dir {
				p.addRestrictions(Gemini, env.Dir, ".gemini/settings.json", ".gemini/"+geminiPolicies)
			}
		case Goose:
			p.addRestrictions(Goose, dir, goosePermissions)
		default:
		}
	}
	var found []File
	for _, file := range p {
		for _, file.Path = range matches(file.Path) {
			if !seen[file.Path] {
				seen[file.Path], file.Optional = true, true
				found = append(found, file)
			}
		}
	}
	return found
}

// addClaudeRestrictions lists what restricts a file in dir. The user's own file
// is about whichever project is open.
func (p *places) addClaudeRestrictions(env Environment, dir string, usersOwn bool) {
	p.addRestrictions(ClaudeCode, claudeHome(env), ".claude.json")
	p.addRestrictions(ClaudeCode, claudeDir(env), claudeSettings...)
	projects := projectDirs(dir)
	if usersOwn {
		projects = append(projectDirs(env.Dir), dir)
		if dir != filepath.Clean(env.Home) { // It is what CLAUDE_CONFIG_DIR would name.
			p.addRestrictions(ClaudeCode, dir, claudeSettings...)
		}
	}
	for _, project := range projects {
		p.addRestrictions(ClaudeCode, filepath.Join(project, ".claude"), claudeSettings...)
	}
}

func xdgConfig(env Environment) string   { return homeOr(env, "XDG_CONFIG_HOME", ".config") }
func geminiHome(env Environment) string  { return homeOr(env, "GEMINI_CLI_HOME", "") }
func continueDir(env Environment) string { return homeOr(env, "CONTINUE_GLOBAL_DIR", ".continue") }

// claudeHome holds .claude.json, and claudeDir the user's settings. One variable moves both.
func claudeHome(env Environment) string { return homeOr(env, "CLAUDE_CONFIG_DIR", "") }
func claudeDir(env Environment) string  { return homeOr(env, "CLAUDE_CONFIG_DIR", ".claude") }

// homeOr returns the directory that a variable names, else one in the home
// directory, else "".
func homeOr(env Environment, variable, inHome string) string {
	if variable != "" {
		if dir, _ := env.lookup(variable); dir != "" {
			return filepath.Clean(under(env.Dir, dir))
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
	return []string{filepath.Clean(dir)}
}
