package schemafit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

func TestRestore(t *testing.T) {
	const pair = `{"properties":{"kept":{"type":["string","null"]},"gone":{"type":["string","null"],"enum":["a"]},"n":{"type":"integer"}}}`
	const either = `{"properties":{"a":{"type":["string","null"]},"b":{"type":["string","null"]}},"oneOf":[{"required":["a"]},{"required":["b"]}]}`
	const pets = `{"anyOf":[{"properties":{"lives":{"type":["integer","null"]}},"additionalProperties":false},` +
		`{"properties":{"bark":{"type":"string"}},"additionalProperties":false}]}`
	const closed, nullable = `,"additionalProperties":false`, `{"type":["string","null"]}`
	tagged := func(rest string) string {
		return `{"anyOf":[{"properties":{"kind":{"const":"a"},"due":` + nullable + `,"patch":{"properties":{"note":` + nullable + `}}},"required":["kind","due"]` + rest +
			`},{"properties":{"kind":{"const":"b"},"due":{"type":"string"},"owner":` + nullable + `},"required":["kind","owner"]` + rest + `}]}`
	}
	for _, c := range []struct{ rules, source, arguments, want string }{
		{"openai-strict", either, `{"a":"x","b":null}`, `{"a":"x"}`},
		{"openai-strict", either, `{"a":null,"b":null}`, `{"a":null}`},
		{"openai-strict", tagged(""), `{"kind":"a","due":null,"patch":{"note":null},"owner":null}`, `{"kind":"a","due":null,"patch":{"note":null}}`},
		{"openai-strict", tagged(closed), `{"kind":"a","due":null,"patch":{"note":null},"owner":null}`, `{"kind":"a","due":null,"patch":{"note":null}}`},
		{"openai-strict", tagged(closed), `{"kind":"b","due":null,"patch":null,"owner":null}`, `{"kind":"b","owner":null}`},
		{"openai-strict", tagged(closed), `{"kind":"c","due":null,"patch":null,"owner":null}`, `{"kind":"c","due":null,"owner":null}`},
		{"gemini", withX(`{"enum":["","\"\""]}`), `{"x":"\"\"_2"}`, `{"x":""}`},
		{"openai-strict", pets, `{"lives":null,"bark":"x"}`, `{"bark":"x"}`},
		{"openai-strict", pets, `{"lives":null,"bark":null}`, `{"lives":null}`},
		{"openai-strict", pair, `{"n":12345678901234567890,"gone":null,"kept":null}`, `{"n":12345678901234567890,"kept":null}`},
		{"openai-strict", pair, `{ "n": 1.0, "other": null }`, `{ "n": 1.0, "other": null }`},
		{"openai-strict", withX(`{"$ref":"#/$defs/N"}`, list), `{"x":{"next":{"next":{"next":null}}}}`, `{"x":{"next":{"next":{}}}}`},
		{"openai-strict", withX(`{"anyOf":[` + pair + `,{"type":"string"}]}`), `{"x":{"gone":null}}`, `{"x":{}}`},
		{"anthropic", `{"properties":{"a b":{},"map":{"type":"object"}}}`, `{"a_b":1,"map":{"a_b":2}}`, `{"a b":1,"map":{"a_b":2}}`},
		{"anthropic", `{"properties":{"a b":{}}}`, `{"a b":1}`, `{"a b":1}`},
		{"anthropic", `{"properties":{"a b":{}}}`, `{"a b":1,"a_b":2}`, `the argument "a b" is given under two names`},
		{"anthropic", `{"properties":{"a b":{}}}`, `{`, `the arguments are not JSON`},
		{"gemini", withX(`{"type":"array","items":{"enum":[1,"1",true]}}`), `{"x":["1_2","1","true",1]}`, `{"x":[1,"1",true,1]}`},
		{"gemini", withX(`{"anyOf":[{"enum":[1]},{"type":"string"}]}`, `,"allOf":[{"properties":{"a-b":{}}}]`), `{"x":"1"}`, `{"x":"1"}`},
	} {
		res, err := new(Workspace).Rewrite([]byte(c.source), allRules[c.rules])
		if err != nil {
			t.Fatal(err)
		}
		got, err := res.Restore([]byte(c.arguments))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != c.want {
			t.Errorf("%s %s: %s became %s, want %s", c.rules, c.source, c.arguments, got, c.want)
		}
	}
}

func TestRestoreThroughNestedUnions(t *testing.T) {
	const branch = `{"properties":{"a b":{"$ref":"#/$defs/U"}},"required":["a b"]}`
	res, err := new(Workspace).Rewrite([]byte(withX(`{"$ref":"#/$defs/U"}`, `,"$defs":{"U":{"anyOf":[{"$ref":"#/$defs/U"},`, branch, ",", branch, `]}}`)), Anthropic)
	if err != nil {
		t.Fatal(err)
	}
	got, err := res.Restore([]byte(`{"x":` + nest(200, `{"a_b":`, `{}`, `}`) + `}`))
	if want := `{"x":` + nest(200, `{"a b":`, `{}`, `}`) + `}`; err != nil || string(got) != want {
		t.Errorf("got %.80s, %v", got, err)
	}
}

