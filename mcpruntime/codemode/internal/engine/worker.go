//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/confine"
	"github.com/mcpmoor/mcpmoor/internal/reexec"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

// Supported says that the engine exists for this system. Only a test changes it.
var Supported = true

func init() { reexec.Handle(HelperName, run) }

func run() int {
	runtime.GOMAXPROCS(2) // With one, the runtime would hand it to another thread at each read.
	time.Local = time.UTC
	_ = confine.ToComputing() // Where the kernel cannot, the engine alone holds the script.
	ended := make(chan error)
	go func() { ended <- serve(os.Stdin, os.Stdout) }() // During init this one is tied to its thread, and slow to yield.
	if err := <-ended; !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func serve(input io.Reader, output io.Writer) error {
	in, out := bufio.NewReader(input), bufio.NewWriter(output)
	_, _ = out.WriteString("\n" + wire.Greeting)
	for {
		if err := serveScript(in, out); err != nil {
			return err
		}
	}
}

func serveScript(in *bufio.Reader, out *bufio.Writer) error {
	s, err := newScript(out)
	if err != nil {
		return err
	}
	defer s.close()
	yielded := time.Now()
	for reply := (wire.Message{Kind: wire.Ready}); ; {
		wire.Write(out, reply)
		if err := out.Flush(); err != nil || reply.Kind != wire.Ready && reply.Kind != wire.Idle {
			return err
		}
		event, err := wire.Read(in, func(wire.Kind) int { return math.MaxInt32 })
		if err != nil || event.Kind == wire.Stop {
			return err
		}
		// The runtime preempts a goroutine that has not yielded for 10 ms, even in a read,
		// and its monitor thread then wakes every 20 µs for a while.
		if time.Since(yielded) > 5*time.Millisecond {
			runtime.Gosched()
			yielded = time.Now()
		}
		reply = s.turn(event)
	}
}
