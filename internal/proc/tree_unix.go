//go:build unix

package proc

import (
	"cmp"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// A tree is a child, the process group that it leads, and the descendants that
// are known to have left that group.
//
// A group's id is the child's pid, and can be given to a stranger once the child
// is reaped and the group is empty. The watchdog is a member, and is not reaped
// before release, so until then the id is ours even if the watchdog has died.
type tree struct {
	child    *os.Process
	watchdog *watchdog  // nil if it could not be started
	members  *memberSet // used only by Stop

	mu    sync.Mutex // held while signalling, so that the id stays ours meanwhile
	group int        // 0 once the id may be a stranger's
}

func startTree(cmd *exec.Cmd, shell string, outputs ...*os.File) (*tree, error) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid = true
	if probe(shell) == nil {
		setDeathSignal(cmd.SysProcAttr, syscall.SIGTERM) // the watchdog follows with KILL
	} else {
		setDeathSignal(cmd.SysProcAttr, syscall.SIGKILL)
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	pid := cmd.Process.Pid
	return &tree{child: cmd.Process, group: pid, watchdog: startWatchdog(shell, pid), members: newMemberSet(pid, outputs)}, nil
}

// childReaped kills the group at once if no watchdog reserves its id for later.
func (t *tree) childReaped() {
	if t.watchdog != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.group != 0 {
		_ = syscall.Kill(-t.group, syscall.SIGKILL)
		t.group = 0
	}
}

// trace notes the descendants of the processes that are known.
func (t *tree) trace() { t.members.addDescendants() }

// scan looks for the tree's processes, and reports whether any is alive.
func (t *tree) scan() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.members.update(t.group, t.watchdog.pid())
}

// alive is scan for polling: it searches only once all that it knew of is dead.
func (t *tree) alive() bool { return t.members.knownAlive() || t.scan() }

// terminate asks the tree to exit, and reports that it could ask.
func (t *tree) terminate() bool {
	t.scan()
	t.signal(syscall.SIGTERM)
	t.signal(syscall.SIGCONT) // a stopped process cannot act on TERM
	return true
}

func (t *tree) kill() {
	t.trace() // strays may have forked since the last scan
	t.signal(syscall.SIGKILL)
	_ = t.child.Kill() // it may have joined another group
}

func (t *tree) signal(sig syscall.Signal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.group != 0 {
		_ = syscall.Kill(-t.group, sig)
	}
	t.members.signalStrays(t.group, sig)
}

// release gives up the group's id. It follows kill.
func (t *tree) release() {
	t.mu.Lock()
	t.group = 0
	t.mu.Unlock()
	t.watchdog.stop()
}
