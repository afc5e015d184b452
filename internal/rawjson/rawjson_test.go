package rawjson

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMembersKeepOrderAndBytes(t *testing.T) {
	obj := []byte(` { "z" : 9007199254740993 , "\u0061":{"x":"}\""}, "z":[1, "]\\"] ,"":null} `)
	var got []string
	for key, value := range Members(obj) {
		got = append(got, key, string(value))
		_ = append(value, "must not reach the input"...)
	}
	want := []string{"z", "9007199254740993", "a", `{"x":"}\""}`, "z", `[1, "]\\"]`, "", "null"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestKeysOutliveTheInput(t *testing.T) {
	obj := []byte(`{"name":1,"uncommon":2}`)
	members := maps.Collect(Members(obj))
	clear(obj)
	if got := slices.Sorted(maps.Keys(members)); !slices.Equal(got, []string{"name", "uncommon"}) {
		t.Errorf("keys = %q", got)
	}
}

func TestReadingACallResultAllocatesNothing(t *testing.T) {
	obj := []byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"x"}],"isError":false}}`)
	var key string
	allocs := testing.AllocsPerRun(10, func() {
		for block := range Elements(Get(obj, "result", "content")) {
			for key = range Members(block) {
			}
		}
	})
	if allocs != 0 || key != "text" {
		t.Errorf("%v allocations, last key %q", allocs, key)
	}
}

func TestGet(t *testing.T) {
	obj := []byte(`{"a":{"b":1},"a":{"b":2,"n":null},"s":"x"}`)
	for path, want := range map[string]string{"a.b": "2", "a.n": "", "s": `"x"`, "s.t": "", "none.b": ""} {
		got := Get(obj, strings.Split(path, ".")...)
		if string(got) != want || (got == nil) != (want == "") {
			t.Errorf("Get(%s) = %q, want %q", path, got, want)
		}
	}
}

func TestSet(t *testing.T) {
	for _, c := range []struct{ obj, key, value, want string }{
		{``, "a", `1`, `{"a":1}`},
		{`null`, "<", `1`, `{"<":1}`},
		{`{"z":1, "a":2}`, "z", `[]`, `{"z":[],"a":2}`},
		{`{"z":1}`, "a", `2`, `{"z":1,"a":2}`},
		{`{"a":1,"b":2,"\u0061":3}`, "a", `4`, `{"a":4,"b":2}`},
		{`{"a":1,"b":2,"a":3}`, "a", ``, `{"b":2}`},
		{`{"a":1}`, "a", ``, `{}`},
	} {
		if got := Set([]byte(c.obj), c.key, []byte(c.value)); string(got) != c.want {
			t.Errorf("Set(%s, %q, %s) = %s, want %s", c.obj, c.key, c.value, got, c.want)
		}
	}
}

// Stored digests depend on these spellings.
func TestCanonical(t *testing.T) {
	for in, want := range map[string]string{
		` {"b": [ ], "a": {"z":1,"z":{ }}} `:        `{"a":{"z":{}},"b":[]}`,
		`"\u00e9\/\u003c\u000a\u0001\u2028"`:        `"é/<\n\u0001\u2028"`,
		`[1.0,1e2,-0.0,12.50e-1,0.00120,-5E+0]`:     `[1,100,0,1.25,0.0012,-5]`,
		`[1e999999999,10e-999999999,0e5]`:           `[1e999999999,1e-999999998,0]`,
		`[9007199254740993,1e99999999999999999999]`: `[9007199254740993,1e99999999999999999999]`,
		``:   `null`,
		`{"`: `{"`,
	} {
		if got := Canonical([]byte(in)); string(got) != want {
			t.Errorf("Canonical(%s) = %s, want %s", in, got, want)
		}
	}
}

func TestEqualIsExact(t *testing.T) {
	if !Equal([]byte(`{"a":1,"b":"\u0041"}`), []byte(`{"b":"A","a":10e-1}`)) {
		t.Error("two spellings of one value differ")
	}
	for _, pair := range [][2]string{{"9007199254740993", "9007199254740992"}, {"[1,2]", "[2,1]"}, {"1", `"1"`}, {`{"a":null}`, "{}"}} {
		if Equal([]byte(pair[0]), []byte(pair[1])) {
			t.Errorf("%s equals %s", pair[0], pair[1])
		}
	}
}

func TestCheckSaysWhatToFix(t *testing.T) {
	for in, want := range map[string]string{
		"{\"é\":1,\n 'b':2}":       `line 2, column 2: expected a key in double quotes, found '\''`,
		`{"a":1`:                   `ends too early: expected ',' or '}'`,
		`{"a":"C:\x"}`:             `a valid escape`,
		"\"a\nb\"":                 `an escape such as \n`,
		`{} {}`:                    `nothing after the value`,
		`[1,]`:                     `expected a value`,
		`[[[[]]]]`:                 `more than 3 levels`,
		strings.Repeat("[", 1<<24): `more than 3 levels`,
	} {
		if err := Check([]byte(in), 3); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Check(%.20q) = %v, want %q", in, err, want)
		}
	}
	if err := Check([]byte(`[[[]]]`), 3); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func TestDuplicateKey(t *testing.T) {
	for in, want := range map[string]string{
		`{"a":{"a":1},"b":[{"c":1},{"c":"c"}]}`: "",
		`[{"x":{"k":1,"\u006b" :2}}]`:           "k",
		`{"a":{"b":"}"},"a":1}`:                 "a",
	} {
		if got, ok := DuplicateKey([]byte(in)); got != want || ok != (want != "") {
			t.Errorf("DuplicateKey(%s) = %q, %v", in, got, ok)
		}
	}
}

func decode(t *testing.T, text []byte) (value any) {
	t.Helper()
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

// rebuild decodes v with this package alone.
func rebuild(v []byte) any {
	if s, ok := String(v); ok {
		return s
	}
	if b, ok := Bool(v); ok {
		return b
	}
	switch {
	case IsObject(v):
		members := map[string]any{}
		for key, value := range Members(v) {
			members[key] = rebuild(value)
		}
		return members
	case IsArray(v):
		items := []any{}
		for item := range Elements(v) {
			items = append(items, rebuild(item))
		}
		return items
	case IsNumber(v):
		return json.Number(trim(v))
	}
	return nil
}

func sameNumber(a, b json.Number) bool {
	for _, n := range []json.Number{a, b} {
		if e := strings.IndexAny(string(n), "eE"); e >= 0 && len(n)-e > 5 {
			return true // too large to expand
		}
	}
	x, _ := new(big.Rat).SetString(string(a))
	y, _ := new(big.Rat).SetString(string(b))
	return x.Cmp(y) == 0
}

func FuzzAgainstEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.50e+3,true,false,null],"b":{"a":"\"\\"},"a":0.1}`, `"\ud83d\ude00 \ud83d \ude00\uD83Dx\b\f\r\t\/"`,
		"{\"\xff\xfe\":\"\xe2\x82 a long string with é and \u2028\"}", `{"a"`, `{"":`, `[1 2`, `"\`, `"\u12"`, `{"a":}`, `01`, `"`, ` `, `[{]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, v []byte) {
		var quoted bytes.Buffer
		e := json.NewEncoder(&quoted)
		e.SetEscapeHTML(false)
		if err := e.Encode(string(v)); err != nil || string(Quote(string(v)))+"\n" != quoted.String() {
			t.Fatalf("Quote = %s, want %s (%v)", Quote(string(v)), &quoted, err)
		}
		if err := Check(v, 0); (err == nil) != json.Valid(v) {
			t.Fatalf("Check = %v, but json.Valid = %v", err, json.Valid(v))
		}
		got, canonical, edited := rebuild(v), Canonical(v), Set(v, "a", []byte("7"))
		Get(v, "a", "")
		DuplicateKey(v)
		if !json.Valid(v) {
			return
		}
		want := decode(t, v)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
		if diff := cmp.Diff(want, decode(t, canonical), cmp.Comparer(sameNumber)); diff != "" {
			t.Fatalf("Canonical changed the value: %s", diff)
		}
		if key, ok := DuplicateKey(canonical); ok {
			t.Fatalf("Canonical repeats %q", key)
		}
		members, ok := want.(map[string]any)
		if !ok {
			return
		}
		for key, value := range members {
			if diff := cmp.Diff(value, rebuild(Get(v, key))); diff != "" {
				t.Fatalf("Get(%q): %s", key, diff)
			}
		}
		members["a"] = json.Number("7")
		if diff := cmp.Diff(members, decode(t, edited)); diff != "" {
			t.Fatalf("Set: %s", diff)
		}
	})
}

func BenchmarkLargeText(b *testing.B) {
	text := Quote(strings.Repeat("The \"quick\" brown fox, naïve but très rapide, jumps over the lazy dog — 日本語\n", 12000))
	result := Set(nil, "text", text)
	for name, run := range map[string]func(){
		"Get":       func() { Get(result, "text") },
		"Check":     func() { _ = Check(result, 0) },
		"String":    func() { String(text) },
		"Unmarshal": func() { _ = json.Unmarshal(text, new(string)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				run()
			}
		})
	}
}

func BenchmarkToolList(b *testing.B) {
	const property = `{"type":"string","description":"What to look for, in a few words","maxLength":200}`
	tool := `{"name":"search","description":"` + strings.Repeat("Finds things. ", 20) + `","inputSchema":{"type":"object","properties":{"a":` +
		property + strings.Repeat(`,"b":`+property, 5) + `},"required":["a"]}}`
	list := []byte(`[` + tool + strings.Repeat(","+tool, 999) + `]`)
	b.SetBytes(int64(len(list)))
	b.ReportAllocs()
	for b.Loop() {
		for tool := range Elements(list) {
			for _, value := range Members(tool) {
				String(value)
			}
		}
	}
}
