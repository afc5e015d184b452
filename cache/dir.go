package cache

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
)

const entrySuffix = ".mcpcache"

// Dir is a [Store] with one owner-only file for each entry. Any number of
// processes may share the directory. When it is full, the entries written longest
// ago go first; files that are not entries are neither counted nor removed.
//
// The checksum in each file detects damage, not forgery, so choose a directory
// that other users cannot write to. Create a Dir with [NewDir].
type Dir struct {
	path string
	err  error // why path is of no use
	opts Options
}

// NewDir returns a store in the directory at path. The first Put creates the
// directory, for its owner only, if it is missing.
func NewDir(path string, opts *Options) *Dir {
	d := &Dir{opts: opts.withDefaults()}
	if path == "" {
		d.err = errors.New("cache: the directory's path is empty")
	} else if d.path, d.err = filepath.Abs(path); d.err != nil {
		d.err = fmt.Errorf("cache: %w", d.err)
	}
	return d
}

func (d *Dir) file(key keyDigest) string {
	return filepath.Join(d.path, hex.EncodeToString(key[:])+entrySuffix)
}

// Get implements [Store]. It never changes the directory: a damaged entry, or
// one in a newer format, is a miss and stays until it is replaced or evicted.
func (d *Dir) Get(ctx context.Context, key string) ([]byte, error) {
	if err := cmp.Or(d.err, ctx.Err()); err != nil {
		return nil, err
	}
	digest := digestKey(key)
	data, err := d.read(d.file(digest))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrMiss
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMiss, err)
	}
	written, value, ok := decodeEntry(digest, data)
	if !ok || d.opts.outdated(written) {
		return nil, ErrMiss
	}
	return value, nil
}

func (d *Dir) read(path string) ([]byte, error) {
	// Opening a named pipe would block, and a link could lead anywhere.
	if info, err := os.Lstat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// The size must be that of the open file: path may have been replaced.
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > d.opts.MaxBytes {
		return nil, fmt.Errorf("%s is larger than MaxBytes", path)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, err
}

// Put implements [Store].
func (d *Dir) Put(ctx context.Context, key string, value []byte) error {
	if err := cmp.Or(d.err, d.opts.admit(ctx, value)); err != nil {
		return err
	}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return fmt.Errorf("cache: %w", err)
	}
	digest, now := digestKey(key), time.Now()
	path := d.file(digest)
	if err := atomicfile.Replace(path, encodeEntry(digest, now, value), 0o600); err != nil {
		return fmt.Errorf("cache: %w", err)
	}
	// Eviction goes by file times, and the file system's own are too coarse
	// to order entries written in quick succession.
	_ = os.Chtimes(path, now, now)
	d.evict(filepath.Base(path))
	return nil
}

// Delete implements [Store].
func (d *Dir) Delete(ctx context.Context, key string) error {
	if err := cmp.Or(d.err, ctx.Err()); err != nil {
		return err
	}
	if err := os.Remove(d.file(digestKey(key))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cache: %w", err)
	}
	return nil
}
