package mcpruntime_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// runOnce is one short run of a host. It returns the server's status, and how long
// the start took.
func runOnce(t *testing.T, store cache.Store, server mcpruntime.Server) (mcpruntime.ServerStatus, time.Duration) {
	m, began := newManager(t, &mcpruntime.ManagerOptions{Cache: store}), time.Now()
	s := newSession(t, m, trusting(server))
	_ = s.WaitForServer(t.Context(), "srv") // The status has the outcome.
	status, took := stateOf(t, s, "srv"), time.Since(began)
	noError(t, m.Close())
	return status, took
}

func TestASlowFirstAnswerDowngradesOneRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var warm atomic.Bool
		server, _ := simulated(t, &testserver.Server{Version: testserver.Modern, Capabilities: quietTools, Handlers: map[string]testserver.Handler{
			"initialize": testserver.Reply(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`),
			"server/discover": func(r *testserver.Request) (string, error) {
				if !warm.Swap(true) {
					return testserver.Hang(r)
				}
				return r.Server.Default(r)
			},
		}})
		store := cache.NewMemory(nil)
		for _, want := range []string{testserver.Legacy, testserver.Modern} {
			if status, _ := runOnce(t, store, server); status.ProtocolVersion != want {
				t.Errorf("version = %q, want %s", status.ProtocolVersion, want)
			}
		}
	})
}

func TestAServerThatTheProbeWedgesStartsAtOnceInLaterRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wedged atomic.Bool
		server, _ := simulated(t, &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
			if wedged.CompareAndSwap(false, x.Message.Method == "server/discover"); wedged.Load() {
				<-x.R.Context().Done()
				return true
			}
			return false
		}})
		store := cache.NewMemory(nil)
		if status, _ := runOnce(t, store, server); !errors.Is(status.Err, mcpruntime.ErrTimeout) {
			t.Fatalf("the first run: %v", status.Err)
		}
		for range 2 {
			wedged.Store(false) // It is started anew.
			if status, took := runOnce(t, store, server); status.State != mcpruntime.StateConnected || took > 0 {
				t.Errorf("it is %s after %v: %v", status.State, took, status.Err)
			}
		}
	})
}

func TestAnUpgradedServerIsProbedAgain(t *testing.T) {
	var upgraded atomic.Bool
	s := open(t, remote(t, &testserver.Server{Version: testserver.Modern,
		Handlers: map[string]testserver.Handler{"initialize": testserver.Reply(`{"protocolVersion":"2025-11-25"}`)},
		HTTP: func(x *testserver.Exchange) bool {
			return upgraded.Load() != (x.R.Header.Get("Mcp-Method") != "") && x.Send(http.StatusBadRequest, "application/json",
				`{"jsonrpc":"2.0","id":1,"error":{"code":-32022,"message":"Unsupported protocol version"}}`)
		}}))
	for _, want := range []string{testserver.Legacy, testserver.Modern} {
		echoes(t, s, "srv")
		if got := stateOf(t, s, "srv").ProtocolVersion; got != want {
			t.Errorf("version = %s, want %s", got, want)
		}
		upgraded.Store(true)
	}
}

func TestAServerThatAnsweredIsNotToldToTakeLonger(t *testing.T) {
	for _, method := range []string{"initialize", "tools/list"} {
		onFakeClock(t, method, func(t *testing.T) {
			server, _ := simulated(t, &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
				if x.Message.Method != method {
					return false
				}
				x.Events("data: {\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{}}\n\n")
				<-x.R.Context().Done()
				return true
			}})
			err := open(t, server).WaitForServer(soon(t), "srv")
			if errorSays(t, err, "no usable answer within 30s", `the id "0"`); strings.Contains(err.Error(), "raise") || !errors.Is(err, mcpruntime.ErrTimeout) {
				t.Errorf("error = %v", err)
			}
		})
	}
}

func TestASilentProxyCostsOneCall(t *testing.T) {
	for name, scenario := range map[string]*testserver.Server{"legacy": {}, "modern": {Version: testserver.Modern}, "HTTP+SSE": {OldSSE: true}} {
		onFakeClock(t, name, func(t *testing.T) {
			server, network := simulated(t, scenario)
			server.CallTimeout = 10 * time.Second
			s := open(t, server)
			echoes(t, s, "srv")
			synctest.Wait()
			network.Silence()
			failWith(t, mcpruntime.ErrTimeout, s, "act", "")
			for range 5 {
				echoes(t, s, "srv")
			}
			notedTimes(t, scenario.Notes, "acts", 0)
		})
	}
}

func TestAServersCookiesJoinTheConfiguredOnes(t *testing.T) {
	scenario := &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		x.W.Header()["Set-Cookie"] = []string{"node=7", "key=theirs"}
		if x.Message.Name == "echo" {
			x.Message.Server.Note("cookies", strings.Join(x.R.Header["Cookie"], " | "))
		}
		return false
	}}
	server := remote(t, scenario)
	server.HTTP.Header = http.Header{"Cookie": {"key=mine"}}
	echoes(t, open(t, server), "srv")
	sameList(t, "cookies", scenario.Noted("cookies"), "key=mine; node=7")
}
