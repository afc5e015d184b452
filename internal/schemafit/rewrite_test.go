package schemafit

import (
	"fmt"
	"strings"
	"testing"
)

var allRules = map[string]*Rules{
	"openai": OpenAI, "openai-strict": OpenAIStrict, "anthropic": Anthropic, "anthropic-strict": AnthropicStrict,
	"gemini": GeminiOpenAPI, "gemini-json": GeminiJSON, "bedrock": Bedrock,
}

// withX is a schema whose one property, x, is required. rest joins the root.
func withX(x string, rest ...string) string {
	return `{"type":"object","properties":{"x":` + x + `},"required":["x"]` + strings.Join(rest, "") + `}`
}

const list = `,"$defs":{"N":{"type":"object","properties":{"next":{"$ref":"#/$defs/N"}}}}`

var propertyCases = []struct{ rules, source, want string }{
	{"openai", withX(`{"type":"array"}`), `{"type":"array","items":{}}`},
	{"openai", withX(`{"maximum":12345678901234567890,"type":"Integer","description":null}`), `{"maximum":12345678901234567890,"type":"integer"}`},
	{"openai", withX(`{"minimum":0,"exclusiveMinimum":true,"maximum":9,"exclusiveMaximum":false}`), `{"exclusiveMinimum":0,"maximum":9}`},
	{"openai", withX(`{"$ref":"https://example.com/s","description":"d"}`), `{"description":"d"}`},
	{"openai", withX(`{"$ref":"#/$defs/A"}`, `,"$defs":{"A":{"$ref":"#/$defs/A"}}`), `{}`},
	{"anthropic", withX(`{"$ref":"#/definitions/a~1b%20c"}`, `,"definitions":{"a/b c":{}}`), `{"$ref":"#/$defs/a_1b_20c"}`},
	{"anthropic", withX(`{"items":[{"type":"string"}],"additionalItems":false}`), `{"prefixItems":[{"type":"string"}],"items":false}`},
	{"bedrock", withX(`{"$ref":"#n","title":"t"}`, `,"$defs":{"A":{"$anchor":"n","type":"string","title":"u"}}`), `{"title":"t","type":"string"}`},
	{"bedrock", withX(`{"$ref":"#/$defs/N"}`, list), `{"type":"object","properties":{"next":{"type":"object","properties":{"next":{}}}}}`},
	{"openai-strict", withX(`{"type":"string","format":"uri","default":"a","pattern":"(?=a)"}`),
		`{"type":"string","description":"(format: \"uri\"; default: \"a\"; pattern: \"(?=a)\")"}`},
	{"openai-strict", withX(`{"allOf":[{"type":"number","minimum":1},{"type":"integer","minimum":2}]}`),
		`{"type":"integer","minimum":1,"description":"(minimum: 2)"}`},
	{"openai-strict", withX(`{"properties":{"k":{"const":1}}}`),
		`{"properties":{"k":{"type":["integer","null"],"enum":[1,null]}},"type":"object","additionalProperties":false,"required":["k"]}`},
	{"openai-strict", withX(`{"$ref":"#/$defs/N"}`, list),
		`{"type":"object","properties":{"next":{"anyOf":[{"$ref":"#/$defs/N"},{"type":"null"}]}},"additionalProperties":false,"required":["next"]}`},
	{"anthropic-strict", withX(`{"type":"array","items":{"type":"string"},"minItems":2}`),
		`{"type":"array","items":{"type":"string"},"description":"(minItems: 2)"}`},
	{"anthropic-strict", withX(`{"type":"string","anyOf":[{"const":"a"},{"const":"b"}]}`),
		`{"anyOf":[{"const":"a","type":"string"},{"const":"b","type":"string"}]}`},
	{"gemini", withX(`{"type":["integer","null"],"enum":[1,2,null],"default":2}`), `{"type":"string","enum":["1","2"],"nullable":true,"default":"2"}`},
	{"gemini", withX(`{"enum":[1,"1"]}`), `{"enum":["1_2","1"],"type":"string"}`},
	{"gemini", withX(`{"title":"t","anyOf":[{"type":"string"},{"type":"null"}]}`), `{"title":"t","nullable":true,"type":"string"}`},
	{"gemini", withX(`{"type":["string","integer"],"minimum":1}`), `{"anyOf":[{"type":"string"},{"minimum":1,"type":"integer"}]}`},
	{"gemini", withX(`{"type":"number","exclusiveMinimum":0}`), `{"type":"number","minimum":0,"description":"(exclusiveMinimum: 0)"}`},
	{"gemini", withX(`{"type":"array","prefixItems":[{"type":"number"},{"type":"number"}],"maxItems":2}`),
		`{"type":"array","maxItems":2,"items":{"type":"number"},"description":"(prefixItems: [{\"type\":\"number\"},{\"type\":\"number\"}])"}`},
	{"gemini", withX(`{"$ref":"#/gone"}`), `{"anyOf":` + string(anyOpenAPI.raw) + `,"nullable":true}`},
	{"openai-strict", withX(`{"type":"string","enum":["a"],"nullable":true}`), `{"type":["string","null"],"enum":["a",null]}`},
	{"anthropic", withX(`{"type":"string","enum":[]}`), `{"type":"string","description":"(enum: [])"}`},
	{"anthropic", withX(`{"type":"object","required":["a b","c"]}`),
		`{"type":"object","required":["a_b","c"],"properties":{"a_b":{"description":"(also called \"a b\")"}}}`},
	{"gemini", withX(`{"type":"object","additionalProperties":{"$ref":"#/$defs/N","title":"t"}}`, list),
		`{"type":"object","description":"(additionalProperties: {\"type\":\"object\",\"properties\":{\"next\":{}},\"title\":\"t\"})"}`},
	{"gemini-json", withX(`{"additionalProperties":false,"patternProperties":{"^a":{"type":"null"}}}`),
		`{"additionalProperties":{"type":"null"},"description":"(patternProperties: {\"^a\":{\"type\":\"null\"}})"}`},
	{"gemini-json", withX(`{"const":3,"uniqueItems":true}`), `{"enum":[3],"description":"(uniqueItems: true)"}`},

	{"openai", withX(`{"type":"array","items":[{"type":"string"}],"additionalItems":false}`),
		`{"type":"array","prefixItems":[{"type":"string"}],"items":{},"maxItems":1}`},
	{"openai-strict", withX(`{"type":"array","prefixItems":[{"type":"string"}],"items":false,"maxItems":5}`),
		`{"type":"array","items":{"type":"string"},"maxItems":1,"description":"(prefixItems: [{\"type\":\"string\"}])"}`},
	{"openai", withX(`{"pattern":"^\\p{L}+$"}`), `{"description":"(pattern: \"^\\\\p{L}+$\")"}`},
	{"openai", withX(`{"patternProperties":{"(?<n>a)":{"type":"null"}},"additionalProperties":false}`),
		`{"additionalProperties":{"type":"null"},"description":"(patternProperties: {\"(?<n>a)\":{\"type\":\"null\"}})"}`},
	{"anthropic", withX(`{"pattern":"^\\p{L}+$"}`), `{"pattern":"^\\p{L}+$"}`},
	{"openai-strict", withX(`{"type":"string","enum":["5\"","b"]}`), `{"type":"string","description":"(enum: [\"5\\\"\",\"b\"])"}`},
	{"openai-strict", withX(`{"const":"\n"}`), `{"type":"string","description":"(const: \"\\n\")"}`},
	{"openai-strict", withX(`{"type":"string","enum":["a",null,1]}`), `{"type":"string","enum":["a"]}`},
	{"openai-strict", withX(`{"type":"array","items":{"type":"string"},"enum":["a"]}`),
		`{"type":"array","items":{"type":"string"},"description":"(enum: [\"a\"])"}`},
	{"openai-strict", withX(`{"allOf":[{"type":"string","enum":["a","b"]},{"const":"b"}]}`), `{"type":"string","const":"b"}`},
	{"openai-strict", withX(`{"allOf":[{"type":"string","enum":["a","b"]},{"enum":["b","c"]}]}`), `{"type":"string","enum":["b"]}`},
	{"openai-strict", withX(`{"anyOf":[{"type":"string"},{"type":"integer"}],"nullable":true}`),
		`{"anyOf":[{"type":"string"},{"type":"integer"},{"type":"null"}]}`},
	{"gemini-json", withX(`{"anyOf":[{"type":"string"},{"type":"null"}],"nullable":true}`), `{"anyOf":[{"type":"string"},{"type":"null"}]}`},
	{"anthropic-strict", withX(`{"type":["string","null"],"enum":["a",null],"title":"t"}`),
		`{"title":"t","anyOf":[{"type":"string","enum":["a"]},{"type":"null"}]}`},
	{"anthropic-strict", withX(`{"type":"string","enum":["a"],"nullable":true}`), `{"anyOf":[{"type":"string","enum":["a"]},{"type":"null"}]}`},
	{"anthropic-strict", withX(`{"enum":[1,"a"]}`), `{"anyOf":[{"type":"integer","enum":[1]},{"type":"string","enum":["a"]}]}`},
	{"anthropic-strict", withX(`{"type":["string","null"],"const":"a"}`), `{"type":"string","enum":["a"]}`},
	{"gemini", withX(`{"type":"string","enum":["","a"],"default":""}`), `{"type":"string","enum":["\"\"","a"],"default":"\"\""}`},
	{"gemini", withX(`{"type":"string","format":"int64","maxLength":2e1}`), `{"type":"string","maxLength":20,"description":"(format: \"int64\")"}`},
	{"gemini", withX(`{"type":"integer","format":"int64"}`), `{"type":"integer","format":"int64"}`},
	{"openai-strict", withX(`{"type":"integer","format":"date-time"}`), `{"type":"integer","description":"(format: \"date-time\")"}`},
	{"openai-strict", withX(`{"properties":{"a":{"type":"null"}},"required":["a"]}`, `,"anyOf":[{"properties":{"x":{"properties":{"b":{"type":"null"}}}}},{}]`),
		`{"anyOf":[{"properties":{"b":{"type":"null"},"a":{"type":"null"}},"required":["b","a"],"type":"object","additionalProperties":false},` +
			`{"properties":{"a":{"type":"null"}},"required":["a"],"type":"object","additionalProperties":false}]}`},
}

