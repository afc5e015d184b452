//go:build amd64 || arm64

package confine

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const measureInterval = 50 * time.Millisecond

// applyCaps sets resource limits on a program that is held by tracing, and lets
// it run. The kernel limits memory for each process alone, and the processes of
// root not at all, so the totals are measured as well.
func applyCaps(pid int, spec *Spec) error {
	_, err := unix.Wait4(pid, nil, 0, nil)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, nil, 0, nil)
	}
	limit := usage{bytes: spec.MaxMemory}
	if spec.MaxProcesses > 0 {
		own, ownErr := usageOf("1")
		err = errors.Join(err, ownErr)
		limit.threads = int64(spec.MaxProcesses) + own.threads // The kernel counts ours too.
	}
	for resource, most := range map[int]int64{unix.RLIMIT_DATA: limit.bytes, unix.RLIMIT_NPROC: limit.threads} {
		var now unix.Rlimit
		if most > 0 && unix.Prlimit(pid, resource, nil, &now) == nil {
			err = errors.Join(err, unix.Prlimit(pid, resource, &unix.Rlimit{Cur: min(now.Cur, uint64(most)), Max: min(now.Max, uint64(most))}, nil))
		}
	}
	if err == nil {
		err = unix.PtraceDetach(pid)
	}
	if err != nil {
		return fmt.Errorf("cap the sandbox's memory and processes: %w", err)
	}
	go enforceTotals(spec, limit)
	return nil
}

func enforceTotals(spec *Spec, limit usage) {
	scratch := []string{"/dev/shm"}
	for _, m := range spec.Mounts {
		if m.Kind == Scratch {
			scratch = append(scratch, m.Path)
		}
	}
	var before usage
	for range time.Tick(measureInterval) {
		// It takes two readings, since a child counts its parent's memory until it calls exec.
		now, err := totalUsage(scratch)
		switch {
		case err != nil: // The program can bring this about, by lowering our limit of open files.
			abort(fmt.Errorf("measure the server's memory and processes: %w", err))
		case limit.bytes > 0 && min(before.bytes, now.bytes) > limit.bytes:
			abort(fmt.Errorf("the server used more than its %d MiB of memory; raise sandbox.limits.memoryMB", limit.bytes>>20))
		case limit.threads > 0 && now.threads > limit.threads:
			abort(fmt.Errorf("the server ran more than its %d processes and threads; raise sandbox.limits.processes", spec.MaxProcesses))
		}
		before = now
	}
}

type usage struct{ bytes, threads int64 }

// totalUsage adds up the program's processes, its files in memory and its System V segments.
func totalUsage(scratch []string) (total usage, _ error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return total, err
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err != nil || pid == 1 {
			continue
		}
		u, err := usageOf(entry.Name())
		if err != nil {
			return total, err
		}
		total = usage{total.bytes + u.bytes, total.threads + u.threads}
	}
	for _, dir := range scratch {
		var stat unix.Statfs_t
		if unix.Statfs(dir, &stat) == nil {
			total.bytes += int64(stat.Blocks-stat.Bfree) * stat.Bsize
		}
	}
	segments, err := segmentBytes()
	total.bytes += segments
	return total, err
}

// segmentBytes returns the memory of the sandbox's System V segments, which outlast
// the processes that filled them.
func segmentBytes() (total int64, _ error) {
	const rssColumn = 14 // and then swap
	table, err := os.ReadFile("/proc/sysvipc/shm")
	if err != nil && !errors.Is(err, unix.ENOENT) { // A kernel may be built without them.
		return 0, err
	}
	for line := range strings.Lines(string(table)) {
		if columns := strings.Fields(line); len(columns) > rssColumn+1 {
			rss, _ := strconv.ParseInt(columns[rssColumn], 10, 64)
			swap, _ := strconv.ParseInt(columns[rssColumn+1], 10, 64)
			total += rss + swap
		}
	}
	return total, nil
}

// usageOf reads a process's status. One that is gone uses nothing.
func usageOf(pid string) (u usage, _ error) {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESRCH) {
		return u, err
	}
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		n, _ := strconv.ParseInt(strings.Trim(value, "\t kB\n"), 10, 64)
		switch name {
		case "RssAnon", "RssShmem", "VmSwap":
			u.bytes += n << 10
		case "Threads":
			u.threads = n
		}
	}
	return u, nil
}
