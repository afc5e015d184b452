package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxServers bounds the entries of one file.
const maxServers = 1000

// source is one parsed file.
type source struct {
	origin  mcpruntime.Source
	dialect Dialect
	format  configdoc.Format
	// restrictionsOnly is the File's.
	restrictionsOnly bool
	root             *configdoc.Value
	// path is absolute, dir holds the file, and workspace is the project that it is about.
	path, dir, workspace string
	// plugin and manifest are nil for a file of the user's. named says that the
	// plugin's manifest was given as a file.
	plugin   *Plugin
	manifest *configdoc.Value
	named    bool
	// contributed marks the stand-in for the file of a server that only a Contributor declares.
	contributed bool
	// answers holds the inputs that were asked for.
	answers map[string]answer
}

func (l *loader) openFile(file File) (*source, error) {
	if _, known := dialects[file.Dialect]; !known && file.Dialect != "" {
		return nil, fmt.Errorf("%s: unknown dialect %q", file.Path, file.Dialect)
	}
	path := absolute(l.opts.Env.Dir, file.Path)
	data, err := l.contentOf(file, path)
	if err != nil {
		return nil, err
	}
	doc, dialect, err := parseDocument(path, data, file.Dialect)
	if err != nil {
		return nil, syntaxError(file.Path, err)
	}
	dir := filepath.Dir(path)
	return &source{
		origin: mcpruntime.Source{File: file.Path}, dialect: dialect, format: doc.Format, restrictionsOnly: file.RestrictionsOnly, root: doc.Root,
		path: path, dir: dir, workspace: workspaceOf(dir, dialect, l.opts.Env),
	}, nil
}

func (l *loader) contentOf(file File, path string) ([]byte, error) {
	l.config.Paths = append(l.config.Paths, path)
	switch {
	case file.Data != nil:
		return file.Data, nil
	case file.Optional: // Nobody chose it, so it must not be a pipe that nobody writes to.
		if err := checkRegular(osFS{}, path); err != nil {
			return nil, err
		}
	}
	return readLimited(osFS{}, path, configdoc.MaxBytes)
}

// isAbsent reports whether an error says that there is no such file.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// isNamed reports whether the file's path ends in the given elements.
func (src *source) isNamed(ending string) bool {
	return strings.HasSuffix(slashed(src.path), "/"+ending)
}

// workspaceOf returns the project that a file in dir is about. A user-level file
// is about whichever project is open.
func workspaceOf(dir string, dialect Dialect, env Environment) string {
	if dialect == Continue && filepath.Base(dir) == commonRoot {
		dir = filepath.Dir(dir)
	}
	switch parent := filepath.Dir(dir); {
	case strings.EqualFold(filepath.Base(dir), dialects[dialect].folder):
		if parent == filepath.Clean(env.Home) || dialect == Gemini && parent == geminiHome(env) {
			return cmp.Or(env.Dir, parent)
		}
		return parent
	case dialect == OpenCode && dir != filepath.Join(xdgConfig(env), "opencode"),
		dialect == ClaudeCode && dir != filepath.Clean(env.Home) && dir != claudeHome(env) && dir != claudeDir(env):
		return dir
	}
	return cmp.Or(env.Dir, dir)
}

// osFS opens the host's own paths, which os.DirFS would refuse.
type osFS struct{}

func (osFS) Open(name string) (fs.File, error)     { return os.Open(name) }
func (osFS) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// readLimited reads at most one byte more than limit.
func readLimited(fsys fs.FS, name string, limit int64) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit+1))
}

// checkRegular refuses a pipe or a device, on which reading could wait for ever.
func checkRegular(fsys fs.FS, name string) error {
	if info, err := fs.Stat(fsys, name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", name)
	}
	return nil
}

// readRegular reads a file that another file names.
func readRegular(fsys fs.FS, name string) ([]byte, error) {
	if err := checkRegular(fsys, name); err != nil {
		return nil, err
	}
	data, err := readLimited(fsys, name, maxExpansion)
	if len(data) > maxExpansion {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxExpansion>>20)
	}
	return data, err
}
