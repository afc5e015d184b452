package proc

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const ioctlUnread = unix.TIOCINQ

func setDeathSignal(attr *syscall.SysProcAttr, sig syscall.Signal) { attr.Pdeathsig = sig }

// A memberSet tracks a tree's processes through /proc, including strays: those that
// left the process group. A pid counts only together with its start time, so a
// recycled one is never taken for ours.
type memberSet struct {
	outputs []*os.File
	born    uint64         // the child's start time
	started map[int]uint64 // pid to start time; nil if /proc is of no use
}

func newMemberSet(pid int, outputs []*os.File) *memberSet {
	m := &memberSet{outputs: outputs}
	// A /proc mounted for another pid namespace describes strangers.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return m
	}
	if s, ok := readStat(pid); ok {
		m.born, m.started = s.started, map[int]uint64{pid: s.started}
	}
	return m
}

// update finds the members of group, their descendants, and those found before.
// It reports whether any of them, the watchdog aside, is alive.
func (m *memberSet) update(group, watchdog int) bool {
	if m.started == nil {
		return slices.ContainsFunc(m.outputs, hasWriter)
	}
	queue := m.living()
	pids := listIDs("/proc")
	for _, pid := range pids {
		if g, err := syscall.Getpgid(pid); err == nil && g == group && group != 0 && pid != watchdog {
			queue = append(queue, pid)
		}
	}
	clear(m.started)
	children := childFinder()
	m.add(queue, children)
	if len(m.started) == 0 {
		m.add(m.writers(pids), children)
	}
	return len(m.started) > 0
}

// living returns the members that are still alive.
func (m *memberSet) living() []int {
	var pids []int
	for pid, started := range m.started {
		if s, ok := readStat(pid); ok && s.started == started && !s.dead {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (m *memberSet) knownAlive() bool { return len(m.living()) > 0 }

// addDescendants is an update that only follows the members already known.
func (m *memberSet) addDescendants() {
	queue := m.living()
	clear(m.started)
	m.add(queue, childFinder())
}

// add makes members of the living among queue, and of their descendants.
func (m *memberSet) add(queue []int, children func(pid int) []int) {
	for i := 0; i < len(queue); i++ {
		pid := queue[i]
		if _, known := m.started[pid]; known {
			continue
		}
		if s, ok := readStat(pid); ok && !s.dead && s.started >= m.born && pid != os.Getpid() {
			m.started[pid] = s.started
			queue = append(queue, children(pid)...)
		}
	}
}

// writers finds the processes whose own output is the child's. That is the only
// trace of a stray whose parent has exited.
func (m *memberSet) writers(pids []int) []int {
	var found []int
	for _, pipe := range m.outputs {
		info, err := pipe.Stat()
		if err != nil || !hasWriter(pipe) {
			continue
		}
		name := fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino)
		for _, pid := range pids {
			for fd := 1; fd <= 2; fd++ {
				if link, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd)); link == name {
					found = append(found, pid)
				}
			}
		}
	}
	return found
}

// signalStrays signals the members that a signal to group misses.
func (m *memberSet) signalStrays(group int, sig syscall.Signal) {
	for pid, started := range m.started {
		// The handle is taken first, so the process checked is the one signalled.
		p, err := os.FindProcess(pid)
		if err != nil {
			continue
		}
		if s, ok := readStat(pid); ok && s.started == started && s.group != group {
			_ = p.Signal(sig)
		}
		_ = p.Release()
	}
}
