package mcpruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// Catalog is an immutable snapshot of a Session's tools. It grants nothing:
// every call is checked against the Session as it is then. Its methods return
// copies.
type Catalog struct {
	settings   *viewSettings
	view       *view
	appended   []*entry // found by search, and the paging tool
	removed    []Tool   // only their names
	version    uint64
	generation uint64
	bindings   *[]*binding // what it was built from
	starting   []string
	problems   []Problem
}

// Problem is a server that failed, or a tool that was left out.
type Problem struct {
	// Server is empty for a problem with a host tool or the dialect.
	Server string
	// Err says what is wrong, and names the server.
	Err error
}

// Tools returns what goes in the next request to the model: host tools, then
// servers' tools by server and name. If those are deferred, the search tool
// takes their place, and the tools that it has found are appended in order, so
// that a provider's prompt cache survives. See also [ScriptOptions.Exclusive].
func (c *Catalog) Tools() []Tool {
	v := c.view
	if !v.deferred && !v.scriptsOnly {
		return copyTools(v.callable(), c.appended)
	}
	shown := slices.Clip(v.hostTools())
	if e := v.named(SearchToolName); e != nil {
		shown = append(shown, e)
	}
	return copyTools(shown, c.appended)
}

// All returns every host tool and server's tool that the model may call,
// deferred or not. The search and paging tools are not among them.
func (c *Catalog) All() []Tool { return copyTools(c.view.callable()) }

// Hidden returns the tools that their servers hide from the model. The host
// calls them by Server and Tool.
func (c *Catalog) Hidden() []Tool { return copyTools(c.view.hidden()) }

// Lookup returns the tool that the model may call by a name.
func (c *Catalog) Lookup(name string) (Tool, bool) {
	e := c.view.named(name)
	if e == nil {
		return Tool{}, false
	}
	return copyTools([]*entry{e})[0], true
}

// Unadapted is Lookup, with the description and the schema as they were before the
// [Dialect] changed them. The arguments of a call by Server and Tool follow that schema.
func (c *Catalog) Unadapted(name string) (Tool, bool) {
	t, ok := c.Lookup(name)
	if ok {
		e := c.view.named(name)
		t.Description, t.InputSchema, t.Strict, t.Notes = e.def.Description, slices.Clone(e.schema), false, nil
	}
	return t, ok
}

// Removed returns stand-ins for tools that are gone but may still have to be
// declared, because some providers refuse a history without them: each tool that a
// search found, marked Deferred, or else one if the model had tools and now has
// none. A call of one fails like that of any unknown tool.
func (c *Catalog) Removed() []Tool {
	tools := slices.Clone(c.removed)
	for i := range tools {
		tools[i].Description = "This tool is no longer available."
		tools[i].InputSchema = []byte(`{"type":"object","properties":{}}`)
	}
	return tools
}

// Dialect returns the dialect that the tools were adapted to, or nil.
func (c *Catalog) Dialect() Dialect { return c.settings.opts.Dialect }

// Version changes when, and only when, the model would see a difference. It
// counts within one Session.
func (c *Catalog) Version() uint64 { return c.version }

// Starting names the servers whose tools are not known yet.
func (c *Catalog) Starting() []string { return slices.Clone(c.starting) }

// Problems lists the servers that failed, the tools that were left out, and what the guards report.
func (c *Catalog) Problems() []Problem {
	problems := slices.Concat(c.problems, c.view.problems)
	if c.view.guardProblems != nil {
		problems = append(problems, c.view.guardProblems()...)
	}
	return problems
}

// note records a server that is starting, or what is wrong with it.
func (c *Catalog) note(b *binding, st *pool.State) {
	name := b.server.Name
	if st.Pending() {
		c.starting = append(c.starting, name)
	}
	if st.Err != nil {
		c.problems = append(c.problems, Problem{name, b.visible(st.Err)})
	}
	if st.ListErr != nil {
		c.problems = append(c.problems, Problem{name, fmt.Errorf("tools may be out of date: %w", b.visible(st.ListErr))})
	}
	if st.List != nil {
		for _, p := range st.List.Problems {
			c.problems = append(c.problems, Problem{name, fmt.Errorf("server %q: %s", name, p)})
		}
	}
}

