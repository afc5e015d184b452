//go:build unix

package proc

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func shell(script string) Spec {
	return Spec{Command: "sh", Args: []string{"-c", script}, Env: Environ(nil)}
}

// readPid reads the line with which a script says that it is ready.
func readPid(t *testing.T, p *Process) (pid int) {
	t.Helper()
	if _, err := fmt.Fscanln(p.Stdout, &pid); err != nil {
		t.Fatalf("no pid: %v", err)
	}
	return pid
}

func endedBy(p *Process) syscall.Signal {
	if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); ok {
		return exit.Sys().(syscall.WaitStatus).Signal()
	}
	return 0
}

func writeProgram(t *testing.T, text string, perm fs.FileMode) (dir string) {
	t.Helper()
	dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "srv"), []byte(text), perm); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestStopKillsAStubbornServerAndFreesItsCallers(t *testing.T) {
	t.Parallel()
	p := mustStart(t, shell(`trap '' TERM; echo $$; exec sleep 30`))
	readPid(t, p)
	wrote, read := make(chan error), make(chan error)
	go func() {
		_, err := p.Stdin.Write(make([]byte, 4<<20))
		wrote <- err
	}()
	go func() {
		_, err := p.Stdout.Read(make([]byte, 1))
		read <- err
	}()
	p.Stop()
	if w, r := <-wrote, <-read; w == nil || r == nil {
		t.Errorf("Write = %v, Read = %v", w, r)
	}
	if sig := endedBy(p); sig != syscall.SIGKILL {
		t.Errorf("ended by %v, want KILL", sig)
	}
}

func TestStopLetsEvenAStoppedServerActOnTerm(t *testing.T) {
	t.Parallel()
	p := mustStart(t, shell(`trap 'echo goodbye >&2; exit 0' TERM; echo $$; kill -s STOP $$; sleep 30`))
	readPid(t, p)
	said := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(p.Stderr)
		said <- data
	}()
	p.Stop()
	if words, err := <-said, p.Wait(); string(words) != "goodbye\n" || err != nil {
		t.Errorf("said %q, and Wait = %v", words, err)
	}
}

func TestStartUsesTheChildsPathAndDir(t *testing.T) {
	dir := writeProgram(t, "#!/bin/sh\necho ran\n", 0o700)
	t.Chdir(filepath.Dir(dir))
	for _, spec := range []Spec{
		{Command: "srv", Env: []string{"PATH=" + dir}},
		{Command: "./srv", Dir: dir},
		{Command: "./srv", Dir: filepath.Base(dir)},
	} {
		if got := readAll(t, mustStart(t, spec).Stdout); got != "ran\n" {
			t.Errorf("%+v printed %q", spec, got)
		}
	}
	t.Setenv("PATH", dir)
	if _, err := Start(Spec{Command: "srv", Env: []string{"PATH=/usr/bin"}}); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("the host's PATH was searched: %v", err)
	}
}

func TestNilEnvIsEmpty(t *testing.T) {
	if got := readAll(t, mustStart(t, Spec{Command: "env"}).Stdout); got != "" {
		t.Errorf("the child inherited %d bytes of environment", len(got))
	}
}

func TestStartExplainsAProgramThatCannotRun(t *testing.T) {
	for _, c := range []struct {
		text string
		perm fs.FileMode
		is   error
		want string
	}{
		{"#!/bin/sh\n", 0o600, fs.ErrPermission, "make it executable"},
		{"#!/no/such/interpreter\n", 0o700, exec.ErrNotFound, "check its #! line"},
		{"echo hi\n", 0o700, syscall.ENOEXEC, "without a #! line"},
	} {
		_, err := Start(Spec{Command: "./srv", Dir: writeProgram(t, c.text, c.perm)})
		if !errors.Is(err, c.is) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: %v; want %q", c.text, err, c.want)
		}
	}
}

func BenchmarkStartStop(b *testing.B) {
	for b.Loop() {
		p, err := Start(Spec{Command: "cat"})
		if err != nil {
			b.Fatal(err)
		}
		roundTrip(b, p)
		p.Stop()
	}
}
