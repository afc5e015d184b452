package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/validate"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a Server whose agent hands each turn to the test.
type rig struct {
	*Server
	t     *testing.T
	mcp   *mcp.Server
	turns chan *heldTurn
	ended chan struct{} // a conversationStream handler has returned
}

type heldTurn struct {
	*Turn
	// end takes the rest of the turn.
	end chan func() error
}

func (h *heldTurn) complete() { h.end <- func() error { return nil } }

func newRig(t *testing.T, opts *Options) *rig {
	t.Helper()
	r := &rig{t: t, turns: make(chan *heldTurn, 64), ended: make(chan struct{}, 64)}
	var err error
	r.Server, err = NewServer(AgentFunc(func(ctx context.Context, turn *Turn) error {
		held := &heldTurn{turn, make(chan func() error, 1)}
		r.turns <- held
		select {
		case rest := <-held.end:
			return rest()
		case <-ctx.Done():
			return ctx.Err()
		}
	}), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	r.mcp = mcp.NewServer(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	r.mcp.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if call, ok := req.(*mcp.CallToolRequest); ok && call.Params.GetProgressToken() != nil {
				defer func() { r.ended <- struct{}{} }()
			}
			return next(ctx, method, req)
		}
	})
	r.Register(r.mcp)
	return r
}

type client struct {
	t       *testing.T
	session *mcp.ClientSession
	notices chan json.RawMessage
	hangUp  func() // over HTTP
}

func (r *rig) dial(transport mcp.Transport) *client {
	r.t.Helper()
	c := &client{t: r.t, notices: make(chan json.RawMessage, 4096)}
	var err error
	c.session, err = mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			payload, _ := json.Marshal(req.Params.Meta[MetaKey])
			c.notices <- payload
		},
	}).Connect(r.t.Context(), transport, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() {
		r.Close() // A session does not close while a stream is open.
		c.session.Close()
	})
	return c
}

func (r *rig) local() *client {
	r.t.Helper()
	near, far := mcp.NewInMemoryTransports()
	if _, err := r.mcp.Connect(r.t.Context(), far, nil); err != nil {
		r.t.Fatal(err)
	}
	return r.dial(near)
}

// remote connects over HTTP, through a proxy of sorts that adds a header.
func (r *rig) remote(stateless bool, header, value string, wrap func(http.Handler) http.Handler) *client {
	r.t.Helper()
	var handler http.Handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return r.mcp },
		&mcp.StreamableHTTPOptions{Stateless: stateless, PropagateRequestCancellation: true})
	if wrap != nil {
		handler = wrap(handler)
	}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		req.Header.Set(header, value)
		handler.ServeHTTP(w, req)
	}))
	r.t.Cleanup(web.Close)
	c := r.dial(&mcp.StreamableClientTransport{Endpoint: web.URL, HTTPClient: web.Client(), MaxRetries: -1})
	c.hangUp = web.CloseClientConnections
	return c
}

func byHeader(_ context.Context, req *mcp.CallToolRequest) (string, error) {
	return req.Extra.Header.Get("X-User"), nil
}

// A reply is a result's structured content.
type reply json.RawMessage

func (r reply) text(path ...string) string {
	s, _ := rawjson.String(rawjson.Get(r, path...))
	return s
}

func (r reply) code() string { return r.text("error", "code") }

// do also holds each result to its tool's output schema.
func (c *client) do(ctx context.Context, params *mcp.CallToolParams) reply {
	res, err := c.session.CallTool(ctx, params)
	if err != nil {
		if ctx.Err() == nil {
			c.t.Errorf("%s: %v", params.Name, err)
		}
		return nil
	}
	structured, _ := json.Marshal(res.StructuredContent)
	for _, def := range []definition{createTool(), listTool(), sendTool(), streamTool(), deleteTool()} {
		if err := validate.Compile(def.output).Validate(structured); def.name == params.Name && err != nil {
			c.t.Errorf("%s returned %s: %v", def.name, structured, err)
		}
	}
	if res.IsError != (reply(structured).code() != "") || len(res.Content) != 1 {
		c.t.Errorf("%s: isError is %v for %s", params.Name, res.IsError, structured)
	}
	return structured
}

func (c *client) call(tool, format string, args ...any) reply {
	return c.do(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(format, args...))})
}

func (c *client) create(args string) string {
	c.t.Helper()
	got := c.call("conversationCreate", "%s", args)
	if got.code() != "" {
		c.t.Fatalf("create: %s", got)
	}
	return got.text("conversationId")
}

// send takes further arguments as JSON members.
func (c *client) send(id, text string, more ...string) reply {
	return c.call("conversationSendMessage", `{"conversationId":%q,"content":[{"type":"text","text":%q}]%s}`,
		id, text, strings.Join(append([]string{""}, more...), ","))
}

func (c *client) stream(ctx context.Context, id string, after int) <-chan reply {
	params := &mcp.CallToolParams{Name: "conversationStream", Arguments: map[string]any{"conversationId": id, "afterSeq": after}}
	params.SetProgressToken("token")
	result := make(chan reply, 1)
	go func() { result <- c.do(ctx, params) }()
	return result
}

func (c *client) next() (n notice) {
	c.t.Helper()
	if err := json.Unmarshal(<-c.notices, &n); err != nil || n.RequestID != "token" || n.ConversationID == "" {
		c.t.Fatalf("notice %+v: %v", n, err)
	}
	return n
}

// expect reads live events of the given types, and returns the last.
func (c *client) expect(types ...EventType) (e *Event) {
	c.t.Helper()
	for _, want := range types {
		if e = cmp.Or(c.next().Event, &Event{}); e.Type != want {
			c.t.Fatalf("got %+v, want %s", e, want)
		}
	}
	return e
}
