//go:build long && unix

package main

import (
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

func TestAStopDuringStartUpIsNotTheServersFault(t *testing.T) {
	const timeout = 5 * time.Second
	asked, stopped := make(chan struct{}), make(chan struct{})
	note := sync.OnceFunc(func() { close(asked) })
	server := &testserver.Server{HTTP: func(*testserver.Exchange) bool {
		note()
		<-stopped
		return false
	}}
	l := newLab(t, object{"s": object{"url": server.Listen(t), "startup_timeout_sec": timeout.Seconds()}})
	cmd := l.command("call", "mcp__s__echo", "--yes")
	must(t, cmd.Start())
	<-asked
	must(t, cmd.Process.Signal(syscall.SIGSTOP))
	close(stopped)
	time.Sleep(timeout + 2*time.Second)
	must(t, cmd.Process.Signal(syscall.SIGCONT))
	equal(t, exitStatus(t, cmd.Wait()), 0)
}
