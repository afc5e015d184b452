package schemafit

// describe moves a constraint into the hints of s. A model never sees the
// server's definitions, so each reference in it gives way to its target.
func (r *rewriter) describe(s *schema, keyword string, v *value) {
	if shape := shapes[keyword]; oneSchema <= shape && shape <= schemaMap {
		q := quoter{rewriter: r, left: maxHint / 2}
		v = q.inline(v)
	}
	s.describe(keyword, v)
}

// drop describes a keyword and removes it.
func (r *rewriter) drop(s *schema, keyword string) {
	if v := s.get(keyword); v != nil {
		r.describe(s, keyword, v)
		s.value = s.without(keyword)
	}
}

type quoter struct {
	*rewriter
	left int             // the values that a hint may still have room for
	open map[*value]bool // the targets being inlined
}

func (q *quoter) inline(v *value) *value {
	if q.left--; len(v.elems) == 0 {
		return v
	}
	out := &value{kind: v.kind}
	if ref := v.get("$ref"); ref.is(kindString) {
		out = q.target(ref.text)
	}
	for i := 0; i < len(v.elems) && q.left > 0; i++ {
		if v.is(kindArray) {
			out.elems = append(out.elems, q.inline(v.elems[i]))
		} else if key := v.keys[i]; key != "$defs" && (key != "$ref" || !v.elems[i].is(kindString)) {
			out.set(key, q.inline(v.elems[i]))
		}
	}
	return out
}

// target returns a new object with what a reference names, which is empty if the
// reference dangles, is recursive or cannot be afforded.
func (q *quoter) target(ref string) *value {
	if q.budget < 0 {
		return newObject()
	}
	target := q.resolve(ref)
	if q.budget -= len(ref); !target.is(kindObject) || len(target.keys) == 0 || q.open[target] {
		return newObject()
	}
	if q.open == nil {
		q.open = map[*value]bool{}
	}
	q.open[target] = true
	defer delete(q.open, target)
	q.budget -= min(target.size(), maxHint)
	return q.inline(target)
}
