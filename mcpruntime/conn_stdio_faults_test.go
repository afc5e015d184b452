package mcpruntime_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func init() {
	type server = testserver.Server
	type handlers = map[string]testserver.Handler
	numericID := regexp.MustCompile(`"id":(\d+)}$`)
	maps.Copy(scenarios, map[string]*server{
		"fault/noisy": {
			OnStart: func(s *server) { s.Write("Server listening on stdio\n") },
			Frame:   func(m string) string { return "42\n{\"level\":\"info\"}\n\xff\x00[\n" + m + "\n" },
		},
		"fault/windows-text": {
			OnStart: func(s *server) { s.Write("\xef\xbb\xbf") },
			Frame:   func(m string) string { return m + " \r\n\r\n" },
		},
		"fault/no-newline": {Frame: func(m string) string {
			return "upstream said: " + strings.Replace(m, "llo", "lp", 1) + "\n\x1b[2K\rLoading..." + m + "\n"
		}},
		"fault/stderr-flood": {OnStart: func(*server) { fmt.Fprint(os.Stderr, strings.Repeat("x", 8<<20)) }},
		"fault/deaf": {OnMessage: func(r *testserver.Request) {
			if r.Name == "act" {
				testserver.Linger()
			}
		}},
		"fault/oversized": {Act: func(*testserver.Request) (string, error) {
			return `{"content":[{"type":"text","text":"` + strings.Repeat("x", 64<<20) + `"}]}`, nil
		}},
		"fault/string-ids":       {Frame: func(m string) string { return numericID.ReplaceAllString(m, `"id":"$1"}`) + "\n" }},
		"fault/answers-twice":    {Frame: func(m string) string { return m + "\n" + m + "\n" + `{"jsonrpc":"2.0","id":999,"result":{}}` + "\n" }},
		"fault/dies-at-launch":   {OnStart: func(*server) { fmt.Fprintln(os.Stderr, "\x1b[31mWEATHER_KEY is not set"); os.Exit(3) }},
		"fault/ignores-discover": {Handlers: handlers{"server/discover": testserver.Hang}},
		"fault/dies-of-discover": {Handlers: handlers{"server/discover": testserver.Exit(1)}},
		"fault/never-lists":      {Handlers: handlers{"tools/list": testserver.Hang}},
		"fault/never-reads":      {OnStart: func(s *server) { writesToStderr("waiting for the database")(s); testserver.Linger() }},
		"fault/dies-acting":      {Act: testserver.Exit(1)},
		"fault/has-child":        {OnStart: startGrandchild, Act: testserver.Exit(1)},
		"fault/grandchild":       {OnStart: func(*server) { testserver.Linger() }},
		"fault/stubborn":         {OnStart: func(*server) { signal.Ignore(syscall.SIGTERM) }, OnEOF: func(*server) { testserver.Linger() }},
		"fault/host":             {OnStart: hostStubbornServer},
		"fault/hangs":            {Act: testserver.Hang},
		"fault/unknown-block":    {Act: testserver.Reply(`{"content":[{"type":"hologram"},7,{"type":"text","text":"kept"}]}`)},
		"fault/big-numbers": {Tools: func(*testserver.Request) []string {
			return []string{`{"name":"echo","x-new":1,"inputSchema":{"type":"object","properties":{"z":{},"id":{"type":"integer","maximum":9223372036854775807}}}}`}
		}},
		"fault/bare-error": {Act: func(r *testserver.Request) (string, error) {
			r.Send(`{"jsonrpc":"2.0","id":` + string(r.ID) + `,"error":"quota used up"}`)
			return "", testserver.ErrSilent
		}},
	})
}

// asScenario returns this child's environment, for another scenario.
func asScenario(from, to string) map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if env[name] = value; value == from {
			env[name] = to
		}
	}
	return env
}

