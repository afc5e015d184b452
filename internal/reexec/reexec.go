// Package reexec starts the host's own program as a helper process, so that no
// other program has to be installed.
//
// A package that needs a helper calls [Handle] from an init function. Linking
// that package is then all the set-up there is, and the host's main never runs
// in the helper. Packages that Go initializes earlier do run their init functions.
package reexec

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"

	"github.com/mcpmoor/mcpmoor/internal/proc"
)

// Handle runs the helper and exits with its status, if [Start] started this
// process under that name. Otherwise it returns.
func Handle(name string, helper func() int) {
	if len(os.Args) == 1 && os.Args[0] == name {
		syscall.Exit(helper()) // os.Exit would wait a second under the race detector.
	}
}

// Start starts a helper in the root directory, with an empty environment.
// prepare may adjust the command, and may be nil.
func Start(name string, prepare func(*exec.Cmd)) (*proc.Process, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	return proc.Start(proc.Spec{Command: path, Dir: string(os.PathSeparator), Prepare: func(cmd *exec.Cmd) {
		cmd.Args = []string{name}
		if prepare != nil {
			prepare(cmd)
		}
	}})
}

var executable = sync.OnceValues(func() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == "-buildmode" && (s.Value == "plugin" || strings.HasPrefix(s.Value, "c-")) {
				return "", fmt.Errorf("the host is built with -buildmode=%s, so its program cannot be started as a helper", s.Value)
			}
		}
	}
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // It outlasts an upgrade that replaces the file.
	}
	return os.Executable()
})
