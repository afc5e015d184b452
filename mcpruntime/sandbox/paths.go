package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A resolved path is where a path really leads, and how it gets there.
type resolved struct {
	// path holds no link. Below a folder that cannot be searched, it is that folder.
	path   string
	exists bool
	// steps are the folders and links on the way, and what is at the end.
	steps []step
}

type step struct {
	path string
	link string // its target, if it is a symbolic link
}

// resolve follows an absolute path as the kernel does, as far as it exists.
func resolve(path string) resolved {
	const maxSteps = 1024 // ends a loop of links
	r := resolved{path: "/"}
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		next := filepath.Join(r.path, rest[0])
		if rest = rest[1:]; next == r.path {
			continue
		}
		info, err := os.Lstat(next)
		switch {
		case errors.Is(err, fs.ErrPermission):
			return r
		case err != nil || len(r.steps) > maxSteps:
			r.path = filepath.Join(next, filepath.Join(rest...))
			return r
		case info.Mode()&fs.ModeSymlink == 0:
			r.path, r.steps = next, append(r.steps, step{path: next})
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			r.path = next
			return r
		}
		r.steps, rest = append(r.steps, step{next, target}), append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			r.path = "/"
		}
	}
	r.exists = true
	return r
}

func resolveAll(dir string, paths ...string) (list []resolved) {
	for _, path := range paths {
		list = append(list, resolve(absolute(dir, path)))
	}
	return list
}

// absolute does not clean the path: ".." after a link is resolve's to follow.
func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func withinAny(path string, dirs []resolved) bool {
	return slices.ContainsFunc(dirs, func(dir resolved) bool { return within(path, dir.path) })
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// head returns the start of a file, or nothing. A server may have put a pipe
// or a huge file in its place.
func head(path string, limit int64) string {
	if !isFile(path) {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, limit))
	return string(data)
}

// settings returns the NAME = VALUE lines of an INI file, without its sections.
func settings(path string) (pairs [][2]string) {
	for line := range strings.Lines(strings.TrimPrefix(head(path, 1<<20), "\ufeff")) {
		name, value, ok := strings.Cut(line, "=")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !ok || strings.IndexAny(name, "#;") == 0 {
			continue
		}
		if i := strings.IndexAny(value, "#;"); i >= 0 && strings.IndexAny(value, `"'`) != 0 {
			value = strings.TrimSpace(value[:i])
		}
		pairs = append(pairs, [2]string{name, strings.Trim(value, `"'`)})
	}
	return pairs
}
