package bridge

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/schemafit"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// Tool is a tool as a framework is given it.
type Tool struct {
	Name string
	// Description includes the server's instructions, for its first tool.
	Description string
	// Schema is JSON Schema 2020-12 for an object, with no reference.
	Schema json.RawMessage
}

// flatList lists tools as every framework does: no namespaces, and no deferral.
var flatList = provider.Anthropic(&provider.AnthropicOptions{NoNativeDeferral: true})

// Tools returns the tools for the next request to the model.
func Tools(catalog *mcpruntime.Catalog) []Tool {
	var w schemafit.Workspace
	var tools []Tool
	for _, listed := range flatList.Tools(catalog) {
		// A schema that cannot be rewritten is still enforced by the Session.
		tool := Tool{Schema: json.RawMessage(`{"type":"object","properties":{}}`)}
		tool.Name, _ = rawjson.String(rawjson.Get(listed, "name"))
		tool.Description, _ = rawjson.String(rawjson.Get(listed, "description"))
		if fitted, err := w.Rewrite(rawjson.Get(listed, "input_schema"), schemafit.Framework); err == nil {
			tool.Schema = fitted.Schema
			if fitted.Hint != "" {
				tool.Description = strings.TrimSpace(tool.Description + "\n\n(For the arguments as a whole, " + fitted.Hint + ")")
			}
		}
		tools = append(tools, tool)
	}
	return tools
}

// CheckNames returns an error if a tool, deferred or not, has the name of one of the agent's own.
func CheckNames(catalog *mcpruntime.Catalog, own map[string]bool) error {
	for name := range own {
		if _, taken := catalog.Lookup(name); taken {
			return fmt.Errorf("the agent and the Session both have a tool named %q; rename the agent's", name)
		}
	}
	return nil
}
