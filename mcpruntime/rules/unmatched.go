package rules

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
	"github.com/mcpmoor/mcpmoor/internal/wildcard"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// faults says what the rule names that does not exist. Each continues a
// sentence that starts with the rule's name.
func (r *rule) faults(listings []mcpruntime.Listing, servers []string) []string {
	if r.server != "" && !matchesAny(r.server, servers) {
		return []string{fmt.Sprintf("can never match: there is no server %q", r.server)}
	}
	var faults []string
	for _, pattern := range r.after {
		if !matchesAny(pattern, servers) {
			faults = append(faults, fmt.Sprintf(`can never match after %q: there is no such server`, pattern))
		}
	}

	toolFound, lacking := false, slices.Clone(r.conditions)
	for _, l := range listings {
		if !r.reaches(l.Server) {
			continue
		}
		if !l.Complete {
			return faults
		}
		for _, tool := range l.Tools {
			if !wildcard.Match(r.tool, tool.Name) {
				continue
			}
			toolFound = true
			lacking = slices.DeleteFunc(lacking, func(c *condition) bool { return mayHave(tool.InputSchema, c.key, c.restricts) })
			if len(lacking) == 0 {
				return faults
			}
		}
	}
	if !toolFound {
		return append(faults, fmt.Sprintf("can never match: there is no tool %q (a rule takes a server's own name for it)", r.tool))
	}
	return append(faults, fmt.Sprintf("can never match: none of its tools has the argument %q", lacking[0].key))
}

// mayHave reports whether a value of a schema may hold a dotted key. A schema
// that lists properties is taken to list them all, unless it says otherwise. One
// that says nothing, or refers to another, may hold anything.
func mayHave(schema json.RawMessage, key string, anyCase bool) bool {
	if key == "" || rawjson.Get(schema, "$ref") != nil || rawjson.Get(schema, "patternProperties") != nil {
		return true
	}
	if more := rawjson.Get(schema, "additionalProperties"); more != nil && string(more) != "false" {
		return true
	}
	properties := rawjson.Get(schema, "properties")
	for name, property := range rawjson.Members(properties) {
		if head, rest := toolargs.CutKey(key, name); (head == name || anyCase && strings.EqualFold(head, name)) && mayHave(property, rest, anyCase) {
			return true
		}
	}
	var inner []json.RawMessage
	for _, keyword := range []string{"anyOf", "oneOf", "allOf", "prefixItems", "items", "then", "else"} {
		if value := rawjson.Get(schema, keyword); rawjson.IsObject(value) {
			inner = append(inner, value)
		} else {
			inner = slices.AppendSeq(inner, rawjson.Elements(value))
		}
	}
	if properties == nil && inner == nil {
		return !slices.Contains([]string{"string", "number", "integer", "boolean", "null"}, rawjson.StringAt(schema, "type"))
	}
	return slices.ContainsFunc(inner, func(s json.RawMessage) bool { return mayHave(s, key, anyCase) })
}
