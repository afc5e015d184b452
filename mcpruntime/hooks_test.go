package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func rewriting(change func(*mcpruntime.Call)) mcpruntime.Hook {
	return func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		change(call)
		return next.CallTool(ctx, call)
	}
}

func returning(res *mcpruntime.Result, err error) mcpruntime.Hook {
	return func(context.Context, *mcpruntime.Call, mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		return res, err
	}
}

func withHostTool(name string, readOnly bool, run mcpruntime.ToolExecutorFunc) tuning {
	return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Tools = append(o.Tools, mcpruntime.HostTool{Name: name, ReadOnly: readOnly, Executor: run})
	}
}

func TestHooksWrapApproval(t *testing.T) {
	var order []string
	noting := func(name string) mcpruntime.Hook {
		return func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
			order = append(order, name+" "+call.Name+" "+call.Target().Tool+" "+string(call.Arguments))
			call.Arguments = json.RawMessage(`{"by":"` + name + `"}`)
			res, err := next.CallTool(ctx, call)
			if err != nil {
				return nil, err
			}
			return mcpruntime.TextResult(res.Text() + " " + name), nil
		}
	}
	person := mcptest.NewReviewer(sayYes)
	r := newRig(t, &testserver.Server{Act: echoArguments}, withPrompter(person), withHooks(noting("outer"), noting("inner")))
	res := r.subagent(&mcpruntime.SubagentOptions{Hooks: []mcpruntime.Hook{noting("sub")}}).call("act", "null")

	want := []string{`outer mcp__srv__act act {}`, `inner mcp__srv__act act {"by":"outer"}`, `sub mcp__srv__act act {"by":"inner"}`}
	if !slices.Equal(order, want) || res.Text() != `{"by":"sub"} sub inner outer` || !res.MayHaveRun || res.Name != "mcp__srv__act" || res.CallID == "" {
		t.Errorf("hooks saw %q, and gave %q in %+v", order, res.Text(), res)
	}
	wantJSON(t, person.Asked()[0].Approval.Arguments[0].Value, `"sub"`)
}

func TestAHookCannotChangeWhatWasApproved(t *testing.T) {
	var hooks *mcpruntime.Call
	r := newRig(t, &testserver.Server{Act: echoArguments}, withHooks(rewriting(func(c *mcpruntime.Call) { hooks = c })),
		withPrompter(elicitation.ReviewerFunc(func(_ context.Context, req *elicitation.Request) (elicitation.Response, error) {
			hooks.Arguments[5], req.Approval.Arguments[0].Value[0] = '8', '9'
			return sayYes, nil
		})))
	wantJSON(t, r.text("act", `{"n":1}`), `{"n":1}`)
}

func TestHooksThatEndACall(t *testing.T) {
	shared := mcpruntime.TextResult("cached")
	for name, c := range map[string]struct {
		hook  mcpruntime.Hook
		kind  error
		words string
	}{
		"answer":        {returning(shared, nil), nil, "cached"},
		"refuse":        {returning(mcpruntime.Deny("not on Fridays"), nil), mcpruntime.ErrDenied, "not on Fridays"},
		"own error":     {returning(&mcpruntime.Result{Err: errors.New("over quota")}, nil), mcpruntime.ErrTool, "over quota"},
		"data only":     {returning(&mcpruntime.Result{Structured: json.RawMessage(`{"n":71}`)}, nil), nil, "71"},
		"nil blocks":    {returning(&mcpruntime.Result{Content: []mcp.Content{nil, (*mcp.TextContent)(nil), (*mcp.ImageContent)(nil), shared.Content[0]}}, nil), nil, "cached"},
		"bad arguments": {rewriting(func(c *mcpruntime.Call) { c.Arguments = json.RawMessage(`{},"name":"x"`) }), mcpruntime.ErrInvalidArguments, "invalid"},
	} {
		r := newRig(t, &testserver.Server{}, unapproved, withHooks(c.hook))
		res := r.call("act", "")
		if wantFailure(t, res, c.kind, c.words); res.MayHaveRun || shared.CallID != "" {
			t.Errorf("%s: %+v", name, res)
		}
		r.wantActs()
	}
}

