package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/mcpmoor/mcpmoor/internal/testing/sandboxtest"
)

// Run by root, this repeats every other test as an ordinary user.
func TestAsAnOrdinaryUser(t *testing.T) {
	const nobody = 65534
	if os.Geteuid() != 0 {
		t.Skip("the other tests have run as one")
	}
	l := newLab(t)
	binary, err := os.ReadFile("/proc/self/exe")
	l.must(err, os.Chmod(l.root, 0o755), os.WriteFile(l.path("test"), binary, 0o755))
	cmd := exec.Command(l.path("test"), "-test.v", "-test.skip=^Example")
	cmd.Dir, cmd.Env = l.root, []string{"PATH=/usr/bin:/bin", "MCPMOOR_TEST_SANDBOX=" + os.Getenv("MCPMOOR_TEST_SANDBOX")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	switch out, err := cmd.CombinedOutput(); {
	case cmd.Process == nil:
		sandboxtest.Skip(t, "cannot become another user: "+err.Error())
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	case !strings.Contains(string(out), "--- PASS: TestItReadsOnlyWhatItIsGiven"):
		sandboxtest.Skip(t, string(out))
	}
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	l := newLab(t)
	other := exec.Command("sleep", "60")
	other.Env = []string{"SECRET=s3"}
	l.must(other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	memory, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600)
	l.must(err)
	defer func() { _, _ = unix.SysvShmCtl(memory, unix.IPC_RMID, nil) }()

	p := l.start(&policy{})
	p.stopped("sh", fmt.Sprintf("grep -q SECRET /proc/%d/environ", other.Process.Pid), fmt.Sprintf("grep -q sleep /proc/%d/cmdline && kill -0 %[1]d", other.Process.Pid))
	p.stopped("shm", strconv.Itoa(memory))
	p.cannot("sh", "ls /proc/1/fd/3 || cat /proc/1/environ")
	l.contains(p.can("read", "/proc/self/status"), "CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
}

func TestADescriptorThatTheHostLeftOpenIsClosed(t *testing.T) {
	l := newLab(t)
	file, err := os.Open(l.file("secret", "s3"))
	l.must(err)
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD, 100)
	l.must(err)
	defer unix.Close(fd)
	l.start(&policy{}).stopped("read", "/proc/self/fd/"+strconv.Itoa(fd))
}

// host starts a probe that has a terminal of its own, and can be the host of another.
func (l *lab) host() (p *probe, cmd *exec.Cmd, terminal string) {
	master, tty, err := pty.Open()
	l.must(err)
	req := l.request(nil)
	cmd = exec.Command(req.Command)
	cmd.Dir, cmd.Env, cmd.Stderr = req.Dir, append(environment(req.Env).list(), "HOME="+l.path("me")), tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	l.must(inErr, outErr, cmd.Start())
	l.Cleanup(func() { _, _, _, _ = cmd.Process.Kill(), cmd.Wait(), master.Close(), tty.Close() })
	return l.probeOn(stdin, stdout), cmd, tty.Name()
}

func TestTheTerminalAndDisplayAreOutOfReach(t *testing.T) {
	l := newLab(t)
	host, _, terminal := l.host()
	script := "for t in /dev/tty " + terminal + "; do (: >$t) 2>/dev/null && echo open; done >seen; cut -d' ' -f7 /proc/self/stat >>seen; echo done"
	host.can("host", script)
	if got := head(l.path("me/app/seen"), 100); got != "0\n" {
		t.Errorf("confined: got %q", got)
	}
	host.can("sh", script)
	l.contains(head(l.path("me/app/seen"), 100), "open\nopen\n")

	for _, name := range strings.Fields("DISPLAY XAUTHORITY WAYLAND_DISPLAY XDG_RUNTIME_DIR SSH_AUTH_SOCK HTTP_PROXY https_proxy ALL_PROXY NO_PROXY no_proxy") {
		t.Setenv(name, "from-the-host")
	}
	if env := l.start(&policy{}).can("sh", "env"); strings.Contains(env, "from-the-host") {
		t.Errorf("its environment is %s", env)
	}
}

// daemon leaves its group, its parent and its output behind, and holds a lock for as long as it lives.
const daemon = `(setsid flock lock sh -c 'touch locked; while test -e lock; do sleep 0.1; done' >/dev/null 2>&1 </dev/null &); until test -e locked; do sleep 0.01; done; echo up`

func (l *lab) daemonIsGone() bool {
	lock := flock.New(l.path("me/app/lock"))
	defer lock.Close()
	free, err := lock.TryLock()
	l.must(err)
	return free
}

func TestAllThatItStartedEndsWithIt(t *testing.T) {
	for _, p := range []*policy{{AllowWrite: []string{"."}}, nil} {
		l := newLab(t) // Its removal ends the unconfined daemon.
		server := l.start(p)
		server.can("sh", daemon)
		if server.Stop(); l.daemonIsGone() != (p != nil) {
			t.Errorf("with the policy %v, the daemon is gone: %v", p, l.daemonIsGone())
		}
	}
}

func TestItDiesWithTheHost(t *testing.T) {
	l := newLab(t)
	host, cmd, _ := l.host()
	host.can("host", "trap '' TERM HUP; "+daemon+"; sleep 100")
	if l.daemonIsGone() {
		t.Fatal("the daemon did not start")
	}
	l.must(cmd.Process.Kill())
	l.eventually("the daemon is gone", l.daemonIsGone)
}

func TestItsExitStatusIsKept(t *testing.T) {
	l := newLab(t)
	for script, want := range map[string]int{"exit 7": 7, "kill -TERM $$": 128 + 15} {
		req := l.request(&policy{})
		req.Command, req.Args = "sh", []string{"-c", script}
		p, err := l.run(req)
		l.must(err)
		if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); !ok || exit.ExitCode() != want {
			t.Errorf("%s: got %v", script, p.Wait())
		}
	}
}

