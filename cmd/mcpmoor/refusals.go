package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

var anthropicKey = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// refusals says why providers refuse an input schema from a host that does not
// rewrite it. Strict modes and Gemini's subsets refuse far more, which shows in
// the notes of their rewrites.
func refusals(inputSchema json.RawMessage) (reasons []string) {
	addf := func(format string, args ...any) { reasons = append(reasons, fmt.Sprintf(format, args...)) }
	root := decoded[schema](inputSchema)
	if decoded[string](root["type"]) != "object" {
		addf(`MCP and the providers need "type": "object" at the top of its input schema`)
	}
	for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
		if root[keyword] != nil {
			addf("Anthropic and OpenAI refuse %q at the top of its input schema", keyword)
		}
	}
	for _, keyword := range []string{"enum", "const", "not"} {
		if root[keyword] != nil {
			addf("OpenAI refuses %q at the top of its input schema", keyword)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(root.named("properties"))) {
		if !anthropicKey.MatchString(key) {
			addf(`Anthropic refuses the property name %q: it takes up to 64 letters, digits, "_", "." and "-"`, key)
		}
	}
	for _, path := range bareArrays(root, "") {
		addf(`OpenAI and Gemini refuse the array %s, which has no schema under "items"`, strings.TrimPrefix(path, "."))
	}
	if err := compileSchema(inputSchema); err != nil {
		addf("its input schema is not valid: %v", err)
	} else if root["$schema"] != nil {
		delete(root, "$schema")
		undeclared, _ := json.Marshal(root) // it was decoded from JSON
		if err := compileSchema(undeclared); err != nil {
			addf("Anthropic reads every input schema as draft 2020-12, where this one is not valid: %v", err)
		}
	}
	return reasons
}

// bareArrays returns the paths of the arrays that do not say what they hold.
func bareArrays(s schema, path string) (paths []string) {
	if s == nil {
		return nil
	}
	if slices.Contains(s.ownTypes(), "array") && s.child("items") == nil && s.list("items") == nil {
		paths = append(paths, path)
	}
	for _, item := range slices.Concat([]schema{s.child("items")}, s.list("items"), s.list("prefixItems")) {
		paths = append(paths, bareArrays(item, path+"[]")...)
	}
	for _, branch := range s.combined() {
		paths = append(paths, bareArrays(branch, path)...)
	}
	for _, keyword := range []string{"properties", "patternProperties", "$defs", "definitions"} {
		named := s.named(keyword)
		for _, name := range slices.Sorted(maps.Keys(named)) {
			paths = append(paths, bareArrays(named[name], path+"."+name)...)
		}
	}
	return append(paths, bareArrays(s.child("additionalProperties"), path+".*")...)
}

// compileSchema judges a schema, if there is one, by the draft that it names, else
// by 2020-12. It loads nothing.
func compileSchema(raw json.RawMessage) error {
	if raw == nil {
		return nil
	}
	const name = "mcp://tool/schema"
	compiler := jsonschema.NewCompiler()
	compiler.Draft = jsonschema.Draft2020
	compiler.LoadURL = func(url string) (io.ReadCloser, error) {
		return nil, fmt.Errorf("it refers to %s, which hosts do not load", url)
	}
	err := compiler.AddResource(name, bytes.NewReader(withGoPatterns(raw)))
	if err == nil {
		_, err = compiler.Compile(name)
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for len(invalid.Causes) > 0 {
			invalid = invalid.Causes[0]
		}
		return fmt.Errorf("at %s: %s", invalid.InstanceLocation, invalid.Message)
	}
	if failed, ok := errors.AsType[*jsonschema.SchemaError](err); ok && failed.Err != nil {
		return errors.New(strings.NewReplacer("jsonschema: ", "", name, "").Replace(failed.Err.Error()))
	}
	return err
}

// withGoPatterns replaces the patterns that Go cannot read. They may be sound
// JavaScript, and the compiler would stop at the first.
func withGoPatterns(raw json.RawMessage) json.RawMessage {
	unreadable := func(pattern string) bool {
		_, err := regexp.Compile(pattern)
		return err != nil
	}
	if elements := decoded[[]json.RawMessage](raw); elements != nil {
		for i, element := range elements {
			elements[i] = withGoPatterns(element)
		}
		raw, _ = json.Marshal(elements) // it was decoded from JSON
	} else if object := decoded[members](raw); object != nil {
		if unreadable(decoded[string](object["pattern"])) {
			delete(object, "pattern")
		}
		if patterns := decoded[members](object["patternProperties"]); patterns != nil {
			for i, pattern := range slices.Sorted(maps.Keys(patterns)) {
				if unreadable(pattern) {
					patterns["pattern "+strconv.Itoa(i)] = patterns[pattern]
					delete(patterns, pattern)
				}
			}
			object["patternProperties"], _ = json.Marshal(patterns)
		}
		for name, member := range object {
			object[name] = withGoPatterns(member)
		}
		raw, _ = json.Marshal(object)
	}
	return raw
}
