// Package confine runs a program under the Linux kernel's confinement. It knows
// mechanisms and no policy: its caller says which files the program sees.
//
// [Start] runs the host's own program as a supervisor, which is process 1 of
// new user, mount, PID, network, IPC, UTS and cgroup namespaces. The supervisor
// builds a file system from [Spec.Mounts], and starts the program from a thread
// that has given up its capabilities and taken on a Landlock domain and a
// seccomp filter. When the supervisor exits, the kernel ends all that is left.
package confine

import (
	"errors"
	"fmt"
	"net"
	"runtime"

	"github.com/mcpmoor/mcpmoor/internal/proc"
)

// ErrUnavailable is matched by the errors which say that this machine cannot
// confine a program.
var ErrUnavailable = errors.New("the sandbox is not available")

// Supported reports why Start refuses in this build. Only Start can tell what
// the kernel allows.
func Supported() error { return supportedOn(runtime.GOOS + "/" + runtime.GOARCH) }

// supportedOn accepts only the systems on which the sandbox's tests have been run.
func supportedOn(system string) error {
	if system == "linux/amd64" {
		return nil
	}
	return fmt.Errorf("%w on %s: it needs Linux on amd64; run the host there, for instance in a virtual machine", ErrUnavailable, system)
}

// ProxyAddress is where a confined program reaches [Process.Listener]. The port
// is below those that the kernel hands out.
const ProxyAddress = "127.0.0.1:31280"

// OwnDir is a directory inside the sandbox that stands for none of the host's.
const OwnDir = "/mcpmoor-sandbox"

// Spec says what to run, and what it may reach.
type Spec struct {
	// Path is the program. Empty sets the sandbox up and runs nothing.
	Path string
	// Args begins with the program's name. Env is the whole environment.
	Args, Env []string
	// Dir is the working directory.
	Dir string
	// Mounts is all that the program sees beside /proc and /dev, parents first.
	Mounts []Mount
	// Guards narrow the mounts, parents first.
	Guards []Guard
	// MaxMemory, in bytes, and MaxProcesses are caps. Zero means none.
	MaxMemory    int64
	MaxProcesses int
	// MaxLandlock makes a test behave as on a kernel with that version of
	// Landlock. Zero means the kernel's own.
	MaxLandlock int
}

// A Mount puts something at a path. No symbolic link is followed on the way to
// Path, nor to the host's file.
type Mount struct {
	Kind         MountKind
	Path, Source string
}

// MountKind says what a Mount puts at its path.
type MountKind int

// The kinds of Mount.
const (
	ReadOnly MountKind = iota + 1 // the host's file or directory at Source
	Writable                      // the same, and writable
	Empty                         // a read-only directory that holds only the mounts below it
	Scratch                       // a writable directory in memory
	Link                          // a symbolic link to Source
	Text                          // a file that holds Source
)

// A Guard restricts a path inside a mount. It is applied again if the path is
// replaced, or first appears.
type Guard struct {
	Kind GuardKind
	Path string
}

// GuardKind is a restriction. Each includes those before it.
type GuardKind int

// The kinds of Guard.
const (
	Pinned    GuardKind = iota + 1 // it cannot be renamed, removed or replaced
	Protected                      // nothing in it can be changed
	Hidden                         // a directory is empty, and a file cannot be opened
)

// Process is a confined program. Its exit status is 128 plus the signal's
// number if a signal ended it.
type Process struct {
	*proc.Process
	// Listener accepts the connections that the program makes to ProxyAddress.
	// Stop closes it.
	Listener net.Listener
}
