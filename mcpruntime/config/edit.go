package config

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// edit replaces a file with what change makes of it, under a lock. With create,
// a missing file counts as an empty one.
func edit(ctx context.Context, path string, create bool, change func(*configdoc.Document, Dialect) ([]byte, error)) error {
	named, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	target, err := followLinks(named)
	if err != nil {
		return err
	}
	if create {
		err = os.MkdirAll(filepath.Dir(target), 0o700)
	} else {
		_, err = os.Stat(target)
	}
	if err != nil {
		return err
	}
	lock, err := lockFor(ctx, target)
	if err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	defer lock.Close()

	data, mode, err := readForEdit(target)
	if err != nil {
		return err
	}
	doc, dialect, err := parseDocument(named, data, "")
	if err != nil {
		return syntaxError(path, err)
	}
	if data, err = change(doc, dialect); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.Write(target, data, mode)
}

func readForEdit(path string) ([]byte, fs.FileMode, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, 0o600, nil
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	data, err := readLimited(osFS{}, path, configdoc.MaxBytes)
	return data, info.Mode().Perm(), err
}

// followLinks is like filepath.EvalSymlinks, but the last target need not exist.
func followLinks(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		dir, base := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		path = filepath.Join(dir, base)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode()&fs.ModeSymlink == 0 {
			return path, nil
		}
		link, err := os.Readlink(path)
		if err != nil {
			return "", err
		}
		path = under(dir, link)
	}
	return "", fmt.Errorf("%s: too many symbolic links", path)
}

// lockFor locks something that outlives the file, which each edit replaces. That
// is its directory where one can be locked, so as to leave nothing behind in a
// project, and otherwise a file beside it.
func lockFor(ctx context.Context, path string) (*flock.Flock, error) {
	const retry = 5 * time.Millisecond
	dir, base := filepath.Split(path)
	if runtime.GOOS != "windows" {
		lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
		if _, err := lock.TryLockContext(ctx, retry); err == nil || ctx.Err() != nil {
			return lock, err
		}
	}
	lock := flock.New(filepath.Join(dir, "."+base+".lock"))
	_, err := lock.TryLockContext(ctx, retry)
	return lock, err
}
