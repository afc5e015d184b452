package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// arePairs reports whether a call's operands are key=value pairs, and not one JSON text.
func arePairs(operands []string) bool {
	if len(operands) != 1 {
		return len(operands) > 1
	}
	key, _, found := strings.Cut(operands[0], "=")
	return found && !strings.ContainsAny(key, `{["`)
}

// findTool takes a catalog name, or a server's own name for a tool if only one
// server has it. A server that is not empty is the only one that is considered.
func findTool(catalog *mcpruntime.Catalog, server, name string) (mcpruntime.Tool, bool) {
	if tool, ok := catalog.Lookup(name); ok && server == "" {
		return tool, true
	}
	found := slices.DeleteFunc(slices.Concat(catalog.All(), catalog.Hidden()), func(t mcpruntime.Tool) bool {
		return t.Tool != name || server != "" && t.Server != server
	})
	if len(found) != 1 {
		return mcpruntime.Tool{}, false
	}
	return found[0], true
}

// completeCall does what needs the catalog: it types pairs by the tool's schema,
// and lets a server from the command line be called by its own names.
func (a *app) completeCall(ctx context.Context, h *host, call *mcpruntime.Call, name string, operands []string) error {
	if !arePairs(operands) && a.direct == nil {
		return nil
	}
	catalog, err := h.Catalog(ctx)
	if err != nil {
		return err
	}
	if tool, ok := findTool(catalog, a.server, name); ok && tool.Server != "" {
		_ = h.WaitForServer(ctx, tool.Server) // A cached schema may be old. The call reports a failure.
		if catalog, err = h.Catalog(ctx); err != nil {
			return err
		}
	}
	tool, _ := findTool(catalog, a.server, name)
	if a.direct != nil && tool.Name != name {
		call.Name, call.Server, call.Tool = "", directName, name
	}
	if !arePairs(operands) {
		return nil
	}
	if call.Name == "" {
		tool.InputSchema = definitionOf(tool).InputSchema
	}
	call.Arguments, err = typedArguments(tool.InputSchema, operands)
	return err
}

// schema is the part of a JSON Schema that says what type a value has.
type schema struct {
	Type                json.RawMessage
	Ref                 string `json:"$ref"`
	Enum                []json.RawMessage
	Const               json.RawMessage
	Items               *schema
	Properties          map[string]schema
	AnyOf, OneOf, AllOf []schema
	Defs                map[string]schema `json:"$defs"`
	Definitions         map[string]schema
}

// parseSchema leaves out what has another form, such as true for a schema.
func parseSchema(raw json.RawMessage) (s schema) {
	_ = json.Unmarshal(raw, &s)
	return s
}

// branches returns s and all that it refers to or combines.
func (s schema) branches(root schema) []schema {
	all, followed := []schema{s}, map[string]bool{"": true}
	for i := 0; i < len(all); i++ {
		b := all[i]
		all = append(all, slices.Concat(b.AnyOf, b.OneOf, b.AllOf)...)
		if !followed[b.Ref] {
			followed[b.Ref] = true
			all = append(all, root.Defs[strings.TrimPrefix(b.Ref, "#/$defs/")], root.Definitions[strings.TrimPrefix(b.Ref, "#/definitions/")])
		}
	}
	return all
}

// ownTypes returns what the keyword "type" names, in lower case.
func (s schema) ownTypes() (types []string) {
	return strings.FieldsFunc(strings.ToLower(string(s.Type)), func(r rune) bool { return r < 'a' || r > 'z' })
}

// typeOf returns the type of a JSON text, or "" if it is not JSON.
func typeOf(text string) string {
	if !json.Valid([]byte(text)) {
		return ""
	}
	switch strings.TrimSpace(text)[0] {
	case '"':
		return "string"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}

// value reads the words that were given for one key. Numbers keep their digits.
func (s schema) value(root schema, words []string, inList bool) (json.RawMessage, error) {
	types, items := map[string]bool{}, schema{}
	for _, b := range s.branches(root) {
		for _, name := range b.ownTypes() {
			types[name] = true
		}
		for _, choice := range append(b.Enum, b.Const) {
			types[typeOf(string(choice))] = true
		}
		if b.Items != nil {
			items.AnyOf = append(items.AnyOf, *b.Items)
		}
	}
	delete(types, "")
	word, kind := words[0], typeOf(words[0])
	fits := len(types) == 0 || types[kind] || kind == "number" && types["integer"]
	switch single := len(words) == 1; {
	case single && fits && kind != "" && kind != "string":
		return json.RawMessage(word), nil
	case single && (types["string"] || len(types) == 0):
		return json.Marshal(word)
	case !inList && (types["array"] || len(types) == 0):
		list := make([]json.RawMessage, len(words))
		for i, word := range words {
			var err error
			if list[i], err = items.value(root, []string{word}, true); err != nil {
				return nil, err
			}
		}
		return json.Marshal(list)
	case !single:
		return nil, errors.New("is given twice, and is not a list")
	}
	return nil, errors.New("takes a value of type " + strings.Join(slices.Sorted(maps.Keys(types)), " or "))
}

// typedArguments makes a JSON object of key=value pairs. Its errors quote no
// value, since one may be a secret.
func typedArguments(inputSchema json.RawMessage, operands []string) (json.RawMessage, error) {
	root, words, arguments := parseSchema(inputSchema), map[string][]string{}, map[string]json.RawMessage{}
	for _, pair := range operands {
		key, word, _ := strings.Cut(pair, "=")
		if key, exact := strings.CutSuffix(key, ":"); !exact {
			words[key] = append(words[key], word)
		} else if arguments[key] = json.RawMessage(word); typeOf(word) == "" {
			return nil, usagef("%s:= takes JSON", key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(words)) {
		if arguments[key] != nil {
			return nil, usagef("%s is given both with = and with :=", key)
		}
		var property schema
		for _, b := range root.branches(root) {
			property.AnyOf = append(property.AnyOf, b.Properties[key])
		}
		var err error
		if arguments[key], err = property.value(root, words[key], false); err != nil {
			return nil, usagef("%s %w", key, err)
		}
	}
	return json.Marshal(arguments)
}