// copyTools shares no bytes with the entries, which other tenants may be using.
func copyTools(groups ...[]*entry) []Tool {
	count, size := 0, 0
	for _, group := range groups {
		count += len(group)
		for _, e := range group {
			size += len(e.tool.InputSchema) + len(e.tool.Definition)
		}
	}
	tools, arena := make([]Tool, 0, count), make([]byte, 0, size)
	keep := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		arena = append(arena, b...)
		return slices.Clip(arena[len(arena)-len(b):])
	}
	for _, group := range groups {
		for _, e := range group {
			t := e.tool
			t.InputSchema, t.Definition, t.Notes = keep(t.InputSchema), keep(t.Definition), slices.Clone(t.Notes)
			tools = append(tools, t)
		}
	}
	return tools
}

// catalogCache keeps a Session's Catalog, and builds the next when it is out of date.
type catalogCache struct {
	s         *Session
	current   atomic.Pointer[Catalog]
	announced uint64 // the last version in an event; used by the event queue's goroutine alone

	mu        sync.Mutex // held while a catalog is built; a subagent's comes before its parent's
	own       ownSettings
	inherited *viewSettings // the parent's, when settings were made
	settings  *viewSettings // nil when they must be made again
}

func (cc *catalogCache) init(s *Session) {
	cc.s = s
	if s.parent == nil {
		cc.own, cc.settings = ownSettings{s.opts.Tools, s.opts.Dialect}, new(newViewSettings(s.opts, nil))
	}
}

// setOwn is for a subagent that nobody uses yet.
func (cc *catalogCache) setOwn(tools []HostTool, dialect Dialect) {
	cc.own = ownSettings{tools, dialect}
}

func (cc *catalogCache) change(apply func(*ownSettings)) error {
	if cc.s.life.closed.Load() {
		return ErrClosed
	}
	cc.mu.Lock()
	apply(&cc.own)
	cc.settings = nil
	cc.mu.Unlock()
	cc.invalidate()
	return nil
}

func (cc *catalogCache) currentSettings() *viewSettings {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	return cc.settingsLocked()
}

func (cc *catalogCache) settingsLocked() *viewSettings {
	var inherited *viewSettings
	if parent := cc.s.parent; parent != nil {
		inherited = parent.catalog.currentSettings()
	}
	if cc.settings == nil || cc.inherited != inherited {
		cc.inherited, cc.settings = inherited, new(newViewSettings(cc.own.over(*cc.s.opts, inherited), cc.s.narrowing))
	}
	return cc.settings
}

// await is Session.Catalog.
func (cc *catalogCache) await(ctx context.Context) (*Catalog, error) {
	s := cc.s
	if s.life.closed.Load() {
		return nil, ErrClosed
	}
	cc.refreshStale(ctx)
	err := cmp.Or(s.waitUntil(ctx, func() bool { return !cc.anyPending() }), ctx.Err())
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	return cc.snapshot(), nil
}

// refreshStale starts the listings that are due, and waits a bounded time for those
// of connected servers.
func (cc *catalogCache) refreshStale(ctx context.Context) {
	bindings := cc.s.bindings()
	for _, b := range bindings {
		b.handle.RetryIfStale(ctx)
	}
	for _, b := range bindings {
		b.handle.AwaitRefresh(ctx)
	}
}

// anyPending reports whether some starting server has no tool list, or an expired one.
func (cc *catalogCache) anyPending() bool {
	return readBindings(cc.s, func(bindings []*binding) bool {
		return slices.ContainsFunc(bindings, func(b *binding) bool { return b.handle.State().Pending() })
	})
}

// snapshot returns the catalog as it is now, without waiting for any server.
func (cc *catalogCache) snapshot() *Catalog {
	if c := cc.current.Load(); cc.upToDate(c) {
		return c
	}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	old := cc.current.Load()
	if cc.upToDate(old) {
		return old
	}
	s := cc.s
	c := &Catalog{generation: s.servers.generation.Load(), bindings: s.servers.bindings.Load(), version: 1}
	c.settings = cc.settingsLocked()
	var lists []listed
	var offerings []offering
	if s.servers.guardsOver(nil) != nil || slices.ContainsFunc(*c.bindings, func(b *binding) bool { return len(b.server.Guards) > 0 }) {
		offerings = append(offerings, hostOffering(s, c.settings.opts.Tools))
	}
	for _, b := range *c.bindings {
		st := b.handle.State()
		if offerings != nil {
			offerings = append(offerings, serverOffering(b, st))
		}
		if s.narrowing.allowsServer(b.server.Name) {
			c.note(b, st)
		}
		if st.List != nil {
			lists = append(lists, listed{b.server, b.viewSum, st.List, st.Info.Instructions})
		}
	}
	c.view = s.m.views.get(c.settings, s.guard, lists, offerings)
	c.appended = cc.appendedTools(c, old)
	c.removed = removedTools(c.view, old, s.history.Found(), s.opts.Names)
	if old != nil {
		c.version = old.version
		if c.view.fingerprint != old.view.fingerprint ||
			!slices.EqualFunc(c.appended, old.appended, func(a, b *entry) bool { return a.tool.Name == b.tool.Name }) {
			c.version++
		}
	}
	cc.current.Store(c)
	return c
}

