//go:build unix

package oauth

import (
	"syscall"
	"testing"
	"time"
)

func TestStoppedProcessKeepsTheTokenInItsSocket(t *testing.T) {
	const limit = 3 * time.Second
	t.Setenv("OAUTH_TEST_REQUEST_LIMIT", limit.String())
	var hosts []func() error
	// The timer and the socket race when a process goes on, so one would prove little.
	for range 6 {
		l, dir := newLab(t), t.TempDir()
		must(t, l.client(&Options{Store: NewFileStore(dir)}).Login(t.Context(), l.target, l.person))
		child, start := startChild(t, "call", dir, l.target.URL)
		l.issuer.forget("at-")
		reached, release := l.issuer.gate()
		start.Close()
		<-reached
		must(t, child.Process.Signal(syscall.SIGSTOP))
		release()
		hosts = append(hosts, func() error {
			must(t, child.Process.Signal(syscall.SIGCONT))
			return child.Wait()
		})
	}
	time.Sleep(limit + limit/10) // No fake clock reaches a stopped process.
	for _, goOn := range hosts {
		must(t, goOn())
	}
}
