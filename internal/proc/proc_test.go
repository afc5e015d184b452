package proc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const roleVar = "PROC_TEST_ROLE"

// roles are the programs that the test binary becomes when roleVar names one.
var roles = map[string]func(){
	"echo": func() { _, _ = io.Copy(os.Stdout, os.Stdin) },
	"fail": func() {
		fmt.Print("last output")
		fmt.Fprint(os.Stderr, "no key")
		os.Exit(3)
	},
	"describe": func() {
		wd, _ := os.Getwd()
		fmt.Printf("%s\n%q\n%q\n", filepath.Base(wd), os.Args[1:], os.Getenv("PROC_TEST_SECRET"))
	},
}

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVar); role != "" {
		roles[role]()
		return
	}
	goleak.VerifyTestMain(m)
}

func self(role string, args ...string) Spec {
	exe, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return Spec{Command: exe, Args: args, Env: Environ(map[string]string{roleVar: role, "GORACE": "atexit_sleep_ms=0"})}
}

func mustStart(t testing.TB, spec Spec) *Process {
	t.Helper()
	p, err := Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func roundTrip(t testing.TB, p *Process) {
	t.Helper()
	fmt.Fprintln(p.Stdin, "hello")
	if line, err := bufio.NewReader(p.Stdout).ReadString('\n'); line != "hello\n" {
		t.Fatalf("read %q, %v", line, err)
	}
}

func TestPoliteServerExitsByItself(t *testing.T) {
	p := mustStart(t, self("echo"))
	roundTrip(t, p)
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(p.Stop)
		wg.Go(func() {
			if err := p.Wait(); err != nil {
				t.Errorf("Wait = %v, want a clean exit", err)
			}
		})
	}
	wg.Wait()
	for name, r := range map[string]io.Reader{"stdout": p.Stdout, "stderr": p.Stderr} {
		if _, err := r.Read(make([]byte, 1)); !errors.Is(err, os.ErrClosed) {
			t.Errorf("%s after Stop: %v", name, err)
		}
	}
}

func TestLastWordsOutliveTheChild(t *testing.T) {
	p := mustStart(t, self("fail"))
	for range 2 {
		if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); !ok || exit.ExitCode() != 3 {
			t.Fatalf("Wait = %v, want exit status 3", p.Wait())
		}
	}
	if out, errs := readAll(t, p.Stdout), readAll(t, p.Stderr); out != "last output" || !strings.HasPrefix(errs, "no key") {
		t.Errorf("stdout %q, stderr %q", out, errs)
	}
}

func TestChildGetsItsSpecAndNoSecret(t *testing.T) {
	t.Setenv("PROC_TEST_SECRET", "s3")
	args := []string{"a b", `"; echo x`, "", "$HOME"}
	spec := self("describe", args...)
	spec.Dir = t.TempDir()
	want := fmt.Sprintf("%s\n%q\n\"\"\n", filepath.Base(spec.Dir), args)
	if got := readAll(t, mustStart(t, spec).Stdout); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestChildOutlivesTheThreadThatStartedIt(t *testing.T) {
	var children []*Process
	for range 4 { // the main thread, which one may land on, never ends
		started := make(chan *Process)
		go func() {
			runtime.LockOSThread() // so the thread ends with this goroutine
			p, _ := Start(self("echo"))
			started <- p
		}()
		p := <-started
		if p == nil {
			t.Fatal("no child")
		}
		defer p.Stop()
		children = append(children, p)
	}
	for _, p := range children {
		roundTrip(t, p)
	}
}

func TestStartNamesWhatIsMissing(t *testing.T) {
	dir := t.TempDir()
	_, err := Start(Spec{Command: "no-such-server", Env: []string{"PATH=" + dir}})
	if !errors.Is(err, exec.ErrNotFound) || !strings.Contains(err.Error(), `"no-such-server"`) || !strings.Contains(err.Error(), "install it") {
		t.Errorf("missing program: %v", err)
	}
	spec := self("echo")
	spec.Dir = filepath.Join(dir, "gone")
	_, err = Start(spec)
	if !errors.Is(err, fs.ErrNotExist) || errors.Is(err, exec.ErrNotFound) || !strings.Contains(err.Error(), "working directory") {
		t.Errorf("missing directory: %v", err)
	}
	spec.Dir = spec.Command
	if _, err = Start(spec); err == nil || !strings.Contains(err.Error(), "is not a directory") {
		t.Errorf("a file as the directory: %v", err)
	}
}

func TestStagesOfStopFitItsPromise(t *testing.T) {
	if total := inputGrace + termGrace + killGrace + drainGrace; total > 3500*time.Millisecond {
		t.Errorf("the stages take %v, which leaves no slack within four seconds", total)
	}
}

func TestEnviron(t *testing.T) {
	host := map[string]string{"PATH": "p", "HOME": "h", "SYSTEMROOT": "r", "APPDATA": "a", "SSL_CERT_FILE": "c", "LANG": "", "TOKEN": "s"}
	lookup := func(name string) (string, bool) {
		value, ok := host[name]
		return value, ok
	}
	extra := map[string]string{"Path": "mine", "HOME": "other", "X": "a=b"}
	for windows, want := range map[bool][]string{
		false: {"HOME=other", "LANG=", "PATH=p", "Path=mine", "SSL_CERT_FILE=c", "X=a=b"},
		true:  {"APPDATA=a", "HOME=other", "Path=mine", "SSL_CERT_FILE=c", "SYSTEMROOT=r", "X=a=b"},
	} {
		if got := environ(windows, lookup, extra); !slices.Equal(got, want) {
			t.Errorf("windows=%v: got %q, want %q", windows, got, want)
		}
	}
}

func TestEnvironPassesProxiesAndTheDisplay(t *testing.T) {
	host := map[string]string{
		"HTTP_PROXY": "http://proxy:3128", "http_proxy": "http://me@proxy:3128", "no_proxy": "localhost",
		"HTTPS_PROXY": "http://me:p/ss@proxy", "https_proxy": "me:pass@proxy:3128", "ALL_PROXY": "socks5://:pass@proxy",
		"DISPLAY": ":0", "XAUTHORITY": "x", "WAYLAND_DISPLAY": "w", "XDG_RUNTIME_DIR": "r", "PROCESSOR_ARCHITECTURE": "ARM64",
	}
	lookup := func(name string) (string, bool) {
		value, ok := host[name]
		return value, ok
	}
	const display = "WAYLAND_DISPLAY=w XAUTHORITY=x XDG_RUNTIME_DIR=r"
	for _, tc := range []struct {
		windows bool
		extra   map[string]string
		want    string
	}{
		{false, nil, "DISPLAY=:0 HTTP_PROXY=http://proxy:3128 " + display + " http_proxy=http://me@proxy:3128 no_proxy=localhost"},
		{false, map[string]string{"HTTP_PROXY": "a:b@mine"}, "DISPLAY=:0 HTTP_PROXY=a:b@mine " + display + " no_proxy=localhost"},
		{true, nil, "HTTP_PROXY=http://proxy:3128 PROCESSOR_ARCHITECTURE=ARM64"},
	} {
		if got := strings.Join(environ(tc.windows, lookup, tc.extra), " "); got != tc.want {
			t.Errorf("got  %s\nwant %s", got, tc.want)
		}
	}

	t.Setenv("NO_PROXY", "localhost")
	if !slices.Contains(Environ(nil), "NO_PROXY=localhost") || slices.Contains(Environ(nil, "NO_PROXY"), "NO_PROXY=localhost") {
		t.Error("want NO_PROXY passed on, unless it is unset")
	}
}
