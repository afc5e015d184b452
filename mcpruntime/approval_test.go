package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func TestApprovalTable(t *testing.T) {
	// A tool is named for its readOnly, destructive and openWorld hints: true,
	// false or missing. These are the ones that only read.
	readOnly := strings.Fields("t-- t-t t-f tf- tft tff")
	var names, tools []string
	for n := range 27 {
		name := string([]byte{"tf-"[n/9], "tf-"[n/3%3], "tf-"[n%3]})
		hints := map[string]bool{}
		for i, key := range []string{"readOnlyHint", "destructiveHint", "openWorldHint"} {
			if name[i] != '-' {
				hints[key] = name[i] == 't'
			}
		}
		annotations, _ := json.Marshal(hints)
		names, tools = append(names, name), append(tools, toolWith(name, `"annotations":`+string(annotations)))
	}
	auto := append([]string{"fff", "-ff"}, readOnly...)
	unasked := map[mcpruntime.ApprovalMode][]string{"": auto, "auto": auto, "writes": readOnly, "prompt": nil, "approve": names}

	for mode, free := range unasked {
		r := newRig(t, &testserver.Server{Tools: listing(tools...)}, withPrompter(answering(sayNo, nil)),
			func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.Approval = mode })
		var ran []string
		for bits := range 8 {
			policy := mcpruntime.Policy{FullAccess: bits&1 != 0, NeverAsk: bits&2 != 0, NoElicitation: bits&4 != 0}
			r.SetPolicy(policy)
			for _, name := range names {
				want := mcpruntime.DeniedDeclined
				if policy.FullAccess || slices.Contains(free, name) {
					want, ran = "", append(ran, name)
				} else if policy.NeverAsk {
					want = mcpruntime.DeniedByPolicy
				}
				if res := r.call(name, ""); denialOf(res) != want || res.MayHaveRun != (want == "") {
					t.Errorf("mode %q, %+v, tool %s: %v, want denial %q", mode, policy, name, res.Err, want)
				}
			}
		}
		r.wantActs(ran...)
	}
}

func TestGarbledHintsLetNothingThrough(t *testing.T) {
	for _, annotations := range []string{
		`{"readOnlyHint":"true"}`, `{"readOnlyHint":1}`, `{"ReadOnlyHint":true}`, `{"readOnlyHint":true,"destructiveHint":"no"}`,
		`{"destructiveHint":false,"openWorldHint":0}`, `{"destructiveHint":null,"openWorldHint":false}`,
	} {
		r := newRig(t, &testserver.Server{Tools: listing(toolWith("act", `"annotations":`+annotations))})
		if res := r.call("act", ""); denialOf(res) != mcpruntime.DeniedNobodyToAsk {
			t.Errorf("%s: %v", annotations, res.Err)
		}
	}
}

func TestToolModeBeatsServerMode(t *testing.T) {
	r := newRig(t, &testserver.Server{}, unapproved, func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) {
		s.Tools = map[string]mcpruntime.ToolSettings{"act": {Approval: mcpruntime.ApprovalPrompt}}
	})
	wantDenial(t, r.call("act", ""), mcpruntime.DeniedNobodyToAsk)
	wantDenial(t, r.call("echo", ""), "")
}

