package mcpruntime_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func init() {
	scenarios["conn/gated-list"] = &testserver.Server{Handlers: map[string]testserver.Handler{"tools/list": gated}}
	scenarios["conn/gated-act"] = &testserver.Server{Act: gated}
}

// slowToStart declares an in-memory server that takes a while to connect.
func slowToStart(name string, delay time.Duration) mcpruntime.Server {
	backend, _ := inMemory()
	server := backend.Declare(name)
	dial := server.Transport
	server.Transport = func(ctx context.Context) (mcp.Transport, error) {
		select {
		case <-time.After(delay):
			return dial(ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return server
}

func refusing(name, why string) mcpruntime.Server {
	backend, _ := inMemory()
	backend.Refuse(errors.New(why))
	return backend.Declare(name)
}

func asRequired(server mcpruntime.Server) mcpruntime.Server {
	server.Required = true
	return server
}

func tookExactly(t *testing.T, began time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(began); got != want {
		t.Fatalf("it took %v, want %v", got, want)
	}
}

func TestServersStartInParallelAndOnlyRequiredOnesHoldUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		s := open(t, asRequired(slowToStart("a", 2*time.Second)), asRequired(slowToStart("b", 3*time.Second)), slowToStart("c", 9*time.Second))
		tookExactly(t, began, 3*time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		partial, err := s.Catalog(ctx)
		noError(t, err)
		sameList(t, "starting", partial.Starting(), "c")
		whole := catalogOf(t, s)
		tookExactly(t, began, 9*time.Second)
		if len(partial.Tools()) != 6 || len(whole.Tools()) != 9 || whole.Starting() != nil || whole.Version() <= partial.Version() {
			t.Errorf("%d tools and then %d, with %q starting", len(partial.Tools()), len(whole.Tools()), whole.Starting())
		}
	})
}

func TestRequiredErrorNamesEveryFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newManager(t, nil)
		_, err := m.NewSession(t.Context(), trusting(
			asRequired(refusing("a", "no route")), asRequired(slowToStart("b", time.Hour)), asRequired(slowToStart("fine", 0)), refusing("optional", "down"),
			mcpruntime.Server{Name: "c", Required: true, Err: errors.New("TOKEN is not set")}, mcpruntime.Server{Name: "off", Required: true, Disabled: true}))
		errorSays(t, err, `"a"`, "no route", `"b"`, "30s", "raise StartupTimeout", `"c"`, "TOKEN is not set")
		if failed, ok := errors.AsType[*mcpruntime.RequiredError](err); !ok || len(failed.Servers) != 3 || !errors.Is(err, mcpruntime.ErrTimeout) {
			t.Errorf("error = %#v", err)
		}
		if stats := m.Stats(); stats.Sessions != 0 || stats.Connections != 0 {
			t.Errorf("stats = %+v", stats)
		}
	})
}

func TestNewSessionGivesUpWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := newManager(t, nil).NewSession(ctx, trusting(asRequired(slowToStart("slow", time.Hour))))
		if errorSays(t, err, "slow"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error = %v", err)
		}
	})
}

func TestStartupEventsAndSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lazy := slowToStart("lazy", 0)
		lazy.Lazy = true
		s, events := openAs(t, newManager(t, nil), "", slowToStart("ready", 0), refusing("failed", "down"), slowToStart("slow", 10*time.Second),
			lazy, mcpruntime.Server{Name: "off", Disabled: true})
		time.Sleep(time.Second)
		if len(events.Events(mcpruntime.EventStartupDone)) != 0 {
			t.Fatal("the summary came while a server was starting")
		}
		s.CancelStartup()
		summary := awaitEvent(t, events, mcpruntime.EventStartupDone).Startup
		sameList(t, "ready", summary.Ready, "ready")
		sameList(t, "failed", summary.Failed, "failed")
		sameList(t, "cancelled", summary.Cancelled, "slow")
		sameList(t, "ready's states", statesHeard(events, "ready"), mcpruntime.StateStarting, mcpruntime.StateConnected)
		sameList(t, "failed's states", statesHeard(events, "failed"), mcpruntime.StateStarting, mcpruntime.StateFailed)
		inState(t, s, "lazy", mcpruntime.StateNotStarted)
		inState(t, s, "off", mcpruntime.StateDisabled)
		sameList(t, "starting", catalogOf(t, s).Starting())
		inState(t, s, "slow", mcpruntime.StateCancelled)

		noError(t, s.WaitForServer(t.Context(), "slow"))
		noError(t, s.Close())
		sameList(t, "slow's states", statesHeard(events, "slow"),
			mcpruntime.StateStarting, mcpruntime.StateCancelled, mcpruntime.StateStarting, mcpruntime.StateConnected)
		if n := len(events.Events(mcpruntime.EventStartupDone)); n != 1 {
			t.Errorf("%d summaries", n)
		}
	})
}

