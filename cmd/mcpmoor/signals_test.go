//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

// allEnded checks that the command, which has exited, waited for its servers.
func allEnded(t *testing.T, server *testserver.Child) {
	t.Helper()
	for _, line := range server.Await(t, "pids", 1) {
		pid, err := strconv.Atoi(line)
		must(t, err)
		if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
			t.Errorf("server process %d outlived the command", pid)
		}
	}
}

func TestASignalEndsEveryServer(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} { // SIGINT is tried on a terminal
		t.Run(sig.String(), func(t *testing.T) {
			if sig == syscall.SIGHUP && signal.Ignored(sig) {
				t.Skip("the tests run under nohup")
			}
			l, server := labWith(t, "stubborn")
			cmd := l.command("batch", "--yes")
			stdin, err := cmd.StdinPipe()
			must(t, err)
			must(t, cmd.Start())
			if sig != syscall.SIGHUP { // which finds it waiting for a line
				fmt.Fprintln(stdin, callLine("act", "{}"))
				server.Await(t, "acts", 1)
			}
			server.Await(t, "handshakes", 1)
			must(t, cmd.Process.Signal(sig))
			equal(t, exitStatus(t, cmd.Wait()), exitFailed)
			allEnded(t, server)
		})
	}
}

func TestASignalIsAnHTTPServersOrdinaryEnd(t *testing.T) {
	l, _ := labWith(t, "plain")
	cmd := l.command("serve", "--http", "127.0.0.1:0")
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	line, err := bufio.NewReader(stderr).ReadString('\n')
	must(t, err)
	contains(t, line, "serving at")
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	equal(t, exitStatus(t, cmd.Wait()), exitDone)
}

func TestASignalEndsTheWaitForAConfig(t *testing.T) {
	l := newLab(t, nil)
	path := filepath.Join(l.dir, "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	cmd := l.command("tools", "--config", path)
	must(t, cmd.Start())
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0) // returns once the command has opened it
	must(t, err)
	defer pipe.Close()
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	equal(t, exitStatus(t, cmd.Wait()), exitFailed)
}

func TestAStuckOrBrokenStdoutEndsEveryServer(t *testing.T) {
	for _, fault := range []string{"stuck", "broken"} {
		t.Run(fault, func(t *testing.T) {
			l, server := labWith(t, "stubborn")
			cmd := l.command("batch", "--yes")
			cmd.Stdin = strings.NewReader(strings.Repeat(callLine("echo", `{"v":"`+strings.Repeat("x", 60<<10)+`"}`)+"\n", 4))
			stdout, err := cmd.StdoutPipe()
			must(t, err)
			must(t, cmd.Start())
			_, err = stdout.Read(make([]byte, 1)) // the first answer is more than a pipe holds
			must(t, err)
			if fault == "stuck" {
				must(t, cmd.Process.Signal(syscall.SIGTERM))
			} else {
				must(t, stdout.Close())
			}
			equal(t, exitStatus(t, cmd.Wait()), exitFailed)
			allEnded(t, server)
		})
	}
}
