package toolargs

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"
)

const (
	maxPathBytes = 4096
	maxLinks     = 40 // as in Linux
)

// A Place is where a server's paths lead. The zero Place is another machine, in
// a directory that is not known. Paths here are written with slashes on every system.
type Place struct {
	// Local says that they name this machine's files, so that links can be followed.
	Local bool
	// Dir is the absolute path at which a relative one starts. Empty means unknown.
	Dir string

	dirIsReal bool // no name in Dir is a link
}

// Checked looks at Dir once, so that Read need not for each relative path. A
// running server stays in its directory whatever becomes of the names above it.
func (p Place) Checked() Place {
	if p.Local {
		target, _, ok := follow("", p.Dir)
		p.dirIsReal = ok && target == p.Dir
	}
	return p
}

// LocalPlace returns a directory of this machine. Empty means the working directory.
func LocalPlace(dir string) Place {
	abs, _ := filepath.Abs(dir) // Without it, no relative path can be read.
	return Place{Local: true, Dir: filepath.ToSlash(abs)}
}

// A Path is what a path argument may name. Each of its paths is clean, and is
// absolute unless the Place's directory is unknown.
type Path struct {
	// Readings are the files that a server could act on: with links followed as
	// the system follows them, or with ".." cleaned away first; and for each, the
	// last link itself, which is what gets removed or replaced.
	Readings []string
	// Text is the path with no link followed.
	Text string
}

// Read interprets a path or a file: URL. It fails for one that a server might
// expand, trim or fetch, and for one that the system cannot follow.
func (p Place) Read(text string) (Path, bool) {
	name, ok := Plain(text)
	if !ok {
		return Path{}, false
	}
	full, dir := name, ""
	if !IsAbs(name) && p.Dir != "" {
		full, dir = p.Dir+"/"+name, p.Dir
	}
	read := Path{Text: path.Clean(full)}
	if !p.Local {
		read.Readings = []string{read.Text}
		return read, read.Text != ".." && !strings.HasPrefix(read.Text, "../")
	}

	spellings, known := []string{full}, ""
	if climbs(name) || strings.HasSuffix(name, "/.") {
		spellings = append(spellings, read.Text)
		// A server knows its directory by the name that it was given, or by its real one.
		if realDir, _, ok := follow("", dir); ok {
			spellings = append(spellings, path.Join(realDir, name))
		}
	} else if p.dirIsReal {
		known = strings.TrimSuffix(dir, "/")
	}
	read.Readings = make([]string, 0, 2*len(spellings))
	for _, spelling := range spellings {
		target, link, ok := follow(known, spelling)
		if !ok {
			return Path{}, false
		}
		read.Readings = append(read.Readings, target, link)
	}
	slices.Sort(read.Readings)
	read.Readings = slices.Compact(read.Readings)
	return read, true
}

var (
	schemePrefix = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]+:/`)
	// windowsAlias matches a name that Windows takes for another: a stream, a
	// short name, or one that it trims.
	windowsAlias = regexp.MustCompile(`:|~\d|[. ]$`)
)

// Plain returns a path with slashes, or the path of a file: URL, if it means to
// any server what it means to the system.
func Plain(text string) (string, bool) {
	if len(text) >= len("file:") && strings.EqualFold(text[:len("file:")], "file:") {
		// Some parsers clean ".." away before they decode the path, and some after.
		u, err := url.Parse(text)
		if err != nil || u.Host != "" && u.Host != "localhost" || u.User != nil || strings.ContainsAny(text, "?#") || !IsAbs(u.Path) || climbs(u.Path) {
			return "", false
		}
		if text = u.Path; hasDrive(text[1:]) {
			text = text[1:]
		}
	}
	if runtime.GOOS == "windows" || hasDrive(text) {
		text = strings.ReplaceAll(text, `\`, "/")
	}
	switch {
	case text == "" || len(text) > maxPathBytes || text != strings.TrimSpace(text):
	case strings.ContainsAny(text[:1], `~$%"'`) || strings.Contains(text, "${"):
	case strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r == utf8.RuneError || unicode.IsControl(r) }):
	case strings.Contains(text, ":/") && schemePrefix.MatchString(text):
	default:
		return text, true
	}
	return "", false
}

// IsAbs reports whether a path is absolute on some system.
func IsAbs(name string) bool { return strings.HasPrefix(name, "/") || hasDrive(name) }

func hasDrive(name string) bool {
	return len(name) > 2 && name[1] == ':' && (name[2] == '/' || name[2] == '\\') && 'a' <= name[0]|0x20 && name[0]|0x20 <= 'z'
}

func climbs(name string) bool {
	return strings.Contains(name, "..") && strings.Contains("/"+name+"/", "/../")
}

// follow walks an absolute path as the system does, and goes on through what
// does not exist yet. It returns where it ends, and where it would end if its
// last name were not followed. The path may begin with a folder that is known to
// hold no link. filepath.EvalSymlinks would stop at a file that a
// call is about to create, and at a link to one.
func follow(known, name string) (target, link string, ok bool) {
	volume := filepath.VolumeName(name)
	if !filepath.IsAbs(name) || len(volume) > len("C:") { // To look at a share would be to dial it.
		return "", "", false
	}
	at, links := strings.TrimPrefix(known, volume), 0
	rest := strings.TrimRight(name[len(volume)+len(at):], "/")
	for rest != "" {
		var part string
		switch part, rest, _ = strings.Cut(rest, "/"); {
		case part == "" || part == ".":
			continue
		case part == "..":
			at = at[:max(strings.LastIndexByte(at, '/'), 0)]
			continue
		case runtime.GOOS == "windows" && (windowsAlias.MatchString(part) || !filepath.IsLocal(part)):
			return "", "", false
		}
		next := at + "/" + part
		if rest == "" && link == "" {
			link = volume + next
		}
		to, err := readLink(volume + next)
		// The links in /proc lead elsewhere for the server than for this process.
		if err != nil || to != "" && (links == maxLinks || strings.HasPrefix(next, "/proc/")) {
			return "", "", false
		}
		if to == "" {
			at = next
			continue
		}
		if links++; IsAbs(to) {
			if other := filepath.VolumeName(to); len(other) > len("C:") {
				return "", "", false
			} else if other != "" {
				volume, to = other, to[len(other):]
			}
			at = ""
		}
		rest = strings.TrimRight(to+"/"+rest, "/")
	}
	if target = volume + at; at == "" {
		target += "/"
	}
	if link == "" {
		link = target
	}
	return target, link, true
}

// readLink returns "" for what is not a link, or does not exist.
func readLink(name string) (string, error) {
	info, err := os.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return "", nil
	case err != nil || info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0: // A junction is irregular.
		return "", err
	}
	to, err := os.Readlink(name)
	return filepath.ToSlash(to), err
}

// Within returns a clean path from a clean folder on, if it is that folder (".") or lies in it.
func Within(folder, name string) (rest string, ok bool) {
	switch rest, ok = strings.CutPrefix(name, folder); {
	case folder == ".":
		return name, !IsAbs(name)
	case !ok:
		return "", false
	case rest == "":
		return ".", true
	case strings.HasSuffix(folder, "/"):
		return rest, true
	}
	return strings.CutPrefix(rest, "/")
}
