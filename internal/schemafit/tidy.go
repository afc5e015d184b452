package schemafit

import (
	"bytes"
	"slices"
	"strings"
)

// schema is one level of a schema in the vocabulary of 2020-12, with a value of
// the right shape for each keyword. Its subschemas are still as they were given.
type schema struct {
	*value
	// hints are the constraints that have to be put in words.
	hints []string
}

// maxHint is the most bytes of a constraint that a description quotes.
const maxHint = 1000

// describe quotes a constraint in the hints, as it is.
func (s *schema) describe(keyword string, v *value) {
	text := v.appendTo(nil, maxHint+1)
	if len(text) > maxHint {
		text = append(bytes.ToValidUTF8(text[:maxHint], nil), "…"...)
	}
	s.hints = append(s.hints, keyword+": "+string(text))
}

// shape is what a keyword holds.
type shape int

const (
	anyShape shape = iota
	oneSchema
	schemaList
	schemaMap
	aString
	aNumber
	aCount
	aBoolean
	aList
	anObject
)

var shapes = func() map[string]shape {
	m := map[string]shape{}
	for s, keywords := range map[shape]string{
		oneSchema: "items additionalProperties not if then else contains propertyNames " +
			"unevaluatedItems unevaluatedProperties contentSchema",
		schemaList: "allOf anyOf oneOf prefixItems",
		schemaMap:  "properties patternProperties dependentSchemas",
		aString:    "$ref title description format pattern contentEncoding contentMediaType",
		aNumber:    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
		aCount:     "minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains",
		aBoolean:   "uniqueItems nullable deprecated readOnly writeOnly",
		aList:      "enum examples",
		anObject:   "dependentRequired",
	} {
		for keyword := range setOf(keywords) {
			m[keyword] = s
		}
	}
	return m
}()

func (s shape) holds(v *value) bool {
	switch s {
	case oneSchema:
		return v.is(kindObject) || v.is(kindBoolean)
	case schemaList, aList:
		return v.is(kindArray) && len(v.elems) > 0
	case schemaMap, anObject:
		return v.is(kindObject)
	case aString:
		return v.is(kindString)
	case aNumber:
		return v.is(kindNumber)
	case aCount:
		return v.is(kindNumber) && !bytes.ContainsAny(v.raw, "-.eE") && len(v.raw) < 19
	case aBoolean:
		return v.is(kindBoolean)
	}
	return true
}

var (
	// bookkeeping is the keywords that say nothing to a model.
	bookkeeping = setOf("$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions components")
	annotations = setOf("title description default example examples deprecated readOnly writeOnly discriminator nullable")
	// typeNames maps the ways in which servers spell a type to the right one.
	typeNames = map[string]string{
		"null": kindNull, "boolean": kindBoolean, "bool": kindBoolean, "number": kindNumber, "float": kindNumber,
		"double": kindNumber, "integer": kindInteger, "int": kindInteger, "string": kindString, "str": kindString,
		"array": kindArray, "list": kindArray, "object": kindObject, "dict": kindObject,
	}
)

// typeValues holds the name of each type, for all schemas to share.
var typeValues = func() map[string]*value {
	values := map[string]*value{}
	for _, name := range typeNames {
		values[name] = newString(name)
	}
	return values
}()

func isAnnotation(keyword string) bool {
	return annotations[keyword] || strings.HasPrefix(keyword, "x-")
}

