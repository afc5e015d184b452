package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

type hook = func(*ts.Exchange) bool

const jsonType = "application/json"

// onAct gives the act tool an HTTP fault.
func onAct(fault hook) hook {
	return func(x *ts.Exchange) bool {
		if x.Message.Name != "act" {
			return false
		}
		x.Message.Server.Note("acts", "act")
		return fault(x)
	}
}

func status(code int, contentType, body string) hook {
	return func(x *ts.Exchange) bool {
		return x.Send(code, contentType, strings.ReplaceAll(body, "$ID", string(x.Message.ID)))
	}
}

func events(text string) hook {
	return func(x *ts.Exchange) bool { return x.Events(strings.ReplaceAll(text, "$ID", string(x.Message.ID))) }
}

func rpcBody(id string, code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message)
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// withHeader returns a RoundTripper that adds a header, as a host's does.
func withHeader(t *testing.T, name string) http.RoundTripper {
	base := NewHTTPTransport()
	t.Cleanup(base.CloseIdleConnections)
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set(name, "s3cr3t")
		return base.RoundTrip(r)
	})
}

func TestHTTPFaultCostsOneCall(t *testing.T) {
	t.Parallel()
	const page = "<html>gateway says no to s3cr3t</html>"
	big := `{"result":"` + strings.Repeat("x", 200_000) + `","jsonrpc":"2.0","id":$ID}`
	type fault struct {
		name string
		hook hook
		kind Kind
		sent bool
		text string
	}
	faults := []fault{
		{"202", status(202, "text/plain", ""), KindHTTP, true, "202"},
		{"303", status(303, "text/plain", ""), KindHTTP, true, "303"},
		{"bad json", status(200, jsonType, `{"jsonrpc":`), KindHTTP, true, "without an MCP response"},
		{"wrong id", status(200, jsonType, `{"jsonrpc":"2.0","id":999,"result":{}}`), KindHTTP, true, `with the id "999"`},
		{"200 null id", status(200, jsonType, rpcBody("null", -32700, "no parse")), KindRPC, true, "no parse"},
		{"400 null id", status(400, jsonType, rpcBody("null", -32600, "bad s3cr3t")), KindRPC, false, "bad [hidden]"},
		{"400 headers", status(400, jsonType, rpcBody("$ID", -32020, "mismatch")), KindRPC, false, "mismatch"},
		{"400 from tool", status(400, jsonType, rpcBody("$ID", -32602, "no such session id")), KindRPC, true, "no such"},
		{"404 method", status(404, jsonType, rpcBody("$ID", -32601, "no method")), KindRPC, false, "no method"},
		{"500 rpc", status(500, jsonType, rpcBody("$ID", -32603, "oops")), KindRPC, true, "oops"},
		{"401 oauth", status(401, jsonType, `{"error":"invalid_token"}`), KindHTTP, false, "invalid_token"},
		{"long page", status(502, "text/html", strings.Repeat(page, 10_000)), KindHTTP, true, `"...`},
		{"big body", status(200, jsonType, big), KindTooLarge, true, "100000"},
		{"big event", events("data: " + big + "\n\n"), KindTooLarge, true, "100000"},
		{"junk event", events("data: junk\n\n"), KindBroken, true, "ended before its answer"},
		{"dropped", (*ts.Exchange).Drop, KindBroken, true, "EOF"},
		{"dropped midway", func(x *ts.Exchange) bool { return x.Events(`data: {"jsonrpc"`) && x.Drop() }, KindBroken, true, "EOF"},
	}
	for code, sent := range map[int]bool{200: true, 400: false, 401: false, 403: false, 408: true, 413: false, 429: false, 500: true, 503: true, 524: true} {
		faults = append(faults, fault{fmt.Sprint(code), status(code, "text/html", page), KindHTTP, sent, "says no to [hidden]"})
	}
	for _, version := range bothEras {
		for _, f := range faults {
			t.Run(version+" "+f.name, func(t *testing.T) {
				s := &ts.Server{Version: version, HTTP: onAct(f.hook)}
				c := dial(t, &Config{URL: s.Listen(t), MaxMessageBytes: 100_000, Redact: hideSecret})
				_, err := act(t, c)
				if wantError(t, err, f.kind, f.sent, f.text); len(err.Error()) > 1000 {
					t.Errorf("the error has %d bytes", len(err.Error()))
				}
				works(t, c)
				wantCount(t, s.Notes, "acts", 1)
			})
		}
	}
}

