package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// sharedPauses gives each Session that it tunes the same store.
func sharedPauses() tuning { return withPauses(mcpruntime.PauseOptions{Store: pause.NewMemoryStore()}) }

func withPauses(opts mcpruntime.PauseOptions) tuning {
	return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Pauses = &opts }
}

func withOptions(change func(*mcpruntime.SessionOptions)) tuning {
	return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { change(o) }
}

func wantPaused(t *testing.T, res *mcpruntime.Result, kinds ...elicitation.Kind) *mcpruntime.PausedCall {
	t.Helper()
	if mcpruntime.ErrorKind(res.Err) != "paused" || res.Paused == nil {
		t.Fatalf("the call did not pause: %q, %v", res.Text(), res.Err)
	}
	if !slices.EqualFunc(res.Paused.Questions, kinds, func(q *elicitation.Request, kind elicitation.Kind) bool { return q.Kind == kind }) {
		t.Fatalf("it asks %d questions, want %v", len(res.Paused.Questions), kinds)
	}
	return res.Paused
}

// pause makes a call of act that must pause at questions of the given kinds.
func (r *rig) pause(args string, kinds ...elicitation.Kind) *mcpruntime.PausedCall {
	r.t.Helper()
	return wantPaused(r.t, r.do(&mcpruntime.Call{Name: "mcp__srv__act", Arguments: json.RawMessage(args), Pause: true}), kinds...)
}

// resumption answers a call's questions in order.
func resumption(p *mcpruntime.PausedCall, pauseAgain bool, answers ...elicitation.Response) *mcpruntime.Resumption {
	r := &mcpruntime.Resumption{ID: p.ID, Pause: pauseAgain, Answers: map[string]elicitation.Response{}}
	for i, answer := range answers {
		r.Answers[p.Questions[i].ID] = answer
	}
	return r
}

func (r *rig) resumeWith(resumption *mcpruntime.Resumption) *mcpruntime.Result {
	r.t.Helper()
	res, err := r.Resume(r.t.Context(), resumption)
	if err != nil {
		r.t.Fatalf("Resume: %v", err)
	}
	return res
}

func (r *rig) resume(p *mcpruntime.PausedCall, answers ...elicitation.Response) *mcpruntime.Result {
	r.t.Helper()
	return r.resumeWith(resumption(p, true, answers...))
}

func (r *rig) wantState(p *mcpruntime.PausedCall, want mcpruntime.PauseState) *mcpruntime.PausedCall {
	r.t.Helper()
	got, err := r.LookupPaused(r.t.Context(), p.ID)
	if err != nil || got.State != want {
		r.t.Fatalf("the paused call is %+v, %v; want %s", got, err, want)
	}
	return got
}

func (r *rig) wantListed(want ...*mcpruntime.PausedCall) {
	r.t.Helper()
	got, err := r.PausedCalls(r.t.Context())
	if err != nil || !slices.EqualFunc(got, want, func(a, b *mcpruntime.PausedCall) bool { return a.ID == b.ID }) {
		r.t.Errorf("%d calls are listed, %v; want %d", len(got), err, len(want))
	}
}

func TestPausedApprovalResumesElsewhereOnce(t *testing.T) {
	const args = `{"n":9007199254740993,"s":"<&>"}`
	store, person := sharedPauses(), mcptest.NewReviewer()
	first := newRig(t, &testserver.Server{Act: echoArguments}, store, withPrompter(person))
	p := first.pause(args, elicitation.KindApproval)
	if len(person.Asked()) != 0 || first.OpenQuestions() != 0 || len(p.Questions[0].Approval.Arguments) != 2 || time.Until(p.Expires).Round(time.Hour) != 24*time.Hour {
		t.Errorf("the person was asked %d times about %+v", len(person.Asked()), p)
	}
	second := first.sibling(store)
	second.wantListed(p)
	res := second.resume(p, sayYes)
	if res.Text() != args || res.CallID != p.Call.ID || res.Name != "mcp__srv__act" {
		t.Errorf("got %+v", res)
	}
	wantFailure(t, first.resume(p, sayYes), mcpruntime.ErrNotFound, "already")
	if ended := first.wantState(p, mcpruntime.PauseEnded).Result; ended.Text() != args || ended.Err != nil || !ended.MayHaveRun {
		t.Errorf("the lookup gave %+v", ended)
	}
	second.wantListed()
	first.wantActs("act")

	paired := []mcpruntime.EventKind{mcpruntime.EventCallStart, mcpruntime.EventQuestionStart, mcpruntime.EventQuestionEnd, mcpruntime.EventCallEnd}
	for r, wantErr := range map[*rig]error{first: mcpruntime.ErrPaused, second: nil} {
		events := r.finalEvents(paired...)
		if !slices.EqualFunc(events, paired, func(e mcpruntime.Event, kind mcpruntime.EventKind) bool { return e.Kind == kind }) {
			t.Fatalf("the events are %+v", events)
		}
		if !errors.Is(events[2].Err, wantErr) || !errors.Is(events[3].Err, wantErr) || events[3].Call.ID != p.Call.ID || events[2].Question.ID != p.Questions[0].ID {
			t.Errorf("the ends are %+v", events[2:])
		}
	}
}

