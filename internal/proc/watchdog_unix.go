//go:build unix

package proc

import (
	"os"
	"os/exec"
	"syscall"
)

const watchdogShell = "/bin/sh"

// watchdogScript waits for the end of its input, which comes when the host
// dies, and then ends its own process group. It names no id, so it cannot hit a
// recycled one. Without a sleep that takes fractions, KILL just comes sooner.
const watchdogScript = `trap '' HUP INT QUIT TERM USR1 USR2 TSTP TTIN TTOU; read -r _; kill -s TERM 0; sleep 0.5; kill -s KILL 0`

// A watchdog is a shell in a server's process group that outlives a killed
// host just long enough to end the group. A nil watchdog does nothing.
type watchdog struct {
	cmd  *exec.Cmd
	pipe *os.File // only the host holds this end, and never writes to it
}

// startWatchdog returns nil if there is no shell to run.
func startWatchdog(shell string, group int) *watchdog {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer r.Close()
	cmd := &exec.Cmd{
		Path:        shell,
		Args:        []string{"sh", "-c", watchdogScript, "mcpmoor-watchdog"},
		Dir:         "/",
		Env:         []string{"PATH=" + defaultPath},
		Stdin:       r,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pgid: group},
	}
	if err := cmd.Start(); err != nil {
		_ = w.Close()
		return nil
	}
	return &watchdog{cmd: cmd, pipe: w}
}

func (w *watchdog) pid() int {
	if w == nil {
		return 0
	}
	return w.cmd.Process.Pid
}

func (w *watchdog) stop() {
	if w == nil {
		return
	}
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
	_ = w.pipe.Close()
}
