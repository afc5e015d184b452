package config

import (
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// mergesInto reports whether d only changes keys of an earlier declaration in
// another file of the same host.
func (d *declaration) mergesInto(earlier *declaration) bool {
	return dialects[d.src.dialect].merges && d.src != earlier.src && d.Value.Is(configdoc.Object) && earlier.Value.Is(configdoc.Object)
}

// mergeEntry returns earlier as d changes it. If d has the other transport, only
// earlier's restrictions are kept.
func (l *loader) mergeEntry(earlier, d *declaration) *declaration {
	merged, base := *d, earlier.Value
	switches := func(from, to *configdoc.Value) bool { return from.Has("command") && to.Has("url") }
	switch {
	case switches(base, d.Value) || switches(d.Value, base):
		l.reportf(ProblemConflict, d.src, d.Line, d.Key, "replaces the entry in %s, but for its restrictions", earlier.place())
		policy := (&entry{src: d.src}).policyFields()
		base = &configdoc.Value{Kind: configdoc.Object, Members: slices.DeleteFunc(slices.Clone(base.Members), func(m configdoc.Member) bool {
			return !slices.ContainsFunc(policy, func(f field) bool { return f.has(m.Key) })
		})}
	case len(d.Value.Members) == 1 && (d.Value.Has("enabled") || d.Value.Has("disabled")):
		merged = *earlier // A mere switch leaves the server where it was declared.
	default:
		l.reportf(ProblemConflict, d.src, d.Line, d.Key, "is merged into the entry in %s", earlier.place())
	}
	merged.Value = l.merge(base, d.Value, earlier.src, d.src)
	return &merged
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
		if i, ok := at[m.Key]; ok && laterSrc.dialect == Crush && m.Value.Is(configdoc.List) && merged.Members[i].Value.Is(configdoc.List) {
			// Crush joins every list to the earlier one.
			m.Value = &configdoc.Value{Kind: configdoc.List, Line: m.Value.Line, Items: slices.Concat(merged.Members[i].Value.Items, m.Value.Items)}
		}
		l.origins[m.Value], replaced[m.Key] = laterSrc, true
		added = append(added, m)
	}
	merged.Members = append(slices.DeleteFunc(merged.Members, func(m configdoc.Member) bool { return replaced[m.Key] }), added...)
	return merged
}
