package testserver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Notes are named lists of facts, kept in a directory so that they cross
// processes and outlive restarts. A Server keeps these:
//
//	pids           each child process's id
//	methods        each request's method
//	notifications  each notification's method
//	handshakes     each initialize's params
//	acts           each tool that ran, but echo and info
//	cancelled      the method of each request that [Hang] held until it was cancelled
//	streams        the session of each GET stream, once Notify reaches it
//	http           each HTTP request's method
type Notes struct{ dir string }

// newNotes does not use t.TempDir, which fails the test if a handler that is
// still ending makes a note while the directory is removed.
func newNotes(t testing.TB) Notes {
	t.Helper()
	dir, err := os.MkdirTemp("", "testserver")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return Notes{dir}
}

// Note adds a line to a list. It does nothing once the test has ended.
func (n Notes) Note(list, line string) {
	file, err := os.OpenFile(filepath.Join(n.dir, list), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		defer file.Close()
		_, _ = file.WriteString(strings.ReplaceAll(line, "\n", " ") + "\n")
	}
}

// Noted returns a list.
func (n Notes) Noted(list string) []string {
	data, _ := os.ReadFile(filepath.Join(n.dir, list)) // a list that nothing was added to is empty
	lines := strings.Split(string(data), "\n")
	return lines[:len(lines)-1]
}

// Await waits until a list has at least count lines, and returns it.
func (n Notes) Await(t testing.TB, list string, count int) []string {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(2 * time.Millisecond) {
		lines := n.Noted(list)
		if len(lines) >= count {
			return lines
		}
		if time.Now().After(deadline) {
			t.Fatalf("the server's list %q is %q, want %d lines", list, lines, count)
		}
	}
}
