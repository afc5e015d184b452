package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

// featureServer has one tool for each thing that a server can do in a call.
func featureServer(version string) *ts.Server {
	return &ts.Server{Version: version, Capabilities: `{"logging":{},"x":9007199254740993}`, Instructions: "Be kind.",
		Act: func(r *ts.Request) (string, error) {
			switch r.Name {
			case "params":
				return string(r.Params), nil
			case "progress":
				for i := range 100 {
					r.Progress(float64(i), 100, "step")
				}
				r.Notify(methodProgress, `{"progressToken":"other","progress":1}`)
			case "ask":
				var ask struct{ Method string }
				_ = json.Unmarshal(r.Arguments, &ask)
				return r.Ask(ask.Method, `{"b":1,"a":9007199254740993}`)
			case "ask and cancel":
				r.Send(`{"jsonrpc":"2.0","id":7,"method":"wait"}`)
				r.Notify(methodCancelled, `{"requestId":7}`)
			case "flood":
				for i := range maxServerRequests {
					r.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"wait"}`, i))
				}
				return r.Ask("wait", "")
			case "broadcast":
				r.Server.Notify("notifications/tools/list_changed", "")
			default:
				return ts.Hang(r)
			}
			return "{}", nil
		}}
}

func featureScenarios() map[string]*ts.Server {
	return map[string]*ts.Server{
		ts.Legacy: featureServer(ts.Legacy), ts.Modern: featureServer(ts.Modern),
		"ends with a result": {Version: ts.Modern, Handlers: on(methodListen, ts.Reply("{}"))},
		"ends by cancelling": {Version: ts.Modern, Handlers: on(methodListen,
			sendRaw(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":ID}}`))},
	}
}

// eachWire runs test on every transport that can carry each version.
func eachWire(t *testing.T, versions []string, test func(t *testing.T, connect func(*Config) (*Client, ts.Notes))) {
	t.Parallel()
	for _, version := range versions {
		for _, via := range []string{viaStdio, viaHTTP, viaSSE} {
			if via == viaSSE && version == ts.Modern {
				continue
			}
			t.Run(via+" "+version, func(t *testing.T) {
				test(t, func(cfg *Config) (*Client, ts.Notes) {
					if via == viaStdio {
						c, child := spawn(t, version, cfg)
						return c, child.Notes
					}
					s := featureServer(version)
					s.OldSSE = via == viaSSE
					cfg.URL = s.Listen(t)
					c := dial(t, cfg)
					if c.Info().Transport != via {
						t.Fatalf("Info = %+v", c.Info())
					}
					return c, s.Notes
				})
			})
		}
	}
}

var bothEras, legacyEra = []string{ts.Legacy, ts.Modern}, []string{ts.Legacy}

func TestIdentityAndCapabilitiesCrossIntact(t *testing.T) {
	const capabilities = `{"tasks":{"z":1,"a":9007199254740993}}`
	eachWire(t, bothEras, func(t *testing.T, connect func(*Config) (*Client, ts.Notes)) {
		c, notes := connect(&Config{Capabilities: []byte(capabilities), LogLevel: "debug"})
		info := c.Info()
		if info.Server.Name != "testserver" || info.Instructions != "Be kind." || string(info.Capabilities) != `{"logging":{},"x":9007199254740993}` {
			t.Errorf("Info = %+v", info)
		}
		req := tool("params", "{}")
		req.Meta = map[string]json.RawMessage{"trace": []byte(`"t"`), keyLogLevel: []byte(`"mine"`)}
		params, err := c.Call(within(t, testTimeout), req)
		if err != nil {
			t.Fatal(err)
		}
		got, want := string(params), []string{`"trace":"t"`, `:` + capabilities, `{"name":"test","version":"1"}`, `logLevel":"debug"`}
		if !info.Modern {
			got, want[3] = got+notes.Noted("handshakes")[0]+strings.Join(notes.Noted("methods"), " "), "logging/setLevel"
		} else if strings.Contains(got, "mine") {
			t.Errorf("the caller's _meta won: %s", got)
		}
		for _, part := range want {
			if !strings.Contains(got, part) {
				t.Errorf("%s lacks %s", got, part)
			}
		}
	})
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	eachWire(t, bothEras, func(t *testing.T, connect func(*Config) (*Client, ts.Notes)) {
		c, _ := connect(&Config{})
		var wg sync.WaitGroup
		for i := range 32 {
			wg.Go(func() {
				for j := range 4 {
					arguments := fmt.Sprintf(`{"i":%d,"pad":"%s"}`, i, strings.Repeat("x", j*j*i*i*10))
					if got, err := c.Call(within(t, testTimeout), tool("echo", arguments)); err != nil || string(got) != ts.Text(arguments) {
						t.Errorf("call %d: %.80s, %v", i, got, err)
					}
				}
			})
		}
		wg.Wait()
	})
}

