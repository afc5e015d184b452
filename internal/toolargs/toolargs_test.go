package toolargs

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	for _, c := range []struct{ arguments, key, want string }{
		{`{"a":1}`, "a", "[1]"},
		{`{"a":null}`, "a", "[null]"},
		{`{"b":1}`, "a", "[] missing"},
		{`{"A":1}`, "a", "[1] missing"},
		{`{"\u212a":1,"k":2}`, "k", "[1 2]"},
		{`{"a":[1,[2]]}`, "a", "[1 2]"},
		{`{"a":[]}`, "a", "[] missing"},
		{`{"a":[{"b":1},{"c":2}]}`, "a.b", "[1] missing"},
		{`{"a.b":1,"a":{"b":2}}`, "a.b", "[1 2]"},
		{`{"a":null}`, "a.b", "[] missing"},
		{`{"a":"{\"b\":1}"}`, "a.b", "[] opaque"},
		{`{"":{"a":1},"a.":2}`, "a", "[] missing"},
	} {
		var f Found
		f.Find(AppendMembers(nil, json.RawMessage(c.arguments)), c.key, false)
		got := fmt.Sprintf("%s", f.Values) + map[bool]string{true: " missing"}[f.Missing] + map[bool]string{true: " opaque"}[f.Opaque]
		if got != c.want {
			t.Errorf("%s in %s: got %s, want %s", c.key, c.arguments, got, c.want)
		}
	}
}

func TestURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://WIKI.Corp.example.:8443/a b?c@d@e": "wiki.corp.example",
		"https://a.example@b.example/":              "b.example",
		"postgres://u:p@db/x":                       "db",
		"http://127.0.0.1./":                        "127.0.0.1",
		"http://[::FFFF:7f00:1]/":                   "127.0.0.1",
		"http://[0:0::1]:80/":                       "::1",
		"http://1password.example/":                 "1password.example",
	} {
		if _, got, ok := URL(text); got != want || !ok {
			t.Errorf("%s: got %q, %v", text, got, ok)
		}
	}
	for _, text := range []string{
		"", "a.example", "//a.example", "https:a.example", "https:///a.example", " https://a.example", "https://a.exa\tmple",
		`https://a.example\@b.example`, `https://a.example\.b.example`, "https://a@b@c.example", "https://a%2eexample", "https://a。example",
		"https://\u212a.example", "https://a.example..", "https://.a", "https://:80", "http://2130706433", "http://0x7f.1", "http://127.1",
		"http://127.0.0.01", "http://[fe80::1%25eth0]", "FILE://a.example/etc/passwd", "javascript://a.example/%0Aalert(1)",
	} {
		if _, got, ok := URL(text); ok {
			t.Errorf("%q was read as %q", text, got)
		}
	}
}

// tree makes folders (a name that ends with a slash) and links ("name>target").
func tree(t *testing.T, entries ...string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	for _, entry := range entries {
		if name, target, isLink := strings.Cut(entry, ">"); err == nil && isLink {
			err = os.Symlink(strings.ReplaceAll(target, "@", root), filepath.Join(root, name))
		} else if err == nil {
			err = os.MkdirAll(filepath.Join(root, name), 0o700)
		}
	}
	if err != nil {
		t.Skip("no tree with links can be made here:", err)
	}
	return filepath.ToSlash(root)
}

func TestReadingsOfALocalPath(t *testing.T) {
	root := tree(t, "src/", "out/deep/", "src/deep>../out/deep", "src/dangling>@/out/new", "loop>loop", "in>src")
	for text, want := range map[string]string{
		"src/new/a":          "[@/src/new/a]",
		"./src//a/":          "[@/src/a]",
		"in/a":               "[@/src/a]",
		"in":                 "[@/in @/src]",
		"src/deep/a":         "[@/out/deep/a]",
		"src/deep/../a":      "[@/out/a @/src/a]",
		"src/none/../deep/a": "[@/out/deep/a]",
		"src/dangling":       "[@/out/new @/src/dangling]",
		"file://@/src/a%20b": "[@/src/a b]",
		"src/a:b$c":          "[@/src/a:b$c]",
	} {
		read, ok := LocalPlace(root).Read(strings.ReplaceAll(text, "@", root))
		if got := strings.ReplaceAll(fmt.Sprint(read.Readings), root, "@"); got != want || !ok {
			t.Errorf("%s: got %s, %v; want %s", text, got, ok, want)
		}
	}
	for _, text := range []string{
		"", "~/x", "$HOME/x", "%TEMP%/x", "src/${X}", " src", "src/a\n", `"src"`, "src/a\x00", `src\..\x`, "loop/a", "https://a.example/src",
		"file:src", "file://other/src", "file:///src?a", "file:///src/%2e%2e/a", strings.Repeat("a/", maxPathBytes),
	} {
		if read, ok := LocalPlace(root).Read(text); ok {
			t.Errorf("%q was read as %q", text, read.Readings)
		}
	}
}

func TestLinksThatDependOnTheProcessAreNotRead(t *testing.T) {
	if _, err := os.Readlink("/proc/self"); err != nil {
		t.Skip("there is no /proc")
	}
	if read, ok := LocalPlace("").Read("/proc/self/cwd/a"); ok {
		t.Errorf("read as %q", read.Readings)
	}
}

func TestReachOf(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"path":"/a/b/c","content":"/* x */"}`:              "[path] [/a/b /a] [] ",
		`{"edits":[{"file":"/a/b/c"},{"file":"/a/d"}]}`:      "[edits.file] [/a] [] ",
		`{"source":"a/b","destination":"a/c"}`:               "[destination source] [a] [] ",
		`{"saveAs":"/a/.git/hooks/x"}`:                       "[saveAs] [/a/.git/hooks /a/.git] [] ",
		`{"uri":"file:///a/b"}`:                              "[uri] [/a] [] ",
		`{"page":"https://A.example:443/x"}`:                 "[] [] [page] a.example",
		`{"url":"http://a.example:81/x","output":"out/x"}`:   "[output] [out] [url] a.example:81",
		`{"source":"a/b","destination":"c"}`:                 "",
		`{"path":"/a/.env"}`:                                 "",
		`{"path":"/a"}`:                                      "",
		`{"path":"/a/b","backup":"~/b"}`:                     "",
		`{"path":7}`:                                         "",
		`{"urls":["https://a.example","https://b.example"]}`: "",
		`{"url":"a.example"}`:                                "",
		`{"to":"someone","text":"hello"}`:                    "",
	} {
		got := ""
		if r := ReachOf(json.RawMessage(arguments), func(string) Place { return Place{} }); r.Bounded {
			got = fmt.Sprint(r.PathKeys, r.Folders, r.URLKeys, " ", r.Host)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", arguments, got, want)
		}
	}
}
