package mcpruntime

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/pool"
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

// viewSettings is all that a view depends on, besides the servers.
type viewSettings struct {
	opts      *SessionOptions
	narrowing *narrowing
	// sum digests them. entrySum digests those that can change a server's entries
	// in ways that their fingerprint does not show.
	sum, entrySum digest.Sum
}

func newViewSettings(o *SessionOptions, n *narrowing) viewSettings {
	settings := viewSettings{opts: o, narrowing: n}
	var d digest.Builder
	d.AddBool(o.Files != nil, o.Dialect != nil)
	if o.Dialect != nil {
		d.Add(o.Dialect.Info().Name)
	}
	k := &o.Profile.ToolKeys
	for _, keys := range [][]string{k.ConnectorID, k.ConnectorName, k.ConnectorDescription, k.Account, k.Widget, k.FileParams} {
		d.AddList(keys)
	}
	d.Add(string(o.Names.Scheme), o.Names.Prefix)
	d.AddBool(o.Names.NoPrefix)
	d.AddInt(uint64(o.Names.MaxLength))
	settings.entrySum = d.Sum()

	for _, number := range []int{o.Deferral.MaxTools, o.Deferral.MaxBytes, len(o.Tools)} {
		d.AddInt(uint64(number))
	}
	for _, t := range o.Tools {
		d.Add(t.Name, t.Description, string(t.InputSchema))
		d.AddBool(t.ReadOnly, t.Scripts != nil)
		if t.Scripts != nil {
			d.Add(t.Scripts.DescribeKey)
			d.AddBool(t.Scripts.Describe != nil, t.Scripts.Exclusive)
		}
	}
	for ; n != nil; n = n.outer {
		for _, names := range [][]string{n.servers, n.allow, n.block, n.added} {
			d.AddList(names)
		}
	}
	settings.sum = d.Sum()
	return settings
}

// ownSettings is the part of the settings that can change on a live Session.
type ownSettings struct {
	tools   []HostTool
	dialect Dialect
}

// over returns opts with these settings, and for a subagent those of its parent
// that they do not replace.
func (own ownSettings) over(opts SessionOptions, parent *viewSettings) *SessionOptions {
	opts.Tools, opts.Dialect = own.tools, own.dialect
	if parent != nil {
		opts.Tools = append(slices.DeleteFunc(slices.Clone(parent.opts.Tools), func(t HostTool) bool {
			return slices.ContainsFunc(own.tools, func(mine HostTool) bool { return mine.Name == t.Name })
		}), own.tools...)
		if own.dialect == nil {
			opts.Dialect = parent.opts.Dialect
		}
	}
	return &opts
}

// listed is one server's part in a view.
type listed struct {
	server       *Server
	viewSum      digest.Sum // the server's
	list         *pool.ToolList
	instructions string
}

func (l *listed) addTo(key *digest.Builder) {
	key.Add(string(l.viewSum[:]), l.instructions)
	key.AddInt(l.list.Serial)
}

// viewBuilder makes a view in stages: screen, describe, name, filter, defer, adapt, segment.
// Names, deferral and adaptation each depend on the whole set of tools, so all are
// worked out before a server's result can be shared.
type viewBuilder struct {
	*viewSettings
	cache *viewCache
	guard callback.Guard
	view  view
}

func (b *viewBuilder) build(lists []listed) *view {
	v := &b.view
	if b.opts.Dialect != nil {
		v.maxTools = b.opts.Dialect.Info().MaxTools
	}
	host := b.hostEntries()
	shown, hidden := b.filter(b.name(b.describe(lists)), lists)
	own := []*entry{pageEntry()}
	b.describeScriptTools(host, shown)
	v.deferred = !v.scriptsOnly && b.opts.Deferral.applies(shown, v.maxTools, len(host)+len(own))
	if v.deferred {
		for _, e := range shown {
			e.tool.Deferred = true
		}
		own = append(own, searchEntry(shown))
	}
	offered := b.adapt(slices.Concat(host, shown, own))
	if v.fingerprint = fingerprint(b.cache.seed, offered); v.scriptsOnly {
		v.fingerprint = fingerprint(b.cache.seed, host)
	}
	v.segments = b.segment(append(offered, hidden...), lists)
	v.judges = judgesByEntry(v.segments, v.screens)
	return new(*v)
}

