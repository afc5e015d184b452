package validate

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

// maxDigits bounds a number's length and its exponent. Exact arithmetic
// expands 1e999999999 in memory.
const maxDigits = 1000

func isHuge(number json.Number) bool {
	e := strings.IndexAny(string(number), "eE")
	if e < 0 || len(number) > maxDigits {
		return len(number) > maxDigits
	}
	exponent, err := strconv.Atoi(string(number[e+1:]))
	return err != nil || exponent > maxDigits || exponent < -maxDigits
}

// findHugeNumber returns the path of a number in value that is too costly to compare.
func findHugeNumber(value any) (path string, found bool) {
	switch value := value.(type) {
	case json.Number:
		return "", isHuge(value)
	case []any:
		for i, item := range value {
			if path, found = findHugeNumber(item); found {
				return indexStep(strconv.Itoa(i)) + path, true
			}
		}
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if path, found = findHugeNumber(value[name]); found {
				return keyStep(name) + path, true
			}
		}
	}
	return "", false
}

// A meter bounds the library's work beforehand, since it cannot be interrupted
// and forty nested anyOf make a trillion branches. It takes every branch that
// the library might. A step is about a tenth of a microsecond.
type meter struct {
	doc   *document
	steps int
}

func affordable(doc *document, s *jsonschema.Schema, value any, size int) bool {
	m := meter{doc, 2_000_000 + 8*min(size, 1<<20)}
	return m.visit(s, value, 0)
}

func (m *meter) spend(steps int) bool {
	m.steps -= steps
	return m.steps >= 0
}

func (m *meter) visit(s *jsonschema.Schema, value any, depth int) bool {
	if s == nil {
		return true
	}
	// Each failure spells out its whole path, piece by piece.
	if depth > 4*maxDepth || !m.spend(10+depth+depth*depth/16+len(s.Required)) {
		return false
	}
	if compared := len(s.Enum) + len(s.Constant); compared > 0 || s.UniqueItems {
		if !m.spend((compared + 10) * weight(value)) {
			return false
		}
	}
	inPlace := slices.Concat([]*jsonschema.Schema{s.Ref, s.Not, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf)
	for _, other := range slices.AppendSeq(inPlace, maps.Values(s.DependentSchemas)) {
		if !m.visit(other, value, depth+1) {
			return false
		}
	}
	switch value := value.(type) {
	case string:
		if s.Pattern != nil {
			return m.match(s.Pattern.String(), value)
		}
		return m.spend(len(value) / 128)
	case json.Number:
		return m.spend(weight(value))
	case []any:
		return m.visitArray(s, value, depth+1)
	case object:
		return m.visitObject(s, value, depth+1)
	}
	return true
}

func (m *meter) match(expr, text string) bool {
	return m.spend(1 + int(min(int64(len(text))*int64(m.doc.patterns[expr].size)/32, 1<<30)))
}

func (m *meter) visitArray(s *jsonschema.Schema, items []any, depth int) bool {
	for i, item := range items {
		own := s.Items2020
		if i < len(s.PrefixItems) {
			own = s.PrefixItems[i]
		}
		if !m.spend(1) || !m.visit(own, item, depth) || !m.visit(s.Contains, item, depth) || !m.visit(s.UnevaluatedItems, item, depth) {
			return false
		}
	}
	return true
}

func (m *meter) visitObject(s *jsonschema.Schema, members object, depth int) bool {
	additional, _ := s.AdditionalProperties.(*jsonschema.Schema)
	for name, member := range members {
		own, declared := s.Properties[name]
		if !declared {
			own = additional
		}
		if !m.spend(1+len(name)/16+len(s.DependentRequired[name])*(10+depth)) || !m.visit(own, member, depth+len(name)/64) ||
			!m.visit(s.PropertyNames, name, depth) || !m.visit(s.UnevaluatedProperties, member, depth) {
			return false
		}
		for expr, other := range s.PatternProperties {
			if !m.match(expr.String(), name) || expr.MatchString(name) && !m.visit(other, member, depth) {
				return false
			}
		}
	}
	return m.spend((len(s.Properties) + len(s.DependentRequired)) / 2)
}

// weight is the cost of comparing value with another.
func weight(value any) int {
	total := 1
	switch value := value.(type) {
	case string:
		total += len(value) / 1024
	case json.Number:
		if total += 3 + len(value)/4; strings.ContainsAny(string(value), "eE") {
			total += 50
		}
	case []any:
		for _, item := range value {
			total += weight(item)
		}
	case object:
		for _, member := range value {
			total += weight(member)
		}
	}
	return total
}
