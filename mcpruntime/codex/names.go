package codex

import (
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

const namePrefix = "mcp__"

// Names returns Codex's naming of tools, for [mcpruntime.SessionOptions].
func Names() toolnames.Normalizer { return toolnames.Normalizer{Scheme: toolnames.SchemeCodex} }

// HookName returns the name by which Codex's hooks match a tool. It begins with
// "mcp__" even when the catalog's names do not. A host tool keeps its own name.
func HookName(tool mcpruntime.Tool) string {
	if tool.Server == "" {
		return tool.Name
	}
	name := strings.TrimRight(tool.Namespace, "_") + "__" + strings.TrimLeft(tool.LocalName, "_")
	return namePrefix + strings.TrimPrefix(name, namePrefix)
}
