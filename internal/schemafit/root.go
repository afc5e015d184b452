package schemafit

import (
	"fmt"
	"slices"
)

// root rewrites the document's top level, which must come out as a plain
// object. It returns the hints that belong in the tool's description.
func (r *rewriter) root() (*node, []string, error) {
	r.expanding[r.document] = 1
	s := r.flatten(r.tidy(r.document))
	if types := typesOf(s.value); len(types) > 0 && !slices.Contains(types, kindObject) {
		return nil, nil, fmt.Errorf("its input schema has the type %s, but arguments are always an object", s.get("type").compact())
	}
	if s.get("nullable") != nil {
		s.value = s.without("nullable")
	}
	s.set("type", typeValues[kindObject])
	if s.get("anyOf") != nil || s.get("oneOf") != nil {
		r.choice.shared = s.clone()
		r.flattenUnions(&s, 0)
	}
	if s.get("properties") == nil {
		s.set("properties", newObject())
	}
	for _, keyword := range []string{"enum", "const", "not"} {
		r.drop(&s, keyword)
	}
	n, hints := r.write(s, true)
	r.leave(0)
	r.writeDefinitions(n)
	return n, hints, nil
}

// flattenUnions turns a choice of objects into one object that has the
// properties of them all, and describes the choice.
func (r *rewriter) flattenUnions(s *schema, depth int) {
	for _, keyword := range []string{"anyOf", "oneOf"} {
		branches := s.get(keyword).list()
		if branches == nil {
			continue
		}
		s.value = s.without(keyword)
		offered, outlines := newGroups(), newArray()
		offers, demands := map[string]int{}, map[string]int{}
		var required []*value
		for _, branch := range branches {
			mark := len(r.entered)
			b := r.flatten(r.tidy(branch))
			if depth < maxDepth {
				r.flattenUnions(&b, depth+1)
			}
			r.adoptConditional(&b)
			r.leave(mark)
			if types := typesOf(b.value); len(types) > 0 && !slices.Contains(types, kindObject) || impossible(b.value) {
				continue
			}
			if depth == 0 {
				r.choice.branches = append(r.choice.branches, b.value)
			}
			offered.add(b.get("properties"))
			for name := range b.get("properties").members {
				offers[name]++
			}
			for _, name := range b.get("required").list() {
				demands[name.text]++
				required = append(required, name)
			}
			if extra := b.get("additionalProperties"); extra != nil && !extra.isFalse() && s.get("additionalProperties") == nil {
				s.set("additionalProperties", trueValue)
			}
			outlines.elems = append(outlines.elems, outline(b, s.value))
		}
		s.refine(offered, func(name string) bool { return offers[name] == len(outlines.elems) })
		s.adopt(offered.combine("anyOf"))
		required = slices.DeleteFunc(required, func(name *value) bool { return demands[name.text] < len(outlines.elems) })
		if len(required) > 0 {
			s.set("required", distinctStrings(slices.Concat(s.get("required").list(), required)))
		}
		if len(outlines.elems) > 0 {
			r.describe(s, keyword, outlines)
		}
	}
}

// refine shows what the branches say is inside a property that s declares too.
func (s *schema) refine(offered groups, inEveryBranch func(name string) bool) {
	if s.get("properties") == nil {
		return
	}
	properties := s.get("properties").clone()
	for name, group := range offered.members {
		if own := properties.get(name); own != nil && slices.ContainsFunc(group.elems, hasParts) {
			forms := group.elems
			if !inEveryBranch(name) {
				forms = append(slices.Clip(forms), newObject())
			}
			properties.set(name, combine("allOf", []*value{own, combine("anyOf", forms)}))
		}
	}
	s.set("properties", properties)
}

// outline is a branch without the detail that its properties show elsewhere.
func outline(b schema, outer *value) *value {
	short := b.filter(func(keyword string) bool { return keyword != "type" && keyword != "title" })
	if properties := b.get("properties"); properties != nil {
		brief := newObject()
		for name, property := range properties.members {
			if declares(outer, name) && !hasParts(property) {
				brief.set(name, property)
				continue
			}
			tag := newObject()
			for _, keyword := range []string{"const", "enum"} {
				if v := property.get(keyword); v != nil {
					tag.set(keyword, v)
				}
			}
			brief.set(name, tag)
		}
		short.set("properties", brief)
	}
	if len(b.hints) > 0 {
		short.set("and", newStrings(b.hints))
	}
	return short
}