func TestProgressComesBeforeTheResult(t *testing.T) {
	eachWire(t, bothEras, func(t *testing.T, connect func(*Config) (*Client, ts.Notes)) {
		others := make(chan string, 200)
		c, _ := connect(&Config{OnNotification: func(_ string, params json.RawMessage) { others <- string(params) }})
		var seen []Progress
		req := tool("progress", "{}")
		req.Progress = func(p Progress) { seen = append(seen, p) }
		if _, err := c.Call(within(t, testTimeout), req); err != nil {
			t.Fatal(err)
		}
		if len(seen) != 100 || seen[99] != (Progress{99, 100, "step"}) {
			t.Errorf("progress = %v", seen)
		}
		if got := receive(t, others); !strings.Contains(got, "other") {
			t.Errorf("OnNotification got %s", got)
		}
	})
}

func TestCancelTellsTheServer(t *testing.T) {
	eachWire(t, bothEras, func(t *testing.T, connect func(*Config) (*Client, ts.Notes)) {
		c, notes := connect(&Config{})
		ctx, cancel := context.WithCancelCause(t.Context())
		done := start(ctx, c, tool("hang", "{}"))
		notes.Await(t, "acts", 1)
		cause := errors.New("the user left")
		cancel(cause)
		e := receive(t, done)
		if wantError(t, e, KindCanceled, true, ""); !errors.Is(e, cause) {
			t.Errorf("got %v", e)
		}
		notes.Await(t, "cancelled", 1)
		_, err := c.Call(ctx, tool("hang", "{}"))
		wantError(t, err, KindCanceled, false, "")
		works(t, c)
		switch info := c.Info(); {
		case !info.Modern:
			notes.Await(t, "notifications", 2)
		case info.Transport == viaHTTP:
			c.Close()
			wantCount(t, notes, "notifications", 0)
		}
	})
}

func TestCloseFailsCallsInFlight(t *testing.T) {
	eachWire(t, bothEras, func(t *testing.T, connect func(*Config) (*Client, ts.Notes)) {
		c, notes := connect(&Config{})
		done := start(t.Context(), c, tool("hang", "{}"))
		notes.Await(t, "acts", 1)
		c.Close()
		wantError(t, receive(t, done), KindBroken, true, "closed")
		_, err := act(t, c)
		wantError(t, err, KindUnreachable, false, "closed")
	})
}

func TestServerRequests(t *testing.T) {
	eachWire(t, legacyEra, func(t *testing.T, connect func(*Config) (*Client, ts.Notes)) {
		cancelled := make(chan struct{}, 1)
		c, _ := connect(&Config{OnRequest: func(ctx context.Context, req *ServerRequest) (json.RawMessage, error) {
			switch req.Method {
			case "vendor/ask":
				return fmt.Appendf(nil, "{\"tag\":\"%v\",\n\"params\":%s}", req.Tag, req.Params), nil
			case "refuse":
				return nil, &jsonrpc.Error{Code: 42, Message: "no, thanks"}
			case "wait":
				<-ctx.Done()
				cancelled <- struct{}{}
			}
			return nil, errors.New("s3cr3t")
		}})
		ask := func(method string) (string, error) {
			req := tool("ask", `{"method":"`+method+`"}`)
			req.Tag = "mine"
			got, err := c.Call(within(t, testTimeout), req)
			return string(got), err
		}
		tag := "<nil>"
		if c.Info().Transport == viaHTTP {
			tag = "mine"
		}
		if got, err := ask("vendor/ask"); got != `{"tag":"`+tag+`", "params":{"b":1,"a":9007199254740993}}` {
			t.Errorf("got %s, %v", got, err)
		}
		if got, err := ask("ping"); got != "{}" {
			t.Errorf("ping = %s, %v", got, err)
		}
		_, err := ask("refuse")
		wantError(t, err, KindRPC, true, "no, thanks")
		_, err = ask("fail")
		wantError(t, err, KindRPC, true, "could not answer")

		if _, err := c.Call(within(t, testTimeout), tool("ask and cancel", "{}")); err != nil {
			t.Fatal(err)
		}
		receive(t, cancelled)
	})
}

