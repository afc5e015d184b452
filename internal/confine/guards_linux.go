//go:build amd64 || arm64

package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A guard is a mount over its path. When the host replaces the file, as editors
// and git do, the kernel takes that mount off. So the directories are watched,
// and the mount is put back.
type guards struct {
	list    []Guard
	applied map[string]bool
	inotify int
	// unwatched says that a directory cannot be watched, as when the user has
	// run out of inotify instances, so the guards are checked at intervals.
	unwatched bool
}

const guardInterval = 100 * time.Millisecond

// keepGuards applies the guards, and goes on doing so.
func keepGuards(list []Guard) error {
	if len(list) == 0 {
		return nil
	}
	g := &guards{list: list, applied: map[string]bool{}}
	g.inotify, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK) // Without it, every watch fails.
	if err := g.enforce(); err != nil {
		return err
	}
	go func() {
		events, buffer := os.NewFile(uintptr(g.inotify), "inotify"), make([]byte, 16<<10)
		for {
			if g.unwatched {
				time.Sleep(guardInterval)
			} else if _, err := events.Read(buffer); err != nil {
				g.unwatched = true
			}
			if err := g.enforce(); err != nil {
				abort(err)
			}
		}
	}()
	return nil
}

func (g *guards) enforce() error {
	for _, guard := range g.list {
		g.watch(guard.Path)
		if err := g.apply(guard); err != nil && !absent(err) {
			return fmt.Errorf("guard %q in the sandbox: %w", guard.Path, err)
		}
	}
	return nil
}

// watch watches the nearest directory above path that exists.
func (g *guards) watch(path string) {
	dir := filepath.Dir(path)
	_, err := unix.InotifyAddWatch(g.inotify, dir, unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_ONLYDIR)
	if absent(err) {
		g.watch(dir)
		// It may have been made before its parent was watched.
		_, err = unix.InotifyAddWatch(g.inotify, dir, unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_ONLYDIR)
	}
	g.unwatched = g.unwatched || err != nil && !absent(err)
}

// absent reports whether a path is gone, or now leads through a link.
func absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func (g *guards) apply(guard Guard) error {
	target, err := openPath(unix.AT_FDCWD, guard.Path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	var stat unix.Statx_t
	if err := unix.Statx(target, "", unix.AT_EMPTY_PATH, 0, &stat); err != nil {
		return err
	}
	if g.applied[guard.Path] && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return nil
	}
	source, attributes := guard.Path, uint64(attrReadOnly)
	switch {
	case guard.Kind == Pinned:
		attributes = attrWritable
	case guard.Kind == Hidden && isDir(target):
		source = hiddenDir
	case guard.Kind == Hidden:
		source = hiddenFile
	}
	tree, err := cloneTree(source, attributes)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	g.applied[guard.Path] = true
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}
