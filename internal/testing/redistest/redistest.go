//go:build interop && unix

// Package redistest runs a real redis-server for a test.
package redistest

import (
	"bufio"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Server is a redis-server process on loopback that syncs every write to disk.
type Server struct {
	// Addr is its host and port.
	Addr string

	t    *testing.T
	args []string
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a server, with any further arguments, until the test ends. The test
// fails if redis-server is not on PATH.
func Start(t *testing.T, args ...string) *Server {
	t.Helper()
	port := FreePort(t)
	s := &Server{t: t, Addr: "127.0.0.1:" + port}
	s.args = append([]string{"--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(), "--save", "", "--appendonly", "yes", "--appendfsync", "always"}, args...)
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Restart starts a killed server on the same port and data, and waits until it is ready.
func (s *Server) Restart() {
	s.t.Helper()
	cmd := exec.Command("redis-server", s.args...)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.t.Fatalf("this test needs redis-server on PATH: %v", err)
	}
	done, ready := make(chan struct{}), make(chan struct{})
	s.cmd, s.done = cmd, done
	var log strings.Builder
	go func() {
		defer close(done)
		for lines := bufio.NewScanner(out); lines.Scan(); log.WriteString(lines.Text() + "\n") {
			if strings.Contains(lines.Text(), "Ready to accept connections") {
				close(ready)
				break
			}
		}
		_, _ = io.Copy(io.Discard, out)
		_ = cmd.Wait()
	}()
	select {
	case <-ready:
	case <-done:
		s.t.Fatalf("redis-server exited:\n%s", &log)
	case <-time.After(time.Minute):
		s.t.Fatal("redis-server did not get ready")
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.done
	}
}

// Freeze stops the process, with its connections open, until thaw is called.
func (s *Server) Freeze() (thaw func()) {
	s.t.Helper()
	if err := s.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		s.t.Fatal(err)
	}
	return func() { _ = s.cmd.Process.Signal(syscall.SIGCONT) }
}
