package schemafit

import "slices"

func (r *rewriter) writeProperties(n *node, sources, required *value) *value {
	needed := make(set, len(required.list()))
	for _, name := range required.list() {
		needed[name.text] = true
	}
	written := r.space.object(len(sources.keys))
	n.properties = make(map[string]property, len(sources.keys))
	for name, source := range sources.members {
		shown := r.keyIn(n, name)
		r.path = append(r.path, name)
		if r.refusesText(name) {
			r.refuse("its name has a quotation mark or a newline")
		}
		optional := 0
		if !needed[name] {
			optional = 1
		}
		r.optionals += optional
		p := property{node: r.convert(source)}
		r.optionals -= optional
		if shown != name {
			p.addDescription("also called " + quote(name))
		}
		if !needed[name] && r.allRequired {
			if p.null = ambiguousNull; !r.takesNull(source, 0) {
				p.null = addedNull
				r.addNull(p.node)
			}
			r.changesArguments = true
		}
		r.path = r.path[:len(r.path)-1]

		r.usage.properties++
		r.usage.characters += len(shown)
		r.usage.Optional += optional
		r.usage.Unions += min(1, p.unionCount())
		n.properties[shown] = p
		written.set(shown, p.json)
	}
	return written
}

// unionCount is positive if a schema, or that of its items, offers a choice.
func (n *node) unionCount() int {
	count := len(n.unions) + len(n.json.get("type").list())
	for _, item := range n.items {
		count += item.unionCount()
	}
	return count
}

// writeNames rewrites a list of property names.
func (r *rewriter) writeNames(n *node, names *value) *value {
	if r.keyPunctuation == "" {
		return names
	}
	written := newArray()
	for _, name := range names.elems {
		written.elems = append(written.elems, newString(r.keyIn(n, name.text)))
	}
	return written
}

// keyIn is [rewriter.key], and records the way back in n.
func (r *rewriter) keyIn(n *node, name string) string {
	shown := r.key(name)
	if shown != name {
		if n.originals == nil {
			n.originals = map[string]string{}
		}
		n.originals[shown] = name
	}
	return shown
}

// takesNull reports whether null is valid for a schema as the server gave it.
func (r *rewriter) takesNull(source *value, depth int) bool {
	if depth == maxDepth || r.spent() {
		r.refuse("it is too large")
		return false
	}
	if t := source.get("type").str(); t != kindNull && typeNames[t] == t && t != "" {
		return false
	}
	s := r.tidy(source).value
	takes := func(v *value) bool { return r.takesNull(v, depth+1) }
	refuses := func(v *value) bool { return !takes(v) }
	types, values := typesOf(s), listed(s)
	if len(types) > 0 && !slices.Contains(types, kindNull) ||
		values != nil && !slices.ContainsFunc(values, func(v *value) bool { return v.is(kindNull) }) ||
		slices.ContainsFunc(s.get("allOf").list(), refuses) || s.get("not") != nil && takes(s.get("not")) {
		return false
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if branches := s.get(keyword).list(); branches != nil && !slices.ContainsFunc(branches, takes) {
			return false
		}
	}
	if ref := s.get("$ref"); ref != nil {
		return takes(r.resolve(ref.str()))
	}
	// The written schema has the type that keywords such as properties imply.
	return len(types) > 0 || values != nil || len(inferTypes(s)) == 0
}

// addNull lets a written schema take null too.
func (r *rewriter) addNull(n *node) {
	types := typesOf(n.json)
	if len(types) == 0 {
		null := &node{json: newObject().set("type", newString(kindNull))}
		if len(n.unions) == 0 {
			inner := *n
			*n = node{json: newObject(), unions: [][]*node{{&inner}}}
		}
		if !slices.ContainsFunc(n.unions[0], func(branch *node) bool { return branch.json.get("type").str() == kindNull }) {
			n.unions[0] = append(n.unions[0], null)
		}
		n.json.set("anyOf", jsonOf(n.unions[0]))
		return
	}
	if !slices.Contains(types, kindNull) {
		setTypes(n.json, append(types, kindNull))
	}
	if values := listed(n.json); values != nil && !slices.ContainsFunc(values, func(v *value) bool { return v.is(kindNull) }) {
		n.json = n.json.without("const").set("enum", newArray(append(slices.Clip(values), nullValue)...))
		r.usage.enumValues++
	}
}
