//go:build unix

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// screen is the command on a pseudo-terminal.
type screen struct {
	*testing.T
	cmd   *exec.Cmd
	tty   *os.File
	shown string
	seen  int // how much of shown has been awaited
}

func (l *lab) onTerminal(args ...string) *screen {
	cmd := l.command(args...)
	tty, err := pty.Start(cmd)
	must(l.T, err)
	l.Cleanup(func() { tty.Close() })
	return &screen{T: l.T, cmd: cmd, tty: tty}
}

func (s *screen) read() bool {
	buffer := make([]byte, 4096)
	n, err := s.tty.Read(buffer)
	s.shown += string(buffer[:n])
	return err == nil
}

// answer waits for a prompt, and types.
func (s *screen) answer(prompt, keys string) {
	s.Helper()
	for !strings.Contains(s.shown[s.seen:], prompt) {
		if !s.read() {
			s.Fatalf("%q never came:\n%s", prompt, s.shown)
		}
	}
	s.seen += strings.Index(s.shown[s.seen:], prompt) + len(prompt)
	_, err := s.tty.WriteString(keys)
	must(s.T, err)
}

// finish returns all that was shown.
func (s *screen) finish(status int) string {
	s.Helper()
	for s.read() {
	}
	if got := exitStatus(s.T, s.cmd.Wait()); got != status {
		s.Errorf("exited with %d, want %d:\n%s", got, status, s.shown)
	}
	return s.shown
}

func TestCallAsksOnATerminal(t *testing.T) {
	l, _ := labWith(t, "asks")
	s := l.onTerminal("call", "mcp__s__act", cityForm)
	s.answer("Allow this call?", "always\n")
	s.answer("Field 1 of 2", "Oslo\n")
	s.answer("Field 2 of 2", "0\n")
	s.answer("does not fit", "\n")
	s.answer("Send them?", "y\n")
	shown := s.finish(0)
	contains(t, shown, `"content":{"city":"Oslo","days":3}`)
	form := shown[strings.LastIndex(shown, "Field 1 of 2"):strings.Index(shown, "Send them?")]
	lacks(t, form, eraseLine)

	l.run(0, "call", "mcp__s__act", cityForm) // approved for good
}

func TestCallIsDeclinedOnATerminal(t *testing.T) {
	for name, keys := range map[string]string{"default": "\n", "end of input": "\x04", "interrupt": "\x03"} {
		t.Run(name, func(t *testing.T) {
			l, server := labWith(t, "plain")
			s := l.onTerminal("call", "mcp__s__act")
			s.answer("Allow this call?", keys)
			s.finish(exitFailed)
			equal(t, server.Noted("acts"), nil)
			allEnded(t, server)
		})
	}
}

func TestProgressThenControlC(t *testing.T) {
	l, server := labWith(t, "stubborn")
	s := l.onTerminal("call", "mcp__s__act", "--yes")
	s.answer(`[##########          ]  50% a\x1b]0;title`, "\x03")
	lacks(t, s.finish(exitFailed), "\x1b]", "\u202e")
	allEnded(t, server)
}

func TestATerminalSharesTheCacheWithScripts(t *testing.T) {
	l, _ := labWith(t, "once", "lazy", true)
	l.batch("", `{"op":"tools"}`)
	contains(t, l.onTerminal("tools").finish(0), "mcp__s__echo", "from the cache")
}

func TestRawBytesNeverReachATerminal(t *testing.T) {
	l, _ := labWith(t, "hostile")
	lacks(t, l.onTerminal("read", "s", "x:1", "--raw").finish(exitUsage), "\x1b")
}

func TestInputsAreAskedOnATerminal(t *testing.T) {
	_, entry := child(t, "plain", "args", []string{"${input:region}"})
	l := newLab(t, nil)
	l.write(".vscode/mcp.json", marshal(object{
		"inputs":  []object{{"type": "promptString", "id": "region", "default": "north"}},
		"servers": object{"s": entry},
	}))
	args := []string{"call", "mcp__s__info", "--yes", "--config", ".vscode/mcp.json"}
	s := l.onTerminal(args...)
	s.answer("[north]: ", "south\n")
	contains(t, s.finish(0), `["south"]`)
	out, _ := l.run(0, args...)
	contains(t, out, `["north"]`)
}

func TestOneServerNeedsOnlyItsOwnInputs(t *testing.T) {
	_, entry := child(t, "plain", "args", []string{"${input:region}", "${input:zone}", "${input:region}"})
	l := newLab(t, nil)
	l.write(".vscode/mcp.json", marshal(object{
		"inputs":  []object{{"id": "region"}, {"id": "zone", "default": "z1"}, {"id": "unrelated"}},
		"servers": object{"s": entry, "a": object{"command": "srv", "args": []string{"${input:unrelated}"}}},
	}))
	s := l.onTerminal("call", "info", "--server", "s", "--yes", "--config", ".vscode/mcp.json")
	s.answer("asks for", "south\n")
	s.answer("asks for", "\n")
	shown := s.finish(0)
	contains(t, shown, `["south","z1","south"]`)
	lacks(t, shown, "unrelated")
}