// The connection is new, since a request keeps its place for a moment after
// its handler has returned, and nothing tells when that is over.
func TestOpenServerRequestsAreCapped(t *testing.T) {
	eachWire(t, legacyEra, func(t *testing.T, connect func(*Config) (*Client, ts.Notes)) {
		cancelled := make(chan struct{}, maxServerRequests+1)
		c, _ := connect(&Config{OnRequest: func(ctx context.Context, _ *ServerRequest) (json.RawMessage, error) {
			<-ctx.Done()
			cancelled <- struct{}{}
			return nil, ctx.Err()
		}})
		_, err := c.Call(within(t, testTimeout), tool("flood", "{}"))
		wantError(t, err, KindRPC, true, "too many requests")
		c.Close()
		for range maxServerRequests {
			receive(t, cancelled)
		}
	})
}

func TestUnpromptedNotifications(t *testing.T) {
	eachWire(t, bothEras, func(t *testing.T, connect func(*Config) (*Client, ts.Notes)) {
		changed := make(chan struct{}, 1)
		c, notes := connect(&Config{OnNotification: func(method string, _ json.RawMessage) {
			if method == "notifications/tools/list_changed" {
				changed <- struct{}{}
			}
		}})
		if c.Info().Modern {
			acknowledged := make(chan struct{})
			go func() {
				_ = c.Listen(t.Context(), []byte(`{"toolsListChanged":true}`), func(json.RawMessage) { close(acknowledged) })
			}()
			receive(t, acknowledged)
		} else if c.Info().Transport == viaHTTP {
			notes.Await(t, "streams", 1)
		}
		if _, err := c.Call(within(t, testTimeout), tool("broadcast", "{}")); err != nil {
			t.Fatal(err)
		}
		receive(t, changed)
	})
}

func TestListenEndsWhenTheServerEndsIt(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{"ends with a result", "ends by cancelling"} {
		c, _ := spawn(t, scenario, &Config{})
		if err := c.Listen(within(t, testTimeout), []byte("{}"), nil); err != nil {
			t.Errorf("%s: %v", scenario, err)
		}
	}
}

func TestBadRequestIsNotSent(t *testing.T) {
	t.Parallel()
	c, _ := spawn(t, "legacy", &Config{})
	_, err := c.Call(t.Context(), &Request{Method: "m", Params: []byte("[1]")})
	wantError(t, err, KindUnreachable, false, "not a JSON object")
	_, err = c.Call(t.Context(), &Request{Method: "m", Meta: map[string]json.RawMessage{"k": []byte("{")}})
	wantError(t, err, KindUnreachable, false, "not valid JSON")
	wantError(t, c.Listen(t.Context(), []byte("{}"), nil), KindUnreachable, false, "modern")
	works(t, c)
}

func TestOnlyUTF8IsSent(t *testing.T) {
	t.Parallel()
	c, _ := spawn(t, ts.Legacy, &Config{})
	req := tool("params", "{}")
	req.Meta = map[string]json.RawMessage{"name": []byte("\"Jos\xe9\"")}
	if got, err := c.Call(within(t, testTimeout), req); !strings.Contains(string(got), "\"Jos\uFFFD\"") {
		t.Errorf("the server got %q, %v", got, err)
	}
}
