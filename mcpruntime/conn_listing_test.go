package mcpruntime_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const toolsChanged = "notifications/tools/list_changed"

func init() {
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		scenarios["conn/changes/"+version] = changingServer(version)
	}
	scenarios["conn/dies-on-page-2"] = pagedServer(func(r *testserver.Request, page int) (string, error) {
		if page == 1 {
			return testserver.Exit(4)(r)
		}
		return pageOf(page, "1"), nil
	})
}

// changingServer replaces its tool "old" by "new" when act is called.
func changingServer(version string) *testserver.Server {
	return &testserver.Server{
		Version: version,
		Tools: func(r *testserver.Request) []string {
			if len(r.Server.Noted("acts")) > 0 {
				return toolsNamed("act", "new")(r)
			}
			return toolsNamed("act", "old")(r)
		},
		Act: func(r *testserver.Request) (string, error) {
			r.Server.Notify(toolsChanged, "")
			return testserver.Text("done"), nil
		},
	}
}

func pagedServer(list func(r *testserver.Request, page int) (string, error)) *testserver.Server {
	return &testserver.Server{Handlers: map[string]testserver.Handler{"tools/list": func(r *testserver.Request) (string, error) {
		var params struct{ Cursor string }
		_ = json.Unmarshal(r.Params, &params)
		page, _ := strconv.Atoi(params.Cursor)
		return list(r, page)
	}}}
}

func pageOf(page int, next string) string {
	return fmt.Sprintf(`{"tools":[%s],"nextCursor":%q}`, testserver.Tool(fmt.Sprint("t", page)), next)
}

// cursorChain serves one tool a page, and leads from each page to next[page].
func cursorChain(next ...string) *testserver.Server {
	return pagedServer(func(_ *testserver.Request, page int) (string, error) { return pageOf(page, next[page]), nil })
}

func TestEveryPageIsListed(t *testing.T) {
	s := open(t, remote(t, cursorChain("2", "", "1")))
	sameList(t, "tools", toolsOf(t, s), "t0", "t1", "t2")
	noError(t, problemsOf(t, s))
}

func TestCursorLoopKeepsWhatWasRead(t *testing.T) {
	for _, test := range []struct{ next, want []string }{
		{[]string{"0"}, []string{"t0"}},
		{[]string{"1", "2", "1"}, []string{"t0", "t1", "t2"}},
	} {
		s := open(t, remote(t, cursorChain(test.next...)))
		sameList(t, "tools", toolsOf(t, s), test.want...)
		errorSays(t, problemsOf(t, s), "repeats a cursor")
	}
}

func TestFailedPageKeepsTheEarlierOnes(t *testing.T) {
	s := open(t, remote(t, pagedServer(func(r *testserver.Request, page int) (string, error) {
		if page == 1 {
			return testserver.Fail(jsonrpc.CodeInvalidParams, "stale cursor", "")(r)
		}
		return pageOf(page, "1"), nil
	})))
	sameList(t, "tools", toolsOf(t, s), "t0")
	errorSays(t, problemsOf(t, s), "page 2", "stale cursor")
}

func TestServerThatDiesWhileListingHasFailed(t *testing.T) {
	server, _ := child(t, "conn/dies-on-page-2")
	server.Required = true
	_, err := newManager(t, nil).NewSession(soon(t), trusting(server))
	errorSays(t, err, "code 4")
}

func TestMalformedToolCostsOnlyItself(t *testing.T) {
	s := open(t, remote(t, &testserver.Server{Tools: func(*testserver.Request) []string {
		return []string{
			`{"name":["bad"],"description":7,"inputSchema":"none"}`, `null`, `7`, `{}`, `{"name":"odd","inputSchema":[7]}`,
			`{"name":"echo","title":null,"description":null,"annotations":null,"outputSchema":null,"_meta":null,"inputSchema":null}`,
			`{"name":"echo","description":"again"}`,
		}
	}}))
	sameList(t, "tools", toolsOf(t, s), "echo")
	errorSays(t, problemsOf(t, s), `tool "odd" was left out`, "a tool was left out")
	echoes(t, s, "srv")
}

