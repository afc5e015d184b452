package transport

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	// exitGrace is how long a process that closed a pipe gets to finish exiting,
	// so that the error can give its exit code.
	exitGrace = time.Second
	// drainGrace is how long the pipes of a process that exited are read for its
	// last words. A grandchild may hold them open for ever.
	drainGrace = 250 * time.Millisecond
	// joinGrace is how long Close waits for goroutines that it has told to stop.
	joinGrace = 200 * time.Millisecond
)

// Stdio is a connection over a child process's pipes.
type Stdio struct {
	in      *inbox
	process *proc.Process
	writer  *pipeWriter
	stderr  tail
	group   Group
	midLine atomic.Bool // the output so far ends as JSON does, with no newline

	ended   chan struct{} // closed once cause is set
	cause   error
	endOnce sync.Once
}

// NewStdio takes over p, and stops it when the connection ends for any reason.
func NewStdio(p *proc.Process, opts Options) *Stdio {
	s := &Stdio{in: newInbox(opts), process: p, ended: make(chan struct{})}
	s.stderr.size = s.in.StderrTailBytes
	s.writer = newPipeWriter(p.Stdin, &s.group)
	stdoutDone, stderrDone, exited := make(chan struct{}), make(chan struct{}), make(chan struct{})
	s.group.Go(func() {
		defer close(stdoutDone)
		_ = readLines(p.Stdout, s.in.MaxMessageBytes, &s.midLine, func(f frame) { s.in.deliver(f, nil) })
	})
	s.group.Go(func() {
		defer close(stderrDone)
		if p.Stderr != nil {
			s.in.Tap.copyStderr(&s.stderr, p.Stderr)
		}
	})
	var waitErr error
	s.group.Go(func() {
		defer close(exited)
		waitErr = p.Wait()
	})
	s.group.Go(func() {
		defer p.Stop()
		pipe := "output"
		select {
		case <-s.ended:
			return
		case <-exited:
		case <-stdoutDone:
		case <-s.writer.broken:
			pipe = "input"
		}
		if !wait.Within(exited, exitGrace) {
			s.end(&StderrError{Err: fmt.Errorf("the server closed its standard %s", pipe), Stderr: s.Stderr()})
			return
		}
		deadline := time.Now().Add(drainGrace)
		wait.Within(stdoutDone, drainGrace)
		wait.Within(stderrDone, max(time.Until(deadline), drainGrace/5))
		s.writer.readerExited()
		s.end(&ExitError{Code: exitCode(waitErr), Stderr: s.Stderr(), Err: waitErr})
	})
	return s
}

func exitCode(err error) int {
	var coded interface{ ExitCode() int }
	switch {
	case err == nil:
		return 0
	case errors.As(err, &coded):
		return coded.ExitCode()
	}
	return -1
}

func (s *Stdio) end(cause error) {
	s.endOnce.Do(func() {
		s.cause = cause
		close(s.ended)
		s.in.Handler.Ended(Lost(true, cause))
	})
}

// Send implements Conn. It never waits for a request to be written.
func (s *Stdio) Send(ctx context.Context, out *Outgoing) *Error {
	if out.ID != 0 {
		s.writer.write(out)
		return nil
	}
	out.written = make(chan struct{})
	s.writer.write(out)
	select {
	case <-out.written:
		return nil
	case <-ctx.Done():
		return Canceled(ctx, !out.Withdraw())
	case <-s.ended:
		return Lost(!out.Withdraw(), s.cause)
	}
}

// Stderr returns the redacted tail of the process's standard error.
func (s *Stdio) Stderr() string { return s.stderr.text(s.in.Redact) }

// Diagnosis says why an answer that the process has written cannot be read yet,
// or returns "".
func (s *Stdio) Diagnosis() string {
	if s.midLine.Load() {
		return diagnosisNoNewline
	}
	return ""
}

// Close implements Conn.
func (s *Stdio) Close() {
	s.end(ErrClosed)
	s.process.Stop()
	s.group.Close(joinGrace)
}

// A tail keeps the end of a stream.
type tail struct {
	size int

	mu  sync.Mutex
	buf []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	keep := t.size + redactMargin
	if t.buf = append(t.buf, p[max(0, len(p)-keep):]...); len(t.buf) > 2*keep {
		t.buf = append(t.buf[:0], t.buf[len(t.buf)-keep:]...)
	}
	return len(p), nil
}

func (t *tail) text(redact func(string) string) string {
	t.mu.Lock()
	s := string(t.buf)
	t.mu.Unlock()
	s = redact(s)
	return strings.ToValidUTF8(s[max(0, len(s)-t.size):], "")
}
