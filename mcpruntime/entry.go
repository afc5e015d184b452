package mcpruntime

import (
	"cmp"
	"encoding/json"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/tooldef"
	"github.com/mcpmoor/mcpmoor/internal/validate"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// entry is one tool in a view.
type entry struct {
	tool    Tool
	def     *tooldef.Def
	schema  json.RawMessage // what arguments are checked against: def's, with file parameters as paths
	files   []fileParam
	rule    connectorRule
	hidden  bool           // from the model
	scripts *ScriptOptions // a host tool's
	restore func(json.RawMessage) (json.RawMessage, error)

	compileOnce sync.Once
	compiled    *validate.Schema
}

func (e *entry) id() toolnames.ID {
	t := &e.tool
	return toolnames.ID{Server: t.Server, Tool: t.Tool, ConnectorID: t.Connector.ID, ConnectorName: t.Connector.Name}
}

func (e *entry) builtIn() bool {
	return e.tool.Server == "" && (e.tool.Name == SearchToolName || e.tool.Name == PageToolName)
}

func (e *entry) validate(arguments json.RawMessage) error {
	e.compileOnce.Do(func() { e.compiled = validate.Compile(e.schema) })
	err := e.compiled.Validate(arguments)
	// The protocol lets a parameter that is mirrored in a header be null, to mean absent.
	if err != nil && e.def.Headers != nil && e.compiled.Validate(e.def.Headers.WithoutNulls(arguments)) == nil {
		return nil
	}
	return err
}

// describe fills the entry for a server's tool, without its names, and reports
// whether the server's settings allow it.
func (e *entry) describe(l *listed, def *tooldef.Def, opts *SessionOptions) bool {
	server, keys := l.server, &opts.Profile.ToolKeys
	if !server.allows(def.Name) {
		return false
	}
	e.def, e.schema = def, def.Schema
	t := &e.tool
	*t = Tool{
		Server: server.Name, Tool: def.Name, Title: def.Title, Description: def.Description, Definition: def.Raw,
		Source: server.Source, NamespaceDescription: l.instructions,
		ReadOnly: def.Hints.OnlyReads(), Parallel: server.ParallelCalls || def.Hints.OnlyReads(),
	}
	if server.Gateway != nil {
		t.Connector = Connector{
			ID: firstString(def.Meta, keys.ConnectorID), Name: firstString(def.Meta, keys.ConnectorName),
			Description: firstString(def.Meta, keys.ConnectorDescription), Account: firstString(def.Meta, keys.Account),
		}
		t.NamespaceDescription = cmp.Or(t.Connector.Description, l.instructions)
		if rest, ok := strings.CutPrefix(t.Title, t.Connector.Name+"_"); ok && t.Connector.Name != "" && rest != "" {
			t.Title = rest
		}
		title := t.Title
		if _, ok := server.Gateway.Connectors[t.Connector.ID].Tools[def.Title]; ok {
			title = def.Title
		}
		e.rule = server.Gateway.rule(t.Connector.ID, def.Name, title, def.Hints)
		if !e.rule.enabled {
			return false
		}
	}
	if def.Meta != nil {
		e.hidden = hiddenFromModel(def.Meta)
		t.Widget = cmp.Or(rawjson.StringAt(def.Meta, "ui", "resourceUri"), rawjson.StringAt(def.Meta, "ui/resourceUri"), firstString(def.Meta, keys.Widget))
		if server.FileArguments && opts.Files != nil {
			e.schema, e.files = withFilePaths(def.Schema, firstValue(def.Meta, keys.FileParams))
		}
	}
	t.InputSchema = e.schema
	return true
}

func hiddenFromModel(meta json.RawMessage) bool {
	visibility := rawjson.Get(meta, "ui", "visibility")
	for audience := range rawjson.Elements(visibility) {
		if s, _ := rawjson.String(audience); s == "model" {
			return false
		}
	}
	return rawjson.IsArray(visibility)
}

func hostEntry(name, description string, schema json.RawMessage, readOnly bool) *entry {
	def := tooldef.ForHost(name, description, schema, readOnly)
	return &entry{def: def, schema: def.Schema, tool: Tool{
		Name: name, LocalName: name, Tool: name, Description: description, InputSchema: def.Schema, ReadOnly: readOnly, Parallel: readOnly,
	}}
}

func firstValue(obj json.RawMessage, keys []string) json.RawMessage {
	for _, key := range keys {
		if value := rawjson.Get(obj, key); value != nil {
			return value
		}
	}
	return nil
}

func firstString(obj json.RawMessage, keys []string) string {
	for _, key := range keys {
		if s := rawjson.StringAt(obj, key); s != "" {
			return s
		}
	}
	return ""
}