// startGrandchild starts a process that holds the server's output open.
func startGrandchild(s *testserver.Server) {
	cmd := exec.Command(os.Args[0])
	for name, value := range asScenario("fault/has-child", "fault/grandchild") {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	s.Note("grandchildren", strconv.Itoa(cmd.Process.Pid))
}

func hostStubbornServer(s *testserver.Server) {
	stdio := &mcpruntime.Stdio{Command: os.Args[0], Env: asScenario("fault/host", "fault/stubborn")}
	if _, err := mcpruntime.NewManager(nil).NewSession(context.Background(), trusting(mcpruntime.Server{Name: "srv", Stdio: stdio, Required: true})); err != nil {
		panic(err)
	}
	s.Note("hosting", "")
	testserver.Linger()
}

func TestStdioServerOfEachEra(t *testing.T) {
	for scenario, version := range map[string]string{"legacy": testserver.Legacy, "modern": testserver.Modern} {
		s, _ := openChild(t, scenario)
		sameList(t, "tools", toolsOf(t, s), "act", "echo", "info")
		echoes(t, s, "srv")
		if got := stateOf(t, s, "srv"); got.ProtocolVersion != version || got.Origin != "stdio" || got.Info.Name != "testserver" || got.Tools != 3 {
			t.Errorf("%s: status = %+v", scenario, got)
		}
	}
}

func TestUntidyStdioServersWork(t *testing.T) {
	for _, scenario := range []string{"windows-text", "no-newline", "stderr-flood", "string-ids", "answers-twice"} {
		t.Run(scenario, func(t *testing.T) {
			s, c := openChild(t, "fault/"+scenario)
			echoes(t, s, "srv")
			echoes(t, s, "srv")
			notedTimes(t, c.Notes, "pids", 1)
		})
	}
}

func TestStrayOutputIsLogged(t *testing.T) {
	var log sharedText
	server, _ := child(t, "fault/noisy")
	m := newManager(t, &mcpruntime.ManagerOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	echoes(t, newSession(t, m, trusting(server)), "srv")
	if !strings.Contains(log.String(), "Server listening") {
		t.Errorf("log = %q", log.String())
	}
}

func TestCallTimesOutWhenServerStopsReading(t *testing.T) {
	t.Parallel()
	server, _ := child(t, "fault/deaf")
	server.CallTimeout = time.Second
	s := open(t, server)
	succeed(t, s, "srv", "act", "")
	failWith(t, mcpruntime.ErrTimeout, s, "echo", `{"v":"`+strings.Repeat("x", 1<<20)+`"}`)
}

func TestOversizedReplyCostsOneCall(t *testing.T) {
	s, c := openChild(t, "fault/oversized")
	if res := failWith(t, mcpruntime.ErrTooLarge, s, "act", ""); !res.MayHaveRun {
		t.Error("MayHaveRun is false")
	}
	echoes(t, s, "srv")
	notedTimes(t, c.Notes, "pids", 1)
}

func TestLaunchFailureIsExplained(t *testing.T) {
	dying, _ := child(t, "fault/dies-at-launch")
	healthy, _ := child(t, "legacy")
	s := open(t, dying, named("other", healthy))
	echoes(t, s, "other")
	res := failWith(t, mcpruntime.ErrUnavailable, s, "echo", "")
	errorSays(t, res.Err, `"srv"`, "code 3", "WEATHER_KEY is not set")
	if exit, ok := errors.AsType[*mcpruntime.ExitError](res.Err); !ok || exit.Code != 3 || res.MayHaveRun {
		t.Errorf("exit = %v, MayHaveRun = %v", exit, res.MayHaveRun)
	}
	if strings.Contains(res.Err.Error(), "\x1b") {
		t.Errorf("the error %q can drive a terminal", res.Err)
	}
}

func TestMissingProgram(t *testing.T) {
	s := open(t, mcpruntime.Server{Name: "srv", Stdio: &mcpruntime.Stdio{Command: "mcpmoor-no-such-program"}})
	errorSays(t, failWith(t, exec.ErrNotFound, s, "echo", "").Err, "mcpmoor-no-such-program")
}

func TestServerThatIgnoresTheProbeIsOpenedWithItOnce(t *testing.T) {
	t.Parallel()
	s, c := openChild(t, "fault/ignores-discover")
	echoes(t, s, "srv")
	noError(t, s.Reconnect(soon(t), "srv"))
	c.Await(t, "methods", 7)
	if n := timesSent(c.Notes, "server/discover"); n != 2 {
		t.Errorf("it was probed %d times, want once at the start and once as that process was stopped", n)
	}
}

func TestServerThatDiesOfTheProbe(t *testing.T) {
	s, c := openChild(t, "fault/dies-of-discover")
	echoes(t, s, "srv")
	noError(t, s.Reconnect(soon(t), "srv"))
	notedTimes(t, c.Notes, "pids", 3)
}

func TestStalledServerDelaysNoOther(t *testing.T) {
	stalled, _ := child(t, "fault/never-lists")
	healthy, _ := child(t, "legacy")
	s := open(t, named("a", stalled), healthy)
	res, err := s.CallTool(soon(t), &mcpruntime.Call{Name: "mcp__srv__echo"})
	noError(t, err)
	noError(t, res.Err)
	inState(t, s, "a", mcpruntime.StateStarting)
}

func TestStartupTimeoutDoesNotWaitForTheProcessToStop(t *testing.T) {
	t.Parallel()
	server, c := child(t, "fault/never-reads")
	server.StartupTimeout = 2 * time.Second
	s, _ := openAs(t, managerWithChildStarted(t, server, c), "", server)
	err := s.WaitForServer(soon(t), "srv")
	errorSays(t, err, "raise StartupTimeout", "waiting for the database")
	if timeout, ok := errors.AsType[*mcpruntime.TimeoutError](err); !ok || timeout.After != 2*time.Second || !errors.Is(err, mcpruntime.ErrUnavailable) {
		t.Errorf("error = %#v", err)
	}
	pid := c.Noted("pids")[0]
	if !running(t, pid) {
		t.Error("the failure waited for the process")
	}
	noError(t, s.Close())
	if running(t, pid) {
		t.Error("Close did not wait for the process")
	}
}

func TestCrashRestartsWithoutReplay(t *testing.T) {
	s, c := openChild(t, "fault/dies-acting")
	before := catalogOf(t, s).Version()
	if res := failWith(t, mcpruntime.ErrOutcomeUnknown, s, "act", ""); !res.MayHaveRun {
		t.Error("MayHaveRun is false")
	}
	sameList(t, "the dead server's tools", toolsOf(t, s), "act", "echo", "info")
	echoes(t, s, "srv")
	notedTimes(t, c.Notes, "acts", 1)
	if after := catalogOf(t, s).Version(); after != before {
		t.Errorf("the catalog's version went from %d to %d", before, after)
	}
}

func TestServerKilledWhileIdle(t *testing.T) {
	s, c := openChild(t, "legacy")
	killServer(t, pidOf(t, s, "srv"))
	awaitState(t, s, "srv", mcpruntime.StateFailed)
	var calls []<-chan *mcpruntime.Result
	for range 10 {
		calls = append(calls, callLater(t.Context(), s, "srv", "echo"))
	}
	for _, call := range calls {
		noError(t, (<-call).Err)
	}
	notedTimes(t, c.Notes, "pids", 2)
}

func TestCrashHiddenByAGrandchild(t *testing.T) {
	t.Parallel()
	s, c := openChild(t, "fault/has-child")
	failWith(t, mcpruntime.ErrOutcomeUnknown, s, "act", "")
	awaitExit(t, c.Noted("grandchildren")...)
}

func TestCloseEndsGrandchildren(t *testing.T) {
	s, c := openChild(t, "fault/has-child")
	echoes(t, s, "srv")
	noError(t, s.Close())
	awaitExit(t, c.Noted("grandchildren")...)
}

func TestCloseEndsStubbornServersInParallel(t *testing.T) {
	t.Parallel()
	server, c := child(t, "fault/stubborn")
	s := open(t, named("a", server), named("b", server), named("c", server))
	catalogOf(t, s)
	noError(t, s.Close()) // One after another, they would outlast its bound.
	for _, pid := range c.Await(t, "pids", 3) {
		if running(t, pid) {
			t.Errorf("process %s survived", pid)
		}
	}
}

func TestKilledHostLeavesNoServer(t *testing.T) {
	t.Parallel()
	c := testserver.NewChild(t, "fault/host")
	host := exec.Command(c.Command)
	host.Env = c.Environ()
	noError(t, host.Start())
	t.Cleanup(func() { _ = host.Process.Kill(); _ = host.Wait() })
	c.Await(t, "hosting", 1)
	noError(t, host.Process.Kill())
	awaitExit(t, c.Await(t, "pids", 2)...)
}

func TestChildGetsOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("BILLING_SECRET", "s3")
	server, _ := child(t, "legacy")
	server.Stdio.Env["MINE"], server.Stdio.Args = "1", []string{"a b", "$HOME"}
	info := infoOf(t, open(t, server), "srv")
	if !slices.Contains(info.Env, "MINE=1") || !slices.Contains(info.Env, "PATH="+os.Getenv("PATH")) || slices.Contains(info.Env, "BILLING_SECRET=s3") {
		t.Errorf("environment = %q", info.Env)
	}
	sameList(t, "arguments", info.Args, "a b", "$HOME")
}

func TestTimeoutCancelsOneCall(t *testing.T) {
	t.Parallel()
	server, c := child(t, "fault/hangs")
	server.CallTimeout = time.Second
	s := open(t, server)
	errorSays(t, failWith(t, mcpruntime.ErrTimeout, s, "act", "").Err, "raise CallTimeout")
	c.Await(t, "cancelled", 1)
	server.CallTimeout = 0
	noError(t, s.SetServers([]mcpruntime.Server{server}))
	echoes(t, s, "srv")
	notedTimes(t, c.Notes, "pids", 1)
}

func TestUnknownContentBlockCostsOnlyItself(t *testing.T) {
	s, _ := openChild(t, "fault/unknown-block")
	if got := succeed(t, s, "srv", "act", ""); !strings.Contains(got, "kept") {
		t.Errorf("text = %q", got)
	}
}

func TestLargeIntegersAndKeyOrderAreExact(t *testing.T) {
	s, _ := openChild(t, "fault/big-numbers")
	const args = `{"z":1.0,"id":9007199254740993}`
	if got := succeed(t, s, "srv", "echo", args); got != args {
		t.Errorf("arguments = %s", got)
	}
	if got, want := string(catalogOf(t, s).Tools()[0].Definition), scenarios["fault/big-numbers"].Tools(nil)[0]; got != want {
		t.Errorf("definition = %s, want %s", got, want)
	}
}

func TestErrorGivenAsAString(t *testing.T) {
	s, _ := openChild(t, "fault/bare-error")
	errorSays(t, failWith(t, mcpruntime.ErrServer, s, "act", "").Err, "quota used up")
	echoes(t, s, "srv")
}
