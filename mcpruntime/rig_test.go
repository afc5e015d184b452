package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

var (
	sayYes     = elicitation.Response{Action: elicitation.Accept}
	sayNo      = elicitation.Response{Action: elicitation.Decline}
	sayCancel  = elicitation.Response{Action: elicitation.Cancel}
	saySession = elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberSession}
	sayAlways  = elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberAlways}
)

// A rig is a Session with one server, named "srv", and a record of its events.
type rig struct {
	*mcpruntime.Session
	t      *testing.T
	server mcpruntime.Server
	notes  testserver.Notes
	events *mcptest.Recorder
}

// A tuning adjusts a rig's options and its server's declaration.
type tuning = func(*mcpruntime.SessionOptions, *mcpruntime.Server)

// unapproved lets every tool of the server run, and leaves the policy alone.
func unapproved(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) {
	s.Approval = mcpruntime.ApprovalApprove
}

func withPrompter(who elicitation.Reviewer) tuning {
	return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Prompter = who }
}

func withHooks(hooks ...mcpruntime.Hook) tuning {
	return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Hooks = hooks }
}

// newRig serves a scenario on loopback.
func newRig(t *testing.T, scenario *testserver.Server, tunings ...tuning) *rig {
	t.Helper()
	server := remote(t, scenario)
	return rigFor(t, newManager(t, nil), server, scenario.Notes, tunings...)
}

// childRig runs a scenario as a child process.
func childRig(t *testing.T, scenario string, tunings ...tuning) *rig {
	t.Helper()
	server, c := child(t, scenario)
	return rigFor(t, newManager(t, nil), server, c.Notes, tunings...)
}

func rigFor(t *testing.T, m *mcpruntime.Manager, server mcpruntime.Server, notes testserver.Notes, tunings ...tuning) *rig {
	t.Helper()
	r := &rig{t: t, server: server, notes: notes, events: &mcptest.Recorder{}}
	opts := &mcpruntime.SessionOptions{Sink: r.events}
	for _, tune := range tunings {
		tune(opts, &r.server)
	}
	opts.Servers = append(opts.Servers, r.server)
	r.Session = newSession(t, m, opts)
	return r
}

// sibling starts another Session, in another Manager, with the same server.
func (r *rig) sibling(tunings ...tuning) *rig {
	r.t.Helper()
	return rigFor(r.t, newManager(r.t, nil), r.server, r.notes, tunings...)
}

func (r *rig) subagent(opts *mcpruntime.SubagentOptions) *rig {
	r.t.Helper()
	sub := *r
	var err error
	if sub.Session, err = r.Subagent(opts); err != nil {
		r.t.Fatal(err)
	}
	return &sub
}

