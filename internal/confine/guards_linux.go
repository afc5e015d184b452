//go:build amd64 || arm64

package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A guard is a mount over its path. When the host replaces the file, as editors
// and git do, the kernel takes that mount off. So the directories are watched,
// and the mount is put back.
type guards struct {
	list    []Guard
	applied map[string]bool
	inotify int // or -1, while nothing needs watching
}

// keepGuards applies the guards, and goes on doing so.
func keepGuards(list []Guard) error {
	g := &guards{list: list, applied: map[string]bool{}, inotify: -1}
	if err := g.enforce(); err != nil || g.inotify < 0 {
		return err
	}
	go func() {
		events, buffer := os.NewFile(uintptr(g.inotify), "inotify"), make([]byte, 64<<10)
		for {
			_, err := events.Read(buffer)
			if err == nil {
				err = g.enforce()
			}
			if err != nil {
				abort(err)
			}
		}
	}()
	return nil
}

func (g *guards) enforce() error {
	for _, guard := range g.list {
		err := g.watch(filepath.Dir(guard.Path))
		if err == nil {
			err = g.apply(guard)
		}
		// A path that is gone, or now leads through a link, has nothing to guard.
		if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) && !errors.Is(err, unix.ELOOP) {
			return fmt.Errorf("guard %q in the sandbox: %w", guard.Path, err)
		}
	}
	return nil
}

func (g *guards) watch(dir string) (err error) {
	if g.inotify < 0 {
		if g.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return fmt.Errorf("%w; raise the sysctl fs.inotify.max_user_instances", err)
		}
	}
	_, err = unix.InotifyAddWatch(g.inotify, dir, unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_ONLYDIR)
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("%w; raise the sysctl fs.inotify.max_user_watches", err)
	}
	return err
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