// TestRoundTrip draws schemas, and arguments that are valid for them. It puts the
// arguments in the form that the rewritten schema asks for, as a model would, and
// demands that they are valid for it and restore to themselves.
func TestRoundTrip(t *testing.T) {
	for name, rules := range allRules {
		t.Run(name, func(t *testing.T) {
			tried, changed := 0, 0
			for seed := range uint64(200) {
				g := generator{Rand: rand.New(rand.NewPCG(seed, 0)), defs: jsonObject{}}
				drawn := g.object(1 + int(seed%3))
				drawn.schema["$defs"] = g.defs
				source := encode(t, drawn.schema)
				res, err := new(Workspace).Rewrite(source, rules)
				if err != nil && rules.strict {
					continue
				} else if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				checkRules(t, name, res.Schema)
				root := as[jsonObject](decode(t, res.Schema))
				original, rewritten := compile(t, drawn.schema), compile(t, withoutNullable(root))
				for range 4 {
					want := decode(t, encode(t, drawn.value()))
					sent, ok := forward(root, root, want)
					if err := original.Validate(want); err != nil || !ok || rewritten.Validate(sent) != nil {
						t.Fatalf("seed %d: %s (%v) does not fit as %s\n%s\n%s", seed, encode(t, want), err, encode(t, sent), source, res.Schema)
					}
					got := json.RawMessage(encode(t, sent))
					if res.Restore != nil {
						got, err = res.Restore(got)
					}
					if err != nil || !reflect.DeepEqual(decode(t, got), want) {
						t.Fatalf("seed %d: %s came back as %s (%v)\n%s\n%s", seed, encode(t, want), got, err, source, res.Schema)
					}
					if tried++; !reflect.DeepEqual(sent, want) {
						changed++
					}
				}
			}
			if tried < 300 || changed < 100 && rules != OpenAI {
				t.Errorf("only %d arguments were tried, %d in another form", tried, changed)
			}
		})
	}
}