// screen asks the guards, and takes out of lists the instructions that they withhold.
func (b *viewBuilder) screen(offerings []offering, lists []listed) {
	if offerings == nil {
		return
	}
	v := &b.view
	v.screens, v.withheld, v.guardProblems = map[string]*screen{}, map[toolKey]Ruling{}, guardProblems(offerings, b.narrowing)
	for i := range offerings {
		switch o := &offerings[i]; {
		case o.server == "":
			v.screens[""] = newScreen(o, b.guard)
		case len(o.guards) > 0:
			var key digest.Builder
			o.addTo(&key)
			v.screens[o.server] = b.cache.screens.get(key.Sum(), func() *screen { return newScreen(o, b.guard) })
		}
	}
	for i := range lists {
		if sc := v.screens[lists[i].server.Name]; sc != nil && sc.withholdsInstructions {
			lists[i].instructions = ""
		}
	}
}

// withholds notes a tool that a guard keeps out, so that a call of it can be told why.
func (b *viewBuilder) withholds(t *Tool) bool {
	ruling, withheld := b.view.screens[t.Server].withholds(t.Tool)
	if withheld {
		b.view.withheld[toolKey{t.Server, t.Tool}], b.view.withheld[toolKey{name: t.Name}] = ruling, ruling
	}
	return withheld
}

func (b *viewBuilder) hostEntries() (entries []*entry) {
	for _, t := range b.opts.Tools {
		if e := hostEntry(t.Name, t.Description, t.InputSchema, t.ReadOnly); b.narrowing.allowsTool(&e.tool) && !b.withholds(&e.tool) {
			e.scripts = t.Scripts
			entries = append(entries, e)
		}
	}
	return entries
}

