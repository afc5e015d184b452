//go:build amd64 || arm64

package confine

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// serverFilter refuses the system calls that reach past namespaces, and those
// that most attacks on the kernel begin with.
func serverFilter(unixSockets, memoryCapped bool) filter {
	f := newFilter()
	// A filter cannot read the arguments of these. Programs fall back on older calls.
	f.refuse(unix.ENOSYS, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER)
	f.refuse(unix.EPERM, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_SYSLOG, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SETNS)
	f.allowOnly(unix.SYS_CLONE, 0, unix.CLONE_NEWUSER, 0)
	f.allowOnly(unix.SYS_UNSHARE, 0, unix.CLONE_NEWUSER, 0)
	if memoryCapped {
		// Such a file's memory cannot be measured. Programs fall back on /dev/shm, where it can.
		f.refuse(unix.ENOSYS, unix.SYS_MEMFD_CREATE, unix.SYS_MEMFD_SECRET)
	}

	families := []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
	if unixSockets {
		families = append(families, unix.AF_UNIX)
	} else {
		// One of a pair of datagram sockets can still send to any path.
		const typeBits = 0xf
		f.allowOnly(unix.SYS_SOCKETPAIR, 1, typeBits, unix.SOCK_STREAM, unix.SOCK_SEQPACKET)
	}
	f.allowOnly(unix.SYS_SOCKET, 0, ^uint32(0), families...)
	return f
}

// A filter is a seccomp program that allows whatever it does not refuse.
// Between rules its accumulator holds the number of the call.
type filter []unix.SockFilter

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetNumber    = 0
	offsetArch      = 4
	offsetArguments = 16
)

// newFilter refuses the other ways of numbering calls, which the rules would miss.
func newFilter() filter {
	const x32Bit = 0x40000000
	arch := uint32(unix.AUDIT_ARCH_X86_64)
	if runtime.GOARCH == "arm64" {
		arch = unix.AUDIT_ARCH_AARCH64
	}
	return filter{
		load(offsetArch), jump(unix.BPF_JEQ, arch, 1, 0), finish(unix.SECCOMP_RET_KILL_PROCESS),
		load(offsetNumber), jump(unix.BPF_JGE, x32Bit, 0, 1), fail(unix.ENOSYS),
	}
}

func (f *filter) refuse(errno unix.Errno, calls ...uint32) {
	for _, call := range calls {
		*f = append(*f, jump(unix.BPF_JEQ, call, 0, 1), fail(errno))
	}
}

// allowOnly refuses a call unless its argument, masked, is one of values.
func (f *filter) allowOnly(call, argument, mask uint32, values ...uint32) {
	rule := filter{load(offsetArguments + 8*argument), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask}}
	for i, value := range values {
		rule = append(rule, jump(unix.BPF_JEQ, value, len(values)-i, 0))
	}
	rule = append(rule, fail(unix.EPERM), finish(unix.SECCOMP_RET_ALLOW))
	*f = append(append(*f, jump(unix.BPF_JEQ, call, 0, len(rule))), rule...)
}

// install applies the filter to the calling thread, and to all that it starts.
func (f filter) install() error { return append(f, finish(unix.SECCOMP_RET_ALLOW)).installWith(0) }

// installWith applies a filter that has its own last rule.
func (f filter) installWith(flags uintptr) error {
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	// Without this flag, some kernels slow a filtered program down to stop it speculating on its own memory.
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("%w: install a seccomp filter: %w; use a kernel built with CONFIG_SECCOMP_FILTER", ErrUnavailable, errno)
	}
	return nil
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// jump skips one number of instructions if the test holds, and the other if not.
func jump(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func finish(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func fail(errno unix.Errno) unix.SockFilter { return finish(unix.SECCOMP_RET_ERRNO | uint32(errno)) }