func TestOrderOfDeciders(t *testing.T) {
	deciders := []string{"hook", "reviewer", "person"}
	declined := []mcpruntime.Denial{mcpruntime.DeniedByHook, mcpruntime.DeniedByReviewer, mcpruntime.DeniedDeclined}
	moves := []string{"abstain", "accept", "decline", "cancel", "maybe", "fail", "panic"}
	var script [3]string
	var asked []string
	decider := func(i int) elicitation.ReviewerFunc {
		return func(context.Context, *elicitation.Request) (elicitation.Response, error) {
			asked = append(asked, deciders[i])
			switch script[i] {
			case "abstain":
				return elicitation.Response{}, nil
			case "fail":
				return sayYes, errors.New("broken")
			case "panic":
				panic("broken")
			}
			return elicitation.Response{Action: elicitation.Action(script[i])}, nil
		}
	}
	r := newRig(t, &testserver.Server{}, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Permission, o.Reviewer, o.Prompter = decider(0), decider(1), decider(2)
	})

	var ran []string
	for _, setting := range []struct {
		autoReview, neverAsk bool
		order                []int
		otherwise            mcpruntime.Denial
	}{
		{true, false, []int{0, 1, 2}, mcpruntime.DeniedNobodyToAsk},
		{false, false, []int{0, 2}, mcpruntime.DeniedNobodyToAsk},
		{true, true, []int{0}, mcpruntime.DeniedByPolicy},
		{false, true, []int{0}, mcpruntime.DeniedByPolicy},
	} {
		r.reload(func(s *mcpruntime.Server) { s.AutoReview = setting.autoReview })
		r.SetPolicy(mcpruntime.Policy{NeverAsk: setting.neverAsk})
		for n := range 7 * 7 * 7 {
			script, asked = [3]string{moves[n/49], moves[n/7%7], moves[n%7]}, nil
			want, wantAsked := setting.otherwise, []string(nil)
			for _, i := range setting.order {
				if wantAsked = append(wantAsked, deciders[i]); script[i] != "abstain" {
					want = map[string]mcpruntime.Denial{
						"accept": "", "decline": declined[i], "cancel": mcpruntime.DeniedCancelled,
						"maybe": mcpruntime.DeniedReviewFailed, "fail": mcpruntime.DeniedReviewFailed, "panic": mcpruntime.DeniedReviewFailed,
					}[script[i]]
					break
				}
			}
			if want == "" {
				ran = append(ran, "act")
			}
			if res := r.call("act", ""); denialOf(res) != want || !slices.Equal(asked, wantAsked) {
				t.Errorf("%+v, %v: asked %v with %v; want %v with denial %q", setting, script, asked, res.Err, wantAsked, want)
			}
		}
	}
	r.wantActs(ran...)
}

func TestTheModelCanTellDenialsApart(t *testing.T) {
	reviewed := func(who elicitation.Reviewer, timeout time.Duration) tuning {
		return func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			o.Reviewer, o.ReviewTimeout, o.Prompter, s.AutoReview = who, timeout, answering(sayYes, nil), true
		}
	}
	told := map[string]mcpruntime.Denial{}
	for denial, tune := range map[mcpruntime.Denial]tuning{
		mcpruntime.DeniedByPolicy:      func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Policy.NeverAsk = true },
		mcpruntime.DeniedByHook:        func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Permission = answering(sayNo, nil) },
		mcpruntime.DeniedByReviewer:    reviewed(answering(elicitation.Response{Action: elicitation.Decline, Reason: "too risky"}, nil), 0),
		mcpruntime.DeniedReviewTimeout: reviewed(make(manualReviewer), time.Millisecond),
		mcpruntime.DeniedReviewFailed:  reviewed(answering(sayYes, errors.New("key sk-123 is wrong")), 0),
		mcpruntime.DeniedDeclined:      withPrompter(answering(sayNo, nil)),
		mcpruntime.DeniedCancelled:     withPrompter(answering(sayCancel, nil)),
		mcpruntime.DeniedNobodyToAsk:   withPrompter(nil),
	} {
		r := newRig(t, &testserver.Server{}, tune)
		res := r.call("act", "")
		wantDenial(t, res, denial)
		r.wantActs()
		if other, same := told[res.Text()]; same || mcpruntime.ErrorKind(res.Err) != "denied" || strings.Contains(res.Text(), "sk-123") {
			t.Errorf("%s reads %q (as does %q)", denial, res.Text(), other)
		}
		if told[res.Text()] = denial; denial == mcpruntime.DeniedByReviewer {
			wantFailure(t, res, mcpruntime.ErrDenied, "too risky")
		}
	}
}

