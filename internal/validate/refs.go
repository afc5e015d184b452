package validate

import (
	"net/url"
	"strconv"
	"strings"
)

const (
	rootURI   = "mem:///root"
	maxURILen = 2048
)

// A target is a subschema, with the base URI in force just outside it.
type target struct {
	value any
	base  string
}

// An index resolves references within one schema.
type index struct {
	draft     int
	resources int
	targets   map[string]target // by "uri#" or "uri#anchor"
}

func newIndex(source any) *index {
	x := &index{draft: 2020, resources: 1, targets: map[string]target{rootURI + "#": {source, rootURI}}}
	root, _ := source.(object)
	dialect, _ := root["$schema"].(string)
	for name, draft := range map[string]int{"/draft-04/": 4, "/draft-06/": 6, "/draft-07/": 7, "/2019-09/": 2019} {
		if strings.Contains(dialect, "json-schema.org") && strings.Contains(dialect, name) {
			x.draft = draft
		}
	}
	x.add(source, rootURI, true)
	return x
}

func (x *index) add(value any, outer string, isRoot bool) {
	if list, ok := value.([]any); ok {
		for _, item := range list {
			x.add(item, outer, false)
		}
	}
	schema, ok := value.(object)
	if !ok || len(x.targets) > maxNodes {
		return
	}
	base := x.rebase(outer, schema)
	if base != outer {
		x.targets[base+"#"] = target{value, outer}
		if !isRoot {
			x.resources++
		}
	}
	_, idAnchor, _ := strings.Cut(x.id(schema), "#")
	for _, anchor := range []any{idAnchor, schema["$anchor"], schema["$dynamicAnchor"]} {
		if name, _ := anchor.(string); name != "" {
			x.targets[base+"#"+name] = target{value, outer}
		}
	}
	for key, child := range schema {
		switch key {
		case "enum", "const", "default", "examples":
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies":
			members, _ := child.(object)
			for _, member := range members {
				x.add(member, base, false)
			}
		default:
			x.add(child, base, false)
		}
	}
}

func (x *index) id(schema object) string {
	key := "$id"
	if x.draft == 4 {
		key = "id"
	}
	id, _ := schema[key].(string)
	return id
}

// rebase returns the base URI in force inside schema.
func (x *index) rebase(base string, schema object) string {
	id, _, _ := strings.Cut(x.id(schema), "#")
	if x.draft < 2019 && schema["$ref"] != nil {
		return base
	}
	if joined, ok := join(base, id); ok {
		return joined
	}
	return base
}

func join(base, ref string) (string, bool) {
	if ref == "" {
		return base, true
	}
	from, err := url.Parse(base)
	if err != nil || len(base)+len(ref) > maxURILen {
		return "", false
	}
	to, err := from.Parse(ref)
	if err != nil {
		return "", false
	}
	return to.String(), true
}

// resolve finds what ref names, and its absolute location.
func (x *index) resolve(base, ref string) (location string, to target, found bool) {
	uri, fragment, _ := strings.Cut(ref, "#")
	if uri, found = join(base, uri); !found {
		return "", to, false
	}
	location = uri + "#" + fragment
	if !strings.HasPrefix(fragment, "/") {
		to, found = x.targets[location]
		return location, to, found
	}
	to, found = x.targets[uri+"#"]
	for _, step := range pointerSteps(fragment) {
		if schema, ok := to.value.(object); ok {
			to.base = x.rebase(to.base, schema)
		}
		to.value = child(to.value, step)
	}
	return location, to, found && to.value != nil
}

// pointerSteps splits a JSON pointer as a URI's fragment spells it.
func pointerSteps(pointer string) []string {
	steps := strings.Split(pointer, "/")[1:]
	for i, step := range steps {
		if plain, err := url.PathUnescape(step); err == nil {
			step = plain
		}
		steps[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
	}
	return steps
}

// child returns a member or element of a decoded value, or nil.
func child(value any, step string) any {
	switch value := value.(type) {
	case object:
		return value[step]
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(value) {
			return value[i]
		}
	}
	return nil
}
