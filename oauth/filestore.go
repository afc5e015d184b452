package oauth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
	"github.com/mcpmoor/mcpmoor/internal/dirlock"
	"github.com/mcpmoor/mcpmoor/oauth/internal/localstore"
)

// A file is one line, with the format's version and the expiry in Unix
// milliseconds or 0, and then the value.
const (
	fileHeader  = "mcpmoor-oauth %d %d\n"
	fileVersion = 1
	fileSuffix  = ".oauth"
)

// NewFileStore returns a Store that keeps each value in a file in dir, which is
// created when first written to. Files are not encrypted. They are readable by
// their owner only (on Windows, by whom dir allows), and replaced atomically.
func NewFileStore(dir string) Store { return fileStore(dir) }

type fileStore string

// Dir is for [Client.StoreDir].
func (dir fileStore) Dir() string { return string(dir) }

func (dir fileStore) path(key string) (string, error) {
	if dir == "" {
		return "", errors.New("the file store has no directory")
	}
	if key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return "", fmt.Errorf("the store key %q is not lower-case letters, digits and hyphens", key)
	}
	return filepath.Join(string(dir), key+fileSuffix), nil
}

// Presence implements [localstore.Store].
func (dir fileStore) Presence() localstore.Presence { return localstore.Presence(dir) }

// Stamp implements [localstore.Store].
func (dir fileStore) Stamp(key string) localstore.Stamp {
	return localstore.StampOf(filepath.Join(string(dir), key+fileSuffix))
}

func (dir fileStore) Load(_ context.Context, key string) ([]byte, error) {
	path, err := dir.path(key)
	if err != nil {
		return nil, err
	}
	value, _, err := readStoreFile(path)
	return value, err
}

func readStoreFile(path string) (value []byte, expired bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	if value, expired, err = parseStoreFile(data); err != nil {
		return nil, false, fmt.Errorf("%s: %w", path, err)
	}
	return value, expired, nil
}

func parseStoreFile(data []byte) (value []byte, expired bool, err error) {
	line, value, _ := bytes.Cut(data, []byte("\n"))
	var version, expires int64
	n, _ := fmt.Sscanf(string(line)+"\n", fileHeader, &version, &expires)
	switch {
	case version > fileVersion:
		return nil, false, fmt.Errorf("the file has format version %d, and this program reads up to %d; upgrade it", version, fileVersion)
	case n != 2 || len(value) == 0:
		return data, false, nil // Damaged. As a value, it can be reported and replaced.
	case expires != 0 && time.Now().UnixMilli() >= expires:
		return nil, true, nil
	}
	return value, false, nil
}

func (dir fileStore) Swap(ctx context.Context, c *Change) (bool, error) {
	path, err := dir.path(c.Key)
	if err != nil {
		return false, err
	}
	unlock, err := dirlock.Lock(ctx, string(dir))
	if err != nil {
		return false, err
	}
	defer unlock()
	current, _, err := readStoreFile(path)
	if err != nil || !bytes.Equal(current, c.Old) {
		return false, err
	}
	dir.sweep()
	if c.New == nil {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		return true, nil
	}
	var expires int64
	if c.TTL > 0 {
		expires = time.Now().Add(c.TTL).UnixMilli()
	}
	err = atomicfile.Replace(path, append(fmt.Appendf(nil, fileHeader, fileVersion, expires), c.New...), 0o600)
	return err == nil, err
}

// The age of sweptFile is the time since a large directory was last swept whole.
const (
	sweptFile  = ".swept"
	sweepEvery = time.Hour
)

// sweep removes expired values, and the copies of tokens that a killed process
// left half-written. The caller holds the lock, so no such copy has a writer.
// What fails is tried again next time.
func (dir fileStore) sweep() {
	names := dir.namesToSweep()
	dir.Presence().Sweep(names)
	for _, name := range names {
		path := filepath.Join(string(dir), name)
		dead := strings.HasSuffix(atomicfile.Target(name), fileSuffix)
		if strings.HasSuffix(name, fileSuffix) && !strings.HasPrefix(name, loginKeyPrefix) { // Logins never expire.
			_, dead, _ = readStoreFile(path)
		}
		if dead {
			_ = os.Remove(path)
		}
	}
}

// namesToSweep lists a small directory at each write, and a large one only now
// and then, so that the cost of a write does not grow with the number of logins.
func (dir fileStore) namesToSweep() []string {
	marker := filepath.Join(string(dir), sweptFile)
	if names, all := localstore.ListSome(string(dir)); all {
		return names
	}
	if info, err := os.Stat(marker); err == nil && time.Since(info.ModTime()).Abs() < sweepEvery {
		return nil
	}
	_ = os.WriteFile(marker, []byte("\n"), 0o600) // Without it the next write sweeps again.
	return localstore.ListAll(string(dir))
}
