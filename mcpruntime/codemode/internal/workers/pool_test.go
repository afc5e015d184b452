package workers

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

type deaf struct{}

func (deaf) MaxBytes(wire.Kind) int  { return 1 << 10 }
func (deaf) Take(wire.Message) error { return nil }

func program(code string) wire.Message {
	return wire.Message{Kind: wire.Start, Budget: time.Minute, Body: fmt.Appendf(nil, `{"code":%q,"memoryBytes":100000000}`, code)}
}

func newPool(workers int, idleTimeout time.Duration) *Pool {
	return NewPool(Limits{Workers: workers, WorkersPerTenant: workers, QueueTimeout: time.Hour, IdleTimeout: idleTimeout})
}

// use runs a script that is left waiting, and returns its worker.
func use(t *testing.T, p *Pool, tenant string) *worker {
	t.Helper()
	l, err := p.Acquire(t.Context(), tenant)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Release()
	if end, err := l.Turn(program("await new Promise(() => {})"), deaf{}); err != nil || end.Kind != wire.Idle {
		t.Fatalf("the turn ended with %+v, %v", end, err)
	}
	return l.worker
}

func TestAWorkerIsKeptWarmForOneTenant(t *testing.T) {
	p := newPool(2, time.Hour)
	defer p.Close()
	a, b := use(t, p, "a"), use(t, p, "b")
	if a == b || use(t, p, "a") != a {
		t.Fatal("each tenant should have a worker of its own, and keep it")
	}
	c := use(t, p, "c")
	if c == a || c == b || b.alive() || !a.alive() {
		t.Fatal("at the cap, the worker that was idle longest should make room")
	}
	_ = a.cmd.Process.Kill()
	<-a.exited
	if use(t, p, "a") == a {
		t.Fatal("a dead worker was handed out")
	}
	if p.Close(); c.alive() {
		t.Error("a worker outlived Close")
	}
}

func TestAnIdleWorkerEnds(t *testing.T) {
	p := newPool(1, time.Millisecond)
	defer p.Close()
	<-use(t, p, "").exited
}

func TestAWorkerEndsWithItsInput(t *testing.T) {
	p := newPool(1, time.Hour)
	defer p.Close()
	w := use(t, p, "")
	_ = w.process.Stdin.Close()
	if err := w.process.Wait(); err != nil {
		t.Error(err)
	}
}

func TestCancellingEndsAWorkerThatComputes(t *testing.T) {
	p := newPool(1, time.Hour)
	defer p.Close()
	script, stop := context.WithCancel(t.Context())
	defer stop()
	l, err := p.Acquire(script, "")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := p.Acquire(ctx, ""); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("past the cap, Acquire gave %v", err)
	}
	time.AfterFunc(10*time.Millisecond, stop)
	if _, err := l.Turn(program("for (;;);"), deaf{}); err == nil || l.worker.alive() {
		t.Errorf("the turn gave %v", err)
	}
	l.Release()
	use(t, p, "")
}

func TestAWorkerIsConfined(t *testing.T) {
	own, _ := os.ReadFile("/proc/self/status")
	if !strings.Contains(string(own), "Seccomp_filters:") || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skip("this system has no seccomp filters, or does not count them")
	}
	filters := func(status []byte) (n int) {
		_, after, _ := strings.Cut(string(status), "Seccomp_filters:")
		_, _ = fmt.Sscan(after, &n)
		return n
	}
	p := newPool(1, time.Hour)
	defer p.Close()
	dir := fmt.Sprintf("/proc/%d/", use(t, p, "").cmd.Process.Pid)
	status, _ := os.ReadFile(dir + "status")
	environment, _ := os.ReadFile(dir + "environ")
	if filters(status) != filters(own)+1 || string(environment) != "TZ=UTC\x00" {
		t.Errorf("the worker has %d filters, and the environment %q", filters(status), environment)
	}
}

func TestWhatTheHostsInitPrintsIsSkipped(t *testing.T) {
	var output bytes.Buffer
	out := bufio.NewWriter(&output)
	_, _ = out.WriteString("hello\n" + strings.Repeat("x", 10000) + "\n" + wire.Greeting)
	wire.Write(out, wire.Message{Kind: wire.Ready})
	_ = out.Flush()
	w := &worker{out: bufio.NewReader(&output)}
	if err := w.awaitReady(t.Context()); err != nil || output.Len()+w.out.Buffered() > 0 {
		t.Errorf("awaitReady gave %v", err)
	}
}

func TestAWorkerThatDiesInATurn(t *testing.T) {
	p := newPool(1, time.Hour)
	defer p.Close()
	l, err := p.Acquire(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	_ = l.worker.cmd.Process.Kill()
	if _, err := l.Turn(program("for (;;);"), deaf{}); !errors.Is(err, errEnded) {
		t.Errorf("the turn gave %v", err)
	}
	l.Release()
	use(t, p, "")
}
