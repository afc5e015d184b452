package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

const (
	headerKeyword  = "x-mcp-header"
	maxSafeInteger = 1<<53 - 1
)

// ParamHeaders says which of a tool's arguments are mirrored in HTTP headers.
type ParamHeaders struct {
	params []headerParam
}

type headerParam struct {
	header string
	path   []string
}

// ParseParamHeaders reads a schema's x-mcp-header annotations. It returns nil if
// there are none, and an error if the specification forbids one of them.
func ParseParamHeaders(inputSchema json.RawMessage) (*ParamHeaders, error) {
	if !bytes.Contains(inputSchema, []byte(headerKeyword)) {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(inputSchema))
	decoder.UseNumber()
	var schema any
	if err := decoder.Decode(&schema); err != nil {
		return nil, fmt.Errorf("the input schema is not valid JSON: %w", err)
	}
	p := new(ParamHeaders)
	if err := p.walk(schema, nil, true); err != nil || len(p.params) == 0 {
		return nil, err
	}
	return p, nil
}

// walk visits a schema or a list of them. reachable means that only "properties"
// keys lead to it from the root.
func (p *ParamHeaders) walk(node any, path []string, reachable bool) error {
	if list, ok := node.([]any); ok {
		for _, item := range list {
			if err := p.walk(item, path, false); err != nil {
				return err
			}
		}
	}
	schema, _ := node.(map[string]any)
	for _, keyword := range slices.Sorted(maps.Keys(schema)) {
		var err error
		switch value := schema[keyword]; keyword {
		case headerKeyword:
			err = p.add(schema, path, reachable)
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			named, _ := value.(map[string]any)
			for _, name := range slices.Sorted(maps.Keys(named)) {
				if err = p.walk(named[name], append(path, name), reachable && keyword == "properties"); err != nil {
					break
				}
			}
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
			"unevaluatedProperties", "propertyNames", "oneOf", "anyOf", "allOf", "not", "if", "then", "else", "contentSchema":
			err = p.walk(value, path, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *ParamHeaders) add(schema map[string]any, path []string, reachable bool) error {
	name, _ := schema[headerKeyword].(string)
	header := http.CanonicalHeaderKey("Mcp-Param-" + name)
	var problem string
	switch {
	case !reachable || len(path) == 0:
		problem = `is not on a property that "properties" keys alone lead to`
	case name == "" || strings.ContainsFunc(name, func(r rune) bool { return !isTokenChar(r) }):
		problem = "is not a valid header name"
	case !isHeaderType(schema["type"]):
		problem = "is on a property that is not a string, an integer or a boolean"
	case slices.ContainsFunc(p.params, func(other headerParam) bool { return other.header == header }):
		problem = "is used twice"
	default:
		p.params = append(p.params, headerParam{header, slices.Clone(path)})
		return nil
	}
	return fmt.Errorf("%s %.64q at %.128q %s", headerKeyword, name, strings.Join(path, "."), problem)
}

func isTokenChar(r rune) bool {
	return r > ' ' && r <= '~' && !strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

// isHeaderType also allows such a type to be nullable.
func isHeaderType(declared any) bool {
	types, ok := declared.([]any)
	if !ok {
		types = []any{declared}
	}
	found := false
	for _, t := range types {
		switch name, _ := t.(string); name {
		case "string", "integer", "boolean":
			found = true
		case "null":
		default:
			return false
		}
	}
	return found
}

// Header returns the Mcp-Param-* headers for a call, or nil if it needs none.
// p may be nil.
func (p *ParamHeaders) Header(arguments json.RawMessage) http.Header {
	if p == nil {
		return nil
	}
	var header http.Header
	for _, param := range p.params {
		if text, ok := headerText(rawjson.Get(arguments, param.path...)); ok {
			if header == nil {
				header = http.Header{}
			}
			header[param.header] = []string{transport.EncodeHeaderValue(text)}
		}
	}
	return header
}

// headerText reports false for a value that has no header: one that is absent,
// null, compound, or a number other than a safe integer.
func headerText(value json.RawMessage) (string, bool) {
	if text, ok := rawjson.String(value); ok {
		return text, true
	}
	if _, ok := rawjson.Bool(value); ok {
		return string(value), true
	}
	n, err := strconv.ParseFloat(string(value), 64)
	if err != nil || n != math.Trunc(n) || math.Abs(n) > maxSafeInteger {
		return "", false
	}
	return strconv.FormatInt(int64(n), 10), true
}

// WithoutNulls returns arguments less the mirrored parameters that are null.
// Arguments that are not valid JSON come back unchanged.
func (p *ParamHeaders) WithoutNulls(arguments json.RawMessage) json.RawMessage {
	if !json.Valid(arguments) {
		return arguments
	}
	for _, param := range p.params {
		if rawjson.IsNull(rawjson.Get(arguments, param.path...)) {
			arguments = withoutNull(arguments, param.path)
		}
	}
	return arguments
}

func withoutNull(obj json.RawMessage, path []string) json.RawMessage {
	if !rawjson.IsObject(obj) {
		return obj
	}
	out := []byte{'{'}
	for key, value := range rawjson.Members(obj) {
		if key == path[0] && len(path) > 1 {
			value = withoutNull(value, path[1:])
		} else if key == path[0] && rawjson.IsNull(value) {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(rawjson.AppendQuote(out, key), ':'), value...)
	}
	return append(out, '}')
}
