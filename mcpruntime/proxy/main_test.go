package proxy_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/proxy"
)

const (
	legacy, modern = testserver.Legacy, testserver.Modern
	answersAll     = `{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{"listChanged":true}}`
	offersAll      = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}`
	accept         = `{"action":"accept"}`
)

func TestMain(m *testing.M) {
	testserver.Main(map[string]*testserver.Server{
		"plain":   {},
		"crashes": {Act: testserver.Exit(1)},
		legacy:    asking(legacy),
		modern:    asking(modern),
		"keeps roots": {
			OnMessage: func(r *testserver.Request) {
				if r.Method == "notifications/initialized" || r.Method == "notifications/roots/list_changed" {
					go func() {
						roots, err := r.Ask("roots/list", `{}`)
						r.Server.Note("roots", fmt.Sprint(roots, err))
					}()
				}
			},
		},
		"asks for roots": {Act: func(r *testserver.Request) (string, error) {
			roots, err := r.Ask("roots/list", `{}`)
			return testserver.Text(roots), err
		}},
	})
	goleak.VerifyTestMain(m)
}

// asking returns a server whose tool act, prompt p and resource x://r each ask a
// question, and give back the answer. The tool's arguments may name its method and message.
func asking(version string) *testserver.Server {
	ask := func(result func(answer string) string) testserver.Handler {
		return func(r *testserver.Request) (string, error) {
			method := cmp.Or(rawjson.StringAt(r.Arguments, "method"), "elicitation/create")
			params := `{"message":` + testserver.Quote(cmp.Or(rawjson.StringAt(r.Arguments, "message"), "Where?")) +
				`,"requestedSchema":{"type":"object","properties":{}},"x":9007199254740993}`
			if version == legacy {
				answer, err := r.Ask(method, params)
				return result(answer), err
			}
			if answer := rawjson.Get(r.Params, "inputResponses", "own-key"); answer != nil && rawjson.StringAt(r.Params, "requestState") == "own-state" {
				return result(string(answer)), nil
			}
			return `{"resultType":"input_required","requestState":"own-state","inputRequests":{"own-key":{"method":"` + method + `","params":` + params + `}}}`, nil
		}
	}
	return &testserver.Server{Version: version, Capabilities: offersAll, Act: ask(testserver.Text), Handlers: map[string]testserver.Handler{
		"prompts/list": testserver.Reply(`{"prompts":[{"name":"p"}]}`),
		"prompts/get":  ask(func(answer string) string { return `{"messages":[],"description":` + testserver.Quote(answer) + `}` }),
		"resources/read": ask(func(answer string) string {
			return `{"contents":[{"uri":"x://r","text":` + testserver.Quote(answer) + `}]}`
		}),
	}}
}

func child(t *testing.T, name, scenario string) (mcpruntime.Server, *testserver.Child) {
	c := testserver.NewChild(t, scenario)
	c.Env["GORACE"] = "atexit_sleep_ms=0"
	return mcpruntime.Server{Name: name, Required: true, Stdio: &mcpruntime.Stdio{Command: c.Command, Env: c.Env}}, c
}

func web(t *testing.T, name string, s *testserver.Server) mcpruntime.Server {
	return mcpruntime.Server{Name: name, Required: true, HTTP: &mcpruntime.HTTP{URL: s.Listen(t)}}
}

// inMemory is web for a synctest bubble.
func inMemory(t *testing.T, name string, s *testserver.Server) mcpruntime.Server {
	network := s.ListenInMemory(t)
	return mcpruntime.Server{Name: name, HTTP: &mcpruntime.HTTP{URL: network.URL, RoundTripper: network.Transport}}
}

// slow makes a legacy server take some time over a method.
func slow(s *testserver.Server, method string, delay time.Duration) *testserver.Server {
	handler := s.Handlers[method]
	if handler == nil {
		handler = s.Default
	}
	if s.Handlers == nil {
		s.Handlers = map[string]testserver.Handler{}
	}
	s.Handlers[method] = func(r *testserver.Request) (string, error) {
		if err := wait.Sleep(r.Context, delay); err != nil {
			return "", err
		}
		return handler(r)
	}
	return s
}

func trusting(servers ...mcpruntime.Server) *mcpruntime.SessionOptions {
	return &mcpruntime.SessionOptions{Servers: servers, Policy: mcpruntime.Policy{FullAccess: true}}
}

// front is a Proxy under test.
type front struct {
	*proxy.Proxy
	t       *testing.T
	manager *mcpruntime.Manager
	url     func() string
}

func newFront(t *testing.T, session *mcpruntime.SessionOptions, opts *proxy.Options) *front {
	t.Helper()
	if opts = cmp.Or(opts, &proxy.Options{}); session != nil {
		opts.Session = func(context.Context, *proxy.Caller) (*mcpruntime.SessionOptions, error) { return session, nil }
	}
	m := mcpruntime.NewManager(nil)
	p, err := proxy.New(m, opts)
	if err != nil {
		t.Fatal(err)
	}
	var server *httptest.Server
	t.Cleanup(func() {
		if err := cmp.Or(p.Close(), m.Close()); err != nil {
			t.Error(err)
		}
		if server != nil {
			server.Close()
		}
	})
	return &front{p, t, m, sync.OnceValue(func() string {
		server = httptest.NewServer(p)
		return server.URL
	})}
}

// post serves one request with no network, so it works in a synctest bubble.
func (f *front) post(ctx context.Context, header http.Header, method, params string) *httptest.ResponseRecorder {
	body := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`)
	req, w := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost", body), httptest.NewRecorder()
	maps.Copy(req.Header, header)
	req.Header.Set("Content-Type", "application/json")
	f.ServeHTTP(w, req)
	return w
}

