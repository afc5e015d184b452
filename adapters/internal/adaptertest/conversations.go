package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// FullAccess makes a Session that asks for no approval.
var FullAccess = mcpruntime.SessionOptions{Policy: mcpruntime.Policy{FullAccess: true}}

// Run plays every conversation with an agent.
func Run(t *testing.T, agent Agent) {
	for name, conversation := range map[string]func(*testing.T, Agent){
		"search, then call": searchThenCall, "changed list": changedList, "approvals": approvals, "failures": failures,
		"cut-off reply": cutOff, "order": order, "last server removed": lastServerRemoved, "one question at a time": oneQuestionAtATime,
		"failing hook": failingHook, "cancellation": cancellation,
	} {
		t.Run(name, func(t *testing.T) { conversation(t, agent) })
	}
}

// Play has an agent play the steps to their end.
func Play(t *testing.T, agent Agent, shop *Shop, steps ...Model) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := agent(ctx, t, shop.Session, Script(t, steps...)); err != nil {
		t.Error(err)
	}
}

// Holds fails the test unless text holds each of the parts.
func Holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func searchThenCall(t *testing.T, agent Agent) {
	shop := NewShop(t, mcpruntime.SessionOptions{Deferral: mcpruntime.Deferral{MaxTools: 1}})
	Play(t, agent, shop, func(r Request) Reply {
		if len(r.Tools) != 1 || r.Tools[0].Name != mcpruntime.SearchToolName {
			t.Errorf("before the search the model has %v", r.Tools)
		}
		return Calls(Call{"c1", mcpruntime.SearchToolName, `{"query":"mcp__shop__order","limit":1}`})
	}, func(r Request) Reply {
		tool := r.Tool("mcp__shop__order")
		Holds(t, tool.Description, instructions)
		Holds(t, tool.Schema, `"street":{"type":"string"}`, `"exclusiveMinimum":0`, `"maxLength":80`, `[9007199254740995]`, `"required":["id"]`)
		return Calls(Call{"c2", tool.Name, `{"id":9007199254740993}`})
	}, func(r Request) Reply {
		Holds(t, r.Result("c2").Text, `{"id":9007199254740993}`)
		if r.Result("c2").Failed || r.Images != 2 || !shop.saw("c2") {
			t.Errorf("got %v with %d images; the Session saw the id: %v", r.Results, r.Images, shop.saw("c2"))
		}
		return Reply{}
	})
}

func changedList(t *testing.T, agent Agent) {
	var shop *Shop
	reload := mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
		renamed := shop.server
		renamed.Name = "store"
		return mcpruntime.TextResult("reloaded"), shop.Session.SetServers([]mcpruntime.Server{renamed})
	})
	shop = NewShop(t, mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{{Name: "reload", ReadOnly: true, Executor: reload}}})
	Play(t, agent, shop, Say(Calls(Call{"c1", "reload", `{}`})), func(r Request) Reply {
		if r.Tool("mcp__store__order").Name == "" || r.Tool("mcp__shop__order").Name != "" {
			t.Errorf("after the reload the model has %v", r.Tools)
		}
		return Calls(Call{"c2", "mcp__store__order", `{"id":7}`}, Call{"c3", "mcp__shop__count", `{}`})
	}, func(r Request) Reply {
		if r.Result("c2").Failed || r.Images != 2 || !r.Result("c3").Failed {
			t.Errorf("got %v with %d images", r.Results, r.Images)
		}
		return Reply{}
	})
}

// Some providers refuse a request that has calls in its history and no tools.
func lastServerRemoved(t *testing.T, agent Agent) {
	shop := NewShop(t, FullAccess)
	Play(t, agent, shop, func(Request) Reply {
		if err := shop.Session.SetServers(nil); err != nil {
			t.Error(err)
		}
		return Calls(Call{"c1", "mcp__shop__count", `{}`})
	}, func(r Request) Reply {
		if len(r.Tools) != 1 || !r.Result("c1").Failed {
			t.Errorf("got %v, with the tools %v", r.Results, r.Tools)
		}
		return Reply{}
	})
}

func oneQuestionAtATime(t *testing.T, agent Agent) {
	var open atomic.Int32
	person := elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
		defer open.Add(-1)
		if open.Add(1) > 1 {
			t.Error("two questions are open")
		}
		time.Sleep(10 * time.Millisecond) // Time for another to arrive, if it can.
		return elicitation.Response{Action: elicitation.Accept}, nil
	})
	shop := NewShop(t, mcpruntime.SessionOptions{Prompter: person})
	shop.server.ParallelCalls = true
	if err := shop.Session.SetServers([]mcpruntime.Server{shop.server}); err != nil {
		t.Fatal(err)
	}
	Play(t, agent, shop, Say(Calls(Call{"c1", "mcp__shop__add", `{}`}, Call{"c2", "mcp__shop__add", `{}`}, Call{"c3", "mcp__shop__add", `{}`})))
	if shop.Added() != 3 {
		t.Errorf("%d of 3 calls ran", shop.Added())
	}
}

