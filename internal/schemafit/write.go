package schemafit

import (
	"cmp"
	"slices"
	"strings"
)

// finish writes a schema below the root, with its hints in its description.
func (r *rewriter) finish(s schema) *node {
	n, hints := r.write(s, false)
	n.addDescription(strings.Join(hints, "; "))
	return n
}

// annotate adds hints to a schema that is already written.
func (r *rewriter) annotate(n *node, hints []string) {
	r.reportHints(hints)
	n.addDescription(strings.Join(hints, "; "))
}

func (r *rewriter) reportHints(hints []string) {
	for _, hint := range hints {
		keyword, _, _ := strings.Cut(hint, ": ")
		r.report(quote(keyword) + " moved to the description")
	}
}

// addDescription appends a remark in brackets.
func (n *node) addDescription(remark string) {
	if remark == "" {
		return
	}
	if n.json.get("$ref") != nil && len(n.json.keys) == 1 {
		n.json = newObject().set("anyOf", newArray(n.json))
	}
	n.json.set("description", newString(strings.TrimSpace(n.json.get("description").str()+" ("+remark+")")))
}

// write rewrites the keywords of one level, and returns those left as hints.
func (r *rewriter) write(s schema, root bool) (*node, []string) {
	types := typesOf(s.value)
	object, array := slices.Contains(types, kindObject), slices.Contains(types, kindArray)
	if object || array {
		r.levels++
		r.usage.levels = max(r.usage.levels, r.levels)
		defer func() { r.levels-- }()
	}
	if r.strict {
		r.pruneListed(&s)
	}
	if array && r.needsItems && s.get("items").isFalse() {
		closeTuple(&s)
	}
	r.substitute(&s, root)
	if object {
		r.prepareObject(&s, root)
	}
	if array && r.needsItems && (s.get("items") == nil || s.get("items").isFalse() && !r.typed) {
		s.set("items", newObject())
	}
	n := &r.space.nodes.take(1)[0]
	n.json = r.space.object(len(s.keys) + 1)
	for keyword, member := range s.members {
		switch {
		case keyword == "$ref":
			if target := r.followable(member.str()); target != nil {
				r.refer(n, member.str(), target)
			} else {
				r.unresolved(member.str())
			}
		case r.typed && !slices.ContainsFunc(types, func(t string) bool { return appliesTo(keyword, t) }) &&
			keywordTypes[keyword] != "" && keyword != "format":
			// It is about a type that the value cannot have.
		case r.accepts(keyword, member, types, root):
			r.writeKeyword(n, s.value, keyword, member)
		case keyword == "enum" && r.strict && member.size() > maxHint:
			r.refuse("its enum can be neither given nor described whole")
		case keyword == "additionalProperties" && member.isFalse():
			r.report(`"additionalProperties" is left out`)
		case !saysNothing(keyword, member):
			r.describe(&s, keyword, member)
		}
	}
	if object && r.allRequired {
		n.json.set("required", r.space.strings(n.json.get("properties").keys))
	}
	if !root {
		r.respellNullable(n, s)
	}
	if r.oneTypeEnums {
		splitListed(n)
	}
	r.reportHints(s.hints)
	return n, s.hints
}

// respellNullable gives a written schema the null that OpenAPI's nullable meant.
func (r *rewriter) respellNullable(n *node, s schema) {
	if !r.keywords.allows("nullable") && s.get("nullable").isTrue() && (n.json.get("type") != nil || n.json.get("anyOf") != nil) &&
		(listed(n.json) == nil || r.enumKinds.allows(kindNull)) {
		r.addNull(n)
	}
}

// closeTuple says by a count what "items": false says.
func closeTuple(s *schema) {
	length := len(s.get("prefixItems").list())
	if most := s.get("maxItems"); most == nil || most.float() > float64(length) {
		s.set("maxItems", newCount(int64(length)))
	}
}

// saysNothing reports whether a model would be no wiser for hearing of a keyword.
func saysNothing(keyword string, v *value) bool {
	switch keyword {
	case "title", "nullable", "discriminator", "propertyOrdering":
		return true
	case "default":
		return v.is(kindNull)
	case "additionalProperties":
		return v.isTrue() || v.is(kindObject) && len(v.keys) == 0
	}
	return strings.HasPrefix(keyword, "x-") || shapes[keyword] == aBoolean && v.isFalse()
}

func (r *rewriter) accepts(keyword string, v *value, types []string, root bool) bool {
	if !r.keywords.allows(keyword) || root && !r.rootKeywords.allows(keyword) {
		return false
	}
	switch keyword {
	case "format":
		return r.formats == nil || r.formats[v.text] && slices.Contains(types, cmp.Or(numberFormats[v.text], kindString))
	case "pattern":
		return !r.typed && !r.portablePatterns || portablePattern(v.text, r.typed)
	case "patternProperties":
		return r.takesPatterns(v)
	case "minItems":
		return !r.smallMinItems || v.float() <= 1
	case "multipleOf":
		return v.float() > 0
	case "const":
		return r.takesValue(v)
	case "enum":
		return !slices.ContainsFunc(v.elems, func(elem *value) bool { return !r.takesValue(elem) })
	}
	return true
}

// numberFormats gives the type of each format that is not a string's.
var numberFormats = map[string]string{"int32": kindInteger, "int64": kindInteger, "float": kindNumber, "double": kindNumber}

func (r *rewriter) takesPatterns(patternProperties *value) bool {
	return r.keywords.allows("patternProperties") && (!r.portablePatterns ||
		!slices.ContainsFunc(patternProperties.keys, func(pattern string) bool { return !portablePattern(pattern, false) }))
}

