package mcpruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/proc"
)

// Launcher starts a stdio server. A wrapper changes the request and passes it
// to [LaunchLocal]; a remote environment returns a Process of its own. The
// context bounds the launch, not the process's life.
type Launcher func(context.Context, *LaunchRequest) (*Process, error)

// LaunchRequest describes a process to start.
type LaunchRequest struct {
	// Tenant is empty for a Global server.
	Tenant string
	// Server is the server's name.
	Server string
	// Stdio is a copy of its declaration. Env holds only what that names;
	// LaunchLocal adds the base environment.
	Stdio

	// Refused and StoreDirs are set for a server with a Sandbox. Refused reports
	// a connection that the sandbox did not allow, and never blocks. StoreDirs
	// holds the folders of tokens, approvals and paused calls, which the server
	// must not see.
	Refused   func(RefusedConnection)
	StoreDirs []string
}

// Process is a running stdio server.
type Process struct {
	// Stdin and Stdout carry the protocol.
	Stdin  io.WriteCloser
	Stdout io.Reader
	// Stderr is drained, and its tail kept for errors. It may be nil.
	Stderr io.Reader
	// Wait blocks until the process has exited, and may be called many times.
	// An error with an ExitCode method gives the exit code.
	Wait func() error
	// Stop ends the process and its children within 4 seconds, and unblocks
	// the streams. It may be called many times.
	Stop func()
}

// LaunchLocal starts a process on this machine, with a small base environment,
// and owns its whole process tree. It refuses a Sandbox, and an Environment
// other than "local".
func LaunchLocal(_ context.Context, req *LaunchRequest) (*Process, error) {
	if req.Sandbox != nil {
		return nil, errNoSandbox
	}
	if req.Environment != "" && req.Environment != "local" {
		return nil, fmt.Errorf("it is to run in the environment %q, and the host has no Launcher for that", req.Environment)
	}
	p, err := proc.Start(proc.Spec{Command: req.Command, Args: req.Args, Dir: req.Dir, Env: proc.Environ(req.Env, req.Unset...)})
	if err != nil {
		return nil, err
	}
	return &Process{Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, Wait: p.Wait, Stop: p.Stop}, nil
}

// launch runs the Manager's launcher for the request. One that was written
// before sandboxes would ignore a policy, so it is never given one.
func launch(ctx context.Context, m *Manager, req *LaunchRequest, refused func(pool.Refusal)) (*proc.Process, error) {
	launcher := m.opts.Launcher
	if req.Sandbox != nil {
		if launcher = m.opts.Sandbox; launcher == nil {
			return nil, errNoSandbox
		}
		req.Refused = func(r RefusedConnection) { refused(pool.Refusal{Address: r.Address, Advice: r.Advice}) }
		req.StoreDirs = m.storeDirs()
	}
	p, err := callback.Value(m.guard, "the Launcher", func() (*Process, error) { return launcher(ctx, req) })
	if err != nil {
		return nil, err
	}
	if p == nil || p.Stdin == nil || p.Stdout == nil || p.Wait == nil || p.Stop == nil {
		return nil, errors.New("the Launcher returned a Process without Stdin, Stdout, Wait or Stop")
	}
	return pool.GuardProcess(m.guard, proc.Process{Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, Wait: p.Wait, Stop: p.Stop}), nil
}

// SandboxPolicy confines a stdio server. With the zero policy it reads the
// system, its workspace and its own program, writes only to a home and a
// temporary folder of its own, and has no network. A denial beats an allowance.
// Package sandbox enforces it, through [ManagerOptions.Sandbox].
type SandboxPolicy struct {
	// Workspace is the project that the server may read, and where relative paths
	// start. Empty means its working directory.
	Workspace string
	// AllowRead and AllowWrite add files and folders. What is writable is readable.
	AllowRead, AllowWrite []string
	// DenyRead hides files and folders, and DenyWrite keeps them as they are.
	DenyRead, DenyWrite []string
	// ConfigFiles are the files that declare servers, which it may not change
	// either. Package config fills it in.
	ConfigFiles []string

	// AllowedDomains and DeniedDomains hold HOST, HOST:PORT, *.HOST or *. A private
	// or loopback address is reached only if that address is itself allowed.
	AllowedDomains, DeniedDomains []string
	// RegistryCredentials gives npx and uvx the user's login to their package
	// registry, which the server can then read. False passes on only its address.
	RegistryCredentials bool

	// MaxMemoryBytes and MaxProcesses cap the server with all that it starts.
	// Threads count as processes. Zero means no cap.
	MaxMemoryBytes int64
	MaxProcesses   int
}

// RefusedConnection is a connection that a server's sandbox did not let it make.
type RefusedConnection struct {
	// Address is the HOST:PORT that the server asked for.
	Address string
	// Advice names the key that would allow it.
	Advice string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// String returns one line for the user.
func (r RefusedConnection) String() string {
	return pool.Refusal{Address: r.Address, Advice: r.Advice}.String()
}

var errNoSandbox = errors.New("it asks for a sandbox, which this host cannot provide; the host must set ManagerOptions.Sandbox to sandbox.Launcher")

func (p *SandboxPolicy) check() error {
	if p != nil && (p.MaxMemoryBytes < 0 || p.MaxProcesses < 0) {
		return errors.New("a cap of its Sandbox is negative")
	}
	return nil
}

func (p *SandboxPolicy) lists() []*[]string {
	return []*[]string{&p.AllowRead, &p.AllowWrite, &p.DenyRead, &p.DenyWrite, &p.ConfigFiles, &p.AllowedDomains, &p.DeniedDomains}
}

func (p *SandboxPolicy) clone() *SandboxPolicy {
	if p == nil {
		return nil
	}
	c := *p
	for _, list := range c.lists() {
		*list = slices.Clone(*list)
	}
	return &c
}

// addTo adds nothing for no policy, so that the tool lists cached for unconfined servers keep their keys.
func (p *SandboxPolicy) addTo(d *digest.Builder) {
	if p == nil {
		return
	}
	d.Add("\x00sandbox", p.Workspace) // No variable has that name.
	for _, list := range p.lists() {
		d.AddInt(uint64(len(*list)))
		d.Add(*list...)
	}
	d.AddBool(p.RegistryCredentials)
	d.AddInt(uint64(p.MaxMemoryBytes))
	d.AddInt(uint64(p.MaxProcesses))
}
