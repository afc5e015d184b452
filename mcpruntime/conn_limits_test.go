package mcpruntime_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func init() {
	scenarios["conn/long-goodbye"] = &testserver.Server{OnStart: func(*testserver.Server) {
		fmt.Fprint(os.Stderr, strings.Repeat("x", 1<<20), "0123456789")
		os.Exit(1)
	}}
	scenarios["conn/sized"] = sizedServer()
}

// sizedServer answers with a message of the size, or the depth, that it is asked for.
func sizedServer() *testserver.Server {
	return &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		var size, depth int
		if _, err := fmt.Sscanf(string(r.Arguments), `{"size":%d,"depth":%d}`, &size, &depth); err != nil {
			return "", err
		}
		message := `{"jsonrpc":"2.0","id":` + string(r.ID) + `,"result":{"content":[],"x":` + strings.Repeat("[", depth-2) + `"%s"` + strings.Repeat("]", depth-2) + "}}"
		r.Send(fmt.Sprintf(message, strings.Repeat("x", size-len(message)+2)))
		return "", testserver.ErrSilent
	}}
}

func limited(t *testing.T, limits mcpruntime.Limits, server mcpruntime.Server) *mcpruntime.Session {
	t.Helper()
	return newSession(t, newManager(t, &mcpruntime.ManagerOptions{Limits: limits}), trusting(server))
}

func TestMessageSizeAndDepthAtTheirEdges(t *testing.T) {
	local, _ := child(t, "conn/sized")
	for _, server := range []mcpruntime.Server{local, remote(t, sizedServer())} {
		s := limited(t, mcpruntime.Limits{MessageBytes: 4096, JSONDepth: 20}, server)
		errorSays(t, failWith(t, mcpruntime.ErrTooLarge, s, "act", `{"size":4097,"depth":20}`).Err, "4096")
		errorSays(t, failWith(t, mcpruntime.ErrTooLarge, s, "act", `{"size":4096,"depth":21}`).Err, "20")
		succeed(t, s, "srv", "act", `{"size":4096,"depth":20}`)
		nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
		succeed(t, s, "srv", "echo", nested(20))
		failWith(t, mcpruntime.ErrInvalidArguments, s, "echo", nested(21))
	}
}

func TestListLimitsAtTheirEdges(t *testing.T) {
	server := remote(t, cursorChain("1", "2", ""))
	s := limited(t, mcpruntime.Limits{ListPages: 3, Tools: 3}, server)
	sameList(t, "tools", toolsOf(t, s), "t0", "t1", "t2")
	noError(t, problemsOf(t, s))
	for setting, limits := range map[string]mcpruntime.Limits{"Limits.ListPages": {ListPages: 2}, "Limits.Tools": {Tools: 2}} {
		s := limited(t, limits, server)
		sameList(t, "tools", toolsOf(t, s), "t0", "t1")
		errorSays(t, problemsOf(t, s), setting)
	}

	endless := pagedServer(func(_ *testserver.Request, page int) (string, error) { return pageOf(page, strconv.Itoa(page+1)), nil })
	errorSays(t, problemsOf(t, limited(t, mcpruntime.Limits{MessageBytes: 1000}, remote(t, endless))), "Limits.MessageBytes")

	s = open(t, remote(t, &testserver.Server{Tools: toolsNamed(strings.Repeat("a", 1024), strings.Repeat("b", 1025))}))
	sameList(t, "tools", toolsOf(t, s), strings.Repeat("a", 1024))
	errorSays(t, problemsOf(t, s), "longer than 1024")
}

func TestStderrTailIsBounded(t *testing.T) {
	server, _ := child(t, "conn/long-goodbye")
	for _, size := range []int{9, 32 << 10} {
		err := limited(t, mcpruntime.Limits{StderrBytes: size}, server).WaitForServer(soon(t), "srv")
		errorSays(t, err, "123456789")
		if exit, ok := errors.AsType[*mcpruntime.ExitError](err); !ok || len(exit.Stderr) != size {
			t.Errorf("the tail is not %d bytes", size)
		}
	}
}

func TestConnectionCaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		server := backend.Declare("srv")
		m := newManager(t, &mcpruntime.ManagerOptions{Limits: mcpruntime.Limits{Connections: 3, TenantConnections: 2}})
		start := func(tenant string) (*mcpruntime.Session, error) {
			s, _ := openAs(t, m, tenant, server)
			return s, s.WaitForServer(t.Context(), "srv")
		}
		first, _ := start("a")
		_, err := start("a")
		noError(t, err)
		third, err := start("a")
		errorSays(t, err, "Limits.TenantConnections")
		_, err = start("b")
		noError(t, err)
		_, err = start("b")
		errorSays(t, err, "Limits.Connections")
		for range 10 { // Being refused is no crash loop.
			failWith(t, mcpruntime.ErrUnavailable, third, "echo", "")
		}
		noError(t, first.Close())
		echoes(t, third, "srv")
	})
}

func TestCapClosesTheIdlestSharedConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		server := asRequired(backend.Declare("srv"))
		server.Sharing = mcpruntime.PerTenant
		m := newManager(t, &mcpruntime.ManagerOptions{Limits: mcpruntime.Limits{Connections: 3}})
		var sessions []*mcpruntime.Session
		for i := range 4 {
			s, _ := openAs(t, m, strconv.Itoa(i), server)
			if sessions = append(sessions, s); i == 0 {
				go func() {
					_, _ = s.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__srv__wait", Arguments: []byte(`{"seconds":60}`)})
				}()
			}
			time.Sleep(time.Second)
		}
		for i, want := range []mcpruntime.State{mcpruntime.StateConnected, mcpruntime.StateNotStarted, mcpruntime.StateConnected, mcpruntime.StateConnected} {
			inState(t, sessions[i], "srv", want)
		}
		echoes(t, sessions[1], "srv")
		inState(t, sessions[2], "srv", mcpruntime.StateNotStarted)
	})
}

func TestIdleSharedConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		shared := backend.Declare("srv")
		shared.Sharing = mcpruntime.Global
		m := newManager(t, nil)
		s := newSession(t, m, trusting(shared, backend.Declare("own")))
		succeed(t, s, "srv", "wait", `{"seconds":400,"every":100}`)
		time.Sleep(5*time.Minute - time.Second)
		inState(t, s, "srv", mcpruntime.StateConnected)
		time.Sleep(2 * time.Second)
		if n := len(toolsOf(t, s)); n != 6 {
			t.Errorf("%d tools", n)
		}
		inState(t, s, "srv", mcpruntime.StateNotStarted)
		inState(t, s, "own", mcpruntime.StateConnected)
		echoes(t, s, "srv")
		noError(t, s.Close())
		time.Sleep(5*time.Minute + time.Second)
		if stats := m.Stats(); stats.Connections != 0 || stats.IdleClosed != 2 || stats.Dials != 3 {
			t.Errorf("stats = %+v", stats)
		}
	})
}

func TestShutdownDrainsCalls(t *testing.T) {
	for deadline, want := range map[time.Duration]error{time.Minute: nil, time.Second: context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			backend, _ := inMemory()
			m := newManager(t, nil)
			s := newSession(t, m, trusting(backend.Declare("srv")))
			call, shutdown := make(chan error), make(chan error)
			go func() {
				_, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__srv__wait", Arguments: []byte(`{"seconds":10}`)})
				call <- err
			}()
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			go func() { shutdown <- m.Shutdown(ctx) }()
			synctest.Wait()

			_, err := m.NewSession(t.Context(), nil)
			if late := (<-callLater(t.Context(), s, "srv", "echo")).Err; !errors.Is(err, mcpruntime.ErrClosed) || !errors.Is(late, mcpruntime.ErrClosed) || m.Stats().InFlight != 1 {
				t.Errorf("a new Session gave %v and a new call %v, with %+v", err, late, m.Stats())
			}
			if callErr, err := <-call, <-shutdown; !errors.Is(err, want) || (callErr == nil) != (want == nil) {
				t.Errorf("the call gave %v, and Shutdown %v", callErr, err)
			}
		})
	}
}

func TestStatsAndDialEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		events := new(mcptest.Recorder)
		m := newManager(t, &mcpruntime.ManagerOptions{Sink: events})
		s := newSession(t, m, trusting(backend.Declare("srv"), refusing("down", "no")))
		failWith(t, mcpruntime.ErrOutcomeUnknown, s, "crash", "")
		echoes(t, s, "srv")
		synctest.Wait()
		want := mcpruntime.Stats{Sessions: 1, Connections: 1, Calls: 2, FailedCalls: 1, Dials: 3, FailedDials: 1, LostConnections: 1}
		if got := m.Stats(); got != want || len(events.Events(mcpruntime.EventDial)) != 3 {
			t.Errorf("stats = %+v, want %+v and three dial events", got, want)
		}
	})
}
