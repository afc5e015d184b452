//go:build amd64 || arm64

package confine

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcpmoor/mcpmoor/internal/reexec"
)

const (
	supervisorName = "mcpmoor-sandbox"
	controlFD      = 3
	// exitKilled is what a shell reports for SIGKILL.
	exitKilled = 128 + 9

	namespaceFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
)

func init() { reexec.Handle(supervisorName, supervise) }

// supervise is process 1 of a sandbox. Its goroutines end with the process.
func supervise() int {
	if os.Getpid() != 1 {
		abort(errors.New("only a host may start the supervisor"))
	}
	// The host signals the program itself, which must get its time to exit.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM)

	control := os.NewFile(controlFD, "control")
	var spec Spec
	if err := gob.NewDecoder(control).Decode(&spec); err != nil {
		abort(fmt.Errorf("read what to run: %w", err))
	}
	go func() {
		_, _ = io.Copy(io.Discard, control)
		os.Exit(exitKilled) // The host is gone.
	}()

	pid, listener, err := setUp(&spec)
	if err != nil {
		reply := replyFailed
		if errors.Is(err, ErrUnavailable) {
			reply = replyUnavailable
		}
		fmt.Fprintf(control, "%c%v", reply, err)
		return 1
	}
	if err := unix.Sendmsg(controlFD, []byte{replyStarted}, unix.UnixRights(listener), nil, 0); err != nil {
		return 1
	}
	// The host must see it when the program closes these.
	os.Stdin.Close()
	os.Stdout.Close()
	unix.Close(listener)
	return reap(pid)
}

// abort ends the sandbox, and says why on the program's standard error.
func abort(why error) {
	// The program may have filled the pipe, and must not go on for that.
	_ = unix.SetNonblock(unix.Stderr, true)
	fmt.Fprintf(os.Stderr, "%s: %v\n", supervisorName, why)
	os.Exit(exitKilled)
}

func setUp(spec *Spec) (pid, listener int, err error) {
	landlock, err := newRuleset(spec.MaxLandlock)
	if err != nil {
		return 0, 0, err
	}
	// The program has our user id, and must get neither our memory and
	// capabilities nor a descriptor that the host left open.
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.CloseRange(controlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)); err != nil {
		return 0, 0, fmt.Errorf("protect the supervisor: %w", err)
	}
	if err := enterRoot(spec, landlock); err != nil {
		return 0, 0, err
	}
	if err := keepGuards(spec.Guards); err != nil {
		return 0, 0, err
	}
	if listener, err = listen(); err != nil {
		return 0, 0, fmt.Errorf("set up the sandbox's network: %w", err)
	}
	started := make(chan error)
	go func() {
		// The restrictions are this thread's alone. It stays locked, so it ends with the goroutine.
		runtime.LockOSThread()
		var err error
		pid, err = startProgram(spec, landlock)
		started <- err
	}()
	err = <-started
	return pid, listener, err
}

// listen brings loopback up, which is all the network there is, and listens on it.
func listen() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return 0, err
	}
	loopback.SetUint16(unix.IFF_UP)
	address := netip.MustParseAddrPort(ProxyAddress)
	return fd, errors.Join(
		unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback),
		unix.Bind(fd, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}),
		unix.Listen(fd, unix.SOMAXCONN),
	)
}

// startProgram restricts the calling thread for good, and starts the program from it.
func startProgram(spec *Spec, landlock *ruleset) (int, error) {
	if err := dropPrivileges(); err != nil {
		return 0, fmt.Errorf("give up capabilities: %w", err)
	}
	if err := landlock.restrictThread(); err != nil {
		return 0, err
	}
	if err := serverFilter(landlock.guardsUnixSockets(), spec.MaxMemory > 0).install(); err != nil {
		return 0, err
	}
	if spec.Path == "" {
		return 0, nil
	}
	capped := spec.MaxMemory > 0 || spec.MaxProcesses > 0
	pid, err := syscall.ForkExec(spec.Path, spec.Args, &syscall.ProcAttr{
		Dir: spec.Dir, Env: spec.Env, Files: []uintptr{0, 1, 2},
		// A new session has no terminal. Tracing holds the program at its first instruction.
		Sys: &syscall.SysProcAttr{Setsid: true, Ptrace: capped},
	})
	if err != nil {
		return 0, fmt.Errorf("run %q in the sandbox: %w; if it or its interpreter lies outside the system's folders, "+
			"name that folder in sandbox.filesystem.allowRead, and see that denyRead does not cover it", spec.Path, err)
	}
	if capped {
		err = applyCaps(pid, spec)
	}
	return pid, err
}

// dropPrivileges leaves the thread no capability, and no way to gain one, even as root.
func dropPrivileges() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 { // It is past the kernel's last.
			break
		}
		if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
	)
}

// reap collects orphans until the program exits, and returns its status.
func reap(program int) int {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0 // There was no program.
		case pid == program && status.Signaled():
			return 128 + int(status.Signal())
		case pid == program && status.Exited():
			return status.ExitStatus()
		}
	}
}