func TestServerWithoutToolsIsHealthy(t *testing.T) {
	list := func(h testserver.Handler) map[string]testserver.Handler {
		return map[string]testserver.Handler{"tools/list": h}
	}
	for name, server := range map[string]*testserver.Server{
		"empty":          {Tools: toolsNamed()},
		"null":           {Handlers: list(testserver.Reply(`{"tools":null,"nextCursor":null}`))},
		"no method":      {Handlers: list(testserver.Fail(jsonrpc.CodeMethodNotFound, "no", ""))},
		"only resources": {Capabilities: `{"resources":{}}`, Handlers: list(testserver.Hang)},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, remote(t, server))
			sameList(t, "tools", toolsOf(t, s))
			inState(t, s, "srv", mcpruntime.StateConnected)
		})
	}
}

func TestFiltersHoldAtCallTime(t *testing.T) {
	backend := &testserver.Server{}
	server := remote(t, backend)
	server.AllowTools, server.BlockTools = []string{"echo", "act"}, []string{"act"}
	s := open(t, server)
	sameList(t, "tools", toolsOf(t, s), "echo")
	failWith(t, mcpruntime.ErrNotFound, s, "act", "")
	failWith(t, mcpruntime.ErrNotFound, s, "info", "")
	server.AllowTools = []string{}
	noError(t, s.SetServers([]mcpruntime.Server{server}))
	failWith(t, mcpruntime.ErrNotFound, s, "echo", "")
	if n := timesSent(backend.Notes, "tools/call"); n != 0 {
		t.Errorf("%d calls were sent", n)
	}
}

func TestListChangeReachesTheCatalog(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		local, _ := child(t, "conn/changes/"+version)
		for _, server := range []mcpruntime.Server{local, remote(t, changingServer(version))} {
			s, events := openAs(t, newManager(t, nil), "", server)
			before := catalogOf(t, s)
			sameList(t, "tools", toolsOf(t, s), "act", "old")
			succeed(t, s, "srv", "act", "")
			_, err := events.Wait(soon(t), mcpruntime.EventCatalogChanged, func(e mcpruntime.Event) bool { return e.CatalogVersion > before.Version() })
			noError(t, err)
			sameList(t, "tools", toolsOf(t, s), "act", "new")
			failWith(t, mcpruntime.ErrNotFound, s, "old", "")
			if _, ok := before.Lookup("mcp__srv__old"); !ok {
				t.Error("an earlier snapshot changed")
			}
		}
	})
}

func TestListenIsReopenedAndCatchesUp(t *testing.T) {
	end, server := make(chan struct{}), changingServer(testserver.Modern)
	var reopened atomic.Bool
	server.Handlers = map[string]testserver.Handler{"subscriptions/listen": func(r *testserver.Request) (string, error) {
		if reopened.Swap(true) {
			return r.Server.Default(r)
		}
		r.Notify("notifications/subscriptions/acknowledged", `{"_meta":{"io.modelcontextprotocol/subscriptionId":`+string(r.ID)+`}}`)
		<-end
		return "{}", nil
	}}
	s := open(t, remote(t, server))
	sameList(t, "tools", toolsOf(t, s), "act", "old")
	server.Note("acts", "a change that is never announced")
	close(end)
	until(t, "the change is seen", func() bool { return slices.Contains(toolsOf(t, s), "new") })
}

func TestServerThatAnnouncesOnEveryListingStaysUsable(t *testing.T) {
	t.Parallel()
	server := &testserver.Server{Tools: func(r *testserver.Request) []string {
		r.Notify(toolsChanged, "")
		return toolsNamed("echo")(r)
	}}
	s := open(t, remote(t, server))
	version := catalogOf(t, s).Version()
	for range 200 {
		echoes(t, s, "srv")
	}
	if n := timesSent(server.Notes, "tools/list"); n > 20 || catalogOf(t, s).Version() != version {
		t.Errorf("it was listed %d times, and the version went from %d to %d", n, version, catalogOf(t, s).Version())
	}
}

func TestCatalogBringsBackAServerThatNeverStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, _ := inMemory()
		server.Refuse(fmt.Errorf("not yet"))
		s := open(t, server.Declare("srv"))
		errorSays(t, problemsOf(t, s), "not yet")
		server.Refuse(nil)
		sameList(t, "tools", toolsOf(t, s))
		time.Sleep(6 * time.Second)
		catalogOf(t, s)
		synctest.Wait()
		sameList(t, "tools", toolsOf(t, s), "crash", "echo", "wait")
	})
}

func TestListThatIsNotAnArrayFailsTheServer(t *testing.T) {
	s := open(t, remote(t, &testserver.Server{Handlers: map[string]testserver.Handler{"tools/list": testserver.Reply(`{"tools":{"name":"echo"}}`)}}))
	errorSays(t, s.WaitForServer(soon(t), "srv"), "not an array")
}

func TestABlockListTakesEitherName(t *testing.T) {
	server := remote(t, &testserver.Server{})
	server.BlockTools = []string{"mcp__srv__act"}
	s := open(t, server)
	sameList(t, "tools", toolsOf(t, s), "echo", "info")
	failWith(t, mcpruntime.ErrNotFound, s, "act", "")

	sub, err := s.Subagent(&mcpruntime.SubagentOptions{BlockTools: []string{"info"}})
	noError(t, err)
	sameList(t, "the subagent's tools", toolsOf(t, sub), "echo")
	for name, suggests := range map[string]bool{"echo": true, "info": false} {
		res, err := sub.CallTool(t.Context(), &mcpruntime.Call{Name: name})
		noError(t, err)
		if !errors.Is(res.Err, mcpruntime.ErrNotFound) || strings.Contains(res.Text(), "mcp__srv__"+name) != suggests {
			t.Errorf("calling %s: %q", name, res.Text())
		}
	}
}

func TestParamHeadersAreSentAfterAServerIsUpgraded(t *testing.T) {
	tools := listing(`{"name":"act","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}`)
	var got atomic.Pointer[string]
	old := (&testserver.Server{Tools: tools}).Listen(t)
	modern := (&testserver.Server{Version: testserver.Modern, Tools: tools, HTTP: func(x *testserver.Exchange) bool {
		if x.Message.Name == "act" {
			got.Store(new(x.R.Header.Get("Mcp-Param-Region")))
		}
		return false
	}}).Listen(t)
	for _, wasOld := range []bool{false, true} {
		var useOld atomic.Bool
		useOld.Store(wasOld)
		base := &http.Transport{}
		t.Cleanup(base.CloseIdleConnections)
		server := mcpruntime.Server{Name: "srv", HTTP: &mcpruntime.HTTP{URL: old, RoundTripper: sendFunc(func(q *http.Request) (*http.Response, error) {
			if !useOld.Load() {
				q = q.Clone(q.Context())
				q.URL.Host = strings.Split(modern, "/")[2]
			}
			return base.RoundTrip(q)
		})}}
		r := rigFor(t, newManager(t, nil), server, testserver.Notes{}, unapproved)
		r.catalog()
		useOld.Store(false)
		if err := r.Reconnect(t.Context(), "srv"); err != nil {
			t.Fatal(err)
		}
		noError(t, r.RefreshTools(t.Context(), "srv"))
		r.text("act", `{"region":"eu"}`)
		if *got.Load() != "eu" {
			t.Errorf("wasOld=%v, now %s: Mcp-Param-Region = %q", wasOld, r.Status()[0].ProtocolVersion, *got.Load())
		}
	}
}

type sendFunc func(*http.Request) (*http.Response, error)

func (f sendFunc) RoundTrip(q *http.Request) (*http.Response, error) { return f(q) }
