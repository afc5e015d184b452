package typescript

import (
	"fmt"
	"strings"
	"testing"
)

func TestTypes(t *testing.T) {
	for schema, want := range map[string]string{
		`true`: "unknown", `false`: "never", `{"type":"any"}`: "unknown", `{"type":7}`: "unknown",
		`{"type":["integer","number","null"]}`:                                                       "number | null",
		`{"type":"string","nullable":true}`:                                                          "string | null",
		`{"enum":["a\u2028\"",-1.5,null,true]}`:                                                      `"a\u2028\"" | -1.5 | null | true`,
		`{"type":"object","enum":[{"a":1}]}`:                                                         "{[key: string]: unknown}",
		`{"const":9007199254740993}`:                                                                 "number | bigint",
		`{"items":{"anyOf":[{"type":"string"},{"type":"null"}]}}`:                                    "(string | null)[]",
		`{"prefixItems":[{"type":"string"}],"items":{"type":"number"}}`:                              "[string, ...number[]]",
		`{"items":[{"type":"string"},true]}`:                                                         "[string, unknown]",
		`{"type":"object","additionalProperties":{"type":"number"}}`:                                 "{[key: string]: number}",
		`{"type":"object","additionalProperties":false}`:                                             "{}",
		`{"properties":{"a-b":{},"a-b":{},"new":{}},"additionalProperties":{}}`:                      `{"a-b"?: unknown; "new"?: unknown; [key: string]: unknown}`,
		`{"properties":{"n":{"description":"Some\n rows.","default":5}},"required":["n"]}`:           "{/** Some rows. @default 5 */ n: unknown}",
		`{"allOf":[{"properties":{"a":{}}},{"type":["object","null"],"properties":{"b":{}}}]}`:       "{a?: unknown} & ({b?: unknown} | null)",
		`{"properties":{"a":{}},"oneOf":[{"required":["a"]},{"required":["b"]}]}`:                    "{a?: unknown}",
		`{"$ref":"#/$defs/a~1b","$defs":{"a/b":{"items":{"$ref":"#/$defs/a~1b"}}}}`:                  "unknown[]",
		`{"properties":{"a":{"anyOf":[{"type":"string"}]},"b":{"$ref":"#/properties/a/anyOf/0"}}}`:   "{a?: string; b?: string}",
		`{"properties":{"a":{"$ref":"#"},"b":{"$ref":"other.json"},"c":{"$ref":"#/$defs/missing"}}}`: "{a?: unknown; b?: unknown; c?: unknown}",
	} {
		if got := typeOf([]byte(schema), 0).text; got != want {
			t.Errorf("%s\n gave %s\n want %s", schema, got, want)
		}
	}
}

func TestADescriptionStaysInItsComment(t *testing.T) {
	m := Method{
		Name: "x", Description: "a */ evil(): void;\n```\u2028/**/ *",
		Input: []byte(`{"properties":{"p":{"description":"**//","default":"*/"}}}`),
	}
	const want = "/** a *\\/ evil(): void; ``` /**\\/ * */\nx(args?: {/** **\\// @default \"*\\/\" */ p?: unknown}): Promise<unknown>;\n"
	if got := m.Declare(0); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestReferencesThatMultiplyAreBounded(t *testing.T) {
	var defs []string
	for i := range 40 {
		defs = append(defs, fmt.Sprintf(`"d%d":{"properties":{"a":{"$ref":"#/$defs/d%[2]d"},"b":{"$ref":"#/$defs/d%[2]d"},"c":{"$ref":"#/$defs/d%[2]d"}}}`, i, i+1))
	}
	if got := typeOf([]byte(`{"$ref":"#/$defs/d0","$defs":{`+strings.Join(defs, ",")+`}}`), 0).text; len(got) > 64<<10 {
		t.Errorf("the type has %d bytes", len(got))
	}
}
