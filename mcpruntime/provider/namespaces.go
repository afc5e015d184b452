package provider

import (
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxInstructions is the most bytes of a namespace's description that are sent.
const maxInstructions = 8 << 10

func instructions(tool mcpruntime.Tool) string {
	text, more := content.Page(strings.TrimSpace(tool.NamespaceDescription), 0, maxInstructions)
	return text + when(more > 0, "…")
}

// introducer tells the model of each namespace once, for APIs that have none.
type introducer map[string]bool

// introduce returns the words about a tool's namespace, or "" if there are none
// or they have been said.
func (said introducer) introduce(tool mcpruntime.Tool) string {
	if said[tool.Namespace] || strings.TrimSpace(tool.NamespaceDescription) == "" {
		return ""
	}
	said[tool.Namespace] = true
	return "About all the " + tool.Namespace + " tools: " + instructions(tool)
}

// introduced has the first tool of each namespace introduce it, and returns tools.
func introduced(tools []mcpruntime.Tool) []mcpruntime.Tool {
	said := introducer{}
	for i, tool := range tools {
		tools[i].Description = paragraphs(tool.Description, said.introduce(tool))
	}
	return tools
}

// loaded returns the tools that the model has without searching.
func loaded(catalog *mcpruntime.Catalog) []mcpruntime.Tool {
	return slices.DeleteFunc(catalog.Tools(), func(tool mcpruntime.Tool) bool { return tool.Deferred })
}

// found returns the deferred tools that a search found, best first.
func found(catalog *mcpruntime.Catalog, o outcome) []mcpruntime.Tool {
	var tools []mcpruntime.Tool
	for _, name := range o.Found {
		if tool, ok := catalog.Lookup(name); ok && tool.Deferred {
			tools = append(tools, tool)
		}
	}
	return tools
}