func TestHooksThatStopTheTurn(t *testing.T) {
	for words, hook := range map[string]mcpruntime.Hook{
		"audit log is down": returning(mcpruntime.TextResult("x"), errors.New("audit log is down")),
		"neither":           returning(nil, nil),
		"panicked":          rewriting(func(*mcpruntime.Call) { panic("oops") }),
		"changed which":     rewriting(func(c *mcpruntime.Call) { c.Tool = "act" }),
	} {
		r := newRig(t, &testserver.Server{}, unapproved, withHooks(hook))
		if end := arrival(t, r.start(t.Context(), "echo", "")); end.err == nil || !strings.Contains(end.err.Error(), words) {
			t.Errorf("got %+v, want an error with %q", end, words)
		}
		if ends := r.finalEvents(mcpruntime.EventCallEnd); len(ends) != 1 || ends[0].Err == nil {
			t.Errorf("%s: %+v", words, ends)
		}
		r.wantActs()
	}
}

func TestNextDiesWithItsHook(t *testing.T) {
	var later func() (*mcpruntime.Result, error)
	r := newRig(t, &testserver.Server{}, unapproved,
		withHooks(func(_ context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
			later = func() (*mcpruntime.Result, error) { return next.CallTool(t.Context(), call) }
			return mcpruntime.TextResult("queued"), nil
		}))
	r.text("act", "")
	if res, err := later(); err == nil {
		t.Errorf("a call ran outside its events: %+v", res)
	}
	r.wantActs()
}

func TestCloseReachesACallWithADetachedContext(t *testing.T) {
	person := make(manualReviewer)
	r := newRig(t, &testserver.Server{Act: testserver.Hang}, unapproved, withPrompter(person),
		withHooks(func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
			return next.CallTool(context.WithoutCancel(ctx), call)
		}))
	sub := r.subagent(nil) // Closing it leaves the connection up.
	ended := sub.start(t.Context(), "act", "")
	r.notes.Await(t, "acts", 1)
	if err := sub.Close(); err != nil {
		t.Error(err)
	}
	if end := arrival(t, ended); !errors.Is(end.err, mcpruntime.ErrClosed) {
		t.Errorf("got %+v", end)
	}
}

