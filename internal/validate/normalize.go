package validate

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxNodes       = 2000 // the library's compiler is quadratic
	maxSchemaDepth = 64
	maxPatternLen  = 4096
	maxPatternSize = 20_000  // instructions in one pattern
	maxPatternsSum = 200_000 // and in all of them
	defsPrefix     = "#/$defs/"
)

type object = map[string]any

// A document is a schema rewritten in well-formed 2020-12, whose every
// reference names an entry of the root's $defs. It accepts at least what the
// original does.
type document struct {
	root     object
	patterns map[string]pattern
}

type pattern struct {
	*regexp.Regexp
	size int
}

type normalizer struct {
	*index
	patterns    map[string]pattern
	patternsSum int
	defs        object
	names       map[string]string // by a target's location, its name in defs
	queue       []target
	nodes       int
	// losses counts dropped keywords. Dropping one widens a schema, which
	// narrows an enclosing not, if or oneOf, so those must give way too.
	losses    int
	formats   int  // the losses that are formats, which evaluate no member or item
	lossyRefs bool // any reference may lead to a loss
}

func normalize(source any) *document {
	n := &normalizer{index: newIndex(source), patterns: map[string]pattern{}}
	root := n.run(source)
	if n.losses > 0 && len(n.defs) > 0 {
		n.lossyRefs = true
		root = n.run(source)
	}
	return &document{root: root, patterns: n.patterns}
}

func (n *normalizer) run(source any) object {
	n.defs, n.names, n.queue, n.nodes = object{}, map[string]string{}, nil, 0
	root := object{"allOf": []any{false}}
	if out, ok := n.schema(source, rootURI, 0).(object); ok {
		root = out
	} else if source != false {
		root = object{}
	}
	for i := 0; i < len(n.queue); i++ {
		n.defs[strconv.Itoa(i)] = n.schema(n.queue[i].value, n.queue[i].base, 0)
	}
	root["$defs"] = n.defs
	return root
}

func (n *normalizer) schema(source any, base string, depth int) any {
	n.nodes++
	if always, ok := source.(bool); ok {
		return always
	}
	in, ok := source.(object)
	if !ok || n.nodes > maxNodes || depth > maxSchemaDepth {
		n.losses++
		return true
	}
	if in["nullable"] == true && hasApplicator(in) {
		// OpenAPI has no other way to let a reference or a union be null.
		inner := maps.Clone(in)
		delete(inner, "nullable")
		return object{"anyOf": []any{n.schema(inner, base, depth+1), object{"type": []any{"null"}}}}
	}
	out, before := object{}, n.losses-n.formats
	base = n.rebase(base, in)
	if n.reference(in, out, base) && n.draft < 2019 {
		return out // In those drafts a reference hides its siblings.
	}
	n.assertions(in, out)
	sub := func(v any) any { return n.schema(v, base, depth+1) }
	n.combinators(in, out, sub)
	// The library copies a name into the location of all beneath it, so a long one counts as depth.
	n.objects(in, out, sub, func(name string, v any) any { return n.schema(v, base, depth+1+len(name)/32) })
	n.arrays(in, out, sub)
	if n.draft >= 2019 && n.losses-n.formats == before {
		copySchemas(in, out, sub, "unevaluatedProperties", "unevaluatedItems")
	}
	return out
}

func hasApplicator(in object) bool {
	return in["$ref"] != nil || in["allOf"] != nil || in["anyOf"] != nil || in["oneOf"] != nil
}

// reference reports whether in has a $ref, usable or not.
func (n *normalizer) reference(in, out object, base string) bool {
	ref, present := in["$ref"]
	for _, key := range []string{"$dynamicRef", "$recursiveRef"} {
		// Within one resource a dynamic reference is a static one.
		if dynamic, ok := in[key]; ok && !present && n.resources == 1 {
			ref, present = dynamic, true
		} else if ok {
			n.losses++
		}
	}
	if !present {
		return false
	}
	text, isText := ref.(string)
	location, to, found := n.resolve(base, text)
	if !isText || !found || len(n.queue) >= maxNodes {
		n.losses++
		return true
	}
	if n.lossyRefs {
		n.losses++
	}
	if _, ok := n.names[location]; !ok {
		n.names[location] = strconv.Itoa(len(n.queue))
		n.queue = append(n.queue, to)
	}
	out["$ref"] = defsPrefix + n.names[location]
	return true
}

func (n *normalizer) assertions(in, out object) {
	for key, value := range in {
		var ok bool
		switch key {
		case "type":
			value, ok = typeNames(value, in["nullable"] == true)
		case "enum":
			list, isList := value.([]any)
			_, huge := findHugeNumber(value)
			if ok = isList && !huge; in["nullable"] == true {
				value = append(slices.Clip(list), nil)
			} else if ok && len(list) == 0 {
				require(out, false) // The library takes no empty enum.
				continue
			}
		case "const":
			_, huge := findHugeNumber(value)
			ok = !huge
		case "required":
			value, ok = stringSet(value)
		case "uniqueItems":
			_, ok = value.(bool)
		case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
			ok = isCount(value)
		case "minimum", "maximum":
			if ok = isNumber(value); in["exclusiveM"+key[1:]] == true {
				key = "exclusiveM" + key[1:]
			}
		case "exclusiveMinimum", "exclusiveMaximum":
			if _, isFlag := value.(bool); isFlag {
				continue // Draft 4's flag is read with its bound.
			}
			ok = isNumber(value)
		case "multipleOf":
			number, _ := value.(json.Number)
			f, _ := number.Float64()
			ok = isNumber(value) && f > 0
		case "pattern":
			expr := value
			if value, ok = n.pattern(expr); !ok {
				if all := n.lookaheads(expr); all != nil {
					require(out, all...)
					continue
				}
			}
		case "format":
			n.losses++ // A server that asserts formats may tell oneOf's branches apart by them.
			n.formats++
			continue
		default:
			continue
		}
		if ok {
			out[key] = value
		} else {
			n.losses++
		}
	}
}

