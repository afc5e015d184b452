package provider_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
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
	var late []*mcpruntime.Result
	for _, call := range paused.Calls {
		late = append(late, must(s.Resume(ctx, &mcpruntime.Resumption{ID: call.ID})))
	}
	catalog := must(s.Catalog(ctx))
	if _, err := loop.Run(ctx, dialect.Results(catalog, late...)...); err != nil {
		t.Fatal(err)
	}
	if got, want := join(loop.Messages[2:len(loop.Messages)-1]), join(dialect.Results(catalog, want...)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
