package genkitmcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// arguments returns a call's input as JSON. Genkit's plugins decode numbers as
// float64, which turns a large id into another. Such a call is refused, and the model
// is asked for the digits in a string, which becomes a number again here.
func arguments(input any, schema json.RawMessage) (json.RawMessage, error) {
	exact, err := withExactIntegers(input, []json.RawMessage{schema})
	if err != nil {
		return nil, err
	}
	return json.Marshal(exact)
}

var longInteger = regexp.MustCompile(`^-?[1-9][0-9]{15,}$`)

// withExactIntegers returns a copy of a value that follows one of the schemas.
func withExactIntegers(v any, schemas []json.RawMessage) (_ any, err error) {
	schemas = withChoices(schemas)
	switch v := v.(type) {
	case float64:
		if size := math.Abs(v); size > bridge.MaxExactInteger && (size <= math.MaxUint64 || !allow(schemas, "number")) {
			return nil, fmt.Errorf("the number near %.0f lost digits on the way; call again with it as a string of digits, which becomes a number where the tool takes no string", v)
		}
	case string:
		if longInteger.MatchString(v) && !allow(schemas, "string") && (allow(schemas, "integer") || allow(schemas, "number")) {
			return json.Number(v), nil
		}
	case []any:
		exact := make([]any, len(v))
		for i, element := range v {
			if exact[i], err = withExactIntegers(element, within(schemas, "items")); err != nil {
				return nil, err
			}
		}
		return exact, nil
	case map[string]any:
		exact := make(map[string]any, len(v))
		for name, member := range v {
			inner := within(schemas, "properties", name)
			if inner == nil {
				inner = within(schemas, "additionalProperties")
			}
			if exact[name], err = withExactIntegers(member, inner); err != nil {
				return nil, err
			}
		}
		return exact, nil
	}
	return v, nil
}

// withChoices returns the schemas and all of their alternatives.
func withChoices(schemas []json.RawMessage) (all []json.RawMessage) {
	for _, schema := range schemas {
		all = append(all, schema)
		for _, keyword := range []string{"anyOf", "oneOf"} {
			all = append(all, withChoices(slices.Collect(rawjson.Elements(rawjson.Get(schema, keyword))))...)
		}
	}
	return all
}

// within returns what the schemas have at a path.
func within(schemas []json.RawMessage, path ...string) (found []json.RawMessage) {
	for _, schema := range schemas {
		if inner := rawjson.Get(schema, path...); inner != nil {
			found = append(found, inner)
		}
	}
	return found
}

// allow reports whether one of the schemas names a type, alone or in a list.
func allow(schemas []json.RawMessage, name string) bool {
	return slices.ContainsFunc(within(schemas, "type"), func(types json.RawMessage) bool { return bytes.Contains(types, rawjson.Quote(name)) })
}