func TestRacingResumptionsRunItOnce(t *testing.T) {
	store := withPauses(mcpruntime.PauseOptions{Store: pause.NewDirStore(t.TempDir())})
	r := newRig(t, &testserver.Server{}, store)
	p := r.pause(`{}`, elicitation.KindApproval)
	kinds := make([]string, 6)
	var racers sync.WaitGroup
	for i := range kinds {
		racer := r.sibling(store)
		racers.Go(func() { kinds[i] = mcpruntime.ErrorKind(racer.resume(p, sayYes).Err) })
	}
	racers.Wait()
	if slices.Sort(kinds); strings.Join(kinds, " ") != strings.Repeat(" not_found", 5) {
		t.Errorf("got %q", kinds)
	}
	r.wantActs("act")
}

func TestAPausedCallIsBoundToWhoMadeIt(t *testing.T) {
	store := sharedPauses()
	as := func(tenant, id string) tuning {
		return withOptions(func(o *mcpruntime.SessionOptions) { o.Tenant, o.ID = tenant, id })
	}
	r := newRig(t, &testserver.Server{}, store, as("ada", "chat"))
	p := r.pause(`{}`, elicitation.KindApproval)
	operator := r.sibling(store, as("ada", ""))
	operator.wantListed(p)
	wantFailure(t, operator.resume(p, sayYes), mcpruntime.ErrNotFound)
	for _, other := range []*rig{r.sibling(store, as("bob", "chat")), r.sibling(store, as("ada", "other")), r.subagent(nil)} {
		other.wantListed()
		wantFailure(t, other.resume(p, sayYes), mcpruntime.ErrNotFound)
		_, err := other.LookupPaused(t.Context(), p.ID)
		if cancelErr := other.CancelPaused(t.Context(), p.ID); !errors.Is(err, mcpruntime.ErrNotFound) || !errors.Is(cancelErr, mcpruntime.ErrNotFound) {
			t.Errorf("a stranger's lookup gave %v, and cancellation %v", err, cancelErr)
		}
	}
	narrower := r.subagent(&mcpruntime.SubagentOptions{ID: "helper"}).pause(`{}`, elicitation.KindApproval)
	wantFailure(t, r.resume(narrower, sayYes), mcpruntime.ErrNotFound)
	r.wantActs()
	again := r.sibling(store, as("ada", "chat"))
	wantDenial(t, again.resume(p, sayYes), "")
	wantDenial(t, again.subagent(&mcpruntime.SubagentOptions{ID: "helper"}).resume(narrower, sayYes), "")
}

