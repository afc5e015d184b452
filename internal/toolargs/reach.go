package toolargs

import (
	"encoding/json"
	"maps"
	"net"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Reach is where a call's paths and URLs lead, as far as its arguments show.
type Reach struct {
	// PathKeys and URLKeys are the dotted keys that hold them, sorted.
	PathKeys, URLKeys []string
	// Files holds every reading of every path.
	Files []string
	// Folders are those that hold all the files, innermost first. They stop short
	// of the root, and of any in which a file would be hidden: to approve a
	// project's folder is not to approve its .env or its .git.
	Folders []string
	// Host is that of all the URLs, with a port if it is not the scheme's own.
	Host string
	// Bounded says that there is a path or a URL, and that Folders and Host
	// account for every one.
	Bounded bool
}

// Nothing in a schema marks a path, so the last word of an argument's name has
// to tell, or else its value. To take too much for a path only makes an approval narrower.
var (
	pathName = regexp.MustCompile(`(path|file|file_?name|dir|directory|directorie|folder|cwd|root)s?$`)
	urlName  = regexp.MustCompile(`(url|uri|href|link|endpoint)s?$`)
	// endName matches the names that are paths only if the call has to do with files.
	endName = regexp.MustCompile(`(^|[._-])(from|to|old|new|in|out|src|dst)$|(source|dest|destination|target|input|output)s?$`)
)

type leaf struct {
	key, text string
	isText    bool
}

// ReachOf finds the paths and URLs among a call's arguments. placeOf says where
// the paths under a key lead.
func ReachOf(arguments json.RawMessage, placeOf func(key string) Place) Reach {
	var paths, ends, urls []leaf
	eachLeaf(arguments, "", func(l leaf) {
		name, word := Fold(l.key), l.isText && !strings.ContainsFunc(l.text, unicode.IsSpace)
		switch {
		case word && strings.HasPrefix(Fold(l.text), "file:"):
			paths = append(paths, l)
		case urlName.MatchString(name), word && strings.Contains(l.text, "://"):
			urls = append(urls, l)
		case pathName.MatchString(name), word && looksLikePath(l.text):
			paths = append(paths, l)
		case endName.MatchString(name) && l.isText:
			ends = append(ends, l)
		}
	})
	if len(paths)+len(urls) > 0 || slices.ContainsFunc(ends, func(l leaf) bool { return strings.ContainsAny(l.text, `/\`) }) {
		paths = append(paths, ends...)
	}
	r := Reach{PathKeys: keysOf(paths), URLKeys: keysOf(urls)}
	inFolder, onHost := r.readPaths(paths, placeOf), r.readURLs(urls)
	r.Bounded = inFolder && onHost && len(paths)+len(urls) > 0
	return r
}

func looksLikePath(text string) bool {
	text = strings.ReplaceAll(text, `\`, "/")
	return IsAbs(text) || strings.HasPrefix(text, "~") || strings.HasPrefix(text, "./") || climbs(text)
}

// eachLeaf visits the strings and numbers in v. Booleans and nulls name nothing.
func eachLeaf(v json.RawMessage, key string, visit func(leaf)) {
	for name, member := range rawjson.Members(v) {
		eachLeaf(member, strings.TrimPrefix(key+"."+name, "."), visit)
	}
	for element := range rawjson.Elements(v) {
		eachLeaf(element, key, visit)
	}
	if text, ok := rawjson.String(v); ok || rawjson.IsNumber(v) {
		visit(leaf{key, text, ok})
	}
}

func keysOf(leaves []leaf) []string {
	keys := map[string]bool{}
	for _, l := range leaves {
		keys[l.key] = true
	}
	return slices.Sorted(maps.Keys(keys))
}

// readPaths reports whether some folder holds them all.
func (r *Reach) readPaths(paths []leaf, placeOf func(string) Place) bool {
	readable := true
	for _, l := range paths {
		place := placeOf(l.key)
		read, ok := place.Read(l.text)
		readable = readable && ok
		for _, file := range read.Readings {
			holders := foldersOf(file, place)
			if len(r.Files) > 0 {
				holders = slices.DeleteFunc(r.Folders, func(folder string) bool { return !slices.Contains(holders, folder) })
			}
			r.Files, r.Folders = append(r.Files, file), holders
		}
	}
	return len(paths) == 0 || readable && len(r.Folders) > 0
}

func foldersOf(file string, place Place) (folders []string) {
	if place.Local {
		if info, err := os.Lstat(file); err == nil && info.IsDir() && path.Dir(file) != file {
			folders = append(folders, file)
		}
	}
	for !strings.HasPrefix(path.Base(file), ".") {
		if file = path.Dir(file); file == "." || file == "/" || strings.HasSuffix(file, ":") {
			break
		}
		folders = append(folders, file)
	}
	return folders
}

// readURLs reports whether they are all web addresses on one host.
func (r *Reach) readURLs(urls []leaf) bool {
	for _, l := range urls {
		u, host, ok := URL(l.text)
		if !ok || u.Scheme != "http" && u.Scheme != "https" {
			return false
		}
		if port := u.Port(); port != "" && u.Scheme+port != "http80" && u.Scheme+port != "https443" {
			host = net.JoinHostPort(host, port)
		}
		if r.Host != "" && r.Host != host {
			return false
		}
		r.Host = host
	}
	return true
}
