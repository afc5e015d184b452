package rules

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// workspace makes folders (a name that ends with a slash), links ("name>target") and files.
func workspace(t testing.TB, entries ...string) string {
	t.Helper()
	root := must(filepath.EvalSymlinks(t.TempDir()))
	for _, entry := range entries {
		var err error
		if name, target, isLink := strings.Cut(entry, ">"); isLink {
			err = os.Symlink(strings.ReplaceAll(target, "@", root), filepath.Join(root, name))
		} else if strings.HasSuffix(entry, "/") {
			err = os.MkdirAll(filepath.Join(root, entry), 0o700)
		} else {
			err = os.WriteFile(filepath.Join(root, entry), nil, 0o600)
		}
		if err != nil {
			t.Skip("no workspace with links can be made here:", err)
		}
	}
	return filepath.ToSlash(root)
}

// past is what a conversation has read. "?" stands for an attribution in error.
func past(servers ...string) func() ([]string, bool) {
	return func() ([]string, bool) { return servers, !strings.Contains(strings.Join(servers, ""), "?") }
}

// rulingOf asks a guard about a call of the tool "act", as a Session would.
func rulingOf(guard mcpruntime.Guard, listing mcpruntime.Listing, arguments string, read ...string) mcpruntime.Ruling {
	listing.Tools = []mcpruntime.ListedTool{{Name: "act"}}
	screening := guard.Screen(&listing)
	if judge := screening.Judges["act"]; judge != nil {
		return judge(&mcpruntime.ProposedCall{Arguments: json.RawMessage(arguments), ServersRead: past(read...)})
	}
	return screening.Withheld["act"]
}

// The three ways in which a condition can meet a call.
const (
	match = "match" // it holds in any rule
	doubt = "doubt" // it holds in a rule that asks or denies, and not in one that allows
	miss  = "miss"  // it holds in none
)

func meet(c Condition, dir string, listing mcpruntime.Listing, arguments string) string {
	held := ""
	for _, decision := range []mcpruntime.Decision{Allow, Ask, Deny} {
		set := must(New(Rule{Decision: decision, Arguments: []Condition{c}, Dir: dir}))
		held += fmt.Sprint(rulingOf(set, listing, arguments).Decision == decision)[:1]
	}
	return map[string]string{"ttt": match, "ftt": doubt, "fff": miss}[held]
}

