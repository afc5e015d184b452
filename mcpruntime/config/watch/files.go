package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fsnotify/fsnotify"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// snapshot holds the state of the watched files that exist, by path.
type snapshot map[string]fs.FileInfo

func stat(paths []string) snapshot {
	s := snapshot{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			s[path] = info
		}
	}
	return s
}

func (s snapshot) equal(other snapshot) bool {
	return maps.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

// shrunkSince reports whether a file has gone or lost bytes, as one does while it is saved.
func (s snapshot) shrunkSince(before snapshot) bool {
	for path, old := range before {
		if now := s[path]; now == nil || now.Size() < old.Size() {
			return true
		}
	}
	return false
}

// checkEmptied refuses a file that has lost all its bytes, as after a failed save.
// Only a new TOML or YAML file is meant to be empty: its last entry was removed.
func (s snapshot) checkEmptied(before snapshot) error {
	for _, path := range slices.Sorted(maps.Keys(s)) {
		now, old := s[path], before[path]
		if old != nil && old.Size() > 0 && now.Size() == 0 && (os.SameFile(old, now) || strings.HasPrefix(filepath.Ext(path), ".json")) {
			return fmt.Errorf("%s is empty, and is taken to be half written; to declare nothing, leave {} or a comment in it", path)
		}
	}
	return nil
}

// notifier signals that something has happened near the files. It watches their
// directories, because an editor replaces a file, and a file may not exist yet.
// Which event it was does not matter: a snapshot tells what has changed.
type notifier struct {
	watcher *fsnotify.Watcher
	wake    chan struct{}
	reader  sync.WaitGroup
}

func newNotifier() (*notifier, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch the config files: %w", err)
	}
	n := &notifier{watcher: watcher, wake: make(chan struct{}, 1)}
	n.reader.Go(func() {
		for open := true; open; wait.Signal(n.wake) {
			select {
			case _, open = <-watcher.Events:
			case _, open = <-watcher.Errors: // Events were lost, so there may be a change.
			}
		}
	})
	return n, nil
}

func (n *notifier) close() {
	_ = n.watcher.Close()
	n.reader.Wait()
}

// follow watches the directories of paths, and no others.
func (n *notifier) follow(paths []string) error {
	for {
		dirs := directories(paths)
		for _, dir := range without(n.watcher.WatchList(), dirs) {
			_ = n.watcher.Remove(dir) // It may be gone.
		}
		var failures []error
		for _, dir := range dirs {
			if err := n.watcher.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				failures = append(failures, fmt.Errorf("changes in %s will be missed: %w", dir, err))
			}
		}
		// A directory that was made before its parent was watched gave no event.
		if slices.Equal(dirs, directories(paths)) {
			return errors.Join(failures...)
		}
	}
}

// directories returns the nearest existing directory above each path, and above
// each path that its symbolic links lead through.
func directories(paths []string) (dirs []string) {
	const maxLinks = 8
	for _, path := range paths {
		for range maxLinks {
			dir := nearestDirectory(path)
			dirs = append(dirs, dir)
			target, err := os.Readlink(path)
			if err != nil {
				break
			}
			if path = target; !filepath.IsAbs(target) {
				path = filepath.Join(dir, target)
			}
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func nearestDirectory(path string) string {
	dir := filepath.Dir(path)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			break
		}
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}
