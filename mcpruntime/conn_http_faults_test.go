package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestHTTPServerOfEachVersion(t *testing.T) {
	for _, version := range mcp.SupportedProtocolVersions() {
		for _, stream := range []bool{false, true} {
			server := remote(t, &testserver.Server{Version: version, Stream: stream, Instructions: "Be brief."})
			s := open(t, server)
			echoes(t, s, "srv")
			got := stateOf(t, s, "srv")
			if got.ProtocolVersion != version || got.Origin+"/mcp" != server.HTTP.URL || got.Transport != mcpruntime.TransportHTTP || got.Instructions != "Be brief." {
				t.Errorf("%s: status = %+v", version, got)
			}
		}
	}
}

func TestPinnedVersionIsTheOnlyOneAccepted(t *testing.T) {
	server := remote(t, &testserver.Server{Version: "2025-03-26"})
	server.ProtocolVersion = "2025-06-18"
	errorSays(t, open(t, server).WaitForServer(soon(t), "srv"), "2025-03-26")
}

func TestExpiredSessionIsRenewedOnce(t *testing.T) {
	for name, hook := range map[string]func(*testserver.Exchange) bool{
		"404": nil,
		"400": func(x *testserver.Exchange) bool {
			return x.StaleSession() && x.Send(http.StatusBadRequest, "application/json",
				`{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := &testserver.Server{HTTP: hook}
			s := open(t, remote(t, server))
			echoes(t, s, "srv")
			for round := 1; round <= 10; round++ { // Expiry is no crash loop.
				server.ForgetSessions()
				var calls []<-chan *mcpruntime.Result
				for range 8 {
					calls = append(calls, callLater(t.Context(), s, "srv", "act"))
				}
				for _, call := range calls {
					noError(t, (<-call).Err)
				}
				notedTimes(t, server.Notes, "acts", 8*round)
				notedTimes(t, server.Notes, "handshakes", 1+round)
			}
		})
	}
}

func TestSessionThatExpiresWith200OnTheFirstListingIsRenewed(t *testing.T) {
	var refused atomic.Bool
	server := &testserver.Server{Handlers: map[string]testserver.Handler{"tools/list": func(r *testserver.Request) (string, error) {
		if !refused.Swap(true) {
			return testserver.Fail(-32001, "Session expired", "")(r)
		}
		return r.Server.Default(r)
	}}}
	s := open(t, remote(t, server))
	noError(t, s.WaitForServer(soon(t), "srv"))
	echoes(t, s, "srv")
	notedTimes(t, server.Notes, "handshakes", 2)
}

func TestPassingErrorsAtStartupAreRetried(t *testing.T) {
	for _, method := range []string{"server/discover", "tools/list"} {
		var refused atomic.Bool
		s := open(t, remote(t, &testserver.Server{Version: testserver.Modern, HTTP: func(x *testserver.Exchange) bool {
			return x.Message.Method == method && !refused.Swap(true) && x.Send(http.StatusServiceUnavailable, "text/plain", "warming up")
		}}))
		noError(t, s.WaitForServer(soon(t), "srv"))
		echoes(t, s, "srv")
	}
}

func TestRefusedProbeIsWhatIsReported(t *testing.T) {
	s := open(t, remote(t, &testserver.Server{Version: testserver.Modern, HTTP: func(x *testserver.Exchange) bool {
		return x.Message.Method == "server/discover" && x.Send(http.StatusForbidden, "text/plain", "not in your plan") ||
			x.Send(http.StatusBadRequest, "text/plain", "Missing MCP-Protocol-Version header")
	}}))
	errorSays(t, s.WaitForServer(soon(t), "srv"), "403", "not in your plan")
}

func TestLongRetryAfterIsHonoured(t *testing.T) {
	server := &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		x.W.Header().Set("Retry-After", "120")
		return x.Send(http.StatusTooManyRequests, "text/plain", "slow down")
	}}
	s := open(t, remote(t, server))
	for range 3 {
		err := failWith(t, mcpruntime.ErrUnavailable, s, "echo", "").Err
		if status, ok := errors.AsType[*mcpruntime.HTTPError](err); !ok || status.StatusCode != http.StatusTooManyRequests || status.RetryAfter.Seconds() != 120 {
			t.Fatalf("error = %v", err)
		}
	}
	notedTimes(t, server.Notes, "http", 1)
}

func TestHTTPErrorCostsOneCall(t *testing.T) {
	server := &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		var args struct{ Status int }
		_ = json.Unmarshal(x.Message.Arguments, &args)
		if args.Status != 0 {
			x.Message.Server.Note("refused", "")
		}
		return args.Status != 0 && x.Send(args.Status, "text/html", "<html>gateway says no</html>")
	}}
	s := open(t, remote(t, server))
	mayRun := map[int]bool{400: false, 403: false, 413: false, 429: false, 500: true, 502: true, 503: true, 200: true}
	for status, want := range mayRun {
		if res := failWith(t, mcpruntime.ErrServer, s, "act", fmt.Sprintf(`{"status":%d}`, status)); res.MayHaveRun != want {
			t.Errorf("%d: MayHaveRun = %v", status, res.MayHaveRun)
		}
		inState(t, s, "srv", mcpruntime.StateConnected)
		echoes(t, s, "srv")
	}
	notedTimes(t, server.Notes, "refused", len(mayRun))
	notedTimes(t, server.Notes, "handshakes", 1)
}

func TestDroppedReplyIsNotReplayed(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		for _, begun := range []string{"", ": ping\n\n", `data: {"jsonrpc":"2.0","res`} {
			server := &testserver.Server{Version: version, HTTP: func(x *testserver.Exchange) bool {
				if x.Message.Name != "act" {
					return false
				}
				if x.Message.Server.Note("acts", ""); begun != "" {
					x.Events(begun)
				}
				return x.Drop()
			}}
			s := open(t, remote(t, server))
			failWith(t, mcpruntime.ErrOutcomeUnknown, s, "act", "")
			echoes(t, s, "srv")
			notedTimes(t, server.Notes, "acts", 1)
		}
	})
}

func TestGetStreamThatNeverOpens(t *testing.T) {
	t.Parallel()
	echoes(t, open(t, remote(t, &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		if x.R.Method == http.MethodGet {
			<-x.R.Context().Done()
		}
		return x.R.Method == http.MethodGet
	}})), "srv")
}

