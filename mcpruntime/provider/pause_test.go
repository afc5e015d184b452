package provider_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

func TestLoopStopsAtPausedCallsAndTakesTheirResultsLater(t *testing.T) {
	says := func(name string, readOnly bool) mcpruntime.HostTool {
		return mcpruntime.HostTool{Name: name, ReadOnly: readOnly, Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
			return mcpruntime.TextResult(name + " has run"), nil
		})}
	}
	eachAPI(t, func(t *testing.T, api modelapi.API, dialect *provider.Dialect) {
		ctx, m := t.Context(), mcpruntime.NewManager(nil)
		defer m.Close()
		s := must(m.NewSession(ctx, &mcpruntime.SessionOptions{
			Dialect: dialect, Tools: []mcpruntime.HostTool{says("write", false), says("read", true)}, Pauses: &mcpruntime.PauseOptions{Store: pause.NewMemoryStore()},
		}))
		loop := provider.Loop{Session: s, CallOptions: &mcpruntime.CallOptions{Pause: true}, Ask: func(_ context.Context, req *provider.Request) ([]byte, error) {
			if len(req.Messages) == 1 {
				return modelapi.Reply{Calls: []modelapi.Call{{ID: "c1", Name: "write", Arguments: `{}`}, {ID: "c2", Name: "read", Arguments: `{}`}}}.Body(api), nil
			}
			return modelapi.Reply{Text: "Done."}.Body(api), modelapi.Check(api, modelapi.Body(api, req.Tools, req.Messages))
		}}
		_, err := loop.Run(ctx, dialect.User("Hi")...)
		paused, ok := errors.AsType[*provider.PausedError](err)
		if !ok || len(paused.Calls) != 2 || !errors.Is(err, mcpruntime.ErrPaused) {
			t.Fatalf("got %v", err)
		}
		call, catalog := paused.Calls[0], must(s.Catalog(ctx))
		yes := map[string]elicitation.Response{call.Questions[0].ID: {Action: elicitation.Accept}}
		results := []*mcpruntime.Result{must(s.Resume(ctx, &mcpruntime.Resumption{ID: call.ID, Answers: yes}))}
		results = append(results, must(s.Resume(ctx, &mcpruntime.Resumption{ID: paused.Calls[1].ID})))

		reply, err := loop.Run(ctx, dialect.Results(catalog, results...)...)
		if err != nil || reply.Text != "Done." {
			t.Fatalf("got %+v, %v", reply, err)
		}
		// Each is a proper result: none has been made up, and none has become text.
		want := dialect.Results(catalog, results[0], &mcpruntime.Result{CallID: "c2", Name: "read", Content: mcpruntime.TextResult("read has run").Content})
		for _, message := range want {
			if got := join(loop.Messages); strings.Count(got, string(message)) != 1 {
				t.Errorf("the transcript is %s\nand should have %s", got, message)
			}
		}
	})
}