func TestConditions(t *testing.T) {
	root := workspace(t, "src/", "out/deep/", "src/a.go", ".env", "src/up>@", "src/deep>../out/deep", "src/new>../gone", "in>src", "out/a>../src/a.go", "notes>.env")
	local := mcpruntime.Listing{Server: "s", Local: true, Dir: root}
	for condition, calls := range map[Condition]map[string]string{
		Under("p", "src"): {
			`{"p":"src/a.go"}`: match, `{"p":"@/src/x/y"}`: match, `{"p":"src"}`: match, `{"p":"./src/x/../y"}`: match, `{"p":"in/x"}`: match,
			`{"p":"file://@/src/a%20b"}`: match, `{"p":["src/a",["src/b"]]}`: match, `{"p":"src/a","P":"src/b"}`: match, `{"\u0070":"src/a"}`: match,
			`{"p":".env"}`: miss, `{"p":"src/../.env"}`: miss, `{"p":"src-old/a"}`: miss, `{"p":"."}`: miss, `{}`: miss, `{"p":[]}`: miss, `{"q":"src/a"}`: miss,
			`{"p":"src/up/.env"}`: doubt, `{"p":"src/deep/../x"}`: doubt, `{"p":"src/new"}`: doubt, `{"p":"out/a"}`: doubt, `{"p":"SRC/a"}`: doubt,
			`{"p":["src/a",".env"]}`: doubt, `{"p":"src/a","P":".env"}`: doubt, `{"P":"src/a"}`: doubt,
			`{"p":7}`: doubt, `{"p":null}`: doubt, `{"p":{}}`: doubt, `{"p":""}`: doubt, `{"p":"~/x"}`: doubt, `{"p":"https://a.example/src"}`: doubt,
		},
		Under("p", "in"):        {`{"p":"src/a"}`: match, `{"p":"in/a"}`: match, `{"p":"out/x"}`: miss},
		Under("p", "/"):         {`{"p":"a"}`: match},
		Under("p", "caf\u00e9"): {`{"p":"caf\u00e9/a"}`: match, `{"p":"cafe\u0301/a"}`: doubt},
		Under("e.p", "src"): {
			`{"e":[{"p":"src/a"},{"p":"src/b"}]}`: match, `{"e.p":"src/a"}`: match, `{"e":null}`: miss,
			`{"e":[{"p":"src/a"},{"q":".env"}]}`: doubt, `{"e":[{"p":"src/a"},{"p":[]}]}`: doubt, `{"e":"[{\"p\":\"src/a\"}]"}`: doubt,
		},
		Glob("p", "**/.env"): {
			`{"p":".env"}`: match, `{"p":"a/b/.env"}`: match, `{"p":"a/.env/"}`: match, `{"p":"a.env"}`: miss, `{"p":".env/x"}`: miss,
			`{"p":"/elsewhere/.env"}`: doubt, `{"p":"notes"}`: doubt, `{"p":".ENV"}`: doubt,
		},
		Glob("p", "src/*.{go,md}"): {`{"p":"src/a.go"}`: match, `{"p":"in/b.md"}`: match, `{"p":"src/x/a.go"}`: miss, `{"p":"x/src/a.go"}`: miss},
		Glob("p", "src/*"):         {`{"p":"src/x"}`: match, `{"p":"src"}`: miss},
		Glob("p", ".env"):          {`{"p":"src/../.env"}`: match, `{"p":"src/.env"}`: miss, `{"p":".env2"}`: miss},
		Host("u", "*.Corp.example"): {
			`{"u":"https://WIKI.corp.example.:8443/x"}`: match, `{"u":"ftp://news.example@a.b.corp.example"}`: match,
			`{"u":"https://corp.example"}`: miss, `{"u":"https://a.corp.example.evil.example"}`: miss, `{"u":"https://a.corp.example@evil.example"}`: miss,
			`{"u":"https://evil.example/.corp.example"}`: miss, `{"u":"https://evil.example#.corp.example"}`: miss,
			`{"u":"a.corp.example"}`: doubt, `{"u":"https://evil.example\\.corp.example"}`: doubt, `{"u":"https://a。corp.example"}`: doubt, `{"u":1}`: doubt,
		},
		Host("u", "127.0.0.1"): {`{"u":"http://[::ffff:127.0.0.1]/"}`: match, `{"u":"http://2130706433/"}`: doubt, `{"u":"http://127.0.0.2/"}`: miss},
		Host("u", "[0::1]"):    {`{"u":"http://[::1]:80/"}`: match},
		Host("u", "10.*"):      {`{"u":"http://10.1.2.3/"}`: match, `{"u":"http://10.evil.example/"}`: doubt},
		Regex("q", "ls|git .*"): {
			`{"q":"ls"}`: match, `{"q":"git log"}`: match, `{"q":"ls; rm"}`: miss, `{"q":"sudo git log"}`: miss, `{"q":"ls\n"}`: miss,
			`{"q":"git log\nrm"}`: doubt, `{"q":1}`: doubt,
		},
		Equals("v", []byte(`10`)):               {`{"v":1.0e1}`: match, `{"v":[10,10]}`: match, `{"v":"10"}`: miss, `{"v":100}`: miss, `{"v":[10,2]}`: doubt},
		Equals("v", []byte(`9007199254740993`)): {`{"v":9007199254740992}`: miss},
		Equals("v", []byte(`null`)):             {`{"v":null}`: match, `{}`: miss},
		Equals("v", []byte(`[1,2]`)):            {`{"v":[1, 2]}`: match, `{"v":[2,1]}`: miss, `{"v":1}`: miss},
		Equals("v", []byte(`{"a":1,"b":2}`)):    {`{"v":{"b":2,"a":1}}`: match, `{"v":{"A":1,"b":2}}`: doubt, `{"v":{"a":0,"A":1,"b":2}}`: doubt, `{"v":{"a":1}}`: miss},
	} {
		for arguments, want := range calls {
			if got := meet(condition, root, local, strings.ReplaceAll(arguments, "@/", root+"/")); got != want {
				t.Errorf("%v on %s: got %q, want %q", condition, arguments, got, want)
			}
		}
	}
}