func TestUntidyHTTPAnswers(t *testing.T) {
	t.Parallel()
	const answer = `{"jsonrpc":"2.0","id":$ID,"result":{}}`
	for name, fault := range map[string]hook{
		"mislabelled":   status(200, "text/plain", answer),
		"batch":         status(200, jsonType, "["+answer+"]"),
		"junk first":    events(": hi\n\ndata: junk\n\nevent: ping\ndata: 1\n\ndata: " + answer + "\r\n\r\n"),
		"no blank line": events("data: " + answer),
		"stays open": func(x *ts.Exchange) bool {
			events("data: " + answer + "\n\n")(x)
			<-x.R.Context().Done()
			return true
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, &Config{URL: (&ts.Server{HTTP: onAct(fault)}).Listen(t)})
			if got, err := act(t, c); err != nil || string(got) != "{}" {
				t.Errorf("got %s, %v", got, err)
			}
		})
	}
}

func TestDeadlineWhileReadingABody(t *testing.T) {
	t.Parallel()
	s := &ts.Server{HTTP: onAct(func(x *ts.Exchange) bool {
		x.Send(200, jsonType, `{"jsonrpc":`)
		_ = http.NewResponseController(x.W).Flush()
		<-x.R.Context().Done()
		return true
	})}
	c := dial(t, &Config{URL: s.Listen(t)})
	_, err := c.Call(within(t, testTimeout/100), tool("act", "{}"))
	wantError(t, err, KindCanceled, true, "deadline")
	works(t, c)
}

func TestSessionExpiry(t *testing.T) {
	t.Parallel()
	for name, reject := range map[string]hook{
		"404":           status(404, "text/plain", "gone"),
		"404 with id":   status(404, jsonType, rpcBody("$ID", -32001, "Session not found")),
		"400 named":     status(400, jsonType, rpcBody("null", -32000, "Bad Request: No valid session ID provided")),
		"400 unnamed":   status(400, jsonType, rpcBody("null", -32000, "Bad Request: Server not initialized")),
		"400 with id":   status(400, jsonType, rpcBody("$ID", -32000, "Bad Request")),
		"400 and plain": status(400, "text/plain", ""),
	} {
		t.Run(name, func(t *testing.T) {
			release := make(chan struct{})
			s := &ts.Server{
				HTTP: func(x *ts.Exchange) bool { return x.StaleSession() && reject(x) },
				Act:  func(*ts.Request) (string, error) { <-release; return "{}", nil },
			}
			c := dial(t, &Config{URL: s.Listen(t)})
			earlier := start(t.Context(), c, tool("act", "{}"))
			s.Await(t, "acts", 1)
			s.ForgetSessions()
			for range 2 {
				_, err := act(t, c)
				wantError(t, err, KindExpired, false, "session")
			}
			receive(t, c.Done())
			close(release)
			if err := receive(t, earlier); err != nil {
				t.Errorf("the call in flight failed: %v", err)
			}
		})
	}
}