func approvals(t *testing.T, agent Agent) {
	person := elicitation.ReviewerFunc(func(_ context.Context, question *elicitation.Request) (elicitation.Response, error) {
		if question.CallID == "wanted" {
			return elicitation.Response{Action: elicitation.Accept}, nil
		}
		return elicitation.Response{Action: elicitation.Decline}, nil
	})
	shop := NewShop(t, mcpruntime.SessionOptions{Prompter: person})
	Play(t, agent, shop, Say(Calls(Call{"unwanted", "mcp__shop__add", `{}`}, Call{"wanted", "mcp__shop__add", `{}`})), func(r Request) Reply {
		if !r.Result("unwanted").Failed || r.Result("wanted").Text != "now 1" || shop.Added() != 1 {
			t.Errorf("got %v", r.Results)
		}
		return Reply{}
	})
}

func failures(t *testing.T, agent Agent) {
	calls := Calls(Call{"unknown", "mcp__shop__steal", `{}`}, Call{"invalid", "mcp__shop__order", `{"id":"seven"}`},
		Call{"lacking", "mcp__shop__order", `{}`}, Call{"broken", "mcp__shop__broken", `{}`}, Call{"fine", "mcp__shop__add", `{}`})
	Play(t, agent, NewShop(t, FullAccess), Say(calls), func(r Request) Reply {
		for id, words := range map[string]string{"unknown": "mcp__shop__steal", "invalid": "integer", "lacking": "id", "broken": "out of stock", "fine": "now 1"} {
			if Holds(t, r.Result(id).Text, words); r.Result(id).Failed == (id == "fine") {
				t.Errorf("got %v", r.Result(id))
			}
		}
		if r.Images != 1 {
			t.Errorf("the failure's image arrived %d times", r.Images)
		}
		return Reply{}
	})
}

func cutOff(t *testing.T, agent Agent) {
	shop := NewShop(t, FullAccess)
	Play(t, agent, shop, Say(Reply{Calls: []Call{{"c1", "mcp__shop__add", `{}`}}, CutOff: true}))
	if shop.Added() != 0 {
		t.Error("the call of a reply that was cut off ran")
	}
}

func order(t *testing.T, agent Agent) {
	var calls []Call
	for i := range 8 {
		calls = append(calls, Call{fmt.Sprint("count", i), "mcp__shop__count", `{}`}, Call{fmt.Sprint("add", i), "mcp__shop__add", `{}`})
	}
	Play(t, agent, NewShop(t, FullAccess), Say(Calls(calls...)), func(r Request) Reply {
		for i := range 8 {
			Holds(t, r.Result(fmt.Sprint("count", i)).Text, fmt.Sprint("has ", i))
			Holds(t, r.Result(fmt.Sprint("add", i)).Text, fmt.Sprint("now ", i+1))
		}
		return Reply{}
	})
}

// Parallel checks that an agent runs read-only calls together.
func Parallel(t *testing.T, agent Agent) {
	Play(t, agent, NewShop(t, FullAccess), Say(Calls(Call{"c1", "mcp__shop__meet", `{}`}, Call{"c2", "mcp__shop__meet", `{}`})), func(r Request) Reply {
		Holds(t, r.Result("c1").Text+r.Result("c2").Text, "metmet")
		return Reply{}
	})
}

func failingHook(t *testing.T, agent Agent) {
	failure := errors.New("the audit log is full")
	stopAtCount(t.Context(), t, agent, failure, func() error { return failure })
}

func cancellation(t *testing.T, agent Agent) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopAtCount(ctx, t, agent, context.Canceled, func() error { cancel(); return ctx.Err() })
}

// stopAtCount has the first of two calls stop the turn.
func stopAtCount(ctx context.Context, t *testing.T, agent Agent, want error, stop func() error) {
	options := FullAccess
	options.Hooks = []mcpruntime.Hook{func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		if call.Tool == "count" {
			return nil, stop()
		}
		return next.CallTool(ctx, call)
	}}
	shop := NewShop(t, options)
	err := agent(ctx, t, shop.Session, Script(t, Say(Calls(Call{"c1", "mcp__shop__count", `{}`}, Call{"c2", "mcp__shop__add", `{}`}))))
	if !errors.Is(err, want) || shop.Added() != 0 {
		t.Errorf("the turn ended with %v, and the later call ran %d times", err, shop.Added())
	}
}

// OwnTools checks an agent that has a tool of its own, which answers "noon".
func OwnTools(t *testing.T, withTool func(name string) Agent) {
	shop := NewShop(t, FullAccess)
	Play(t, withTool("clock"), shop, func(r Request) Reply {
		return Calls(Call{"c1", r.Tool("clock").Name, `{}`}, Call{"c2", "mcp__shop__add", `{}`})
	}, func(r Request) Reply {
		Holds(t, r.Result("c1").Text+r.Result("c2").Text, "noon", "now 1")
		return Reply{}
	})
	err := withTool("mcp__shop__add")(t.Context(), t, shop.Session, Script(t))
	Holds(t, fmt.Sprint(err), `both have a tool named "mcp__shop__add"`)
}
