package config_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	server = mcpruntime.Server
	stdio  = mcpruntime.Stdio
	remote = mcpruntime.HTTP
	vars   = map[string]string
)

const token = "t-4242"

// lab is a home directory with a project in it.
type lab struct {
	*testing.T
	home, project string
	vars          vars
	opts          config.Options
}

func newLab(t *testing.T) *lab {
	l := &lab{T: t, home: t.TempDir(), vars: vars{"TOKEN": token, "EMPTY": ""}}
	l.project = filepath.Join(l.home, "app")
	l.opts.Env = config.Environment{Home: l.home, Dir: l.home, Lookup: func(name string) (string, bool) {
		value, ok := l.vars[name]
		return value, ok
	}}
	return l
}

func (l *lab) write(name, content string) string {
	l.Helper()
	path := filepath.Join(l.home, name)
	l.must(os.MkdirAll(filepath.Dir(path), 0o700))
	l.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (l *lab) read(path string) string {
	l.Helper()
	data, err := os.ReadFile(path)
	l.must(err)
	return string(data)
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

// load takes pairs of a file's name and its content.
func (l *lab) load(pairs ...string) *config.Config {
	l.Helper()
	return l.resolve(nil, pairs...)
}

func (l *lab) resolve(plugins []config.Plugin, pairs ...string) *config.Config {
	l.Helper()
	layers := config.Layers{Plugins: plugins}
	for i := 0; i < len(pairs); i += 2 {
		l.write(pairs[i], pairs[i+1])
		layers.Files = append(layers.Files, config.File{Path: pairs[i]})
	}
	c, err := config.Resolve(&l.opts, layers)
	l.must(err)
	return c
}

func (l *lab) wantServers(c *config.Config, want ...server) {
	l.Helper()
	if diff := cmp.Diff(want, c.Servers, cmpopts.IgnoreFields(server{}, "Source", "Guards")); diff != "" {
		l.Errorf("servers (-want +got):\n%s\nproblems: %v", diff, c.Problems)
	}
}

// wantProblems checks that there is one problem for each fragment, in order.
func (l *lab) wantProblems(c *config.Config, fragments ...string) {
	l.Helper()
	if len(c.Problems) != len(fragments) {
		l.Fatalf("problems = %q, want %q", c.Problems, fragments)
	}
	for i, p := range c.Problems {
		if !strings.Contains(p.String(), fragments[i]) {
			l.Errorf("problem %q lacks %q", p, fragments[i])
		}
	}
}

func needsUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs a Unix shell, links or file modes")
	}
}
