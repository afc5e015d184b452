package mcpruntime

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/mcpmoor/mcpmoor/toolnames"
)

// buildView makes the view of some servers' lists for this Session's options.
func (s *Session) buildView(lists []listed, seed maphash.Seed) *view {
	v := &view{}
	var shown []*entry
	taken := map[string]bool{SearchToolName: true, PageToolName: true}
	for _, t := range s.opts.Tools {
		taken[t.Name] = true
		if e := hostEntry(t.Name, t.Description, t.InputSchema, t.ReadOnly); s.narrowing.allowsTool(&e.tool) {
			shown = append(shown, e)
		}
	}
	hostTools := len(shown)

	// A subagent filters after naming, so that its names are its parent's.
	for _, e := range s.namedEntries(lists) {
		switch t := &e.tool; {
		case !s.narrowing.allowsServer(t.Server) || !s.narrowing.allowsTool(t):
		case taken[t.Name]:
			v.leaveOut(e, fmt.Errorf("a host tool is already named %s", t.Name))
		case e.hidden:
			v.hidden = append(v.hidden, e)
		default:
			shown = append(shown, e)
		}
	}

	if s.opts.Dialect != nil {
		v.maxTools = s.opts.Dialect.Info().MaxTools
	}
	own := []*entry{pageEntry()}
	if v.deferred = s.opts.Deferral.applies(shown[hostTools:], v.maxTools, hostTools+len(own)); v.deferred {
		for _, e := range shown[hostTools:] {
			e.tool.Deferred = true
		}
		own = append(own, searchEntry(shown[hostTools:]))
	}
	v.indexEntries(s.adapt(v, append(shown, own...)), seed)
	return v
}

func (s *Session) namedEntries(lists []listed) []*entry {
	total := 0
	for _, l := range lists {
		total += len(l.list.tools)
	}
	store := make([]entry, total)
	entries, ids := make([]*entry, 0, total), make([]toolnames.ID, 0, total)
	for i := range lists {
		for _, def := range lists[i].list.tools {
			if e := &store[len(entries)]; e.describe(&lists[i], def, s.opts) {
				entries, ids = append(entries, e), append(ids, e.id())
			}
		}
	}
	for i, name := range s.opts.Names.Names(ids) {
		t := &entries[i].tool
		t.Name, t.Namespace, t.LocalName = name.String(), name.Namespace, name.Name
	}
	for _, l := range lists {
		if blocked := l.server.BlockTools; len(blocked) > 0 {
			entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.tool.Server == l.server.Name && e.tool.namedIn(blocked) })
		}
	}
	return entries
}

// applies reports whether servers' tools are too many to show. Others is how
// many more tools a request may hold.
func (d Deferral) applies(entries []*entry, providerMax, others int) bool {
	bytes := 0
	for _, e := range entries {
		bytes += len(e.tool.Description) + len(e.schema)
	}
	limit := cmp.Or(d.MaxTools, 100)
	return limit > 0 && len(entries) > limit || d.MaxBytes > 0 && bytes > d.MaxBytes ||
		providerMax > 0 && len(entries) > 0 && len(entries)+others > providerMax
}

// adapt applies the dialect, and returns the entries that it can offer.
func (s *Session) adapt(v *view, entries []*entry) []*entry {
	if s.opts.Dialect == nil {
		return entries
	}
	tools := make([]Tool, len(entries))
	for i, e := range entries {
		tools[i] = e.tool
	}
	var adapted []Adaptation
	err := callHost(s.m.logger, "the Dialect", func() error {
		if adapted = s.opts.Dialect.Adapt(tools); len(adapted) != len(tools) {
			return errors.New("the Dialect did not return one Adaptation for each tool")
		}
		return nil
	})
	if err != nil {
		v.problems = append(v.problems, Problem{Err: fmt.Errorf("no tool can be offered to the model: %w", err)})
		return nil
	}
	offered := entries[:0]
	for i, e := range entries {
		a := &adapted[i]
		if a.Err != nil {
			v.leaveOut(e, a.Err)
			continue
		}
		e.tool.Description, e.tool.InputSchema, e.tool.Strict, e.tool.Notes = a.Description, a.InputSchema, a.Strict, a.Notes
		e.restore = a.Restore
		offered = append(offered, e)
	}
	return offered
}

func (v *view) leaveOut(e *entry, why error) {
	t := &e.tool
	err := fmt.Errorf("tool %q was left out: %w", t.Tool, why)
	if t.Server != "" {
		err = fmt.Errorf("server %q: %w", t.Server, err)
	}
	v.problems = append(v.problems, Problem{Server: t.Server, Err: err})
}

func (v *view) indexEntries(offered []*entry, seed maphash.Seed) {
	v.byName, v.byTool = make(map[string]*entry, len(offered)), make(map[toolKey]*entry, len(offered)+len(v.hidden))
	var sum, described uint64
	var lastDescription string
	for _, e := range offered {
		t := &e.tool
		v.byName[t.Name], v.byTool[toolKey{t.Server, t.Tool}] = e, e
		if t.NamespaceDescription != lastDescription {
			lastDescription = t.NamespaceDescription
			described = maphash.String(seed, lastDescription)
		}
		sum = maphash.Comparable(seed, struct {
			sum, name, description, schema, namespace uint64
			strict, deferred                          bool
		}{sum, maphash.String(seed, t.Name), maphash.String(seed, t.Description), maphash.Bytes(seed, t.InputSchema), described, t.Strict, t.Deferred})
	}
	for _, e := range v.hidden {
		v.byTool[toolKey{e.tool.Server, e.tool.Tool}] = e
	}
	v.fingerprint = sum
	v.callable = slices.DeleteFunc(offered, (*entry).builtIn)
}

func (e *entry) builtIn() bool {
	return e.tool.Server == "" && (e.tool.Name == SearchToolName || e.tool.Name == PageToolName)
}
