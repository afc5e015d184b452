package sandbox

import (
	"context"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/confine"
	"github.com/mcpmoor/mcpmoor/mcpruntime/sandbox/internal/egress"
)

// The programs that fetch a server before they run it.
var (
	npmTools = []string{"npx", "npm", "pnpx", "pnpm", "bunx", "yarn"}
	uvTools  = []string{"uvx", "uv"}
)

// registries is what a package runner needs of the user's own settings. A
// project's settings never count, since a server may be able to write them.
type registries struct {
	urls     []string
	files    []confine.Mount
	readable []string
}

// registriesOf also adds the settings to the server's environment.
func (l *launcher) registriesOf(ctx context.Context, s *server) (*registries, error) {
	r := &registries{}
	if usesTool(s, npmTools) {
		r.addNpm(s, func() string { return l.npmDefault(ctx, s) })
	}
	if usesTool(s, uvTools) {
		return r, r.addUv(s)
	}
	return r, nil
}

func (r *registries) allowIn(rules *egress.Rules) {
	for _, address := range r.urls {
		if u, err := url.Parse(address); err == nil {
			rules.AllowRegistry(u)
		}
	}
}

// commandWords returns the command line, with a shell's script split into words.
func commandWords(s *server) (words []string, wrapped bool) {
	if slices.Contains([]string{"sh", "bash", "dash", "zsh", "env"}, filepath.Base(s.Command)) {
		return strings.Fields(strings.Join(s.Args, " ")), true
	}
	return append([]string{s.Command}, s.Args...), false
}

func usesTool(s *server, tools []string) bool {
	words, wrapped := commandWords(s)
	if !wrapped {
		words = words[:1]
	}
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(tools, filepath.Base(word)) })
}

// flagValues returns what the server's command line gives for any of the flags.
func flagValues(s *server, flags ...string) (values []string) {
	words, _ := commandWords(s)
	for i, word := range words {
		switch flag, value, joined := strings.Cut(word, "="); {
		case !slices.Contains(flags, flag):
		case joined:
			values = append(values, value)
		case i+1 < len(words):
			values = append(values, words[i+1])
		}
	}
	return values
}

// passedOn returns one of the user's registries as the server may see it.
func passedOn(s *server, address string) string {
	if s.Sandbox.RegistryCredentials {
		return address
	}
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	u.User = nil
	return u.String()
}
