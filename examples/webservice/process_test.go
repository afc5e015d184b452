//go:build interop && unix

package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/redistest"
)

func buildService(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "webservice")
	if out, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// A busy machine is no outage, and a refused connection needs no retry to be one.
func redisURL(s *redistest.Server) string {
	return "redis://" + s.Addr + "?read_timeout=1m&max_retries=-1"
}

// A process is a replica that runs until it is killed, or the test ends.
type process struct {
	*os.Process
	addr   string
	ended  chan struct{}
	err    error // how it ended
	killed bool
}

func startProcess(t *testing.T, binary string, args ...string) *process {
	cmd := exec.Command(binary, append([]string{"-addr", "127.0.0.1:0"}, args...)...)
	cmd.Env = []string{"WEBSERVICE_KEYS=" + strings.Repeat("0123456789abcdef", 4)}
	stderr := must(cmd.StderrPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p, address := &process{Process: cmd.Process, ended: make(chan struct{})}, make(chan string, 1)
	go func() {
		listening := regexp.MustCompile(`msg=listening .* addr=(\S+)`)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if match := listening.FindStringSubmatch(lines.Text()); match != nil {
				address <- match[1]
			} else if !strings.Contains(lines.Text(), "sign-in is a demo") {
				t.Log(p.Pid, lines.Text())
			}
		}
		close(address)
		p.err = cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		if p.killed {
			return
		}
		_ = p.Signal(syscall.SIGCONT)
		_ = p.Signal(syscall.SIGTERM)
		if <-p.ended; p.err != nil {
			t.Errorf("a replica ended with %v", p.err)
		}
	})
	if p.addr = <-address; p.addr == "" {
		t.Fatal("a replica did not start")
	}
	return p
}

func (p *process) kill() {
	p.killed = true
	_ = p.Kill()
	<-p.ended
}
