package typescript

import (
	"fmt"
	"strings"
	"testing"
)

// written returns the type of a schema, after the declarations that it needs.
func written(schema string, commentBytes int) string {
	var f File
	text := f.Constant("c", f.typeOf([]byte(schema), commentBytes).text)
	return strings.TrimSuffix(strings.Replace(text, "declare const c: {\n", "", 1), "};\n")
}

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
		if got := written(schema, 0); got != want {
			t.Errorf("%s\n gave %s\n want %s", schema, got, want)
		}
	}
}

func TestParameters(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type":"object","properties":{}}`:                   "",
		`{"type":"object","additionalProperties":false}`:      "",
		`{"type":"object"}`:                                   "args?: {[key: string]: unknown}",
		`{"properties":{},"additionalProperties":true}`:       "args?: {[key: string]: unknown}",
		`{"properties":{},"required":["a"]}`:                  "args: {[key: string]: unknown}",
		`{"properties":{},"allOf":[{"properties":{"a":{}}}]}`: "args?: {[key: string]: unknown} & {a?: unknown}",
	} {
		var f File
		if got := f.Constant("c", f.Declare(Method{Name: "x", Input: []byte(schema)}, 0)); !strings.Contains(got, "x("+want+")") {
			t.Errorf("%s\n gave %s\n want %s", schema, got, want)
		}
	}
}

func TestADescriptionStaysInItsComment(t *testing.T) {
	m := Method{
		Name: "x", Description: "a */ evil(): void;\n```\u2028/**/ *",
		Input: []byte(`{"properties":{"p":{"description":"**//","default":"*/"}}}`),
	}
	const want = "declare const c: {\n/** a *\\/ evil(): void; ``` /**\\/ * */\nx(args?: {/** **\\// @default \"*\\/\" */ p?: unknown}): Promise<unknown>;\n};\n"
	var f File
	if got := f.Constant("c", f.Declare(m, 0)); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestReferencesThatMultiplyAreBounded(t *testing.T) {
	var defs []string
	for i := range 40 {
		defs = append(defs, fmt.Sprintf(`"d%d":{"properties":{"a":{"$ref":"#/$defs/d%[2]d"},"b":{"$ref":"#/$defs/d%[2]d"},"c":{"$ref":"#/$defs/d%[2]d"}}}`, i, i+1))
	}
	if got := written(`{"$ref":"#/$defs/d0","$defs":{`+strings.Join(defs, ",")+`}}`, 0); len(got) > 64<<10 {
		t.Errorf("the type has %d bytes", len(got))
	}
}

func TestATypeThatRepeatsIsWrittenOnce(t *testing.T) {
	const (
		place = `{"properties":{"latitude":{"type":"number"},"longitude":{"type":"number"},"height":{}}}`
		trip  = `{"properties":{"stops":{"items":` + place + `},"small":{"properties":{"a":{}}}}}`
	)
	for schema, want := range map[string]string{
		`{"properties":{"from":` + place + `,"to":{"items":` + place + `}}}`: "type T1 = {latitude?: number; longitude?: number; height?: unknown};\n{from?: T1; to?: T1[]}",
		// A part that repeats only with the whole needs no name, and neither does a short type.
		`{"prefixItems":[` + trip + `,` + trip + `,{"properties":{"a":{}}}]}`: "type T1 = {stops?: {latitude?: number; longitude?: number; height?: unknown}[]; small?: {a?: unknown}};\n[T1, T1, {a?: unknown}]",
		// A server cannot write a reference of its own.
		`{"properties":{"\u00000\u0000":{"description":"\u00000\u0000","const":"\u00000\u0000"}}}`: `{/** 0 */ "\u00000\u0000"?: "\u00000\u0000"}`,
	} {
		if got := written(schema, 0); got != want {
			t.Errorf("%s\n gave %s\n want %s", schema, got, want)
		}
	}
}

func TestABriefDescriptionKeepsWhatTheNamesDoNotSay(t *testing.T) {
	for description, want := range map[string]string{
		"The first name of the entity.": "",
		"The first name of the owner":   "The first name of the owner",
		"Not the first name":            "Not the first name",
		"First name %":                  "First name %",
		"名前":                            "名前",
		"It has at least thirty bytes here. Then it goes on and on and on": "It has at least thirty bytes here.…",
		"Short one. Then it goes on for a while, e.g. Like this, and on":   "Short one. Then it goes on for a while, e.g. Like …",
	} {
		if want != "" {
			want = "/** " + want + " */ "
		}
		want = "{entities?: {" + want + "firstName?: unknown}[]}"
		schema := fmt.Sprintf(`{"properties":{"entities":{"items":{"properties":{"firstName":{"description":%q}}}}}}`, description)
		if got := written(schema, 50); got != want || !strings.Contains(written(schema, 0), description) {
			t.Errorf("got %s, and uncut %s\nwant %s", got, written(schema, 0), want)
		}
	}
}
