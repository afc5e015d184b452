// Package atomicfile replaces a file so that a reader, or a restart after a
// crash, finds either the old content or the new, never a mixture.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// Write is [Replace], and also removes what earlier writers of path abandoned.
// For that it lists the directory.
func Write(path string, data []byte, perm fs.FileMode) error {
	Sweep(filepath.Dir(path), func(target string) bool { return target == filepath.Base(path) })
	return Replace(path, data, perm)
}

// Replace replaces the file at path with data, and gives it exactly the
// permissions perm, whatever the umask. The directory must exist. A symbolic
// link at path is replaced, not followed. On an error the old file is intact.
//
// The data goes first to an owner-only temporary file beside path. A killed
// process leaves that behind, so the caller must see to a sweep.
func Replace(path string, data []byte, perm fs.FileMode) error {
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+temporaryMark+"*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if err = errors.Join(fill(f, data, perm), f.Close()); err == nil {
		err = rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return fmt.Errorf("write %s: %w", path, err)
	}
	syncDir(dir)
	return nil
}

func fill(f *os.File, data []byte, perm fs.FileMode) error {
	if _, err := f.Write(data); err != nil {
		return err
	}
	if err := f.Chmod(perm); err != nil {
		return err
	}
	return f.Sync()
}

// rename retries for half a second on Windows, where a file cannot be replaced
// while a reader or a virus scanner has it open.
func rename(from, to string) error {
	for delays := (wait.Backoff{First: time.Millisecond, Max: 512 * time.Millisecond}); ; {
		err, delay := os.Rename(from, to), delays.Next()
		if err == nil || runtime.GOOS != "windows" || errors.Is(err, fs.ErrNotExist) || delay == delays.Max {
			return err
		}
		time.Sleep(delay)
	}
}

// syncDir makes the rename durable where the system can. The new file is
// already in place, so a failure here is not the write's failure.
func syncDir(dir string) {
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync()
		_ = d.Close()
	}
}
