package mcpruntime

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/validate"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// entry is one tool in a view.
type entry struct {
	tool    Tool
	def     *toolDef
	schema  json.RawMessage // what arguments are checked against: def's, with file parameters as paths
	files   []fileParam
	rule    connectorRule
	hidden  bool // from the model
	restore func(json.RawMessage) (json.RawMessage, error)

	compileOnce sync.Once
	compiled    *validate.Schema
}

func (e *entry) id() toolnames.ID {
	t := &e.tool
	return toolnames.ID{Server: t.Server, Tool: t.Tool, ConnectorID: t.Connector.ID, ConnectorName: t.Connector.Name}
}

func (e *entry) validate(arguments json.RawMessage) error {
	e.compileOnce.Do(func() { e.compiled = validate.Compile(e.schema) })
	err := e.compiled.Validate(arguments)
	// The protocol lets a parameter that is mirrored in a header be null, to mean absent.
	if err != nil && e.def.headers != nil && e.compiled.Validate(e.def.headers.WithoutNulls(arguments)) == nil {
		return nil
	}
	return err
}

// describe fills the entry for a server's tool, without its names, and reports
// whether the server's settings allow it.
func (e *entry) describe(l *listed, def *toolDef, opts *SessionOptions) bool {
	server, keys := l.server, &opts.Profile.ToolKeys
	if !server.allows(def.name) {
		return false
	}
	e.def, e.schema = def, def.schema
	t := &e.tool
	*t = Tool{
		Server: server.Name, Tool: def.name, Title: def.title, Description: def.description, Definition: def.raw,
		Source: server.Source, NamespaceDescription: l.instructions,
		ReadOnly: def.hints.onlyReads(), Parallel: server.ParallelCalls || def.hints.onlyReads(),
	}
	if server.Gateway != nil {
		t.Connector = Connector{
			ID: firstString(def.meta, keys.ConnectorID), Name: firstString(def.meta, keys.ConnectorName),
			Description: firstString(def.meta, keys.ConnectorDescription), Account: firstString(def.meta, keys.Account),
		}
		t.NamespaceDescription = cmp.Or(t.Connector.Description, l.instructions)
		if rest, ok := strings.CutPrefix(t.Title, t.Connector.Name+"_"); ok && t.Connector.Name != "" && rest != "" {
			t.Title = rest
		}
		title := t.Title
		if _, ok := server.Gateway.Connectors[t.Connector.ID].Tools[def.title]; ok {
			title = def.title
		}
		if e.rule = server.Gateway.rule(t.Connector.ID, def.name, title, def.hints); !e.rule.enabled {
			return false
		}
	}
	if def.meta != nil {
		e.hidden = hiddenFromModel(def.meta)
		t.Widget = cmp.Or(stringAt(def.meta, "ui", "resourceUri"), stringAt(def.meta, "ui/resourceUri"), firstString(def.meta, keys.Widget))
		if server.FileArguments && opts.Files != nil {
			e.schema, e.files = withFilePaths(def.schema, firstValue(def.meta, keys.FileParams))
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
	if schema = slices.Clone(schema); schema == nil {
		schema = json.RawMessage(anyObjectSchema)
	}
	def := &toolDef{name: name, description: description, schema: schema}
	def.raw = rawjson.Set(rawjson.Set(nil, "description", rawjson.Quote(description)), "inputSchema", schema)
	if readOnly {
		def.annotations = json.RawMessage(`{"readOnlyHint":true}`)
		def.hints = readHints(def.annotations)
	}
	return &entry{def: def, schema: schema, tool: Tool{
		Name: name, LocalName: name, Tool: name, Description: description, InputSchema: schema, ReadOnly: readOnly, Parallel: readOnly,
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
		if s := stringAt(obj, key); s != "" {
			return s
		}
	}
	return ""
}