func TestAStartThatGetsNoAnswerNamesABufferingProxyToo(t *testing.T) {
	for _, held := range []string{"", "tools/list"} { // "" holds every response.
		synctest.Test(t, func(t *testing.T) {
			n := (&testserver.Server{HTTP: func(x *testserver.Exchange) bool {
				holds := held == "" || x.Message.Method == held
				if holds {
					<-x.R.Context().Done()
				}
				return holds
			}}).ListenInMemory(t)
			m := newManager(t, &mcpruntime.ManagerOptions{RoundTripper: n.Transport})
			_, err := m.NewSession(t.Context(), trusting(mcpruntime.Server{Name: "srv", Required: true, HTTP: &mcpruntime.HTTP{URL: n.URL}}))
			if errorSays(t, err, "buffering", "startup_timeout_sec"); strings.Contains(err.Error(), "raise") || !errors.Is(err, mcpruntime.ErrTimeout) {
				t.Errorf("holding %q: %v", held, err)
			}
		})
	}
}

func TestGetStreamThatKeepsClosing(t *testing.T) {
	t.Parallel()
	server := &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		if x.R.Method == http.MethodGet {
			x.Message.Server.Note("gets", "")
		}
		return x.R.Method == http.MethodGet && x.Events("retry: 20\n\n")
	}}
	s := open(t, remote(t, server))
	server.Await(t, "gets", 4)
	echoes(t, s, "srv")
	notedTimes(t, server.Notes, "handshakes", 1)
}

func TestOldSSEByFallbackOrChoice(t *testing.T) {
	for _, kind := range []mcpruntime.TransportKind{"", mcpruntime.TransportSSE} {
		server := remote(t, &testserver.Server{Version: "2024-11-05", OldSSE: true})
		server.HTTP.Kind = kind
		s := open(t, server)
		echoes(t, s, "srv")
		if got := stateOf(t, s, "srv").Transport; got != mcpruntime.TransportSSE {
			t.Errorf("transport = %s", got)
		}
	}
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	other := &testserver.Server{}
	elsewhere := other.Listen(t)
	redirect := func(x *testserver.Exchange, to string) bool {
		x.W.Header().Set("Location", to)
		return x.Send(http.StatusTemporaryRedirect, "text/plain", "")
	}
	for name, test := range map[string]struct {
		hook  func(*testserver.Exchange) bool
		works bool
	}{
		"redirect": {hook: func(x *testserver.Exchange) bool { return redirect(x, elsewhere) }},
		"endpoint": {hook: func(x *testserver.Exchange) bool {
			if x.R.Method == http.MethodGet {
				return x.Events("event: endpoint\ndata: " + elsewhere + "\n\n")
			}
			return x.Send(http.StatusMethodNotAllowed, "text/plain", "")
		}},
		"within": {works: true, hook: func(x *testserver.Exchange) bool {
			return x.R.URL.Path == "/mcp" && redirect(x, "/mcp/") ||
				x.R.Header.Get("X-Api-Key") != "k-123" && x.Send(http.StatusForbidden, "text/plain", "")
		}},
	} {
		server := remote(t, &testserver.Server{HTTP: test.hook})
		server.HTTP.Header = http.Header{"x-api-key": {"k-123"}}
		if res := callTool(t, open(t, server), "srv", "echo", ""); (res.Err == nil) != test.works {
			t.Errorf("%s: error = %v", name, res.Err)
		}
	}
	notedTimes(t, other.Notes, "http", 0)
}

