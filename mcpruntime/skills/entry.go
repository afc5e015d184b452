package skills

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// The extension's limits on one skill, and the name of its instructions.
const (
	maxFiles      = 512
	maxSkillBytes = 16 << 20
	mainFile      = "SKILL.md"
)

var (
	namePattern   = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
	digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	escapePattern = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
)

// Skill is the entry for a skill that a server serves. Its text is the server's.
type Skill struct {
	// Server and URI identify it together. URI is that of its SKILL.md.
	Server, URI string
	// Name and Description are from its front matter. Names need not be unique.
	Name, Description string
	// FrontMatter is the whole front matter, as a JSON object.
	FrontMatter json.RawMessage
	// Files lists every file, SKILL.md included. Bind an approval to it. It is nil
	// for a dynamic skill.
	Files []File
	// Dynamic says that the content is generated, and so has no digests.
	Dynamic bool
	// Err, when set, says why the entry is invalid. It cannot be loaded.
	Err error
}

// File is one file of a skill.
type File struct {
	// Path is its URI relative to the skill's directory, such as "scripts/run.py".
	Path string
	// Size is its length in bytes.
	Size int
	// Digest is "sha256:" and 64 hexadecimal digits.
	Digest string
}

func decodeSkill(server string, entry json.RawMessage) Skill {
	front := rawjson.Get(entry, "frontmatter")
	skill := Skill{
		Server: server, URI: text(entry, "uri"),
		Name: text(front, "name"), Description: text(front, "description"), FrontMatter: front,
	}
	err := skill.checkIdentity()
	if files := rawjson.Get(entry, "resources"); err == nil && rawjson.IsArray(files) {
		skill.Files, err = decodeFiles(skill.root(), files)
	} else if skill.Dynamic = text(entry, "resources") == "dynamic"; err == nil && !skill.Dynamic {
		err = errors.New(`its resources are neither a list nor "dynamic"`)
	}
	if err != nil {
		skill.Err = fmt.Errorf("%s is invalid: %w", skill.label(), err)
	}
	return skill
}

func (s *Skill) label() string { return fmt.Sprintf("skill %.200q of server %q", s.URI, s.Server) }

// root is the URI of the skill's directory, with its final slash.
func (s *Skill) root() string { return strings.TrimSuffix(s.URI, mainFile) }

func (s *Skill) checkIdentity() error {
	switch _, repeated := rawjson.DuplicateKey(s.FrontMatter); {
	case len(s.Name) > 64 || !namePattern.MatchString(s.Name):
		return errors.New("its name is not 1 to 64 lower-case letters, digits and single hyphens")
	case s.Description == "":
		return errors.New("it has no description")
	case repeated:
		return errors.New("its front matter repeats a key")
	case !strings.HasSuffix(s.URI, "/"+s.Name+"/"+mainFile):
		return fmt.Errorf("its URI does not end in /%s/%s", s.Name, mainFile)
	}
	return nil
}

func decodeFiles(root string, list json.RawMessage) ([]File, error) {
	var files []File
	total, listed := 0, map[string]bool{}
	for item := range rawjson.Elements(list) {
		uri := text(item, "uri")
		path, within := strings.CutPrefix(uri, root)
		size, err := strconv.Atoi(string(rawjson.Get(item, "size")))
		file := File{Path: path, Size: size, Digest: text(item, "digest")}
		switch {
		case !within || !isLocal(path):
			return nil, fmt.Errorf("the file %.200q is outside its directory", uri)
		case listed[path]:
			return nil, fmt.Errorf("it lists %.200q twice", path)
		case err != nil || size < 0 || !digestPattern.MatchString(file.Digest):
			return nil, fmt.Errorf("the file %.200q lacks a size or a SHA-256 digest", path)
		case len(files) == maxFiles || size > maxSkillBytes-total:
			return nil, fmt.Errorf("it has more than %d files or %d MiB", maxFiles, maxSkillBytes>>20)
		}
		files, total, listed[path] = append(files, file), total+size, true
	}
	if !listed[mainFile] {
		return nil, errors.New("it does not list its own " + mainFile)
	}
	return files, nil
}

// isLocal reports whether a path stays inside its directory, even on a server or
// a host that decodes it or reads a backslash as a separator.
func isLocal(path string) bool {
	// Each escape is taken alone, since many decoders go on past a malformed one.
	path = escapePattern.ReplaceAllStringFunc(path, func(escape string) string {
		decoded, _ := url.PathUnescape(escape) // The pattern matches only valid ones.
		return decoded
	})
	return path != "." && fs.ValidPath(path) && !strings.ContainsAny(path, "\\\x00")
}

// text returns the string at a key of an object, or "".
func text(object json.RawMessage, key string) string {
	s, _ := rawjson.String(rawjson.Get(object, key))
	return s
}
