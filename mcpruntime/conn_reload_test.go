package mcpruntime_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestReloadUnderSteadyCalls(t *testing.T) {
	servers, children := make([]mcpruntime.Server, 10), make([]*testserver.Child, 10)
	for i := range servers {
		servers[i], children[i] = child(t, []string{"legacy", "modern"}[i%2])
		servers[i].Name = fmt.Sprint("s", i)
	}
	s := open(t, servers...)
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	var calls [10]atomic.Int32
	for i := range 20 {
		callers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				args := fmt.Sprintf(`{"caller":%d,"n":%d}`, i, n)
				res, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: fmt.Sprintf("mcp__s%d__echo", i%10), Arguments: []byte(args)})
				if err != nil || res.Text() != args {
					t.Errorf("the call %s gave %+v, %v", args, res, err)
				}
				calls[i%10].Add(1)
			}
		})
	}
	steady := func() {
		for i := range calls {
			before := calls[i].Load()
			until(t, "calls flow", func() bool { return calls[i].Load() > before+5 })
		}
	}
	steady()
	servers[3].Stdio.Args = []string{"changed"}
	noError(t, s.SetServers(servers))
	steady()
	for range 20 {
		noError(t, s.SetServers(servers))
		time.Sleep(time.Millisecond)
	}
	sameList(t, "arguments", infoOf(t, s, "s3").Args, "changed")
	for i, c := range children {
		notedTimes(t, c.Notes, "pids", map[bool]int{false: 1, true: 2}[i == 3])
	}
	awaitExit(t, children[3].Noted("pids")[0])
}

func TestRemovedServerFinishesItsCalls(t *testing.T) {
	s, c := openChild(t, "conn/gated-act")
	call := callLater(t.Context(), s, "srv", "act")
	c.Await(t, "held", 1)
	noError(t, s.SetServers(nil))
	sameList(t, "tools", toolsOf(t, s))
	failWith(t, mcpruntime.ErrNotFound, s, "echo", "")
	c.Note("go", "")
	noError(t, (<-call).Err)
	awaitExit(t, c.Noted("pids")...)
}

func TestCloseEndsARemovedServerThatIsStillBusy(t *testing.T) {
	for _, sharing := range []mcpruntime.Sharing{mcpruntime.PerSession, mcpruntime.Global} {
		server, c := child(t, "fault/hangs")
		server.Sharing = sharing
		m := newManager(t, nil)
		s := newSession(t, m, trusting(server))
		call := callLater(t.Context(), s, "srv", "act")
		c.Await(t, "acts", 1)
		noError(t, s.SetServers(nil))
		noError(t, m.Close())
		if err := (<-call).Err; !errors.Is(err, mcpruntime.ErrClosed) || running(t, c.Noted("pids")[0]) {
			t.Errorf("%s: error = %v, or the process survived", sharing, err)
		}
	}
}

func TestReloadCancelsAStartupAndMovesItsCallers(t *testing.T) {
	stalled, c := child(t, "conn/gated-list")
	s, events := openAs(t, newManager(t, nil), "", stalled, named("removed", stalled))
	call := callLater(t.Context(), s, "srv", "echo")
	c.Await(t, "held", 2)
	noError(t, s.SetServers([]mcpruntime.Server{remote(t, &testserver.Server{})}))
	noError(t, (<-call).Err)
	awaitExit(t, c.Noted("pids")...)
	noError(t, s.Close())
	sameList(t, "the removed server's states", statesHeard(events, "removed"), mcpruntime.StateStarting, mcpruntime.StateCancelled)
	sameList(t, "the replaced server's states", statesHeard(events, "srv"),
		mcpruntime.StateStarting, mcpruntime.StateCancelled, mcpruntime.StateStarting, mcpruntime.StateConnected)
	sameList(t, "ready", awaitEvent(t, events, mcpruntime.EventStartupDone).Startup.Ready, "srv")
}

func TestStatusNeverShowsAReplacedEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, events := openAs(t, newManager(t, nil), "", asRequired(slowToStart("srv", 0)))
		noError(t, s.SetServers([]mcpruntime.Server{slowToStart("srv", time.Second)}))
		if got := stateOf(t, s, "srv"); got.State != mcpruntime.StateStarting || got.Tools != 0 || got.Info.Name != "" {
			t.Errorf("status = %+v", got)
		}
		noError(t, s.WaitForServer(t.Context(), "srv"))
		lazy := slowToStart("srv", 0)
		lazy.Lazy = true
		noError(t, s.SetServers([]mcpruntime.Server{lazy}))
		noError(t, s.SetServers([]mcpruntime.Server{{Name: "srv", Disabled: true}}))
		noError(t, s.Close())
		sameList(t, "states", statesHeard(events, "srv"), mcpruntime.StateStarting, mcpruntime.StateConnected,
			mcpruntime.StateStarting, mcpruntime.StateConnected, mcpruntime.StateNotStarted, mcpruntime.StateDisabled)
	})
}

func TestBadReloadChangesNothing(t *testing.T) {
	server, c := child(t, "legacy")
	s := open(t, server)
	before := catalogOf(t, s)
	errorSays(t, s.SetServers([]mcpruntime.Server{named("other", server), {Name: "bad"}}), `"bad"`)
	errorSays(t, s.SetServers([]mcpruntime.Server{server, server}), "twice")
	if catalogOf(t, s) != before {
		t.Error("the catalog changed")
	}
	echoes(t, s, "srv")
	notedTimes(t, c.Notes, "pids", 1)
}

func TestReloadKeepsPolicyAndConnections(t *testing.T) {
	server, c := child(t, "legacy")
	s, events := openAs(t, newManager(t, nil), "", server)
	version := catalogOf(t, s).Version()
	s.SetPolicy(mcpruntime.Policy{NeverAsk: true})
	server.CallTimeout = time.Minute
	noError(t, s.SetServers([]mcpruntime.Server{server}))
	failWith(t, mcpruntime.ErrDenied, s, "act", "")
	if got := catalogOf(t, s).Version(); got != version {
		t.Errorf("the version went from %d to %d", version, got)
	}
	server.BlockTools = []string{"act"}
	noError(t, s.SetServers([]mcpruntime.Server{server}))
	sameList(t, "tools", toolsOf(t, s), "echo", "info")
	noError(t, s.Close())
	notedTimes(t, c.Notes, "pids", 1)
	sameList(t, "states", statesHeard(events, "srv"), mcpruntime.StateStarting, mcpruntime.StateConnected)
	if err := s.SetServers(nil); !errors.Is(err, mcpruntime.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
