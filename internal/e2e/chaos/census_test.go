package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// A census counts what the test's process holds. Descriptors and processes are
// zero where there is no /proc.
type census struct {
	goroutines, descriptors, processes int
	heap                               uint64
}

func takeCensus() census {
	time.Sleep(time.Millisecond) // The first timer makes the runtime open its poller's descriptors.
	runtime.GC()
	runtime.GC() // Pools empty on the second.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	c := census{goroutines: runtime.NumGoroutine(), heap: memory.HeapAlloc}
	descriptors, _ := os.ReadDir("/proc/self/fd")
	c.descriptors = len(descriptors)
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path)
		// After the program's name come its state and its parent.
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 1 && fields[1] == fmt.Sprint(os.Getpid()) {
			c.processes++
		}
	}
	return c
}

// heapSlack allows for what the runtime keeps, such as the records of ended goroutines.
const heapSlack = 4 << 20

// returnsTo waits until no more is held than before.
func returnsTo(t *testing.T, before census) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		now := takeCensus()
		if now.goroutines <= before.goroutines && now.descriptors <= before.descriptors && now.processes <= before.processes && now.heap <= before.heap+heapSlack {
			t.Logf("before %+v, after %+v", before, now)
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("before %+v, after %+v", before, now)
		}
	}
}
