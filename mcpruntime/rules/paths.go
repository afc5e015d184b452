package rules

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/mcpmoor/mcpmoor/internal/toolargs"
)

// pathPattern matches the paths whose part from a folder on fits a glob.
type pathPattern struct {
	// folder is empty for a glob that matches anywhere, and glob for the folder alone.
	folder, glob string
}

func (p pathPattern) fits(name string) bool {
	if p.folder == "" {
		return doublestar.MatchUnvalidated(p.glob, strings.TrimPrefix(name, "/"))
	}
	switch rest, ok := toolargs.Within(p.folder, name); {
	case !ok || p.glob == "**":
		return ok
	case rest == ".":
		return p.glob == ""
	default:
		return doublestar.MatchUnvalidated(p.glob, rest)
	}
}

// affix takes the end of the glob, if that is plain text, since many globs share a folder.
func (p pathPattern) affix() affix {
	if end := strings.TrimPrefix(p.glob[strings.LastIndexAny(p.glob, "*?]}")+1:], "/"); end != "" {
		return affix{text: end, suffix: true}
	}
	if p.folder == "." {
		return affix{}
	}
	return affix{text: p.folder}
}

// asPath compiles "under" and "glob".
func (c *condition) asPath(dir string) error {
	operand, ok := toolargs.Plain(c.operand)
	if !ok {
		return errors.New(`must be a plain path: not empty, and with no "~", variable or backslash`)
	}
	whole := pathPattern{folder: path.Clean(operand), glob: "**"}
	var err error
	if c.matcher == "glob" {
		whole, err = splitGlob(path.Clean(operand))
	} else if strings.Contains(operand, "*") {
		err = errors.New(`must be a folder; use "glob" for a pattern`)
	}
	if err != nil {
		return err
	}
	if anywhere := c.restricts && c.matcher == "glob" && whole.folder == "." && strings.HasPrefix(whole.glob+"/", "**/"); anywhere {
		c.folders = []string{""}
	} else if c.folders, err = namesOf(whole.folder, dir); err != nil {
		return err
	}
	var patterns []pathPattern
	for _, folder := range c.folders {
		patterns = append(patterns, pathPattern{folder, whole.glob})
		if c.restricts {
			patterns = append(patterns, pathPattern{foldPath(folder), foldPath(whole.glob)})
		}
	}
	patterns = slices.Compact(patterns)
	// Text cannot tell whether a remote server's relative path leads into such a folder.
	relativeFits := c.restricts && (toolargs.IsAbs(whole.folder) || strings.HasPrefix(whole.folder+"/", "../"))
	c.subject.kind = filePath
	c.fits = func(name string) bool {
		return relativeFits && !toolargs.IsAbs(name) || slices.ContainsFunc(patterns, func(p pathPattern) bool { return p.fits(name) })
	}
	for _, p := range patterns {
		c.affixes = append(c.affixes, p.affix())
	}
	return nil
}

// splitGlob cuts a clean glob before its first name that is not plain text. It
// refuses the forms that would match less than they seem to.
func splitGlob(glob string) (pathPattern, error) {
	if !doublestar.ValidatePattern(glob) {
		return pathPattern{}, errors.New("has a bracket or a brace that is not closed")
	}
	for name := range strings.SplitSeq(glob, "/") {
		if name != "**" && strings.Contains(name, "**") {
			return pathPattern{}, errors.New(`must have "**" alone between slashes, as in "**/*.key"`)
		}
		if strings.Count(name, "{") != strings.Count(name, "}") {
			return pathPattern{}, errors.New("cannot have a slash between braces; write a rule for each")
		}
	}
	special := strings.IndexAny(glob, "*?[{")
	if special < 0 {
		return pathPattern{folder: glob}, nil
	}
	cut := strings.LastIndexByte(glob[:special], '/') + 1
	return pathPattern{folder: path.Clean(cmp.Or(glob[:cut], ".")), glob: glob[cut:]}, nil
}

// namesOf returns a folder from dir; with links followed; and as written, which
// is all that a remote server's relative path can be compared with.
func namesOf(folder, dir string) ([]string, error) {
	place := toolargs.LocalPlace(dir)
	asText, ok := toolargs.Place{Dir: place.Dir}.Read(folder)
	if !ok || !toolargs.IsAbs(asText.Text) {
		return nil, errors.New("is relative, and the working directory is not known")
	}
	// A folder that this process cannot look into has no readings, and may still be a server's.
	followed, _ := place.Read(folder)
	return slices.Compact(slices.Concat([]string{asText.Text}, followed.Readings, []string{folder})), nil
}

// foldPath returns one spelling for all that some file system takes for the same name.
func foldPath(name string) string { return toolargs.Fold(norm.NFC.String(name)) }
