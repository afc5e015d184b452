package validate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	draft4 = `"$schema":"http://json-schema.org/draft-04/schema#",`
	draft7 = `"$schema":"http://json-schema.org/draft-07/schema#",`
)

// Each case has an instance that passes, and one that fails with the message.
var cases = []struct{ name, schema, good, bad, message string }{
	{"type", `{"properties":{"count":{"type":"integer"}}}`, `{"count":1.0}`, `{"count":[1]}`, "count: expected integer, but got array"},
	{"every problem", `{"required":["a","b c"],"properties":{"n":{"minimum":1}}}`, `{"a":0,"b c":null,"n":1}`, `{"n":0}`,
		`["b c"]: is required; a: is required; n: must be at least 1`},
	{"nested path", `{"properties":{"rows":{"items":{"properties":{"a/b%":{"enum":["5%",2]}}}}}}`, `{"rows":[{"a/b%":2.0}]}`,
		`{"rows":[{},{"a/b%":3}]}`, `rows[1]["a/b%"]: must be one of ["5%",2]`},
	{"unknown property", `{"properties":{"path":{}},"additionalProperties":false}`, `{"path":1}`, `{"pth":1}`, "properties 'pth' not allowed (known: path)"},
	{"required is not declared", `{"required":["a"],"additionalProperties":{"type":"null"}}`, `{"a":null}`, `{"a":1}`, "a: expected null, but got number"},
	{"exact numbers", `{"maximum":9007199254740992}`, `9007199254740992`, `9007199254740993`, "must be at most 9007199254740992"},
	{"exact multiples", `{"multipleOf":0.1}`, `0.3`, `0.35`, "must be a multiple of 0.1"},
	{"characters", `{"maxLength":2}`, `"\u00e9😀"`, `"abc"`, "length must be <= 2, but got 3"},
	{"nullable union", `{"anyOf":[{"type":"null"},{"type":"object","required":["id"]}]}`, `null`, `{}`, "id: is required"},
	{"union", `{"anyOf":[{"type":"null"},{"type":"string"}]}`, `""`, `1`,
		"fits none of the allowed forms: (expected null, but got number) or (expected string, but got number)"},
	{"oneOf", `{"oneOf":[{"minimum":1},{"maximum":3}]}`, `0`, `2`, "valid against schemas at indexes 0 and 1"},
	{"condition", `{"if":{"required":["a"]},"then":{"required":["b"]}}`, `{}`, `{"a":1}`, "b: is required"},
	{"contains", `{"contains":{"const":1}}`, `[2,1]`, `[2]`, `has too few items that match {"const":1}`},
	{"false", `{"properties":{"enum":false}}`, `{}`, `{"enum":1}`, "enum: is not allowed"},
	{"unevaluated", `{"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`, "b: is not allowed"},
	{"recursion", `{"properties":{"next":{"$ref":"#"},"n":{"type":"integer"}}}`, `{"next":{"n":1}}`, `{"next":{"next":{"n":""}}}`,
		"next.next.n: expected integer, but got string"},
	{"anchor", `{"$ref":"#n","$defs":{"x":{"$anchor":"n","type":"null"}}}`, `null`, `1`, "expected null, but got number"},
	{"embedded id", `{"$id":"https://example.com/a","$ref":"b#/$defs/c~1d","$defs":{"x":{"$id":"b","$defs":{"c/d":{"const":1}}}}}`, `1`, `2`, "must be 1"},
	{"dynamic reference", `{"$dynamicAnchor":"t","type":"array","items":{"$dynamicRef":"#t"}}`, `[[]]`, `[1]`, "[0]: expected array, but got number"},
	{"siblings of a reference", `{"$ref":"#/$defs/a","maximum":1,"$defs":{"a":{}}}`, `1`, `2`, "must be at most 1"},
	{"draft 7 hides siblings", `{` + draft7 + `"$ref":"#/definitions/a","maximum":1,"definitions":{"a":{"maximum":2}}}`, `2`, `3`, "must be at most 2"},
	{"draft 7 tuple", `{` + draft7 + `"items":[{"type":"null"}],"additionalItems":false}`, `[null]`, `[null,1]`, "[1]: is not allowed"},
	{"draft 7 dependencies", `{` + draft7 + `"dependencies":{"a":["b"]}}`, `{"b":1}`, `{"a":1}`, "property 'b' is required, if 'a' property exists"},
	{"draft 7 asserts no format", `{` + draft7 + `"type":"string","format":"email"}`, `"x"`, `1`, "expected string, but got number"},
	{"draft 4 bound", `{` + draft4 + `"minimum":1,"exclusiveMinimum":true}`, `2`, `1`, "must be greater than 1"},
	{"draft 4 bound undeclared", `{"maximum":1,"exclusiveMaximum":true}`, `0`, `1`, "must be less than 1"},
	{"unknown dialect", `{"$schema":"https://example.com/mine","type":"null"}`, `null`, `1`, "expected null, but got number"},
	{"OpenAPI nullable", `{"type":"string","nullable":true}`, `null`, `1`, "expected string or null, but got number"},
	{"nullable reference", `{"$ref":"#/$defs/a","nullable":true,"$defs":{"a":{"required":["b"],"type":"object"}}}`, `null`, `{}`, "b: is required"},
	{"nullable allOf", `{"allOf":[{"type":"string","minLength":1}],"nullable":true}`, `null`, `""`, "length must be >= 1, but got 0"},
	{"nullable oneOf", `{"oneOf":[{"type":"string","minLength":1},{"type":"number"}],"nullable":true}`, `null`, `""`, "length must be >= 1, but got 0"},
	{"ECMAScript spaces", `{"pattern":"^[a\\s-]+\\s$","maxLength":3}`, `"a\u3000\u00a0"`, `"aaa "`, "length must be <= 3, but got 4"},
	{"empty enum", `{"properties":{"a":{"enum":[],"allOf":[{}]}}}`, `{}`, `{"a":1}`, "a: is not allowed"},
	{"lookaheads", `{"pattern":"^(?=.*[A-Z)])(?=.*(\\d|_)).{3,}$"}`, `"aB1"`, `"aBc"`, `does not match pattern '^(?:.*(\\d|_))'`},
	{"negative lookahead", `{"items":{"pattern":"^(?!-)[a-z-]+$"}}`, `["a-",1]`, `["-a"]`, `[0]: must not match {"pattern":"^(?:-)","type":"string"}`},
	{"unevaluated beside a format", `{"allOf":[{"properties":{"a":{"format":"date"}}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`, "b: is not allowed"},
	{"ECMAScript escape", `{"pattern":"^[\\u0061-\\u0063]$"}`, `"b"`, `"d"`, `does not match pattern '^[\\x{0061}-\\x{0063}]$'`},

	{"lookahead in one alternative", `{"pattern":"^(?=a)a|b","maxLength":1}`, `"b"`, `"bb"`, "length must be <= 1, but got 2"},
	{"dangling reference", `{"properties":{"a":{"$ref":"#/nowhere"}},"required":["a"]}`, `{"a":1}`, `{}`, "a: is required"},
	{"malformed keywords", `{"type":"int","required":true,"enum":{},"minLength":-1,"items":3,"anyOf":{},"multipleOf":0,"maximum":1}`, `1`, `2`, "must be at most 1"},
	{"huge bound", `{"minimum":1e999999999,"enum":[1e999999999],"type":"integer"}`, `1`, `1.5`, "expected integer, but got number"},
	{"huge instance", `{"items":{"maximum":5}}`, `[5]`, `[1e999999999]`, "[0]: the number has too many digits or too large an exponent"},

	// A dropped keyword must never make the schema stricter.
	{"loss under not", `{"type":"string","not":{"pattern":"(?=a)"}}`, `"b"`, `1`, "expected string, but got number"},
	{"loss under if", `{"type":"string","if":{"pattern":"(?=a)"},"then":false}`, `"b"`, `1`, "expected string, but got number"},
	{"loss under oneOf", `{"oneOf":[{"pattern":"(?=a)","minLength":1},{"minLength":1}]}`, `"b"`, `""`,
		"fits none of the allowed forms: (length must be >= 1, but got 0) or (length must be >= 1, but got 0)"},
	{"loss behind a reference", `{"type":"string","not":{"$ref":"#/$defs/a"},"$defs":{"a":{"pattern":"(?=a)"}}}`, `"b"`, `1`, "expected string, but got number"},
	{"lost condition", `{"type":"object","if":{"format":"date"},"then":{"properties":{"a":{}}},"unevaluatedProperties":false}`, `{"a":1}`, `1`,
		"expected object, but got number"},
	{"lost property pattern", `{"patternProperties":{"(?=a)":{}},"additionalProperties":false,"required":["a"]}`, `{"a":1}`, `{}`, "a: is required"},
}