func TestResultsOfCallsWithoutIDsKeepTheirPlacesOverAPause(t *testing.T) {
	look := mcpruntime.HostTool{Name: "look", ReadOnly: true, Executor: mcpruntime.ToolExecutorFunc(func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
		if strings.Contains(string(call.Arguments), "slow") && call.Resumed() == nil {
			return call.Suspend(&mcpruntime.Suspension{}), nil
		}
		return mcpruntime.TextResult(string(call.Arguments)), nil
	})}
	ctx, m, dialect := t.Context(), mcpruntime.NewManager(nil), provider.Gemini(nil)
	defer m.Close()
	s := must(m.NewSession(ctx, &mcpruntime.SessionOptions{Dialect: dialect, Tools: []mcpruntime.HostTool{look}, Pauses: &mcpruntime.PauseOptions{Store: pause.NewMemoryStore()}}))
	var first modelapi.Reply
	var want []*mcpruntime.Result
	for _, arguments := range []string{`{"slow":1}`, `{"fast":2}`, `{"slow":3}`, `{"fast":4}`} {
		first.Calls = append(first.Calls, modelapi.Call{Name: "look", Arguments: arguments})
		want = append(want, &mcpruntime.Result{Name: "look", Content: mcpruntime.TextResult(arguments).Content})
	}
	loop := provider.Loop{Session: s, CallOptions: &mcpruntime.CallOptions{Pause: true}, Ask: func(_ context.Context, req *provider.Request) ([]byte, error) {
		if len(req.Messages) == 1 {
			return first.Body(modelapi.Gemini), nil
		}
		return modelapi.Reply{Text: "Done."}.Body(modelapi.Gemini), modelapi.Check(modelapi.Gemini, modelapi.Body(modelapi.Gemini, req.Tools, req.Messages))
	}}
	_, err := loop.Run(ctx, dialect.User("Hi")...)
	paused, ok := errors.AsType[*provider.PausedError](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	catalog := must(s.Catalog(ctx))
	if _, err := loop.Resume(ctx, answering(paused, 0)...); err != nil {
		t.Fatal(err)
	}
	if got, want := join(loop.Messages[2:len(loop.Messages)-1]), join(dialect.Results(catalog, want...)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// answering accepts the questions of the first n calls.
func answering(paused *provider.PausedError, n int) (list []*mcpruntime.Resumption) {
	for i, call := range paused.Calls {
		r := &mcpruntime.Resumption{ID: call.ID, Answers: map[string]elicitation.Response{}}
		if i < n {
			r.Answers[call.Questions[0].ID] = elicitation.Response{Action: elicitation.Accept}
		}
		list = append(list, r)
	}
	return list
}

func TestResumeEndsAReplysCallsInOrderAndOnce(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, dialect *provider.Dialect) {
		var ran []string
		write := mcpruntime.HostTool{Name: "write", Executor: mcpruntime.ToolExecutorFunc(func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
			if call.ID == "c2" && call.Resumed() == nil {
				return call.Suspend(&mcpruntime.Suspension{Questions: []*elicitation.Request{{ID: "sure", Kind: elicitation.KindConfirm}}}), nil
			}
			ran = append(ran, call.ID)
			return mcpruntime.TextResult("wrote " + call.ID), nil
		})}
		ctx, m := t.Context(), mcpruntime.NewManager(nil)
		defer m.Close()
		s := must(m.NewSession(ctx, &mcpruntime.SessionOptions{Dialect: dialect, Tools: []mcpruntime.HostTool{write}, Pauses: &mcpruntime.PauseOptions{Store: pause.NewMemoryStore()}}))
		loop := provider.Loop{Session: s, CallOptions: &mcpruntime.CallOptions{Pause: true}, Ask: func(_ context.Context, req *provider.Request) ([]byte, error) {
			if len(req.Messages) > 1 {
				return modelapi.Reply{Text: "Done."}.Body(api), modelapi.Check(api, modelapi.Body(api, req.Tools, req.Messages))
			}
			var reply modelapi.Reply
			for _, id := range []string{"c1", "c2", "c3"} {
				reply.Calls = append(reply.Calls, modelapi.Call{ID: id, Name: "write", Arguments: `{}`})
			}
			return reply.Body(api), nil
		}}
		waits := func(n int, err error, want ...string) *provider.PausedError {
			t.Helper()
			paused, ok := errors.AsType[*provider.PausedError](err)
			if !ok || len(paused.Calls) != n || !slices.Equal(ran, want) {
				t.Fatalf("got %v after running %q, want %d paused after %q", err, ran, n, want)
			}
			return paused
		}
		_, err := loop.Run(ctx, dialect.User("Hi")...)
		first, stored := waits(3, err), loop.Messages

		_, err = loop.Resume(ctx, append(answering(first, 3), &mcpruntime.Resumption{ID: "unknown"})...)
		if !errors.Is(err, mcpruntime.ErrNotFound) || ran != nil {
			t.Fatalf("with an unknown id: %v, after running %q", err, ran)
		}
		_, err = loop.Resume(ctx, answering(first, 0)...)
		if got := waits(3, err).Calls[0].ID; got != first.Calls[0].ID {
			t.Errorf("a call that got no answer moved to %s", got)
		}
		if err := s.SetTools(nil); err != nil {
			t.Fatal(err)
		}
		_, err = loop.Resume(ctx, answering(first, 3)...)
		_ = waits(3, err)
		if !errors.Is(err, mcpruntime.ErrNotFound) {
			t.Errorf("%v does not say why the call could not be sent", err)
		}
		if err := s.SetTools([]mcpruntime.HostTool{write}); err != nil {
			t.Fatal(err)
		}
		_, err = loop.Resume(ctx, answering(first, 3)...)
		_ = waits(2, err, "c1")

		loop.Messages = stored // The process died before it had stored anything.
		_, err = loop.Resume(ctx, answering(first, 3)...)
		second := waits(2, err, "c1")
		if err := s.CancelPaused(ctx, second.Calls[1].ID); err != nil {
			t.Fatal(err)
		}
		reply, err := loop.Resume(ctx, answering(second, 1)...)
		if err != nil || reply.Text != "Done." || !slices.Equal(ran, []string{"c1", "c2"}) {
			t.Fatalf("got %+v, %v after running %q", reply, err, ran)
		}
		got := join(loop.Messages)
		if strings.Count(got, "wrote c") != 2 || strings.Contains(got, "not the user") || strings.Contains(got, "may or may not") {
			t.Errorf("a result is lost, stray or repeated in %s", got)
		}
	})
}

