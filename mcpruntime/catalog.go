package mcpruntime

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
)

// Catalog is an immutable snapshot of a Session's tools. It grants nothing:
// every call is checked against the Session as it is then. Its methods return
// copies.
type Catalog struct {
	view       *view
	appended   []*entry // found by search, and the paging tool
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
// that a provider's prompt cache survives.
func (c *Catalog) Tools() []Tool {
	v := c.view
	shown := v.callable
	if v.deferred {
		shown = slices.DeleteFunc(slices.Clone(shown), func(e *entry) bool { return e.tool.Deferred })
		if e := v.byName[SearchToolName]; e != nil {
			shown = append(shown, e)
		}
	}
	return copyTools(shown, c.appended)
}

// All returns every host tool and server's tool that the model may call,
// deferred or not. The search and paging tools are not among them.
func (c *Catalog) All() []Tool { return copyTools(c.view.callable) }

// Hidden returns the tools that their servers hide from the model. The host
// calls them by Server and Tool.
func (c *Catalog) Hidden() []Tool { return copyTools(c.view.hidden) }

// Lookup returns the tool that the model may call by a name.
func (c *Catalog) Lookup(name string) (Tool, bool) {
	e := c.view.byName[name]
	if e == nil {
		return Tool{}, false
	}
	return copyTools([]*entry{e})[0], true
}

// Version changes when, and only when, the model would see a difference. It
// counts within one Session.
func (c *Catalog) Version() uint64 { return c.version }

// Starting names the servers whose tools are not known yet.
func (c *Catalog) Starting() []string { return slices.Clone(c.starting) }

// Problems lists the servers that failed and the tools that were left out.
func (c *Catalog) Problems() []Problem { return slices.Concat(c.problems, c.view.problems) }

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

// Catalog returns the current tools. It waits for each server that has no tool
// list yet, live or cached, until that server starts or fails.
//
// The caller chooses how long to wait with ctx's deadline. Reaching it is no
// error: the snapshot names the servers that are still starting. A cancelled
// ctx or a closed Session is an error.
//
// An unchanged catalog costs next to nothing, so take one before each request
// to the model.
func (s *Session) Catalog(ctx context.Context) (*Catalog, error) {
	if s.closed.Load() {
		return nil, ErrClosed
	}
	bindings := s.visibleBindings()
	for _, b := range bindings {
		if c := b.conn.Load(); c != nil && !b.cancelled.Load() {
			c.nudge(ctx)
		}
	}
	for _, b := range bindings {
		if c := b.conn.Load(); c != nil && c.state().client != nil {
			c.awaitedRefresh().waitBriefly(ctx)
		}
	}
	err := s.waitUntil(ctx, func() bool { return !s.anyPending() })
	if err == nil {
		err = ctx.Err()
	}
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	return s.snapshot(), nil
}

func (s *Session) anyPending() bool {
	for {
		before := s.root.bindings.Load()
		pending := slices.ContainsFunc(s.visibleBindings(), func(b *binding) bool { return b.state().pending() })
		if before == s.root.bindings.Load() { // Or else we may have seen a replaced server end.
			return pending
		}
	}
}

// snapshot returns the catalog as it is now, without waiting for any server.
func (s *Session) snapshot() *Catalog {
	if c := s.catalog.Load(); s.upToDate(c) {
		return c
	}
	s.catalogMu.Lock()
	defer s.catalogMu.Unlock()
	old := s.catalog.Load()
	if s.upToDate(old) {
		return old
	}

	c := &Catalog{generation: s.root.generation.Load(), bindings: s.root.bindings.Load(), version: 1}
	var lists []listed
	key := digester(slices.Clone(s.viewSum[:]))
	for _, b := range *c.bindings {
		st := b.state()
		if s.narrowing.allowsServer(b.server.Name) {
			c.note(b, st)
		}
		if st.list != nil {
			lists = append(lists, listed{b.server, st.list, st.info.Instructions})
			key.add(string(b.viewSum[:]), st.info.Instructions)
			key.addInt(st.list.serial)
		}
	}
	c.view = s.m.views.get(key.sum(), func(seed maphash.Seed) *view { return s.buildView(lists, seed) })
	c.appended = s.appendedTools(c.view, old)
	if old != nil {
		c.version = old.version
		if c.view.fingerprint != old.view.fingerprint ||
			!slices.EqualFunc(c.appended, old.appended, func(a, b *entry) bool { return a.tool.Name == b.tool.Name }) {
			c.version++
		}
	}
	s.catalog.Store(c)
	return c
}

// upToDate reports whether c, which may be nil, is the Session's catalog still.
func (s *Session) upToDate(c *Catalog) bool {
	if c == nil || c.generation != s.root.generation.Load() || c.bindings != s.root.bindings.Load() {
		return false
	}
	// The generation grows just after a connection's state changes, and whoever
	// has waited for a server may look in between.
	return !slices.ContainsFunc(c.starting, func(name string) bool {
		b := s.binding(name)
		return b == nil || !b.state().pending()
	})
}

// note records a server that is starting, or what is wrong with it.
func (c *Catalog) note(b *binding, st *connState) {
	name := b.server.Name
	if st.pending() {
		c.starting = append(c.starting, name)
	}
	if st.err != nil {
		c.problems = append(c.problems, Problem{name, b.status(st).Err})
	}
	if st.listErr != nil {
		err := fmt.Errorf("tools may be out of date: %w", b.conn.Load().visibleTo(b.session, st.listErr))
		c.problems = append(c.problems, Problem{name, err})
	}
	if st.list != nil {
		for _, p := range st.list.problems {
			c.problems = append(c.problems, Problem{name, fmt.Errorf("server %q: %s", name, p)})
		}
	}
}

// appendedTools returns the tools that joined the catalog during the
// conversation. The paging tool keeps the place at which it first appeared.
func (s *Session) appendedTools(v *view, old *Catalog) []*entry {
	var found []*entry
	if v.deferred {
		for _, id := range s.history.Found() {
			if e := v.byTool[toolKey{id.Server, id.Tool}]; e != nil && e.tool.Deferred && !slices.Contains(found, e) {
				found = append(found, e)
			}
		}
		if room := v.maxTools - len(s.opts.Tools) - 2; v.maxTools > 0 && len(found) > room {
			found = found[len(found)-max(room, 0):]
		}
	}
	s.mu.Lock()
	paging := s.pages.serial > 0
	s.mu.Unlock()
	page := v.byName[PageToolName]
	if !paging || page == nil {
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

// catalogMayHaveChanged makes the Session and its subagents look again.
func (s *Session) catalogMayHaveChanged() {
	s.root.generation.Add(1)
	s.mu.Lock()
	children := slices.Collect(maps.Keys(s.children))
	if !s.closed.Load() {
		s.events.push(Event{Kind: EventCatalogChanged}, 0)
	}
	s.mu.Unlock()
	for _, child := range children {
		child.catalogMayHaveChanged()
	}
}

// unannouncedVersion returns the catalog's version if the sink has not heard of
// it. A first catalog that is empty is no news.
func (s *Session) unannouncedVersion() (uint64, bool) {
	if s.closed.Load() {
		return 0, false
	}
	c := s.snapshot()
	if c.version == s.announcedVersion {
		return 0, false
	}
	s.announcedVersion = c.version
	return c.version, c.version > 1 || len(c.view.callable) > 0
}
