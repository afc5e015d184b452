package mcpruntime_test

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// onFakeClock runs a subtest in a synctest bubble.
func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// simulated serves a scenario as "srv", over HTTP that works on a fake clock.
func simulated(t *testing.T, scenario *testserver.Server) (mcpruntime.Server, *testserver.Network) {
	n := scenario.ListenInMemory(t)
	return mcpruntime.Server{Name: "srv", Identity: "test", HTTP: &mcpruntime.HTTP{URL: n.URL, RoundTripper: n.Transport}}, n
}

// renaming is a modern server with one tool, which is called "new" once changed is
// set. It has a page for each of ttls, and takes a second over a listing.
func renaming(changed *atomic.Bool, capabilities string, ttls ...int) *testserver.Server {
	return &testserver.Server{Version: testserver.Modern, Capabilities: capabilities, Handlers: map[string]testserver.Handler{
		"tools/list": func(r *testserver.Request) (string, error) {
			page, name := len(rawjson.StringAt(r.Params, "cursor")), "old"
			if page < len(ttls)-1 {
				return fmt.Sprintf(`{"tools":[],"ttlMs":%d,"nextCursor":%q}`, ttls[page], strings.Repeat("x", page+1)), nil
			}
			if changed.Load() {
				name = "new"
			}
			return fmt.Sprintf(`{"tools":[{"name":%q}],"ttlMs":%d}`, name, ttls[page]), spend(r.Context, time.Second)
		},
	}}
}

const quietTools, announcedTools = `{"tools":{}}`, `{"tools":{"listChanged":true}}`

func TestAnExpiredListIsNotServed(t *testing.T) {
	const hour = 3_600_000
	for name, c := range map[string]struct {
		ttls         []int
		fresh, stale time.Duration
	}{
		"one page":           {[]int{5000}, 4 * time.Second, 6 * time.Second},
		"a short first page": {[]int{5000, hour}, 3 * time.Second, 6 * time.Second},
		"a short last page":  {[]int{hour, 5000}, 4 * time.Second, 6 * time.Second},
		"no ttl":             {[]int{0}, 59 * time.Second, 61 * time.Second},
		"a page with none":   {[]int{0, hour}, 59 * time.Second, 61 * time.Second},
		"short beside none":  {[]int{5000, 0}, 3 * time.Second, 6 * time.Second},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			var changed atomic.Bool
			server, _ := simulated(t, renaming(&changed, quietTools, c.ttls...))
			s := open(t, server)
			sameList(t, "tools", toolsOf(t, s), "old")
			changed.Store(true)
			time.Sleep(c.fresh)
			sameList(t, "fresh tools", toolsOf(t, s), "old")
			time.Sleep(c.stale - c.fresh)
			sameList(t, "tools after the expiry", toolsOf(t, s), "new")
		})
	}
}

func TestAnExpiredListRefusesNoName(t *testing.T) {
	for _, call := range []mcpruntime.Call{{Server: "srv", Tool: "new"}, {Name: "mcp__srv__new"}} {
		onFakeClock(t, cmp.Or(call.Name, call.Tool), func(t *testing.T) {
			var changed atomic.Bool
			server, _ := simulated(t, renaming(&changed, quietTools, 5000))
			s := open(t, server)
			toolsOf(t, s)
			changed.Store(true)
			time.Sleep(6 * time.Second)
			res, err := s.CallTool(soon(t), &call)
			noError(t, err)
			noError(t, res.Err)
		})
	}
}

func TestACachedListKeepsItsTTL(t *testing.T) {
	for ttl, want := range map[int]string{5000: "new", 3_600_000: "old", 0: "old"} {
		for _, lazy := range []bool{false, true} {
			onFakeClock(t, fmt.Sprint(ttl, lazy), func(t *testing.T) {
				var changed atomic.Bool
				server, _ := simulated(t, renaming(&changed, quietTools, ttl))
				store := cache.NewMemory(nil)
				warmUp(t, store, server)
				changed.Store(true)
				time.Sleep(10 * time.Minute)
				server.Lazy = lazy
				began := time.Now()
				sameList(t, "tools", toolsOf(t, withCache(t, store, server)), want)
				if waited := time.Since(began); want == "old" && waited > 0 {
					t.Errorf("a warm catalog took %v", waited)
				}
			})
		}
	}
}

func TestTheAcknowledgedFilterIsRead(t *testing.T) {
	for granted, want := range map[string]string{`{}`: "new", `{"toolsListChanged":true}`: "old"} {
		onFakeClock(t, granted, func(t *testing.T) {
			var changed atomic.Bool
			scenario := renaming(&changed, `{"tools":{"listChanged":true},"resources":{"subscribe":true}}`, 0)
			scenario.HTTP = func(x *testserver.Exchange) bool {
				if x.Message.Method != "subscriptions/listen" {
					return false
				}
				x.Events(`data: {"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"notifications":` + granted + "}}\n\n")
				for spend(x.R.Context(), 15*time.Second) == nil {
					x.Events(": still here\n\n")
				}
				return true
			}
			server, _ := simulated(t, scenario)
			s := open(t, server)
			toolsOf(t, s)
			changed.Store(true)
			time.Sleep(2 * time.Minute)
			sameList(t, "tools", toolsOf(t, s), want)
			_, err := s.Subscribe(soon(t), "srv", "doc:1")
			errorSays(t, err, "did not agree")
		})
	}
}

