package sandbox

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A gitConfig is what some of git's config files say about where it finds commands.
type gitConfig struct {
	// included holds the files that are included, at any depth and on any condition.
	included []string
	// hooks holds each value of core.hooksPath. A relative one starts at the work tree.
	hooks []string
}

// usersGitFiles returns the config files that git reads in every repository.
func usersGitFiles() []string {
	home := os.Getenv("HOME")
	return slices.DeleteFunc([]string{
		"/etc/gitconfig", home + "/.gitconfig", cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") + "/git/config",
		os.Getenv("GIT_CONFIG_SYSTEM"), os.Getenv("GIT_CONFIG_GLOBAL"),
	}, func(path string) bool { return !filepath.IsAbs(path) })
}

func readGitConfig(files ...string) (c gitConfig) {
	const maxIncluded = 100 // ends a loop of includes
	for ; len(files) > 0; files = files[1:] {
		dir, _ := filepath.Split(files[0])
		for _, setting := range gitSettings(head(files[0], 1<<20)) {
			switch name, path := setting[0], gitPath(setting[1]); {
			case filepath.Clean(path) == ".":
			case name == "core.hookspath":
				c.hooks = append(c.hooks, path)
			case (name == "include.path" || name == "includeif.path") && len(c.included) < maxIncluded:
				path = absolute(dir, path)
				c.included, files = append(c.included, path), append(files, path)
			}
		}
	}
	return c
}

// gitPath expands a setting that is a path.
func gitPath(value string) string {
	value = strings.TrimPrefix(value, ":(optional)")
	switch first, rest, _ := strings.Cut(value, "/"); {
	case first == "~":
		return os.Getenv("HOME") + "/" + rest
	case strings.HasPrefix(first, "~"):
		if account, err := user.Lookup(first[1:]); err == nil {
			return account.HomeDir + "/" + rest
		}
	}
	return value
}

// gitSyntax matches a comment, a section's header or a setting. Its groups are the
// section, the name and the value, in which a backslash may continue the line.
var gitSyntax = regexp.MustCompile(`[#;].*|\[([\w-]+)(?:"(?:\\.|[^"\\\n])*"|[^]"\n])*\]|([\w-]+)[ \t]*=[ \t]*((?:"(?:\\(?s:.)|[^"\\\n])*"|\\(?s:.)|[^"\\#;\n])*)`)

var gitUnquoter = strings.NewReplacer(`"`, "", "\\\n", "", `\\`, `\`, `\"`, `"`, `\t`, "\t", `\n`, "\n", `\b`, "\b")

// gitSettings returns the settings in a config file's text, each under
// SECTION.NAME in lower case, without its subsection.
func gitSettings(text string) (pairs [][2]string) {
	section := ""
	for _, m := range gitSyntax.FindAllStringSubmatch(strings.ReplaceAll(text, "\r\n", "\n"), -1) {
		if section = cmp.Or(m[1], section); m[2] != "" {
			pairs = append(pairs, [2]string{strings.ToLower(section + "." + m[2]), gitUnquoter.Replace(strings.TrimRight(m[3], " \t"))})
		}
	}
	return pairs
}