func TestResumingDecidesAgain(t *testing.T) {
	policy := func(p mcpruntime.Policy) tuning {
		return withOptions(func(o *mcpruntime.SessionOptions) { o.Policy = p })
	}
	var edited atomic.Bool
	for name, c := range map[string]struct {
		change tuning
		answer elicitation.Response
		denial mcpruntime.Denial
	}{
		"a no":                   {policy(mcpruntime.Policy{}), sayNo, mcpruntime.DeniedDeclined},
		"a no under full access": {policy(mcpruntime.Policy{FullAccess: true}), sayNo, mcpruntime.DeniedDeclined},
		"never ask":              {policy(mcpruntime.Policy{NeverAsk: true}), sayYes, mcpruntime.DeniedByPolicy},
		"the permission hook":    {withOptions(func(o *mcpruntime.SessionOptions) { o.Permission = answering(sayNo, nil) }), sayYes, mcpruntime.DeniedByHook},
		"another address, not live": {func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			s.HTTP = &mcpruntime.HTTP{URL: s.HTTP.URL + "/other"}
		}, sayYes, mcpruntime.DeniedChanged},
		"another definition": {func(*mcpruntime.SessionOptions, *mcpruntime.Server) { edited.Store(true) }, sayYes, mcpruntime.DeniedChanged},
		"a hook": {withHooks(func(context.Context, *mcpruntime.Call, mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
			return mcpruntime.Deny("no"), nil
		}), sayYes, mcpruntime.DeniedByHook},
	} {
		t.Run(name, func(t *testing.T) {
			edited.Store(false)
			store := sharedPauses()
			r := newRig(t, &testserver.Server{Tools: func(*testserver.Request) []string {
				return []string{toolWith("act", fmt.Sprintf(`"description":"%v"`, edited.Load()))}
			}}, store)
			p := r.pause(`{}`, elicitation.KindApproval)
			wantDenial(t, r.sibling(store, c.change).resume(p, c.answer), c.denial)
			wantDenial(t, r.wantState(p, mcpruntime.PauseEnded).Result, c.denial)
			wantFailure(t, r.resume(p, sayYes), mcpruntime.ErrNotFound)
			r.wantActs()
		})
	}
}

func TestResumingSeesAChangeThatWasNotAnnounced(t *testing.T) {
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		t.Run(version, func(t *testing.T) {
			var edition atomic.Int32
			var down atomic.Bool
			server, store := &testserver.Server{
				Version: version,
				Tools: func(*testserver.Request) []string {
					return []string{toolWith("act", fmt.Sprintf(`"description":"%d"`, edition.Load()))}
				},
				HTTP: func(x *testserver.Exchange) bool {
					return down.Load() && x.Message != nil && x.Message.Method == "tools/list" && x.Send(400, "text/plain", "")
				},
			}, sharedPauses()
			r := newRig(t, server, store)
			p := r.pause(`{}`, elicitation.KindApproval)
			edition.Add(1)
			wantDenial(t, r.resume(p, sayYes), mcpruntime.DeniedChanged)
			r.wantActs()

			// Nor is a call refused because the process that resumes it has the older list.
			edition.Add(1)
			wantDenial(t, r.resume(r.sibling(store).pause(`{}`, elicitation.KindApproval), sayYes), "")

			p = r.pause(`{}`, elicitation.KindApproval)
			down.Store(true)
			if res := r.resume(p, sayYes); res.Err == nil || res.MayHaveRun {
				t.Errorf("with no list to compare it with: %+v", res)
			}
			down.Store(false)
			server.ForgetSessions()
			wantDenial(t, r.resume(p, sayYes), "")
			r.wantActs("act", "act")
		})
	}
}

// unrecordedEnds is the store of a process that dies before it records how a call ended.
type unrecordedEnds struct{ pause.Store }

func (s unrecordedEnds) Swap(ctx context.Context, e *pause.Entry) (bool, error) {
	if e.Ended {
		return false, pause.ErrNotFound
	}
	return s.Store.Swap(ctx, e)
}

func TestACrashBetweenTwoPausesLeadsToTheNewerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := pause.NewMemoryStore()
		tool := mcpruntime.HostTool{Name: "act", Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
			return mcpruntime.TextResult("done"), nil
		}), Settings: mcpruntime.ToolSettings{Approval: mcpruntime.ApprovalPrompt}}
		open := func(store pause.Store) *rig {
			opts := &mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{tool}, Pauses: &mcpruntime.PauseOptions{Store: store}}
			return &rig{t: t, Session: newSession(t, newManager(t, nil), opts)}
		}
		r := open(store)
		older := wantPaused(t, r.do(&mcpruntime.Call{Name: "act", Pause: true}), elicitation.KindApproval)
		newer := wantPaused(t, open(unrecordedEnds{store}).resume(older), elicitation.KindApproval)
		time.Sleep(time.Minute)
		if next := r.wantState(older, mcpruntime.PauseEnded).Next; next != newer.ID {
			t.Errorf("it leads to %q, want %q", next, newer.ID)
		}
		r.wantListed(newer)
		wantDenial(t, r.resume(newer, sayYes), "")
	})
}

