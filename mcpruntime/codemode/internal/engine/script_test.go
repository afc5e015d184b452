//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

func TestTheInternalsFitThisVersionOfTheEngine(t *testing.T) {
	s, err := newScript(bufio.NewWriter(io.Discard))
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	if err := s.internals.open(s.js, func() {}); err != nil {
		t.Fatalf("internals.go must be adapted, or scripts are slower and lose the lines of their limits: %v", err)
	}
	if field[uintptr](s.vm, "renamed.field", &err) != nil || err == nil {
		t.Error("a missing field gave no error")
	}
}

func TestAScriptOutOfTimeNamesItsLine(t *testing.T) {
	for code, budget := range map[string]time.Duration{
		"Math.abs(0); for (;;) Math.abs(1)":                            10 * time.Millisecond,
		"Math.abs(0); for (;;) await null":                             time.Nanosecond,
		"const long = 'x'.repeat(1 << 22); for (;;) long.indexOf('y')": 10 * time.Millisecond, // 10,000 steps would take minutes.
	} {
		// A worker that gets no CPU during its last words names no line. It never names a wrong one.
		end := runOutOfTime(t, code, budget)
		for tries := 1; end.Kind == wire.OutOfTime && end.Line == 0 && tries < 20; tries++ {
			end = runOutOfTime(t, code, budget)
		}
		if end.Kind != wire.OutOfTime || end.Line != 2 {
			t.Errorf("%s\nended with kind %d at line %d", code, end.Kind, end.Line)
		}
	}
}

// runOutOfTime runs code as line 2 of a script. The clock is short only once the
// script has been compiled, however slow that is.
func runOutOfTime(t *testing.T, code string, budget time.Duration) wire.Message {
	s, err := newScript(bufio.NewWriter(io.Discard))
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	s.turn(wire.Message{Kind: wire.Start, Budget: time.Hour, Body: fmt.Appendf(nil, `{"code":%q,"memoryBytes":100000000}`, "await tools.a()\n"+code)})
	return s.turn(wire.Message{Kind: wire.Value, ID: 1, Budget: budget, Body: []byte("1")})
}

// A value that Go code forgot to free would stay until the engine was out of memory.
func TestRequestsLeaveNothingInTheEngine(t *testing.T) {
	s, err := newScript(bufio.NewWriter(io.Discard))
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	const code = "tools.left(); for (;;) try { await tools.s.t() } catch (e) { if (!e.kind) throw e }"
	event := wire.Message{Kind: wire.Start, Body: fmt.Appendf(nil, `{"code":%q,"memoryBytes":600000}`, code)}
	text := strings.Repeat("x", 4000)
	replies := []wire.Message{
		{Kind: wire.Value, Body: fmt.Appendf(nil, `[%q]`, text)},
		{Kind: wire.Value, Body: fmt.Appendf(nil, `[%q,12345678901234567890]`, text)},
		{Kind: wire.Failure, Body: fmt.Appendf(nil, `{"kind":"denied","message":%q}`, text)},
	}
	for id := 2; id < 450; id++ {
		event.Budget = time.Hour
		if end := s.turn(event); end.Kind != wire.Idle {
			t.Fatalf("before request %d it ended with %s", id, end.Body)
		}
		event = replies[id%len(replies)]
		event.ID = id
	}
}
