package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

// roleVariable turns the test binary into the command, or into a go-sdk server.
const roleVariable = "MCPMOOR_TEST_ROLE"

func TestMain(m *testing.M) {
	testserver.Main(scenarios())
	switch os.Getenv(roleVariable) {
	case "command":
		os.Setenv(roleVariable, "browser") // the only child that inherits it
		main()
	case "browser":
		os.Exit(browse(os.Args[1]))
	case "library":
		os.Exit(serveLibrary())
	}
	goleak.VerifyTestMain(m)
}

// object is a JSON object that a test writes.
type object = map[string]any

// lab is a user's home directory, in which the command runs as a process.
type lab struct {
	*testing.T
	dir   string
	flags []string
	env   []string
}

// newLab returns a lab whose commands get --home, and --config if there are servers.
func newLab(t *testing.T, servers object) *lab {
	t.Helper()
	t.Parallel()
	l := &lab{T: t, dir: t.TempDir(), flags: []string{"--home", "home"}}
	if servers != nil {
		l.configure(servers)
	}
	return l
}

func (l *lab) configure(servers object) {
	l.write("servers.json", marshal(object{"mcpServers": servers}))
	l.flags = []string{"--home", "home", "--config", "servers.json"}
}

func (l *lab) write(name, content string) {
	l.Helper()
	path := filepath.Join(l.dir, name)
	must(l.T, os.MkdirAll(filepath.Dir(path), 0o700))
	must(l.T, os.WriteFile(path, []byte(content), 0o600))
}

// child returns a scenario, and its config entry with settings as key and value.
func child(t *testing.T, scenario string, settings ...any) (*testserver.Child, object) {
	c := testserver.NewChild(t, scenario)
	c.Env["GORACE"] = "atexit_sleep_ms=0"
	entry := object{"command": c.Command, "env": c.Env}
	for i := 0; i < len(settings); i += 2 {
		entry[settings[i].(string)] = settings[i+1]
	}
	return c, entry
}

// labWith returns a lab whose one server, s, runs a scenario.
func labWith(t *testing.T, scenario string, settings ...any) (*lab, *testserver.Child) {
	c, entry := child(t, scenario, settings...)
	return newLab(t, object{"s": entry}), c
}

func self() string {
	path, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return path
}

func (l *lab) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(l.Context(), time.Minute)
	l.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self(), append(append([]string{}, l.flags...), args...)...)
	cmd.Dir = l.dir
	cmd.Env = append([]string{roleVariable + "=command", "GORACE=atexit_sleep_ms=0", "PATH=" + os.Getenv("PATH")}, l.env...)
	for _, name := range []string{"HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"} {
		cmd.Env = append(cmd.Env, name+"="+l.dir)
	}
	for _, name := range []string{"SYSTEMROOT", "GOCOVERDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// run runs the command to its end, and checks the exit status.
func (l *lab) run(status int, args ...string) (stdout, stderr string) {
	l.Helper()
	return l.feed("", status, args...)
}

func (l *lab) feed(stdin string, status int, args ...string) (stdout, stderr string) {
	l.Helper()
	var out, errs bytes.Buffer
	cmd := l.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	if got := exitStatus(l.T, cmd.Run()); got != status {
		l.Fatalf("%q exited with %d, want %d\nstdout: %s\nstderr: %s", args, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func exitStatus(t *testing.T, err error) int {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	must(t, err)
	return 0
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func marshal(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.300q", err, text)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%.3000q", part, text)
		}
	}
}

// squeeze makes a table's padding single spaces.
func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }
