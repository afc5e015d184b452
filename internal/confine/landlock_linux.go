//go:build amd64 || arm64

package confine

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The versions of Landlock that matter here.
const (
	landlockRename      = 2 // Before it, no file can be moved to another directory.
	landlockScopes      = 6
	landlockUnixSockets = 9
)

// A ruleset stops what a read-only mount lets through: writing to a named
// pipe, and connecting to a socket. It is applied to one thread, where
// go-landlock would restrict them all.
type ruleset struct {
	fd      uintptr
	version int
}

func newRuleset(maxVersion int) (*ruleset, error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	r := &ruleset{version: int(version)}
	if maxVersion > 0 {
		r.version = min(r.version, maxVersion)
	}
	if errno != 0 || r.version < landlockRename {
		return nil, fmt.Errorf("%w: it needs version %d of Landlock; use Linux 5.19 or later, with \"landlock\" in the boot parameter lsm=",
			ErrUnavailable, landlockRename)
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_REFER}
	if r.version >= landlockScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if r.guardsUnixSockets() {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	if r.fd, _, errno = unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0); errno != 0 {
		return nil, fmt.Errorf("make a Landlock ruleset: %w", errno)
	}
	return r, nil
}

// guardsUnixSockets reports whether the program can connect only to sockets of its own.
func (r *ruleset) guardsUnixSockets() bool { return r.version >= landlockUnixSockets }

func (r *ruleset) allowWrite(fd int) error {
	rule := unix.LandlockPathBeneathAttr{Parent_fd: int32(fd), Allowed_access: unix.LANDLOCK_ACCESS_FS_WRITE_FILE}
	if isDir(fd) {
		rule.Allowed_access |= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, r.fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return fmt.Errorf("add a Landlock rule: %w", errno)
	}
	return nil
}

func (r *ruleset) restrictThread() error {
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, r.fd, 0, 0); errno != 0 {
		return fmt.Errorf("apply the Landlock ruleset: %w", errno)
	}
	return nil
}
