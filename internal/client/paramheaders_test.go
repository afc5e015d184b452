package client

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const mirrored = `{"properties":{
	"s":{"type":"string","x-mcp-header":"S"},
	"n":{"type":["integer","null"],"x-mcp-header":"n"},
	"o":{"properties":{"b":{"type":"boolean","x-mcp-header":"B"}}}}}`

func TestParamHeaders(t *testing.T) {
	p, err := ParseParamHeaders([]byte(mirrored))
	if err != nil {
		t.Fatal(err)
	}
	for arguments, want := range map[string]http.Header{
		`{"s":"us-west1","n":-4.2e1,"o":{"b":false}}`: {"Mcp-Param-S": {"us-west1"}, "Mcp-Param-N": {"-42"}, "Mcp-Param-B": {"false"}},
		`{"s":""}`:                         {"Mcp-Param-S": {""}},
		`{"s":"Hello, 世界"}`:                {"Mcp-Param-S": {"=?base64?SGVsbG8sIOS4lueVjA==?="}},
		`{"s":" padded "}`:                 {"Mcp-Param-S": {"=?base64?IHBhZGRlZCA=?="}},
		`{"s":"line1\nline2"}`:             {"Mcp-Param-S": {"=?base64?bGluZTEKbGluZTI=?="}},
		`{"s":"=?base64?literal?="}`:       {"Mcp-Param-S": {"=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="}},
		`{"s":null,"n":1.5,"o":7}`:         nil,
		`{"s":["a"],"n":9007199254740992}`: nil,
		``:                                 nil,
	} {
		if diff := cmp.Diff(want, p.Header([]byte(arguments))); diff != "" {
			t.Errorf("%s: %s", arguments, diff)
		}
	}
}

func TestSchemasWithoutParamHeaders(t *testing.T) {
	for _, schema := range []string{
		`{"type":"object"}`,
		`{"description":"x-mcp-header","properties":{"x-mcp-header":{"default":{"x-mcp-header":"data"},"maximum":1e999}}}`,
	} {
		if p, err := ParseParamHeaders([]byte(schema)); p != nil || err != nil || p.Header([]byte("{}")) != nil {
			t.Errorf("%s: %v, %v", schema, p, err)
		}
	}
}

func TestInvalidParamHeaders(t *testing.T) {
	const good = `{"type":"string","x-mcp-header":"A"}`
	for property, want := range map[string]string{
		`{"type":"string","x-mcp-header":""}`:           "valid header name",
		`{"type":"string","x-mcp-header":"a b"}`:        "valid header name",
		`{"type":"string","x-mcp-header":"a\r\n"}`:      "valid header name",
		`{"type":"string","x-mcp-header":7}`:            "valid header name",
		`{"type":"number","x-mcp-header":"A"}`:          "not a string",
		`{"type":"null","x-mcp-header":"A"}`:            "not a string",
		`{"x-mcp-header":"A"}`:                          "not a string",
		`{"items":` + good + `}`:                        "lead to",
		`{"anyOf":[{"properties":{"q":` + good + `}}]}`: "lead to",
		`{"$defs":{"d":` + good + `}}`:                  "lead to",
		good + `,"q":` + strings.ToLower(good):          "twice",
	} {
		if _, err := ParseParamHeaders([]byte(`{"properties":{"p":` + property + `}}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", property, err, want)
		}
	}
}

func FuzzParamHeaders(f *testing.F) {
	f.Add(mirrored, `{"s":"a\r\nb","n":1,"o":{"b":true}}`)
	f.Fuzz(func(t *testing.T, schema, arguments string) {
		p, _ := ParseParamHeaders([]byte(schema))
		for name, values := range p.Header([]byte(arguments)) {
			if strings.ContainsFunc(name+values[0], func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("unsafe header %q: %q", name, values)
			}
		}
	})
}

func TestParamHeadersWithoutNulls(t *testing.T) {
	p, err := ParseParamHeaders([]byte(`{"properties":{
		"a":{"type":"boolean","x-mcp-header":"A"},
		"o":{"properties":{"b":{"type":"string","x-mcp-header":"B"}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for arguments, want := range map[string]string{
		` {"a": null,"plain":null}`:       `{"plain":null}`,
		`{"a":true,"o":{"b":null,"c":1}}`: `{"a":true,"o":{"c":1}}`,
		`{"o":null,"b":null}`:             `{"o":null,"b":null}`,
		`{"a":null,`:                      `{"a":null,`,
	} {
		if got := p.WithoutNulls([]byte(arguments)); string(got) != want {
			t.Errorf("WithoutNulls(%s) = %s, want %s", arguments, got, want)
		}
	}
}
