// Package typescript writes declarations for tools from their JSON Schemas.
//
// Whatever a schema holds, the result compiles under tsc --strict, and a server's
// words stay inside a comment or a string. What a type cannot express is unknown.
package typescript

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	maxDepth = 24
	// maxBytesRead bounds the work for one schema, whose references can multiply.
	maxBytesRead = 4 << 20
)

// A typeExpr is a type. A union or an intersection needs parentheses inside another type.
type typeExpr struct {
	text     string
	compound bool
}

var unknown = typeExpr{text: "unknown"}

func (t typeExpr) operand() string {
	if t.compound {
		return "(" + t.text + ")"
	}
	return t.text
}

// converter turns one root schema into a type. References are written out in place.
type converter struct {
	file         *File
	root         json.RawMessage
	commentBytes int
	following    []string // the references that lead here
	property     string   // the name of the innermost property that leads here
	depth, read  int
}

func (f *File) typeOf(schema json.RawMessage, commentBytes int) typeExpr {
	c := &converter{file: f, root: schema, commentBytes: commentBytes, following: []string{"#"}}
	return c.convert(schema)
}

func (c *converter) convert(schema json.RawMessage) typeExpr {
	if string(schema) == "false" {
		return typeExpr{text: "never"}
	}
	if c.read += len(schema) + 256; c.depth == maxDepth || c.read > maxBytesRead || !rawjson.IsObject(schema) {
		return unknown
	}
	c.depth++
	defer func() { c.depth-- }()

	parts := []typeExpr{c.reference(rawjson.StringAt(schema, "$ref")), c.own(schema)}
	parts = append(parts, c.each(rawjson.Get(schema, "allOf"))...)
	for _, keyword := range []string{"anyOf", "oneOf"} {
		parts = append(parts, union(c.each(rawjson.Get(schema, keyword))))
	}
	t := intersection(parts)
	if rawjson.BoolAt(schema, "nullable") {
		t = union([]typeExpr{t, {text: "null"}})
	}
	return t
}

func (c *converter) each(schemas json.RawMessage) (types []typeExpr) {
	for schema := range rawjson.Elements(schemas) {
		types = append(types, c.convert(schema))
	}
	return types
}

