package workers

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// blocking takes a pipe away from the runtime's poller. A read that blocks is woken sooner,
// and the poller would wake a second thread for each message for as long as it knew the pipe.
func blocking(r io.Reader) io.ReadCloser {
	pipe, ok := r.(*os.File)
	if !ok {
		return io.NopCloser(r)
	}
	fd, err := unix.FcntlInt(pipe.Fd(), unix.F_DUPFD_CLOEXEC, 0) // Fd makes it block.
	if err != nil {
		return pipe
	}
	defer pipe.Close()
	return os.NewFile(uintptr(fd), pipe.Name())
}