func TestARemoteServersPathsAreText(t *testing.T) {
	root := workspace(t, "src/", "src/up>@")
	for condition, calls := range map[Condition]map[string]string{
		Under("p", "src"):     {"src/a": match, "src/up/a": match, root + "/src/a": match, "a": miss, "src/../a": miss, "/src/a": miss, "../a": doubt},
		Under("p", "."):       {"a": match, "/a": miss},
		Under("p", "/data"):   {"/data/a": match, "/data/../a": miss, "data/a": doubt},
		Under("p", `C:\data`): {`C:\\data\\a`: match, `C:\\data\\..\\a`: miss, `c:/DATA/a`: doubt},
		Glob("p", "**/*.key"): {"a/b.key": match, "/a/b.key": doubt, "a/b": miss},
	} {
		for name, want := range calls {
			if got := meet(condition, root, mcpruntime.Listing{Server: "s"}, `{"p":"`+name+`"}`); got != want {
				t.Errorf("%v on %s: got %q, want %q", condition, name, got, want)
			}
		}
	}
}

func TestARelativeArgumentStartsAtTheServersDirectory(t *testing.T) {
	root := workspace(t, "src/")
	inSrc := mcpruntime.Listing{Server: "s", Local: true, Dir: root + "/src"}
	if a, up := meet(Under("p", "src"), root, inSrc, `{"p":"a"}`), meet(Under("p", "src"), root, inSrc, `{"p":"../a"}`); a != match || up != miss {
		t.Errorf("got %s and %s", a, up)
	}
}

func TestAFolderCannotBeMovedByALaterLink(t *testing.T) {
	root := workspace(t, "out/")
	set := must(New(Rule{Decision: Allow, Arguments: []Condition{Under("p", "src")}, Dir: root}))
	if err := os.Symlink("out", filepath.Join(root, "src")); err != nil {
		t.Skip(err)
	}
	if got := rulingOf(set, mcpruntime.Listing{Server: "s", Local: true, Dir: root}, `{"p":"src/a"}`); got.Decision != "" {
		t.Errorf("got %+v", got)
	}
}

// Every list of up to three rules, each of any decision, and matching or not for each kind of reason.
func TestTheStrongestMatchingRuleDecides(t *testing.T) {
	type choice struct {
		Rule
		matches bool
	}
	var choices []choice
	for _, d := range strongestFirst {
		choices = append(choices,
			choice{Rule{Decision: d}, true},
			choice{Rule{Decision: d, Server: "s*", Tool: "a*t", Arguments: []Condition{Regex("a", "x"), Regex("b", "y")}}, true},
			choice{Rule{Decision: d, After: []string{"mail", "w*"}}, true},
			choice{Rule{Decision: d, Server: "other"}, false},
			choice{Rule{Decision: d, Tool: "ac"}, false},
			choice{Rule{Decision: d, Arguments: []Condition{Regex("a", "x"), Regex("b", "z")}}, false},
			choice{Rule{Decision: d, After: []string{"mail"}}, false})
	}
	var extend func(list []Rule, want map[mcpruntime.Decision]bool)
	extend = func(list []Rule, matched map[mcpruntime.Decision]bool) {
		var want mcpruntime.Decision
		for _, d := range []mcpruntime.Decision{Allow, Ask, Deny} {
			if matched[d] {
				want = d
			}
		}
		if got := rulingOf(must(New(list...)), mcpruntime.Listing{Server: "s"}, `{"a":"x","b":"y"}`, "web"); got.Decision != want {
			t.Fatalf("%+v: got %+v, want %q", list, got, want)
		}
		for _, c := range choices {
			if len(list) < 3 {
				next := map[mcpruntime.Decision]bool{Allow: matched[Allow], Ask: matched[Ask], Deny: matched[Deny]}
				next[c.Decision] = next[c.Decision] || c.matches
				extend(append(list[:len(list):len(list)], c.Rule), next)
			}
		}
	}
	extend(nil, nil)
}

func TestAnUnknownPastCountsAgainstTheCall(t *testing.T) {
	for decision, want := range map[mcpruntime.Decision]mcpruntime.Decision{Deny: Deny, Ask: Ask, Allow: ""} {
		set := must(New(Rule{Decision: decision, After: []string{"web"}}))
		if got := rulingOf(set, mcpruntime.Listing{Server: "s"}, `{}`, "?"); got.Decision != want {
			t.Errorf("%s: got %+v", decision, got)
		}
	}
}