func (f *front) postModern(method, params string) *httptest.ResponseRecorder {
	header := http.Header{"Mcp-Protocol-Version": {modern}, "Mcp-Method": {method}, "Mcp-Name": {rawjson.StringAt([]byte(params), "name")}}
	return f.post(f.t.Context(), header, method, withModernMeta(params, answersAll))
}

func withModernMeta(params, capabilities string) string {
	meta := rawjson.Set(rawjson.Get([]byte(params), "_meta"), mcp.MetaKeyProtocolVersion, rawjson.Quote(modern))
	return string(rawjson.Set([]byte(params), "_meta", rawjson.Set(meta, mcp.MetaKeyClientCapabilities, []byte(capabilities))))
}

// client is a raw MCP client of either era, on either transport.
type client struct {
	t            *testing.T
	version      string
	capabilities string
	header       http.Header
	send         func(message json.RawMessage)
	hangUp       func()
	// answer gives the result for a question.
	answer func(method string, params json.RawMessage) string

	lastID, status atomic.Int32
	replies        sync.Map // by id
	mu             sync.Mutex
	heard          []json.RawMessage // notifications and questions
}

func (f *front) newClient(version, capabilities string) *client {
	return &client{t: f.t, version: version, capabilities: capabilities, header: http.Header{}, answer: func(string, json.RawMessage) string { return accept }}
}

func (f *front) stdio(version, capabilities string) *client {
	c := f.newClient(version, capabilities)
	in, toProxy := io.Pipe()
	fromProxy, out := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		if err := f.ServeStdio(context.Background(), in, out); err != nil {
			f.t.Errorf("ServeStdio: %v", err)
		}
		_ = out.Close()
	})
	running.Go(func() { c.read(fromProxy) })
	c.send = func(message json.RawMessage) { _, _ = fmt.Fprintf(toProxy, "%s\n", message) }
	c.hangUp = func() { _ = toProxy.Close(); running.Wait() }
	f.t.Cleanup(c.hangUp)
	return c.open()
}

func (f *front) http(version, capabilities, token string) *client {
	c, url := f.newClient(version, capabilities), f.url()
	c.header.Set("Authorization", "Bearer "+token)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	do := func(method string, message json.RawMessage) (done chan struct{}) {
		req, _ := http.NewRequestWithContext(ctx, method, url, strings.NewReader(string(message)))
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {version}, "Mcp-Method": {rawjson.StringAt(message, "method")}}
		req.Header.Set("Mcp-Name", rawjson.StringAt(message, "params", "name")+rawjson.StringAt(message, "params", "uri"))
		maps.Copy(req.Header, c.header)
		done = make(chan struct{})
		running.Go(func() {
			defer close(done)
			if resp, err := http.DefaultClient.Do(req); err == nil {
				defer resp.Body.Close()
				if id := resp.Header.Get("Mcp-Session-Id"); id != "" {
					c.header.Set("Mcp-Session-Id", id)
				}
				c.status.Store(int32(resp.StatusCode))
				c.read(resp.Body)
			}
		})
		return done
	}
	c.send = func(message json.RawMessage) {
		if done := do(http.MethodPost, message); rawjson.Get(message, "id") == nil {
			<-done
		}
	}
	c.hangUp = func() { cancel(); running.Wait() }
	f.t.Cleanup(c.hangUp)
	if c.open(); version == legacy && c.header.Get("Mcp-Session-Id") != "" {
		do(http.MethodGet, nil)
	}
	return c
}

// eachClient runs a test for a client of each era on each transport.
func eachClient(t *testing.T, test func(t *testing.T, connect func(f *front, capabilities string) *client)) {
	t.Parallel()
	for _, version := range []string{legacy, modern} {
		t.Run("stdio client "+version, func(t *testing.T) {
			test(t, func(f *front, capabilities string) *client { return f.stdio(version, capabilities) })
		})
		t.Run("HTTP client "+version, func(t *testing.T) {
			test(t, func(f *front, capabilities string) *client { return f.http(version, capabilities, "any") })
		})
	}
}