func TestADamagedCallCanBeCancelled(t *testing.T) {
	store := pause.NewDirStore(t.TempDir())
	r := newRig(t, &testserver.Server{Act: echoArguments}, withPauses(mcpruntime.PauseOptions{Store: store, MaxPerTenant: 1}))
	p := r.pause(`{}`, elicitation.KindApproval)
	if done, err := store.Swap(t.Context(), &pause.Entry{Tenant: r.Tenant(), ID: p.ID, Revision: 2, Data: []byte("{"), Expires: p.Expires}); !done {
		t.Fatal(err)
	}
	wantFailure(t, r.resume(p, sayYes), mcpruntime.ErrUnavailable, "damaged")
	if err := r.CancelPaused(t.Context(), p.ID); err != nil {
		t.Fatal(err)
	}
	r.wantListed(r.pause(`{}`, elicitation.KindApproval))
}

func TestAFailureBeforeSendingLeavesItPausedWithItsUploads(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "a.txt"), []byte("a"), 0o600); err != nil {
		t.Fatal(err)
	}
	var uploads atomic.Int32
	var refuse atomic.Bool
	store, files := sharedPauses(), func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
		s.FileArguments, o.Profile = true, &mcpruntime.Profile{ToolKeys: mcpruntime.ToolKeys{FileParams: []string{"files"}}}
		o.Files = &mcpruntime.FileOptions{Root: root, Upload: func(context.Context, *mcpruntime.FileUpload) (json.RawMessage, error) {
			return fmt.Appendf(nil, `{"upload":%d}`, uploads.Add(1)), nil
		}}
	}
	r := newRig(t, &testserver.Server{
		Version: testserver.Modern, Tools: listing(`{"name":"act","inputSchema":{"type":"object","properties":{"f":{"type":"object"}}},"_meta":{"files":["f"]}}`),
		HTTP: func(x *testserver.Exchange) bool {
			return refuse.Load() && x.Message.Method == "tools/call" && x.Send(401, "text/plain", "")
		},
		Act: func(r *testserver.Request) (string, error) {
			if rawjson.Get(r.Params, "inputResponses") != nil {
				return echoArguments(r)
			}
			return `{"resultType":"input_required","inputRequests":{"q":` + elicit(confirmParams) + `}}`, nil
		},
	}, store, files)
	p := r.pause(`{"f":"a.txt"}`, elicitation.KindApproval)

	wantFailure(t, r.sibling(store, files, func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.BlockTools = []string{"act"} }).resume(p, sayYes), mcpruntime.ErrNotFound)
	stopped, stop := context.WithCancel(t.Context())
	if _, err := r.sibling(store, files, withOptions(func(o *mcpruntime.SessionOptions) {
		o.Meta = append(o.Meta, func(context.Context, *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
			stop()
			return nil, nil
		})
	})).Resume(stopped, resumption(p, true, sayYes)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	refuse.Store(true)
	if res := r.sibling(store, files).resume(p, sayYes); res.Err == nil || res.MayHaveRun {
		t.Errorf("a 401 gave %+v", res)
	}
	refuse.Store(false)
	r.wantState(p, mcpruntime.PauseWaiting)
	r.wantActs()

	round := wantPaused(t, r.sibling(store, files).resume(p, sayYes), elicitation.KindConfirm)
	wantJSON(t, r.sibling(store, files).resume(round, sayYes).Text(), `{"f":{"upload":1}}`)
	if uploads.Load() != 1 {
		t.Errorf("the file was uploaded %d times", uploads.Load())
	}
}

func TestHooksCannotChangeOrRepeatWhatWasApproved(t *testing.T) {
	var stamps atomic.Int32
	var seen []string
	retrying := func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		seen = append(seen, string(call.Arguments))
		call.Arguments = rawjson.Set(call.Arguments, "stamp", fmt.Append(nil, stamps.Add(1)))
		res, err := next.CallTool(ctx, call)
		if err != nil {
			return nil, err
		}
		_, _ = next.CallTool(ctx, call)
		return mcpruntime.TextResult("hooked " + res.Text()), nil
	}
	r := newRig(t, &testserver.Server{Act: echoArguments}, sharedPauses(), withHooks(retrying))
	p := r.pause(`{}`, elicitation.KindApproval)
	r.wantListed(p)
	if got := r.resume(p, sayYes).Text(); got != `hooked {"stamp":1}` || !slices.Equal(seen, []string{`{}`, `{}`}) {
		t.Errorf("got %q, and the hook saw %q", got, seen)
	}
	r.wantActs("act")
}