// require adds to a schema's allOf.
func require(out object, schemas ...any) {
	all, _ := out["allOf"].([]any)
	out["allOf"] = append(all, schemas...)
}

func (n *normalizer) combinators(in, out object, sub func(any) any) {
	for _, key := range []string{"allOf", "anyOf", "oneOf"} {
		before := n.losses
		list := n.list(in[key], sub)
		switch {
		case list == nil:
		case key == "oneOf" && n.losses > before:
			require(out, object{"anyOf": list})
		case key == "allOf":
			require(out, list...)
		default:
			out[key] = list
		}
	}
	n.copyExact(in, out, sub, "not")
	if n.draft >= 7 && n.copyExact(in, out, sub, "if") {
		copySchemas(in, out, sub, "then", "else")
	}
}

func (n *normalizer) objects(in, out object, sub func(any) any, named func(string, any) any) {
	complete := true // every declared property is known, so the rest are additional
	for _, key := range []string{"properties", "patternProperties"} {
		if in[key] == nil {
			continue
		}
		members, ok := in[key].(object)
		if !ok || n.nodes+len(members) > 2*maxNodes {
			complete = false
			continue
		}
		schemas := object{}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if key == "properties" {
				schemas[name] = named(name, members[name])
			} else if expr, ok := n.pattern(name); ok {
				schemas[expr] = named(name, members[name])
			} else {
				complete = false
			}
		}
		out[key] = schemas
	}
	if complete {
		copySchemas(in, out, sub, "additionalProperties")
	} else {
		n.losses++
	}
	copySchemas(in, out, sub, "propertyNames")

	required, schemas := object{}, object{}
	for _, key := range []string{"dependencies", "dependentRequired", "dependentSchemas"} {
		members, _ := in[key].(object)
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if n.nodes > maxNodes {
				n.losses++
			} else if names, ok := stringSet(members[name]); ok {
				required[name] = names
			} else {
				schemas[name] = named(name, members[name])
			}
		}
	}
	if len(required)+len(schemas) > 0 {
		out["dependentRequired"], out["dependentSchemas"] = required, schemas
	}
}

func (n *normalizer) arrays(in, out object, sub func(any) any) {
	tuple, rest := "prefixItems", "items"
	if _, old := in["items"].([]any); old {
		tuple, rest = "items", "additionalItems"
	}
	prefix := n.list(in[tuple], sub)
	if prefix != nil {
		out["prefixItems"] = prefix
	}
	if value, ok := in[rest]; ok && (prefix != nil || in[tuple] == nil) {
		out["items"] = sub(value)
	}
	if !n.copyExact(in, out, sub, "contains") || n.draft < 2019 {
		return
	}
	for _, key := range []string{"minContains", "maxContains"} {
		if isCount(in[key]) {
			out[key] = in[key]
		}
	}
}

// list rewrites a non-empty array of schemas, and otherwise returns nil.
func (n *normalizer) list(value any, sub func(any) any) (out []any) {
	if value == nil {
		return nil
	}
	list, _ := value.([]any)
	if len(list) == 0 || n.nodes+len(list) > maxNodes {
		n.losses++
		return nil
	}
	for _, item := range list {
		out = append(out, sub(item))
	}
	return out
}

// copyExact copies a subschema only if none of it is lost.
func (n *normalizer) copyExact(in, out object, sub func(any) any, key string) bool {
	before := n.losses
	if copySchemas(in, out, sub, key); n.losses > before {
		delete(out, key)
		n.losses++
	}
	return out[key] != nil
}

func copySchemas(in, out object, sub func(any) any, keys ...string) {
	for _, key := range keys {
		if value, ok := in[key]; ok {
			out[key] = sub(value)
		}
	}
}

// typeNames also honours OpenAPI's nullable, which generated servers use.
func typeNames(value any, nullable bool) ([]any, bool) {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	if nullable {
		list = append(slices.Clip(list), "null")
	}
	names, ok := stringSet(list)
	unknown := func(name any) bool { return typeBit(name) == 0 }
	return names, ok && len(names) > 0 && !slices.ContainsFunc(names, unknown)
}

// stringSet returns an array of strings without its repeats.
func stringSet(value any) ([]any, bool) {
	list, ok := value.([]any)
	out, seen := []any{}, map[string]bool{}
	for _, item := range list {
		name, ok := item.(string)
		if !ok {
			return nil, false
		}
		if !seen[name] {
			seen[name] = true
			out = append(out, name)
		}
	}
	return out, ok
}

func isNumber(value any) bool {
	number, ok := value.(json.Number)
	return ok && !isHuge(number)
}

func isCount(value any) bool {
	number, _ := value.(json.Number)
	_, err := strconv.ParseUint(strings.TrimSuffix(string(number), ".0"), 10, 31)
	return err == nil
}