func TestHostTools(t *testing.T) {
	broken := errors.New("disk gone")
	run := func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
		switch string(call.Arguments) {
		case `{"do":"fail"}`:
			return &mcpruntime.Result{Err: broken}, nil
		case `{"do":"stop"}`:
			return nil, broken
		case `{"do":"nothing"}`:
			return nil, nil
		case `{"do":"panic"}`:
			panic("oops")
		}
		res := mcpruntime.TextResult("ran " + call.Name)
		res.Structured = json.RawMessage(`{"n":71}`)
		return res, nil
	}
	r := newRig(t, &testserver.Server{}, withHostTool("look", true, run), withHostTool("write", false, run),
		withPrompter(mcptest.NewReviewer(sayNo, saySession)), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
			o.Tools[0].InputSchema = json.RawMessage(`{"type":"object","properties":{"do":{"type":"string"}}}`)
		})
	if res := r.named("look", ""); res.Text() != "ran look\n{\"n\":71}" || !res.MayHaveRun {
		t.Errorf("got %q in %+v", res.Text(), res)
	}
	wantFailure(t, r.named("look", `{"do":1}`), mcpruntime.ErrInvalidArguments, "do")
	failed := r.named("look", `{"do":"fail"}`)
	wantFailure(t, failed, mcpruntime.ErrTool, "disk gone")
	wantFailure(t, failed, broken)
	for _, do := range []string{"stop", "nothing", "panic"} {
		if _, err := r.CallTool(t.Context(), &mcpruntime.Call{Name: "look", Arguments: json.RawMessage(`{"do":"` + do + `"}`)}); err == nil {
			t.Errorf("%s did not stop the turn", do)
		}
	}
	for _, want := range []mcpruntime.Denial{mcpruntime.DeniedDeclined, "", ""} {
		wantDenial(t, r.named("write", ""), want)
	}
	wantFailure(t, r.subagent(&mcpruntime.SubagentOptions{BlockTools: []string{"look"}}).do(&mcpruntime.Call{Tool: "look"}), mcpruntime.ErrNotFound)
	if r.History().HasOutsideContent() {
		t.Error("a host tool counts as outside content")
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	m := newManager(t, nil)
	run := mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) { return nil, nil })
	tools := func(tools ...mcpruntime.HostTool) *mcpruntime.SessionOptions {
		return &mcpruntime.SessionOptions{Tools: tools}
	}
	for words, opts := range map[string]*mcpruntime.SessionOptions{
		"does not match":  tools(mcpruntime.HostTool{Name: "a.b", Executor: run}),
		`"a": its name`:   tools(mcpruntime.HostTool{Name: "a", Executor: run}, mcpruntime.HostTool{Name: "a", Executor: run}),
		"is taken":        tools(mcpruntime.HostTool{Name: mcpruntime.SearchToolName, Executor: run}),
		"no Executor":     tools(mcpruntime.HostTool{Name: "a"}),
		"InputSchema":     tools(mcpruntime.HostTool{Name: "a", Executor: run, InputSchema: json.RawMessage(`[]`)}),
		`mode "Prompt"`:   tools(mcpruntime.HostTool{Name: "a", Executor: run, Settings: mcpruntime.ToolSettings{Approval: "Prompt"}}),
		"needs a Root":    {Files: &mcpruntime.FileOptions{}},
		"function is nil": {Hooks: []mcpruntime.Hook{nil}},
	} {
		if _, err := m.NewSession(t.Context(), opts); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

// TestCallbacksMayUseTheirSession has each kind of callback call the Session,
// and then close it.
func TestCallbacksMayUseTheirSession(t *testing.T) {
	reviewer := func(reenter func()) elicitation.ReviewerFunc {
		return func(context.Context, *elicitation.Request) (elicitation.Response, error) {
			reenter()
			return sayYes, nil
		}
	}
	type options = mcpruntime.SessionOptions
	for name, c := range map[string]struct {
		tool, args string
		plant      func(o *options, reenter func())
	}{
		"hook": {"act", "", func(o *options, reenter func()) {
			o.Hooks = []mcpruntime.Hook{rewriting(func(c *mcpruntime.Call) {
				if c.Tool == "act" {
					reenter()
				}
			})}
		}},
		"permission hook": {"info", "", func(o *options, reenter func()) { o.Permission = reviewer(reenter) }},
		"reviewer":        {"info", "", func(o *options, reenter func()) { o.Reviewer = reviewer(reenter) }},
		"approver":        {"info", "", func(o *options, reenter func()) { o.Prompter = reviewer(reenter) }},
		"form filler":     {"act", elicit(confirmParams), func(o *options, reenter func()) { o.Prompter = reviewer(reenter) }},
		"sampler": {"act", `{"method":"sampling/createMessage","params":{}}`, func(o *options, reenter func()) {
			o.Sampler = func(context.Context, *mcpruntime.ServerQuestion) (json.RawMessage, error) {
				reenter()
				return json.RawMessage(`{}`), nil
			}
		}},
		"metadata": {"act", "", func(o *options, reenter func()) {
			o.Meta = []mcpruntime.MetaFunc{func(_ context.Context, req *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
				if req.Call.Tool == "act" {
					reenter()
				}
				return nil, nil
			}}
		}},
		"host tool": {"", "", func(o *options, reenter func()) {
			withHostTool("own", true, func(ctx context.Context, _ *mcpruntime.Call) (*mcpruntime.Result, error) {
				reenter()
				return nil, ctx.Err()
			})(o, nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var r *rig
			reentered := make(chan error, 1)
			reenter := func() {
				res, err := r.CallTool(t.Context(), &mcpruntime.Call{Server: "srv", Tool: "echo"})
				if err == nil {
					err = res.Err
				}
				_, listing := r.Catalog(t.Context())
				_, granting := r.Grants(t.Context())
				_, saving := r.Checkpoint()
				r.SetPolicy(r.Policy())
				reentered <- errors.Join(err, listing, granting, saving, r.RefreshTools(t.Context(), "srv"), r.SetServers([]mcpruntime.Server{r.server}), r.Close())
			}
			r = childRig(t, "pipeline/asks", unapproved, func(o *options, s *mcpruntime.Server) {
				s.AutoReview, s.Tools = true, map[string]mcpruntime.ToolSettings{"info": {Approval: mcpruntime.ApprovalPrompt}}
				c.plant(o, reenter)
			})
			call := &mcpruntime.Call{Server: "srv", Tool: c.tool, Arguments: json.RawMessage(c.args)}
			if c.tool == "" {
				call = &mcpruntime.Call{Name: "own"}
			}
			if res, err := r.CallTool(t.Context(), call); !errors.Is(err, mcpruntime.ErrClosed) {
				t.Errorf("the call gave %+v, %v", res, err)
			}
			if err := arrival(t, reentered); err != nil {
				t.Error(err)
			}
		})
	}
}
