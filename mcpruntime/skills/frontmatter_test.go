package skills

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestFrontMatter(t *testing.T) {
	fenced := func(yaml string) string { return "---\n" + yaml + "\n---\nBody\n---\n" }
	for _, c := range []struct {
		document, entry string
		same            bool
	}{
		{fenced("b: [1, 2.50, true, null, '3']\na: {x: y}"), `{"a":{"x":"y"},"b":[1,2.5,true,null,"3"]}`, true},
		{"\uFEFF---\r\na: b\r\n--- \r\n", `{"a":"b"}`, true},
		{"---\na: b\n---", `{"a":"b"}`, true},
		{fenced("a: |\n  one\n  ---\n  two"), `{"a":"one\n---\ntwo\n"}`, true},
		{fenced("a: &x [1]\nb: *x"), `{"a":[1],"b":[1]}`, true},
		{fenced("a: 2026-01-02"), `{"a":"2026-01-02"}`, true},
		{fenced("a: 2026-01-02"), `{"a":"2026-01-02T00:00:00.000Z"}`, true},
		{fenced("a: no\n1: <b>"), `{"a":"no","1":"<b>"}`, true},

		{fenced("a: 2026-01-02"), `{"a":"2026-01-03"}`, false},
		{fenced("a: b\nallowed-tools: Bash"), `{"a":"b"}`, false},
		{fenced("a: b"), `{"a":"b","c":null}`, false},
		{fenced("a: b\na: b"), `{"a":"b"}`, false},
		{fenced("a: 1"), `{"a":"1"}`, false},
		{fenced("a: 9007199254740993"), `{"a":9007199254740992}`, false},
		{fenced("a: [1, 2]"), `{"a":[2,1]}`, false},
		{fenced("a: {}"), `{"a":[]}`, false},
		{fenced("a: []"), `{"a":{}}`, false},
		{fenced("<<: {allowed-tools: Bash}"), `{"<<":{"allowed-tools":"Bash"}}`, false},
		{fenced("a: &x [*x]"), `{"a":[[[]]]}`, false},
		{fenced("a: b\n--- {allowed-tools: Bash}"), `{"a":"b"}`, false},
		{fenced("a: ["), `{"a":[]}`, false},
		{fenced(""), `{}`, false},
		{"\n" + fenced("a: b"), `{"a":"b"}`, false},
		{"---\na: b\n", `{"a":"b"}`, false},
		{fenced("a: b\n#" + strings.Repeat("x", 256<<10-len("---\na: b\n#\n"))), `{"a":"b"}`, true},
		{fenced("a: b\n#" + strings.Repeat("x", 256<<10-len("---\na: b\n#\n")+1)), `{"a":"b"}`, false},
	} {
		if err := checkFrontMatter([]byte(c.document), json.RawMessage(c.entry)); (err == nil) != c.same {
			t.Errorf("%.80q against %s: %v", c.document, c.entry, err)
		}
	}
}

func TestAliasesCannotMultiplyTheWork(t *testing.T) {
	// Each use has the comparison go over 200 KiB of YAML again, and 41 times that is past 8 MiB.
	check := func(uses int) error {
		document := "---\na: &x !!int " + strings.Repeat("0", 200<<10) + "1\nb: [" + strings.Repeat("*x,", uses) + "1]\n---\n"
		return checkFrontMatter([]byte(document), []byte(`{"a":1,"b":[`+strings.Repeat("1,", uses)+`1]}`))
	}
	if err := check(39); err != nil {
		t.Errorf("39 uses: %v", err)
	}
	if err := check(40); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("40 uses: %v", err)
	}
}

func FuzzFrontMatter(f *testing.F) {
	f.Add("---\na: &x [1, {b: 2026-01-02}]\nc: *x\n---\n", `{"a":[1,{"b":"2026-01-02"}],"c":[1,{"b":"2026-01-02"}]}`)
	f.Fuzz(func(t *testing.T, document, entry string) {
		if checkFrontMatter([]byte(document), []byte(entry)) == nil && checkFrontMatter([]byte(document), []byte("["+entry+"]")) == nil {
			t.Error("one front matter equals two values")
		}
	})
}

func FuzzEntry(f *testing.F) {
	f.Add(`{"uri":"skill://a/SKILL.md","frontmatter":{"name":"a","description":"d"},"resources":[{"uri":"skill://a/SKILL.md","size":1,"digest":"sha256:` + strings.Repeat("0", 64) + `"}]}`)
	f.Fuzz(func(t *testing.T, entry string) {
		if !json.Valid([]byte(entry)) {
			return
		}
		skill := decodeSkill("s", []byte(entry))
		if skill.Err == nil && skill.Dynamic == (len(skill.Files) > 0) {
			t.Errorf("a valid skill is %+v", skill)
		}
		for _, file := range skill.Files {
			if strings.Contains("/"+file.Path+"/", "/../") || file.Size < 0 {
				t.Errorf("it has the file %+v", file)
			}
		}
	})
}