func TestPortablePatterns(t *testing.T) {
	const never, always, unlessPlain = "false false", "true true", "true false"
	for pattern, want := range map[string]string{
		`^[a-z]\w*(?:\.\d{1,3})?$`: always, `^[\w.-]+\\p$`: always, `[\w-]\d-\d`: always, `[-\w]\x41`: always, `\(?\d\)?`: always,
		`^(?!\.)(?=.*a).+$`: unlessPlain, `\bx`: unlessPlain, `[\u4e00-\u9fa5]`: unlessPlain,
		`\p{L}`: never, `(?<year>\d+)`: never, `(?P<year>\d+)`: never, `(?<=a+)b`: never, `a(?i)b`: never, `(a)\1`: never,
		`[\w-.]`: never, `[+-\d]`: never, `[^]`: never, `\u{1F600}`: never, `\x{41}`: never, `a\z`: never, `\Qa\E`: never, `(`: never, `*.go`: never, `^*.go$`: never,
		strings.Repeat("a", maxHint): always, strings.Repeat("a", maxHint+1): never,
	} {
		if got := fmt.Sprint(portablePattern(pattern, false), portablePattern(pattern, true)); got != want {
			t.Errorf("%.40s: portable and plain are %s, want %s", pattern, got, want)
		}
	}
}