func encode(t *testing.T, v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func compile(t *testing.T, schema any) *jsonschema.Schema {
	compiled, err := jsonschema.CompileString("mem:schema", string(encode(t, schema)))
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

// withoutNullable respells OpenAPI as JSON Schema.
func withoutNullable(v any) any {
	switch v := v.(type) {
	case []any:
		out := make([]any, len(v))
		for i := range v {
			out[i] = withoutNullable(v[i])
		}
		return out
	case jsonObject:
		out := jsonObject{}
		for key := range v {
			out[key] = withoutNullable(v[key])
		}
		if v["nullable"] == true {
			return jsonObject{"anyOf": []any{out, jsonObject{"type": "null"}}}
		}
		return out
	}
	return v
}

// forward writes v as the schema asks, going only by what a model is shown.
func forward(root, s jsonObject, v any) (any, bool) {
	if v == nil && s["nullable"] == true {
		return nil, true
	}
	if ref, ok := s["$ref"].(string); ok {
		return forward(root, as[jsonObject](as[jsonObject](root["$defs"])[strings.TrimPrefix(ref, "#/$defs/")]), v)
	}
	if branches := slices.Concat(as[[]any](s["anyOf"]), as[[]any](s["oneOf"])); branches != nil {
		for _, branch := range branches {
			if out, ok := forward(root, as[jsonObject](branch), v); ok {
				return out, true
			}
		}
		return nil, false
	}
	if only, ok := s["const"]; ok {
		return v, only == v
	}
	if values, ok := s["enum"].([]any); ok && !slices.Contains(values, v) {
		spelled, _ := json.Marshal(v)
		return string(spelled), slices.Contains(values, any(string(spelled)))
	}
	allowed := func(kinds ...string) bool {
		return s["type"] == nil || slices.ContainsFunc(kinds, func(k string) bool { return strings.Contains(fmt.Sprint(s["type"]), k) })
	}
	switch v := v.(type) {
	case jsonObject:
		out, ok := forwardObject(root, s, v)
		return out, ok && allowed("object")
	case []any:
		out, ok := make([]any, len(v)), allowed("array")
		for i := 0; i < len(v) && ok; i++ {
			out[i], ok = forward(root, as[jsonObject](s["items"]), v[i])
		}
		return out, ok
	case json.Number:
		return v, allowed("number", "integer")
	case string:
		return v, allowed("string")
	case bool:
		return v, allowed("boolean")
	}
	return nil, allowed("null")
}

func forwardObject(root, s, v jsonObject) (jsonObject, bool) {
	properties := jsonObject{}
	for _, part := range append(as[[]any](s["allOf"]), s) {
		for shown, p := range as[jsonObject](as[jsonObject](part)["properties"]) {
			properties[shown] = p
		}
	}
	out := jsonObject{}
	for _, name := range as[[]any](s["required"]) {
		out[as[string](name)] = nil
	}
	for key, member := range v {
		shown := key
		for name, p := range properties {
			if strings.Contains(as[string](as[jsonObject](p)["description"]), "also called "+strconv.Quote(key)) {
				shown = name
			}
		}
		schema, ok := properties[shown]
		if !ok {
			schema = s["additionalProperties"]
		}
		if out[shown], ok = forward(root, as[jsonObject](schema), member); !ok {
			return nil, false
		}
	}
	return out, true
}

// drawn is a random schema, and a source of values for it.
type drawn struct {
	schema   jsonObject
	value    func() any
	nullable bool
}

type generator struct {
	*rand.Rand
	defs jsonObject
}

func (g generator) among(schema jsonObject, values ...any) drawn {
	return drawn{schema, func() any { return values[g.IntN(len(values))] }, slices.Contains(values, nil)}
}

func (g generator) scalar() drawn {
	return []drawn{
		g.among(jsonObject{"type": "string", "maxLength": 9}, "", "1", "null"),
		g.among(jsonObject{"type": "integer", "exclusiveMinimum": 0}, 1, json.Number("12345678901234567890")),
		g.among(jsonObject{"type": "boolean", "default": true}, true, false),
		g.among(jsonObject{"type": []string{"string", "number", "null"}}, "2", 2.5, nil),
		g.among(jsonObject{"type": "integer", "enum": []any{1, 2}}, 1, 2),
		g.among(jsonObject{"enum": []any{"a", 3, false, nil}}, "a", 3, false, nil),
		g.among(jsonObject{"const": 7}, 7),
		g.among(jsonObject{"type": []string{"string", "null"}, "enum": []any{"", "a", nil}}, "", "a", nil),
	}[g.IntN(8)]
}

func (g generator) any(depth int) drawn {
	if depth == 0 {
		return g.scalar()
	}
	switch g.IntN(16) {
	case 0, 1, 2:
		return g.object(depth - 1)
	case 3, 4:
		inner := g.any(depth - 1)
		return drawn{schema: jsonObject{"type": "array", "items": inner.schema}, value: func() any { return []any{inner.value(), inner.value()} }}
	case 5:
		return drawn{schema: jsonObject{"type": "object", "additionalProperties": jsonObject{"type": "string"}},
			value: func() any { return jsonObject{"page_size": "1"} }}
	case 6:
		return g.either(g.any(depth-1), g.among(jsonObject{"type": "null"}, nil), "anyOf")
	case 7, 8:
		return g.either(g.tagged(depth, "a"), g.tagged(depth, "b"), []string{"anyOf", "oneOf"}[g.IntN(2)])
	case 9:
		inner := g.any(depth - 1)
		inner.schema = g.define(inner.schema)
		return inner
	case 10:
		return g.chain()
	case 11:
		whole := g.object(depth - 1)
		whole.schema = jsonObject{"allOf": []any{whole.schema, jsonObject{"type": "object", "maxProperties": 99}}}
		return whole
	}
	return g.scalar()
}

func (g generator) define(schema jsonObject) jsonObject {
	name := fmt.Sprint("d", len(g.defs))
	g.defs[name] = schema
	return jsonObject{"$ref": "#/$defs/" + name}
}

// chain is a recursive schema.
func (g generator) chain() drawn {
	item, properties := g.scalar(), jsonObject{}
	ref := g.define(jsonObject{"type": "object", "properties": properties, "required": []string{"the item"}})
	properties["the item"], properties["next"] = item.schema, ref
	return drawn{schema: ref, value: func() any {
		link := jsonObject{"the item": item.value()}
		for range g.IntN(5) {
			link = jsonObject{"the item": item.value(), "next": link}
		}
		return link
	}}
}

func (g generator) either(a, b drawn, keyword string) drawn {
	value := func() any { return []drawn{a, b}[g.IntN(2)].value() }
	return drawn{jsonObject{keyword: []any{a.schema, b.schema}}, value, a.nullable || b.nullable}
}

func (g generator) tagged(depth int, tag string) drawn {
	d := g.object(depth - 1)
	as[jsonObject](d.schema["properties"])["tag"] = jsonObject{"const": tag}
	d.schema["required"] = append(as[[]string](d.schema["required"]), "tag")
	return drawn{schema: d.schema, value: func() any {
		v := as[jsonObject](d.value())
		v["tag"] = tag
		return v
	}}
}

var propertyNames = []string{"a", "page[size]", "page_size", "page size", "x-y", "1st", "名前", "", "$ref", strings.Repeat("long", 20)}

func (g generator) object(depth int) drawn {
	properties, required := jsonObject{}, []string{}
	var fill []func(jsonObject)
	for _, i := range g.Perm(len(propertyNames))[:1+g.IntN(4)] {
		name, p, needed := propertyNames[i], g.any(depth), g.IntN(2) == 0
		if properties[name] = p.schema; needed {
			required = append(required, name)
		}
		fill = append(fill, func(v jsonObject) {
			// Where all is required, an absent property that may be null cannot be told from a null one.
			if needed || p.nullable || g.IntN(2) == 0 {
				v[name] = p.value()
			}
		})
	}
	return drawn{schema: jsonObject{"type": "object", "properties": properties, "required": required}, value: func() any {
		v := jsonObject{}
		for _, f := range fill {
			f(v)
		}
		return v
	}}
}
