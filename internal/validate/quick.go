package validate

import (
	"encoding/json"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	typeNull = 1 << iota
	typeBoolean
	typeInteger
	typeFraction
	typeString
	typeArray
	typeObject
	typeAny = 1<<iota - 1
)

func typeBit(name any) int {
	switch name {
	case "null":
		return typeNull
	case "boolean":
		return typeBoolean
	case "integer":
		return typeInteger
	case "number":
		return typeInteger | typeFraction
	case "string":
		return typeString
	case "array":
		return typeArray
	case "object":
		return typeObject
	}
	return 0
}

// A quick recognises valid instances of the common keywords on the raw text.
// It only ever vouches: what it does not accept goes to the full validator.
// A nil quick accepts everything.
type quick struct {
	types           int // none for a schema that is beyond it
	values          map[string]bool
	bounded         bool
	low, high       float64     // exclusive, so that rounding cannot let a number through
	lowest, highest json.Number // the inclusive bounds, which pass when spelled alike
	length          span
	count           span
	pattern         pattern
	properties      map[string]property
	required        int
	additional      *quick
	items           *quick
	all, anyOf      []*quick
}

type span struct{ min, max int }

func (s span) holds(n int) bool { return s.min <= n && n <= s.max }

type property struct {
	schema   *quick
	declared bool
	bit      uint64 // set for a required one
}

func newQuick(doc *document) *quick {
	b := quickBuilder{doc, map[string]*quick{}}
	defs, _ := doc.root["$defs"].(object)
	for name := range defs {
		b.defs[name] = new(quick)
	}
	for name, def := range defs {
		*b.defs[name] = *b.build(def)
	}
	return b.build(doc.root)
}

type quickBuilder struct {
	doc  *document
	defs map[string]*quick
}

func (b quickBuilder) build(schema any) *quick {
	if schema == false {
		return &quick{}
	}
	unlimited := span{0, math.MaxInt}
	q := &quick{types: typeAny, low: math.Inf(-1), high: math.Inf(1), length: unlimited, count: unlimited}
	keywords, _ := schema.(object)
	for key, value := range keywords {
		list, _ := value.([]any)
		text, _ := value.(string)
		number, _ := value.(json.Number)
		f, _ := number.Float64()
		switch key {
		case "$defs", "properties", "required":
		case "$ref":
			q.all = append(q.all, b.defs[strings.TrimPrefix(text, defsPrefix)])
		case "allOf":
			q.all = append(q.all, b.buildEach(list)...)
		case "anyOf":
			q.anyOf = b.buildEach(list)
		case "type":
			q.types = 0
			for _, name := range list {
				q.types |= typeBit(name)
			}
		case "const":
			q.all = append(q.all, b.build(object{"enum": []any{value}}))
		case "enum":
			q.values = map[string]bool{}
			for _, item := range list {
				if spelled, err := json.Marshal(item); err == nil {
					q.values[string(spelled)] = true
				}
			}
		case "minimum", "exclusiveMinimum":
			q.bounded, q.low = true, max(q.low, f)
		case "maximum", "exclusiveMaximum":
			q.bounded, q.high = true, min(q.high, f)
		case "minLength":
			q.length.min = int(f)
		case "maxLength":
			q.length.max = int(f)
		case "minItems":
			q.count.min = int(f)
		case "maxItems":
			q.count.max = int(f)
		case "pattern":
			q.pattern = b.doc.patterns[text]
		case "additionalProperties":
			q.additional = b.build(value)
		case "items":
			q.items = b.build(value)
		default:
			return &quick{}
		}
	}
	if keywords["exclusiveMinimum"] == nil && keywords["exclusiveMaximum"] == nil {
		q.lowest, _ = keywords["minimum"].(json.Number)
		q.highest, _ = keywords["maximum"].(json.Number)
	}
	members, _ := keywords["properties"].(object)
	required, _ := keywords["required"].([]any)
	if q.required = len(required); q.required > 64 {
		return &quick{}
	}
	q.properties = make(map[string]property, len(members))
	for name, member := range members {
		q.properties[name] = property{schema: b.build(member), declared: true}
	}
	for i, item := range required {
		name, _ := item.(string)
		p := q.properties[name]
		p.bit = 1 << i
		q.properties[name] = p
	}
	return q
}

func (b quickBuilder) buildEach(list []any) (out []*quick) {
	for _, schema := range list {
		out = append(out, b.build(schema))
	}
	return out
}

func (q *quick) accepts(instance []byte) bool {
	budget := 1<<16 + 64*len(instance)
	return q.check(rawjson.Get(instance), &budget, maxSchemaDepth)
}

// check takes a value without surrounding space, or nil for null. The budget is in bytes read.
func (q *quick) check(v []byte, budget *int, depth int) bool {
	if q == nil {
		return true
	}
	if *budget -= 16 + len(v); *budget < 0 || depth == 0 {
		return false
	}
	if v == nil {
		v = []byte("null")
	}
	if q.values != nil && !q.values[string(v)] || !q.checkOwn(v, budget, depth) {
		return false
	}
	for _, other := range q.all {
		if !other.check(v, budget, depth-1) {
			return false
		}
	}
	return q.anyOf == nil || slices.ContainsFunc(q.anyOf, func(other *quick) bool { return other.check(v, budget, depth-1) })
}

func (q *quick) checkOwn(v []byte, budget *int, depth int) bool {
	switch v[0] {
	case 'n':
		return q.types&typeNull != 0
	case 't', 'f':
		return q.types&typeBoolean != 0
	case '"':
		return q.types&typeString != 0 && q.checkString(v, budget)
	case '[':
		return q.types&typeArray != 0 && q.checkArray(v, budget, depth)
	case '{':
		return q.types&typeObject != 0 && q.checkObject(v, budget, depth)
	}
	kind := typeInteger
	if slices.ContainsFunc(v, func(c byte) bool { return c == '.' || c > '9' }) {
		kind = typeFraction
	}
	if q.types&kind == 0 || !q.bounded {
		return q.types&kind != 0
	}
	if len(v) > 32 {
		return false
	}
	f, err := strconv.ParseFloat(string(v), 64)
	return err == nil && (q.low < f || string(v) == string(q.lowest)) && (f < q.high || string(v) == string(q.highest))
}

func (q *quick) checkString(v []byte, budget *int) bool {
	if q.length == (span{0, math.MaxInt}) && q.pattern.Regexp == nil {
		return true
	}
	if *budget -= len(v) * (q.pattern.size / 4); *budget < 0 {
		return false
	}
	s, _ := rawjson.String(v)
	return q.length.holds(utf8.RuneCountInString(s)) && (q.pattern.Regexp == nil || q.pattern.MatchString(s))
}

func (q *quick) checkArray(v []byte, budget *int, depth int) bool {
	n := 0
	for item := range rawjson.Elements(v) {
		if n++; !q.items.check(item, budget, depth-1) {
			return false
		}
	}
	return q.count.holds(n)
}

func (q *quick) checkObject(v []byte, budget *int, depth int) bool {
	if len(q.properties) == 0 && q.additional == nil {
		return true
	}
	var present uint64
	for name, value := range rawjson.Members(v) {
		p := q.properties[name]
		if present |= p.bit; !p.declared {
			p.schema = q.additional
		}
		if !p.schema.check(value, budget, depth-1) {
			return false
		}
	}
	return bits.OnesCount64(present) == q.required
}
