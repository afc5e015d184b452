package main

import (
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// schema is a JSON Schema. One that is no object, such as true, is nil.
type schema members

func (s schema) child(keyword string) schema { return decoded[schema](s[keyword]) }

func (s schema) list(keyword string) []schema { return decoded[[]schema](s[keyword]) }

func (s schema) named(keyword string) map[string]schema {
	return decoded[map[string]schema](s[keyword])
}

// combined returns the schemas under anyOf, oneOf and allOf.
func (s schema) combined() []schema {
	return slices.Concat(s.list("anyOf"), s.list("oneOf"), s.list("allOf"))
}

// ownTypes returns what the keyword "type" names, in lower case.
func (s schema) ownTypes() []string {
	return strings.FieldsFunc(strings.ToLower(string(s["type"])), func(r rune) bool { return r < 'a' || r > 'z' })
}

// resolve follows a reference that is a JSON pointer into s. Any other gives nil.
func (s schema) resolve(ref string) schema {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	for _, step := range steps[1:] {
		raw := s[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		s = decoded[schema](raw)
		if elements := decoded[[]json.RawMessage](raw); elements != nil {
			s = schema{}
			for i, element := range elements {
				s[strconv.Itoa(i)] = element
			}
		}
	}
	return s
}

// valueSchemas holds every schema that may apply to one value, with references
// followed and alternatives taken apart.
type valueSchemas struct {
	root schema
	all  []schema
}

func schemasOf(inputSchema json.RawMessage) valueSchemas {
	root := decoded[schema](inputSchema)
	return valueSchemas{root: root}.expand([]schema{root})
}

func (v valueSchemas) expand(all []schema) valueSchemas {
	followed := map[string]bool{"": true}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].combined()...)
		if ref := decoded[string](all[i]["$ref"]); !followed[ref] {
			followed[ref] = true
			all = append(all, v.root.resolve(ref))
		}
	}
	return valueSchemas{v.root, all}
}

// keys returns the properties that are declared by name.
func (v valueSchemas) keys() (keys []string) {
	for _, s := range v.all {
		keys = slices.AppendSeq(keys, maps.Keys(decoded[members](s["properties"])))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (v valueSchemas) property(key string) valueSchemas {
	var declared, additional []schema
	for _, s := range v.all {
		if property, ok := s.named("properties")[key]; ok {
			declared = append(declared, property)
		}
		for pattern, property := range s.named("patternProperties") {
			if matches, _ := regexp.MatchString(pattern, key); matches { // Go cannot read every pattern.
				declared = append(declared, property)
			}
		}
		additional = append(additional, s.child("additionalProperties"))
	}
	if declared == nil {
		return v.expand(additional)
	}
	return v.expand(declared)
}

func (v valueSchemas) item(index int) valueSchemas {
	var items []schema
	for _, s := range v.all {
		if tuple := slices.Concat(s.list("prefixItems"), s.list("items")); index < len(tuple) {
			items = append(items, tuple[index])
		} else {
			items = append(items, s.child("items"), s.child("additionalItems"))
		}
	}
	return v.expand(items)
}

// listed returns the values of enum and const.
func (v valueSchemas) listed() (values []json.RawMessage) {
	for _, s := range v.all {
		values = append(values, decoded[[]json.RawMessage](s["enum"])...)
		if s["const"] != nil {
			values = append(values, s["const"])
		}
	}
	return values
}

// types returns the types that the value may have. None means any.
func (v valueSchemas) types() map[string]bool {
	types := map[string]bool{}
	for _, s := range v.all {
		for _, name := range s.ownTypes() {
			types[name] = true
		}
		if s["type"] != nil && decoded[bool](s["nullable"]) {
			types["null"] = true
		}
	}
	for _, value := range v.listed() {
		types[typeOf(string(value))] = true
	}
	return types
}
