package config

import (
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// mergesInto reports whether d only changes keys of an earlier declaration, as
// opencode's files do to each other. One with the other transport starts afresh.
func (d *declaration) mergesInto(earlier *declaration) bool {
	if d.src == earlier.src || d.src.dialect != OpenCode || earlier.src.dialect != OpenCode ||
		!d.Value.Is(configdoc.Object) || !earlier.Value.Is(configdoc.Object) {
		return false
	}
	switches := func(from, to *configdoc.Value) bool { return from.Has("command") && to.Has("url") }
	return !switches(earlier.Value, d.Value) && !switches(d.Value, earlier.Value)
}

// merge returns an object with the keys of both, where later's win and objects
// are merged in turn. It notes which file each value is from, since that decides
// where a problem points and what a relative path means.
func (l *loader) merge(earlier, later *configdoc.Value, earlierSrc, laterSrc *source) *configdoc.Value {
	merged := configdoc.NewObject()
	at := map[string]int{}
	for _, m := range earlier.Members {
		if l.origins[m.Value] == nil {
			l.origins[m.Value] = earlierSrc
		}
		at[m.Key] = len(merged.Members)
		merged.Members = append(merged.Members, m)
	}
	replaced := map[string]bool{}
	var added []configdoc.Member
	for _, m := range later.Members {
		if m.Value.Is(configdoc.Null) {
			continue
		}
		if i, ok := at[m.Key]; ok && m.Value.Is(configdoc.Object) && merged.Members[i].Value.Is(configdoc.Object) {
			old := merged.Members[i].Value
			m.Value = l.merge(old, m.Value, l.origins[old], laterSrc)
		}
		l.origins[m.Value], replaced[m.Key] = laterSrc, true
		added = append(added, m)
	}
	merged.Members = append(slices.DeleteFunc(merged.Members, func(m configdoc.Member) bool { return replaced[m.Key] }), added...)
	return merged
}
