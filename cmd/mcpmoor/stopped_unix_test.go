//go:build unix

package main

import (
	"bytes"
	"syscall"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

// The answer arrives while the command is stopped, and the call's time runs out.
func TestAnAnswerThatArrivedBeatsTheTimeout(t *testing.T) {
	for name, oldSSE := range map[string]bool{"own response": false, "shared stream": true} {
		t.Run(name, func(t *testing.T) {
			called, stopped := make(chan struct{}), make(chan struct{})
			server := &testserver.Server{OldSSE: oldSSE, Act: func(*testserver.Request) (string, error) {
				close(called)
				<-stopped
				return testserver.Text("in time"), nil
			}}
			l := newLab(t, object{"s": object{"url": server.Listen(t), "tool_timeout_sec": 2}})
			var out bytes.Buffer
			cmd := l.command("call", "--yes", "--server", "s", "act")
			cmd.Stdout, cmd.Stderr = &out, &out
			must(t, cmd.Start())
			select {
			case <-called:
			case <-time.After(time.Minute):
				t.Fatal("the call did not arrive")
			}
			must(t, cmd.Process.Signal(syscall.SIGSTOP))
			time.Sleep(100 * time.Millisecond) // A signal takes effect a moment later.
			close(stopped)
			time.Sleep(4 * time.Second)
			must(t, cmd.Process.Signal(syscall.SIGCONT))
			if err := cmd.Wait(); err != nil {
				t.Errorf("%v: %s", err, &out)
			}
			contains(t, out.String(), "in time")
		})
	}
}
