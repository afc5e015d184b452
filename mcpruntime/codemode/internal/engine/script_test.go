//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"bufio"
	"fmt"
	"io"
	"testing"
	"time"

	"modernc.org/quickjs"

	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

func TestTheHooksFitThisVersionOfTheEngine(t *testing.T) {
	vm, err := quickjs.NewVM()
	if err != nil {
		t.Fatal(err)
	}
	h := &hooks{}
	defer h.close()
	defer vm.Close()
	if err := h.install(vm, func() {}); err != nil {
		t.Fatalf("hooks.go must be adapted, or scripts lose their unawaited rejections and the lines of their limits: %v", err)
	}
}

func TestAScriptOutOfTimeNamesItsLine(t *testing.T) {
	for code, budget := range map[string]time.Duration{
		"Math.abs(0); for (;;) Math.abs(1)":                            10 * time.Millisecond,
		"Math.abs(0); for (;;) await null":                             time.Nanosecond,
		"const long = 'x'.repeat(1 << 22); for (;;) long.indexOf('y')": 10 * time.Millisecond, // 10,000 steps would take minutes.
	} {
		s, err := newScript(bufio.NewWriter(io.Discard))
		if err != nil {
			t.Fatal(err)
		}
		// The clock is short only once the script has been compiled, however slow that is.
		s.turn(wire.Message{Kind: wire.Start, Budget: time.Hour, Body: fmt.Appendf(nil, `{"code":%q,"memoryBytes":100000000}`, "await tools.a()\n"+code)})
		if end := s.turn(wire.Message{Kind: wire.Value, ID: 1, Budget: budget, Body: []byte("1")}); end.Kind != wire.OutOfTime || end.Line != 2 {
			t.Errorf("%s\nended with kind %d at line %d", code, end.Kind, end.Line)
		}
		s.close()
	}
}
