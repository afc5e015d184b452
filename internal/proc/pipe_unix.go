//go:build unix

package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// unread reports whether a pipe holds bytes.
func unread(pipe *os.File) (yes bool) {
	control(pipe, func(fd int) {
		n, err := unix.IoctlGetInt(fd, ioctlUnread)
		yes = err == nil && n != 0
	})
	return yes
}

// hasWriter reports whether any process still holds the other end of a pipe.
func hasWriter(pipe *os.File) (yes bool) {
	control(pipe, func(fd int) {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, _ = unix.Poll(fds, 0)
		yes = fds[0].Revents&unix.POLLHUP == 0
	})
	return yes
}

// control calls f with the file's descriptor, unless the file is closed. Unlike
// File.Fd it leaves the file non-blocking, so that Close still unblocks a Read.
func control(file *os.File, f func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) })
	}
}