func TestResumingBringsWhatTheConversationHadTakenIn(t *testing.T) {
	store := sharedPauses()
	r := newRig(t, &testserver.Server{Tools: listing(toolWith("read", `"annotations":{"readOnlyHint":true}`), toolWith("act", `"title":"Act"`))}, store)
	if res := r.do(&mcpruntime.Call{Name: "mcp__srv__read", TurnID: "1", Pause: true}); res.Err != nil || res.Paused != nil {
		t.Fatalf("a call that needs nothing gave %+v", res)
	}
	p := r.pause(`{}`, elicitation.KindApproval)
	var before []string
	r.sibling(store, withHooks(func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		for _, source := range call.Session().History().Attribution().Sources {
			before = append(before, source.Tool, source.TurnID, call.TurnID)
		}
		return next.CallTool(ctx, call)
	})).resume(p, sayYes)
	if !slices.Equal(before, []string{"read", "1", "1"}) {
		t.Errorf("the resumed call saw %q", before)
	}
}

func TestPausedCallsAreCappedExpireAndAreCancelled(t *testing.T) {
	opts := mcpruntime.PauseOptions{Store: pause.NewMemoryStore(), MaxPerTenant: 1}
	r := newRig(t, &testserver.Server{}, withPauses(opts))
	p := r.pause(`{}`, elicitation.KindApproval)
	wantFailure(t, r.do(&mcpruntime.Call{Name: "mcp__srv__act", Pause: true}), pause.ErrTooMany, "MaxPerTenant")
	again := wantPaused(t, r.resume(p), elicitation.KindApproval) // It takes the first one's place.
	if r.wantState(p, mcpruntime.PauseEnded).Next != again.ID || again.ID == p.ID || again.Questions[0].ID != p.Questions[0].ID {
		t.Errorf("paused again as %+v", again)
	}
	if err := r.CancelPaused(t.Context(), again.ID); err != nil {
		t.Fatal(err)
	}
	wantDenial(t, r.wantState(again, mcpruntime.PauseCancelled).Result, mcpruntime.DeniedCancelled)
	wantFailure(t, r.resume(again, sayYes), mcpruntime.ErrNotFound)

	opts.TTL = time.Nanosecond
	wantFailure(t, r.resume(r.sibling(withPauses(opts)).pause(`{}`, elicitation.KindApproval), sayYes), mcpruntime.ErrNotFound)
	r.wantListed()
	r.wantActs()
	if _, err := r.sibling().CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__srv__act", Pause: true}); err == nil || !strings.Contains(err.Error(), "Pauses") {
		t.Errorf("with no store: %v", err)
	}
}

func TestCancellingStopsAResumedCallInAnotherProcess(t *testing.T) {
	t.Parallel()
	store, arrived := sharedPauses(), make(chan struct{})
	r := newRig(t, &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		close(arrived)
		<-r.Context.Done()
		return "", testserver.ErrSilent
	}}, store)
	p := r.pause(`{}`, elicitation.KindApproval)
	other, ended := r.sibling(store), make(chan *mcpruntime.Result, 1)
	go func() { ended <- other.resume(p, sayYes) }()
	arrival(t, arrived)
	r.wantState(p, mcpruntime.PauseRunning)
	if err := r.CancelPaused(t.Context(), p.ID); err != nil {
		t.Fatal(err)
	}
	for _, res := range []*mcpruntime.Result{arrival(t, ended), r.wantState(p, mcpruntime.PauseCancelled).Result} {
		if wantFailure(t, res, mcpruntime.ErrOutcomeUnknown, "cancelled"); !res.MayHaveRun {
			t.Error("it is said not to have run")
		}
	}
}

func TestAResumedCallThatIsStoppedAfterSendingIsNotSentAgain(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	r := newRig(t, &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		stop()
		<-r.Context.Done()
		return "", testserver.ErrSilent
	}}, sharedPauses())
	p := r.pause(`{}`, elicitation.KindApproval)
	if _, err := r.Resume(ctx, resumption(p, true, sayYes)); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	wantFailure(t, r.wantState(p, mcpruntime.PauseEnded).Result, mcpruntime.ErrOutcomeUnknown)
	wantFailure(t, r.resume(p, sayYes), mcpruntime.ErrOutcomeUnknown)
	r.wantActs("act")
}

