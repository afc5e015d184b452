package mcpruntime

import (
	"slices"

	"github.com/mcpmoor/mcpmoor/toolnames"
)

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
