package main

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// direct returns the words that name a config entry's server on the command line.
func direct(entry object, args ...string) []string {
	var env map[string]string
	_ = json.Unmarshal([]byte(marshal(entry["env"])), &env)
	for name, value := range env {
		args = append(args, "--env", name+"="+value)
	}
	return append(args, "--", entry["command"].(string))
}

func TestAServerNeedsNoConfig(t *testing.T) {
	l := newLab(t, nil)
	for want, args := range map[string][]string{
		"lent 1984":                 {"call", "borrow", "title=1984", "--yes"},
		"9 to 5":                    {"read", "lib://hours"},
		"Implementation: library 1": {"server"},
		"server answered in":        {"ping"},
		"Errors: 0.":                {"check"},
		"mcp__server__borrow":       {"tools"},
		"lib://books/{id}":          {"resources"},
		"gemini":                    {"tool", "borrow"},
		`"messages"`:                {"prompt", "review", "title=x", "--json"},
		"[user] Review a=b.":        {"prompt", "review", "title=a=b"},
	} {
		out, _ := l.run(0, direct(library(), args...)...)
		contains(t, squeeze(out), want)
	}
	out, _ := l.run(1, direct(library(), "check", "--max-tokens", "1")...)
	contains(t, out, "more than --max-tokens 1")
	_, dies := child(t, "dies")
	_, errs := l.run(1, direct(dies, "tools")...)
	contains(t, errs, "KEY is not set")
	l.run(2, direct(library(), "tools", "--url", "http://127.0.0.1:1")...)
}

func TestWordsAfterTwoDashesStayOperands(t *testing.T) {
	for line, want := range map[string]bool{
		"call -- t {}": false, "call t -- {}": false, "call t -- -": false, "call t -- a=1 b=2": false, "read s -- x:1": false, "prompts -- s": false,
		"search a -- ls": false, "search -- a b": false, "search a -- -b c": false, "search a --config f -- b c": false, "login -- s": false,
		"read plugin:s -- memo:1": false, "read x:1 -- ./a:b": true,
		"call t -- srv": true, "call t {} -- srv": true, "call t a=1 -- srv b=2": true, "read x:1 -- srv": true, "prompts -- ./srv": true,
		"tools -- srv": true, "search a -- node srv.js": false, "search a -- ./srv": false,
	} {
		var f flags
		if _, _, err := f.parse(strings.Fields(line)); err != nil || (f.direct != nil) != want {
			t.Errorf("%s: a program is %t, want %t; error %v", line, f.direct != nil, want, err)
		}
	}
}

func TestADirectServerIsNeverSpokenOfAsAFile(t *testing.T) {
	l := newLab(t, nil)
	_, errs := l.run(exitUsage, "tools", "--url", "http://127.0.0.1:1", "--bearer-token-env-var", "UNSET")
	contains(t, errs, "mcpmoor: --bearer-token-env-var needs the variable UNSET")
	_, errs = l.run(0, direct(library(), "tools", "--env", "A=${B}\x7f")...)
	equal(t, errs, "")
	_, errs = l.run(exitFailed, "tools", "--", "no-such-program")
	lacks(t, errs, "required")
}

func TestATimeoutNamesTheFlagThatSetIt(t *testing.T) {
	_, slowStart := child(t, "never starts")
	l := newLab(t, object{"s": slowStart})
	for _, args := range [][]string{{"ping", "s", "--timeout", "50ms"}, direct(slowStart, "ping", "--timeout", "50ms")} {
		_, errs := l.run(exitFailed, args...)
		contains(t, errs, "50ms; raise --timeout")
		l.flags = l.flags[:2]
	}
	for _, setting := range []string{"StartupTimeout", "CallTimeout", "MaxCallDuration"} {
		err := &mcpruntime.TimeoutError{Setting: setting, After: time.Second}
		contains(t, new(flags).explain(err), "_timeout_sec")
		equal(t, strings.HasSuffix((&flags{direct: new(config.File)}).explain(err), "; raise --timeout"), true)
	}
}

// follow runs the command that a message advises, with no flag of the lab's.
func (l *lab) follow(message string) {
	l.Helper()
	_, line, _ := strings.Cut(message, "run: mcpmoor ")
	line, _, _ = strings.Cut(line, "\n")
	var words []string
	for _, word := range regexp.MustCompile(`'[^']*'|[^\s)]+`).FindAllString(line, -1) {
		words = append(words, strings.Trim(word, "'"))
	}
	bare := *l
	bare.flags = nil
	bare.run(0, words...)
}

func TestAdviceCanBeFollowed(t *testing.T) {
	l, onlyS := protectedLab(t)
	onlyS()
	l.env = []string{"BROWSER=" + self()}
	_, errs := l.run(exitFailed, "ping", "s")
	l.follow(errs)
	_, errs = l.run(exitUsage, "tools", "--lock", "tools.lock")
	l.follow(errs)
	l.run(0, "call", "mcp__s__echo", "--yes", "--lock", "tools.lock")
}

func TestAdviceRepeatsTheServerWithoutItsSecrets(t *testing.T) {
	for line, want := range map[string]string{
		"--url https://a-rather-long-host-name.example/mcp --bearer-token-env-var T": "--url https://a-rather-long-host-name.example/mcp --bearer-token-env-var T",
		"--url https://x.example/Zk8aP2xQ7vLm9RtY4bNc/mcp":                           "--url URL",
		"--url https://me:hush@x.example":                                            "--url URL",
		"--env KEY=hush -- srv --token hush":                                         "--env KEY=VALUE -- COMMAND",
	} {
		var f flags
		_, _, err := f.parse(strings.Fields("ping " + line))
		must(t, err)
		equal(t, f.commandLine("tools"), "mcpmoor tools "+want)
	}
}

func TestLoginWithNoConfig(t *testing.T) {
	l, address := newLab(t, nil), registeringServer(t, "/register")
	l.env = []string{"BROWSER=" + self()}
	_, errs := l.run(exitFailed, "tools", "--url", address)
	l.follow(errs)
	_, errs = l.run(0, "call", "echo", "said=hush-token", "--yes", "--wire", "--url", address)
	contains(t, errs, `"said":"[redacted]"`)
	lacks(t, errs, "hush")

	other := protectedServer(t)
	l.run(exitFailed, "ping", "--url", other)
	_, errs = l.run(exitFailed, "login", "--url", other)
	contains(t, errs, "set client_id", "mcpmoor add")

	l.run(0, "logout", "--url", address)
	_, errs = l.run(exitFailed, "ping", "--url", address+"?key=hush", "--header", "X-Team: hush-team")
	contains(t, errs, "--url URL --header X-Team:VALUE")
	lacks(t, errs, "hush")
	l.run(exitFailed, "ping", "--url", address)
}

func TestADirectLoginIsKeptWhereTheConfigSays(t *testing.T) {
	l, address := newLab(t, nil), registeringServer(t, "/register")
	l.flags, l.env = nil, []string{"BROWSER=" + self()}
	out, _ := l.run(0, "config", "--json")
	file, err := filepath.Rel(l.dir, decode[configJSON](t, out).Files[0])
	must(t, err)
	l.write(file, `mcp_oauth_credentials_store = "file"`)
	_, errs := l.run(0, "login", "--url", address)
	lacks(t, errs, "keyring")
}
