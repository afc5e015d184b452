package schemafit

import (
	"slices"
	"strings"
)

// pruneListed leaves one list of values, each of which has the declared type.
// Strict modes refuse a value that its own schema does not allow.
func (r *rewriter) pruneListed(s *schema) {
	if only := s.get("const"); only != nil && only.among(s.get("enum").list()) {
		s.value = s.without("enum")
	} else if only != nil {
		r.drop(s, "enum")
	}
	values, types := listed(s.value), typesOf(s.value)
	misfit := func(v *value) bool { return !hasType(v, types) }
	if len(types) == 0 || !slices.ContainsFunc(values, misfit) {
		return
	}
	if values = slices.DeleteFunc(slices.Clone(values), misfit); len(values) > 0 {
		s.set("enum", newArray(values...))
	} else {
		r.drop(s, "const")
		r.drop(s, "enum")
	}
}

// takesValue reports whether an enum or a const may hold v.
func (r *rewriter) takesValue(v *value) bool {
	return r.enumKinds.allows(v.kind) && !r.refusesText(v.text)
}

func (r *rewriter) refusesText(text string) bool {
	return r.plainLiterals && strings.ContainsAny(text, "\"\n")
}

// splitListed turns a written list of values of several types into a choice with
// one type in each branch.
func splitListed(n *node) {
	values, types := slices.Clone(listed(n.json)), typesOf(n.json)
	if values == nil || len(types) < 2 {
		return
	}
	var branches []*node
	for _, kind := range types {
		own := newArray()
		values = slices.DeleteFunc(values, func(v *value) bool {
			if !hasType(v, []string{kind}) {
				return false
			}
			own.elems = append(own.elems, v)
			return true
		})
		if len(own.elems) == 0 {
			continue
		}
		branch := newObject().set("type", typeValues[kind])
		if kind != kindNull {
			branch.set("enum", own)
		}
		branches = append(branches, &node{json: branch})
	}
	*n = node{json: n.json.filter(isAnnotation)}
	if len(branches) > 1 {
		n.json.set("anyOf", jsonOf(branches))
		n.unions = [][]*node{branches}
		return
	}
	for keyword, member := range branches[0].json.members {
		n.json.set(keyword, member)
	}
}

// commonValues returns the values that are in both enums, if that is cheap to
// find and there are any.
func commonValues(a, b *value) *value {
	if a.size() > maxHint || b.size() > maxHint {
		return nil
	}
	common := slices.DeleteFunc(slices.Clone(a.elems), func(v *value) bool { return !v.among(b.elems) })
	if len(common) == 0 {
		return nil
	}
	return newArray(common...)
}
