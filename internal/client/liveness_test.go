package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

// inBubble runs a subtest on synctest's clock.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func wantExpired(t *testing.T, c *Client, want bool) {
	t.Helper()
	synctest.Wait()
	if e, _ := errors.AsType[*Error](c.Err()); (e != nil) != want || want && e.Kind != KindExpired {
		t.Errorf("the client's error is %v; want it expired: %t", c.Err(), want)
	}
}

// expiresAfter checks that some calls fail in a way that does not get them sent
// again, and that the next is refused unsent.
func expiresAfter(t *testing.T, c *Client, lost int, text string) {
	t.Helper()
	for range lost {
		_, err := act(t, c)
		if e, _ := errors.AsType[*Error](err); e == nil || e.Kind == KindExpired {
			t.Fatalf("got %v, want the server's refusal", err)
		}
	}
	_, err := act(t, c)
	wantError(t, err, KindExpired, false, text)
}

func TestCookiesStayWithTheirConnection(t *testing.T) {
	t.Parallel()
	for _, oldSSE := range []bool{false, true} {
		var nodes atomic.Int32
		s := &ts.Server{OldSSE: oldSSE, HTTP: func(x *ts.Exchange) bool {
			if _, err := x.R.Cookie("node"); err != nil {
				x.W.Header().Add("Set-Cookie", fmt.Sprintf("node=%d; Path=/", nodes.Add(1)))
				x.W.Header().Add("Set-Cookie", "theirs=1; Domain=other.test")
				x.W.Header().Add("Set-Cookie", "huge="+strings.Repeat("x", 5000))
			}
			if x.Message.Name == "echo" {
				x.Message.Server.Note("cookies", x.R.Header.Get("Cookie"))
			}
			return false
		}}
		cfg := Config{URL: s.Listen(t), RoundTripper: withHeader(t, "X-Key")}
		if oldSSE {
			cfg.HTTPKind = "sse"
		}
		first, second := dial(t, &cfg), dial(t, &cfg)
		works(t, first)
		works(t, second)
		if got := strings.Join(s.Noted("cookies"), " "); got != "node=1 node=2" {
			t.Errorf("cookies = %s", got)
		}
	}
}

func TestCookieIsReturnedAsItCame(t *testing.T) {
	t.Parallel()
	pairs := []string{`json={"node":"a b"}`, `quoted="x"`, `signs=a+b%2F\c==`}
	s := &ts.Server{HTTP: func(x *ts.Exchange) bool {
		for _, pair := range pairs {
			x.W.Header().Add("Set-Cookie", pair+"; Path=/")
		}
		if x.Message.Name == "echo" {
			x.Message.Server.Note("cookies", x.R.Header.Get("Cookie"))
		}
		return false
	}}
	works(t, dial(t, &Config{URL: s.Listen(t)}))
	if got := strings.Join(s.Noted("cookies"), " "); got != strings.Join(pairs, "; ") {
		t.Errorf("cookies = %s", got)
	}
}

func TestSessionExpiryInAnyStatus(t *testing.T) {
	for name, tc := range map[string]struct {
		reject    hook
		pingWorks bool
		lost      int
	}{
		"200, not initialized": {status(200, jsonType, rpcBody("$ID", -32002, "the server is not initialized")), false, 1},
		"200, but for pings":   {status(200, jsonType, rpcBody("$ID", -32602, "Invalid request parameters")), true, 1},
		"200, in an event":     {events("data: " + rpcBody("null", -32001, "Session expired") + "\n\n"), false, 1},
		"200, not JSON-RPC":    {status(200, "text/plain", "unknown session"), false, 1},
		"200, in no words":     {status(200, jsonType, rpcBody("$ID", 7, "gone")), false, 2},
		"401":                  {status(401, "text/plain", "Unauthorized: Session not found"), false, 1},
		"500":                  {status(500, "text/plain", "no such session"), false, 1},
	} {
		inBubble(t, name, func(t *testing.T) {
			s := &ts.Server{HTTP: func(x *ts.Exchange) bool {
				if x.StaleSession() && x.Message.Method == "ping" && tc.pingWorks {
					return status(200, jsonType, `{"jsonrpc":"2.0","id":$ID,"result":{}}`)(x)
				}
				return x.StaleSession() && tc.reject(x)
			}}
			c := dialInMemory(t, s.ListenInMemory(t), &Config{})
			s.ForgetSessions()
			expiresAfter(t, c, tc.lost, "session")
		})
	}
}

func TestAToolsOwnErrorsKeepTheSession(t *testing.T) {
	for _, message := range []string{"browser session not found", "quota used up"} {
		inBubble(t, message, func(t *testing.T) {
			s := &ts.Server{Act: ts.Fail(-32002, message, "")}
			c := dialInMemory(t, s.ListenInMemory(t), &Config{})
			for range 3 {
				_, err := act(t, c)
				wantError(t, err, KindRPC, true, message)
			}
			wantExpired(t, c, false)
		})
	}
}