func (r *rig) reload(change func(*mcpruntime.Server)) {
	r.t.Helper()
	change(&r.server)
	if err := r.SetServers([]mcpruntime.Server{r.server}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) catalog() *mcpruntime.Catalog {
	r.t.Helper()
	c, err := r.Catalog(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return c
}

// do makes a call that must not stop the turn.
func (r *rig) do(call *mcpruntime.Call) *mcpruntime.Result {
	r.t.Helper()
	res, err := r.CallTool(r.t.Context(), call)
	if err != nil {
		r.t.Fatalf("CallTool: %v", err)
	}
	return res
}

// call is the host's call of a tool of the server.
func (r *rig) call(tool, args string) *mcpruntime.Result {
	r.t.Helper()
	return callTool(r.t, r.Session, "srv", tool, args)
}

// named is the model's call of a tool.
func (r *rig) named(name, args string) *mcpruntime.Result {
	r.t.Helper()
	return r.do(&mcpruntime.Call{Name: name, Arguments: json.RawMessage(args)})
}

// text returns the text of a call that must succeed.
func (r *rig) text(tool, args string) string {
	r.t.Helper()
	res := r.call(tool, args)
	if res.Err != nil {
		r.t.Fatalf("calling %s: %v", tool, res.Err)
	}
	return res.Text()
}

type callEnd struct {
	res *mcpruntime.Result
	err error
}

// start makes a call in the background.
func (r *rig) start(ctx context.Context, tool, args string) <-chan callEnd {
	ended := make(chan callEnd, 1)
	go func() {
		res, err := r.CallTool(ctx, &mcpruntime.Call{Server: "srv", Tool: tool, Arguments: json.RawMessage(args)})
		ended <- callEnd{res, err}
	}()
	return ended
}

// result waits for a call that must not stop the turn.
func (r *rig) result(ended <-chan callEnd) *mcpruntime.Result {
	r.t.Helper()
	end := arrival(r.t, ended)
	if end.err != nil {
		r.t.Fatalf("CallTool: %v", end.err)
	}
	return end.res
}

func (r *rig) wantActs(want ...string) {
	r.t.Helper()
	if got := r.notes.Noted("acts"); !slices.Equal(got, want) {
		r.t.Errorf("the server ran %q, want %q", got, want)
	}
}

// finalEvents closes the Session, and returns its events of some kinds.
func (r *rig) finalEvents(kinds ...mcpruntime.EventKind) []mcpruntime.Event {
	r.t.Helper()
	if err := r.Close(); err != nil {
		r.t.Fatal(err)
	}
	return r.events.Events(kinds...)
}

func arrival[T any](t *testing.T, ch <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-ch:
	case <-time.After(testTimeout):
		t.Fatal("it never happened")
	}
	return v
}

// wantFailure checks a result's kind, and that the model is told the words.
func wantFailure(t *testing.T, res *mcpruntime.Result, kind error, words ...string) {
	t.Helper()
	if !errors.Is(res.Err, kind) {
		t.Errorf("Err = %v, want %v", res.Err, kind)
	}
	for _, word := range words {
		if !strings.Contains(res.Text(), word) {
			t.Errorf("the model was told %q, which lacks %q", res.Text(), word)
		}
	}
}

// denialOf returns why a call was refused, or "" if it was not.
func denialOf(res *mcpruntime.Result) mcpruntime.Denial {
	if denied, ok := errors.AsType[*mcpruntime.DeniedError](res.Err); ok {
		return denied.Denial
	}
	return ""
}

func wantDenial(t *testing.T, res *mcpruntime.Result, want mcpruntime.Denial) {
	t.Helper()
	if got := denialOf(res); got != want || want == "" && res.Err != nil {
		t.Errorf("Err = %v (denial %q), want denial %q", res.Err, got, want)
	}
}

func wantJSON[T ~string | ~[]byte](t *testing.T, got T, want string) {
	t.Helper()
	if !json.Valid([]byte(got)) || !rawjson.Equal([]byte(got), []byte(want)) {
		t.Errorf("got %s, want %s", got, want)
	}
}

// A manualReviewer holds each question until the test answers it.
type manualReviewer chan *heldQuestion

type heldQuestion struct {
	*elicitation.Request
	withdrawn <-chan struct{}
	reply     chan elicitation.Response
}

func (d manualReviewer) Review(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	q := &heldQuestion{req, ctx.Done(), make(chan elicitation.Response, 1)}
	select {
	case d <- q:
	case <-ctx.Done():
	}
	select {
	case answer := <-q.reply:
		return answer, nil
	case <-ctx.Done():
		return elicitation.Response{}, ctx.Err()
	}
}

func (d manualReviewer) next(t *testing.T) *heldQuestion {
	t.Helper()
	return arrival(t, d)
}

func answering(answer elicitation.Response, err error) elicitation.ReviewerFunc {
	return func(context.Context, *elicitation.Request) (elicitation.Response, error) { return answer, err }
}

// listing lists fixed tool definitions.
func listing(tools ...string) func(*testserver.Request) []string {
	return func(*testserver.Request) []string { return tools }
}

// toolWith returns a tool's definition with more members.
func toolWith(name, members string) string {
	return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"},%s}`, name, members)
}

func echoArguments(r *testserver.Request) (string, error) {
	return testserver.Text(string(r.Arguments)), nil
}

// returnArguments makes a call's arguments its result.
func returnArguments(r *testserver.Request) (string, error) { return string(r.Arguments), nil }

// askArguments sends the request {method, params} that its arguments hold, in
// the way of the server's era, and returns the answer as text.
func askArguments(r *testserver.Request) (string, error) {
	if r.Server.Version == testserver.Modern {
		if answer := rawjson.Get(r.Params, "inputResponses", "q"); answer != nil {
			return testserver.Text(string(answer)), nil
		}
		return fmt.Sprintf(`{"resultType":"input_required","inputRequests":{"q":%s}}`, r.Arguments), nil
	}
	method, _ := rawjson.String(rawjson.Get(r.Arguments, "method"))
	answer, err := r.Ask(method, string(rawjson.Get(r.Arguments, "params")))
	return testserver.Text(answer), err
}

// elicit returns the arguments with which askArguments elicits.
func elicit(params string) string { return `{"method":"elicitation/create","params":` + params + `}` }

const (
	confirmParams = `{"message":"Sure?","requestedSchema":{"type":"object","properties":{}}}`
	formParams    = `{"message":"Where?","requestedSchema":{"type":"object","properties":{"city":{"type":"string"},` +
		`"days":{"type":"integer","default":3,"minimum":1}},"required":["city","days"]}}`
	linkParams = `{"mode":"url","message":"Pay","elicitationId":"e1","url":"https://pay.example.com/x"}`
)

func init() {
	scenarios["pipeline/asks"] = &testserver.Server{Act: askArguments}
	scenarios["pipeline/asks-modern"] = &testserver.Server{Version: testserver.Modern, Act: askArguments}
}

// everyWayOfAsking runs a test for each way in which a server's question
// arrives. The server's tool act is askArguments, and needs no approval.
func everyWayOfAsking(t *testing.T, test func(t *testing.T, open func(...tuning) *rig)) {
	for name, open := range map[string]func(*testing.T, ...tuning) *rig{
		"legacy stdio": func(t *testing.T, tunings ...tuning) *rig { return childRig(t, "pipeline/asks", tunings...) },
		"legacy HTTP": func(t *testing.T, tunings ...tuning) *rig {
			return newRig(t, &testserver.Server{Act: askArguments}, tunings...)
		},
		"modern HTTP": func(t *testing.T, tunings ...tuning) *rig {
			return newRig(t, &testserver.Server{Version: testserver.Modern, Act: askArguments}, tunings...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(tunings ...tuning) *rig { return open(t, append([]tuning{unapproved}, tunings...)...) })
		})
	}
}
