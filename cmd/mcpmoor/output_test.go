package main

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestServersTextIsEscaped(t *testing.T) {
	for line, status := range map[string]int{
		"status": 0, "tools": 0, "search act": 0, "call mcp__s__act": 0, "call mcp__s__fail": exitFailed,
		"resources s": 0, "read s x:1": 0, "prompts s": 0,
		"tool act": 0, "server s": 0, "prompt s p": 0, "check s": exitFailed, "ping s --wire": 0, "ping dies --stderr": exitFailed,
	} {
		t.Run(line, func(t *testing.T) {
			_, entry := child(t, "hostile")
			_, dies := child(t, "dies")
			l := newLab(t, object{"s": entry, "dies": dies})
			for _, format := range []string{"--yes --verbose", "--yes --json"} {
				out, errs := l.run(status, strings.Fields(line+" "+format)...)
				contains(t, out+errs, "0;title")
				lacks(t, out+errs, "\x1b", "\x07", "\u009b", "\u202e", "\r")
			}
		})
	}
}

func FuzzEscapeJSON(f *testing.F) {
	f.Add("plain é 写 \U0001F600 \x7f \u009b \u202e \U000E0041 \xff")
	f.Fuzz(func(t *testing.T, text string) {
		data := []byte(`"` + text + `"`)
		var want string
		if json.Unmarshal(data, &want) != nil {
			t.Skip()
		}
		escaped := string(escapeJSON(data))
		equal(t, decode[string](t, escaped), want)
		if !utf8.ValidString(escaped) || termtext.Line(escaped) != escaped {
			t.Errorf("%q is not safe to print", escaped)
		}
	})
}

func TestProgressLine(t *testing.T) {
	for want, p := range map[string]mcpruntime.Progress{
		"[#####               ]  25% copying": {Done: 1, Total: 4, Message: "copying"},
		"[####################] 100% ":        {Done: 9, Total: 4},
		"[                    ]   0% ":        {Done: -1, Total: 4},
		`[12] a\nb`:                           {Done: 12, Message: "a\nb"},
		"[0] xxxxxxxxxxxxxxxxxxxxxx...":       {Message: strings.Repeat("x", 99)},
	} {
		equal(t, progressLine(p), want)
	}
}

func TestShellWord(t *testing.T) {
	equal(t, shellWord("my.srv"), "my.srv")
	equal(t, shellWord("it's $(x)"), `'it'\''s $(x)'`)
}