func TestMemoryIsCapped(t *testing.T) {
	l := newLab(t)
	const one = "dd if=/dev/zero of=/dev/null count=1 bs=%dM 2>/dev/null && echo fits"
	capped := &policy{MaxMemoryBytes: 32 << 20}
	for _, c := range []struct {
		p    *policy
		size int
		want string
	}{{capped, 8, "fits\n"}, {capped, 48, ""}, {nil, 48, "fits\n"}} {
		if got := l.output(c.p, nil, "sh", "-c", fmt.Sprintf(one, c.size)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	l.contains(l.output(capped, nil, "sh", "-c", "for i in 1 2 3; do dd if=/dev/zero count=1 bs=16M | sleep 60 & done; wait"), "more than its 32 MiB")
	l.contains(l.output(capped, nil, "sh", "-c", "head -c 20000000 /dev/zero | tee /tmp/a >/dev/shm/b; sleep 60"), "more than its 32 MiB")
}

func TestACapThatCannotBeMeasuredEndsTheServer(t *testing.T) {
	l := newLab(t)
	// Process 1 is the sandbox's own supervisor, which then can open no file.
	// The script waits for the end of its input, or it could end the sandbox before that has started.
	const script = "cat; test $PPID = 1 && prlimit --pid 1 --nofile=0:0 && sleep 20; echo survived"
	req := l.request(&policy{MaxMemoryBytes: 32 << 20})
	req.Command, req.Args = "sh", []string{"-c", script}
	p, err := l.run(req)
	l.must(err)
	l.must(p.Stdin.Close())
	if said, _ := io.ReadAll(p.Stdout); strings.Contains(string(said), "survived") {
		t.Errorf("got %q", said)
	}
}

func TestProcessesAreCapped(t *testing.T) {
	l := newLab(t)
	const many = `exec 3<&0; for i in $(seq %d); do cat <&3 >/dev/null & done; echo started; wait`
	for _, c := range []struct {
		p     *policy
		count int
		fits  bool
	}{{&policy{MaxProcesses: 10}, 5, true}, {&policy{MaxProcesses: 10}, 40, false}, {nil, 40, true}} {
		req := l.request(c.p)
		req.Command, req.Args = "sh", []string{"-c", fmt.Sprintf(many, c.count)}
		p, err := l.run(req)
		l.must(err)
		if c.fits {
			_, err := fmt.Fscanln(p.Stdout, new(string))
			l.must(err, p.Stdin.Close(), p.Wait())
		} else if said, _ := io.ReadAll(p.Stderr); !strings.Contains(string(said), "fork") && !strings.Contains(string(said), "more than its 10 processes") {
			t.Errorf("got %q", said)
		}
	}
}

func TestWhatCannotBeEnforcedRefusesTheStart(t *testing.T) {
	l := newLab(t)
	// A sandbox is a machine on which user namespaces are switched off.
	p := l.start(&policy{})
	p.stopped("confine", "")
	l.contains(p.cannot("confine", ""), "not available", "user.max_user_namespaces")

	l.maxLandlock = 1
	req := l.request(&policy{AllowWrite: []string{"."}})
	req.Command, req.Args = "touch", []string{"ran"}
	if l.refuses(req, "Linux 5.19"); exists(l.path("me/app/ran")) {
		t.Error("it ran")
	}
}