// describe returns an entry, with no names yet, for each tool that its server's settings allow.
func (b *viewBuilder) describe(lists []listed) (entries []*entry) {
	for i := range lists {
		l := &lists[i]
		store := make([]entry, len(l.list.Tools)) // One for each server, so that a segment holds no other's.
		entries = slices.Grow(entries, len(store))
		for j, def := range l.list.Tools {
			if e := &store[j]; e.describe(l, def, b.opts) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func (b *viewBuilder) name(entries []*entry) []*entry {
	ids := make([]toolnames.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.id()
	}
	for i, name := range b.opts.Names.Names(ids) {
		t := &entries[i].tool
		t.Name, t.Namespace, t.LocalName = name.String(), name.Namespace, name.Name
	}
	return entries
}

// filter applies what goes by catalog names. It comes after naming, so that a
// subagent's names are its parent's.
func (b *viewBuilder) filter(entries []*entry, lists []listed) (shown, hidden []*entry) {
	taken, blocked := map[string]bool{SearchToolName: true, PageToolName: true}, map[string][]string{}
	for _, t := range b.opts.Tools {
		taken[t.Name] = true
	}
	for _, l := range lists {
		blocked[l.server.Name] = l.server.BlockTools
	}
	shown = entries[:0]
	for _, e := range entries {
		switch t := &e.tool; {
		case t.namedIn(blocked[t.Server]) || !b.narrowing.allowsServer(t.Server) || !b.narrowing.allowsTool(t):
		case b.withholds(t):
		case taken[t.Name]:
			b.leaveOut(e, fmt.Errorf("a host tool is already named %s", t.Name))
		case e.hidden:
			hidden = append(hidden, e)
		default:
			shown = append(shown, e)
		}
	}
	return shown, hidden
}

// describeScriptTools completes the entries of the host's tools that run scripts.
func (b *viewBuilder) describeScriptTools(host, shown []*entry) {
	for _, e := range host {
		if e.scripts == nil {
			continue
		}
		b.view.scriptsOnly = b.view.scriptsOnly || e.scripts.Exclusive
		if e.scripts.Describe == nil {
			continue
		}
		var tools []Tool
		for _, other := range slices.Concat(host, shown) {
			if other.scripts == nil {
				tools = append(tools, other.tool)
			}
		}
		more, err := callback.Value(b.guard, "Describe", func() (string, error) { return e.scripts.Describe(tools), nil })
		if err != nil {
			b.view.problems = append(b.view.problems, Problem{Err: fmt.Errorf("host tool %q: %w", e.tool.Name, err)})
		}
		e.tool.Description = strings.TrimSpace(e.tool.Description + "\n\n" + more)
	}
}

// adapt applies the dialect, and returns the entries that it can offer.
func (b *viewBuilder) adapt(entries []*entry) []*entry {
	dialect := b.opts.Dialect
	if dialect == nil {
		return entries
	}
	tools := make([]Tool, len(entries))
	for i, e := range entries {
		tools[i] = e.tool
	}
	adapted, err := callback.Value(b.guard, "the Dialect", func() ([]Adaptation, error) { return dialect.Adapt(tools), nil })
	if err == nil && len(adapted) != len(tools) {
		err = errors.New("the Dialect did not return one Adaptation for each tool")
	}
	if err != nil {
		b.view.problems = append(b.view.problems, Problem{Err: fmt.Errorf("no tool can be offered to the model: %w", err)})
		return nil
	}
	offered := entries[:0]
	for i, e := range entries {
		a := &adapted[i]
		if a.Err != nil {
			b.leaveOut(e, a.Err)
			continue
		}
		e.tool.Description, e.tool.InputSchema, e.tool.Strict, e.tool.Notes = a.Description, a.InputSchema, a.Strict, a.Notes
		e.restore = a.Restore
		offered = append(offered, e)
	}
	return offered
}

func (b *viewBuilder) leaveOut(e *entry, why error) {
	t := &e.tool
	err := fmt.Errorf("tool %q was left out: %w", t.Tool, why)
	if t.Server != "" {
		err = fmt.Errorf("server %q: %w", t.Server, err)
	}
	b.view.problems = append(b.view.problems, Problem{Server: t.Server, Err: err})
}

// segment groups entries by server. Where another view has come to the same entries
// from the same list, its segment is taken in place of ours.
func (b *viewBuilder) segment(entries []*entry, lists []listed) []*segment {
	byServer := map[string][]*entry{}
	for _, e := range entries {
		byServer[e.tool.Server] = append(byServer[e.tool.Server], e)
	}
	segments := []*segment{newSegment("", byServer[""])}
	for i := range lists {
		server := lists[i].server.Name
		key := digest.Builder(slices.Clone(b.entrySum[:]))
		lists[i].addTo(&key)
		key.AddInt(fingerprint(b.cache.seed, byServer[server]))
		for _, e := range byServer[server] {
			key.Add(e.tool.Tool)
			key.AddList(e.tool.Notes)
		}
		segments = append(segments, b.cache.segments.get(key.Sum(), func() *segment { return newSegment(server, byServer[server]) }))
	}
	return segments
}

// fingerprint hashes all that the model can see of some tools.
func fingerprint(seed maphash.Seed, entries []*entry) (sum uint64) {
	var described uint64
	var lastDescription string
	for _, e := range entries {
		t := &e.tool
		if t.NamespaceDescription != lastDescription {
			lastDescription = t.NamespaceDescription
			described = maphash.String(seed, lastDescription)
		}
		sum = maphash.Comparable(seed, struct {
			sum, name, description, schema, namespace uint64
			strict, deferred                          bool
		}{sum, maphash.String(seed, t.Name), maphash.String(seed, t.Description), maphash.Bytes(seed, t.InputSchema), described, t.Strict, t.Deferred})
	}
	return sum
}