func TestProperty(t *testing.T) {
	for _, c := range propertyCases {
		res, err := new(Workspace).Rewrite([]byte(c.source), allRules[c.rules])
		if err != nil {
			t.Errorf("%s %s: %v", c.rules, c.source, err)
		} else if got := string(parse(res.Schema).get("properties").get("x").raw); got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.rules, c.source, got, c.want)
		} else if strings.Contains(got, `"(`) && len(res.Notes) == 0 {
			t.Errorf("%s %s: nothing was reported", c.rules, c.source)
		}
	}
}

var rootCases = []struct{ rules, source, want, hint string }{
	{"openai", ``, `{"type":"object","properties":{}}`, ""},
	{"openai", `{"$schema":"s","type":"object","properties":[]}`, `{"type":"object","properties":{}}`, ""},
	{"openai", `{"properties":{"a":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`,
		`{"properties":{"a":{}},"type":"object"}`, `anyOf: [{"required":["a"]},{"required":["b"]}]`},
	{"anthropic", `{"oneOf":[{"properties":{"k":{"const":1},"a":{}},"required":["k","a"]},{"properties":{"k":{"const":2}},"required":["k"]}]}`,
		`{"type":"object","properties":{"k":{"anyOf":[{"const":1},{"const":2}]},"a":{}},"required":["k"]}`,
		`oneOf: [{"properties":{"k":{"const":1},"a":{}},"required":["k","a"]},{"properties":{"k":{"const":2}},"required":["k"]}]`},
	{"anthropic", `{"$ref":"#/$defs/A","$defs":{"A":{"properties":{"a[b]":{},"a_b":{}},"required":["a[b]"]}}}`,
		`{"properties":{"a_b_2":{"description":"(also called \"a[b]\")"},"a_b":{}},"required":["a_b_2"],"type":"object"}`, ""},
	{"openai", `{"allOf":[{"if":{"required":["a"]},"then":false},{"if":{"required":["b"]},"else":{"properties":{"c":{}}}}]}`,
		`{"if":{"required":["a"]},"then":false,"properties":{"c":{}},"type":"object"}`, `allOf: [{"if":{"required":["b"]},"else":{"properties":{"c":{}}}}]`},
	{"openai", `{"allOf":[{"anyOf":[{"properties":{"a":{}}}]},{"anyOf":[{"properties":{"b":{}}}]}]}`,
		`{"properties":{"b":{},"a":{}},"type":"object"}`, `anyOf: [{"properties":{"b":{}}}]; anyOf: [{"properties":{"a":{}}}]`},
	{"openai", `{"anyOf":[{"if":true,"then":{"properties":{"a":{}}}}]}`,
		`{"type":"object","properties":{"a":{}}}`, `anyOf: [{"if":true,"then":{"properties":{"a":{}}},"properties":{"a":{}}}]`},
	{"bedrock", `{"properties":{"a":{"$ref":"#/components/schemas/A"}},"components":{"schemas":{"A":{"type":"null"}}}}`,
		`{"properties":{"a":{"type":"null"}},"type":"object"}`, ""},
	{"anthropic", `{"properties":{"p":{"type":"object"},"n":{}},"oneOf":[{"properties":{"p":{"properties":{"a":{}}},"n":{"minimum":1}}},{"properties":{"p":{"properties":{"b":{}}}}}]}`,
		`{"properties":{"p":{"allOf":[{"type":"object"},{"anyOf":[{"properties":{"a":{}}},{"properties":{"b":{}}}]}]},"n":{}},"type":"object"}`,
		`oneOf: [{"properties":{"p":{},"n":{"minimum":1}}},{"properties":{"p":{}}}]`},
	{"bedrock", `{"title":"t","description":"d","additionalProperties":false}`, `{"type":"object","properties":{}}`, `description: "d"`},
	{"gemini", `{"if":{"required":["a"]},"then":{"properties":{"1b":{"type":"string"}}}}`,
		`{"type":"object","properties":{"_1b":{"type":"string","description":"(also called \"1b\")"}}}`,
		`if: {"required":["a"]}; then: {"properties":{"1b":{"type":"string"}}}`},
}