// reference follows a JSON pointer into the root. A type that holds itself is unknown there.
func (c *converter) reference(ref string) typeExpr {
	pointer, err := url.PathUnescape(ref)
	if err != nil || !strings.HasPrefix(pointer, "#/") || slices.Contains(c.following, ref) {
		return unknown
	}
	c.read += len(c.root)
	target := c.root
	for token := range strings.SplitSeq(pointer[2:], "/") {
		if i, err := strconv.Atoi(token); err == nil && rawjson.IsArray(target) {
			elements := slices.Collect(rawjson.Elements(target))
			if i < 0 || i >= len(elements) {
				return unknown
			}
			target = elements[i]
		} else {
			target = rawjson.Get(target, strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~"))
		}
	}
	c.following = append(c.following, ref)
	defer func() { c.following = c.following[:len(c.following)-1] }()
	return c.convert(target)
}

// own is the type that a schema states without the help of other schemas.
func (c *converter) own(schema json.RawMessage) typeExpr {
	values := slices.Collect(rawjson.Elements(rawjson.Get(schema, "enum")))
	if value := rawjson.Get(schema, "const"); value != nil {
		values = []json.RawMessage{value}
	}
	var options []typeExpr
	for _, value := range values {
		options = append(options, literal(value))
	}
	if t := union(options); t != unknown {
		return t
	}
	options = nil
	for _, name := range typeNames(schema) {
		switch name {
		case "string", "boolean", "null", "number":
			options = append(options, typeExpr{text: name})
		case "integer":
			options = append(options, typeExpr{text: "number"})
		case "array":
			options = append(options, c.array(schema))
		case "object":
			options = append(options, c.object(schema))
		default:
			return unknown
		}
	}
	return union(options)
}

func typeNames(schema json.RawMessage) (names []string) {
	declared := rawjson.Get(schema, "type")
	if name, ok := rawjson.String(declared); ok {
		return []string{name}
	}
	for element := range rawjson.Elements(declared) {
		if name, _ := rawjson.String(element); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	switch {
	case names != nil:
		return names
	case rawjson.Get(schema, "properties") != nil:
		return []string{"object"}
	case rawjson.Get(schema, "items") != nil || rawjson.Get(schema, "prefixItems") != nil:
		return []string{"array"}
	}
	return nil
}

func literal(value json.RawMessage) typeExpr {
	if text, ok := rawjson.String(value); ok {
		return typeExpr{text: string(rawjson.Quote(text))}
	}
	if rawjson.IsObject(value) || rawjson.IsArray(value) {
		return unknown
	}
	if n, err := strconv.ParseFloat(string(value), 64); rawjson.IsNumber(value) && (err != nil || max(n, -n) >= 1<<53) {
		return typeExpr{text: "number | bigint", compound: true}
	}
	return typeExpr{text: string(value)}
}

func (c *converter) array(schema json.RawMessage) typeExpr {
	prefix, rest := rawjson.Get(schema, "prefixItems"), rawjson.Get(schema, "items")
	if rawjson.IsArray(rest) { // Before the draft of 2020.
		prefix, rest = rest, rawjson.Get(schema, "additionalItems")
	}
	var elements []string
	for _, t := range c.each(prefix) {
		elements = append(elements, t.text)
	}
	others := c.convert(rest).operand() + "[]"
	if elements == nil {
		return typeExpr{text: others}
	}
	if rawjson.IsObject(rest) {
		elements = append(elements, "..."+others)
	}
	return typeExpr{text: "[" + strings.Join(elements, ", ") + "]"}
}

func (c *converter) object(schema json.RawMessage) typeExpr {
	required, seen := map[string]bool{}, map[string]bool{}
	for element := range rawjson.Elements(rawjson.Get(schema, "required")) {
		name, _ := rawjson.String(element)
		required[name] = true
	}
	var members []string
	owner := c.property
	for name, property := range rawjson.Members(rawjson.Get(schema, "properties")) {
		if seen[name] {
			continue
		}
		seen[name] = true
		member := comment(c.note(property, owner, name), 0, " ") + key(name)
		if !required[name] {
			member += "?"
		}
		c.property = name
		members = append(members, member+": "+c.convert(property).text)
		c.property = owner
	}
	switch others := rawjson.Get(schema, "additionalProperties"); {
	case members == nil && string(others) == "false" && rawjson.Get(schema, "patternProperties") != nil:
		members = []string{"[key: string]: unknown"}
	case members == nil && string(others) != "false":
		members = []string{"[key: string]: " + c.convert(others).text}
	case others != nil && string(others) != "false": // Its type would have to cover the named members' too.
		members = append(members, "[key: string]: unknown")
	}
	return typeExpr{text: c.file.addObject("{" + strings.Join(members, "; ") + "}")}
}

// note is what a property's name and type leave unsaid.
func (c *converter) note(schema json.RawMessage, names ...string) string {
	note := brief(rawjson.StringAt(schema, "description"), c.commentBytes, names...)
	for _, keyword := range []string{"default", "format", "minimum", "maximum"} {
		// Schema libraries give every integer the bounds of a double, which say nothing.
		if value := rawjson.Get(schema, keyword); value != nil && len(value) <= 40 && !strings.HasSuffix(string(value), "9007199254740991") {
			note += " @" + keyword + " " + string(value)
		}
	}
	return note
}

func union(types []typeExpr) typeExpr {
	if slices.Contains(types, unknown) {
		return unknown
	}
	return join(types, " | ", func(t typeExpr) string { return t.text })
}

func intersection(types []typeExpr) typeExpr {
	return join(slices.DeleteFunc(types, func(t typeExpr) bool { return t == unknown }), " & ", typeExpr.operand)
}

func join(types []typeExpr, operator string, spell func(typeExpr) string) typeExpr {
	var operands []string
	seen := map[typeExpr]bool{}
	for _, t := range types {
		if !seen[t] {
			seen[t], operands = true, append(operands, spell(t))
		}
	}
	switch len(operands) {
	case 0:
		return unknown
	case 1:
		return types[0]
	}
	return typeExpr{strings.Join(operands, operator), true}
}