func TestCancelStartupEndsTheProcess(t *testing.T) {
	s, c := openChild(t, "conn/gated-list")
	c.Await(t, "held", 1)
	s.CancelStartup()
	awaitExit(t, c.Noted("pids")...)
}

func TestCloseEndsAStartup(t *testing.T) {
	server, c := child(t, "conn/gated-list")
	s, events := openAs(t, newManager(t, nil), "", server)
	call := callLater(t.Context(), s, "srv", "echo")
	c.Await(t, "held", 1)
	noError(t, s.Close())
	if err := (<-call).Err; !errors.Is(err, mcpruntime.ErrClosed) {
		t.Errorf("the waiting call got %v", err)
	}
	sameList(t, "states", statesHeard(events, "srv"), mcpruntime.StateStarting, mcpruntime.StateCancelled)
	sameList(t, "cancelled", awaitEvent(t, events, mcpruntime.EventStartupDone).Startup.Cancelled, "srv")
}

func TestOneSessionCannotCancelAnothersStartup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, server := newManager(t, nil), slowToStart("srv", 5*time.Second)
		server.Sharing = mcpruntime.PerTenant
		cancelling, waiting := newSession(t, m, trusting(server)), newSession(t, m, trusting(server))
		cancelling.CancelStartup()
		inState(t, cancelling, "srv", mcpruntime.StateCancelled)
		sameList(t, "tools", toolsOf(t, waiting), "crash", "echo", "wait")
		inState(t, cancelling, "srv", mcpruntime.StateConnected)

		server.Name = "second"
		newSession(t, m, trusting(server)).CancelStartup()
		server.Lazy = true
		sameList(t, "a later Session's tools", toolsOf(t, newSession(t, m, trusting(server))), "crash", "echo", "wait")
	})
}

func TestACallersDeadlineDoesNotEndASlowStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := slowToStart("srv", 10*time.Second)
		server.Lazy, server.CallTimeout = true, 2*time.Second
		s, began := open(t, server), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := (<-callLater(ctx, s, "srv", "echo")).Err; !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("error = %v", err)
		}
		succeed(t, s, "srv", "wait", `{"seconds":1}`) // Its clock starts when it is sent.
		tookExactly(t, began, 11*time.Second)
	})
}

func TestCallTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		s := open(t, backend.Declare("srv"))
		succeed(t, s, "srv", "wait", `{"seconds":1000,"every":299}`)
		began := time.Now()
		errorSays(t, failWith(t, mcpruntime.ErrTimeout, s, "wait", `{"seconds":301}`).Err, "raise CallTimeout")
		tookExactly(t, began, 300*time.Second)
		began = time.Now()
		errorSays(t, failWith(t, mcpruntime.ErrTimeout, s, "wait", `{"seconds":3601,"every":100}`).Err, "raise MaxCallDuration")
		tookExactly(t, began, time.Hour)
	})
}

func TestCrashLoopBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		s := open(t, backend.Declare("srv"))
		began := time.Now()
		failWith(t, mcpruntime.ErrOutcomeUnknown, s, "crash", "")
		failWith(t, mcpruntime.ErrOutcomeUnknown, s, "crash", "")
		tookExactly(t, began, 0)
		failWith(t, mcpruntime.ErrOutcomeUnknown, s, "crash", "")

		began = time.Now()
		for range 50 {
			errorSays(t, failWith(t, mcpruntime.ErrUnavailable, s, "echo", "").Err, "stopped")
		}
		tookExactly(t, began, 0)
		if backend.Dials() != 3 {
			t.Fatalf("%d dials", backend.Dials())
		}

		for range 200 {
			callTool(t, s, "srv", "crash", "")
			time.Sleep(time.Second)
		}
		if backend.Dials() != 8 {
			t.Fatalf("%d dials, want the crash-loop limit", backend.Dials())
		}
		noError(t, s.Reconnect(t.Context(), "srv"))
		for range 20 { // An answer between crashes shows that it is no loop.
			echoes(t, s, "srv")
			failWith(t, mcpruntime.ErrOutcomeUnknown, s, "crash", "")
		}
	})
}

func TestLongUptimeEndsACrashLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		s := open(t, backend.Declare("srv"))
		for range 20 {
			noError(t, s.WaitForServer(t.Context(), "srv"))
			time.Sleep(time.Minute)
			backend.Drop()
			synctest.Wait()
		}
	})
}