func TestRoot(t *testing.T) {
	for _, c := range rootCases {
		res, err := new(Workspace).Rewrite([]byte(c.source), allRules[c.rules])
		if err != nil {
			t.Errorf("%s %s: %v", c.rules, c.source, err)
		} else if string(res.Schema) != c.want || res.Hint != c.hint {
			t.Errorf("%s %s:\n got %s %s\nwant %s %s", c.rules, c.source, res.Schema, res.Hint, c.want, c.hint)
		}
	}
}

func TestWorkspaceKeepsNothingBetweenSchemas(t *testing.T) {
	var w Workspace
	var shared []*Result
	for _, c := range propertyCases {
		res, err := w.Rewrite([]byte(c.source), allRules[c.rules])
		if err != nil {
			t.Fatal(err)
		}
		shared = append(shared, res)
	}
	for i, c := range propertyCases {
		if got := string(parse(shared[i].Schema).get("properties").get("x").raw); got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.rules, c.source, got, c.want)
		}
	}
}

// each joins format for the numbers below n, each with its successor as %[2]d.
func each(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format+"%.0[3]s", i, i+1, "")
	}
	return strings.Join(parts, ",")
}

func nest(n int, before, inner, after string) string {
	return strings.Repeat(before, n) + inner + strings.Repeat(after, n)
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ rules, source, want string }{
		{"openai", `{"type":"string"}`, "always an object"},
		{"openai", `[]`, "not a JSON object"},
		{"openai", `{`, "not a JSON object"},
		{"openai-strict", withX(`{"type":"object"}`), "x: it takes properties of any name"},
		{"openai-strict", `{"additionalProperties":true}`, "any name"},
		{"openai-strict", withX(`{"type":"array"}`), "x: it takes any value"},
		{"openai-strict", withX(`{"$ref":"#/gone"}`), "leads to no schema"},
		{"openai-strict", withX(`{"enum":[` + each(200, `"%d\""`) + `]}`), "neither given nor described"},
		{"anthropic-strict", withX(`{"$ref":"#/$defs/N"}`, list), "recursive"},
		{"openai-strict", `{"properties":{"a\"":{"type":"string"}}}`, "quotation mark"},
		{"anthropic-strict", withX(`{"properties":{"a":{"type":"null"}}}`, `,"if":{},"then":{"properties":{"x":{"properties":{"b":{"type":"null"}}}}}`),
			`a condition adds to the property "x"`},
	} {
		if _, err := new(Workspace).Rewrite([]byte(c.source), allRules[c.rules]); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.80s: got %v, want %q", c.rules, c.source, err, c.want)
		}
	}
}

