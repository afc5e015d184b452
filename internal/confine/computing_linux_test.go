//go:build amd64 || arm64

package confine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcpmoor/mcpmoor/internal/reexec"
)

const computingHelper = "mcpmoor-test-computing"

func init() { reexec.Handle(computingHelper, tryAfterConfining) }

// tryAfterConfining prints each attempt that was not refused.
func tryAfterConfining() int {
	confined, done := make(chan struct{}), make(chan struct{})
	go func() { // On a thread that is older than the filter.
		runtime.LockOSThread()
		done <- struct{}{}
		<-confined
		_, open := unix.Open(os.DevNull, unix.O_RDONLY, 0)
		_, socket := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		_, executable := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_ANON|unix.MAP_PRIVATE)
		for what, err := range map[string]error{
			"open": open, "socket": socket, "executable memory": executable,
			"exec": unix.Exec("/nonexistent", nil, nil), "kill": unix.Kill(os.Getpid(), 0),
		} {
			if !errors.Is(err, unix.EPERM) {
				fmt.Println(what, err)
			}
		}
		close(done)
	}()
	<-done
	if err := ToComputing(); err != nil {
		fmt.Print("unavailable")
		return 0
	}
	close(confined)
	<-done
	runtime.GC()
	fmt.Print("computing")
	return 0
}

func TestToComputingRefusesAllElseOnEveryThread(t *testing.T) {
	p, err := reexec.Start(computingHelper, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop()
	switch out, _ := io.ReadAll(p.Stdout); string(out) {
	case "computing":
	case "unavailable":
		t.Skip("the kernel has no seccomp filters")
	default:
		t.Errorf("the helper printed %q", out)
	}
}
