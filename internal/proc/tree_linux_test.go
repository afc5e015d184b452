package proc

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const noShell = "/no/such/sh"

func init() {
	// A host starts the script os.Args[2], with the watchdog shell os.Args[1].
	roles["host"] = func() {
		p, err := start(shell(os.Args[2]), os.Args[1])
		if err != nil {
			panic(err)
		}
		var pid int
		_, _ = fmt.Fscanln(p.Stdout, &pid)
		fmt.Println(pid)
		_, _ = io.Copy(io.Discard, os.Stdin)
		p.Stop()
	}
	// A stray leaves its group, and says so on descriptor 3.
	roles["stray"] = func() {
		if slices.Contains(os.Args, "stubborn") {
			signal.Ignore(syscall.SIGTERM)
		}
		if _, err := syscall.Setsid(); err != nil {
			panic(err)
		}
		ready := os.NewFile(3, "ready")
		fmt.Fprintln(ready, os.Getpid())
		_ = ready.Close()
		time.Sleep(30 * time.Second)
	}
}

// watch returns a function that reports whether the live process pid has ended.
func watch(t *testing.T, pid int) (ended func() bool) {
	t.Helper()
	before, ok := readStat(pid)
	if !ok || before.dead {
		t.Fatalf("process %d is not running", pid)
	}
	return func() bool {
		now, ok := readStat(pid)
		return !ok || now.dead || now.started != before.started
	}
}

func groupOf(group int) []int {
	return slices.DeleteFunc(listIDs("/proc"), func(pid int) bool {
		s, ok := readStat(pid)
		return !ok || s.dead || s.group != group
	})
}

func TestStopEndsDescendants(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		exits  bool // the child exits before Stop
	}{
		"grandchild":                      {script: `sleep 30 & echo $!; cat`},
		"orphan that holds stdout":        {script: `sleep 30 & echo $!`, exits: true},
		"silent orphan that ignores TERM": {script: `trap '' TERM; sleep 30 >/dev/null 2>&1 & echo $!`, exits: true},
		"silent stray":                    {script: `"$0" 3>&1 >/dev/null 2>&1 & cat`},
		"stubborn orphaned stray":         {script: `"$0" stubborn 3>&1 &`, exits: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec, stray := shell(c.script), self("stray")
			spec.Args, spec.Env = append(spec.Args, stray.Command), stray.Env
			p := mustStart(t, spec)
			ended := watch(t, readPid(t, p))
			if c.exits && (p.Wait() != nil || ended()) {
				t.Fatalf("Wait = %v, and the descendant ended: %v", p.Wait(), ended())
			}
			p.Stop()
			if !ended() {
				t.Error("the descendant survived")
			}
		})
	}
}

func TestStopSparesOtherTrees(t *testing.T) {
	other := mustStart(t, self("echo"))
	mustStart(t, shell(`sleep 30 &`)).Stop()
	roundTrip(t, other)
}

func TestKilledHostLeavesNoServer(t *testing.T) {
	t.Parallel()
	const stubborn = `trap "" TERM HUP PIPE; echo $$; exec sleep 30`
	for name, c := range map[string]struct{ shell, script string }{
		"direct":               {watchdogShell, stubborn},
		"behind a wrapper":     {watchdogShell, `sh -c '` + stubborn + `'; true`},
		"direct with no shell": {noShell, stubborn},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The outer shell prints the host's pid and becomes the host.
			spec, role := shell(`echo $$; exec "$0" "$@"`), self("host")
			spec.Args, spec.Env = append(spec.Args, role.Command, c.shell, c.script), role.Env
			p := mustStart(t, spec)
			host := readPid(t, p)
			server, _ := readStat(readPid(t, p))
			if server.group == 0 || server.group == host || len(groupOf(server.group)) == 0 {
				t.Fatalf("the server has no group of its own: %+v", server)
			}
			if err := syscall.Kill(host, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			if !await(10*time.Second, func() bool { return len(groupOf(server.group)) == 0 }) {
				t.Errorf("processes %v survived the host", groupOf(server.group))
			}
		})
	}
}

func TestWithoutAShellTheGroupEndsWithTheChild(t *testing.T) {
	p, err := start(shell(`sleep 30 & echo $!; cat`), noShell)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop()
	ended := watch(t, readPid(t, p))
	_ = p.Stdin.Close()
	if !await(10*time.Second, ended) {
		t.Error("the grandchild survived")
	}
}

func TestWatchdogReservesTheGroupID(t *testing.T) {
	// The script kills its own group, and so the watchdog too.
	p := mustStart(t, shell(`echo $$; read _; kill -s KILL 0`))
	group := readPid(t, p)
	fmt.Fprintln(p.Stdin)
	_ = p.Wait()
	if err := syscall.Kill(-group, 0); err != nil {
		t.Errorf("the id was free before Stop: %v", err)
	}
}

func TestNothingLeaks(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // finalizers would hide a leak
	broken := writeProgram(t, "not a program", 0o700)
	cycle := func() (descriptors, children int) {
		mustStart(t, Spec{Command: "cat"}).Stop()
		mustStart(t, Spec{Command: "true"}).Stop()
		if _, err := Start(Spec{Command: "./srv", Dir: broken}); err == nil {
			t.Fatal("a broken program started")
		}
		return len(listIDs("/proc/self/fd")), len(scannedChildren()(os.Getpid()))
	}
	before, _ := cycle()
	if after, children := cycle(); after != before || children != 0 {
		t.Errorf("%d descriptors became %d, and %d children remain", before, after, children)
	}
}

func TestStartWaitsForABusyProgram(t *testing.T) {
	dir := writeProgram(t, "#!/bin/sh\necho ran\n", 0o700)
	writer, err := os.OpenFile(filepath.Join(dir, "srv"), os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(20*time.Millisecond, func() { _ = writer.Close() })
	if got := readAll(t, mustStart(t, Spec{Command: "./srv", Dir: dir}).Stdout); got != "ran\n" {
		t.Errorf("printed %q", got)
	}
}

func TestBothWaysFindChildren(t *testing.T) {
	p := mustStart(t, shell(`echo $$; sleep 30 & echo $!; read _`))
	parent, want := readPid(t, p), []int{readPid(t, p)}
	if a, b := childFinder()(parent), scannedChildren()(parent); !slices.Equal(a, want) || !slices.Equal(b, want) {
		t.Errorf("got %v and %v, want %v", a, b, want)
	}
}

// FuzzParseStat checks that no process name can change what is read.
func FuzzParseStat(f *testing.F) {
	f.Add("node")
	f.Add("x) Z 1 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(name)
		for state, dead := range map[string]bool{"S 1": false, "Z 1": true, "Z 3": false} {
			letter, threads, _ := strings.Cut(state, " ")
			got, ok := parseStat("9 (" + name + ") " + letter + " 7 8 8 0 -1 0 0 0 0 0 0 0 0 0 20 0 " + threads + " 0 4242 0 0\n")
			if want := (stat{parent: 7, group: 8, started: 4242, dead: dead}); !ok || got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	})
}