func TestAResultFromAnotherProcessCountsAsReadFromItsServer(t *testing.T) {
	ctx, m, dialect, store := t.Context(), mcpruntime.NewManager(nil), provider.Anthropic(nil), pause.NewMemoryStore()
	defer m.Close()
	web := mcpruntime.Server{Name: "web", HTTP: &mcpruntime.HTTP{URL: (&testserver.Server{}).Listen(t)}}
	tools := []mcpruntime.HostTool{
		{Name: "browse", Executor: mcpruntime.ToolExecutorFunc(func(ctx context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
			return call.Session().CallTool(ctx, &mcpruntime.Call{Server: "web", Tool: "act"})
		})},
		{Name: "send", ReadOnly: true, Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
			return mcpruntime.TextResult("it was sent"), nil
		})},
	}
	guard := must(rules.New(rules.Rule{Decision: rules.Deny, Tool: "send", After: []string{"web"}, Reason: "not after the web"}))
	for reader, approval := range map[string]mcpruntime.ApprovalMode{"mcp__web__act": mcpruntime.ApprovalPrompt, "browse": mcpruntime.ApprovalApprove} {
		web.Approval = approval
		newLoop := func(messages []json.RawMessage) *provider.Loop {
			s := must(m.NewSession(ctx, &mcpruntime.SessionOptions{
				ID: "chat", Dialect: dialect, Servers: []mcpruntime.Server{web}, Tools: tools, Guards: []mcpruntime.Guard{guard}, Pauses: &mcpruntime.PauseOptions{Store: store},
			}))
			return &provider.Loop{Session: s, Messages: messages, CallOptions: &mcpruntime.CallOptions{Pause: true}, Ask: func(_ context.Context, req *provider.Request) ([]byte, error) {
				if len(req.Messages) > 1 {
					return modelapi.Reply{Text: "Done."}.Body(modelapi.Anthropic), nil
				}
				return modelapi.Reply{Calls: []modelapi.Call{{ID: "c1", Name: reader, Arguments: `{}`}, {ID: "c2", Name: "send", Arguments: `{}`}}}.Body(modelapi.Anthropic), nil
			}}
		}
		first := newLoop(nil)
		_, err := first.Run(ctx, dialect.User("Hi")...)
		paused, ok := errors.AsType[*provider.PausedError](err)
		if !ok || len(paused.Calls) != 2 {
			t.Fatalf("%s: got %v", reader, err)
		}
		answers := answering(paused, 1)
		if res := must(first.Session.Resume(ctx, answers[0])); res.Err != nil { // Its process dies here.
			t.Fatal(res.Err)
		}
		second := newLoop(first.Messages)
		must(second.Resume(ctx, answers...))
		if got := join(second.Messages); !strings.Contains(got, "not after the web") {
			t.Errorf("%s: the rule was not applied in %s", reader, got)
		}
	}
}
