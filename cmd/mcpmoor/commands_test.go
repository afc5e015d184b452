package main

import (
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

func TestBadUsage(t *testing.T) {
	for line, want := range map[string]string{
		"":                               "no command",
		"dance":                          `unknown command "dance"`,
		"help dance":                     `unknown command "dance"`,
		"tools --fast":                   "unknown flag --fast",
		"tools --url x":                  "--url takes an address",
		"version --url x":                "--url is a flag of status, tools,",
		"--refresh tools":                "flag of tools, tool and search, and comes after",
		"call x --home --yes":            "--home needs a value",
		"tools --yes=maybe":              "true or false",
		"login s --timeout 30":           "such as 30s",
		"add s https://x.example/?hush":  "after --url",
		"ping s -- cmd":                  "leave out SERVER",
		"prompt --url http://x":          "prompt needs NAME",
		"tools -- A=hush cmd":            "--env NAME=VALUE",
		"tools --env A=hush":             "go with -- COMMAND",
		"tools --timeout -1s":            "cannot be negative",
		"tools --code-timeout 1s":        "needs --code-mode",
		"login --url http://x --cwd d":   "--cwd is a flag of status",
		"logout s --timeout 1s":          "--timeout is a flag of status",
		"call t a=1 hush":                "one JSON object, or KEY=VALUE pairs",
		"tools extra":                    "too many arguments",
		"tools --config":                 "--config needs a value",
		"tools --home=":                  "--home needs a value",
		"tools --provider hal":           "anthropic",
		"call":                           "call needs NAME",
		"search x --limit few":           "whole number",
		"search x --limit -1":            "--limit",
		"login s --timeout -1s":          "--timeout",
		"add s":                          "either --url or a command",
		"add s --url http://x -- cmd":    "either --url or a command",
		"add s --url http://x --env A=1": "go with a command",
		"add s --header A:1 -- cmd":      "go with --url",
		"add s --env hush -- cmd":        "NAME=VALUE",
		"add s npx --yes server":         `put "--" before a command`,
		"tools -x=hush":                  "unknown flag -x\n",
		"approvals revoke":               "either ids or --all",
		"approvals revoke abc --all":     "either ids or --all",
		"approvals forget":               "revoke",
	} {
		t.Run(line, func(t *testing.T) {
			out, errs := newLab(t, nil).run(exitUsage, strings.Fields(line)...)
			equal(t, out, "")
			contains(t, errs, want, "Usage: mcpmoor")
			lacks(t, errs, "hush")
		})
	}
}

func TestHelp(t *testing.T) {
	l := newLab(t, nil)
	out, _ := l.run(0, "--help")
	contains(t, out, "call NAME [JSON | KEY=VALUE...]", "--config FILE", "gemini-json")
	out, _ = l.run(0, "login", "-h")
	contains(t, out, "Usage: mcpmoor login SERVER", "--no-browser")
	again, _ := l.run(0, "help", "login")
	equal(t, again, out)
	out, _ = l.run(0, "help", "read")
	contains(t, out, "mcpmoor read URI [FLAGS] (--url URL | -- COMMAND...)", "--timeout", "--env")
	out, _ = l.run(0, "help", "add")
	contains(t, out, "Usage: mcpmoor add NAME [FLAGS] (--url URL | -- COMMAND...)\n")
}

func TestFlagsStandAnywhereBeforeTwoDashes(t *testing.T) {
	var f flags
	cmd, operands, err := f.parse(strings.Fields("--config a add -json s --config=b --env K=V=W -- npx --yes -- -"))
	must(t, err)
	equal(t, cmd.name, "add")
	equal(t, operands, []string{"s", "npx", "--yes", "--", "-"})
	equal(t, [][]string{f.configs, f.env}, [][]string{{"a", "b"}, {"K=V=W"}})
	equal(t, []bool{f.json, f.yes}, []bool{true, false})
}

func FuzzParse(f *testing.F) {
	f.Add("--yes call x - --server= -- -")
	f.Fuzz(func(t *testing.T, line string) {
		cmd, operands, err := new(flags).parse(strings.Split(line, " "))
		if err == nil && (len(operands) < cmd.fewest || cmd.most >= 0 && len(operands) > cmd.most) {
			t.Fatalf("%s got %q", cmd.name, operands)
		}
	})
}

func TestStatus(t *testing.T) {
	_, plain := child(t, "plain", "lazy", true)
	_, dies := child(t, "dies")
	off, disabled := child(t, "plain", "enabled", false, "required", true)
	l := newLab(t, object{"s": plain, "lib": library(), "dies": dies, "off": disabled})
	out, _ := l.run(0, "status")
	contains(t, squeeze(out), "s connected stdio 2025-11-25 3 -", "lib connected stdio 2026-07-28 1", "dies failed stdio - -",
		"off disabled", "KEY is not set")
	equal(t, off.Noted("pids"), nil)

	dies["required"] = true
	l.configure(object{"s": plain, "dies": dies})
	out, _ = l.run(exitFailed, "status", "--json")
	contains(t, out, `{"name":"s","state":"connected","error":"","transport":"stdio","origin":"stdio","protocolVersion":"2025-11-25","tools":3,"login":"unsupported"}`)
}

func TestStatusNamesABrokenEntryOnce(t *testing.T) {
	l := newLab(t, object{"s": object{"url": "http://127.0.0.1:1", "bearer_token_env_var": "UNSET"}})
	out, errs := l.run(0, "status")
	equal(t, strings.Count(out+errs, "UNSET"), 1)
}

func TestWrongNamesGetHints(t *testing.T) {
	_, plain := child(t, "plain")
	l := newLab(t, object{"s": plain})
	_, errs := l.run(exitFailed, "call", "echo")
	contains(t, errs, "did you mean mcp__s__echo?")
	_, errs = l.run(exitFailed, "call", "--server", "s", "mcp__s__echo")
	contains(t, errs, "with --server, the name is echo")
	_, errs = l.run(exitFailed, "call", "zebra")
	contains(t, errs, "run: mcpmoor tools --config ")
	l.follow(errs)
	_, errs = l.run(0, "search", "zebra")
	contains(t, errs, "no tool matches")
}

func TestRequiredServersFailTogether(t *testing.T) {
	gone := object{"command": "no-such-program", "required": true}
	l := newLab(t, object{"alpha": gone, "beta": gone})
	for _, command := range []string{"tools", "batch"} {
		out, errs := l.feed(`{"op":"status"}`, exitFailed, command)
		equal(t, out, "")
		contains(t, errs, "alpha", "beta", "no-such-program")
	}
}

func TestToolsSaysWhatWasLeftOut(t *testing.T) {
	_, typed := child(t, "typed", "disabled_tools", []string{"act"})
	l := newLab(t, object{"s": typed, "gone": object{"command": "no-such-program"}})
	out, errs := l.run(0, "tools")
	equal(t, squeeze(out), "TOOL TRAITS DESCRIPTION mcp__s__echo read-only Repeats a count.")
	contains(t, errs, "no-such-program", `leaves out ["act"]`, `"widget" is left out`)
}

func TestSearch(t *testing.T) {
	l, _ := labWith(t, "typed")
	out, _ := l.run(0, "search", "weather", "forecast", "--json")
	found := decode[reply](t, out).Tools
	equal(t, len(found), 1)
	equal(t, found[0].Tool, "act")
}

func TestCommandsShareTheCache(t *testing.T) {
	_, entry := child(t, "once", "lazy", true)
	l := newLab(t, object{"s": entry})
	l.run(0, "status")
	equal(t, len(l.batch("--yes --provider gemini", `{"op":"tools"}`)[0].Tools), 3)
	out, errs := l.run(0, "tools")
	contains(t, out, "mcp__s__echo")
	contains(t, errs, "from the cache")
}

func TestRefreshPassesOverTheCache(t *testing.T) {
	l, _ := labWith(t, "grows", "lazy", true)
	for _, step := range [][2]string{{"tools", "run1"}, {"tools", "run1"}, {"tools --refresh", "run2"}, {"tools", "run2"}} {
		out, _ := l.run(0, strings.Fields(step[0])...)
		contains(t, out, step[1])
	}
}

func TestCall(t *testing.T) {
	other, entry := child(t, "plain")
	l := newLab(t, object{"lib": library(), "other": entry})
	out, errs := l.feed(`{"title":"Emma"}`, 0, "call", "borrow", "-", "--server", "lib", "--yes")
	equal(t, out+errs, "lent Emma\n")
	equal(t, other.Noted("pids"), nil)

	out, _ = l.run(0, "call", "mcp__lib__borrow", `{"title":"Kim"}`, "--yes")
	equal(t, out, "lent Kim\n")
	_, errs = l.run(exitFailed, "call", "mcp__lib__borrow", `{"title":7}`, "--yes")
	contains(t, errs, "title")
	_, errs = l.run(exitFailed, "call", "borrow")
	contains(t, errs, `"borrow"`, "did you mean mcp__lib__borrow?")
	_, errs = l.run(exitFailed, "call", "borrow", "--server", "shop")
	contains(t, errs, `"shop"`, "lib, other")
}

func TestCallTakesOnlyUTF8(t *testing.T) {
	l, server := labWith(t, "plain")
	for _, input := range []string{"{\"a\":\"Jos\xe9\"}", "\xff\xfe{\x00}\x00"} {
		_, errs := l.feed(input, exitFailed, "call", "mcp__s__act", "-", "--yes")
		contains(t, errs, "not UTF-8")
	}
	equal(t, server.Noted("acts"), nil)
	out, _ := l.feed(byteOrderMark+`{"a":"José"}`+"\r\n", 0, "call", "mcp__s__echo", "-", "--yes")
	equal(t, out, `{"a":"José"}`+"\n")
}

func TestPipedInputApprovesNothing(t *testing.T) {
	l, server := labWith(t, "plain")
	_, errs := l.feed("yes\n", exitFailed, "call", "mcp__s__act")
	contains(t, errs, "--yes")
	out, _ := l.feed("yes\n", exitFailed, "call", "mcp__s__act", "--json")
	equal(t, decode[reply](t, out).Error.Kind, "denied")
	equal(t, server.Noted("acts"), nil)
}

func TestALinkGetsNoAdviceToPassYes(t *testing.T) {
	l, _ := labWith(t, "needs a link")
	_, errs := l.run(exitFailed, "call", "mcp__s__act", "--yes")
	contains(t, errs, "pay first", "at a terminal")
	lacks(t, errs, "--yes")
}

func TestCallShowsEveryBlock(t *testing.T) {
	l, _ := labWith(t, "returns")
	out, _ := l.run(0, "call", "mcp__s__act", "--yes", `{"content":[{"type":"text","text":"a\r\nb\n"},`+
		`{"type":"audio","data":"AAAA","mimeType":"audio/wav"},{"type":"resource_link","uri":"x:1","name":"n"}],"structuredContent":{"n":71}}`)
	contains(t, out, "a\nb\n", "[audio: audio/wav, 3 bytes]", "x:1", `{"n":71}`)

	out, errs := l.run(exitFailed, "call", "mcp__s__act", "--yes", `{"isError":true,"content":[{"type":"text","text":"no such city"}]}`)
	equal(t, out, "no such city\n")
	contains(t, errs, "reported an error")

	long := strings.Repeat("a", 100<<10) + "MIDDLE" + strings.Repeat("z", 100<<10)
	out, _ = l.feed(testserver.Text(long), 0, "call", "mcp__s__act", "-", "--yes")
	if out != long+"\n" {
		t.Errorf("got %d bytes of a result of %d", len(out), len(long))
	}
}

func TestProgressNeedsATerminal(t *testing.T) {
	l, _ := labWith(t, "asks")
	out, errs := l.run(0, "call", "mcp__s__act", cityForm, "--yes")
	contains(t, out, "decline")
	equal(t, errs, "")
}

func TestApprovals(t *testing.T) {
	l, _ := labWith(t, "typed")
	always := `{"action":"accept","remember":"always"}`
	l.batch("", callLine("act", "{}", always))
	l.run(0, "call", "mcp__s__act")

	out, _ := l.run(0, "approvals")
	contains(t, squeeze(out), "s act stdio")
	id := strings.Fields(out)[5]
	l.run(exitFailed, "approvals", "revoke", id, "unknown")
	out, _ = l.run(0, "approvals", "--json")
	contains(t, out, `"id":"`+id)
	l.run(0, "approvals", "revoke", id)
	l.run(exitFailed, "call", "mcp__s__act")

	l.batch("", callLine("act", "{}", always))
	l.run(0, "approvals", "revoke", "--all")
	out, _ = l.run(0, "approvals", "--json")
	equal(t, out, `{"approvals":[]}`+"\n")
}