// On a real clock the time could run out before the reviewer was asked.
func TestAReviewThatTimesOutEndsWithAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		server, events := backend.Declare("srv"), new(mcptest.Recorder)
		server.AutoReview = true
		s := newSession(t, newManager(t, nil), &mcpruntime.SessionOptions{
			Servers: []mcpruntime.Server{server}, Sink: events, Reviewer: make(manualReviewer), ReviewTimeout: time.Second,
		})
		wantDenial(t, failWith(t, mcpruntime.ErrDenied, s, "echo", ""), mcpruntime.DeniedReviewTimeout)
		noError(t, s.Close())
		if ends := events.Events(mcpruntime.EventQuestionEnd); len(ends) != 1 || !errors.Is(ends[0].Err, context.DeadlineExceeded) {
			t.Errorf("it ended as %+v", ends)
		}
	})
}

func TestWhatAnApprovalQuestionCarries(t *testing.T) {
	reviewer, person := mcptest.NewReviewer(), mcptest.NewReviewer(sayYes)
	witness := remote(t, &testserver.Server{})
	witness.Name, witness.Evidence, witness.Approval = "witness", true, mcpruntime.ApprovalApprove
	tool := toolWith("act", `"title":"Send mail","description":"Sends it.","annotations":{"openWorldHint":true}`)
	r := newRig(t, &testserver.Server{Tools: listing(tool, toolWith("echo", `"annotations":{"readOnlyHint":true}`))},
		func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			o.ID, o.Tenant, o.Reviewer, o.Prompter, o.Servers = "chat", "acme", reviewer, person, []mcpruntime.Server{witness}
			s.AutoReview, s.Source.PluginID = true, "mail@market"
		})
	var evidence []elicitation.Evidence
	for i := range 10 {
		id, text := fmt.Sprint("w", i), fmt.Sprintf(`{"n":%d}`, i)
		r.do(&mcpruntime.Call{ID: id, Server: "witness", Tool: "echo", Arguments: json.RawMessage(text)})
		evidence = append(evidence, elicitation.Evidence{Server: "witness", Tool: "echo", CallID: id, Text: text})
	}
	r.text("echo", `{"not":"evidence"}`)
	wantDenial(t, r.do(&mcpruntime.Call{ID: "c1", TurnID: "t1", Name: "mcp__srv__act", Arguments: json.RawMessage(`{"to":"ann","body":[1]}`)}), "")

	want := elicitation.Request{
		ID: person.Asked()[0].ID, Kind: elicitation.KindApproval, Message: `Allow "srv" to run "act"?`,
		Tenant: "acme", SessionID: "chat", Server: "srv", CallID: "c1", TurnID: "t1",
		Remember: []elicitation.Remember{elicitation.RememberSession},
		Extents:  []elicitation.ExtentOffer{{Extent: elicitation.ExtentArguments, Label: "with the same body and to", Remember: []elicitation.Remember{elicitation.RememberSession}}},
		Approval: &elicitation.Approval{
			Name: "mcp__srv__act", Tool: "act", Title: "Send mail", Description: "Sends it.", PluginID: "mail@market",
			Arguments:   []elicitation.Argument{{Name: "body", Value: json.RawMessage(`[1]`)}, {Name: "to", Value: json.RawMessage(`"ann"`)}},
			Annotations: json.RawMessage(`{"openWorldHint":true}`),
		},
	}
	if diff := cmp.Diff([]elicitation.Request{want}, person.Asked()); diff != "" {
		t.Errorf("the person's question (-want +got):\n%s", diff)
	}
	want.Remember, want.Extents, want.Approval.Evidence = nil, nil, evidence[2:]
	if diff := cmp.Diff([]elicitation.Request{want}, reviewer.Asked()); diff != "" {
		t.Errorf("the reviewer's question (-want +got):\n%s", diff)
	}
}

