package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/confine"
	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/sandbox/internal/egress"
)

// Options configures a [Launcher]. Nil means the defaults.
type Options struct {
	// Dir keeps each server's own home. Empty means mcpmoor/sandbox in the
	// user's cache directory.
	Dir string
	// Hide lists files and folders that no server may see, whatever its policy.
	// One that does not exist, in a server's sight, is made as a folder.
	// The Manager's stores of tokens and approvals are always among them.
	Hide []string
	// Protect lists files and folders that no server may change, such as a lock
	// file. The host's own program is always among them.
	Protect []string
}

// Launcher returns the value for [mcpruntime.ManagerOptions.Sandbox]. On a
// machine that cannot confine a server, each launch fails and names what is missing.
func Launcher(opts *Options) mcpruntime.Launcher { return newLauncher(opts).launch }

type launcher struct {
	Options
	network     egress.Network
	maxLandlock int // for tests
}

func newLauncher(opts *Options) *launcher {
	l := &launcher{Options: *cmp.Or(opts, &Options{}), network: egress.HostNetwork()}
	l.Hide, l.Protect = slices.Clone(l.Hide), slices.Clone(l.Protect)
	if program, err := os.Executable(); err == nil {
		l.Protect = append(l.Protect, program)
	}
	return l
}

// A server is a request, with what follows from it on this machine.
type server struct {
	*mcpruntime.LaunchRequest
	program, dir string
	// stateDir holds the homes, and what npm has said.
	stateDir string
	env      environment
}

func (l *launcher) launch(ctx context.Context, req *mcpruntime.LaunchRequest) (*mcpruntime.Process, error) {
	switch {
	case confine.Supported() != nil:
		return nil, confine.Supported()
	case req.Sandbox == nil:
		return nil, errors.New("it has no sandbox policy; give sandbox.Launcher as ManagerOptions.Sandbox, not as the Launcher")
	case req.Environment != "" && req.Environment != "local":
		return nil, fmt.Errorf("it is to run in the environment %q, and the sandbox confines only this machine's processes", req.Environment)
	}
	rules, err := egress.NewRules(req.Sandbox.AllowedDomains, req.Sandbox.DeniedDomains)
	if err != nil {
		return nil, err
	}
	s, err := l.newServer(req)
	if err != nil {
		return nil, err
	}
	registries, err := l.registriesOf(ctx, s)
	if err != nil {
		return nil, err
	}
	registries.allowIn(rules)
	p, err := l.start(ctx, s, registries)
	if err != nil {
		return nil, err
	}
	stopProxy := egress.Serve(p.Listener, l.network, rules, func(r *egress.Refusal) {
		if req.Refused != nil {
			req.Refused(mcpruntime.RefusedConnection{Address: r.Address, Advice: r.Advice})
		}
	})
	stop := sync.OnceFunc(func() {
		p.Stop()
		stopProxy()
	})
	return &mcpruntime.Process{Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, Wait: p.Wait, Stop: stop}, nil
}

func (l *launcher) newServer(req *mcpruntime.LaunchRequest) (s *server, err error) {
	s = &server{LaunchRequest: req, env: newEnvironment(&req.Stdio), stateDir: l.Dir}
	if s.program, s.dir, err = proc.Find(proc.Spec{Command: req.Command, Dir: req.Dir, Env: s.env.list()}); err != nil {
		return nil, err
	}
	if s.stateDir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("find a place for its home: %w; set the sandbox's Options.Dir", err)
		}
		s.stateDir = filepath.Join(cache, "mcpmoor", "sandbox")
	}
	s.stateDir, err = filepath.Abs(s.stateDir)
	return s, err
}

func (l *launcher) start(ctx context.Context, s *server, registries *registries) (*confine.Process, error) {
	home, err := makeHome(s)
	if err != nil {
		return nil, fmt.Errorf("make its home: %w", err)
	}
	access, err := l.accessOf(s, registries)
	if err != nil {
		return nil, err
	}
	v := newView(access)
	home.link(v.belowUsersHome())
	s.env.setDefault("HOME", home.Path)
	if usesTool(s, uvTools) { // A project's own .venv is the user's, and may be read-only.
		s.env.setDefault("UV_PROJECT_ENVIRONMENT", home.Path+"/.venv")
	}
	s.env.setDefault("TMPDIR", v.tempDir())
	return confine.Start(ctx, &confine.Spec{
		Path: s.program, Args: append([]string{s.Command}, s.Args...), Env: s.env.list(), Dir: access.dir,
		Mounts: slices.Concat(v.mountList(), registries.files, []confine.Mount{home.Mount}), Guards: v.guardList(),
		MaxMemory: s.Sandbox.MaxMemoryBytes, MaxProcesses: s.Sandbox.MaxProcesses, MaxLandlock: l.maxLandlock,
	})
}

// workspace returns the folder that the server may read.
func (s *server) workspace() string { return absolute(s.dir, s.Sandbox.Workspace) }

// canChange reports whether the server may write to path, or to a link on the way.
func (s *server) canChange(path string) bool {
	writable := resolveAll(s.workspace(), s.Sandbox.AllowWrite...)
	return slices.ContainsFunc(resolve(path).steps, func(on step) bool { return withinAny(on.path, writable) })
}
