package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// entries returns a file's entries, in rising precedence.
func (l *loader) entries(src *source) (found []*declaration) {
	path := serversPath(src.root, src.dialect)
	if src.isClaudeSettings() { // Its statusLine has a "command" too.
		path = []string{commonRoot}
	}
	l.checkRootKeys(src, path)
	l.checkUnread(src)
	for _, m := range l.members(src, path) {
		if l.isServer(src, m, len(path) == 0) {
			found = append(found, &declaration{src: src, Member: m})
		}
	}
	if src.dialect == ClaudeCode {
		for _, m := range src.project(l.opts.Env.Dir).Get(commonRoot).All() {
			if l.isServer(src, m, false) {
				found = append(found, &declaration{src: src, Member: m, local: true})
			}
		}
	}
	if len(found) > maxServers {
		l.reportf(ProblemInvalid, src, found[maxServers].Line, "", "the file has more than %d servers; the rest are not read", maxServers)
		found = found[:maxServers]
	}
	return found
}

// members returns what is at path by name. Continue, and goose's recipes, keep a
// list in which each item has its name.
func (l *loader) members(src *source, path []string) []configdoc.Member {
	holder := src.root.Get(path...)
	if holder == nil || holder.Is(configdoc.Object) {
		return holder.All()
	}
	if !holder.Is(configdoc.List) || src.dialect != Continue && src.dialect != Goose {
		l.reportf(ProblemInvalid, src, src.root.Member(path[0]).Line, "", "%q must be an object of servers by name, not %s", path[0], holder.Kind)
		return nil
	}
	members := make([]configdoc.Member, len(holder.Items))
	for i, item := range holder.Items {
		members[i] = configdoc.Member{Key: cmp.Or(item.Get("name"), item.Get("uses")).Str(), Value: item, Line: item.Line}
	}
	return members
}

// isServer tells a server from the other things that a file keeps among them.
func (l *loader) isServer(src *source, m configdoc.Member, topLevel bool) bool {
	switch {
	case isNote(m.Key) && !isEntry(m.Value), topLevel && m.Key == "inputs" && m.Value.Is(configdoc.List):
		return false
	case topLevel && src.holdsRules(m):
		return false
	case topLevel && describesPackage(src.root) && !isSurelyEntry(m.Value):
		return false
	case src.dialect == Goose && isGooseBuiltin(m.Value):
		if on := m.Value.Get("enabled"); on == nil || !isOff(on) {
			l.reportf(ProblemIgnored, src, m.Line, "", "%q runs inside goose, and is not read as a server", m.Key)
		}
		return false
	}
	return true
}

func (src *source) isClaudeSettings() bool {
	return slices.ContainsFunc(claudeSettings, func(name string) bool { return src.isNamed(".claude/" + name) })
}

// checkRootKeys reports the servers that a file holds where they are not read.
func (l *loader) checkRootKeys(src *source, path []string) {
	if len(path) == 0 {
		for _, m := range src.root.All() {
			if describesPackage(src.root) && isEntry(m.Value) && !isSurelyEntry(m.Value) {
				l.reportf(ProblemIgnored, src, m.Line, "", `%q is taken to describe a package; if it is a server, give it a "type"`, m.Key)
			}
		}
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

// project returns what Claude Code's user-level file holds for a directory, else
// for the root of its repository. The file has paths with their links resolved.
func (src *source) project(dir string) *configdoc.Value {
	projects := src.root.Get("projects")
	if dir == "" || projects == nil {
		return nil
	}
	resolved, _ := filepath.EvalSymlinks(dir)
	dirs := []string{filepath.Clean(dir), resolved, projectDirs(dir)[0]}
	if resolved != "" {
		dirs = append(dirs, projectDirs(resolved)[0])
	}
	for _, dir := range dirs {
		if project := cmp.Or(projects.Get(dir), projects.Get(filepath.ToSlash(dir))); project != nil {
			return project
		}
	}
	return nil
}

// isNote reports whether a key is one that people use for comments in JSON.
func isNote(key string) bool {
	return strings.HasPrefix(key, "//") || strings.HasPrefix(key, "#") || key == "$schema" ||
		strings.HasPrefix(strings.TrimLeft(key, "_$"), "comment")
}