func TestAServerPatternLeavesTheHostsToolsAlone(t *testing.T) {
	for pattern, want := range map[string]mcpruntime.Decision{"": Deny, "*": ""} {
		if got := rulingOf(must(New(Rule{Decision: Deny, Server: pattern})), mcpruntime.Listing{}, `{}`); got.Decision != want {
			t.Errorf("%q: got %+v", pattern, got)
		}
	}
}

func TestARuleThatCannotBeUnderstoodGivesNoSet(t *testing.T) {
	for want, c := range map[string]Condition{
		"is empty": {}, "part between dots": Regex("a..b", "x"), "not JSON": Equals("a", []byte("hush")),
		"unexpected )": Regex("a", "hush)|(b"), "Perl syntax": Regex("a", "(?=hush)"),
		"plain path": Under("a", "~/hush"), `use "glob"`: Under("a", "hush/*"), "not closed": Glob("a", "[hush"),
		"alone between slashes": Glob("a", "hush/**.key"), "between braces": Glob("a", "{/hush,/b}/**"),
		"no scheme": Host("a", "https://hush.example"), "port": Host("a", "hush:80"), "ASCII": Host("a", "hüsh.example"),
	} {
		set, err := New(Rule{Decision: Allow}, Rule{Decision: Deny, Arguments: []Condition{c}})
		if set != nil || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "rule 2") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%v: got %v, want %q", c, err, want)
		}
	}
	for _, r := range []Rule{{}, {Decision: "block"}, {Decision: Ask, After: []string{""}}} {
		if r.Validate() == nil {
			t.Errorf("%+v is valid", r)
		}
	}
}

func TestRulesThatCanNeverMatchAreReported(t *testing.T) {
	schema := `{"type":"object","properties":{"path":{"type":"string"},"free":{"type":"object"},"ref":{"$ref":"#/x"},
		"edits":{"anyOf":[{"type":"null"},{"type":"array","items":{"properties":{"path":{}}}}]}}}`
	listings := []mcpruntime.Listing{
		{Complete: true}, {Server: "down"},
		{Server: "s", Complete: true, Tools: []mcpruntime.ListedTool{{Name: "write", InputSchema: []byte(schema)}}},
	}
	on := func(key string) Rule { return Rule{Server: "s", Arguments: []Condition{Regex(key, "x")}} }
	for _, c := range []struct {
		rule Rule
		want string
	}{
		{Rule{Server: "t"}, `no server "t"`}, {Rule{After: []string{"s", "wbe"}}, `after "wbe"`},
		{Rule{Server: "s", Tool: "mcp__s__write"}, `no tool "mcp__s__write"`}, {Rule{Tool: "read"}, ""}, {Rule{Server: "s*", Tool: "w*"}, ""},
		{on("pth"), `argument "pth"`}, {on("path.x"), `argument "path.x"`}, {on("edits.file"), `argument "edits.file"`},
		{on("path"), ""}, {on("Path"), ""}, {on("edits.path"), ""}, {on("free.x"), ""}, {on("ref.x"), ""},
	} {
		c.rule.Decision = Deny
		got := must(New(c.rule)).Problems(listings)
		if c.want == "" && got != nil || c.want != "" && (len(got) != 1 || !strings.Contains(got[0].Err.Error(), c.want)) {
			t.Errorf("%+v: got %v, want %q", c.rule, got, c.want)
		}
	}
}

func TestSetsThatDifferHaveDifferentIDs(t *testing.T) {
	under := []Condition{Under("p", "src")}
	seen := map[string]bool{}
	for _, r := range []Rule{
		{Decision: Ask}, {Decision: Deny}, {Decision: Ask, Server: "a"}, {Decision: Ask, Tool: "a"}, {Decision: Ask, After: []string{"a"}},
		{Decision: Ask, Reason: "a"}, {Decision: Ask, Name: "a"}, {Decision: Ask, Arguments: under}, {Decision: Ask, Arguments: under, Dir: t.TempDir()},
		{Decision: Ask, Arguments: []Condition{Glob("p", "src")}},
	} {
		id := must(New(r)).ID()
		if seen[id] || id != must(New(r)).ID() {
			t.Errorf("%+v has another's ID, or two", r)
		}
		seen[id] = true
	}
}
