package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

const (
	// defaultPath is searched on Unix when the child has no PATH, as execvp does.
	defaultPath = "/usr/bin:/bin"
	// startable lists the extensions that Windows starts without consulting
	// file associations. It is also the default PATHEXT.
	startable = ".com;.exe;.bat;.cmd"
)

// A finder resolves a command to a file by the rules of one system. It reaches
// the file system only through probe, so Windows rules can be tested anywhere.
type finder struct {
	windows bool
	// probe returns nil for a program, fs.ErrPermission for a file that may
	// not be run, and any other error if there is no such file.
	probe func(path string) error
}

func probe(path string) error {
	switch info, err := os.Stat(path); {
	case err != nil, info.IsDir():
		return fs.ErrNotExist
	case runtime.GOOS != "windows" && info.Mode()&0o111 == 0:
		return fs.ErrPermission
	}
	return nil
}

// find resolves command for a child with the directory dir and the environment env.
func (f finder) find(command, dir string, env []string) (string, error) {
	if strings.TrimSpace(command) == "" {
		return "", fmt.Errorf("the command is empty: %w; name the server's program", exec.ErrNotFound)
	}
	var stems []string
	switch {
	case f.isRooted(command):
		stems = []string{command}
	case f.isPath(command):
		stems = []string{f.join(dir, command)}
	default:
		for _, entry := range f.searchPath(env) {
			stems = append(stems, f.join(entry, command))
		}
	}
	suffixes := f.suffixes(command, env)
	denied := ""
	for _, stem := range stems {
		for _, suffix := range suffixes {
			switch err := f.probe(stem + suffix); {
			case err == nil:
				return stem + suffix, nil
			case denied == "" && errors.Is(err, fs.ErrPermission):
				denied = stem + suffix
			}
		}
	}
	if denied != "" {
		return "", fmt.Errorf("program %q: %w; make it executable, or start it through its interpreter", denied, fs.ErrPermission)
	}
	return "", f.notFound(command, dir)
}

func (f finder) notFound(command, dir string) error {
	word, rest, _ := strings.Cut(strings.TrimSpace(command), " ")
	switch {
	case rest != "" && (!f.isPath(word) || strings.Contains(" "+rest, " -")):
		// A whole command line. Its arguments may hold a secret.
		return fmt.Errorf("program %q: %w; give only the program as the command, and the rest as args", word+" ...", exec.ErrNotFound)
	case f.isRooted(command):
		return fmt.Errorf("program %q: %w; install it, or correct the path", command, missingFile{})
	case f.isPath(command):
		return fmt.Errorf("program %q: %w; the path is relative to %q, so correct it or the server's cwd", command, missingFile{}, dir)
	}
	return fmt.Errorf("program %q: %w; install it, give its full path, or set PATH in the server's env", command, exec.ErrNotFound)
}

// missingFile is exec.ErrNotFound for a path, where its mention of PATH would mislead.
type missingFile struct{}

func (missingFile) Error() string { return "executable file not found" }
func (missingFile) Unwrap() error { return exec.ErrNotFound }

// searchPath returns the absolute entries of PATH. A relative one would let a
// file in the working directory stand in for a well-known program.
func (f finder) searchPath(env []string) []string {
	path, ok := getenv(f.windows, env, "PATH")
	var entries []string
	switch {
	case f.windows:
		quoted := false
		entries = strings.FieldsFunc(path, func(r rune) bool {
			quoted = quoted != (r == '"')
			return r == ';' && !quoted
		})
		for i, entry := range entries {
			entries[i] = strings.ReplaceAll(entry, `"`, "")
		}
	case ok:
		entries = strings.Split(path, ":")
	default:
		entries = strings.Split(defaultPath, ":")
	}
	return slices.DeleteFunc(entries, func(entry string) bool { return !f.isRooted(entry) })
}

// suffixes returns what to try after the command's name. On Windows a file with
// no extension never counts: npm puts a shell script "npx" beside "npx.cmd".
func (f finder) suffixes(command string, env []string) []string {
	if !f.windows {
		return []string{""}
	}
	known := strings.Split(startable, ";")
	if slices.ContainsFunc(known, func(ext string) bool { return strings.HasSuffix(strings.ToLower(command), ext) }) {
		return []string{""}
	}
	pathext, _ := getenv(true, env, "PATHEXT")
	var suffixes []string
	for ext := range strings.SplitSeq(strings.ToLower(pathext), ";") {
		if ext = "." + strings.TrimPrefix(strings.TrimSpace(ext), "."); slices.Contains(known, ext) {
			suffixes = append(suffixes, ext)
		}
	}
	if suffixes == nil {
		return known
	}
	return suffixes
}

func (f finder) isPath(s string) bool {
	return strings.Contains(s, "/") || f.windows && strings.ContainsAny(s, `\:`)
}

func (f finder) isRooted(s string) bool {
	if !f.windows {
		return strings.HasPrefix(s, "/")
	}
	s = strings.ReplaceAll(s, "/", `\`)
	return strings.HasPrefix(s, `\`) || len(s) > 2 && s[1:3] == `:\`
}

// join does not clean the result: ".." after a symbolic link is the kernel's to resolve.
func (f finder) join(dir, name string) string {
	switch {
	case dir == "":
		return name
	case f.windows:
		return strings.ReplaceAll(strings.TrimRight(dir, `\/`)+`\`+name, "/", `\`)
	}
	return strings.TrimRight(dir, "/") + "/" + name
}
