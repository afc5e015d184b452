package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/proc"
)

var (
	// runtimes are found on the PATH for every server, since a wrapper may start any of them.
	runtimes = []string{"node", "npm", "npx", "python3", "python", "uv", "uvx"}
	// interpreter matches the programs that take the server's own as an argument.
	interpreter = regexp.MustCompile(`^(node(js)?|bun|deno|tsx|(python|pypy)[0-9.]*t?|ruby|perl|php|java|dotnet|(ba|da|z)?sh)$`)
	// installParts is what an installation keeps beside its bin. Its etc may hold credentials.
	installParts = []string{"bin", "lib", "lib64", "libexec", "share", "include", "ssl", "conf", "pyvenv.cfg"}
)

// A programFinder gathers the files that a program needs in order to run.
type programFinder struct {
	*server
	access *access
	seen   map[string]bool
	found  []resolved
}

// programPaths returns the server's own program, with its runtime.
func programPaths(s *server, a *access, workspace resolved) []resolved {
	f := &programFinder{server: s, access: a, seen: map[string]bool{}}
	f.addProgram(s.program, false)
	for _, name := range runtimes {
		f.addCommand(name, false)
	}
	if usesTool(s, uvTools) {
		f.addForUv(workspace)
	}
	own := s.program
	if interpreter.MatchString(filepath.Base(s.Command)) {
		if own = scriptOf(s); own == "" {
			return f.found
		}
	}
	if r := resolve(own); a.unsafeLink(r, workspace) == "" {
		f.add(own)
		f.addProject(r.path)
	}
	return f.found
}

// scriptOf returns an interpreter's first operand, if that is a file.
func scriptOf(s *server) string {
	for _, arg := range s.Args {
		switch {
		case arg == "-m" || arg == "-c" || arg == "-e":
			return ""
		case strings.HasPrefix(arg, "-") || arg == "run":
		case isFile(absolute(s.dir, arg)):
			return absolute(s.dir, arg)
		}
	}
	return ""
}

func (f *programFinder) add(path string) { f.found = append(f.found, resolve(path)) }

func (f *programFinder) addCommand(name string, serversChoice bool) {
	if path := f.lookPath(name); path != "" {
		f.addProgram(path, serversChoice)
	}
}

func (s *server) lookPath(name string) string {
	path, _, _ := proc.Find(proc.Spec{Command: name, Dir: s.dir, Env: []string{"PATH=" + cmp.Or(s.env["PATH"], "/usr/bin:/bin")}})
	return path
}

// addProgram adds an executable file, the installation that each of its names
// belongs to, and its interpreter. Where an earlier run could have chosen the
// file, through a link or a #! line, it gets nothing but an interpreter.
func (f *programFinder) addProgram(path string, serversChoice bool) {
	r := resolve(path)
	writable := withinAny(r.path, f.access.write)
	serversChoice = serversChoice || slices.ContainsFunc(r.steps, func(s step) bool { return s.link != "" && withinAny(s.path, f.access.write) })
	if f.seen[path] || serversChoice && !writable && !interpreter.MatchString(filepath.Base(r.path)) {
		return
	}
	f.seen[path] = true
	f.found = append(f.found, r)
	for _, step := range r.steps {
		if step.path == r.path || step.link != "" && isFile(step.path) {
			f.addInstallation(step.path)
		}
	}
	line, _, _ := strings.Cut(head(r.path, 256), "\n")
	if line, ok := strings.CutPrefix(line, "#!"); ok {
		words := slices.DeleteFunc(strings.Fields(line), func(w string) bool { return w[0] == '-' || strings.Contains(w, "=") })
		if len(words) > 1 && filepath.Base(words[0]) == "env" {
			words = words[1:]
		}
		if len(words) > 0 {
			f.addCommand(words[0], writable)
		}
	}
}

// addInstallation knows three layouts: PREFIX/bin, a version manager's
// ROOT/shims, and node_modules.
func (f *programFinder) addInstallation(file string) {
	if outer, _, ok := strings.Cut(file, "/node_modules/"); ok {
		f.add(outer + "/node_modules")
		return
	}
	dir := filepath.Dir(file)
	if f.seen[dir] {
		return
	}
	f.seen[dir] = true
	switch prefix, kind := filepath.Dir(dir), filepath.Base(dir); {
	case kind == "bin" && f.isShared(prefix):
		if filepath.Base(prefix) == ".local" {
			f.add(prefix + "/lib") // where pip install --user puts packages
		}
	case f.isShared(prefix):
	case kind == "shims", kind == "bin" && filepath.Base(prefix) == ".volta":
		f.add(prefix)
	case kind == "bin":
		for _, part := range installParts {
			// A link could lead anywhere, and one that stays inside needs nothing more.
			if r := resolve(prefix + "/" + part); within(r.path, prefix) {
				f.found = append(f.found, r)
			}
		}
		for _, setting := range settings(prefix + "/pyvenv.cfg") {
			if setting[0] == "home" && filepath.IsAbs(setting[1]) {
				f.addCommand(setting[1]+"/python3", true)
			}
		}
	}
}

// addProject adds the nearest Node or Python project that holds the file.
func (f *programFinder) addProject(file string) {
	f.addInstallation(file)
	for dir := filepath.Dir(file); !f.isShared(dir); dir = filepath.Dir(dir) {
		if isFile(dir+"/package.json") || isFile(dir+"/pyproject.toml") {
			f.add(dir)
			return
		}
	}
}

// isShared reports whether a folder holds much else than one installation.
func (f *programFinder) isShared(dir string) bool {
	return filepath.Dir(dir) == "/" || slices.ContainsFunc(f.access.homes, func(home resolved) bool {
		return within(home.path+"/.local/share", dir) || dir == home.path+"/.config"
	})
}

// addForUv adds the Pythons that the user's uv has installed, and the project that it is to run.
func (f *programFinder) addForUv(workspace resolved) {
	data := cmp.Or(os.Getenv("XDG_DATA_HOME"), os.Getenv("HOME")+"/.local/share")
	if pythons := absolute("/", cmp.Or(os.Getenv("UV_PYTHON_INSTALL_DIR"), data+"/uv/python")); exists(pythons) {
		f.add(pythons)
		f.env.setDefault("UV_PYTHON_INSTALL_DIR", pythons)
	}
	for _, r := range resolveAll(f.dir, flagValues(f.server, "--directory", "--project")...) {
		if isFile(r.path+"/pyproject.toml") && f.access.unsafeLink(r, workspace) == "" {
			f.found = append(f.found, r)
		}
	}
}
