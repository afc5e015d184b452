package watch

import (
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func entry(t *testing.T, keys string) *mcpruntime.Server {
	t.Helper()
	c, err := config.Resolve(nil, config.Layers{Files: []config.File{{Path: "a.json", Data: []byte(`{"mcpServers": {"s": {` + keys + `}}}`)}}})
	if err != nil {
		t.Fatal(err)
	}
	return &c.Servers[0]
}

func TestWhatNeedsConsent(t *testing.T) {
	const a, b, web = `"command": "a",`, `"command": "b",`, `"url": "https://example.com", `
	const mode, prompts = `"default_tools_approval_mode": `, `"tools": {"x": {"approval_mode": "prompt"}}`
	// kept is what applies without consent. Empty means all of next.
	for _, c := range []struct{ old, next, kept string }{
		{a, a + `"tool_timeout_sec": 5, "lazy": true`, ""},
		{a, b + `"enabled": false`, ""},
		{a, a + `"args": ["${UNSET}"]`, ""},
		{a + `"disabled_tools": ["x"]`, a + `"disabled_tools": ["y", "x"]`, ""},
		{a + `"enabled_tools": ["x"]`, a + `"enabled_tools": []`, ""},
		{a, a + `"enabled_tools": ["x"], ` + prompts, ""},
		{a + prompts, a + mode + `"prompt"`, ""},
		{web + `"headersHelper": "a"`, web + `"headersHelper": "a", "lazy": true`, ""},

		{a, b, a},
		{a, a + `"args": ["x"]`, a},
		{a, a + `"env": {"NODE_OPTIONS": "x"}`, a},
		{a, a + `"cwd": "/"`, a},
		{a, web, a},
		{web + `"headersHelper": "a"`, web + `"headersHelper": "b"`, web + `"headersHelper": "a"`},
		{a + `"enabled": false`, a, a + `"enabled": false`},
		{a + `"disabled_tools": ["x"]`, b + `"disabled_tools": ["y"]`, a + `"disabled_tools": ["y", "x"]`},
		{a + `"enabled_tools": ["x"]`, a, a + `"enabled_tools": ["x"]`},
		{a + `"enabled_tools": ["x"]`, a + `"enabled_tools": ["y"]`, a + `"enabled_tools": []`},
		{a + mode + `"writes"`, a + mode + `"approve"`, a + mode + `"writes"`},
		{a + prompts, a, a + prompts},
		{a, a + `"tools": {"x": {"approval_mode": "approve"}}`, a + `"tools": {"x": {"approval_mode": "auto"}}`},
	} {
		want := entry(t, c.next)
		if c.kept != "" {
			want = entry(t, c.kept)
		}
		if got, whole := (Change{Old: entry(t, c.old), New: entry(t, c.next)}).withoutConsent(); whole != (c.kept == "") || !same(got, want) {
			t.Errorf("from %s to %s: got %+v, %v", c.old, c.next, got, whole)
		}
	}
}

func TestTargetNamesWhatElseDecidesWhichCodeRuns(t *testing.T) {
	old := entry(t, `"command": "a", "env": {"KEY": "secret", "MODE": "1"}`)
	elsewhere := entry(t, `"command": "a", "cwd": "other"`)
	for want, next := range map[string]*mcpruntime.Server{
		`a "x y"`: entry(t, `"command": "a", "args": ["x y"], "env": {"KEY": "secret"}`),
		"a (with new values for MODE, NODE_OPTIONS)":                                     entry(t, `"command": "a", "env": {"KEY": "secret", "MODE": "2", "NODE_OPTIONS": "-r x"}`),
		"a (now in " + elsewhere.Stdio.Dir + ")":                                         elsewhere,
		"https://example.com/mcp (and run its header helper, a shell command in a.json)": entry(t, `"url": "https://example.com/mcp", "headersHelper": "b"`),
	} {
		if got := (Change{Old: old, New: next, Description: config.Description{Source: "a.json"}}).Target(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAFileThatShrinksIsGivenLonger(t *testing.T) {
	sized := func(size int) snapshot {
		info, err := fs.Stat(fstest.MapFS{"f": {Data: make([]byte, size)}}, "f")
		if err != nil {
			t.Fatal(err)
		}
		return snapshot{"f": info}
	}
	if before := sized(5); !sized(4).shrunkSince(before) || !(snapshot{}).shrunkSince(before) || sized(5).shrunkSince(before) || before.shrunkSince(nil) {
		t.Error("only a file that is smaller or gone has shrunk")
	}
}
