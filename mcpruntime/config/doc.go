// Package config turns the MCP config files that people already have into
// [mcpruntime.Server] values. It reads Codex's config.toml; the JSON of Claude
// Desktop, Claude Code, Cursor, VS Code, Gemini CLI, Windsurf, Zed, Cline, opencode
// and Crush; the YAML of goose, Continue and LibreChat; and plugins' manifests.
//
// [Load] is the short path: files in, servers and problems out. [Resolve] also
// takes plugins and files held in memory, and [Config.With] lets contributors
// adjust the result for one Session. [Find] lists the usual files, and
// [RestrictionFiles] those that restrict a given one. [Add] and [Remove] edit a file.
// Package watch, below this one, reloads a Session when its files change.
//
// Reading runs nothing, and sees no variable unless it is given an [Environment].
// A file that cannot be parsed is an error. Anything smaller is a [Problem], and
// costs at most one entry, which stays in the list with its Err set.
//
// A file can name any program to run, so load only files that the user trusts,
// or set the restrictions in [Options]. No file can make a server a gateway,
// trust it with local files or widen its sharing.
//
// docs/configuration.md lists every key and dialect.
package config