var hostile = map[string]string{
	"deep":       withX(nest(3000, `{"properties":{"a":`, `{}`, `}}`)),
	"deep allOf": withX(nest(3000, `{"allOf":[`, `{}`, `]}`)),
	"deep not":   withX(nest(3000, `{"type":"string","not":`, `{}`, `}`)),
	"deep then":  withX(nest(2000, `{"type":"object","then":{"properties":{"a":`, `{}`, `}}}`)),
	"deep root":  nest(3000, `{"anyOf":[`, withX(`{}`), `]}`),
	"doubling properties": withX(`{"$ref":"#/$defs/0"}`,
		`,"$defs":{`, each(60, `"%d":{"properties":{"a":{"$ref":"#/$defs/%[2]d"},"b":{"$ref":"#/$defs/%[2]d"}}}`), `}`),
	"doubling unions": withX(`{"$ref":"#/$defs/0"}`,
		`,"anyOf":[{"$ref":"#/$defs/0"}],"$defs":{`, each(60, `"%d":{"anyOf":[{"$ref":"#/$defs/%[2]d"},{"$ref":"#/$defs/%[2]d"}]}`), `}`),
	"doubling by distribution": withX(nest(30, `{"anyOf":[{"type":"object"},{"properties":{}}],"properties":{"a":`, `{"type":"string"}`, `}}`)),
	"one long text, often": withX(`{"properties":{`+each(1000, `"p%d":{"$ref":"#/$defs/A"}`)+`}}`,
		`,"$defs":{"A":{"type":"string","description":"`, strings.Repeat("x", 50_000), `"}}`),
	"one long text, in every branch": withX(`{"anyOf":[` + each(1000, `{"const":"%d"}`) + `],"pattern":"` + strings.Repeat("x", 50_000) + `"}`),
	"every part refers to the whole": withX(`{}`, `,"allOf":[`, each(300, `{"properties":{"p%d":{"$ref":"#"}}}`), `]`),
	"a chain of references":          withX(`{"$ref":"#/$defs/0"}`, `,"$defs":{`, each(2000, `"%d":{"$ref":"#/$defs/%d"}`), `}`),
	"a reference to every level": withX(`{"anyOf":[`+func() string {
		var refs []string
		for i := range 100 {
			refs = append(refs, `{"$ref":"#/d`+strings.Repeat("/not", i)+`"}`)
		}
		return strings.Join(refs, ",")
	}()+`]}`, `,"d":`, nest(100, `{"not":`, `{"title":"`+strings.Repeat("x", 20_000)+`"}`, `}`)),
	"one long enum, in every root branch": withX(`{}`, `,"anyOf":[{"properties":{"a":{}}},`, each(1000, `{"$ref":"#/$defs/A","title":"%d"}`),
		`],"$defs":{"A":{"properties":{"a":{"enum":["`, strings.Repeat("x", 50_000), `"]}}}}`),
	"quoted references": withX(`{"properties":{`+each(100, `"p%d":{"type":"object","not":{"$ref":"#/$defs/0"}}`)+`}}`,
		`,"$defs":{`, each(60, `"%d":{"anyOf":[{"$ref":"#/$defs/%[2]d"},{"$ref":"#/$defs/%[2]d"}]}`), `}`),
	"doubling conditions": withX(`{"$ref":"#/$defs/0"}`,
		`,"$defs":{`, each(60, `"%d":{"then":{},"allOf":[{"then":{"$ref":"#/$defs/%[2]d"},"else":{"$ref":"#/$defs/%[2]d"}}]}`), `}`),
	"names that collide": withX(`{"properties":{` + each(3000, `"`+strings.Repeat("k", 64)+`%d":{"type":"string"}`) + `}}`),
}

