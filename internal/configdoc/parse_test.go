package configdoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"unicode/utf8"
)

func mustParse(t testing.TB, text string, format Format) *Document {
	t.Helper()
	d, err := Parse([]byte(text), format)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return d
}

func TestDecode(t *testing.T) {
	for name, data := range map[string]string{
		"UTF-8":     "{ë😀",
		"UTF-8 BOM": "\xef\xbb\xbf{ë😀",
		"two BOMs":  "\xef\xbb\xbf\xef\xbb\xbf{ë😀",
		"UTF-16LE":  "\xff\xfe{\x00\xeb\x00\x3d\xd8\x00\xde",
		"UTF-16BE":  "\xfe\xff\x00{\x00\xeb\xd8\x3d\xde\x00",
		"UTF-32BE":  "\x00\x00\xfe\xff\x00\x00\x00{\x00\x00\x00\xeb\x00\x01\xf6\x00",
		"UTF-32LE":  "\xff\xfe\x00\x00{\x00\x00\x00\xeb\x00\x00\x00\x00\xf6\x01\x00",
	} {
		text, encoding, err := Decode([]byte(data))
		if text != "{ë😀" || err != nil || string(encoding.Encode(text)) != data {
			t.Errorf("%s: got %q, %v, and back %q", name, text, err, encoding.Encode(text))
		}
	}
}

func TestBothFormatsGiveOneTree(t *testing.T) {
	want := mustParse(t, `{"a":{"b.c":{"s":"http://x//y /*z*/,]","n":1.10,"l":[1000,true],"m":"x\ny"}},"t":[{"k":"1"},{"k":"2"}]}`, JSON)
	for _, text := range []string{
		"// \"top\r{/* a */\"a\":\u00a0{\"b.c\": {\"s\": \"http://x//y /*z*/,]\", \"n\": 1.10, \"l\": [1000, true, /**/ ], \"m\": \"x\\ny\",},}, // }\n\"t\": [{\"k\":\"1\"},{\"k\":\"2\"}]} // end",
		"[a.'b.c']\r\ns = 'http://x//y /*z*/,]'\r\nn = 1.10\r\nl = [1_000, true,]\r\nm = '''\r\nx\r\ny'''\r\n[[t]]\r\nk='1'\r\n[[t]]\r\nk='2'",
		`a = { "b.c".s = "http://x//y /*z*/,]", "b.c".n = 1.10, "b.c".l = [1000, true], "b.c".m = "x\ny" }` + "\nt = [{k='1'},{k='2'}]",
	} {
		if got := mustParse(t, text, Detect); !Equal(got.Root, want.Root) {
			t.Errorf("%q gave %s", text, oneLine(got.Root, JSON))
		}
	}
}

func TestYAML(t *testing.T) {
	want := mustParse(t, `{"base":{"a":1.10,"b":"no"},"s":{"b":"x\ny\n","l":[true,null,"007"],"a":1.10}}`, JSON)
	got := mustParse(t, "---\r\nbase: &b {a: 1.10, b: no} # c\r\ns:\r\n  <<: *b\r\n  b: |\r\n    x\r\n    y\r\n  l: [true, ~, '007']\r\n---\r\n", YAML)
	if !Equal(got.Root, want.Root) || got.Root.Get("s").Member("l").Line != 8 {
		t.Errorf("got %s", oneLine(got.Root, JSON))
	}
}

