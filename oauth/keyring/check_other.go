//go:build !((dragonfly && cgo) || (freebsd && cgo) || linux || netbsd || openbsd)

package keyring

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"

	system "github.com/zalando/go-keyring"
)

// errNoLogonSession is what Windows gives a service or an SSH session, which has
// no credential manager.
const errNoLogonSession = syscall.Errno(1312)

// checkSystem looks for an item that is never stored.
func checkSystem(service string) error {
	switch _, err := system.Get(service, "probe"); {
	case err == nil || errors.Is(err, system.ErrNotFound):
		return nil
	case refusedAsLocked(err):
		return ErrLocked
	case errors.Is(err, system.ErrUnsupportedPlatform) || errors.Is(err, errNoLogonSession):
		return fmt.Errorf("%w: %w", errAbsent, err)
	default:
		return err
	}
}

// refusedAsLocked reads the exit status of macOS's security program, which is the
// low byte of errSecInteractionNotAllowed, errSecAuthFailed or errSecUserCanceled.
func refusedAsLocked(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && slices.Contains([]int{36, 51, 128}, exit.ExitCode())
}