func TestHostileSchemasStaySmall(t *testing.T) {
	for name, source := range hostile {
		for rulesName, rules := range allRules {
			t.Run(name+"/"+rulesName, func(t *testing.T) {
				res, err := new(Workspace).Rewrite([]byte(source), rules)
				if err != nil {
					if !rules.strict {
						t.Fatal(err)
					}
					return
				}
				if len(res.Schema) > 4*baseBudget+3*growth*len(source) || len(res.Notes) > maxNotes+1 {
					t.Errorf("%d bytes became %d, with %d notes", len(source), len(res.Schema), len(res.Notes))
				}
				if parse(res.Schema).get("properties").get("x") == nil && name != "deep root" {
					t.Error("the argument was lost")
				}
				checkRules(t, rulesName, res.Schema)
			})
		}
	}
}

func BenchmarkHostile(b *testing.B) {
	for name, source := range hostile {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for _, rules := range allRules {
					_, _ = new(Workspace).Rewrite([]byte(source), rules)
				}
			}
		})
	}
}

func BenchmarkRewrite(b *testing.B) {
	source := []byte(`{"type":"object","properties":{"id":{"type":"string","description":"The id of the order."},` +
		`"state":{"type":"string","enum":["open","closed"]},"labels":{"type":"array","items":{"type":"string"}},` +
		`"page":{"type":"object","properties":{"size":{"type":"integer","minimum":1},"after":{"type":"string"}}}},"required":["id"]}`)
	var w Workspace
	b.ReportAllocs()
	for b.Loop() {
		if _, err := w.Rewrite(source, OpenAIStrict); err != nil {
			b.Fatal(err)
		}
	}
}

func FuzzRewrite(f *testing.F) {
	for _, c := range propertyCases {
		f.Add(c.source, `{"x":{"next":null}}`)
	}
	for _, c := range rootCases {
		f.Add(c.source, `{"a_b_2":["1"]}`)
	}
	f.Fuzz(func(t *testing.T, source, arguments string) {
		for name, rules := range allRules {
			res, err := new(Workspace).Rewrite([]byte(source), rules)
			if err != nil {
				continue
			}
			checkRules(t, name, res.Schema)
			if res.Restore == nil {
				continue
			}
			if restored, err := res.Restore([]byte(arguments)); err == nil && parse(restored) == nil {
				t.Errorf("%s: restored to %s", name, restored)
			}
		}
	})
}
