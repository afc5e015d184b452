package workers

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/internal/reexec"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/engine"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

// readyTimeout bounds a worker's start, and its clearing up after a script.
const readyTimeout = 30 * time.Second

var errEnded = errors.New("the worker ended")

// worker is one process. Only the holder of its lease talks to it.
type worker struct {
	tenant  string
	process *proc.Process
	cmd     *exec.Cmd
	in      *bufio.Writer
	out     *bufio.Reader
	stdout  io.ReadCloser // under out
	greeted bool
	killed  atomic.Bool

	exited chan struct{} // closed once stderr is set
	stderr string
}

// startWorker returns a process whose owner must call its watch and close methods.
func startWorker(tenant string) (_ *worker, err error) {
	if !engine.Supported {
		return nil, fmt.Errorf("code mode's JavaScript engine does not exist for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	w := &worker{tenant: tenant, exited: make(chan struct{})}
	w.process, err = reexec.Start(engine.HelperName, func(cmd *exec.Cmd) {
		w.cmd, cmd.Env = cmd, []string{"TZ=UTC"} // A replay on another machine reads the same hour.
	})
	if err != nil {
		return nil, err
	}
	w.stdout = blocking(w.process.Stdout)
	w.in, w.out = bufio.NewWriter(w.process.Stdin), bufio.NewReader(w.stdout)
	return w, nil
}

// watch returns when the process has ended.
func (w *worker) watch() {
	said, _ := io.ReadAll(io.LimitReader(w.process.Stderr, 512))
	_, _ = io.Copy(io.Discard, w.process.Stderr)
	w.stderr, _, _ = strings.Cut(strings.TrimSpace(string(said)), "\n")
	_ = w.process.Wait()
	close(w.exited)
}

// close follows watch.
func (w *worker) close() {
	w.process.Stop()
	_ = w.stdout.Close()
}

func (w *worker) kill() {
	w.killed.Store(true)
	_ = w.cmd.Process.Kill()
}

func (w *worker) alive() bool {
	select {
	case <-w.exited:
		return false
	default:
		return !w.killed.Load()
	}
}

// broken ends a worker that cannot be talked to, and says what became of it.
func (w *worker) broken() error {
	w.kill()
	<-w.exited
	return fmt.Errorf("%w (%s)", errEnded, strings.TrimSuffix(w.cmd.ProcessState.String()+": "+termtext.Line(w.stderr), ": "))
}

// awaitReady waits until the worker has a new engine.
func (w *worker) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, w.kill)()
	for !w.greeted {
		line, err := w.out.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return w.broken()
		}
		w.greeted = string(line) == wire.Greeting
	}
	if m, err := wire.Read(w.out, func(wire.Kind) int { return 0 }); err != nil || m.Kind != wire.Ready {
		return w.broken()
	}
	return nil
}

// A Listener takes what a script sends in its turn.
type Listener interface {
	// MaxBytes is the largest body that the next message of a kind may have.
	MaxBytes(wire.Kind) int
	// Take is given each message but the last. An error ends the script.
	Take(wire.Message) error
}

// turn sends an event and returns the message that ends the worker's turn.
func (w *worker) turn(event wire.Message, l Listener) (wire.Message, error) {
	wire.Write(w.in, event)
	if w.in.Flush() != nil {
		return wire.Message{}, w.broken()
	}
	for {
		m, err := wire.Read(w.out, l.MaxBytes)
		if _, tooLarge := errors.AsType[*wire.TooLargeError](err); err != nil && !tooLarge {
			err = w.broken()
		}
		if err != nil || m.Kind.EndsTurn() {
			return m, err
		}
		if err := l.Take(m); err != nil {
			return m, err
		}
	}
}

// stopScript makes the worker forget a script that is waiting.
func (w *worker) stopScript() {
	wire.Write(w.in, wire.Message{Kind: wire.Stop})
	if w.in.Flush() != nil {
		w.kill()
	}
}
