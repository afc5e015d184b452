//go:build amd64 || arm64

package confine

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// ToComputing leaves the calling process, for good, with only its memory, its threads,
// the clock and the descriptors that it has open. It can open no file or socket, start
// no program, signal no other process, and make no memory executable. It needs no
// namespaces, so it works in most containers.
func ToComputing() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// A core dump would hold whatever it computed on.
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("%w: give up privileges: %w", ErrUnavailable, err)
	}
	f := newFilter()
	f.refuse(unix.ENOSYS, unix.SYS_CLONE3) // The C library falls back on clone.
	f.allowOnly(unix.SYS_CLONE, 0, unix.CLONE_THREAD, unix.CLONE_THREAD)
	f.allowOnly(unix.SYS_TGKILL, 0, ^uint32(0), uint32(os.Getpid()))
	f.allowOnly(unix.SYS_MMAP, 2, unix.PROT_EXEC, 0)
	f.allowOnly(unix.SYS_MPROTECT, 2, unix.PROT_EXEC, 0)
	for _, call := range []uint32{
		unix.SYS_READ, unix.SYS_WRITE, unix.SYS_FUTEX, unix.SYS_CLOSE, unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
		unix.SYS_MUNMAP, unix.SYS_MREMAP, unix.SYS_MADVISE, unix.SYS_BRK,
		unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_RESTART_SYSCALL,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK,
		unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2,
		unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_GETRANDOM, unix.SYS_SCHED_YIELD, unix.SYS_SCHED_GETAFFINITY,
		unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ,
	} {
		f = append(f, jump(unix.BPF_JEQ, call, 0, 1), finish(unix.SECCOMP_RET_ALLOW))
	}
	return append(f, fail(unix.EPERM)).installWith(unix.SECCOMP_FILTER_FLAG_TSYNC)
}