// substitute puts the nearest accepted keyword in place of a refused one.
func (r *rewriter) substitute(s *schema, root bool) {
	if r.keywords != nil || root && r.rootKeywords != nil {
		r.adoptConditional(s)
	}
	if patterned, extra := s.get("patternProperties").list(), s.get("additionalProperties"); patterned != nil && extra != nil && !r.takesPatterns(s.get("patternProperties")) {
		if !extra.isFalse() {
			patterned = append(slices.Clip(patterned), extra)
		}
		s.set("additionalProperties", combine("anyOf", patterned))
	}
	if r.keywords == nil {
		return
	}
	if only := s.get("const"); only != nil && !r.keywords["const"] {
		s.value = s.without("const").set("enum", newArray(only))
	}
	if branches := s.get("oneOf"); branches != nil && s.get("anyOf") == nil {
		s.value = s.without("oneOf").set("anyOf", branches)
		s.hints = append(s.hints, exactlyOne)
	}
	for _, pair := range [][2]string{{"exclusiveMinimum", "minimum"}, {"exclusiveMaximum", "maximum"}} {
		if bound := s.get(pair[0]); bound != nil && !r.keywords[pair[0]] && r.keywords[pair[1]] && s.get(pair[1]) == nil {
			s.set(pair[1], bound)
		}
	}
	if tuple := s.get("prefixItems").list(); tuple != nil && !r.keywords["prefixItems"] {
		rest, most := s.get("items"), s.get("maxItems")
		switch {
		case rest.isFalse(), most != nil && most.float() <= float64(len(tuple)):
			s.set("items", combine("anyOf", distinctNeighbours(tuple)))
		case rest != nil:
			s.set("items", combine("anyOf", distinctNeighbours(append(slices.Clip(tuple), rest))))
		}
	}
}

func distinctNeighbours(values []*value) []*value {
	return slices.CompactFunc(slices.Clone(values), equal)
}

// prepareObject closes an object if need be, and declares what it requires where
// the provider needs that or the model would meet a new name unexplained.
func (r *rewriter) prepareObject(s *schema, root bool) {
	extra := s.get("additionalProperties")
	undeclared := newObject()
	for _, name := range s.get("required").list() {
		if !declares(s.value, name.text) && (r.typed || r.keyPunctuation != "" && !r.validKey(name.text)) {
			undeclared.set(name.text, trueValue)
		}
	}
	s.adopt(undeclared)
	if !r.strict {
		return
	}
	unevaluated := s.get("unevaluatedProperties")
	if extra != nil && !extra.isFalse() || unevaluated != nil && !unevaluated.isFalse() || s.get("patternProperties") != nil ||
		extra == nil && !root && len(s.get("properties").list()) == 0 {
		r.refuse("it takes properties of any name")
	}
	if s.get("properties") == nil {
		s.set("properties", newObject())
	}
	s.set("additionalProperties", falseValue)
}

func (r *rewriter) writeKeyword(n *node, s *value, keyword string, member *value) {
	switch shape := shapes[keyword]; {
	case keyword == "properties":
		member = r.writeProperties(n, member, s.get("required"))
	case keyword == "required":
		member = r.writeNames(n, member)
	case keyword == "dependentRequired":
		written := newObject()
		for name, others := range member.members {
			written.set(r.key(name), r.writeNames(n, distinctStrings(others.list())))
		}
		member = written
	case keyword == "enum" || keyword == "const":
		r.countValues(listed(newObject().set(keyword, member)))
	case shape == oneSchema && (!member.is(kindBoolean) || keyword == "items" && (r.typed || member.isTrue())):
		member = r.writeChild(n, keyword, member)
	case shape == schemaList:
		member = r.writeList(n, keyword, member)
	case shape == schemaMap:
		written := newObject()
		for name, child := range member.members {
			if keyword == "dependentSchemas" {
				name = r.key(name)
			}
			written.set(name, r.writeChild(n, keyword, child))
		}
		member = written
	}
	n.json.set(keyword, member)
}

func (r *rewriter) writeChild(n *node, keyword string, source *value) *value {
	child := r.convert(source)
	switch keyword {
	case "items", "unevaluatedItems":
		n.items = append(n.items, child)
	case "additionalProperties", "patternProperties", "unevaluatedProperties":
		n.others = append(n.others, child)
	case "contains":
		n.maybe = append(n.maybe, &node{json: newObject(), items: []*node{child}})
	case "if", "then", "else", "dependentSchemas":
		n.maybe = append(n.maybe, child)
	}
	return child.json
}

func (r *rewriter) writeList(n *node, keyword string, sources *value) *value {
	children := make([]*node, len(sources.elems))
	for i, source := range sources.elems {
		children[i] = r.convert(source)
	}
	switch keyword {
	case "prefixItems":
		n.tuple = children
	case "allOf":
		n.all = append(n.all, children...)
	default:
		n.unions = append(n.unions, children)
	}
	return jsonOf(children)
}

func jsonOf(nodes []*node) *value {
	list := newArray()
	for _, n := range nodes {
		list.elems = append(list.elems, n.json)
	}
	return list
}

func (r *rewriter) countValues(values []*value) {
	characters := 0
	for _, v := range values {
		characters += max(len(v.text), v.size()-len(`""`))
	}
	r.usage.enumValues += len(values)
	r.usage.characters += characters
	if len(values) > 250 {
		r.usage.longEnum = max(r.usage.longEnum, characters)
	}
}
