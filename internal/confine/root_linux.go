//go:build amd64 || arm64

package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	attrWritable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	attrReadOnly = attrWritable | unix.MOUNT_ATTR_RDONLY
	// A device can be written on a read-only mount, but its owner and mode cannot be changed.
	attrDevice = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY

	// What stands in for a hidden file, and for a hidden directory.
	hiddenFile = OwnDir + "/hidden"
	hiddenDir  = OwnDir + "/empty"
)

// A root is a file system under construction. It works on descriptors and
// follows no link, since another sandbox may be changing the same folders.
type root struct {
	fd       int
	empties  []int // to be made read-only once they are filled
	spec     *Spec
	landlock *ruleset
}

// enterRoot builds the program's file system, moves into it, and lets the host's go.
func enterRoot(spec *Spec, landlock *ruleset) error {
	r := &root{spec: spec, landlock: landlock}
	if err := r.begin(); err != nil {
		return fmt.Errorf("%w: mount the root and /proc: %w; %s", ErrUnavailable, err, namespaceAdvice)
	}
	if err := r.addDevices(); err != nil {
		return fmt.Errorf("make the sandbox's /dev: %w", err)
	}
	for _, m := range spec.Mounts {
		if err := r.add(m); err != nil {
			return fmt.Errorf("put %q in the sandbox: %w", m.Path, err)
		}
	}
	if err := r.enter(); err != nil {
		return fmt.Errorf("enter the sandbox's root: %w", err)
	}
	return nil
}

func (r *root) begin() (err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if r.fd, err = newFileSystem("tmpfs", attrWritable, "mode=0755"); err != nil {
		return err
	}
	r.empties = append(r.empties, r.fd)
	// Paths that begin with "/" still lead to the host's files, underneath.
	if err := unix.MoveMount(r.fd, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	// Read-only, because root needs no capability to write most of /proc/sys.
	procfs, err := newFileSystem("proc", attrReadOnly|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return err
	}
	return errors.Join(r.attach(procfs, "/proc"), r.write(hiddenFile, "", 0), r.add(Mount{Kind: Empty, Path: hiddenDir}))
}

func (r *root) addDevices() error {
	for _, path := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
		device, err := cloneTree(path, attrDevice)
		if err != nil {
			return err
		}
		if err := errors.Join(r.attach(device, path), r.landlock.allowWrite(device)); err != nil {
			return err
		}
	}
	terminals, err := newFileSystem("devpts", unix.MOUNT_ATTR_NOSUID, "ptmxmode=0666") // none of the host's
	if err != nil {
		return err
	}
	err = errors.Join(r.attach(terminals, "/dev/pts"), r.landlock.allowWrite(terminals), r.add(Mount{Kind: Scratch, Path: "/dev/shm"}))
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		err = errors.Join(err, r.add(Mount{Kind: Link, Path: "/dev/" + name, Source: target}))
	}
	return err
}

func (r *root) add(m Mount) (err error) {
	var tree int
	switch m.Kind {
	case Link:
		return r.inParent(m.Path, func(dir int, name string) error { return unix.Symlinkat(m.Source, dir, name) })
	case Text:
		return r.write(m.Path, m.Source, 0o400)
	case ReadOnly:
		tree, err = cloneTree(m.Source, attrReadOnly)
	case Writable:
		tree, err = cloneTree(m.Source, attrWritable)
	case Empty:
		tree, err = newFileSystem("tmpfs", attrWritable, "mode=0755")
		r.empties = append(r.empties, tree)
	case Scratch:
		size := "size=25%"
		if r.spec.MaxMemory > 0 {
			size = "size=" + strconv.FormatInt(r.spec.MaxMemory, 10)
		}
		tree, err = newFileSystem("tmpfs", attrWritable, "mode=1777", size)
	default:
		err = errors.New("unknown kind of mount")
	}
	if err == nil && (m.Kind == Writable || m.Kind == Scratch) {
		err = r.landlock.allowWrite(tree)
	}
	if err != nil {
		return err
	}
	return r.attach(tree, m.Path)
}

// attach mounts tree at path, which it makes if need be.
func (r *root) attach(tree int, path string) error {
	return r.inParent(path, func(dir int, name string) error {
		// If either fails for another cause than that it exists, so does the mount.
		if isDir(tree) {
			_ = unix.Mkdirat(dir, name, 0o755)
		} else {
			_ = unix.Mknodat(dir, name, unix.S_IFREG, 0)
		}
		return unix.MoveMount(tree, "", dir, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

func (r *root) write(path, text string, mode uint32) error {
	return r.inParent(path, func(dir int, name string) error {
		fd, err := unix.Openat(dir, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, mode)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), path)
		_, err = file.WriteString(text)
		return errors.Join(err, file.Close())
	})
}

// inParent calls f with the directory of path, which it makes if need be.
func (r *root) inParent(path string, f func(dir int, name string) error) error {
	parent := filepath.Dir(path)
	dir, err := openPath(r.fd, "."+parent)
	if errors.Is(err, unix.ENOENT) {
		if err = r.inParent(parent, func(dir int, name string) error { return unix.Mkdirat(dir, name, 0o755) }); err == nil {
			dir, err = openPath(r.fd, "."+parent)
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return f(dir, filepath.Base(path))
}

func (r *root) enter() error {
	for _, fd := range r.empties {
		if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attrReadOnly}); err != nil {
			return err
		}
	}
	if err := unix.Fchdir(r.fd); err != nil {
		return err
	}
	// This leaves the old root on top of the new one, where it is taken off.
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

// openPath opens what is at path, which may be a link, and refuses a link on the way.
func openPath(dir int, path string) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// cloneTree returns an unattached copy of path and the mounts below it, with more attributes set.
func cloneTree(path string, attributes uint64) (int, error) {
	fd, err := openPath(unix.AT_FDCWD, path)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return 0, err
	}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
}

// newFileSystem returns an unattached mount. An option is NAME=VALUE.
func newFileSystem(kind string, attributes int, options ...string) (int, error) {
	fd, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		if err := unix.FsconfigSetString(fd, name, value); err != nil {
			return 0, err
		}
	}
	if err := unix.FsconfigCreate(fd); err != nil {
		return 0, err
	}
	return unix.Fsmount(fd, unix.FSMOUNT_CLOEXEC, attributes)
}

func isDir(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
