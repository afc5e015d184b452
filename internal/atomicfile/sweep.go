package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A temporary file is named "." + its target's name + temporaryMark + digits.
const temporaryMark = ".tmp"

// abandonedAfter is the age at which a temporary file's writer is taken for dead.
// One that was only stopped gets an error, and the old file stays.
const abandonedAfter = time.Hour

// Target returns the name of the file that a temporary file was to replace, or ""
// if name is not that of a temporary file.
func Target(name string) string {
	rest := strings.TrimRight(name, "0123456789")
	target, marked := strings.CutSuffix(rest, temporaryMark)
	target, hidden := strings.CutPrefix(target, ".")
	if rest == name || !marked || !hidden {
		return ""
	}
	return target
}

// Abandoned reports whether a temporary file is too old to have a writer.
func Abandoned(info fs.FileInfo) bool {
	return info.Mode().IsRegular() && time.Since(info.ModTime()) > abandonedAfter
}

// Sweep removes from dir the abandoned temporary files whose target is ours.
// What fails is left for the next sweep.
func Sweep(dir string, ours func(target string) bool) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if target := Target(file.Name()); target == "" || !ours(target) {
			continue
		}
		if info, err := file.Info(); err == nil && Abandoned(info) {
			_ = os.Remove(filepath.Join(dir, file.Name()))
		}
	}
}