func TestCallThatEndsItsSessionIsNotTakenForUnsent(t *testing.T) {
	t.Parallel()
	s := &ts.Server{HTTP: onAct(func(x *ts.Exchange) bool {
		x.Message.Server.ForgetSessions()
		return status(400, jsonType, rpcBody("$ID", -32000, "the tool crashed"))(x)
	})}
	c := dial(t, &Config{URL: s.Listen(t)})
	_, err := act(t, c)
	wantError(t, err, KindRPC, true, "crashed")
	receive(t, c.Done())
}

func TestRefusedGetStreamEndsOnlyASessionThatIsGone(t *testing.T) {
	inBubble(t, "restarted", func(t *testing.T) {
		s := new(ts.Server)
		c := dialInMemory(t, s.ListenInMemory(t), &Config{})
		s.ForgetSessions()
		time.Sleep(time.Minute)
		wantExpired(t, c, true)
	})
	inBubble(t, "no GET route", func(t *testing.T) {
		s := &ts.Server{HTTP: onGet(status(404, "text/html", "Cannot GET /mcp"))}
		c := dialInMemory(t, s.ListenInMemory(t), &Config{})
		time.Sleep(5 * time.Minute)
		wantExpired(t, c, false)
		if got := strings.Join(s.Noted("methods"), " "); got != "initialize ping" {
			t.Errorf("methods = %s", got)
		}
	})
}

func TestServerThatChangesEraEndsTheClient(t *testing.T) {
	for name, tc := range map[string]struct {
		version string
		reject  hook
		lost    int
	}{
		"to modern":            {ts.Legacy, status(400, jsonType, rpcBody("$ID", -32022, "Unsupported protocol version")), 0},
		"to modern, with 200":  {ts.Legacy, status(200, jsonType, rpcBody("$ID", -32022, "no")), 1},
		"to modern, by header": {ts.Legacy, status(400, jsonType, rpcBody("$ID", -32020, "Mcp-Method is missing")), 1},
		"to legacy, with 200":  {ts.Modern, status(200, jsonType, rpcBody("$ID", -32002, "not initialized")), 1},
		"to legacy, with 404":  {ts.Modern, status(404, "text/plain", "session not found"), 1},
	} {
		inBubble(t, name, func(t *testing.T) {
			var changed atomic.Bool
			s := dualEra()
			s.HTTP = func(x *ts.Exchange) bool { return changed.Load() && tc.reject(x) }
			c := dialInMemory(t, s.ListenInMemory(t), &Config{Hint: tc.version})
			changed.Store(true)
			expiresAfter(t, c, tc.lost, "")
		})
	}
}

// fillPool leaves several idle connections behind.
func fillPool(t *testing.T, c *Client) {
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { _, _ = c.Call(t.Context(), tool("slow", "{}")) })
	}
	wg.Wait()
}

func takesASecond(*ts.Request) (string, error) {
	time.Sleep(time.Second)
	return "{}", nil
}

func timesOut(t *testing.T, c *Client) {
	t.Helper()
	_, err := c.Call(within(t, 4*time.Second), tool("act", "{}"))
	wantError(t, err, KindCanceled, true, "deadline")
}

func TestSilentProxyCostsOneCall(t *testing.T) {
	for _, version := range bothEras {
		inBubble(t, version, func(t *testing.T) {
			n := (&ts.Server{Version: version, Act: takesASecond}).ListenInMemory(t)
			c := dialInMemory(t, n, &Config{})
			fillPool(t, c)
			n.Silence()
			timesOut(t, c)
			for range 8 {
				works(t, c)
			}

			n.SilenceAll()
			timesOut(t, c)
			time.Sleep(checkTimeout)
			wantExpired(t, c, true)
		})
	}
	inBubble(t, "HTTP+SSE", func(t *testing.T) {
		n := (&ts.Server{OldSSE: true, Act: takesASecond}).ListenInMemory(t)
		c := dialInMemory(t, n, &Config{})
		fillPool(t, c)
		n.Silence()
		timesOut(t, c)
		_, err := act(t, c)
		wantError(t, err, KindExpired, false, "silent")
		works(t, dialInMemory(t, n, &Config{HTTPKind: "sse"}))
	})
}

// mutedListener hands out connections that read nothing more once muted.
type mutedListener struct {
	net.Listener
	accepted, muted atomic.Int32
}

type mutedConn struct {
	net.Conn
	listener *mutedListener
	number   int32
}

func (l *mutedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &mutedConn{conn, l, l.accepted.Add(1)}, err
}

func (c *mutedConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || c.number > c.listener.muted.Load() {
			return n, err
		}
	}
}

func TestSilentHTTP2ConnectionIsRetired(t *testing.T) {
	t.Parallel()
	answer := fastAnswerer()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body json.RawMessage
		_ = json.NewDecoder(r.Body).Decode(&body)
		_, _ = w.Write(answer(nil, body))
	}))
	muting := &mutedListener{Listener: server.Listener}
	server.Listener, server.EnableHTTP2 = muting, true
	server.StartTLS()
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })

	c := dial(t, &Config{URL: server.URL, RoundTripper: server.Client().Transport})
	muting.muted.Store(muting.accepted.Load())
	ctx, expire := context.WithCancelCause(t.Context())
	defer expire(nil)
	onceSent := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { expire(context.DeadlineExceeded) }}
	_, err := c.Call(httptrace.WithClientTrace(ctx, onceSent), tool("act", "{}"))
	wantError(t, err, KindCanceled, true, "deadline")
	if _, err := act(t, c); err != nil {
		t.Error(err)
	}
}

