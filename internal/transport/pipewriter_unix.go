//go:build unix

package transport

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// nonblockingWriter returns a function that writes to w what fits without
// waiting, or nil if w is not a non-blocking file. The function must not be
// called concurrently. It leaves errors for an ordinary write to find.
func nonblockingWriter(w io.Writer) func([]byte) int {
	file, ok := w.(*os.File)
	if !ok {
		return nil
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return nil
	}
	var flags int
	var flagsErr error
	err = raw.Control(func(fd uintptr) { flags, flagsErr = unix.FcntlInt(fd, unix.F_GETFL, 0) })
	if err != nil || flagsErr != nil || flags&unix.O_NONBLOCK == 0 {
		return nil
	}
	var data []byte
	var n int
	attempt := func(fd uintptr) bool {
		n, _ = unix.Write(int(fd), data)
		return true
	}
	return func(p []byte) int {
		data, n = p, 0
		_ = raw.Write(attempt)
		data = nil
		return max(n, 0)
	}
}
