package schemafit

import "slices"

// convertOpenAPI rewrites a schema of known types so that it has just one.
func (r *rewriter) convertOpenAPI(s schema, types []string) *node {
	isNull := func(v *value) bool { return v.is(kindNull) }
	values := listed(s.value)
	if slices.Contains(types, kindNull) && (values == nil || slices.ContainsFunc(values, isNull)) {
		s.set("nullable", trueValue)
	}
	types = slices.DeleteFunc(types, func(t string) bool { return t == kindNull })
	if values != nil {
		s.value = s.without("const")
		values = slices.DeleteFunc(slices.Clone(values), func(v *value) bool { return isNull(v) || !hasType(v, types) })
		if len(values) > 0 {
			s.set("enum", newArray(values...))
		} else {
			r.drop(&s, "enum")
		}
	}
	switch {
	case len(types) == 0:
		types = []string{kindString}
		s.hints = append(s.hints, "must be null")
	case len(values) == 0:
	case !slices.ContainsFunc(values, needsSpelling):
		types = []string{kindString}
	case r.unions == 0 && !slices.Equal(types, []string{kindBoolean}):
		// In a union the spelled value could be mistaken for another branch's string.
		return r.spellEnum(s, values)
	default:
		r.drop(&s, "enum")
	}
	if len(types) == 1 {
		setTypes(s.value, types)
		return r.finish(s)
	}
	r.unions++
	defer func() { r.unions-- }()
	branches := make([]*node, len(types))
	for i, kind := range types {
		own := s.filter(func(keyword string) bool { return keywordTypes[keyword] != "" && appliesTo(keyword, kind) })
		branches[i] = r.finish(schema{value: own.set("type", newString(kind))})
	}
	s.value = s.filter(func(keyword string) bool { return keyword != "type" && keywordTypes[keyword] == "" })
	return r.alternatives(s, branches)
}

// needsSpelling reports whether v is anything but a string with some text.
func needsSpelling(v *value) bool { return v.text == "" }

// spellEnum offers each listed value as a string.
func (r *rewriter) spellEnum(s schema, values []*value) *node {
	names, meanings := namer{}, map[string]*value{}
	for _, v := range values {
		if !needsSpelling(v) {
			names[v.text] = 1
		}
	}
	spelled, byDefault := newArray(), s.get("default")
	s.value = s.filter(func(keyword string) bool {
		return keyword != "default" && keyword != "example" && keywordTypes[keyword] == ""
	})
	for _, v := range values {
		shown := v
		if needsSpelling(v) {
			shown = newString(names.claim(string(v.compact())))
			meanings[shown.text] = v
		}
		if equal(v, byDefault) {
			s.set("default", shown)
		}
		spelled.elems = append(spelled.elems, shown)
	}
	s.set("type", newString(kindString)).set("enum", spelled)
	r.changesArguments = true
	r.report("the enum's values are offered as strings")
	n := r.finish(s)
	n.meanings = meanings
	return n
}
