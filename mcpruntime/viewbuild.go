package mcpruntime

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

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
