package transport

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// abandonedBytes returns how many bytes are in a pipe that no process can read
// any more, or 0 if one can or it is not known.
func abandonedBytes(w io.Writer) (left int) {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return 0
	}
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			fds := []unix.PollFd{{Fd: int32(fd)}}
			if _, err := unix.Poll(fds, 0); err == nil && fds[0].Revents&unix.POLLERR != 0 {
				left, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ)
			}
		})
	}
	return left
}
