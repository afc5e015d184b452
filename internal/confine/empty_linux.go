//go:build amd64 || arm64

package confine

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// MakeEmpty makes an empty file or directory on the host, with the directories above
// it. It follows no link, since a running program may just have put one on the way.
func MakeEmpty(path string, directory bool) error {
	parent := filepath.Dir(path)
	dir, err := openPath(unix.AT_FDCWD, parent)
	if errors.Is(err, unix.ENOENT) {
		_ = MakeEmpty(parent, true) // Another start may make it first.
		dir, err = openPath(unix.AT_FDCWD, parent)
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if directory {
		return unix.Mkdirat(dir, filepath.Base(path), 0o777)
	}
	return unix.Mknodat(dir, filepath.Base(path), unix.S_IFREG|0o666, 0)
}