// outage is a RoundTripper that cannot connect while it is down.
type outage struct {
	http.Transport
	down atomic.Bool
}

func (o *outage) RoundTrip(req *http.Request) (*http.Response, error) {
	if o.down.Load() {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused")}
	}
	return o.Transport.RoundTrip(req)
}

func TestServerThatWasAwayKeepsItsSession(t *testing.T) {
	backend, network := &testserver.Server{}, new(outage)
	t.Cleanup(network.CloseIdleConnections)
	server := remote(t, backend)
	server.Sharing, server.Required = mcpruntime.PerTenant, true
	m := newManager(t, &mcpruntime.ManagerOptions{RoundTripper: network})
	s := newSession(t, m, trusting(server))
	goAway := func() {
		network.down.Store(true)
		if res := failWith(t, mcpruntime.ErrUnavailable, s, "act", ""); res.MayHaveRun {
			t.Error("MayHaveRun is true")
		}
		inState(t, s, "srv", mcpruntime.StateFailed)
		network.down.Store(false)
	}
	goAway()
	echoes(t, s, "srv")
	inState(t, s, "srv", mcpruntime.StateConnected)
	noError(t, s.RefreshTools(soon(t), "srv")) // Coming back sets off a listing, whose success must not come later.

	goAway()
	inState(t, newSession(t, m, trusting(server)), "srv", mcpruntime.StateConnected)
	notedTimes(t, backend.Notes, "handshakes", 1)
}

func TestServerThatChangesEraIsFollowed(t *testing.T) {
	var backend atomic.Pointer[url.URL]
	deploy := func(version string) {
		u, err := url.Parse(strings.TrimSuffix((&testserver.Server{Version: version, Capabilities: `{"tools":{}}`}).Listen(t), "/mcp"))
		noError(t, err)
		backend.Store(u)
	}
	network := new(http.Transport)
	front := httptest.NewServer(&httputil.ReverseProxy{Transport: network, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(backend.Load()) }})
	t.Cleanup(func() { front.Close(); network.CloseIdleConnections() })
	deploy(testserver.Modern)
	s := open(t, mcpruntime.Server{Name: "srv", HTTP: &mcpruntime.HTTP{URL: front.URL + "/mcp"}})
	echoes(t, s, "srv")
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		deploy(version)
		callTool(t, s, "srv", "echo", "") // It may be the one that finds out.
		echoes(t, s, "srv")
		if got := stateOf(t, s, "srv").ProtocolVersion; got != version {
			t.Errorf("version = %s, want %s", got, version)
		}
	}
}

func TestParamHeadersFollowTheSchema(t *testing.T) {
	backend := &testserver.Server{
		Version: testserver.Modern,
		Tools: func(*testserver.Request) []string {
			return []string{
				`{"name":"act","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}`,
				`{"name":"bad","inputSchema":{"type":"object","properties":{"a":{"type":"string","x-mcp-header":"no good"}}}}`,
			}
		},
		HTTP: func(x *testserver.Exchange) bool {
			if x.Message.Name == "act" {
				x.Message.Server.Note("regions", x.R.Header.Get("Mcp-Param-Region"))
			}
			return false
		},
	}
	direct := remote(t, backend)
	custom := mcpruntime.Server{Name: "srv", Transport: func(context.Context) (mcp.Transport, error) {
		return &mcp.StreamableClientTransport{Endpoint: direct.HTTP.URL}, nil
	}}
	for _, server := range []mcpruntime.Server{direct, custom} {
		s := open(t, server)
		succeed(t, s, "srv", "act", `{"region":"eu-1"}`)
		sameList(t, "tools", toolsOf(t, s), "act")
		errorSays(t, problemsOf(t, s), `"bad"`)
	}
	sameList(t, "headers", backend.Noted("regions"), "eu-1", "eu-1")
}
