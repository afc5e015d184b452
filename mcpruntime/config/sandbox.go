package config

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// sandboxKeys holds an entry's sandbox keys until it is known whether they are
// needed, so that the variables of a sandbox that is off are never expanded.
type sandboxKeys struct {
	enabled *bool
	objects []sandboxObject
}

type sandboxObject struct {
	src *source
	configdoc.Member
}

func (e *entry) readSandboxEnabled(v *configdoc.Value) error {
	on, err := asBool(v)
	e.sandbox.enabled = &on
	return err
}

func (e *entry) keepSandbox(v *configdoc.Value) error {
	if !v.Is(configdoc.Object) {
		if e.readSandboxEnabled(v) != nil {
			return mustBe("an object", v)
		}
		return nil
	}
	e.sandbox.objects = append(e.sandbox.objects, sandboxObject{e.src, configdoc.Member{Key: e.key, Value: v, Line: e.line}})
	return nil
}

// asked reports whether the entry wants a sandbox. Whoever writes its rules
// does, unless sandboxEnabled says otherwise.
func (k *sandboxKeys) asked() bool {
	if k.enabled != nil {
		return *k.enabled
	}
	return slices.ContainsFunc(k.objects, func(o sandboxObject) bool { return !isOff(o.Value) })
}

func (t *transport) finishSandbox() {
	switch asked := t.sandbox.asked(); {
	case t.server.Stdio == nil && asked:
		t.fail(errors.New(`the entry asks for a sandbox, but only a server with a "command" can be confined`))
	case t.server.Stdio != nil && (asked || t.opts.Sandbox):
		own := t.src
		t.stdio.Sandbox = &mcpruntime.SandboxPolicy{Workspace: own.workspace}
		for _, o := range t.sandbox.objects {
			t.src = o.src
			t.at(o.Member, t.sandboxReader(true))
		}
		t.src = own
		for _, m := range sharedSandboxes(own) {
			t.at(m, t.sandboxReader(false))
		}
	case t.server.Stdio != nil && t.sandbox.enabled == nil && len(t.sandbox.objects) > 0:
		o := t.sandbox.objects[0]
		t.reportf(ProblemIgnored, o.src, o.Line, t.server.Name, `an empty %q leaves the server unconfined; set "sandboxEnabled" to true or false`, o.Key)
	}
}

// sandboxReader returns a reader that adds to the policy. Without allow it takes only denials.
func (t *transport) sandboxReader(allow bool) func(*configdoc.Value) error {
	p := t.stdio.Sandbox
	allowance := func(name string, read func(*configdoc.Value) error) field {
		if !allow {
			read = nil
		}
		return field{names: name, read: read}
	}
	return t.object(
		field{names: "filesystem", restricts: true, read: t.object(
			allowance("allowRead", appendEach(&p.AllowRead, t.sandboxPath)),
			allowance("allowWrite", appendEach(&p.AllowWrite, t.sandboxPath)),
			field{names: "denyRead", read: appendEach(&p.DenyRead, t.sandboxPath), restricts: true},
			field{names: "denyWrite", read: appendEach(&p.DenyWrite, t.sandboxPath), restricts: true},
		)},
		field{names: "network", restricts: true, read: t.object(
			allowance("allowedDomains", appendEach(&p.AllowedDomains, t.expand)),
			field{names: "deniedDomains", read: appendEach(&p.DeniedDomains, t.expand), restricts: true},
		)},
		field{names: "limits", restricts: true, read: t.object(
			field{names: "memoryMB", read: lower(&p.MaxMemoryBytes, 1<<20), restricts: true},
			field{names: "processes", read: lower(&p.MaxProcesses, 1), restricts: true},
		)},
		allowance("registryCredentials", set(&p.RegistryCredentials, asBool)),
	)
}

func (t *transport) sandboxPath(s string) (string, error) {
	path, err := t.path(configdoc.NewString(s))
	if err == nil && path == "" {
		err = errors.New("holds an empty path")
	}
	return under(t.src.workspace, path), err
}

// appendEach returns a reader that adds a list's items to target.
func appendEach(target *[]string, convert func(string) (string, error)) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		items, err := asList(v)
		for _, item := range items {
			if item, err = convert(item); err != nil {
				break
			}
			*target = append(*target, item)
		}
		return err
	}
}

// lower returns a reader for a cap, of which the lowest holds.
func lower[T int | int64](target *T, unit T) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		n, err := asPositive(v)
		if value := T(math.Ceil(min(n, math.MaxInt32))) * unit; err == nil && (*target == 0 || value < *target) {
			*target = value
		}
		return err
	}
}

// sharedSandboxes returns VS Code's top-level objects, whose denials hold for each confined server of the file.
func sharedSandboxes(src *source) []configdoc.Member {
	if src.dialect != VSCode {
		return nil
	}
	return []configdoc.Member{src.root.Member("sandbox"), src.root.Get("mcp").Member("sandbox")}
}

func (l *loader) checkSharedSandbox(src *source) {
	for _, m := range sharedSandboxes(src) {
		for _, path := range [][]string{{"filesystem", "allowRead"}, {"filesystem", "allowWrite"}, {"network", "allowedDomains"}, {"registryCredentials"}} {
			if v := m.Value.Get(path...); v != nil && !isOff(v) {
				l.reportf(ProblemIgnored, src, m.Line, "", `%q is ignored in the top-level "sandbox", which can only deny; put it in a server's own`, path[len(path)-1])
			}
		}
	}
}

// protectFiles keeps the servers that can write from changing what was read.
func (c *Config) protectFiles() {
	for _, s := range c.Servers {
		if s.Stdio != nil && s.Stdio.Sandbox != nil && len(s.Stdio.Sandbox.AllowWrite) > 0 {
			s.Stdio.Sandbox.ConfigFiles = slices.Clone(c.Paths)
		}
	}
}

func (m masker) describeSandbox(p *mcpruntime.SandboxPolicy, add func(present bool, key string, values ...string)) {
	if p == nil {
		return
	}
	list := func(key string, values []string) {
		shown := make([]string, len(values))
		for i, value := range values {
			shown[i] = m.known(value)
		}
		add(len(values) > 0, "sandbox."+key, shown...)
	}
	add(true, "sandboxEnabled", "true")
	list("filesystem.allowRead", p.AllowRead)
	list("filesystem.allowWrite", p.AllowWrite)
	list("filesystem.denyRead", p.DenyRead)
	list("filesystem.denyWrite", p.DenyWrite)
	list("network.allowedDomains", p.AllowedDomains)
	list("network.deniedDomains", p.DeniedDomains)
	add(p.RegistryCredentials, "sandbox.registryCredentials", "true")
	add(p.MaxMemoryBytes > 0, "sandbox.limits.memoryMB", strconv.FormatInt(p.MaxMemoryBytes>>20, 10))
	add(p.MaxProcesses > 0, "sandbox.limits.processes", strconv.Itoa(p.MaxProcesses))
}
