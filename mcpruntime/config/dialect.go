package config

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// Dialect names the host whose file it is. It decides the syntax of variables
// and the unit of "timeout". More may be added.
type Dialect string

// The dialects.
const (
	Codex         Dialect = "codex"
	ClaudeDesktop Dialect = "claude-desktop"
	ClaudeCode    Dialect = "claude-code"
	Cursor        Dialect = "cursor"
	VSCode        Dialect = "vscode"
	Gemini        Dialect = "gemini"
	Windsurf      Dialect = "windsurf"
	Zed           Dialect = "zed"
	Cline         Dialect = "cline"
	OpenCode      Dialect = "opencode"
	// Generic is JSON of no known host.
	Generic Dialect = "generic"
)

// traits is how a dialect differs from the others. Keys are not among them:
// every dialect takes every key, so that a restriction pasted from another
// host's file still holds.
type traits struct {
	// root is the key that holds the servers.
	root   string
	syntax syntax
	// reference formats a variable's name as a reference to it.
	reference string
	// unit is that of "timeout". Zero means that the host has no such key.
	unit time.Duration
	// folder is the directory in a project that holds the file.
	folder string
	// stdioType, httpType and urlKey are how Add spells a transport.
	stdioType, httpType, urlKey string
}

const commonRoot = "mcpServers"

var dialects = map[Dialect]traits{
	Codex:         {root: "mcp_servers", folder: ".codex"},
	ClaudeDesktop: {root: commonRoot},
	ClaudeCode:    {root: commonRoot, syntax: braced, reference: "${%s}", unit: time.Millisecond, httpType: "http"},
	Cursor:        {root: commonRoot, syntax: prefixed | editor, reference: "${env:%s}", folder: ".cursor"},
	VSCode:        {root: "servers", syntax: prefixed | editor | inputs, reference: "${env:%s}", folder: ".vscode", stdioType: "stdio", httpType: "http"},
	Gemini:        {root: commonRoot, syntax: braced | bare, reference: "${%s}", unit: time.Millisecond, folder: ".gemini", urlKey: "httpUrl"},
	Windsurf:      {root: commonRoot, syntax: prefixed | files, reference: "${env:%s}", urlKey: "serverUrl"},
	Zed:           {root: "context_servers", unit: time.Second, folder: ".zed"},
	Cline:         {root: commonRoot, syntax: prefixed, reference: "${env:%s}", unit: time.Second, httpType: "streamableHttp"},
	OpenCode:      {root: "mcp", syntax: curly, reference: "{env:%s}", unit: time.Millisecond, folder: ".opencode", stdioType: "local", httpType: "remote"},
	Generic:       {root: commonRoot, syntax: braced | prefixed | editor | inputs},
}

// pathEndings gives the dialect of a path, in lower case and with slashes.
var pathEndings = []struct {
	ending  string
	dialect Dialect
}{
	{".toml", Codex},
	{"/claude_desktop_config.json", ClaudeDesktop},
	{"/.mcp.json", ClaudeCode}, {"/.claude.json", ClaudeCode}, {"/managed-mcp.json", ClaudeCode},
	{"/.cursor/mcp.json", Cursor},
	{"/.vscode/mcp.json", VSCode}, {"/.vscode/settings.json", VSCode},
	{"/code/user/mcp.json", VSCode}, {"/code/user/settings.json", VSCode},
	{"/.gemini/settings.json", Gemini}, {"/gemini-cli/settings.json", Gemini}, {"/geminicli/settings.json", Gemini},
	{"/gemini-cli/system-defaults.json", Gemini}, {"/geminicli/system-defaults.json", Gemini},
	{"/windsurf/mcp_config.json", Windsurf}, {"/.codeium/mcp_config.json", Windsurf}, {"/devin/mcp_config.json", Windsurf},
	{"/.zed/settings.json", Zed}, {"/zed/settings.json", Zed},
	{"/cline_mcp_settings.json", Cline}, {"/.cline/mcp.json", Cline},
	{"/opencode.json", OpenCode}, {"/opencode.jsonc", OpenCode},
}

func slashed(file string) string { return "/" + strings.ToLower(strings.ReplaceAll(file, `\`, "/")) }

func dialectOfPath(file string) Dialect {
	for _, p := range pathEndings {
		if strings.HasSuffix(slashed(file), p.ending) {
			return p.dialect
		}
	}
	return ""
}

// parseDocument parses a file, and settles its dialect if that is empty.
func parseDocument(file string, data []byte, dialect Dialect) (*configdoc.Document, Dialect, error) {
	if dialect == "" {
		dialect = dialectOfPath(file)
	}
	format := configdoc.JSON
	switch ext := path.Ext(slashed(file)); {
	case ext == ".json" || ext == ".jsonc":
	case dialect == Codex:
		format = configdoc.TOML
	case dialect == "":
		format = configdoc.Detect
	}
	doc, err := configdoc.Parse(data, format)
	if err == nil && dialect == "" {
		dialect = dialectOfContent(doc)
	}
	return doc, dialect, err
}

func dialectOfContent(doc *configdoc.Document) Dialect {
	switch root := strings.Join(serversPath(doc.Root, Generic), "."); {
	case doc.Format == configdoc.TOML:
		return Codex
	case root == "servers" || root == "mcp.servers":
		return VSCode
	case root == "context_servers":
		return Zed
	case root == "mcp":
		return OpenCode
	}
	return Generic
}

// serversPath returns the keys that lead to a file's servers: the dialect's own
// if the file has them, else another's. It is empty for a bare map of servers.
func serversPath(root *configdoc.Value, dialect Dialect) []string {
	own := dialects[dialect].root
	for _, key := range []string{own, commonRoot, "mcp_servers", "servers", "context_servers", "mcp"} {
		v := root.Get(key)
		switch nested := v.Get("servers"); {
		case v == nil || isEntry(v):
		case key == "mcp" && nested.Is(configdoc.Object) && !isEntry(nested):
			return []string{key, "servers"}
		case key == own || key == commonRoot || key == "mcp_servers" || holdsEntry(v):
			return []string{key}
		}
	}
	if (dialect == Generic || dialect == ClaudeCode) && (holdsEntry(root) || holdsMisspeltEntry(root)) {
		return nil
	}
	return []string{own}
}

// isEntry reports whether v looks like one server, and not like a map of them.
func isEntry(v *configdoc.Value) bool {
	return slices.ContainsFunc([]*configdoc.Value{
		v.Get("command"), v.Get("url"), v.Get("httpUrl"), v.Get("serverUrl"), v.Get("command", "path"), v.Get("transport", "type"),
	}, func(field *configdoc.Value) bool { return field.Scalar() || field.Is(configdoc.List) })
}

// holdsMisspeltEntry keeps a bare map whose only server is broken from passing
// for a file without servers.
func holdsMisspeltEntry(v *configdoc.Value) bool {
	return slices.ContainsFunc(v.All(), func(entry configdoc.Member) bool {
		return slices.ContainsFunc(entry.Value.All(), func(m configdoc.Member) bool {
			return m.Key == "args" && m.Value.Is(configdoc.List) || m.Value.Is(configdoc.String) && likely(m.Key, []string{"command"}) != ""
		})
	})
}

func holdsEntry(v *configdoc.Value) bool {
	return slices.ContainsFunc(v.All(), func(m configdoc.Member) bool { return isEntry(m.Value) })
}