func TestSlowCallKeepsAHealthyConnection(t *testing.T) {
	for name, s := range map[string]*ts.Server{
		"streamable":    {},
		"HTTP+SSE":      {OldSSE: true},
		"ignores pings": {OldSSE: true, Handlers: on("ping", ts.Hang)},
	} {
		inBubble(t, name, func(t *testing.T) {
			s.Act = ts.Hang
			c := dialInMemory(t, s.ListenInMemory(t), &Config{})
			timesOut(t, c)
			time.Sleep(10 * time.Minute)
			wantExpired(t, c, false)
			works(t, c)
		})
	}
}

func TestDeadIdleStreamIsFoundWithinAMinute(t *testing.T) {
	inBubble(t, "GET", func(t *testing.T) {
		var gaps, changes atomic.Int32
		s := &ts.Server{Act: takesASecond}
		n := s.ListenInMemory(t)
		c := dialInMemory(t, n, &Config{OnGap: func(Info) { gaps.Add(1) }, OnNotification: func(string, json.RawMessage) { changes.Add(1) }})
		fillPool(t, c)
		n.Silence()
		time.Sleep(time.Minute)
		s.Notify("notifications/tools/list_changed", "")
		if synctest.Wait(); gaps.Load() != 1 || changes.Load() != 1 {
			t.Errorf("%d gaps and %d notifications", gaps.Load(), changes.Load())
		}
	})
	inBubble(t, "GET with comments is kept", func(t *testing.T) {
		s := &ts.Server{HTTP: onGet(func(x *ts.Exchange) bool {
			for x.Message.Server.Note("gets", ""); x.Events(": ping\n\n"); {
				select {
				case <-time.After(15 * time.Second):
				case <-x.R.Context().Done():
					return true
				}
			}
			return true
		})}
		dialInMemory(t, s.ListenInMemory(t), &Config{})
		time.Sleep(10 * time.Minute)
		wantCount(t, s.Notes, "gets", 1)
	})
	inBubble(t, "HTTP+SSE", func(t *testing.T) {
		n := (&ts.Server{OldSSE: true}).ListenInMemory(t)
		c := dialInMemory(t, n, &Config{})
		n.Silence()
		time.Sleep(time.Minute)
		wantExpired(t, c, true)
	})
	inBubble(t, "subscription", func(t *testing.T) {
		c := dialInMemory(t, (&ts.Server{Version: ts.Modern}).ListenInMemory(t), &Config{})
		if err := c.Listen(within(t, time.Minute), []byte("{}"), nil); !errors.Is(err, ErrSilent) {
			t.Errorf("got %v", err)
		}
	})
}

func TestResumptionOutlastsAnOutage(t *testing.T) {
	for name, fault := range map[string]hook{"503": status(503, "text/plain", ""), "dropped": (*ts.Exchange).Drop, "empty": events("")} {
		inBubble(t, name, func(t *testing.T) {
			began, polls := time.Now(), 0
			s := &ts.Server{HTTP: func(x *ts.Exchange) bool {
				switch {
				case x.R.Header.Get("Last-Event-ID") == "":
					return onAct(events("id: e1\ndata:\n\n"))(x)
				case time.Since(began) < 20*time.Second:
					return fault(x)
				}
				return x.Events("data: {\"jsonrpc\":\"2.0\",\"id\":3,\"result\":7}\n\n")
			}}
			c, req := dialInMemory(t, s.ListenInMemory(t), &Config{}), tool("act", "{}")
			req.Polled = func() { polls++ }
			if got, err := c.Call(within(t, testTimeout), req); err != nil || string(got) != "7" || polls != 1 {
				t.Errorf("got %s, %v, after %d signs of life", got, err, polls)
			}
			wantCount(t, s.Notes, "acts", 1)

			began = time.Now()
			timesOut(t, c)
		})
	}
}

// lateContext ends as one does whose timer fired while the process was stopped.
type lateContext struct {
	context.Context
	due time.Time
}

func (c lateContext) Deadline() (time.Time, bool) { return c.due, true }

func TestAnswerBeatsALateDeadline(t *testing.T) {
	for name, s := range map[string]*ts.Server{"streamable": {Act: takesASecond}, "shared stream": {OldSSE: true, Act: takesASecond}} {
		inBubble(t, name, func(t *testing.T) {
			c := dialInMemory(t, s.ListenInMemory(t), &Config{})
			if _, err := c.Call(lateContext{within(t, 900*time.Millisecond), time.Now()}, tool("act", "{}")); err != nil {
				t.Error(err)
			}
			_, err := c.Call(within(t, 900*time.Millisecond), tool("act", "{}"))
			wantError(t, err, KindCanceled, true, "deadline")
			time.Sleep(time.Second)
		})
	}
}