func TestHeadersOfEachEra(t *testing.T) {
	t.Parallel()
	for version, want := range map[string][]string{
		ts.Legacy: {"GET 2025-11-25 session-1 ", "POST 2025-11-25 session-1 ", "DELETE 2025-11-25 session-1 "},
		ts.Modern: {"POST 2026-07-28  tools/call=?base64?YQpi?=v"},
	} {
		s := &ts.Server{Version: version, HTTP: func(x *ts.Exchange) bool {
			if h := x.R.Header.Get; x.R.Method != http.MethodPost || x.Message.Name != "" {
				x.Message.Server.Note("headers", fmt.Sprintf("%s %s %s %s", x.R.Method, h("Mcp-Protocol-Version"), h("Mcp-Session-Id"),
					h("Mcp-Method")+h("Mcp-Name")+h("Mcp-Param-P")))
			}
			return false
		}}
		c := dial(t, &Config{URL: s.Listen(t)})
		s.Await(t, "headers", len(want)/2)
		req := tool("a\nb", "{}")
		req.Header = http.Header{"Mcp-Param-P": {"v"}}
		if _, err := c.Call(within(t, testTimeout), req); err != nil {
			t.Fatal(err)
		}
		c.Close()
		if got := s.Noted("headers"); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// times applies a fault to the first n requests for method.
func times(n int32, method string, fault hook) hook {
	var seen atomic.Int32
	return func(x *ts.Exchange) bool { return x.Message.Method == method && seen.Add(1) <= n && fault(x) }
}

func TestDialSurvivesHTTPTrouble(t *testing.T) {
	t.Parallel()
	const always = 1000
	for name, s := range map[string]*ts.Server{
		"503":                    {Version: ts.Modern, HTTP: times(3, methodDiscover, status(503, "text/plain", "warming up"))},
		"502":                    {Version: ts.Modern, HTTP: times(3, methodDiscover, status(502, "text/plain", ""))},
		"dropped":                {Version: ts.Modern, HTTP: times(1, methodDiscover, (*ts.Exchange).Drop)},
		"429 on initialize":      {HTTP: times(2, methodInitialize, status(429, "text/plain", ""))},
		"always 500 on probe":    {HTTP: times(always, methodDiscover, status(500, "text/plain", ""))},
		"always drops the probe": {HTTP: times(always, methodDiscover, (*ts.Exchange).Drop)},
		"text on probe":          {HTTP: times(always, methodDiscover, status(200, "text/plain", "ok"))},
		"202 on probe":           {HTTP: times(always, methodDiscover, status(202, "text/plain", ""))},
		"silent on probe":        {HTTP: times(always, methodDiscover, func(x *ts.Exchange) bool { <-x.R.Context().Done(); return true })},
		"400 on initialized":     {HTTP: times(always, "notifications/initialized", status(400, "text/plain", ""))},
		"old sse greets a post": {OldSSE: true, HTTP: func(x *ts.Exchange) bool {
			return x.R.Method == http.MethodPost && x.R.URL.Path == "/mcp" && x.Events("event: endpoint\ndata: /messages\n\n")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := dial(t, &Config{URL: s.Listen(t)})
			if got := c.Info().ProtocolVersion; got != s.Version {
				t.Errorf("version = %s", got)
			}
			works(t, c)
		})
	}
}

func TestDialDoesNotRetryBeforeRetryAfter(t *testing.T) {
	t.Parallel()
	s := &ts.Server{HTTP: func(x *ts.Exchange) bool {
		x.W.Header().Set("Retry-After", "3600")
		return x.Send(429, "text/plain", "")
	}}
	e := dialFails(t, &Config{URL: s.Listen(t)}, KindHTTP, "429").err
	if after, ok := IsTransient(e); !ok || after != time.Hour {
		t.Errorf("IsTransient = %v, %t", after, ok)
	}
	wantCount(t, s.Notes, "http", 1)
}

func TestDialFailsOnLastingHTTPErrors(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		kind           string
		code, requests int
	}{{"", 401, 2}, {"", 403, 2}, {"", 404, 3}, {"streamable", 405, 2}, {"sse", 404, 1}} {
		s := &ts.Server{HTTP: status(tc.code, "text/plain", "")}
		if e := dialFails(t, &Config{URL: s.Listen(t), HTTPKind: tc.kind}, KindHTTP, fmt.Sprint(tc.code)).err; e.Status != tc.code {
			t.Errorf("Status = %d", e.Status)
		}
		wantCount(t, s.Notes, "http", tc.requests)
	}
}

type notSentError struct{}

func (notSentError) Error() string { return "log in first" }
func (notSentError) NotSent() bool { return true }

func TestRoundTripperErrors(t *testing.T) {
	t.Parallel()
	tries := 0
	refuse := roundTripFunc(func(*http.Request) (*http.Response, error) { tries++; return nil, notSentError{} })
	url := new(ts.Server).Listen(t)
	if e := dialFails(t, &Config{URL: url, RoundTripper: refuse}, KindUnreachable, "log in").err; !errors.Is(e, notSentError{}) || tries != 2 {
		t.Errorf("got %v after %d tries", e, tries)
	}

	type key struct{}
	base := withHeader(t, "X-Key")
	c := dial(t, &Config{URL: url, RoundTripper: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if err, ok := r.Context().Value(key{}).(error); ok {
			return nil, err
		}
		return base.RoundTrip(r)
	})})
	_, err := c.Call(context.WithValue(t.Context(), key{}, errors.New("who knows")), tool("act", "{}"))
	wantError(t, err, KindBroken, true, "who knows")
}

// It is not parallel: a child that another test is forking would hold the
// listener open for a moment.
func TestServerThatWentAwayIsUnreachable(t *testing.T) {
	answer := fastAnswerer()
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		_, _ = w.Write(answer(nil, []byte(`{"id":1,"method":"server/discover"}`)))
	}))
	c := dial(t, &Config{URL: listener.URL + "?key=s3cr3t"})
	listener.Close()
	_, err := act(t, c)
	if wantError(t, err, KindUnreachable, false, "dial"); strings.Contains(err.Error(), "s3cr3t") {
		t.Errorf("got %v", err)
	}
}

func TestNetHTTPDoesNotReplay(t *testing.T) {
	t.Parallel()
	s := &ts.Server{Version: ts.Modern, HTTP: onAct((*ts.Exchange).Drop)}
	c := dial(t, &Config{URL: s.Listen(t), RoundTripper: withHeader(t, "Idempotency-Key")})
	_, err := act(t, c)
	wantError(t, err, KindBroken, true, "")
	wantCount(t, s.Notes, "acts", 1)
}

func redirectTo(code int, target string) hook {
	return func(x *ts.Exchange) bool {
		x.W.Header().Set("Location", target)
		return x.R.URL.Path == "/mcp" && x.Send(code, "text/plain", "")
	}
}