// tidy returns the top level of any JSON as a schema that may be changed.
func (r *rewriter) tidy(v *value) schema {
	s := schema{value: r.space.object(len(v.list()) + 1)}
	r.budget -= nodeCost
	if v.isFalse() {
		s.set("not", newObject())
	} else if name := typeNames[v.str()]; name != "" {
		s.set("type", newString(name))
	}
	for keyword, member := range v.members {
		r.charge(keyword, member)
		switch {
		case bookkeeping[keyword]:
		case keyword == "type":
			s.tidyType(member)
		case keyword == "required":
			if member.is(kindArray) {
				s.set(keyword, distinctStrings(member.elems))
			}
		case keyword == "$dynamicRef" || keyword == "$recursiveRef":
			s.set("$ref", member)
		case keyword == "items" && member.is(kindArray):
			if len(member.elems) > 0 {
				s.set("prefixItems", member)
			}
		case keyword == "additionalItems":
			if v.get("items").is(kindArray) && oneSchema.holds(member) {
				s.set("items", member)
			}
		case keyword == "dependencies":
			s.tidyDependencies(member)
		case keyword == "minimum" && v.get("exclusiveMinimum").isTrue() && member.is(kindNumber):
			s.set("exclusiveMinimum", member)
		case keyword == "maximum" && v.get("exclusiveMaximum").isTrue() && member.is(kindNumber):
			s.set("exclusiveMaximum", member)
		case shapes[keyword].holds(member):
			s.set(keyword, member)
		case shapes[keyword] == aCount && hasType(member, []string{kindInteger}) && 0 <= member.float() && member.float() < 1<<53:
			s.set(keyword, newCount(int64(member.float()))) // It was spelled 10.0 or 1e3.
		case !member.is(kindNull) && !member.is(kindBoolean) && (member.size() > len("[]") || keyword == "enum"):
			s.describe(keyword, member)
		}
	}
	return s
}

// charge counts a keyword against the budget. Subschemas pay for themselves when
// they are reached, unless the provider's rules will have them quoted instead.
func (r *rewriter) charge(keyword string, member *value) {
	r.budget -= len(keyword)
	switch shape := shapes[keyword]; {
	case bookkeeping[keyword]:
	case shape < oneSchema || shape > schemaMap || !shape.holds(member):
		r.budget -= member.size()
	case !r.keywords.allows(keyword) && keyword != "allOf" && keyword != "oneOf":
		r.budget -= member.size()
	default:
		r.budget -= len(member.elems)
		for _, name := range member.keys {
			r.budget -= len(name)
		}
	}
}

func (s *schema) tidyType(v *value) {
	if name := v.str(); name != "" && typeNames[name] == name {
		s.set("type", v)
		return
	}
	given := []*value{v}
	if v.is(kindArray) {
		given = v.elems
	}
	var types []string
	for _, t := range given {
		name := typeNames[strings.ToLower(t.str())]
		if t.is(kindNull) && v.is(kindArray) {
			name = kindNull
		}
		if name == "" {
			if t.str() != "" && t.str() != "any" {
				s.describe("type", v)
			}
			return
		}
		if !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	setTypes(s.value, types)
}

func (s *schema) tidyDependencies(v *value) {
	names, schemas := newObject(), newObject()
	for name, dependency := range v.members {
		if dependency.is(kindArray) {
			names.set(name, dependency)
		} else {
			schemas.set(name, dependency)
		}
	}
	if len(names.keys) > 0 {
		s.set("dependentRequired", names)
	}
	if len(schemas.keys) > 0 {
		s.set("dependentSchemas", schemas)
	}
}

func distinctStrings(elems []*value) *value {
	seen := newObject()
	for _, elem := range elems {
		if elem.is(kindString) {
			seen.set(elem.text, elem)
		}
	}
	return newArray(seen.elems...)
}

// typesOf returns the types that a tidy schema declares.
func typesOf(s *value) []string {
	t := s.get("type")
	if t.is(kindString) {
		return []string{t.text}
	}
	var types []string
	for _, elem := range t.list() {
		types = append(types, elem.text)
	}
	return types
}

func setTypes(s *value, types []string) {
	if len(types) == 1 {
		s.set("type", typeValues[types[0]])
	} else if len(types) > 1 {
		list := make([]*value, len(types))
		for i, name := range types {
			list[i] = typeValues[name]
		}
		s.set("type", newArray(list...))
	}
}

// impossible reports whether nothing satisfies a tidy schema.
func impossible(s *value) bool {
	not := s.get("not")
	return not.isTrue() || not.is(kindObject) && len(not.keys) == 0
}
