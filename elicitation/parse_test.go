package elicitation

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type raw = json.RawMessage

func form(t *testing.T, schema string) *Request {
	t.Helper()
	req, err := Parse([]byte(`{"message":"?","requestedSchema":` + schema + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

const everyField = `{"type":"object","required":["z","undeclared"],"properties":{
	"z":{"type":"string","title":"Z","description":"d","format":"email","minLength":3,"maxLength":50,"pattern":"@"},
	"n":{"type":"integer","minimum":1,"maximum":9007199254740993,"default":9007199254740993},
	"b":{"type":"boolean","default":false},
	"legacy":{"type":"string","enum":["r","g"],"enumNames":["Red"],"default":"blue"},
	"titled":{"type":"string","oneOf":[{"const":"#f00","title":"Red"}]},
	"several":{"type":"array","minItems":1,"maxItems":2,"items":{"anyOf":[{"const":"a","title":"A"},{"const":"b"}]},"default":["b"]},
	"maybe":{"anyOf":[{"$ref":"#/$defs/Size"},{"type":"null"}],"title":"Outer","default":null},
	"union":{"type":["number","null"]},
	"untyped":{"default":true},
	"deep":{"type":"object"}
},"$defs":{"Size":{"title":"Inner","enum":[1,2]}}}`

func TestParseFields(t *testing.T) {
	want := []Field{
		{Name: "z", Type: FieldString, Required: true, Title: "Z", Description: "d", Format: "email", MinLength: 3, MaxLength: 50, Pattern: "@"},
		{Name: "n", Type: FieldInteger, Minimum: "1", Maximum: "9007199254740993", Default: raw("9007199254740993")},
		{Name: "b", Type: FieldBoolean, Default: raw("false")},
		{Name: "legacy", Type: FieldChoice, Options: []Option{{raw(`"r"`), "Red"}, {raw(`"g"`), "g"}}},
		{Name: "titled", Type: FieldChoice, Options: []Option{{raw(`"#f00"`), "Red"}}},
		{Name: "several", Type: FieldChoices, MinItems: 1, MaxItems: 2, Default: raw(`["b"]`), Options: []Option{{raw(`"a"`), "A"}, {raw(`"b"`), "b"}}},
		{Name: "maybe", Type: FieldChoice, Title: "Outer", Nullable: true, Options: []Option{{raw("1"), "1"}, {raw("2"), "2"}}},
		{Name: "union", Type: FieldNumber, Nullable: true},
		{Name: "untyped", Type: FieldBoolean, Default: raw("true")},
		{Name: "deep", Type: FieldJSON},
		{Name: "undeclared", Type: FieldString, Required: true},
	}
	if diff := cmp.Diff(want, form(t, everyField).Fields); diff != "" {
		t.Error(diff)
	}
}

func TestParseKinds(t *testing.T) {
	for params, want := range map[string]Kind{
		`{}`: KindConfirm,
		`{"mode":null,"requestedSchema":{"properties":[]}}`:                KindConfirm,
		`{"kind":"approval","_meta":{"kind":"approval"}}`:                  KindConfirm,
		`{"mode":"form","requestedSchema":{"properties":{"a":{},"a":{}}}}`: KindForm,
		`{"mode":"url","url":"HTTPS://example.com/x?y#z"}`:                 KindURL,
		`{"url":"http://example.com"}`:                                     KindURL,
	} {
		if req, err := Parse([]byte(params)); err != nil || req.Kind != want || req.Approval != nil || len(req.Fields) > 1 {
			t.Errorf("Parse(%s) = %+v, %v", params, req, err)
		}
	}
}

func TestParseKeepsItsOwnExactCopy(t *testing.T) {
	const text = `{"_meta":{"n":9007199254740993,"flag":null},"message":"Hi"}`
	params := []byte(text)
	got, err := Parse(params)
	clear(params)
	want := &Request{
		Kind: KindConfirm, Message: "Hi", Method: "elicitation/create", Params: raw(text),
		Meta: map[string]raw{"n": raw("9007199254740993"), "flag": raw("null")},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestParseRefuses(t *testing.T) {
	properties := func(n int, schema string) string {
		var members []string
		for i := range n {
			members = append(members, fmt.Sprintf(`"f%d":%s`, i, schema))
		}
		return `"properties":{` + strings.Join(members, ",") + `}`
	}
	for _, c := range [][2]string{
		{`[]`, "not an object"},
		{`{"message":`, "ends too early"},
		{`{"mode":"approval"}`, "not supported"},
		{`{"mode":7}`, "not supported"},
		{`{"mode":"url"}`, "not an http"},
		{`{"mode":"url","url":"javascript:alert('secret')"}`, "not an http"},
		{`{"mode":"url","url":"file:///secret"}`, "not an http"},
		{`{"mode":"url","url":"https:///secret"}`, "not an http"},
		{`{"mode":"url","url":"https://example.com/\u202esecret"}`, "invisible"},
		{`{"requestedSchema":{"type":"string"}}`, "does not describe an object"},
		{`{"requestedSchema":{"properties":["a"]}}`, "not an object"},
		{`{"requestedSchema":{"allOf":[{"required":["a"]}]}}`, "lists no properties"},
		{`{"requestedSchema":{` + properties(257, "{}") + `}}`, "256 fields"},
		{`{"requestedSchema":{` + properties(200, `{"$ref":"#/$defs/e"}`) + `,"$defs":{"e":{"enum":[` + strings.Repeat("1,", 99) + `1]}}}}`, "too large"},
		{`{"message":"` + strings.Repeat("x", 1<<20) + `"}`, "larger than"},
	} {
		if req, err := Parse([]byte(c[0])); req != nil || err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "secret") {
			t.Errorf("Parse(%.60s) = %v, want %q", c[0], err, c[1])
		}
	}
}

func TestValidateForm(t *testing.T) {
	trip := form(t, `{"required":["city","days"],"properties":{"city":{"type":"string"},"days":{"type":"integer","default":3,"exclusiveMinimum":0},
		"note":{"type":["string","null"],"pattern":"^(?!x)"},"tags":{"type":"array","items":{"enum":["a","b"]},"maxItems":1},
		"mail":{"format":"email"},"site":{"format":"uri"},"day":{"format":"date"},"at":{"format":"date-time"}}}`)
	const formats = `{"city":"","days":1,"mail":"a@example.com","site":"urn:x:y","day":"2028-02-29","at":"2026-01-31T09:30:00.5+01:00"}`
	for content, want := range map[string]string{
		`{"city":"Oslo"}`:                         `{"city":"Oslo","days":3}`,
		`{"note":null,"days":null,"city":"Oslo"}`: `{"city":"Oslo","days":3,"note":null}`,
		`{"city":"","note":"y","tags":null}`:      `{"city":"","days":3,"note":"y"}`,
		`{"city":"","days":9007199254740993}`:     `{"city":"","days":9007199254740993}`,
		formats:                                   formats,
		``:                                        "city: an answer is required",
		`[]`:                                      "must be a JSON object",
		`{"city":`:                                "ends too early",
		`{"city":1,"city":"Oslo"}`:                "given twice",
		`{"city":"","days":0}`:                    "days: must be greater than 0",
		`{"city":"","days":"3"}`:                  "days: expected integer",
		`{"city":"","token":{"a":1}}`:             `"token" is not a field`,
		`{"city":"","tags":["c"]}`:                `tags: [0]: must be one of ["a","b"]`,
		`{"city":"","tags":["a","b"]}`:            "tags: maximum 1 items",
		`{"city":"","mail":"A <a@example.com>"}`:  "mail: must be an email",
		`{"city":"","site":"example.com"}`:        "site: must be an absolute URI",
		`{"city":"","day":"2026-02-29"}`:          "day: must be a date",
		`{"city":"","at":"2026-01-31 09:30"}`:     "at: must be a date and time",
	} {
		got, err := trip.Validate(Response{Action: Accept, Content: raw(content)})
		if want[0] == '{' && (err != nil || string(got.Content) != want) {
			t.Errorf("%s: got %s, %v; want %s", content, got.Content, err, want)
		}
		if want[0] != '{' && (!errors.Is(err, ErrInvalidAnswer) || !strings.Contains(err.Error(), want) || got.Action != "") {
			t.Errorf("%s: got %v; want %q", content, err, want)
		}
	}
}

func TestValidateOtherKinds(t *testing.T) {
	const proof, refused = `{"credentialId":"c","signature":"s"}`, "refused"
	opaque := Request{Kind: KindForm, Opaque: true, Schema: raw(`{"required":["a"],"properties":{"a":{"default":1}}}`)}
	for _, c := range []struct {
		req           Request
		content, want string
	}{
		{Request{Kind: KindConfirm}, `{"a":1}`, `{}`},
		{Request{Kind: KindURL}, `{"a":1}`, ``},
		{opaque, `{"b": 1}`, `{"b": 1}`},
		{opaque, ``, `{}`},
		{opaque, `{"b"`, refused},
		{*form(t, `{"properties":{"a":{}},"additionalProperties":{"type":"integer"}}`), `{"b":1}`, `{"b":1}`},
		{Request{Kind: KindForm, Fields: []Field{{Name: "a", Type: FieldInteger, Maximum: "2"}}}, `{"a":3}`, refused},
		{Request{Kind: KindForm, Schema: raw(`{"required":["a"]}`)}, `{}`, refused},
		{Request{Kind: KindVerification}, proof, proof},
		{Request{Kind: KindVerification}, ``, refused},
		{Request{Kind: KindVerification}, `{"signature":"s"}`, refused},
		{Request{Kind: KindVerification}, `{"signature":"s","signature":"s"}`, refused},
		{Request{Kind: KindVerification}, `{"credentialId":1,"signature":"s"}`, refused},
		{Request{Kind: KindVerification}, `{"credentialId":"c","signature":"s","more":"x"}`, refused},
	} {
		got, err := c.req.Validate(Response{Action: Accept, Content: raw(c.content)})
		if err != nil {
			got.Content = raw(refused)
		}
		if string(got.Content) != c.want {
			t.Errorf("%s with %s: got %s (%v), want %s", c.req.Kind, c.content, got.Content, err, c.want)
		}
	}
}

func TestMarshalResult(t *testing.T) {
	for _, c := range []struct {
		kind Kind
		r    Response
		want string
	}{
		{KindForm, Response{Action: Accept}, `{"action":"accept","content":{}}`},
		{KindForm, Response{Action: Accept, Content: raw("{\n\"z\": 9007199254740993, \"a\":\"<\"}")}, `{"action":"accept","content":{"z":9007199254740993,"a":"<"}}`},
		{KindForm, Response{Action: Accept, Content: raw(`{},"x":{}`)}, `{"action":"decline"}`},
		{KindForm, Response{Action: Cancel, Content: raw(`{"a":1}`)}, `{"action":"cancel"}`},
		{KindURL, Response{Action: Accept, Content: raw(`{"a":1}`)}, `{"action":"accept"}`},
		{KindForm, Response{Meta: map[string]raw{"b": raw("1"), "a": raw(`"x"`), "broken": raw("{")}}, `{"action":"decline","_meta":{"a":"x","b":1}}`},
	} {
		if got := c.r.MarshalResult(&Request{Kind: c.kind}); string(got) != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"requestedSchema":`+everyField+`}`), []byte(`{"z":"a@b.c","undeclared":""}`))
	f.Add([]byte(`{"mode":"url","url":"https://example.com"}`), []byte(`1`))
	f.Add([]byte(`{"requestedSchema":{"properties":{"a":{"$ref":"#/$defs/a"}},"$defs":{"a":{"allOf":[{"$ref":"#/$defs/a"}]}}}}`), []byte(`{}`))
	f.Fuzz(func(t *testing.T, params, content []byte) {
		req, err := Parse(params)
		if err != nil {
			return
		}
		if req.Kind == KindApproval || req.flaw() != "" {
			t.Fatalf("parsed as %+v", req)
		}
		answer, err := req.Validate(Response{Action: Accept, Content: content})
		if err != nil {
			return
		}
		var reply struct{ Action Action }
		if err := json.Unmarshal(answer.MarshalResult(req), &reply); err != nil || reply.Action != Accept {
			t.Fatalf("reply %s: %v", answer.MarshalResult(req), err)
		}
		if again, err := req.Validate(answer); err != nil || string(again.Content) != string(answer.Content) {
			t.Fatalf("%s became %s, %v", answer.Content, again.Content, err)
		}
	})
}
