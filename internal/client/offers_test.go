package client

import (
	"cmp"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

const allCapabilities = `{"extensions":{"` + TasksExtension + `":{},"x/ui":{}},"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}`

func TestEachVersionGetsItsOwnCapabilities(t *testing.T) {
	for version, want := range map[string]string{
		"2025-11-25": `{"extensions":{"x/ui":{}},"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}`,
		"2025-06-18": `{"elicitation":{},"sampling":{},"roots":{}}`,
		"2025-03-26": `{"sampling":{},"roots":{}}`,
		"2024-11-05": `{"sampling":{},"roots":{}}`,
	} {
		s := &ts.Server{Version: version}
		dial(t, &Config{URL: s.Listen(t), Pin: version, Capabilities: []byte(allCapabilities)})
		if got := rawjson.Get([]byte(s.Noted("handshakes")[0]), "capabilities"); string(got) != want {
			t.Errorf("%s got %s", version, got)
		}
	}
	if got := capabilitiesOf(ts.Legacy, []byte(`{"extensions":{"`+TasksExtension+`":{}}}`)); string(got) != "{}" {
		t.Errorf("got %s", got)
	}
}

func asked(r *ts.Request) string { return rawjson.StringAt(r.Params, "protocolVersion") }

func hasModes(r *ts.Request) bool {
	return rawjson.Get(r.Params, "capabilities", "elicitation", "form") != nil
}

func offerScenarios() map[string]*ts.Server {
	return map[string]*ts.Server{"refuses and exits": {Version: "2025-03-26", Handlers: on(methodInitialize, func(r *ts.Request) (string, error) {
		if asked(r) != r.Server.Version {
			r.Send(rpcBody(string(r.ID), -32000, "wrong version"))
			os.Exit(1)
		}
		return r.Server.Default(r)
	})}}
}

func TestARefusedOfferIsFollowedByAnOlderOne(t *testing.T) {
	t.Parallel()
	otherVersion := func(r *ts.Request) bool { return asked(r) != r.Server.Version }
	const unknownField = `Unrecognized field "form" (class McpSchema$ClientCapabilities$Elicitation)`
	for name, tc := range map[string]struct {
		version, pin string
		refuses      func(*ts.Request) bool
		with         hook
		offers       int
	}{
		"modes, by an error":   {"2025-06-18", "", hasModes, status(200, jsonType, rpcBody("$ID", -32603, unknownField)), 2},
		"modes, by 400":        {"2025-06-18", "", hasModes, status(400, "text/plain", "Invalid message format"), 2},
		"modes, by 500":        {"2025-06-18", "", hasModes, status(500, "text/plain", unknownField), 2},
		"modes, by a bare 500": {"2025-06-18", "", hasModes, status(500, "text/plain", ""), 4},
		"modes, pinned":        {ts.Legacy, ts.Legacy, hasModes, status(422, "text/plain", ""), 2},
		"version, in text":     {"2024-11-05", "", otherVersion, status(400, "text/plain", "I speak 2024-11-05"), 2},
		"version, in data":     {"2025-03-26", "", otherVersion, status(200, jsonType, `{"jsonrpc":"2.0","id":$ID,"error":{"code":1,"message":"no","data":{"wanted":"2025-03-26"}}}`), 2},
		"version, listed":      {"2025-03-26", "", otherVersion, status(400, jsonType, `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32602,"message":"no","data":{"supported":["2025-03-26"]}}}`), 2},
		"version, in a result": {"2025-03-26", "", otherVersion, status(200, jsonType, `{"jsonrpc":"2.0","id":$ID,"result":{"error":"I speak 2025-03-26"}}`), 2},
		"version, by {}":       {"2025-03-26", "", otherVersion, status(200, jsonType, `{"jsonrpc":"2.0","id":$ID,"result":{}}`), 4},
		"version, unnamed":     {"2025-03-26", "", otherVersion, status(406, "text/plain", "Unsupported Version"), 3},
		"version, by -32601":   {"2025-03-26", "", otherVersion, status(200, jsonType, rpcBody("$ID", -32601, "not supported")), 4},
		"version, by 406":      {"2025-03-26", "", otherVersion, status(406, "text/plain", ""), 4},
		"version, by 409":      {"2025-03-26", "", otherVersion, status(409, jsonType, rpcBody("$ID", -32000, "incompatible client")), 4},
		"version, by 412":      {"2025-03-26", "", otherVersion, status(412, "text/plain", "revision not handled"), 4},
		"version, by 426":      {"2025-03-26", "", otherVersion, status(426, "text/plain", ""), 4},
		"version, by 501":      {"2025-03-26", "", otherVersion, status(501, "text/plain", "no such revision"), 4},
		"version, in no words": {"2024-11-05", "", otherVersion, status(400, "text/plain", ""), 5},
	} {
		t.Run(name, func(t *testing.T) {
			s := &ts.Server{Version: tc.version, HTTP: func(x *ts.Exchange) bool {
				if x.Message.Method != methodInitialize {
					return false
				}
				x.Message.Server.Note("offers", string(x.Message.Params))
				return tc.refuses(x.Message) && tc.with(x)
			}}
			c := dial(t, &Config{URL: s.Listen(t), Pin: tc.pin, Capabilities: []byte(allCapabilities)})
			if got := c.Info().ProtocolVersion; got != tc.version {
				t.Errorf("version = %s", got)
			}
			works(t, c)
			wantCount(t, s.Notes, "offers", tc.offers)
		})
	}
}

func TestServerThatExitsAfterRefusingIsLaunchedForTheNextOffer(t *testing.T) {
	t.Parallel()
	c, child := spawn(t, "refuses and exits", &Config{})
	works(t, c)
	wantCount(t, child.Notes, "pids", 3)
}

func TestVersionThatIsEchoedAndThenRefused(t *testing.T) {
	t.Parallel()
	s := &ts.Server{
		Handlers: on(methodInitialize, func(r *ts.Request) (string, error) { return `{"protocolVersion":"` + asked(r) + `"}`, nil }),
		HTTP: func(x *ts.Exchange) bool {
			return x.R.Header.Get("Mcp-Protocol-Version") > "2025-06-18" && x.Send(400, "text/plain", "Unsupported protocol version")
		},
	}
	works(t, dial(t, &Config{URL: s.Listen(t)}))
}

func TestTheRefusalThatSaysMostIsReported(t *testing.T) {
	t.Parallel()
	s := &ts.Server{Handlers: on(methodInitialize, func(r *ts.Request) (string, error) {
		if asked(r) == "2025-06-18" {
			return ts.Fail(-32000, "licence expired", "")(r)
		}
		return ts.Fail(-32602, "bad version", "")(r)
	})}
	dialFails(t, &Config{URL: s.Listen(t)}, KindRPC, "licence expired")
}

func TestARefusalInAResultIsQuotedWithoutSecrets(t *testing.T) {
	t.Parallel()
	s := &ts.Server{Handlers: on(methodInitialize, func(*ts.Request) (string, error) { return `{"error":"hunter2 has expired"}`, nil })}
	mask := strings.NewReplacer("hunter2", "***").Replace
	dialFails(t, &Config{URL: s.Listen(t), Redact: mask}, KindRPC, `names no protocol version: {"error":"*** has expired"}`)
}

func TestDeniedProbeIsNotABadKey(t *testing.T) {
	t.Parallel()
	deny := times(1000, methodDiscover, status(401, jsonType, `{"detail":"not permitted"}`))
	works(t, dial(t, &Config{URL: (&ts.Server{HTTP: deny}).Listen(t)}))
	dialFails(t, &Config{URL: (&ts.Server{Version: ts.Modern, HTTP: deny}).Listen(t)}, KindHTTP, "401")

	// An authorizing RoundTripper turns the 401 into an error of its own.
	base := withHeader(t, "X-Key")
	works(t, dial(t, &Config{URL: (&ts.Server{HTTP: deny}).Listen(t), RoundTripper: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(r)
		if err == nil && resp.StatusCode == http.StatusUnauthorized {
			resp.Body.Close()
			return nil, notSentError{}
		}
		return resp, err
	})}))
}

