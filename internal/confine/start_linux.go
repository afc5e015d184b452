//go:build amd64 || arm64

package confine

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/internal/reexec"
)

// The host sends the Spec on the control socket. The supervisor answers with
// one of these bytes, followed by the listener or by an error's text. It exits
// when the host's end closes.
const (
	replyStarted     = 's'
	replyFailed      = 'f'
	replyUnavailable = 'u'
)

const namespaceAdvice = "user namespaces are switched off or restricted; set the sysctls user.max_user_namespaces above 0 and, " +
	"on Debian, kernel.unprivileged_userns_clone to 1; on Ubuntu give this program an AppArmor profile with the rule \"userns,\"; " +
	"in a container, use seccomp and AppArmor profiles that allow them, and leave /proc unmasked"

// Start returns once the program is running, confined. The context bounds the
// start, not the program's life.
func Start(ctx context.Context, spec *Spec) (*Process, error) {
	if err := Supported(); err != nil {
		return nil, err
	}
	control, theirs, err := socketPair()
	if err != nil {
		return nil, fmt.Errorf("make the sandbox's control socket: %w", err)
	}
	supervisor, err := startSupervisor(theirs)
	theirs.Close()
	if err != nil {
		control.Close()
		return nil, err
	}
	stopWatching := context.AfterFunc(ctx, func() { control.Close() })
	listener, err := handOver(control, spec)
	if !stopWatching() {
		err = context.Cause(ctx)
	}
	stop := sync.OnceFunc(func() {
		supervisor.Stop()
		control.Close()
		if listener != nil {
			listener.Close()
		}
	})
	if err != nil {
		if errors.Is(err, errNoReply) {
			said, _ := io.ReadAll(io.LimitReader(supervisor.Stderr, 1024))
			err = fmt.Errorf("%w: %s", err, said)
		}
		control.Close()
		stop()
		return nil, err
	}
	p := *supervisor
	p.Stop = stop
	return &Process{Process: &p, Listener: listener}, nil
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

func startSupervisor(control *os.File) (*proc.Process, error) {
	p, err := reexec.Start(supervisorName, func(cmd *exec.Cmd) {
		cmd.ExtraFiles = []*os.File{control}
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  namespaceFlags,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
			// Any user but root would lose these at exec.
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP},
		}
	})
	var errno syscall.Errno
	if errors.As(err, &errno) && slices.Contains([]syscall.Errno{unix.EPERM, unix.EACCES, unix.ENOSPC, unix.EUSERS, unix.EINVAL, unix.ENOSYS}, errno) {
		return nil, fmt.Errorf("%w: make namespaces: %w; %s", ErrUnavailable, errno, namespaceAdvice)
	}
	if err != nil {
		return nil, fmt.Errorf("start the sandbox's supervisor: %w", err)
	}
	return p, nil
}

var errNoReply = errors.New("the sandbox's supervisor ended before it had started the program")

// handOver sends the Spec, and waits for the reply.
func handOver(control *net.UnixConn, spec *Spec) (net.Listener, error) {
	_ = gob.NewEncoder(control).Encode(spec) // If the supervisor is gone, the reply says why.
	reply, rights := make([]byte, 8192), make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := control.ReadMsgUnix(reply, rights)
	if err != nil || n == 0 {
		return nil, errNoReply
	}
	switch text := string(reply[1:n]); reply[0] {
	case replyUnavailable:
		return nil, fmt.Errorf("%w%s", ErrUnavailable, strings.TrimPrefix(text, ErrUnavailable.Error()))
	case replyFailed:
		return nil, errors.New(text)
	}
	messages, err := unix.ParseSocketControlMessage(rights[:rightsLen])
	if err != nil || len(messages) == 0 {
		return nil, errors.New("receive the sandbox's listener: the host may have too many open files")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, fmt.Errorf("receive the sandbox's listener: %w", err)
	}
	file := os.NewFile(uintptr(fds[0]), "proxy")
	defer file.Close()
	return net.FileListener(file)
}
