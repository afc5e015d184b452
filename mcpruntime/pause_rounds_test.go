package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

var (
	sayOslo    = elicitation.Response{Action: elicitation.Accept, Content: json.RawMessage(`{"city":"Oslo"}`)}
	threeAsked = `{"sure":` + elicit(confirmParams) + `,"poem":{"method":"sampling/createMessage","params":{}},"where":` + elicit(formParams) + `}`
)

// asksThree asks three things at once, and returns the state and the responses that it gets.
func asksThree() *testserver.Server {
	return &testserver.Server{Version: testserver.Modern, Act: func(r *testserver.Request) (string, error) {
		if responses := rawjson.Get(r.Params, "inputResponses"); responses != nil {
			return testserver.Text(fmt.Sprintf("[%s,%s]", rawjson.Get(r.Params, "requestState"), responses)), nil
		}
		return `{"resultType":"input_required","requestState":"s/1","inputRequests":` + threeAsked + `}`, nil
	}}
}

func countingSampler(count *atomic.Int32) tuning {
	return withOptions(func(o *mcpruntime.SessionOptions) {
		o.Sampler = func(context.Context, *mcpruntime.ServerQuestion) (json.RawMessage, error) {
			return fmt.Appendf(nil, `{"sample":%d}`, count.Add(1)), nil
		}
	})
}

func TestARoundPausesWithAllItsQuestions(t *testing.T) {
	store, sampler := sharedPauses(), countingSampler(new(atomic.Int32))
	r := newRig(t, asksThree(), store, sampler)
	res := r.resume(r.pause(`{}`, elicitation.KindApproval), sayYes)
	both := wantPaused(t, res, elicitation.KindConfirm, elicitation.KindForm)
	if stored := r.wantState(both, mcpruntime.PauseWaiting).Questions[1]; !res.MayHaveRun || stored.Fields[0].Default != nil || stored.Fields[1].Minimum != "1" {
		t.Errorf("MayHaveRun is %v, and the form is %+v", res.MayHaveRun, stored)
	}

	invalid := elicitation.Response{Action: elicitation.Accept, Content: json.RawMessage(`{"city":7}`)}
	form := wantPaused(t, r.sibling(store, sampler).resume(both, sayNo, invalid), elicitation.KindForm)
	if q := form.Questions[0]; q.ID != both.Questions[1].ID || q.Problem == "" {
		t.Errorf("the form came back as %+v", q)
	}
	wantJSON(t, r.sibling(store, sampler).resume(form, sayOslo).Text(),
		`["s/1",{"poem":{"sample":1},"sure":{"action":"decline"},"where":{"action":"accept","content":{"city":"Oslo","days":3}}}]`)
	r.wantActs("act", "act")
}

func TestPolicyAppliesToAResumedRound(t *testing.T) {
	store := sharedPauses()
	policy := func(p mcpruntime.Policy) tuning {
		return withOptions(func(o *mcpruntime.SessionOptions) { o.Policy = p })
	}
	r := newRig(t, &testserver.Server{Version: testserver.Modern, Act: askArguments}, store, unapproved)
	wantJSON(t, r.sibling(store, policy(mcpruntime.Policy{NoElicitation: true})).resume(r.pause(elicit(formParams), elicitation.KindForm), sayOslo).Text(), `{"action":"decline"}`)
	wantJSON(t, r.sibling(store, policy(mcpruntime.Policy{FullAccess: true})).resume(r.pause(elicit(confirmParams), elicitation.KindConfirm), sayNo).Text(), `{"action":"decline"}`)

	// An approval that has become necessary comes first, and the form's answer is kept.
	strict := r.sibling(store, func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.Approval = mcpruntime.ApprovalPrompt })
	approval := wantPaused(t, strict.resume(r.pause(elicit(formParams), elicitation.KindForm), sayOslo), elicitation.KindApproval)
	wantJSON(t, strict.resume(approval, sayYes).Text(), `{"action":"accept","content":{"city":"Oslo","days":3}}`)
}

func TestAnAnswerCountsForOneRound(t *testing.T) {
	r := newRig(t, &testserver.Server{Version: testserver.Modern, Act: testserver.Reply(`{"resultType":"input_required","inputRequests":{"q":` + elicit(confirmParams) + `}}`)}, sharedPauses(), unapproved)
	p := r.pause(`{}`, elicitation.KindConfirm)
	for rounds := 1; ; rounds++ {
		res := r.resume(p, sayYes)
		if res.Paused == nil {
			wantFailure(t, res, mcpruntime.ErrServer, "Limits.Rounds")
			return
		}
		if res.Paused.Questions[0].ID == p.Questions[0].ID || len(r.notes.Noted("acts")) != rounds+1 || rounds > 100 {
			t.Fatalf("after %d answers the server has had %d rounds", rounds, len(r.notes.Noted("acts")))
		}
		p = res.Paused
	}
}