func TestAFileOfCommentsIsEmpty(t *testing.T) {
	for format, text := range map[Format]string{JSON: "/* a */ // b", TOML: "# a", YAML: "# a"} {
		if root := mustParse(t, text, format).Root; !Equal(root, NewObject()) {
			t.Errorf("%q gave %s", text, oneLine(root, JSON))
		}
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	for _, c := range []struct {
		text    string
		format  Format
		line    int
		message string
	}{
		{"{\n\"a\": 1\n\"b\": 2}", JSON, 3, "comma"},
		{"{\r\"a\": 1\r\"b\": 2}", JSON, 3, "comma"},
		{"/*\n\n*/{\r\n\"a\": SECRET}", JSON, 4, "without quotes"},
		{"{\n\"a\": \"C:\\Users\"}", JSON, 2, "backslash"},
		{"{\n\"a\": \"SECRET\n}", JSON, 2, "never closed"},
		{"{\n\"a\": \"SECRET,\n\"b\": 1}", JSON, 2, "not closed on its line"},
		{"{\n\"a\": \"SECRET\t\"}", JSON, 2, "tab"},
		{"/* x", JSON, 1, "never closed"},
		{"{\x00}\x00", JSON, 1, "byte-order mark"},
		{"\xff\xfe\n\x00\x3d\xd8x\x00", JSON, 2, "save the file as UTF-8"},
		{"a: 1\nb: *SECRET", YAML, 2, "in quotes"},
		{"a:\n  - @SECRET/x", YAML, 2, "in quotes"},
		{"a:\n\tb: 1", YAML, 2, "tab"},
		{"a:\n\u00a0\u00a0b: 1", YAML, 2, "no-break space"},
		{"a: 1\nb: \"C:\\Users\"", YAML, 2, "backslash"},
		{"```yaml\na: 1\n```", YAML, 1, "code fence"},
		{"a: 1\n---\nb: 2", YAML, 2, "second YAML document"},
		{"\n- a", YAML, 2, "not a list"},
		{"a:\u00a01\nb: 2", YAML, 1, "no-break space"},
		{"a: &a [*a]", YAML, 1, "nested"},
		{"{a: &a [" + strings.Repeat("0,", 2000) + "], b: [" + strings.Repeat("*a,", 2000) + "]}", YAML, 1, "more than"},
		{strings.Repeat("\n", MaxYAMLBytes+1), YAML, 1, "larger than"},
		{"{\n“a”: 1}", JSON, 2, "straight double quotes"},
		{"{\n\"a\": {}\n\n", JSON, 2, "ends before"},
		{"```json\n{}\n```", JSON, 1, "code fence"},
		{"{\"a\": NaN}", JSON, 1, "no NaN"},
		{"{'a': 1}", JSON, 1, "double quotes"},
		{"\na =\u00a01", TOML, 2, "no-break space"},
		{"\na = “x”", TOML, 2, "straight double quotes"},
		{"a = 1\rb = 2", TOML, 1, "carriage return"},
		{"{}\n/* x", JSON, 2, "never closed"},
		{"{\"a\": [,]}", JSON, 1, "invalid character"},
		{"{\"a\": [1,,]}", JSON, 1, "invalid character"},
		{"\n[]", JSON, 2, "not a list"},
		{"{\n\"a\": \"Jos\xe9\"}", JSON, 2, "save the file as UTF-8"},
		{"{\"a\":" + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}", JSON, 1, "nested"},
		{strings.Repeat("[", 100000), JSON, 1, "nested"},
		{"{\"a\":[" + strings.Repeat("0,", MaxValues) + "]}", JSON, 1, "more than"},
		{"{" + strings.Repeat(`"a":0,`, MaxKeys+1) + "}", JSON, 1, "keys"},
		{strings.Repeat("[[a]]\nb=1\n", MaxKeys), TOML, 2 * MaxKeys, "keys"},
		{strings.Repeat(" ", MaxBytes+1), JSON, 1, "larger than"},
		{"a = 1\nb = SECRET\n", TOML, 2, ""},
		{"a = 1\nb = 777777777777777777777777\n", TOML, 2, ""},
		{"[a]\nx = 1\n[a]\n", TOML, 3, "already"},
		{"a = 1\n\na = 2\n", TOML, 3, "already"},
		{"\na = \"C:\\Users\"", TOML, 2, "backslash"},
		{"\na = " + strings.Repeat("[", 100) + strings.Repeat("]", 100), TOML, 2, "nested"},
		{"[" + strings.Repeat("a.", 100) + "a]", TOML, 1, "nested"},
		{strings.Repeat("\n", MaxTOMLBytes+1), TOML, 1, "larger than"},
	} {
		_, err := Parse([]byte(c.text), c.format)
		e, ok := errors.AsType[*Error](err)
		if !ok || e.Line != c.line || !strings.Contains(e.Message, c.message) ||
			strings.Contains(e.Message, "SECRET") || strings.Contains(e.Message, "7777") {
			t.Errorf("%.40q: got %v, want line %d: %s", c.text, err, c.line, c.message)
		}
	}
}

func TestParseEnv(t *testing.T) {
	got, err := ParseEnv([]byte("\ufeff# c\r\nexport A=\"a b\" # c\r\nB = pa$WORD#1 # c\nC='x\\n'\nD=\"1\n2\\n\\\"\"\nE=\nF= # c\nG=a=b"))
	want := map[string]string{"A": "a b", "B": "pa$WORD#1", "C": `x\n`, "D": "1\n2\n\"", "E": "", "F": "", "G": "a=b"}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, text := range []string{"A=1\nSECRET", "A=1\nB=\"SECRET", "A=1\nB='a'SECRET"} {
		_, err := ParseEnv([]byte(text))
		if e, ok := errors.AsType[*Error](err); !ok || e.Line != 2 || strings.Contains(e.Message, "SECRET") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range editCases {
		f.Add([]byte(c.before))
	}
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, encoding, err := Decode(data); err == nil && (!utf8.ValidString(text) || !bytes.Equal(encoding.Encode(text), data)) {
			t.Fatalf("decoding lost something: %q", text)
		}
		for _, format := range []Format{JSON, TOML, YAML} {
			d, err := Parse(data, format)
			if e, ok := errors.AsType[*Error](err); err != nil && (!ok || e.Line < 1 || e.Line > len(data)+2) {
				t.Fatalf("error without a line: %v", err)
			}
			var plain map[string]json.RawMessage
			if format != JSON || json.Unmarshal(data, &plain) != nil || plain == nil || !utf8.Valid(data) || len(data) > 2*MaxDepth {
				continue
			}
			if err != nil {
				t.Fatalf("plain JSON was refused: %v", err)
			}
			for key, raw := range plain {
				if v := d.Root.Members[d.Root.index(key)].Value; d.text[v.start:v.end] != string(raw) {
					t.Fatalf("%q is at the wrong place", key)
				}
			}
		}
	})
}

func FuzzParseEnv(f *testing.F) {
	f.Add("export A=\"a\\n\" # c\nB='b'\nC=c")
	f.Fuzz(func(t *testing.T, text string) {
		vars, err := ParseEnv([]byte(text))
		if err != nil {
			return
		}
		var again strings.Builder
		for name, value := range vars {
			again.WriteString("export " + name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`).Replace(value) + "\"\n")
		}
		if got, err := ParseEnv([]byte(again.String())); err != nil || !maps.Equal(got, vars) {
			t.Fatalf("%q became %q, %v", vars, got, err)
		}
	})
}
