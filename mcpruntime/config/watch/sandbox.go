package watch

import (
	"slices"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// stricterSandbox returns a policy that allows only what both do. Nil allows everything.
func stricterSandbox(old, next *mcpruntime.SandboxPolicy) *mcpruntime.SandboxPolicy {
	switch {
	case old == nil:
		return next
	case next == nil:
		return old
	}
	p := *old
	p.AllowRead, p.AllowWrite = inBoth(next.AllowRead, old.AllowRead), inBoth(next.AllowWrite, old.AllowWrite)
	p.DenyRead, p.DenyWrite = inEither(next.DenyRead, old.DenyRead), inEither(next.DenyWrite, old.DenyWrite)
	p.AllowedDomains, p.DeniedDomains = inBoth(next.AllowedDomains, old.AllowedDomains), inEither(next.DeniedDomains, old.DeniedDomains)
	p.RegistryCredentials = old.RegistryCredentials && next.RegistryCredentials
	p.MaxMemoryBytes, p.MaxProcesses = lowerCap(old.MaxMemoryBytes, next.MaxMemoryBytes), lowerCap(old.MaxProcesses, next.MaxProcesses)
	if p.ConfigFiles = nil; len(p.AllowWrite) > 0 {
		p.ConfigFiles = next.ConfigFiles
	}
	return &p
}

// inBoth and inEither keep a's order, and return nil for no items, as reading a file does.
func inBoth(a, b []string) []string   { return slices.Concat(without(a, without(a, b))) }
func inEither(a, b []string) []string { return slices.Concat(a, without(b, a)) }

func lowerCap[T int | int64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