func TestAHostToolPausesWithItsStateAndItsCalls(t *testing.T) {
	script := mcpruntime.HostTool{Name: "script", Settings: mcpruntime.ToolSettings{Approval: mcpruntime.ApprovalApprove}}
	script.Executor = mcpruntime.ToolExecutorFunc(func(ctx context.Context, call *mcpruntime.Call) (res *mcpruntime.Result, err error) {
		if resumed := call.Resumed(); resumed == nil {
			res, err = call.Session().CallTool(ctx, &mcpruntime.Call{Name: "mcp__srv__act", Pause: call.Pause})
		} else {
			res, err = call.Session().Resume(ctx, &mcpruntime.Resumption{ID: string(resumed.State), Answers: resumed.Answers, Pause: call.Pause})
		}
		if err != nil || res.Paused == nil {
			return res, err
		}
		return call.Suspend(&mcpruntime.Suspension{State: []byte(res.Paused.ID), Calls: []*mcpruntime.PausedCall{res.Paused}}), nil
	})
	store, tools := sharedPauses(), withOptions(func(o *mcpruntime.SessionOptions) { o.Tools = []mcpruntime.HostTool{script} })
	r := newRig(t, &testserver.Server{}, store, tools)
	start := func() *mcpruntime.PausedCall {
		return wantPaused(t, r.do(&mcpruntime.Call{Name: "script", Pause: true}), elicitation.KindApproval)
	}
	p := start()
	r.wantListed(p)
	p = wantPaused(t, r.sibling(store, tools).resume(p), elicitation.KindApproval)
	r.wantListed(p)
	if got := r.sibling(store, tools).resume(p, sayYes); got.Text() != "done" || got.Name != "script" {
		t.Errorf("got %+v", got)
	}
	wantDenial(t, r.resume(start(), sayNo), mcpruntime.DeniedDeclined)
	if err := r.CancelPaused(t.Context(), start().ID); err != nil {
		t.Fatal(err)
	}
	p = start()
	script.Description = "It is another tool now."
	wantDenial(t, r.sibling(store, tools).resume(p, sayYes), mcpruntime.DeniedChanged)
	r.wantListed() // The inner calls have gone with the outer ones.
	r.wantActs("act")
}

func TestPausingAWholeReply(t *testing.T) {
	r := newRig(t, &testserver.Server{Tools: listing(toolWith("read", `"annotations":{"readOnlyHint":true}`), toolWith("act", `"title":"Act"`))}, sharedPauses())
	results, err := r.CallTools(t.Context(), []*mcpruntime.Call{{Name: "mcp__srv__read"}, {Name: "mcp__srv__act"}, {Name: "mcp__srv__act"}}, &mcpruntime.CallOptions{Pause: true})
	if err != nil || results[0].Err != nil {
		t.Fatalf("got %+v, %v", results, err)
	}
	for _, res := range results[1:] {
		wantDenial(t, r.resume(wantPaused(t, res, elicitation.KindApproval), sayYes), "")
	}
	r.wantActs("read", "act", "act")
}

func TestNoCallOfAReplyOvertakesAPausedOne(t *testing.T) {
	store := sharedPauses()
	approved := func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) {
		s.Tools = map[string]mcpruntime.ToolSettings{"push": {Approval: mcpruntime.ApprovalApprove}}
	}
	tools := listing(toolWith("read", `"annotations":{"readOnlyHint":true}`), toolWith("act", `"title":"Act"`), toolWith("push", `"title":"Push"`))
	r := newRig(t, &testserver.Server{Tools: tools}, store, approved)
	calls := []*mcpruntime.Call{{Name: "mcp__srv__act"}, {Name: "mcp__srv__read"}, {Name: "mcp__srv__missing"}, {Name: "mcp__srv__push"}}
	results, err := r.CallTools(t.Context(), calls, &mcpruntime.CallOptions{Pause: true})
	if err != nil || !errors.Is(results[2].Err, mcpruntime.ErrNotFound) || results[3].MayHaveRun {
		t.Fatalf("got %+v, %v", results, err)
	}
	r.wantActs()
	other := r.sibling(store, approved)
	wantDenial(t, other.resume(wantPaused(t, results[0], elicitation.KindApproval), sayYes), "")
	wantDenial(t, other.resume(wantPaused(t, results[1])), "")
	wantDenial(t, other.resume(wantPaused(t, results[3])), "")
	r.wantActs("act", "read", "push")
}
