package localstore

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const markPrefix = ".held-"

// A Presence is a directory in which the holder of a lease shows that its
// process is alive, so that others need not wait out the lease of a dead one.
// It is only ever a shortcut: where it fails, the lease runs out as usual.
// The zero Presence knows of no holder.
type Presence string

// mark returns the lock of a lease's file, or nil if it can have none.
func (dir Presence) mark(lease string, flag int) *flock.Flock {
	if dir == "" || lease == "" || strings.ContainsAny(lease, `/\.:`) {
		return nil
	}
	return flock.New(filepath.Join(string(dir), markPrefix+lease), flock.SetFlag(flag), flock.SetPermissions(0o600))
}

// Hold marks a lease as this process's, until release is called. It must come
// before anyone can learn of the lease.
func (dir Presence) Hold(lease string) (release func()) {
	mark := dir.mark(lease, os.O_CREATE|os.O_RDWR)
	if mark == nil {
		return func() {}
	}
	names, _ := ListSome(string(dir))
	dir.Sweep(names)
	release = func() {
		// Removed first, or it would look abandoned. Windows insists on the other order.
		_ = os.Remove(mark.Path())
		_ = mark.Close()
		_ = os.Remove(mark.Path())
	}
	if held, _ := mark.TryLock(); !held {
		release()
	}
	return release
}

// Abandoned reports whether the process that held a lease has certainly died.
func (dir Presence) Abandoned(lease string) bool {
	mark := dir.mark(lease, os.O_RDONLY)
	if mark == nil {
		return false
	}
	defer mark.Close()
	if free, _ := mark.TryRLock(); !free {
		return false
	}
	_, err := os.Stat(mark.Path())
	return err == nil
}

// Sweep removes, of the named files, the marks of processes that died long ago.
func (dir Presence) Sweep(names []string) {
	for _, name := range names {
		lease, isMark := strings.CutPrefix(name, markPrefix)
		if !isMark {
			continue
		}
		path := filepath.Join(string(dir), name)
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Hour && dir.Abandoned(lease) {
			_ = os.Remove(path)
		}
	}
}
