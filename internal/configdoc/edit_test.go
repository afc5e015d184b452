package configdoc

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// Each case adds n = {c = "x"} under s. Removing it gives before again, or
// removed if that is set.
var editCases = []struct {
	name                   string
	format                 Format
	before, after, removed string
}{
	{"one line", JSON, `{"s":{"a":1}}`, `{"s":{"a":1, "n": {"c": "x"}}}`, ""},
	{"tabs and CRLF", JSON, "{\r\n\t\"s\": {\r\n\t\t\"a\": 1\r\n\t}\r\n}\r\n",
		"{\r\n\t\"s\": {\r\n\t\t\"a\": 1,\r\n\t\t\"n\": {\r\n\t\t\t\"c\": \"x\"\r\n\t\t}\r\n\t}\r\n}\r\n", ""},
	{"comments", JSON, "{\"s\": {\n  \"a\": 1 // a, b \n  /* , */\n}}",
		"{\"s\": {\n  \"a\": 1, // a, b \n  /* , */\n  \"n\": {\n    \"c\": \"x\"\n  }\n}}", ""},
	{"trailing comma", JSON, "{\"s\": {\n  \"a\": 1,\n}}", "{\"s\": {\n  \"a\": 1,\n  \"n\": {\n    \"c\": \"x\"\n  },\n}}", ""},
	{"empty object", JSON, "{\n  \"s\": {}\n}", "{\n  \"s\": {\n    \"n\": {\n      \"c\": \"x\"\n    }\n  }\n}", ""},
	{"null", JSON, `{"s": null}`, "{\"s\": {\n  \"n\": {\n    \"c\": \"x\"\n  }\n}}", `{"s": {}}`},
	{"no parent", JSON, `{"z": 1}`, `{"z": 1, "s": {"n": {"c": "x"}}}`, `{"z": 1, "s": {}}`},
	{"only a comment", JSON, "// c\n", "// c\n{\n  \"s\": {\n    \"n\": {\n      \"c\": \"x\"\n    }\n  }\n}\n", "// c\n{\n  \"s\": {}\n}\n"},
	{"empty TOML", TOML, "", "[s.n]\nc = \"x\"\n", ""},
	{"tables", TOML, "# c\r\n[s.a]\r\nk = 1 # c\r\n", "# c\r\n[s.a]\r\nk = 1 # c\r\n\r\n[s.n]\r\nc = \"x\"\r\n", ""},
	{"no final newline", TOML, "k = 1 # c", "k = 1 # c\n\n[s.n]\nc = \"x\"", ""},
	{"dotted keys", TOML, "s.a.k = 1\n", "s.a.k = 1\n\n[s.n]\nc = \"x\"\n", ""},
	{"header in a string", TOML, "k = '''\n[s.n]\n'''\n", "k = '''\n[s.n]\n'''\n\n[s.n]\nc = \"x\"\n", ""},
	{"inline", TOML, "s = { a = 1 } # c\n", "s = { n = { c = \"x\" }, a = 1 } # c\n", ""},
	{"empty inline", TOML, "s = {}\n", "s = { n = { c = \"x\" }}\n", ""},
}

func TestInsertThenDelete(t *testing.T) {
	for _, c := range editCases {
		t.Run(c.name, func(t *testing.T) {
			got, err := mustParse(t, c.before, c.format).Insert([]string{"s"}, "n", NewObject().Append("c", NewString("x")))
			if err != nil || string(got) != c.after {
				t.Fatalf("Insert gave %q, %v; want %q", got, err, c.after)
			}
			want := c.before
			if c.removed != "" {
				want = c.removed
			}
			if got, err = mustParse(t, c.after, c.format).Delete([]string{"s"}, "n"); err != nil || string(got) != want {
				t.Errorf("Delete gave %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestDelete(t *testing.T) {
	for _, c := range []struct{ before, after string }{
		{"{\"s\": {\n  // above\n  \"n\": {/* in */}, // beside\n  \"b\": 2\n}}", "{\"s\": {\n  // above\n  // beside\n  \"b\": 2\n}}"},
		{`{"s": {"n": 1, "a": ",", "n": 2}}`, `{"s": { "a": ","}}`},
		{"{\"s\": {\"a\": 1, // c\n\"n\": 2}}", "{\"s\": {\"a\": 1 // c\n}}"},
		{"[s.a]\n\n[s.n]\n# in\nk = [\n1,\n] # in\n\n# about b\n[s.b]\n\n[ s . 'n' .env ]\nK = 1\n", "[s.a]\n\n# about b\n[s.b]\n"},
		{"[s]\nn.k = 1\nb = 2\nn.j = {x = 1}\n[s.nn]\n", "[s]\nb = 2\n[s.nn]\n"},
		{"s = { a = ',', n = { k = 1 } }\n", "s = { a = ',' }\n"},
	} {
		if got, err := mustParse(t, c.before, Detect).Delete([]string{"s"}, "n"); err != nil || string(got) != c.after {
			t.Errorf("%q gave %q, %v; want %q", c.before, got, err, c.after)
		}
	}
}

func TestEditThatWouldLoseDataIsRefused(t *testing.T) {
	for _, text := range []string{`{"s": [1]}`, `{"s": {"n": 1}}`, "s = 1", "[[s]]"} {
		if got, err := mustParse(t, text, Detect).Insert([]string{"s"}, "n", NewObject()); err == nil {
			t.Errorf("%q became %q", text, got)
		}
	}
	if got, err := mustParse(t, "s = { n.a = 1, n.b = 2 }", TOML).Delete([]string{"s"}, "n"); err == nil {
		t.Errorf("got %q", got)
	}
}

// within reports whether deleting bytes from long can give short.
func within(short, long string) bool {
	for i := range len(short) {
		at := strings.IndexByte(long, short[i])
		if at < 0 {
			return false
		}
		long = long[at+1:]
	}
	return true
}

func FuzzEdit(f *testing.F) {
	for _, c := range editCases {
		f.Add(c.before, "a", "v\"\n")
		f.Add(c.before, "n.\"", "\\")
	}
	f.Fuzz(func(t *testing.T, text, key, s string) {
		d, err := Parse([]byte(text), Detect)
		if err != nil || !utf8.ValidString(key) || !utf8.ValidString(s) || !utf8.ValidString(text) {
			return
		}
		path := []string{"s"}
		if parent := d.Root.Get("s"); !parent.Is(Object) && d.Root.Has("s") {
			return
		} else if parent.Has(key) {
			got, err := d.Delete(path, key)
			if err != nil && !parent.inline || !within(string(got), text) {
				t.Fatalf("Delete gave %q, %v", got, err)
			}
			return
		}
		value := NewObject().Append(key, NewString(s)).Append(key+"l", NewList([]string{s, key}))
		added, err := d.Insert(path, key, value)
		if err != nil || !within(text, string(added)) {
			t.Fatalf("Insert gave %q, %v", added, err)
		}
		removed, err := mustParse(t, string(added), d.Format).Delete(path, key)
		if err != nil || len(d.Root.Get("s").All()) > 0 && string(removed) != text {
			t.Fatalf("Delete of %q gave %q, %v", added, removed, err)
		}
	})
}