func TestValidate(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := Compile([]byte(c.schema))
			if err := s.Validate([]byte(c.good)); err != nil {
				t.Errorf("%s: %v", c.good, err)
			}
			if err := s.Validate([]byte(c.bad)); err == nil || err.Error() != c.message {
				t.Errorf("%s:\n got %v\nwant %s", c.bad, err, c.message)
			}
		})
	}
}

func TestUnusableSchemaAcceptsAllJSON(t *testing.T) {
	for _, schema := range []string{``, `null`, `7`, `{"type":`, `{"$ref":"#"}`, strings.Repeat(`{"not":`, 9999) + `{}` + strings.Repeat(`}`, 9999)} {
		s := Compile([]byte(schema))
		if err := s.Validate([]byte(`{"a":1}`)); err != nil {
			t.Errorf("%.20s: %v", schema, err)
		}
		if s.Validate([]byte(`{"a":`)) == nil {
			t.Errorf("%.20s accepts broken JSON", schema)
		}
	}
}

func TestNothingIsFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a reference was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "false.json")
	if err := os.WriteFile(file, []byte("false"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, uri := range []string{server.URL, "file://" + filepath.ToSlash(file)} {
		s := Compile(fmt.Appendf(nil, `{"$schema":%q,"$ref":%[1]q,"multipleOf":2}`, uri))
		if even, odd := s.Validate([]byte("2")), s.Validate([]byte("3")); even != nil || odd == nil {
			t.Errorf("%s: 2 gives %v, and 3 gives %v", uri, even, odd)
		}
	}
}

// Each of these would exhaust time or memory if it were evaluated.
func TestCostlyChecksAreLeftToTheServer(t *testing.T) {
	var defs []string
	for i := range 60 {
		defs = append(defs, fmt.Sprintf(`"%d":{"anyOf":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[2]d"}]}`, i, i+1))
	}
	for name, c := range map[string][2]string{
		"fan-out in the schema":   {`{"$ref":"#/$defs/0","$defs":{` + strings.Join(defs, ",") + `,"60":false}}`, `1`},
		"fan-out in the instance": {`{"minItems":1,"anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`, strings.Repeat("[", 60) + strings.Repeat("]", 60)},
		"long locations":          {`{"properties":{"` + strings.Repeat("x", 1<<20) + `":{"allOf":[` + strings.Repeat("{},", 1900) + `{}]}},"multipleOf":1}`, `1`},
		"patterns":                {`{"allOf":[` + strings.Repeat(`{"pattern":"(a|b|ab){1000}c"},`, 500) + `false]}`, `"` + strings.Repeat("ab", 1<<17) + `"`},
	} {
		if err := Compile([]byte(c[0])).Validate([]byte(c[1])); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEnforceRefusesWhatItCannotCheck(t *testing.T) {
	s := Compile([]byte(`{"minItems":1,"anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`))
	if err := s.Enforce([]byte(strings.Repeat("[", 60) + strings.Repeat("]", 60))); !errors.Is(err, errUnchecked) {
		t.Errorf("got %v", err)
	}
}

func TestSchemaLimits(t *testing.T) {
	const refuse = `{"type":"null"}`
	for name, c := range map[string]struct {
		limit  int
		schema func(n int) string
	}{
		"bytes":      {4 << 20, func(n int) string { return refuse + strings.Repeat(" ", n-len(refuse)) }},
		"levels":     {64, func(n int) string { return strings.Repeat(`{"allOf":[`, n) + refuse + strings.Repeat("]}", n) }},
		"subschemas": {2000, func(n int) string { return `{"allOf":[` + strings.Repeat("true,", n-2) + refuse + "]}" }},
	} {
		if at, past := Compile([]byte(c.schema(c.limit))).Validate([]byte("1")), Compile([]byte(c.schema(c.limit+1))).Validate([]byte("1")); at == nil || past != nil {
			t.Errorf("%s: at the limit %v, and past it %v", name, at, past)
		}
	}
}

func TestMessageIsBounded(t *testing.T) {
	s := Compile([]byte(`{"items":{"enum":["` + strings.Repeat("é", 5000) + `"]}}`))
	err := s.Validate([]byte("[" + strings.Repeat("1,", 100) + "1]"))
	if err == nil || len(err.Error()) > 8000 || !strings.HasSuffix(err.Error(), "and more") {
		t.Errorf("got %.200v", err)
	}
}

// Whatever the schema, its rewriting compiles, and the quick check accepts nothing that the library refuses.
func FuzzQuickAgreesWithLibrary(f *testing.F) {
	for _, c := range cases {
		f.Add([]byte(c.schema), []byte(c.good))
		f.Add([]byte(c.schema), []byte(c.bad))
	}
	f.Fuzz(func(t *testing.T, schema, instance []byte) {
		s := Compile(schema)
		if s.doc == nil || rawjson.Check(instance, maxDepth) != nil {
			return
		}
		if s.full() == nil && !bytes.Contains(schema, []byte("$")) {
			rewritten, _ := json.Marshal(s.doc.root)
			t.Fatalf("%s does not compile", rewritten)
		}
		_, huge := findHugeNumber(decode(instance))
		if err := s.validateFully(instance); err != nil && !errors.Is(err, errUnchecked) && (err.Error() == "" || !huge && s.quick.accepts(instance)) {
			t.Fatalf("the library says %q; quick accepts: %v", err, s.quick.accepts(instance))
		}
	})
}

func BenchmarkValidate(b *testing.B) {
	schema := []byte(`{"type":"object","properties":{"city":{"type":"string"},"days":{"type":"integer","minimum":1},
		"units":{"enum":["metric","imperial"]}},"required":["city"],"additionalProperties":false}`)
	s, instance := Compile(schema), []byte(`{"city":"Oslo","days":3,"units":"metric"}`)
	for name, run := range map[string]func(){
		"quick":   func() { _ = s.Validate(instance) },
		"library": func() { _ = s.validateFully(instance) },
		"compile": func() { Compile(schema) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}
