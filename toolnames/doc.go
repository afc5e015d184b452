// Package toolnames gives the tools of many MCP servers names that a model
// provider accepts and that never collide.
//
// The zero [Normalizer] names the tool get-item of the server my_srv
// mcp__my_srv__get-item. Such a name depends on its own [ID] alone, so adding a
// server renames nothing. [SchemeCodex] gives Codex's names instead, for hosts
// with stored transcripts.
//
// Names are a compatibility promise: an ID and a Normalizer give the same name
// in every release. To route a call, keep a map from each name to its ID; a name
// is not meant to be parsed.
package toolnames
