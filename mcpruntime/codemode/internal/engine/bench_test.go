//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"bufio"
	"io"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

// BenchmarkCall is the engine's share of a script's call, without the pipes.
func BenchmarkCall(b *testing.B) {
	s, err := newScript(bufio.NewWriter(io.Discard))
	if err != nil {
		b.Fatal(err)
	}
	defer s.close()
	event := wire.Message{Kind: wire.Start, Budget: time.Minute, Body: []byte(`{"code":"for (;;) await tools.s.forecast({city: 'Oslo', days: 3})","memoryBytes":100000000}`)}
	for b.Loop() {
		if end := s.turn(event); end.Kind != wire.Idle {
			b.Fatalf("%s", end.Body)
		}
		event.Kind, event.ID, event.Body = wire.Value, event.ID+1, []byte(`"Oslo: 4 °C, light rain."`)
	}
}
