package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/confine"
)

// systemPaths is what every server may read.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys/devices/system/cpu",
	"/snap", "/nix/store", "/run/current-system", "/gnu/store", "/home/linuxbrew/.linuxbrew",
}

// access is a policy with its defaults, in this machine's real paths.
type access struct {
	// implied is readable without being named. It never reveals a user's home as a whole.
	implied             []resolved
	read, write         []resolved
	denyRead, denyWrite []resolved
	homes               []resolved
	dir                 string
}

func (l *launcher) accessOf(s *server, registries *registries) (*access, error) {
	policy, hostDir := s.Sandbox, "/"
	if wd, err := os.Getwd(); err == nil {
		hostDir = wd
	}
	workspace := resolve(s.workspace())
	a := &access{homes: usersHomes(), dir: resolve(s.dir).path}
	if err := cmp.Or(
		readPaths(&a.read, "allowRead", s.workspace(), policy.AllowRead),
		readPaths(&a.write, "allowWrite", s.workspace(), policy.AllowWrite),
		readPaths(&a.denyRead, "denyRead", s.workspace(), policy.DenyRead),
		readPaths(&a.denyWrite, "denyWrite", s.workspace(), policy.DenyWrite),
	); err != nil {
		return nil, err
	}

	a.implied = append(resolveAll("/", systemPaths...), workspace)
	for _, r := range slices.Concat(a.read, a.write) {
		if link := a.unsafeLink(r, workspace); link != "" {
			return nil, fmt.Errorf("the sandbox will not follow the link %q, which a confined server could have made; if %q is meant, name that in sandbox.filesystem", link, r.path)
		}
	}
	if s.Dir != "" {
		a.implyIfSafe(resolve(s.dir), workspace)
	}
	for _, name := range trustVariables {
		if file := absolute(s.dir, s.env[name]); isFile(file) {
			a.implyIfSafe(resolve(file), workspace)
		}
	}
	a.implied = append(a.implied, resolveAll(s.dir, registries.readable...)...)
	a.implied = append(a.implied, programPaths(s, a, workspace)...)

	hidden := resolveAll(hostDir, slices.Concat(l.Hide, s.StoreDirs, []string{s.stateDir})...)
	for _, r := range hidden {
		if within(workspace.path, r.path) {
			return nil, fmt.Errorf("its workspace lies in %q, which the host hides from every sandbox; run it in another folder", r.path)
		}
		if !r.exists && (withinAny(r.path, a.implied) || withinAny(r.path, a.read) || withinAny(r.path, a.write)) {
			_ = os.MkdirAll(r.path, 0o700) // so that it is hidden before it is first written to
		}
	}
	a.denyRead = slices.Concat(a.denyRead, hidden, resolveAll("/", systemSecrets()...))
	routes, placeholders := escapeRoutes(workspace, a.write)
	a.denyWrite = slices.Concat(a.denyWrite, resolveAll(hostDir, slices.Concat(l.Protect, policy.ConfigFiles)...), routes)
	if err := a.makeWritable(); err != nil {
		return nil, err
	}
	for _, p := range placeholders {
		// A server may have written the config that names it, so the host makes only what the server could.
		if r := resolve(p.path); !r.exists && a.canMake(r.path) {
			_ = confine.MakeEmpty(r.path, p.folder)
			a.denyWrite = append(a.denyWrite, resolve(p.path))
		}
	}
	return a, nil
}

// canMake reports whether the server may make a file at path.
func (a *access) canMake(path string) bool {
	guarded := slices.ContainsFunc(a.denyWrite, func(r resolved) bool { return r.exists && within(path, r.path) })
	return withinAny(path, a.write) && !guarded && !withinAny(path, a.denyRead)
}

// readPaths resolves one of a policy's lists. It refuses what it could not enforce.
func readPaths(list *[]resolved, key, workspace string, paths []string) error {
	for _, path := range paths {
		r := resolve(absolute(workspace, path))
		problem := ""
		switch {
		case path == "":
			problem = "is empty"
		case !r.exists && strings.ContainsAny(path, "*?"):
			problem = "is a pattern; name the files or folders themselves"
		case !r.exists && strings.HasPrefix(path, "~"):
			problem = `begins with "~"; give the full path`
		case r.path == os.DevNull:
			continue
		case r.path == "/" && strings.HasPrefix(key, "allow"):
			tops, _ := filepath.Glob("/*")
			*list = append(*list, resolveAll("/", slices.DeleteFunc(tops, isKernelPath)...)...)
			continue
		case isKernelPath(r.path):
			problem = "cannot be set: a sandbox has a /dev and a /proc of its own"
		}
		if problem != "" {
			return fmt.Errorf("%q in sandbox.filesystem.%s %s", path, key, problem)
		}
		*list = append(*list, r)
	}
	return nil
}

func isKernelPath(path string) bool {
	return within(path, "/proc") || within(path, "/dev") && !strings.HasPrefix(path, "/dev/shm/")
}

// unsafeLink returns a link on the way to r that lies where servers may write,
// and leads out of there. With it, one run could choose what the next one gets.
func (a *access) unsafeLink(r, workspace resolved) string {
	for _, area := range append(slices.Clone(a.write), workspace) {
		for _, step := range r.steps {
			inHiddenHome := slices.ContainsFunc(a.homes, func(home resolved) bool { return within(step.path, home.path) && within(home.path, area.path) })
			if step.link != "" && area.path != "/" && !inHiddenHome && within(step.path, area.path) && !within(r.path, area.path) {
				return step.path
			}
		}
	}
	return ""
}

func (a *access) implyIfSafe(r, workspace resolved) {
	if a.unsafeLink(r, workspace) == "" {
		a.implied = append(a.implied, r)
	}
}

// makeWritable makes the writable folders that do not exist yet, since only what exists can be mounted.
func (a *access) makeWritable() error {
	for i, r := range a.write {
		covered := slices.ContainsFunc(a.write, func(other resolved) bool { return other.exists && within(r.path, other.path) })
		if covered || withinAny(r.path, a.denyRead) || withinAny(r.path, a.denyWrite) {
			continue
		}
		if strings.Contains(filepath.Base(r.path)[1:], ".") {
			return fmt.Errorf("%q in sandbox.filesystem.allowWrite does not exist, and may be a file; create it, or name its folder", r.path)
		}
		if err := os.MkdirAll(r.path, 0o777); err != nil {
			return fmt.Errorf("sandbox.filesystem.allowWrite: %w", err)
		}
		a.write[i].exists = true
	}
	return nil
}

// usersHomes returns $HOME, and the account's home. That of a system account,
// such as / or /usr/sbin, is no home to hide.
func usersHomes() (homes []resolved) {
	paths := []string{os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		paths = append(paths, account.HomeDir)
	}
	for _, path := range paths {
		if home := resolve(path); filepath.IsAbs(path) && home.path != "/" && !slices.Contains(systemPaths, strings.TrimPrefix(home.path, "/usr")) {
			homes = append(homes, home)
		}
	}
	return homes
}

// systemSecrets returns the system's files that hold credentials, and that this user can read.
func systemSecrets() (secrets []string) {
	candidates := []string{"/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/uv", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"}
	entries, _ := os.ReadDir("/etc")
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o004 == 0 {
			candidates = append(candidates, "/etc/"+entry.Name())
		}
	}
	for _, path := range candidates {
		if info, err := os.Stat(path); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
			continue
		}
		if f, err := os.Open(path); err == nil {
			f.Close()
			secrets = append(secrets, path)
		}
	}
	return secrets
}