func TestAChangeThatADeadStreamLostIsFound(t *testing.T) {
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		onFakeClock(t, version, func(t *testing.T) {
			var changed atomic.Bool
			scenario := renaming(&changed, announcedTools, 0)
			scenario.Version = version
			server, network := simulated(t, scenario)
			s := open(t, server)
			toolsOf(t, s)
			network.Silence()
			changed.Store(true)
			scenario.Notify("notifications/tools/list_changed", "")
			time.Sleep(time.Minute)
			if n := timesSent(scenario.Notes, "tools/list"); n != 1 {
				t.Errorf("with no reader, the tools were listed %d times", n)
			}
			sameList(t, "tools", toolsOf(t, s), "new")
		})
	}
}

func TestANewSessionsToolsReachTheCatalog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changed atomic.Bool
		scenario := renaming(&changed, quietTools, 0)
		scenario.Version = testserver.Legacy
		server, _ := simulated(t, scenario)
		s := open(t, server)
		toolsOf(t, s)
		changed.Store(true)
		scenario.ForgetSessions()
		time.Sleep(time.Minute) // The GET stream is opened again, and gets a 404.
		inState(t, s, "srv", mcpruntime.StateNotStarted)
		sameList(t, "tools", toolsOf(t, s), "new")
	})
}

func TestAnEmptyCursor(t *testing.T) {
	page := func(tool, cursor string) testserver.Handler {
		return testserver.Reply(`{"tools":[{"name":"` + tool + `"}],"nextCursor":` + cursor + `}`)
	}
	a, b := page("a", `"2"`), page("b", `""`)
	for name, c := range map[string]struct {
		version string
		after   []testserver.Handler
		want    []string
	}{
		"goes on":            {testserver.Modern, []testserver.Handler{page("c", "null")}, []string{"a", "b", "c"}},
		"goes on twice":      {testserver.Modern, []testserver.Handler{page("c", `""`), page("d", "null")}, []string{"a", "b", "c", "d"}},
		"goes on, in legacy": {testserver.Legacy, []testserver.Handler{page("c", "null")}, []string{"a", "b", "c"}},
		"starts over":        {testserver.Legacy, []testserver.Handler{a}, []string{"a", "b"}},
		"repeats the last":   {testserver.Legacy, []testserver.Handler{b}, []string{"a", "b"}},
		"is refused":         {testserver.Legacy, []testserver.Handler{testserver.Fail(-32603, "bad cursor", "")}, []string{"a", "b"}},
		"hangs":              {testserver.Legacy, []testserver.Handler{testserver.Hang}, []string{"a", "b"}},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			scenario := &testserver.Server{Version: c.version, Capabilities: quietTools, Handlers: map[string]testserver.Handler{
				"tools/list": inTurn("pages", append([]testserver.Handler{a, b}, c.after...)...),
			}}
			server, _ := simulated(t, scenario)
			s := open(t, server)
			sameList(t, "tools", toolsOf(t, s), c.want...)
			if problems := catalogOf(t, s).Problems(); len(problems) > 0 {
				t.Errorf("problems = %v", problems)
			}
			notedTimes(t, scenario.Notes, "pages", 2+len(c.after))
		})
	}
}

func TestAnEmptyListStandsForAnEmptyObject(t *testing.T) {
	s := open(t, remote(t, &testserver.Server{Capabilities: `{"tools":[]}`, Tools: listing(
		`{"name":"a","inputSchema":[],"annotations":[ ],"_meta":[],"outputSchema":[],"execution":[]}`,
		`{"name":"b","inputSchema":{"type":"object","properties":[]}}`,
	)}))
	tools := catalogOf(t, s).All()
	if len(tools) != 2 {
		t.Fatalf("problems = %v", catalogOf(t, s).Problems())
	}
	wantJSON(t, tools[0].InputSchema, `{"type":"object"}`)
	wantJSON(t, tools[1].InputSchema, `{"type":"object","properties":{}}`)
	succeed(t, s, "srv", "b", "{}")
}

func TestAnExpiredListIsNotSearched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changed atomic.Bool
		server, _ := simulated(t, renaming(&changed, quietTools, 5000))
		opts := trusting(server)
		opts.Deferral.MaxBytes = 1
		s := newSession(t, newManager(t, nil), opts)
		catalogOf(t, s)
		changed.Store(true)
		time.Sleep(6 * time.Second)
		res, err := s.CallTool(soon(t), &mcpruntime.Call{Name: mcpruntime.SearchToolName, Arguments: []byte(`{"query":"mcp__srv__new"}`)})
		noError(t, err)
		sameList(t, "found", res.Found, "mcp__srv__new")
	})
}
