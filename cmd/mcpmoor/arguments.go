package main

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// isPair reports whether an operand of call is KEY=VALUE, and not a JSON text.
func isPair(operand string) bool {
	key, _, found := strings.Cut(operand, "=")
	return found && strings.TrimSuffix(key, ":") != "" && !strings.ContainsAny(key, `{"`) && key[0] != '['
}

func arePairs(operands []string) bool {
	return len(operands) > 0 && !slices.ContainsFunc(operands, func(operand string) bool { return !isPair(operand) })
}

// pair is KEY=VALUE or, if it is exact, KEY:=JSON.
type pair struct {
	key, word string
	exact     bool
}

// typedArguments makes a JSON object of KEY=VALUE pairs. Its errors quote no
// value, since one may be a secret.
func typedArguments(inputSchema json.RawMessage, operands []string) (json.RawMessage, error) {
	var pairs []pair
	for _, operand := range operands {
		key, word, _ := strings.Cut(operand, "=")
		key, exact := strings.CutSuffix(key, ":")
		switch {
		case !utf8.ValidString(operand):
			return nil, usagef("%s is not UTF-8", key)
		case exact && typeOf(word) == "":
			return nil, usagef("%s:= takes JSON", key)
		}
		pairs = append(pairs, pair{key, word, exact})
	}
	return typedObject(schemasOf(inputSchema), "", pairs)
}

// typedObject makes the object at a dotted path. A dot in a key leads into a
// property that is an object, unless a property has that very name.
func typedObject(object valueSchemas, path string, pairs []pair) (json.RawMessage, error) {
	declared, whole, parts := object.keys(), map[string][]pair{}, map[string][]pair{}
	result := members{}
	for _, p := range pairs {
		key, rest, dotted := strings.Cut(p.key, ".")
		if dotted && !slices.Contains(declared, p.key) && slices.Contains(declared, key) && object.property(key).types()["object"] {
			result[key], parts[key] = nil, append(parts[key], pair{rest, p.word, p.exact})
		} else {
			result[p.key], whole[p.key] = nil, append(whole[p.key], p)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(result)) {
		var err error
		switch {
		case whole[key] == nil:
			result[key], err = typedObject(object.property(key), path+key+".", parts[key])
		case parts[key] != nil:
			err = usagef("%s is given both whole and in parts", path+key)
		default:
			if result[key], err = typedValues(object.property(key), whole[key]); err != nil {
				err = usagef("%s %w", path+key, err)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(result)
}

// typedValues reads all that was given for one key: its value, or a list's items.
func typedValues(value valueSchemas, pairs []pair) (json.RawMessage, error) {
	types := value.types()
	mayBeList := types["array"] || len(types) == 0
	if len(pairs) == 1 {
		if typed, err := typedValue(value, pairs[0]); err == nil || !mayBeList {
			return typed, err
		}
	} else if !mayBeList {
		return nil, errors.New("is given twice, and is not a list")
	}
	items := make([]json.RawMessage, len(pairs))
	for i, p := range pairs {
		var err error
		if items[i], err = typedValue(value.item(i), p); err != nil {
			return nil, err
		}
	}
	return json.Marshal(items)
}

// typedValue reads a word as JSON if that fits, else as a string. Numbers keep their digits.
func typedValue(value valueSchemas, p pair) (json.RawMessage, error) {
	types, kind := value.types(), typeOf(p.word)
	if kind == "number" && types["integer"] && (!types["string"] || !strings.ContainsAny(p.word, ".eE")) {
		kind = "integer"
	}
	listed := slices.ContainsFunc(value.listed(), func(v json.RawMessage) bool {
		return typeOf(string(v)) == "string" && decoded[string](v) == p.word
	})
	switch untyped := len(types) == 0; {
	case p.exact, !listed && kind != "" && kind != "string" && (untyped || types[kind]):
		return json.RawMessage(p.word), nil
	case untyped || types["string"]:
		return json.Marshal(p.word)
	}
	return nil, errors.New("takes a value of type " + strings.Join(slices.Sorted(maps.Keys(types)), " or "))
}
