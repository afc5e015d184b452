package codemode_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
)

// shared keeps the tests from each starting their own workers.
var shared = codemode.NewRunner(&codemode.Options{MaxWorkers: 4})

func TestMain(m *testing.M) { goleak.VerifyTestMain(closing{m}) }

type closing struct{ *testing.M }

func (c closing) Run() int {
	defer shared.Close()
	return c.M.Run()
}

var (
	accept  = elicitation.Response{Action: elicitation.Accept}
	decline = elicitation.Response{Action: elicitation.Decline}
)

func readOnly(name string) string {
	return string(rawjson.Set([]byte(testserver.Tool(name)), "annotations", []byte(`{"readOnlyHint":true}`)))
}

// store is a server whose tools answer with their argument "result", and first wait
// for the gate that their argument "gate" names.
type store struct {
	server testserver.Server
	url    string

	mu    sync.Mutex
	gates map[string]chan struct{}
}

func newStore(t *testing.T, more ...string) *store {
	s := &store{gates: map[string]chan struct{}{}}
	s.server.Version = testserver.Modern
	s.server.Tools = func(*testserver.Request) []string {
		return append([]string{readOnly("echo"), readOnly("read"), testserver.Tool("save")}, more...)
	}
	s.server.Act = func(r *testserver.Request) (string, error) {
		s.server.Note("began", r.Name+string(rawjson.Get(r.Arguments, "n")))
		if gate := rawjson.StringAt(r.Arguments, "opens"); gate != "" {
			s.open(gate)
		}
		if gate := rawjson.StringAt(r.Arguments, "gate"); gate != "" {
			select {
			case <-s.gate(gate):
			case <-r.Context.Done():
				s.server.Note("cancelled", r.Name)
				return "", testserver.ErrSilent
			}
		}
		return cmp.Or(string(rawjson.Get(r.Arguments, "result")), testserver.Text(r.Name)), nil
	}
	s.url = s.server.Listen(t)
	return s
}

func (s *store) gate(name string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gates[name] == nil {
		s.gates[name] = make(chan struct{})
	}
	return s.gates[name]
}

func (s *store) open(gate string) { close(s.gate(gate)) }

func (s *store) wantBegan(t *testing.T, want ...string) {
	t.Helper()
	if got := s.server.Noted("began"); !slices.Equal(got, want) {
		t.Errorf("the server began %v, want %v", got, want)
	}
}

// setup describes a rig. Its zero value has full access to a new store named "s".
type setup struct {
	store   *store
	runner  *codemode.Runner
	tool    codemode.ToolOptions
	session mcpruntime.SessionOptions
	server  mcpruntime.Server
	asks    bool // for approval
}

type rig struct {
	*mcpruntime.Session
	*store
	t *testing.T
}

func (c setup) start(t *testing.T) *rig {
	t.Helper()
	if c.store == nil {
		c.store = newStore(t)
	}
	c.server.Name, c.server.HTTP, c.server.Required = cmp.Or(c.server.Name, "s"), &mcpruntime.HTTP{URL: c.store.url}, !c.server.Lazy
	c.session.Servers = append(c.session.Servers, c.server)
	c.session.Tools = append(c.session.Tools, cmp.Or(c.runner, shared).Tool(&c.tool))
	c.session.Policy.FullAccess = !c.asks
	m := mcpruntime.NewManager(nil)
	t.Cleanup(func() { must(t, m.Close()) })
	s, err := m.NewSession(t.Context(), &c.session)
	must(t, err)
	return &rig{s, c.store, t}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func callOf(code string) *mcpruntime.Call {
	return &mcpruntime.Call{ID: "script", Name: codemode.ToolName, Arguments: json.RawMessage(fmt.Sprintf(`{"code":%s}`, rawjson.Quote(code)))}
}

func (r *rig) run(code string) *mcpruntime.Result {
	r.t.Helper()
	res, err := r.CallTool(r.t.Context(), callOf(code))
	must(r.t, err)
	return res
}

// begin runs a script in the background, and returns the function that waits for it.
func (r *rig) begin(ctx context.Context, code string) func() (*mcpruntime.Result, error) {
	var res *mcpruntime.Result
	var err error
	var done sync.WaitGroup
	done.Go(func() { res, err = r.CallTool(ctx, callOf(code)) })
	return func() (*mcpruntime.Result, error) {
		done.Wait()
		return res, err
	}
}

func (r *rig) want(code, text string) {
	r.t.Helper()
	if res := r.run(code); res.Err != nil || res.Text() != text {
		r.t.Errorf("%s\n gave %s\n want %s", code, res.Text(), text)
	}
}

func (r *rig) wantFailure(code string, parts ...string) {
	r.t.Helper()
	wantFailure(r.t, r.run(code), parts...)
}

func wantFailure(t *testing.T, res *mcpruntime.Result, parts ...string) {
	t.Helper()
	if !errors.Is(res.Err, mcpruntime.ErrTool) {
		t.Errorf("the error is %v, and the text %.300q", res.Err, res.Text())
	}
	wantParts(t, res.Text(), parts...)
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.2000s", part, text)
		}
	}
}
