package schemafit

import "slices"

// flatten returns a schema with its $ref and allOf merged into it. The
// references stay marked as being expanded until [rewriter.leave].
func (r *rewriter) flatten(s schema) schema {
	if s.get("$ref") == nil && s.get("allOf") == nil {
		return s
	}
	m := merger{rewriter: r, seen: map[*value]bool{}, properties: newGroups(), merged: schema{value: newObject()}}
	m.add(s, 0)
	if m.merged.get("properties") != nil {
		m.merged.set("properties", m.properties.combine("allOf"))
	}
	if m.merged.get("required") != nil {
		m.merged.set("required", distinctStrings(m.required))
	}
	if len(m.items) > 0 {
		m.merged.set("items", combine("allOf", m.items))
	}
	r.adoptFrom(&m.merged, m.described)
	return m.merged
}

// merger builds the schema that means all of several. Where two disagree the
// first is kept, and the second is described.
type merger struct {
	*rewriter
	merged          schema
	seen            map[*value]bool
	properties      groups
	required, items []*value
	described       []*value // subschemas that were put in words, and may declare properties
}

func (m *merger) add(s schema, depth int) {
	m.merged.hints = append(m.merged.hints, s.hints...)
	// The parts of a condition go together, and one schema has room for one.
	if hasCondition(s.value) && hasCondition(m.merged.value) {
		m.describe(&m.merged, "allOf", newArray(s.filter(isCondition)))
		m.described = append(m.described, s.get("then"), s.get("else"))
		s.value = s.filter(func(keyword string) bool { return !isCondition(keyword) })
	}
	var parts []*value
	for keyword, member := range s.members {
		switch keyword {
		case "$ref":
			if !m.seen[m.resolve(member.text)] {
				if target := m.expand(member.text); target != nil {
					m.seen[target] = true
					parts = append(parts, target)
				}
			}
		case "allOf":
			parts = append(parts, member.elems...)
		default:
			m.addKeyword(keyword, member)
		}
	}
	if depth == maxDepth {
		m.loosen("it is nested too deeply")
		return
	}
	for _, part := range parts {
		m.add(m.tidy(part), depth+1)
	}
}

func hasCondition(s *value) bool {
	return s.get("if") != nil || s.get("then") != nil || s.get("else") != nil
}

func isCondition(keyword string) bool {
	return keyword == "if" || keyword == "then" || keyword == "else"
}

func (m *merger) addKeyword(keyword string, member *value) {
	earlier := m.merged.get(keyword)
	if keyword == "enum" && earlier != nil {
		if common := commonValues(earlier, member); common != nil {
			m.merged.set(keyword, common)
			return
		}
	}
	switch {
	case keyword == "properties":
		m.properties.add(member)
	case keyword == "required":
		m.required = append(m.required, member.elems...)
	case keyword == "items":
		m.items = append(m.items, member)
	case earlier == nil:
	case keyword == "type":
		common := commonTypes(typesOf(m.merged.value), typesOf(newObject().set("type", member)))
		if setTypes(m.merged.value, common); len(common) == 0 {
			m.merged.set("not", newObject())
		}
		return
	default:
		if !isAnnotation(keyword) && !plainlySame(earlier, member) {
			m.describe(&m.merged, keyword, member)
			if keyword == "anyOf" || keyword == "oneOf" || keyword == "dependentSchemas" {
				m.described = append(m.described, member.elems...)
			}
		}
		return
	}
	m.merged.set(keyword, member)
}

func commonTypes(a, b []string) []string {
	covers := func(types []string, t string) bool {
		return slices.Contains(types, t) || t == kindInteger && slices.Contains(types, kindNumber)
	}
	var common []string
	for _, t := range slices.Concat(a, b) {
		if covers(a, t) && covers(b, t) && !slices.Contains(common, t) {
			common = append(common, t)
		}
	}
	return common
}

// plainlySame is [equal] for a caller that may ask often, and can do with a false
// for large values.
func plainlySame(a, b *value) bool { return a == b || a.size() <= maxHint && equal(a, b) }

// groups collects the schemas that several objects give to each property.
type groups struct{ *value }

func newGroups() groups { return groups{newObject()} }

func (g groups) add(properties *value) {
	for name, property := range properties.members {
		if group := g.get(name); group == nil {
			g.set(name, newArray(property))
		} else if !plainlySame(group.elems[0], property) {
			group.elems = append(group.elems, property)
		}
	}
}

func (g groups) combine(keyword string) *value {
	properties := newObject()
	for name, group := range g.members {
		properties.set(name, combine(keyword, group.elems))
	}
	return properties
}

// combine joins schemas under allOf or anyOf.
func combine(keyword string, schemas []*value) *value {
	if len(schemas) == 1 {
		return schemas[0]
	}
	return newObject().set(keyword, newArray(schemas...))
}

// adopt declares, as optional, those of the properties that s lacks.
func (s *schema) adopt(properties *value) {
	if !properties.is(kindObject) || len(properties.keys) == 0 {
		return
	}
	all := s.get("properties").clone()
	for name, property := range properties.members {
		if all.get(name) == nil {
			all.set(name, property)
		}
	}
	s.set("properties", all)
}

// adoptConditional declares the properties that only a condition brings in, so
// that they can still be given once the condition has been put in words.
func (r *rewriter) adoptConditional(s *schema) {
	if s.get("then") != nil || s.get("else") != nil || s.get("dependentSchemas") != nil {
		r.adoptFrom(s, append([]*value{s.get("then"), s.get("else")}, s.get("dependentSchemas").list()...))
	}
}

// adoptFrom declares the properties of parts, any of which may be nil.
func (r *rewriter) adoptFrom(s *schema, parts []*value) {
	if len(parts) == 0 || r.depth >= maxDepth {
		return
	}
	r.depth++
	defer func() { r.depth-- }()
	found := newGroups()
	for _, part := range parts {
		if part != nil {
			mark := len(r.entered)
			found.add(r.flatten(r.tidy(part)).get("properties"))
			r.leave(mark)
		}
	}
	for name, group := range found.members {
		if declares(s.value, name) && slices.ContainsFunc(group.elems, hasParts) {
			r.refuse("a condition adds to the property " + quote(name))
		}
	}
	s.adopt(found.combine("anyOf"))
}

// hasParts reports whether a schema may say what is inside an object or an array.
func hasParts(s *value) bool {
	return slices.ContainsFunc(s.keys, func(keyword string) bool {
		return substance[keyword] && keyword != "type" && keyword != "enum" && keyword != "const"
	})
}