func (c *client) open() *client {
	if c.version == legacy {
		reply := c.once("initialize", `{"protocolVersion":"`+legacy+`","capabilities":`+c.capabilities+`}`)
		if rawjson.Get(reply, "result") != nil {
			c.notify("notifications/initialized", `{}`)
		}
	}
	return c
}

func (c *client) read(stream io.Reader) {
	lines := bufio.NewScanner(stream)
	for lines.Buffer(nil, 8<<20); lines.Scan(); {
		message := json.RawMessage(strings.TrimPrefix(lines.Text(), "data: "))
		id, method := rawjson.Get(message, "id"), rawjson.StringAt(message, "method")
		if reply, ok := c.replies.Load(string(id)); ok && method == "" {
			reply.(chan json.RawMessage) <- message
			continue
		}
		if c.note(message); id != nil && method != "" {
			if c.version == modern {
				c.t.Errorf("a modern client was sent the request %s", message)
			}
			c.send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, c.answer(method, rawjson.Get(message, "params"))))
		}
	}
}

func (c *client) note(message json.RawMessage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = append(c.heard, message)
}

// got returns the params of the questions or notifications with a method.
func (c *client) got(method string) (params []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, message := range c.heard {
		if rawjson.StringAt(message, "method") == method {
			params = append(params, string(rawjson.Get(message, "params")))
		}
	}
	return params
}

func (c *client) await(method string) string {
	c.t.Helper()
	eventually(c.t, method, func() bool { return len(c.got(method)) > 0 })
	return c.got(method)[0]
}

func (c *client) notify(method, params string) {
	c.send(json.RawMessage(`{"jsonrpc":"2.0","method":"` + method + `","params":` + params + `}`))
}

func (c *client) begin(method, params string) (id string, reply chan json.RawMessage) {
	if c.version == modern {
		params = withModernMeta(params, c.capabilities)
	}
	id, reply = strconv.Itoa(int(c.lastID.Add(1))), make(chan json.RawMessage, 1)
	c.replies.Store(id, reply)
	c.send(json.RawMessage(`{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":` + params + `}`))
	return id, reply
}

// once returns the response to one request.
func (c *client) once(method, params string) json.RawMessage {
	c.t.Helper()
	_, reply := c.begin(method, params)
	select {
	case message := <-reply:
		return message
	case <-time.After(time.Minute):
		c.t.Errorf("no answer to %s", method)
		return nil
	}
}

// do follows a request through its rounds, and returns the last response.
func (c *client) do(method, params string) json.RawMessage {
	c.t.Helper()
	reply := c.once(method, params)
	for rawjson.StringAt(reply, "result", "resultType") == "input_required" {
		reply = c.once(method, c.answered(params, reply))
	}
	return reply
}

// answered returns the params of the round that follows a response.
func (c *client) answered(params string, reply json.RawMessage) string {
	var responses json.RawMessage
	for key, q := range rawjson.Members(rawjson.Get(reply, "result", "inputRequests")) {
		c.note(q)
		responses = rawjson.Set(responses, key, []byte(c.answer(rawjson.StringAt(q, "method"), rawjson.Get(q, "params"))))
	}
	return string(rawjson.Set(rawjson.Set([]byte(params), "inputResponses", responses), "requestState", rawjson.Get(reply, "result", "requestState")))
}

func (c *client) call(name, arguments string) json.RawMessage {
	c.t.Helper()
	return c.do("tools/call", `{"name":"`+name+`","arguments":`+arguments+`}`)
}

// listed returns one member of each item of a list, joined by spaces.
func (c *client) listed(method, list, key string) string {
	c.t.Helper()
	var values []string
	for item := range rawjson.Elements(rawjson.Get(c.do(method, `{}`), "result", list)) {
		values = append(values, rawjson.StringAt(item, key))
	}
	return strings.Join(values, " ")
}

// listen asks for changes of all lists, and of some resources.
func (c *client) listen(uris ...string) {
	c.t.Helper()
	if c.version == legacy {
		for _, uri := range uris {
			contains(c.t, c.do("resources/subscribe", `{"uri":"`+uri+`"}`), `"result":{}`)
		}
		return
	}
	list, _ := json.Marshal(uris)
	c.begin("subscriptions/listen", `{"notifications":{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true,"resourceSubscriptions":`+string(list)+`}}`)
	contains(c.t, c.await("notifications/subscriptions/acknowledged"), uris...)
}

func contains[T ~string | ~[]byte](t *testing.T, got T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(got), part) {
			t.Errorf("%.1500s\nlacks %s", got, part)
		}
	}
}

func lacks[T ~string | ~[]byte](t *testing.T, got T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(string(got), part) {
			t.Errorf("%.1500s\nhas %s", got, part)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// logBuffer keeps a log that other goroutines write.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