// upToDate reports whether c, which may be nil, is the Session's catalog still.
func (cc *catalogCache) upToDate(c *Catalog) bool {
	set := cc.s.servers
	if c == nil || c.generation != set.generation.Load() || c.bindings != set.bindings.Load() {
		return false
	}
	// The generation grows just after a connection's state changes, and whoever
	// has waited for a server may look in between.
	return !slices.ContainsFunc(c.starting, func(name string) bool { return !findBinding(*c.bindings, name).handle.State().Pending() })
}

// appendedTools returns the tools that joined the catalog during the
// conversation. The paging tool keeps the place at which it first appeared.
func (cc *catalogCache) appendedTools(c, old *Catalog) []*entry {
	s, v := cc.s, c.view
	var found []*entry
	if v.deferred {
		for _, id := range s.history.Found() {
			if e := v.tool(id.Server, id.Tool); e != nil && e.tool.Deferred && !slices.Contains(found, e) {
				found = append(found, e)
			}
		}
		if room := v.maxTools - len(c.settings.opts.Tools) - 2; v.maxTools > 0 && len(found) > room {
			found = found[len(found)-max(room, 0):]
		}
	}
	page := v.named(PageToolName)
	if page == nil || !s.pages.used() {
		return found
	}
	at := len(found)
	if old != nil {
		if i := slices.IndexFunc(old.appended, (*entry).builtIn); i >= 0 {
			at = min(i, at)
		}
	}
	return slices.Insert(found, at, page)
}

// invalidate makes the Session and its subagents look again.
func (cc *catalogCache) invalidate() {
	cc.s.servers.generation.Add(1)
	for _, s := range cc.s.life.family() {
		if !s.life.closed.Load() {
			s.events.push(Event{Kind: EventCatalogChanged}, 0)
		}
	}
}

// unannouncedVersion returns the catalog's version if the sink has not heard of
// it. A first catalog that is empty is no news.
func (cc *catalogCache) unannouncedVersion() (uint64, bool) {
	if cc.s.life.closed.Load() {
		return 0, false
	}
	c := cc.snapshot()
	if c.version == cc.announced {
		return 0, false
	}
	cc.announced = c.version
	return c.version, c.version > 1 || len(c.view.callable()) > 0
}

// removedTools returns the names behind [Catalog.Removed] for a new view. Old is
// the catalog before it, or nil.
func removedTools(v *view, old *Catalog, found []toolnames.ID, names toolnames.Normalizer) []Tool {
	var removed []Tool
	add := func(t *Tool, deferred bool) {
		if v.named(t.Name) == nil && !slices.ContainsFunc(removed, func(r Tool) bool { return r.Name == t.Name }) {
			removed = append(removed, Tool{Name: t.Name, Namespace: t.Namespace, LocalName: t.LocalName, Server: t.Server, Tool: t.Tool, Deferred: deferred})
		}
	}
	if old == nil {
		old = &Catalog{view: v}
	}
	empty := !slices.ContainsFunc(v.segments, func(seg *segment) bool { return len(seg.callable) > 0 })
	for i := range old.removed {
		if t := &old.removed[i]; t.Deferred || empty {
			add(t, t.Deferred)
		}
	}
	for _, id := range found {
		if e := old.view.tool(id.Server, id.Tool); e != nil {
			add(&e.tool, true)
		} else if v.tool(id.Server, id.Tool) == nil { // It was found before a checkpoint, or just as its server went.
			name := names.Names([]toolnames.ID{id})[0]
			add(&Tool{Name: name.String(), Namespace: name.Namespace, LocalName: name.Name, Server: id.Server, Tool: id.Tool}, true)
		}
	}
	if removed == nil && empty {
		if had := old.view.callable(); len(had) > 0 {
			add(&had[0].tool, false)
		}
	}
	return removed
}
