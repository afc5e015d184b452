package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/sandboxtest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/sandbox/internal/egress"
)

type (
	policy  = mcpruntime.SandboxPolicy
	request = mcpruntime.LaunchRequest
)

// A lab is a made-up user, whose home is "me" and whose workspace is "me/app".
// For its launcher every name under .test is at 127.0.0.1, and no other is known.
type lab struct {
	*testing.T
	*launcher
	root    string
	refused chan mcpruntime.RefusedConnection
}

func newLab(t *testing.T) *lab { return newLabIn(t, "") }

func newLabIn(t *testing.T, parent string) *lab {
	t.Helper()
	sandboxtest.Need(t)
	root, err := os.MkdirTemp(parent, "lab") // A socket's path must be short.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	l := &lab{T: t, root: resolve(root).path, refused: make(chan mcpruntime.RefusedConnection, 100)}
	l.file("me/app/main.go", "source")
	t.Setenv("HOME", l.path("me"))
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if upper := strings.ToUpper(name); strings.HasSuffix(upper, "_PROXY") || strings.HasPrefix(upper, "NPM_") || strings.HasPrefix(upper, "UV_") || strings.HasPrefix(upper, "XDG_") || strings.HasPrefix(upper, "GIT_") {
			t.Setenv(name, "")
		}
	}
	l.launcher = newLauncher(&Options{Dir: l.path("homes")})
	l.network = egress.Network{Proxy: http.ProxyURL(nil), Lookup: func(_ context.Context, host string) ([]netip.Addr, error) {
		if !strings.HasSuffix(host, ".test") {
			return nil, errors.New("no such host")
		}
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}}
	return l
}

func (l *lab) path(name string) string { return filepath.Join(l.root, name) }

func (l *lab) must(errs ...error) {
	l.Helper()
	if err := errors.Join(errs...); err != nil {
		l.Fatal(err)
	}
}

// file writes a file, which is executable if it begins with "#!". In its text ROOT is the lab's folder.
func (l *lab) file(name, text string) string {
	l.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	l.must(os.MkdirAll(filepath.Dir(l.path(name)), 0o755), os.WriteFile(l.path(name), []byte(strings.ReplaceAll(text, "ROOT", l.root)), mode))
	return l.path(name)
}

func (l *lab) link(name, target string) string {
	l.Helper()
	l.must(os.MkdirAll(filepath.Dir(l.path(name)), 0o755), os.Symlink(strings.ReplaceAll(target, "ROOT", l.root), l.path(name)))
	return l.path(name)
}

// request declares the probe. A nil policy leaves it unconfined.
func (l *lab) request(p *policy) *request {
	program, err := os.Executable()
	l.must(err)
	req := &request{Stdio: mcpruntime.Stdio{Sandbox: p}, Refused: func(r mcpruntime.RefusedConnection) { l.refused <- r }}
	req.Server, req.Command, req.Dir = "s", program, l.path("me/app")
	req.Env = map[string]string{probeVariable: "1", "GOCOVERDIR": "/dev/shm", "PATH": "/usr/bin:/bin"}
	return req
}

func (l *lab) run(req *request) (*mcpruntime.Process, error) {
	var p *mcpruntime.Process
	var err error
	if req.Sandbox == nil {
		p, err = mcpruntime.LaunchLocal(l.Context(), req)
	} else {
		p, err = l.launch(l.Context(), req)
	}
	if err == nil {
		l.Cleanup(p.Stop)
	}
	return p, err
}

// output runs a command to its end, and returns all that it wrote.
func (l *lab) output(p *policy, env map[string]string, command string, args ...string) string {
	l.Helper()
	req := l.request(p)
	req.Command, req.Args = command, args
	maps.Copy(req.Env, env)
	process, err := l.run(req)
	l.must(err)
	stdout, _ := io.ReadAll(process.Stdout)
	stderr, _ := io.ReadAll(process.Stderr)
	return string(stdout) + string(stderr)
}

func (l *lab) refuses(req *request, want string) {
	l.Helper()
	if _, err := l.run(req); err == nil || !strings.Contains(err.Error(), want) {
		l.Errorf("got %v, want an error with %q", err, want)
	}
}

type probe struct {
	*lab
	*mcpruntime.Process
	answers *json.Decoder
}

func (l *lab) start(p *policy) *probe { l.Helper(); return l.startAs(l.request(p)) }

func (l *lab) startAs(req *request) *probe {
	l.Helper()
	p, err := l.run(req)
	l.must(err)
	return &probe{l, p, json.NewDecoder(p.Stdout)}
}

func (p *probe) try(verb, target string) (o outcome) {
	p.Helper()
	p.must(json.NewEncoder(p.Stdin).Encode([]string{verb, target}))
	if err := p.answers.Decode(&o); err != nil {
		said, _ := io.ReadAll(p.Stderr)
		p.Fatalf("%s %s: the probe ended: %s", verb, target, said)
	}
	return o
}

func (p *probe) can(verb, target string) string {
	p.Helper()
	o := p.try(verb, target)
	if !o.Did {
		p.Errorf("could not %s %s: %s", verb, target, o.Said)
	}
	return o.Said
}

func (p *probe) cannot(verb, target string) string {
	p.Helper()
	o := p.try(verb, target)
	if o.Did {
		p.Errorf("could %s %s: %s", verb, target, o.Said)
	}
	return o.Said
}

// stopped wants each attempt to fail for the probe, and then to succeed unconfined.
func (p *probe) stopped(verb string, targets ...string) {
	p.Helper()
	for _, target := range targets {
		p.cannot(verb, target)
	}
	control := p.start(nil)
	defer control.Stop()
	for _, target := range targets {
		control.can(verb, target)
	}
}

func (l *lab) contains(text string, wants ...string) {
	l.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			l.Errorf("got %q, want %q in it", text, want)
		}
	}
}

func (l *lab) eventually(what string, done func() bool) {
	l.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("waited in vain until %s", what)
		}
	}
}

func (l *lab) probeOn(stdin io.WriteCloser, stdout io.Reader) *probe {
	return &probe{l, &mcpruntime.Process{Stdin: stdin, Stderr: stdout}, json.NewDecoder(stdout)}
}