func TestAnOlderServersQuestionIsAskedInPlace(t *testing.T) {
	r := newRig(t, &testserver.Server{Act: askArguments}, sharedPauses(), unapproved, withPrompter(mcptest.NewReviewer(sayYes)))
	wantJSON(t, r.do(&mcpruntime.Call{Name: "mcp__srv__act", Arguments: []byte(elicit(confirmParams)), Pause: true}).Text(), `{"action":"accept","content":{}}`)
}

func TestARelayedRoundPassesWhole(t *testing.T) {
	r := newRig(t, asksThree(), sharedPauses(), unapproved)
	p := wantPaused(t, r.do(&mcpruntime.Call{Name: "mcp__srv__act", RelayRounds: true}))
	wantJSON(t, p.InputRequests, threeAsked)
	const responses = `{"sure":{"action":"accept","x":9007199254740993}}`
	wantJSON(t, r.resumeWith(&mcpruntime.Resumption{ID: p.ID, InputResponses: json.RawMessage(responses)}).Text(), `["s/1",`+responses+`]`)
}

// A slowTask is a server whose one task has the status that the test gives it.
type slowTask struct {
	testserver.Server
	status atomic.Value
}

func newSlowTask() *slowTask {
	s := &slowTask{}
	s.status.Store("working")
	state := func(status any) string {
		return fmt.Sprintf(`"taskId":"t1","status":%q,"pollIntervalMs":10,"inputRequests":{"where":%s},"result":%s`, status, elicit(formParams), testserver.Text("built"))
	}
	s.Version, s.Act = testserver.Modern, testserver.Reply(`{"resultType":"task",`+state("working")+`}`)
	s.Handlers = map[string]testserver.Handler{
		"tasks/get": func(*testserver.Request) (string, error) {
			if s.status.Load() == "forgotten" {
				return "", &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no such task"}
			}
			return `{` + state(s.status.Load()) + `}`, nil
		},
		"tasks/update": func(r *testserver.Request) (string, error) {
			s.Note("updates", rawjson.StringAt(r.Params, "inputResponses", "where", "content", "city"))
			return `{}`, nil
		},
		"tasks/cancel": func(*testserver.Request) (string, error) { s.Note("cancels", "t1"); return `{}`, nil },
	}
	return s
}

func (s *slowTask) want(t *testing.T, want string) {
	t.Helper()
	if got := fmt.Sprint(s.Noted("acts"), s.Noted("updates"), s.Noted("cancels")); got != want {
		t.Errorf("the calls, updates and cancellations are %s, want %s", got, want)
	}
}

func TestATaskOutlivesItsSession(t *testing.T) {
	server, store := newSlowTask(), sharedPauses()
	r := newRig(t, &server.Server, store, unapproved)
	p := r.pause(`{}`)
	if err := r.Close(); err != nil || p.PollAfter != 10*time.Millisecond {
		t.Fatalf("Close: %v; poll after %v", err, p.PollAfter)
	}
	r = r.sibling(store)
	if again := wantPaused(t, r.resume(p)); again.ID != p.ID || again.PollAfter != p.PollAfter || again.Expires.Before(p.Expires) {
		t.Errorf("a poll that found nothing new made %+v of %+v", again, p)
	}

	// Whoever stops waiting for it leaves it as it was.
	brief, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	if _, err := r.Resume(brief, resumption(p, false)); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	server.status.Store("input_required")
	p = wantPaused(t, r.resume(p), elicitation.KindForm)
	p = wantPaused(t, r.resume(p, sayOslo)) // The server still lists the question, which is not asked again.
	server.status.Store("completed")
	if res := r.sibling(store).resume(p); res.Text() != "built" {
		t.Errorf("got %+v", res)
	}
	r.finalEvents()
	server.want(t, "[act] [Oslo] []")
}

func TestATaskThatNobodyCanResumeIsCancelled(t *testing.T) {
	for name, abandon := range map[string]func(r *rig, store tuning){
		"cancelled": func(r *rig, _ tuning) {
			if err := r.CancelPaused(r.t.Context(), r.pause(`{}`).ID); err != nil {
				r.t.Error(err)
			}
		},
		"denied": func(r *rig, store tuning) {
			strict := r.sibling(store, func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
				s.Approval, o.Policy.NeverAsk = mcpruntime.ApprovalPrompt, true
			})
			res := strict.resume(r.pause(`{}`))
			if wantDenial(r.t, res, mcpruntime.DeniedByPolicy); !res.MayHaveRun {
				r.t.Error("it is said not to have run")
			}
		},
		"not stored": func(r *rig, _ tuning) {
			broken := r.sibling(withPauses(mcpruntime.PauseOptions{Store: pause.NewDirStore("")}))
			wantFailure(r.t, broken.do(&mcpruntime.Call{Name: "mcp__srv__act", Pause: true}), mcpruntime.ErrOutcomeUnknown, "could not be paused")
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, store := newSlowTask(), sharedPauses()
			abandon(newRig(t, &server.Server, store, unapproved), store)
			server.want(t, "[act] [] [t1]")
		})
	}
}