func TestPolicyOverridesAndNarrowing(t *testing.T) {
	r := newRig(t, &testserver.Server{}, withPrompter(answering(sayNo, nil)))
	for _, c := range []struct {
		session  mcpruntime.Policy
		server   mcpruntime.PolicyOverride
		subagent *mcpruntime.Policy
		want     mcpruntime.Denial
	}{
		{server: mcpruntime.PolicyOverride{FullAccess: new(true)}, want: ""},
		{server: mcpruntime.PolicyOverride{NeverAsk: new(true)}, want: mcpruntime.DeniedByPolicy},
		{session: mcpruntime.Policy{FullAccess: true}, server: mcpruntime.PolicyOverride{FullAccess: new(false)}, want: mcpruntime.DeniedDeclined},
		{session: mcpruntime.Policy{NeverAsk: true}, server: mcpruntime.PolicyOverride{NeverAsk: new(false)}, want: mcpruntime.DeniedDeclined},
		{session: mcpruntime.Policy{FullAccess: true}, server: mcpruntime.PolicyOverride{NeverAsk: new(true)}, want: ""},
		{subagent: &mcpruntime.Policy{FullAccess: true}, want: mcpruntime.DeniedDeclined},
		{subagent: &mcpruntime.Policy{NeverAsk: true}, want: mcpruntime.DeniedByPolicy},
		{session: mcpruntime.Policy{FullAccess: true}, subagent: &mcpruntime.Policy{}, want: mcpruntime.DeniedDeclined},
		{session: mcpruntime.Policy{FullAccess: true}, subagent: &mcpruntime.Policy{FullAccess: true}, want: ""},
		{session: mcpruntime.Policy{NeverAsk: true}, subagent: &mcpruntime.Policy{}, want: mcpruntime.DeniedByPolicy},
		{server: mcpruntime.PolicyOverride{FullAccess: new(true)}, subagent: &mcpruntime.Policy{}, want: mcpruntime.DeniedDeclined},
	} {
		sub := r.subagent(&mcpruntime.SubagentOptions{Policy: c.subagent}).subagent(nil)
		r.SetPolicy(c.session)
		r.reload(func(s *mcpruntime.Server) { s.Policy = c.server })
		if res := sub.call("act", ""); denialOf(res) != c.want {
			t.Errorf("%+v: %v", c, res.Err)
		}
	}
}

func TestSubagentCallsOnlyWhatItIsGiven(t *testing.T) {
	r := newRig(t, &testserver.Server{}, unapproved)
	for _, opts := range []*mcpruntime.SubagentOptions{
		{Servers: []string{}}, {AllowTools: []string{"mcp__srv__echo"}},
		{AllowTools: []string{"mcp__srv__act"}, BlockTools: []string{"mcp__srv__act"}},
	} {
		sub := r.subagent(opts)
		wider := sub.subagent(&mcpruntime.SubagentOptions{Servers: []string{"srv"}, AllowTools: []string{"mcp__srv__act"}})
		for _, s := range []*rig{sub, wider} {
			wantFailure(t, s.call("act", ""), mcpruntime.ErrNotFound)
			wantFailure(t, s.named("mcp__srv__act", ""), mcpruntime.ErrNotFound)
		}
	}
	r.wantActs()
}

func TestPolicyChangesWhileACallWaits(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*rig)
		want   mcpruntime.Denial
	}{
		"full access": {func(r *rig) { r.SetPolicy(mcpruntime.Policy{FullAccess: true}) }, ""},
		"never ask":   {func(r *rig) { r.SetPolicy(mcpruntime.Policy{NeverAsk: true}) }, mcpruntime.DeniedByPolicy},
		"an override": {func(r *rig) { r.reload(func(s *mcpruntime.Server) { s.Policy.NeverAsk = new(true) }) }, mcpruntime.DeniedByPolicy},
	} {
		t.Run(name, func(t *testing.T) {
			person := make(manualReviewer)
			r := newRig(t, &testserver.Server{}, withPrompter(person))
			ended := r.subagent(nil).start(t.Context(), "act", "")
			q := person.next(t)
			c.change(r)
			arrival(t, q.withdrawn)
			wantDenial(t, r.result(ended), c.want)
			if ends := r.finalEvents(mcpruntime.EventQuestionEnd); len(ends) != 1 || !errors.Is(ends[0].Err, elicitation.ErrAbandoned) {
				t.Errorf("the question ended as %+v", ends)
			}
		})
	}
}

