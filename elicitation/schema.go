package elicitation

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/validate"
)

const (
	maxIndirection = 4
	// References let a small schema repeat a large part of itself for each field.
	maxExpandedBytes = 4 * maxParamsBytes
)

// A formReader turns a form's schema into fields.
type formReader struct {
	defs     map[string]json.RawMessage // by reference
	expanded int
	options  int
}

func parseFields(schema json.RawMessage) ([]Field, error) {
	if schema == nil {
		return nil, nil
	}
	root := objectOf(schema)
	if !rawjson.IsObject(schema) || root["type"] != nil && text(root["type"]) != "object" {
		return nil, errors.New("requestedSchema does not describe an object")
	}
	// PHP encodes an empty map as [].
	if p := root["properties"]; p != nil && !rawjson.IsObject(p) && !rawjson.Equal(p, []byte("[]")) {
		return nil, errors.New("the properties of requestedSchema are not an object")
	}
	var names []string
	schemas, required := map[string]json.RawMessage{}, map[string]bool{}
	declare := func(name string) {
		if _, ok := schemas[name]; !ok {
			names, schemas[name] = append(names, name), nil
		}
	}
	for name, value := range rawjson.Members(root["properties"]) {
		declare(name)
		schemas[name] = value
	}
	for item := range rawjson.Elements(root["required"]) {
		if name, ok := rawjson.String(item); ok {
			declare(name)
			required[name] = true
		}
	}
	if len(names) > maxFields {
		return nil, fmt.Errorf("the form has more than %d fields", maxFields)
	}
	if len(names) == 0 && validate.Compile(schema).Validate(emptyObject()) != nil {
		return nil, errors.New("requestedSchema wants an answer but lists no properties")
	}

	r := formReader{defs: map[string]json.RawMessage{}}
	for _, section := range []string{"$defs", "definitions"} {
		for name, def := range rawjson.Members(root[section]) {
			r.defs["#/"+section+"/"+name] = def
		}
	}
	var fields []Field
	for _, name := range names {
		f := Field{Name: name, Required: required[name]}
		r.read(&f, schemas[name])
		if r.options > maxOptions || r.expanded > maxExpandedBytes {
			return nil, fmt.Errorf("the form is too large: it may have %d options in all", maxOptions)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func (r *formReader) read(f *Field, schema json.RawMessage) {
	keys, nullable := r.flatten(schema)
	f.Title, f.Description = text(keys["title"]), text(keys["description"])
	f.Format, f.Pattern = text(keys["format"]), text(keys["pattern"])
	f.MinLength, f.MaxLength = count(keys["minLength"]), count(keys["maxLength"])
	f.MinItems, f.MaxItems = count(keys["minItems"]), count(keys["maxItems"])
	f.Minimum, f.Maximum = number(keys["minimum"]), number(keys["maximum"])
	f.Nullable = nullable

	switch name := FieldType(text(keys["type"])); name {
	case FieldString, FieldNumber, FieldInteger, FieldBoolean:
		f.Type = name
	case "array":
		items, _ := r.flatten(keys["items"])
		if f.Type, f.Options = FieldJSON, r.choices(items); f.Options != nil {
			f.Type = FieldChoices
		}
	case "":
		if f.Type = FieldJSON; keys["type"] == nil && keys["anyOf"] == nil && keys["oneOf"] == nil && keys["properties"] == nil {
			f.Type = typeOfDefault(keys["default"])
		}
	default:
		f.Type = FieldJSON
	}
	if options := r.choices(keys); options != nil {
		f.Type, f.Options = FieldChoice, options
	}

	if value := keys["default"]; value != nil && f.Validate(value) == nil {
		f.Default = value
	}
}

// flatten merges what a schema refers to or wraps into its own keywords, and
// takes out the alternative of null.
func (r *formReader) flatten(schema json.RawMessage) (keys object, nullable bool) {
	keys = objectOf(schema)
	for range maxIndirection {
		inner := r.defs[text(keys["$ref"])]
		delete(keys, "$ref")
		for _, key := range []string{"allOf", "anyOf", "oneOf"} {
			branches := slices.Collect(rawjson.Elements(keys[key]))
			all := len(branches)
			branches = slices.DeleteFunc(branches, isNullType)
			nullable = nullable || len(branches) < all
			if inner == nil && len(branches) == 1 && rawjson.Get(branches[0], "const") == nil {
				inner = branches[0]
				delete(keys, key)
			}
		}
		if r.expanded += len(inner); inner == nil || r.expanded > maxExpandedBytes {
			break
		}
		merged := objectOf(inner)
		maps.Copy(merged, keys)
		keys = merged
	}
	if types := slices.Collect(rawjson.Elements(keys["type"])); len(types) > 0 {
		all := len(types)
		types = slices.DeleteFunc(types, func(t json.RawMessage) bool { return text(t) == "null" })
		if nullable = nullable || len(types) < all; len(types) == 1 {
			keys["type"] = types[0]
		}
	}
	return keys, nullable
}

func isNullType(schema json.RawMessage) bool { return text(rawjson.Get(schema, "type")) == "null" }

// choices returns the values that a schema enumerates, or nil.
func (r *formReader) choices(keys object) (options []Option) {
	add := func(value, title json.RawMessage) {
		if !rawjson.IsNull(value) {
			options = append(options, Option{value, cmp.Or(text(title), text(value), string(value))})
		}
	}
	titles := slices.Collect(rawjson.Elements(keys["enumNames"]))
	for i, value := range slices.Collect(rawjson.Elements(keys["enum"])) {
		if i < len(titles) {
			add(value, titles[i])
		} else {
			add(value, nil)
		}
	}
	if options == nil {
		add(keys["const"], nil)
	}
	for _, key := range []string{"oneOf", "anyOf"} {
		if options != nil {
			break
		}
		for branch := range rawjson.Elements(keys[key]) {
			value := rawjson.Get(branch, "const")
			if value == nil && !isNullType(branch) {
				return nil
			}
			add(value, rawjson.Get(branch, "title"))
		}
	}
	r.options += len(options)
	return options
}

// typeOfDefault guesses the type of a field that declares none.
func typeOfDefault(value json.RawMessage) FieldType {
	switch _, isBool := rawjson.Bool(value); {
	case isBool:
		return FieldBoolean
	case rawjson.IsNumber(value):
		return FieldNumber
	case rawjson.IsArray(value) || rawjson.IsObject(value):
		return FieldJSON
	}
	return FieldString
}

func count(v json.RawMessage) int {
	n, _ := strconv.Atoi(strings.TrimSuffix(string(v), ".0"))
	return max(n, 0)
}

func number(v json.RawMessage) json.Number {
	if rawjson.IsNumber(v) {
		return json.Number(v)
	}
	return ""
}
