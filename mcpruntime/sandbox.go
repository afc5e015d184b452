package mcpruntime

import (
	"errors"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/pool"
)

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

// Refusal is a connection that a server's sandbox did not let it make.
type Refusal struct {
	// Address is the HOST:PORT that the server asked for.
	Address string
	// Advice names the key that would allow it.
	Advice string
}

// String returns one line for the user.
func (r Refusal) String() string { return pool.Refusal(r).String() }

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
