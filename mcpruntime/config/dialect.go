package config

import (
	"cmp"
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
	Crush         Dialect = "crush"
	Goose         Dialect = "goose"
	Continue      Dialect = "continue"
	LibreChat     Dialect = "librechat"
	// Generic is JSON or YAML of no known host.
	Generic Dialect = "generic"
)

// traits is how a dialect differs from the others. Every dialect takes every
// restriction, so that one pasted from another host's file still holds.
type traits struct {
	// root is the key that holds the servers.
	root   string
	format configdoc.Format
	syntax syntax
	// merges says that the host's files change each other's entries, key by key.
	merges bool
	// commandKey and addressKey are the host's own spellings of "command" and "url".
	commandKey, addressKey string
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
	Codex:         {root: "mcp_servers", format: configdoc.TOML, merges: true, folder: ".codex"},
	ClaudeDesktop: {root: commonRoot},
	ClaudeCode:    {root: commonRoot, syntax: braced, reference: "${%s}", unit: time.Millisecond, httpType: "http"},
	Cursor:        {root: commonRoot, syntax: prefixed | editor, reference: "${env:%s}", folder: ".cursor"},
	VSCode:        {root: "servers", syntax: prefixed | editor | inputs, reference: "${env:%s}", folder: ".vscode", stdioType: "stdio", httpType: "http"},
	Gemini:        {root: commonRoot, syntax: braced | bare, reference: "${%s}", unit: time.Millisecond, folder: ".gemini", urlKey: "httpUrl"},
	Windsurf:      {root: commonRoot, syntax: prefixed | files, reference: "${env:%s}", urlKey: "serverUrl"},
	Zed:           {root: "context_servers", unit: time.Second, folder: ".zed"},
	Cline:         {root: commonRoot, syntax: prefixed, reference: "${env:%s}", unit: time.Second, httpType: "streamableHttp"},
	OpenCode:      {root: "mcp", merges: true, syntax: curly, reference: "{env:%s}", unit: time.Millisecond, folder: ".opencode", stdioType: "local", httpType: "remote"},
	Crush:         {root: "mcp", merges: true, syntax: braced | bare | shell, reference: "${%s}", unit: time.Second, stdioType: "stdio", httpType: "http"},
	Goose:         {root: "extensions", format: configdoc.YAML, syntax: declared, unit: time.Second, commandKey: "cmd", addressKey: "uri"},
	Continue:      {root: commonRoot, format: configdoc.YAML, syntax: secrets, reference: "${{ secrets.%s }}", folder: ".continue"},
	LibreChat:     {root: commonRoot, format: configdoc.YAML, syntax: braced | perUser, reference: "${%s}", unit: time.Millisecond},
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
	{"/plugin.json", ClaudeCode}, {"/" + geminiManifest, Gemini}, {"/" + geminiEnablement, Gemini},
	{"/crush.json", Crush}, {"/.crush.json", Crush},
	{"/goose/config.yaml", Goose}, {"/goose/config/config.yaml", Goose},
	{"/goose/" + goosePermissions, Goose}, {"/goose/config/" + goosePermissions, Goose},
	{"/.continue/config.yaml", Continue}, {"/librechat.yaml", LibreChat}, {"/librechat.yml", LibreChat},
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
	format := cmp.Or(dialects[dialect].format, configdoc.JSON)
	switch ext := path.Ext(slashed(file)); {
	case ext == ".json" || ext == ".jsonc":
		format = configdoc.JSON
	case ext == ".toml" && dialect == Gemini: // a policy file
		format = configdoc.TOML
	case (ext == ".yaml" || ext == ".yml") && dialect != Codex:
		format = configdoc.YAML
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
	case doc.Format == configdoc.YAML:
		return dialectOfYAML(doc.Root)
	case root == "mcp" && isCrush(doc.Root):
		return Crush
	case root == "servers" || root == "mcp.servers":
		return VSCode
	case root == "context_servers":
		return Zed
	case root == "mcp":
		return OpenCode
	}
	return Generic
}

// isCrush tells Crush's files from opencode's, which have the same top-level key.
func isCrush(root *configdoc.Value) bool {
	if schema := root.Get("$schema").Str(); strings.Contains(schema, "crush") || strings.Contains(schema, "opencode") {
		return strings.Contains(schema, "crush")
	}
	return slices.ContainsFunc(root.Get("mcp").All(), func(m configdoc.Member) bool {
		return slices.Contains([]string{"stdio", "http", "sse"}, m.Value.Get("type").Str())
	})
}

func dialectOfYAML(root *configdoc.Value) Dialect {
	servers := root.Get(commonRoot)
	hasLibreChatKey := func(m configdoc.Member) bool {
		return slices.ContainsFunc([]string{"initTimeout", "chatMenu", "serverInstructions", "customUserVars", "iconPath", "startup"}, m.Value.Has)
	}
	switch {
	case servers.Is(configdoc.List):
		return Continue
	case servers == nil && root.Has("extensions"):
		return Goose
	case root.Has("endpoints") || root.Has("mcpSettings") || slices.ContainsFunc(servers.All(), hasLibreChatKey):
		return LibreChat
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
	if (dialect == Generic || dialect == ClaudeCode) && isBareMap(root) {
		return nil
	}
	return []string{own}
}

// isBareMap reports whether a file's top-level keys are the names of servers.
func isBareMap(root *configdoc.Value) bool {
	if describesPackage(root) {
		return slices.ContainsFunc(root.All(), func(m configdoc.Member) bool { return isSurelyEntry(m.Value) })
	}
	return holdsEntry(root) || holdsMisspeltEntry(root)
}

// describesPackage reports whether a file is some kind of manifest, in which an
// object with a "url" is likely its author or its repository.
func describesPackage(root *configdoc.Value) bool {
	return slices.ContainsFunc([]string{"name", "version", "description"}, func(key string) bool { return root.Get(key).Scalar() })
}

// isSurelyEntry is like isEntry, but a "url" alone is not enough.
func isSurelyEntry(v *configdoc.Value) bool {
	_, knownType := transportKinds[fold(v.Get("type").Str())]
	return isEntry(v) && (!v.Has("url") || v.Has("headers") || knownType)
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