func dialInMemory(t *testing.T, n *ts.Network, cfg *Config) *Client {
	t.Helper()
	cfg.URL, cfg.RoundTripper = n.URL, n.Transport
	return dial(t, cfg)
}

// dualEra speaks both eras, and delays each probe by the next of delays, if any.
func dualEra(delays ...time.Duration) *ts.Server {
	var probes atomic.Int32
	return &ts.Server{Version: ts.Modern, Handlers: map[string]ts.Handler{
		methodInitialize: ts.Reply(`{"protocolVersion":"` + ts.Legacy + `"}`),
		methodDiscover: func(r *ts.Request) (string, error) {
			if n := int(probes.Add(1)); n <= len(delays) {
				select {
				case <-time.After(delays[n-1]):
				case <-r.Context.Done():
				}
			}
			return r.Server.Default(r)
		},
	}}
}

func TestASlowProbeCostsOneLegacyConnection(t *testing.T) {
	for name, tc := range map[string]struct {
		server *ts.Server
		hint   string
		eras   []string
	}{
		"slow once":           {dualEra(time.Hour), "", []string{ts.Legacy, ts.Modern}},
		"slow at every start": {dualEra(8*time.Second, 0, 8*time.Second, 8*time.Second), "", []string{ts.Legacy, ts.Modern, ts.Modern}},
		"after a timeout":     {dualEra(), ts.Legacy, []string{ts.Legacy, ts.Modern}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n, hint := tc.server.ListenInMemory(t), tc.hint
				for i, want := range tc.eras {
					c := dialInMemory(t, n, &Config{Hint: hint})
					if got := c.Info().ProtocolVersion; got != want {
						t.Errorf("connection %d has version %s", i, got)
					}
					hint = c.NextHint()
				}
			})
		})
	}
}

func TestServerThatHangsOnTheProbeStartsAtOnceTheNextTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := (&ts.Server{HTTP: times(1000, methodDiscover, func(x *ts.Exchange) bool { <-x.R.Context().Done(); return true })}).ListenInMemory(t)
		hint := ""
		for _, want := range []time.Duration{probeTimeout, 0, 0} {
			began := time.Now()
			c := dialInMemory(t, n, &Config{Hint: hint})
			if took := time.Since(began); took != want {
				t.Errorf("it took %v, want %v", took, want)
			}
			hint = c.NextHint()
		}
	})
}

func TestHints(t *testing.T) {
	t.Parallel()
	for scenario, want := range map[string]string{"legacy": "", "modern": ts.Modern, "exits on probe": hintSkipProbe} {
		c, child := spawn(t, scenario, &Config{})
		before := child.Noted("methods")
		if got := c.NextHint(); got != want || !slices.Equal(child.Noted("methods"), before) {
			t.Errorf("%s: hint %q, after %s", scenario, cmp.Or(got, "none"), strings.Join(child.Noted("methods"), " "))
		}
	}
}
