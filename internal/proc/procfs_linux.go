package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// stat is what the memberSet needs from /proc/PID/stat.
type stat struct {
	parent, group int
	started       uint64 // in clock ticks since boot
	dead          bool   // it has exited, and only waits to be reaped
}

func readStat(pid int) (stat, bool) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return stat{}, false
	}
	return parseStat(string(data))
}

func parseStat(line string) (stat, bool) {
	// The process chooses the name in brackets, which may imitate later fields.
	fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
	if len(fields) < 20 {
		return stat{}, false
	}
	parent, err1 := strconv.Atoi(fields[1])
	group, err2 := strconv.Atoi(fields[2])
	started, err3 := strconv.ParseUint(fields[19], 10, 64)
	// A process whose first thread has ended shows as a zombie while others run.
	dead := fields[0] == "X" || fields[0] == "Z" && fields[17] == "1"
	return stat{parent, group, started, dead}, err1 == nil && err2 == nil && err3 == nil
}

// listIDs returns the numeric names in a directory.
func listIDs(dir string) []int {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1)
	return numbers(names)
}

func numbers(words []string) []int {
	ns := make([]int, 0, len(words))
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			ns = append(ns, n)
		}
	}
	return ns
}

// childFinder returns a function that lists a process's children. It asks the
// kernel if that keeps such lists, and otherwise reads every process's parent.
func childFinder() func(pid int) []int {
	if _, err := os.Stat("/proc/thread-self/children"); err == nil {
		return listedChildren
	}
	return scannedChildren()
}

func listedChildren(pid int) []int {
	var children []int
	for _, thread := range listIDs(fmt.Sprintf("/proc/%d/task", pid)) {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, thread))
		children = append(children, numbers(strings.Fields(string(data)))...)
	}
	return children
}

func scannedChildren() func(pid int) []int {
	var byParent map[int][]int
	return func(pid int) []int {
		if byParent == nil {
			byParent = map[int][]int{}
			for _, p := range listIDs("/proc") {
				if s, ok := readStat(p); ok {
					byParent[s.parent] = append(byParent[s.parent], p)
				}
			}
		}
		return byParent[pid]
	}
}
