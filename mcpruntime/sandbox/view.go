package sandbox

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/confine"
)

// A view is the file system that a server sees. Everything keeps the path that
// it has on the host.
type view struct {
	*access
	mounts map[string]confine.Mount
	guards map[string]confine.GuardKind
}

func newView(a *access) *view {
	v := &view{access: a, mounts: map[string]confine.Mount{}, guards: map[string]confine.GuardKind{}}
	v.mounts["/tmp"] = confine.Mount{Kind: confine.Scratch, Path: "/tmp"}
	wanted := v.wanted()
	for _, path := range slices.Sorted(maps.Keys(wanted)) { // parents first
		switch kind, have := wanted[path], v.kindAt(path); {
		case kind == confine.Empty && !v.showsHost(path):
		case kind == confine.Empty, have != confine.Writable && have != kind:
			v.mount(kind, path, path)
		}
	}
	for _, r := range slices.Concat(a.implied, a.read, a.write) {
		if r.exists && !isKernelPath(r.path) {
			v.addLinks(r)
		}
	}
	if !v.showsHost(a.dir) && a.dir != "/" && a.dir != "/tmp" && !isKernelPath(a.dir) {
		v.mount(confine.Empty, a.dir, "")
	}
	for _, r := range a.denyWrite {
		v.guard(r, confine.Protected, v.kindAt(r.path) == confine.Writable)
	}
	for _, r := range a.denyRead {
		v.guard(r, confine.Hidden, v.showsHost(r.path))
	}
	return v
}

// wanted returns the most that is allowed at each path. Empty hides a home.
func (v *view) wanted() map[string]confine.MountKind {
	wanted := map[string]confine.MountKind{}
	want := func(kind confine.MountKind, list []resolved) {
		for _, r := range list {
			switch {
			case !r.exists || r.path == "/" || isKernelPath(r.path) || withinAny(r.path, v.denyRead):
			case withinAny(r.path, v.denyWrite):
				wanted[r.path] = confine.ReadOnly
			default:
				wanted[r.path] = kind
			}
		}
	}
	want(confine.ReadOnly, v.implied)
	for _, home := range v.homes {
		if home.exists && !withinAny(home.path, v.read) && !withinAny(home.path, v.write) {
			wanted[home.path] = confine.Empty
		}
	}
	want(confine.ReadOnly, v.read)
	want(confine.Writable, v.write)
	return wanted
}

// kindAt returns the kind of the mount that path lies in, or zero.
func (v *view) kindAt(path string) confine.MountKind {
	for ; path != "/"; path = filepath.Dir(path) {
		if m, ok := v.mounts[path]; ok {
			return m.Kind
		}
	}
	return 0
}

func (v *view) showsHost(path string) bool {
	kind := v.kindAt(path)
	return kind == confine.ReadOnly || kind == confine.Writable
}

func (v *view) mount(kind confine.MountKind, path, source string) {
	// A write beside a host's folder in /tmp must fail, not vanish.
	if top, _, deeper := strings.Cut(strings.TrimPrefix(path, "/tmp/"), "/"); deeper && path != "/tmp" && v.kindAt(path) == confine.Scratch {
		v.mounts["/tmp/"+top] = confine.Mount{Kind: confine.Empty, Path: "/tmp/" + top}
	}
	v.mounts[path] = confine.Mount{Kind: kind, Path: path, Source: source}
}

// addLinks makes a path work inside as it is spelt.
func (v *view) addLinks(r resolved) {
	for _, step := range r.steps {
		if step.link != "" && !v.showsHost(step.path) && !isKernelPath(step.path) && !withinAny(step.path, v.denyRead) {
			v.mount(confine.Link, step.path, step.link)
		}
	}
}

// guard restricts a path if it needs that. Either way it pins the steps to it,
// so that the path cannot be made to lead elsewhere.
func (v *view) guard(r resolved, kind confine.GuardKind, needed bool) {
	for _, step := range r.steps {
		if v.kindAt(filepath.Dir(step.path)) == confine.Writable {
			v.guards[step.path] = max(v.guards[step.path], confine.Pinned)
		}
	}
	if needed {
		v.guards[r.path] = max(v.guards[r.path], kind)
	}
}

func (v *view) mountList() []confine.Mount {
	return slices.SortedFunc(maps.Values(v.mounts), func(a, b confine.Mount) int { return strings.Compare(a.Path, b.Path) })
}

func (v *view) guardList() (list []confine.Guard) {
	for _, path := range slices.Sorted(maps.Keys(v.guards)) {
		if kind := v.guards[path]; kind == confine.Hidden || !v.inProtectedFolder(path) {
			list = append(list, confine.Guard{Kind: kind, Path: path})
		}
	}
	return list
}

// inProtectedFolder reports whether a guard above path already keeps it as it is.
func (v *view) inProtectedFolder(path string) bool {
	dir := filepath.Dir(path)
	return dir != path && (v.guards[dir] >= confine.Protected || v.inProtectedFolder(dir))
}

// tempDir returns /tmp, unless the policy has put the host's there.
func (v *view) tempDir() string {
	if v.showsHost("/tmp") {
		return "/dev/shm"
	}
	return "/tmp"
}

// belowUsersHome returns what the server sees of the user's home, by its path from there.
func (v *view) belowUsersHome() map[string]string {
	paths := map[string]string{}
	if len(v.homes) == 0 {
		return paths
	}
	for path, m := range v.mounts {
		if name, ok := strings.CutPrefix(path, v.homes[0].path+"/"); ok && m.Kind != confine.Empty {
			paths[name] = path
		}
	}
	return paths
}