func TestRequestsStayWithinTheOrigin(t *testing.T) {
	t.Parallel()
	for _, code := range []int{301, 302, 307, 308} {
		works(t, dial(t, &Config{URL: (&ts.Server{HTTP: redirectTo(code, "/mcp/")}).Listen(t)}))
	}
	dialFails(t, &Config{URL: (&ts.Server{HTTP: redirectTo(307, "/mcp")}).Listen(t)}, KindHTTP, "redirected more than")

	other := new(ts.Server)
	elsewhere := other.Listen(t)
	for _, s := range []*ts.Server{
		{HTTP: redirectTo(307, elsewhere)},
		{HTTP: redirectTo(307, strings.TrimPrefix(elsewhere, "http:"))},
		{OldSSE: true, HTTP: func(x *ts.Exchange) bool {
			return x.R.Method == http.MethodGet && x.Events("event: endpoint\ndata: "+elsewhere+"\n\n")
		}},
	} {
		dialFails(t, &Config{URL: s.Listen(t), RoundTripper: withHeader(t, "X-Key")}, KindHTTP, "own origin")
	}
	wantCount(t, other.Notes, "http", 0)
}

func onGet(fault hook) hook {
	return func(x *ts.Exchange) bool { return x.R.Method == http.MethodGet && fault(x) }
}

func TestGetStreamNeverHarmsTheSession(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault hook
		gets  int
	}{
		"withheld": {func(x *ts.Exchange) bool { <-x.R.Context().Done(); return true }, 1},
		"flaps":    {events("retry: 0\n\n"), 20},
		"junk":     {events("data: junk\n\n"), 3},
		"404":      {status(404, "text/plain", ""), 3},
		"500":      {status(500, "text/plain", ""), 3},
		"dropped":  {(*ts.Exchange).Drop, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &ts.Server{HTTP: onGet(func(x *ts.Exchange) bool {
				x.Message.Server.Note("gets", "")
				return tc.fault(x)
			})}
			c := dial(t, &Config{URL: s.Listen(t)})
			s.Await(t, "gets", tc.gets)
			works(t, c)
		})
	}
}

func TestCallStreamIsResumed(t *testing.T) {
	t.Parallel()
	var id atomic.Pointer[json.RawMessage]
	s := &ts.Server{HTTP: func(x *ts.Exchange) bool {
		if x.Message.Name == "act" {
			id.Store(&x.Message.ID)
			x.Message.Server.Note("acts", "act")
			return x.Events("id: e1\nretry: 20\ndata:\n\nid: cut\ndata: {") && x.Drop()
		}
		switch x.R.Header.Get("Last-Event-ID") {
		case "e1":
			return x.Events("id: e2\ndata:\n\n")
		case "e2":
			return x.Events(fmt.Sprintf("id: e3\ndata: {\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":7}\n\n", *id.Load()))
		}
		return false
	}}
	if got, err := act(t, dial(t, &Config{URL: s.Listen(t)})); err != nil || string(got) != "7" {
		t.Errorf("got %s, %v", got, err)
	}
	wantCount(t, s.Notes, "acts", 1)
}

func TestResumptionEndsWhenTheServerRefusesIt(t *testing.T) {
	t.Parallel()
	for _, code := range []int{401, 404, 405} {
		s := &ts.Server{HTTP: func(x *ts.Exchange) bool {
			return onAct(events("id: e1\ndata:\n\n"))(x) || onGet(status(code, "text/plain", ""))(x)
		}}
		_, err := act(t, dial(t, &Config{URL: s.Listen(t)}))
		wantError(t, err, KindBroken, true, "ended before its answer")
	}
}

func TestOldSSEEnds(t *testing.T) {
	t.Parallel()
	s := &ts.Server{OldSSE: true, HTTP: onAct(status(500, "text/plain", ""))}
	url := s.Listen(t)
	c := dial(t, &Config{URL: url, HTTPKind: "sse"})
	_, err := act(t, c)
	wantError(t, err, KindHTTP, true, "500")
	works(t, c)
	s.ForgetSessions()
	_, err = c.Call(within(t, testTimeout), tool("echo", "{}"))
	wantError(t, err, KindExpired, false, "session")

	stream, cut := context.WithCancel(t.Context())
	s = &ts.Server{OldSSE: true, Act: ts.Hang, HTTP: onGet(func(x *ts.Exchange) bool {
		x.R = x.R.WithContext(stream)
		return false
	})}
	c = dial(t, &Config{URL: s.Listen(t)})
	done := start(t.Context(), c, tool("act", "{}"))
	s.Await(t, "acts", 1)
	cut()
	wantError(t, receive(t, done), KindBroken, true, "event stream ended")
	receive(t, c.Done())
}
