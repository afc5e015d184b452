package mcpruntime

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/search"
	"github.com/mcpmoor/mcpmoor/internal/tooldef"
	"github.com/mcpmoor/mcpmoor/internal/validate"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// view is a named, filtered and adapted set of tools. It is immutable. Sessions
// with the same lists and settings share one, and views that agree on a server
// share its segment, which is what makes an idle Session small.
type view struct {
	segments    []*segment // the host's tools, and then each server's by name
	deferred    bool
	scriptsOnly bool // the model is shown the host's tools alone
	maxTools    int  // the dialect's, or zero
	problems    []Problem
	// fingerprint covers all that the model can see.
	fingerprint uint64

	// These are nil unless there are guards.
	screens       map[string]*screen // by server, with "" for the host
	withheld      map[toolKey]Ruling // the tools that only a guard keeps out, under both their names
	judges        map[*entry]judges
	guardProblems func() []Problem
}

// toolKey is a server and its own name for a tool, or a catalog name alone.
type toolKey struct{ server, name string }

// named returns the tool that the model may call by a name, or nil.
func (v *view) named(name string) *entry {
	for _, seg := range v.segments {
		if e := seg.byName[name]; e != nil {
			return e
		}
	}
	return nil
}

// tool returns a tool by its server's own name for it, hidden or not, or nil.
func (v *view) tool(server, name string) *entry {
	if i, ok := slices.BinarySearchFunc(v.segments, server, func(seg *segment, server string) int { return cmp.Compare(seg.server, server) }); ok {
		return v.segments[i].byTool[name]
	}
	return nil
}

// hostTools returns the host's own tools. Do not change the slice.
func (v *view) hostTools() []*entry { return v.segments[0].callable }

// callable returns what the model may call, in order, without the Session's own tools.
func (v *view) callable() (all []*entry) {
	for _, seg := range v.segments {
		all = append(all, seg.callable...)
	}
	return all
}

func (v *view) hidden() (all []*entry) {
	for _, seg := range v.segments {
		all = append(all, seg.hidden...)
	}
	return all
}

// search ranks the callable tools by keywords.
func (v *view) search(query string, limit int) (found []*entry) {
	indexes := make([]*search.Index, len(v.segments))
	for i, seg := range v.segments {
		indexes[i] = seg.searchIndex()
	}
	for _, hit := range search.Search(indexes, query, limit) {
		found = append(found, v.segments[hit.Index].callable[hit.Document])
	}
	return found
}

// segment is one server's tools in a view, or the host's.
type segment struct {
	server           string
	callable, hidden []*entry
	byName, byTool   map[string]*entry

	indexOnce sync.Once
	index     *search.Index // over callable
}

func newSegment(server string, entries []*entry) *segment {
	seg := &segment{server: server, byName: make(map[string]*entry, len(entries)), byTool: make(map[string]*entry, len(entries))}
	for _, e := range entries {
		seg.byTool[e.tool.Tool] = e
		if e.hidden {
			seg.hidden = append(seg.hidden, e)
			continue
		}
		seg.byName[e.tool.Name] = e
		if !e.builtIn() {
			seg.callable = append(seg.callable, e)
		}
	}
	return seg
}

func (seg *segment) searchIndex() *search.Index {
	seg.indexOnce.Do(func() {
		docs := make([]search.Document, len(seg.callable))
		for i, e := range seg.callable {
			t := &e.tool
			docs[i] = search.Document{
				Name: t.Tool, Title: t.Title, Description: e.def.Description, Schema: e.schema,
				Server: t.Server, Connector: t.Connector.Name, Plugin: t.Source.PluginName, Context: t.NamespaceDescription,
			}
		}
		seg.index = search.New(docs)
	})
	return seg.index
}

// viewCache holds views and segments for as long as some Session does.
type viewCache struct {
	seed     maphash.Seed
	views    weakCache[view]
	segments weakCache[segment]
	screens  weakCache[screen]
}

// get returns the view of some servers' lists. Offerings is nil if there are no
// guards. Guard runs the Dialect and them.
func (c *viewCache) get(settings *viewSettings, guard callback.Guard, lists []listed, offerings []offering) *view {
	key := digest.Builder(slices.Clone(settings.sum[:]))
	for i := range lists {
		lists[i].addTo(&key)
	}
	key.AddInt(uint64(len(offerings)))
	for i := range offerings {
		offerings[i].addTo(&key)
	}
	return c.views.get(key.Sum(), func() *view {
		b := viewBuilder{viewSettings: settings, cache: c, guard: guard}
		b.screen(offerings, lists)
		return b.build(lists)
	})
}

// weakCache finds values by a digest, and keeps none alive.
type weakCache[T any] struct {
	mu     sync.Mutex
	values map[digest.Sum]weak.Pointer[T]
}

func (c *weakCache[T]) get(key digest.Sum, build func() *T) *T {
	c.mu.Lock()
	v := c.values[key].Value()
	c.mu.Unlock()
	if v != nil {
		return v
	}
	v = build()
	c.mu.Lock()
	defer c.mu.Unlock()
	if builtMeanwhile := c.values[key].Value(); builtMeanwhile != nil {
		return builtMeanwhile
	}
	if c.values == nil {
		c.values = map[digest.Sum]weak.Pointer[T]{}
	}
	c.values[key] = weak.Make(v)
	runtime.AddCleanup(v, c.forget, key)
	return v
}

func (c *weakCache[T]) forget(key digest.Sum) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values[key].Value() == nil {
		delete(c.values, key)
	}
}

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