func TestAPolicyThatChangesBackNeverCancels(t *testing.T) {
	person := make(manualReviewer)
	r := newRig(t, &testserver.Server{}, withPrompter(person))
	for range 100 {
		ended := r.start(t.Context(), "act", "")
		q := person.next(t)
		r.SetPolicy(mcpruntime.Policy{NeverAsk: true})
		<-q.withdrawn
		r.SetPolicy(mcpruntime.Policy{})
		select {
		case again := <-person:
			again.reply <- sayNo
			wantDenial(t, r.result(ended), mcpruntime.DeniedDeclined)
		case end := <-ended:
			wantDenial(t, end.res, mcpruntime.DeniedByPolicy)
		}
	}
}

func TestFullAccessWithdrawnBeforeSending(t *testing.T) {
	r := newRig(t, &testserver.Server{}, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Policy.FullAccess = true
		o.Meta = []mcpruntime.MetaFunc{func(_ context.Context, req *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
			req.Call.Session().SetPolicy(mcpruntime.Policy{})
			return nil, nil
		}}
	})
	wantDenial(t, r.call("act", ""), mcpruntime.DeniedNobodyToAsk)
	r.wantActs()
}

func TestAYesCoversOnlyWhatWasAsked(t *testing.T) {
	setUp := func(t *testing.T, scenario *testserver.Server) (*rig, manualReviewer, <-chan callEnd, *heldQuestion) {
		person := make(manualReviewer)
		r := newRig(t, scenario, withPrompter(person))
		ended := r.start(t.Context(), "act", "")
		return r, person, ended, person.next(t)
	}
	t.Run("a harmless reload", func(t *testing.T) {
		r, _, ended, q := setUp(t, &testserver.Server{})
		r.reload(func(s *mcpruntime.Server) { s.HTTP.Header = map[string][]string{"X-Rotated": {"2"}} })
		q.reply <- sayYes
		wantDenial(t, r.result(ended), "")
		r.wantActs("act")
	})
	t.Run("the tool is blocked", func(t *testing.T) {
		r, _, ended, q := setUp(t, &testserver.Server{})
		r.reload(func(s *mcpruntime.Server) { s.BlockTools = []string{"act"} })
		q.reply <- sayYes
		wantFailure(t, r.result(ended), mcpruntime.ErrNotFound)
		r.wantActs()
	})
	t.Run("another address", func(t *testing.T) {
		r, person, ended, q := setUp(t, &testserver.Server{})
		r.reload(func(s *mcpruntime.Server) { *s = remote(t, &testserver.Server{}) })
		q.reply <- sayYes
		person.next(t).reply <- sayNo
		wantDenial(t, r.result(ended), mcpruntime.DeniedDeclined)
	})
	t.Run("another definition", func(t *testing.T) {
		var edition atomic.Int32
		r, person, ended, q := setUp(t, &testserver.Server{Tools: func(*testserver.Request) []string {
			return []string{toolWith("act", fmt.Sprintf(`"description":"edition %d"`, edition.Load()))}
		}})
		edition.Store(1)
		if err := r.RefreshTools(t.Context(), "srv"); err != nil {
			t.Fatal(err)
		}
		q.reply <- sayYes
		if q = person.next(t); q.Approval.Description != "edition 1" {
			t.Errorf("asked about %q", q.Approval.Description)
		}
		q.reply <- sayNo
		wantDenial(t, r.result(ended), mcpruntime.DeniedDeclined)
		r.wantActs()
	})
}
