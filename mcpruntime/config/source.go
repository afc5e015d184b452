package config

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxServers bounds the entries of one file.
const maxServers = 1000

// source is one parsed file.
type source struct {
	origin  mcpruntime.Source
	dialect Dialect
	root    *configdoc.Value
	// dir holds the file, and workspace is the project that it is about.
	dir, workspace string
	// plugin is nil for a file of the user's.
	plugin *Plugin
	// answers holds the inputs that were asked for.
	answers map[string]answer
}

func (l *loader) openFile(file File) (*source, error) {
	if _, known := dialects[file.Dialect]; !known && file.Dialect != "" {
		return nil, fmt.Errorf("%s: unknown dialect %q", file.Path, file.Dialect)
	}
	path, err := filepath.Abs(under(l.opts.Env.Dir, file.Path))
	if err != nil {
		return nil, err
	}
	data := file.Data
	if data == nil {
		if data, err = readLimited(osFS{}, path, configdoc.MaxBytes); err != nil {
			return nil, err
		}
	}
	doc, dialect, err := parseDocument(path, data, file.Dialect)
	if err != nil {
		return nil, syntaxError(file.Path, err)
	}
	dir := filepath.Dir(path)
	return &source{
		origin: mcpruntime.Source{File: file.Path}, dialect: dialect, root: doc.Root,
		dir: dir, workspace: workspaceOf(dir, dialect, l.opts.Env),
	}, nil
}

// workspaceOf returns the project that a file in dir is about. A user-level file
// is about whichever project is open.
func workspaceOf(dir string, dialect Dialect, env Environment) string {
	switch parent := filepath.Dir(dir); {
	case strings.EqualFold(filepath.Base(dir), dialects[dialect].folder):
		if parent == filepath.Clean(env.Home) {
			return cmp.Or(env.Dir, parent)
		}
		return parent
	case dialect == OpenCode && dir != filepath.Join(xdgConfig(env), "opencode"),
		dialect == ClaudeCode && dir != filepath.Clean(env.Home):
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

// readRegular reads a file that another file names. It refuses a pipe or a
// device, on which it could wait for ever.
func readRegular(fsys fs.FS, name string) ([]byte, error) {
	if info, err := fs.Stat(fsys, name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	data, err := readLimited(fsys, name, maxExpansion)
	if len(data) > maxExpansion {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxExpansion>>20)
	}
	return data, err
}

// entries returns a file's entries, in rising precedence.
func (l *loader) entries(src *source) []configdoc.Member {
	path := serversPath(src.root, src.dialect)
	l.checkRootKeys(src, path)
	l.checkUnread(src)
	holder := src.root.Get(path...)
	if holder != nil && !holder.Is(configdoc.Object) {
		l.reportf(ProblemInvalid, src, src.root.Member(path[0]).Line, "", "%q must be an object of servers by name, not %s", path[0], holder.Kind)
	}
	entries := slices.Clone(holder.All())
	if src.dialect == ClaudeCode {
		entries = append(entries, l.project(src).Get(commonRoot).All()...)
	}
	entries = slices.DeleteFunc(entries, func(m configdoc.Member) bool {
		return isNote(m.Key) && !isEntry(m.Value) || len(path) == 0 && m.Key == "inputs" && m.Value.Is(configdoc.List)
	})
	if len(entries) > maxServers {
		l.reportf(ProblemInvalid, src, entries[maxServers].Line, "", "the file has more than %d servers; the rest are not read", maxServers)
		entries = entries[:maxServers]
	}
	return entries
}

// checkRootKeys reports the servers that a file holds where they are not read.
func (l *loader) checkRootKeys(src *source, path []string) {
	if len(path) == 0 {
		return
	}
	if isEntry(src.root) {
		l.reportf(ProblemIgnored, src, 1, "", "the file holds a server without a name; put it under %q and a name", path[0])
	}
	used := src.root.Member(path[0])
	for _, m := range src.root.All() {
		switch {
		case m.Value == used.Value || !holdsEntry(m.Value):
		case m.Key == path[0]:
			l.reportf(ProblemIgnored, src, m.Line, "", "%q appears again further down, so these servers are not read", m.Key)
		case strings.Contains(fold(m.Key), "mcp") || likely(m.Key, []string{path[0], "servers"}) != "":
			l.reportf(ProblemIgnored, src, m.Line, "", "the servers under %q are not read; did you mean %q?", m.Key, path[0])
		}
	}
}

// project returns what Claude Code's user-level file holds for the working directory.
func (l *loader) project(src *source) *configdoc.Value {
	if l.opts.Env.Dir == "" {
		return nil
	}
	dir := filepath.Clean(l.opts.Env.Dir)
	return cmp.Or(src.root.Get("projects", dir), src.root.Get("projects", filepath.ToSlash(dir)))
}

// isNote reports whether a key is one that people use for comments in JSON.
func isNote(key string) bool {
	return strings.HasPrefix(key, "//") || strings.HasPrefix(key, "#") || key == "$schema" ||
		strings.HasPrefix(strings.TrimLeft(key, "_$"), "comment")
}