func TestATaskThatItsServerForgotFailsAndIsNotStartedAgain(t *testing.T) {
	server := newSlowTask()
	r := newRig(t, &server.Server, sharedPauses(), unapproved)
	p := r.pause(`{}`)
	server.status.Store("forgotten")
	wantFailure(t, r.resume(p), mcpruntime.ErrServer, "no such task")
	wantFailure(t, r.resume(p), mcpruntime.ErrNotFound)
	r.wantActs("act")
}

func init() {
	const task = `"taskId":"t1","status":"working","pollIntervalMs":10}`
	var started atomic.Bool
	scenarios["pause/task-in-memory"] = &testserver.Server{
		Version: testserver.Modern,
		Act: func(*testserver.Request) (string, error) {
			started.Store(true)
			return `{"resultType":"task",` + task, nil
		},
		Handlers: map[string]testserver.Handler{"tasks/get": func(*testserver.Request) (string, error) {
			if !started.Load() {
				return "", &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no such task"}
			}
			return `{` + task, nil
		}},
	}
}

func TestAStdioServersTaskEndsWithItsProcess(t *testing.T) {
	store := sharedPauses()
	r := childRig(t, "pause/task-in-memory", store, unapproved)
	p := wantPaused(t, r.resume(r.pause(`{}`)))
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	r = r.sibling(store)
	res := r.resume(p)
	if wantFailure(t, res, mcpruntime.ErrServer, "no such task"); !res.MayHaveRun {
		t.Error("it is said not to have run")
	}
	wantFailure(t, r.resume(p), mcpruntime.ErrNotFound)
	r.wantActs("act")
}

func TestAnOlderServersTaskPauses(t *testing.T) {
	r := newRig(t, &testserver.Server{
		Capabilities: `{"tools":{},"tasks":{"requests":{"tools":{"call":{}}}}}`, Tools: listing(toolWith("act", `"execution":{"taskSupport":"required"}`)),
		Act: testserver.Reply(`{"task":{"taskId":"t1","status":"working","pollInterval":5000}}`),
		Handlers: map[string]testserver.Handler{
			"tasks/get": testserver.Reply(`{"taskId":"t1","status":"completed"}`), "tasks/result": testserver.Reply(testserver.Text("built")),
		},
	}, sharedPauses(), unapproved)
	if p := r.pause(`{}`); p.PollAfter != 5*time.Second || r.resume(p).Text() != "built" {
		t.Errorf("got %+v", p)
	}
	r.wantActs("act")
}

func TestACallSentOnASessionsApprovalIsNotAskedAboutHalfway(t *testing.T) {
	store := sharedPauses()
	r := newRig(t, &testserver.Server{Version: testserver.Modern, Act: askArguments}, store)
	r.resume(r.pause(elicit(formParams), elicitation.KindApproval), saySession)
	wantDenial(t, r.sibling(store).resume(r.pause(elicit(formParams), elicitation.KindForm), sayOslo), "")
}

func TestARelayedTaskPausesOnlyAtItsQuestions(t *testing.T) {
	server := newSlowTask()
	server.status.Store("input_required")
	r := newRig(t, &server.Server, sharedPauses(), unapproved)
	p := wantPaused(t, r.do(&mcpruntime.Call{Name: "mcp__srv__act", RelayRounds: true}))
	wantJSON(t, p.InputRequests, `{"where":`+elicit(formParams)+`}`)
	wantFailure(t, r.resumeWith(&mcpruntime.Resumption{ID: p.ID, InputResponses: []byte(`[`)}), mcpruntime.ErrInvalidArguments)
	p = wantPaused(t, r.resumeWith(&mcpruntime.Resumption{ID: p.ID, Pause: true, InputResponses: []byte(`{"where":{"content":{"city":"Oslo"}}}`)}))
	if p.InputRequests != nil || p.PollAfter == 0 {
		t.Errorf("after its answer it waits for %+v", p)
	}
	server.want(t, "[act] [Oslo] []")
}

func TestAGoSDKServersRoundResumesOnAnotherConnection(t *testing.T) {
	sdk := mcp.NewServer(&mcp.Implementation{Name: "trips"}, nil)
	sdk.AddTool(&mcp.Tool{Name: "act", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if answer, ok := req.Params.InputResponses["where"].(*mcp.ElicitResult); ok {
			return &mcp.CallToolResult{Content: mcpruntime.TextResult(fmt.Sprint(req.Params.RequestState, answer.Content["city"])).Content}, nil
		}
		form := &mcp.ElicitParams{Message: "Where?", RequestedSchema: rawjson.Get([]byte(formParams), "requestedSchema")}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"where": form}, RequestState: "to "}, nil
	})
	store := sharedPauses()
	r := rigFor(t, newManager(t, nil), mcptest.NewServer(sdk).Declare("srv"), testserver.Notes{}, store, unapproved)
	p := r.pause(`{}`, elicitation.KindForm)
	r.finalEvents()
	if got := r.sibling(store).resume(p, sayOslo); got.Text() != "to Oslo" {
		t.Errorf("got %+v", got)
	}
}