func TestServerThatDiesAtLaunchIsNotLaunchedForEachCall(t *testing.T) {
	s, c := openChild(t, "fault/dies-at-launch")
	for range 40 {
		errorSays(t, failWith(t, mcpruntime.ErrUnavailable, s, "echo", "").Err, "WEATHER_KEY")
	}
	if n := len(c.Noted("pids")); n > 10 {
		t.Errorf("%d launches", n)
	}
}

func TestReconnectEndsCallsInFlight(t *testing.T) {
	s, c := openChild(t, "fault/hangs")
	call := callLater(t.Context(), s, "srv", "act")
	c.Await(t, "acts", 1)
	epoch := stateOf(t, s, "srv").Epoch
	noError(t, s.Reconnect(soon(t), "srv"))
	if err := (<-call).Err; !errors.Is(err, mcpruntime.ErrOutcomeUnknown) || stateOf(t, s, "srv").Epoch == epoch {
		t.Errorf("error = %v, and the epoch is %d", err, epoch)
	}
	notedTimes(t, c.Notes, "pids", 2)
	notedTimes(t, c.Notes, "acts", 1)
}

func TestServersThatCannotBeUsed(t *testing.T) {
	s := open(t, mcpruntime.Server{Name: "off", Disabled: true}, mcpruntime.Server{Name: "broken", Err: errors.New("TOKEN is not set")})
	for name, want := range map[string]error{"off": mcpruntime.ErrNotFound, "absent": mcpruntime.ErrNotFound, "broken": mcpruntime.ErrUnavailable} {
		for _, err := range []error{s.WaitForServer(soon(t), name), s.Reconnect(soon(t), name), s.RefreshTools(soon(t), name), callTool(t, s, name, "echo", "").Err} {
			if !errors.Is(err, want) {
				t.Errorf("%s: error = %v, want %v", name, err, want)
			}
		}
	}
}

func TestInvalidDeclarations(t *testing.T) {
	stdio, token := &mcpruntime.Stdio{Command: "x"}, func(context.Context) (string, error) { return "", nil }
	for want, server := range map[string]mcpruntime.Server{
		"no Name":                 {Stdio: stdio},
		"exactly one":             {Name: "a", Stdio: stdio, HTTP: &mcpruntime.HTTP{}},
		"set exactly one":         {Name: "a"},
		"no Command":              {Name: "a", Stdio: &mcpruntime.Stdio{}},
		"not an http":             {Name: "a", HTTP: &mcpruntime.HTTP{URL: "ftp://u:hunter2@localhost"}},
		"HTTP.Kind":               {Name: "a", HTTP: &mcpruntime.HTTP{URL: "http://localhost", Kind: "ws"}},
		"needs an Identity":       {Name: "a", HTTP: &mcpruntime.HTTP{URL: "http://localhost", Token: token}, Sharing: mcpruntime.Global},
		"unknown Sharing":         {Name: "a", Stdio: stdio, Sharing: "all"},
		"negative":                {Name: "a", Stdio: stdio, CallTimeout: -1},
		"unknown ProtocolVersion": {Name: "a", Stdio: stdio, ProtocolVersion: "2020-01-01"},
		"unknown approval mode":   {Name: "a", Stdio: stdio, Tools: map[string]mcpruntime.ToolSettings{"t": {Approval: "yes"}}},
	} {
		err := server.Validate()
		if errorSays(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error %q has a password", err)
		}
	}
}

// hangsOnProbe is a connection whose server reads nothing from server/discover on.
type hangsOnProbe struct {
	mcp.Transport
	mcp.Connection
	hung atomic.Bool
}

func (h *hangsOnProbe) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	h.Connection, err = h.Transport.Connect(ctx)
	return h, err
}

func (h *hangsOnProbe) Write(ctx context.Context, msg jsonrpc.Message) error {
	if req, ok := msg.(*jsonrpc.Request); ok && req.Method == "server/discover" {
		h.hung.Store(true)
	}
	if h.hung.Load() {
		return nil
	}
	return h.Connection.Write(ctx, msg)
}

func TestAServerThatHangsOnTheProbeStartsWithoutItNextTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		server := backend.Declare("srv")
		dial := server.Transport
		server.Transport = func(ctx context.Context) (mcp.Transport, error) {
			inner, err := dial(ctx)
			return &hangsOnProbe{Transport: inner}, err
		}
		s := open(t, server)
		if err := s.WaitForServer(t.Context(), "srv"); !errors.Is(err, mcpruntime.ErrTimeout) {
			t.Fatalf("the first start: got %v, want a timeout", err)
		}
		began := time.Now()
		noError(t, s.Reconnect(t.Context(), "srv"))
		tookExactly(t, began, 0)
	})
}
