package rules

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func spell(random *rand.Rand, most int, separator string, parts ...string) string {
	chosen := make([]string, 1+random.IntN(most))
	for i := range chosen {
		chosen[i] = pick(random, parts...)
	}
	return strings.Join(chosen, separator)
}

// decider returns a rule's decision on each value of the argument "a".
func decider(decision mcpruntime.Decision, c Condition, dir string) func(string) bool {
	listing := &mcpruntime.Listing{Server: "s", Local: true, Dir: dir, Tools: []mcpruntime.ListedTool{{Name: "act"}}}
	judge := must(New(Rule{Decision: decision, Arguments: []Condition{c}, Dir: dir})).Screen(listing).Judges["act"]
	return func(value string) bool {
		return judge(&mcpruntime.ProposedCall{Arguments: rawjson.Set(nil, "a", rawjson.Quote(value))}).Decision == decision
	}
}

// The system is the judge here: each path is really opened, in each way that a
// server might take it, and the file that it gave is looked for in the folder.
func TestNoAllowedPathLeadsElsewhere(t *testing.T) {
	// The workspace lies deep enough that no path can climb out of the test's own directory.
	const deep = "1/2/3/4/5/6/7/8/9/10/11/12/13/14/15/16/"
	entries := []string{"src/a/", "out/a/", "src-old/", "src/f", "out/f", "src/up>..", "src/out>../out/a", "src/abs>@/" + deep + "out",
		"src/self>a", "src/a/back>../../src", "src/new>../out/new", "src/hop>new", "in>src/a", "out/in>../src", "src/loop>loop"}
	for i := range entries {
		entries[i] = deep + entries[i]
	}
	root := workspace(t, entries...) + "/" + strings.TrimSuffix(deep, "/")
	inside := func(file fs.FileInfo) (found bool) {
		_ = filepath.Walk(root+"/src", func(_ string, info fs.FileInfo, _ error) error {
			found = found || os.SameFile(info, file)
			return nil
		})
		return found
	}
	// touch opens or creates a file, and says whether it, and the name itself, are inside.
	touch := func(name string) (opened, file, entry bool) {
		_, absent := os.Stat(name)
		f, err := os.OpenFile(name, os.O_RDONLY|os.O_CREATE, 0o600)
		if err != nil {
			if f, err = os.Open(name); err != nil {
				return false, false, false
			}
		}
		defer f.Close()
		if absent != nil {
			defer os.Remove(must(filepath.EvalSymlinks(name)))
		}
		return true, inside(must(f.Stat())), inside(must(os.Lstat(name)))
	}

	allows, globAllows, denies := decider(Allow, Under("a", "src"), root), decider(Allow, Glob("a", "src/**/*"), root), decider(Deny, Under("a", "src"), root)
	random, allowed, outside := rand.New(rand.NewPCG(15, 1)), 0, 0
	for range 2500 {
		text := pick(random, "", "src/", "src/", "src/", root+"/src/", "file://"+root+"/src/", "./") + spell(random, 5, "/",
			"..", "..", ".", "", "src", "src", "a", "a", "f", "out", "up", "abs", "self", "back", "new", "hop", "in", "loop", "src-old", "%2e%2e", "..%2f", "x", `..\`)
		name := text
		if u, err := url.Parse(text); err == nil && u.Scheme == "file" {
			name = u.Path
		}
		if !filepath.IsAbs(name) {
			name = root + "/" + name
		} else if !strings.HasPrefix(name, root) {
			continue
		}
		passes := allows(text) || globAllows(text)
		for _, taken := range []string{name, filepath.Clean(name)} {
			switch opened, file, entry := touch(taken); {
			case !opened:
			case passes && (!file || !entry):
				t.Fatalf("%q is allowed, and %q is outside", text, taken)
			case (file || entry) && !denies(text):
				t.Fatalf("%q is not denied, and %q is inside", text, taken)
			case passes:
				allowed++
			case !file:
				outside++
			}
		}
	}
	if allowed < 200 || outside < 200 {
		t.Errorf("only %d allowed paths and %d outside ones were opened", allowed, outside)
	}
}

// browserHost finds a web address's host as the WHATWG's parser does, which is
// more lenient than net/url.
func browserHost(text string) string {
	text = strings.NewReplacer("\t", "", "\n", "", `\`, "/", "。", ".").Replace(strings.TrimSpace(text))
	_, rest, _ := strings.Cut(text, ":")
	authority := strings.TrimLeft(rest, "/")
	authority = authority[:strings.IndexAny(authority+"/", "/?#")]
	host, _, _ := strings.Cut(authority[strings.LastIndex(authority, "@")+1:], ":")
	host, _ = url.PathUnescape(host)
	return host
}

func TestNoAllowedURLLeadsElsewhere(t *testing.T) {
	condition := Host("a", "*.good.example")
	allows, denies := decider(Allow, condition, ""), decider(Deny, condition, "")
	random, allowed, others := rand.New(rand.NewPCG(15, 2)), 0, 0
	for range 40_000 {
		text := pick(random, "https://", "https://", "https://", "HTTP://", "https:", "https:/", "https:///", `https:\\`, "//", " https://", "") + spell(random, 5, "",
			"a.good.example", "a.good.example", "A.GOOD.example", ".good.example", "evil.example", "evil", ".", "@", ":", ":80", "/", `\`, "?", "#",
			"%2e", "%40", "%2f", "%00", "\t", "\n", " ", ";", "[", "]", "[::1]", "。", "\u212a")
		hosts := []string{browserHost(text)}
		if u, err := url.Parse(text); err == nil {
			hosts = append(hosts, u.Hostname())
		}
		passes, denied := allows(text), denies(text)
		for _, host := range hosts {
			switch good := strings.HasSuffix(strings.TrimSuffix(strings.ToLower(host), "."), ".good.example"); {
			case passes && (!good || len(hosts) == 1):
				t.Fatalf("%q is allowed, and leads to %q", text, hosts)
			case good && !denied:
				t.Fatalf("%q is not denied, and leads to %q", text, host)
			case passes:
				allowed++
			case !denied:
				others++
			}
		}
	}
	if allowed < 500 || others < 500 {
		t.Errorf("only %d URLs were allowed, and %d others read", allowed, others)
	}
}

func TestWhatIsTakenForCanonicalIs(t *testing.T) {
	values := []string{"true", "null", "0", "-0", "1.0", "1e1", "10", "1" + strings.Repeat("0", 18), "1" + strings.Repeat("0", 30), `"\/"`, `"\u0061"`, "\"\u2028\""}
	for c := range rune(128) {
		values = append(values, `"`+string(c)+`"`)
	}
	for _, value := range values {
		if raw := []byte(value); json.Valid(raw) && isCanonical(raw) && string(rawjson.Canonical(raw)) != value {
			t.Errorf("%s is spelt %s", value, rawjson.Canonical(raw))
		}
	}
}

func TestTheIndexChangesNoDecision(t *testing.T) {
	root := workspace(t, "src/a/", "in>src")
	random, decided := rand.New(rand.NewPCG(15, 3)), 0
	name := func() string { return spell(random, 3, "/", "src", "SRC", "a", "in", "x.go", "..") }
	value := func() string {
		return pick(random, `"`+name()+`"`, `"`+name()+`"`, `"`+root+"/"+name()+`"`, `"https://`+spell(random, 3, ".", "a", "b")+`"`, "1", `{"K":1}`, "[1]")
	}
	for range 300 {
		list := make([]Rule, 1+random.IntN(8))
		for i := range list {
			list[i] = Rule{Decision: pick(random, strongestFirst...), Dir: root, After: pick(random, nil, nil, []string{"web"}, []string{"m*", "web"})}
			for range pick(random, 0, 1, 1, 1, 2) {
				key := pick(random, "p", "P", "e.p", "k")
				list[i].Arguments = append(list[i].Arguments, pick(random,
					Under(key, name()), Under(key, root+"/"+name()), Glob(key, spell(random, 3, "/", "src", "**", "*", "*.go", "{a,in}", "x.go")),
					Host(key, spell(random, 3, ".", "a", "b", "*")), Regex(key, pick(random, "src.*", "(?i)src/.*", "^src|a", ".*go", "src/a")),
					Equals(key, []byte(pick(random, "1", `"src"`, `{"k":1}`, "[1]")))))
			}
		}
		rules, place := must(New(list...)).rules, pick(random, toolargs.LocalPlace(root), toolargs.Place{})
		indexed := newIndex(rules)
		for range 30 {
			arguments := fmt.Sprintf(pick(random, `{"p":%s,"q":%s}`, `{"p":[%s,%s]}`, `{"P":%s,"e.p":%s}`, `{"E":[{"p":%s}],"p":%s}`,
				`{"\u0070":%s,"\u212a":%s}`, `{"K":%s,"\\u0070":%s}`, "{\"\u212a\":%s,\"k\":%s}",
				`{"p":[%[1]s,%[1]s,%[1]s,%[1]s,%[1]s,%[1]s,%[1]s,%[1]s,%[2]s]}`), value(), value())
			proposed := &mcpruntime.ProposedCall{Arguments: json.RawMessage(arguments), ServersRead: past(pick(random, "", "web", "mail", "?"))}
			var want mcpruntime.Ruling
			var plain call
			plain.ProposedCall, plain.place, plain.members = proposed, place, toolargs.AppendMembers(nil, proposed.Arguments)
			if i := slices.IndexFunc(rules, func(r *rule) bool { return r.matches(&plain) }); i >= 0 {
				want = rules[i].ruling
				decided++
			}
			if got := indexed.decide(proposed, place); got != want {
				t.Fatalf("%s at %+v under %+v: got %+v, want %+v", arguments, place, list, got, want)
			}
		}
	}
	if decided < 1000 {
		t.Errorf("only %d calls matched a rule", decided)
	}
}
