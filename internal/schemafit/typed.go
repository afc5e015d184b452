package schemafit

import (
	"bytes"
	"slices"
)

// This file is for providers at which each schema is one thing: a type with its
// constraints, or a choice of such.

// keywordTypes gives the type to which a keyword applies.
var keywordTypes = func() map[string]string {
	m := map[string]string{}
	for kind, keywords := range map[string]string{
		kindObject: "properties required additionalProperties patternProperties propertyNames minProperties maxProperties",
		kindArray:  "items prefixItems contains minItems maxItems uniqueItems",
		kindString: "pattern format minLength maxLength",
		kindNumber: "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
	} {
		for keyword := range setOf(keywords) {
			m[keyword] = kind
		}
	}
	return m
}()

func appliesTo(keyword, kind string) bool {
	own := keywordTypes[keyword]
	return own == "" || own == kind || own == kindNumber && kind == kindInteger
}

func (r *rewriter) convertTyped(s schema) *node {
	if impossible(s.value) {
		s.value = s.filter(isAnnotation).set("type", newString(kindString))
		s.hints = append(s.hints, "must not be given")
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		branches := s.get(keyword).list()
		if branches == nil {
			continue
		}
		if s.get("type") == nil && s.get("properties") == nil || slices.ContainsFunc(branches, hasSubstance) {
			return r.convertUnion(s, keyword)
		}
		r.drop(&s, keyword)
	}
	types := inferTypes(s.value)
	if len(types) == 0 {
		return r.anything(s)
	}
	if r.openAPI {
		return r.convertOpenAPI(s, types)
	}
	if s.get("type") == nil {
		setTypes(s.value, types)
	}
	return r.finish(s)
}

// hasSubstance reports whether a branch says what a value is, and does not only
// add a condition such as which properties are required.
func hasSubstance(branch *value) bool {
	return slices.ContainsFunc(branch.keys, func(keyword string) bool { return substance[keyword] })
}

var substance = setOf("type properties items prefixItems enum const $ref allOf anyOf oneOf")

// convertUnion rewrites a choice, moving what stands beside it into each branch.
func (r *rewriter) convertUnion(s schema, keyword string) *node {
	shared := s.filter(func(k string) bool { return k != keyword && !isAnnotation(k) })
	var branches []*value
	nullable := false
	for _, branch := range s.get(keyword).elems {
		tidy := r.tidy(branch).value
		types, outer := typesOf(tidy), typesOf(shared)
		switch {
		case impossible(tidy), len(types) > 0 && len(outer) > 0 && len(commonTypes(types, outer)) == 0:
		case r.openAPI && slices.Equal(types, []string{kindNull}):
			nullable = true
		case len(shared.keys) > 0:
			branches = append(branches, combine("allOf", []*value{branch, shared}))
		default:
			branches = append(branches, branch)
		}
	}
	s.value = s.filter(isAnnotation)
	if nullable {
		s.set("nullable", trueValue)
	}
	switch {
	case len(branches) == 0 && nullable:
		return r.convertTyped(schema{s.set("type", newString(kindNull)), s.hints})
	case len(branches) == 0:
		return r.convertTyped(schema{s.set("not", newObject()), s.hints})
	case len(branches) == 1:
		n := r.convert(s.set("allOf", newArray(branches...)))
		r.annotate(n, s.hints)
		return n
	case keyword == "oneOf":
		s.hints = append(s.hints, exactlyOne)
	}
	nodes := make([]*node, len(branches))
	r.unions++
	defer func() { r.unions-- }()
	for i, branch := range branches {
		if len(shared.keys) > 0 && r.spent() {
			r.loosen("its alternatives would make the schema too large")
			return r.anything(s)
		}
		nodes[i] = r.convert(branch)
	}
	return r.alternatives(s, nodes)
}

const exactlyOne = "oneOf: exactly one alternative must match"

// alternatives returns the choice of branches, with the annotations of s.
func (r *rewriter) alternatives(s schema, branches []*node) *node {
	n := r.finish(s)
	n.json.set("anyOf", jsonOf(branches))
	n.unions = append(n.unions, branches)
	r.respellNullable(n, s)
	return n
}

// anyOpenAPI is the nearest that the OpenAPI subset comes to any value.
var anyOpenAPI = parse([]byte(`[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"object"},` +
	`{"type":"array","items":{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"object"}],"nullable":true}}]`))

// anything returns an unconstrained schema with the annotations of s.
func (r *rewriter) anything(s schema) *node {
	r.refuse("it takes any value")
	if r.depth < maxDepth {
		for keyword, member := range s.members {
			if !isAnnotation(keyword) {
				r.describe(&s, keyword, member)
			}
		}
	}
	s.value = s.filter(isAnnotation)
	n := r.finish(s)
	if r.openAPI {
		r.budget -= anyOpenAPI.size()
		n.json.set("anyOf", anyOpenAPI).set("nullable", trueValue)
	}
	return n
}

// listed returns the values of a schema's const or enum.
func listed(s *value) []*value {
	if only := s.get("const"); only != nil {
		return []*value{only}
	}
	return s.get("enum").list()
}

// inferTypes returns the declared types, else those that the keywords imply.
func inferTypes(s *value) []string {
	if types := typesOf(s); len(types) > 0 {
		return types
	}
	var types []string
	add := func(kind string) {
		if kind != "" && !slices.Contains(types, kind) {
			types = append(types, kind)
		}
	}
	for _, v := range listed(s) {
		if v.is(kindNumber) && !bytes.ContainsAny(v.raw, ".eE") {
			add(kindInteger)
		} else {
			add(v.kind)
		}
	}
	if len(types) == 0 {
		for keyword := range s.members {
			add(keywordTypes[keyword])
		}
	}
	if slices.Contains(types, kindNumber) {
		return slices.DeleteFunc(types, func(t string) bool { return t == kindInteger })
	}
	return types
}
