package cache

import (
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
)

// evict brings the directory within its bounds, sparing the entry named keep.
// It takes no lock and ignores failures: a race with another process costs at
// worst a miss, and the next Put tries again.
func (d *Dir) evict(keep string) {
	files, _ := os.ReadDir(d.path)
	var entries []fs.FileInfo
	var bytes int64
	for _, file := range files {
		name := file.Name()
		temporary := isEntry(atomicfile.Target(name))
		if !temporary && !isEntry(name) {
			continue
		}
		switch info, err := file.Info(); {
		case err != nil || !info.Mode().IsRegular():
		case temporary:
			if atomicfile.Abandoned(info) {
				d.remove(name)
			}
		case name != keep && d.opts.outdated(info.ModTime()):
			d.remove(name)
		default:
			entries = append(entries, info)
			bytes += info.Size()
		}
	}
	slices.SortStableFunc(entries, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	count := len(entries)
	for _, info := range entries {
		if !d.opts.exceeded(count, bytes) {
			return
		}
		if info.Name() != keep {
			d.remove(info.Name())
			count--
			bytes -= info.Size()
		}
	}
}

func (d *Dir) remove(name string) { _ = os.Remove(filepath.Join(d.path, name)) }

func isEntry(name string) bool {
	digest, ok := strings.CutSuffix(name, entrySuffix)
	return ok && len(digest) == 2*sha256.Size && strings.TrimLeft(digest, "0123456789abcdef") == ""
}
