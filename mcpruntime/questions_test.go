package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

const (
	accepted  = `{"action":"accept","content":{}}`
	declined  = `{"action":"decline"}`
	cancelled = `{"action":"cancel"}`
)

func filling(content string) elicitation.Response {
	return elicitation.Response{Action: elicitation.Accept, Content: json.RawMessage(content)}
}

func TestFormsConfirmationsAndLinks(t *testing.T) {
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		person := mcptest.NewReviewer(filling(`{"days":0}`), filling(`{"city":"Oslo"}`), sayYes, sayYes, sayCancel)
		r := open(withPrompter(person))
		for _, step := range [][2]string{
			{formParams, `{"action":"accept","content":{"city":"Oslo","days":3}}`},
			{strings.Replace(linkParams, "https://pay.example.com/x", "javascript:alert(1)", 1), declined},
			{confirmParams, accepted},
			{linkParams, `{"action":"accept"}`},
			{formParams, cancelled},
			{formParams, declined}, // The person has left.
		} {
			wantJSON(t, r.text("act", elicit(step[0])), step[1])
		}
		var kinds []elicitation.Kind
		asked := person.Asked()
		for _, q := range asked {
			if kinds = append(kinds, q.Kind); q.Server != "srv" || q.SessionID != r.ID() {
				t.Errorf("asked %+v", q)
			}
		}
		if fmt.Sprint(kinds) != "[form form confirm url form form]" || asked[1].ID != asked[0].ID || asked[2].ID == asked[0].ID || !strings.Contains(asked[1].Problem, "days") {
			t.Errorf("asked %v, the second time because %q", kinds, asked[1].Problem)
		}
		if starts, ends := r.finalEvents("question_start"), r.finalEvents("question_end"); len(starts) != 5 || len(ends) != 5 {
			t.Errorf("%d questions started and %d ended", len(starts), len(ends))
		}
	})
}

func TestPolicyForServersQuestions(t *testing.T) {
	const filled = `{"action":"accept","content":{"city":"Oslo","days":3}}`
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		for _, c := range []struct {
			policy              mcpruntime.Policy
			override            mcpruntime.PolicyOverride
			autoDeny, formInput bool
			subagent            bool
			confirm, form       string
		}{
			{confirm: cancelled, form: filled},
			{policy: mcpruntime.Policy{FullAccess: true}, confirm: accepted, form: filled},
			{policy: mcpruntime.Policy{NeverAsk: true}, confirm: declined, form: declined},
			{policy: mcpruntime.Policy{NoElicitation: true}, confirm: declined, form: declined},
			{override: mcpruntime.PolicyOverride{NoElicitation: new(true)}, confirm: declined, form: declined},
			{policy: mcpruntime.Policy{FullAccess: true}, autoDeny: true, subagent: true, confirm: declined, form: declined},
			{policy: mcpruntime.Policy{FullAccess: true, NeverAsk: true}, confirm: accepted, form: declined},
			{policy: mcpruntime.Policy{FullAccess: true, NeverAsk: true}, formInput: true, confirm: accepted, form: filled},
			{policy: mcpruntime.Policy{FullAccess: true, NeverAsk: true}, formInput: true, subagent: true, confirm: accepted, form: declined},
		} {
			r := open(func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
				o.Policy, s.Policy, o.Profile = c.policy, c.override, &mcpruntime.Profile{FormInput: c.formInput}
				o.Prompter = elicitation.ReviewerFunc(func(_ context.Context, req *elicitation.Request) (elicitation.Response, error) {
					if req.Kind == elicitation.KindConfirm {
						return sayCancel, nil
					}
					return filling(`{"city":"Oslo"}`), nil
				})
			})
			if r.SetAutoDeny(c.autoDeny); c.subagent {
				r = r.subagent(nil)
			}
			if confirm, form := r.text("act", elicit(confirmParams)), r.text("act", elicit(formParams)); confirm != c.confirm || form != c.form {
				t.Errorf("%+v: got %s and %s", c, confirm, form)
			}
		}
	})
}

func TestAnOpenQuestion(t *testing.T) {
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		for name, c := range map[string]struct {
			meanwhile func(*rig)
			want      string
		}{
			"survives a reload":      {func(r *rig) { r.reload(func(s *mcpruntime.Server) { s.ParallelCalls = true }) }, accepted},
			"survives a replacement": {func(r *rig) { r.reload(func(s *mcpruntime.Server) { s.LogLevel = "info" }) }, accepted},
			"survives a removal":     {func(r *rig) { _ = r.SetServers(nil) }, accepted},
			"obeys a new policy":     {func(r *rig) { r.SetPolicy(mcpruntime.Policy{NoElicitation: true}) }, declined},
			"obeys auto-deny":        {func(r *rig) { r.SetAutoDeny(true) }, declined},
		} {
			person := make(manualReviewer)
			r := open(withPrompter(person))
			ended := r.start(t.Context(), "act", elicit(confirmParams))
			q := person.next(t)
			c.meanwhile(r)
			waiting := r.OpenQuestions()
			q.reply <- sayYes
			if got := r.result(ended).Text(); got != c.want || waiting != 1 || r.OpenQuestions() != 0 {
				t.Errorf("%s: got %s, with %d questions open and then %d", name, got, waiting, r.OpenQuestions())
			}
		}
	})
}

func (r *rig) wantAbandoned(q *heldQuestion) {
	r.t.Helper()
	arrival(r.t, q.withdrawn)
	ends := r.finalEvents(mcpruntime.EventQuestionEnd)
	if len(ends) != 1 || ends[0].Question.ID != q.ID || !errors.Is(ends[0].Err, elicitation.ErrAbandoned) {
		r.t.Errorf("the question ended as %+v", ends)
	}
}

func TestAQuestionEndsWithItsCall(t *testing.T) {
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		person := make(manualReviewer)
		r := open(withPrompter(person))
		ctx, cancel := context.WithCancel(t.Context())
		ended := r.start(ctx, "act", elicit(formParams))
		q := person.next(t)
		cancel()
		if end := arrival(t, ended); !errors.Is(end.err, context.Canceled) {
			t.Errorf("got %+v", end)
		}
		r.wantAbandoned(q)
	})
}

func init() {
	for name, version := range map[string]string{"pipeline/dies": testserver.Legacy, "pipeline/dies-modern": testserver.Modern} {
		scenarios[name] = &testserver.Server{Version: version, Act: askArguments, Handlers: map[string]testserver.Handler{"prompts/list": testserver.Exit(3)}}
	}
	scenarios["pipeline/asks-at-start"] = &testserver.Server{Act: askArguments, Tools: func(r *testserver.Request) []string {
		answer, _ := r.Ask("elicitation/create", confirmParams)
		r.Server.Note("answers", answer)
		return []string{testserver.Tool("act")}
	}}
}

func TestAQuestionEndsWithItsConnection(t *testing.T) {
	for _, scenario := range []string{"pipeline/dies", "pipeline/dies-modern"} {
		person := make(manualReviewer)
		r := childRig(t, scenario, unapproved, withPrompter(person))
		ended := r.start(t.Context(), "act", elicit(formParams))
		q := person.next(t)
		if _, err := r.Request(t.Context(), &mcpruntime.Request{Server: "srv", Method: "prompts/list"}); err == nil {
			t.Fatal("the server lives")
		}
		wantFailure(t, r.result(ended), mcpruntime.ErrOutcomeUnknown)
		r.wantAbandoned(q)
		r.wantActs("act")
	}
}

func TestQuestionsWhileAServerStarts(t *testing.T) {
	for required, want := range map[bool]string{true: declined, false: accepted} {
		r := childRig(t, "pipeline/asks-at-start", unapproved, withPrompter(answering(sayYes, nil)),
			func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.Required = required })
		wantJSON(t, r.notes.Await(t, "answers", 1)[0], want)
		wantJSON(t, r.text("act", elicit(confirmParams)), accepted)
	}
}

func TestRootsAndSampling(t *testing.T) {
	const roots, sampling = `{"method":"roots/list"}`, `{"method":"sampling/createMessage","params":{"maxTokens":5}}`
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		r := open(func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
			o.Roots = []mcpruntime.Root{{URI: "file:///project"}}
			o.Sampler = func(_ context.Context, q *mcpruntime.ServerQuestion) (json.RawMessage, error) {
				return fmt.Appendf(nil, "{\"for\":%q,\n\"of\":%s}", q.Server, q.Params), nil
			}
		})
		wantJSON(t, r.text("act", roots), `{"roots":[{"uri":"file:///project"}]}`)
		wantJSON(t, r.text("act", sampling), `{"for":"srv","of":{"maxTokens":5}}`)

		bare := open()
		for _, request := range []string{roots, sampling, `{"method":"acme/form"}`} {
			wantFailure(t, bare.call("act", request), mcpruntime.ErrServer, "ethod not found")
		}
	})
}

func TestOnlyWhatCanBeServedIsAdvertised(t *testing.T) {
	advertised := func(tune tuning) json.RawMessage {
		r := newRig(t, &testserver.Server{}, tune)
		r.catalog()
		return rawjson.Get([]byte(r.notes.Noted("handshakes")[0]), "capabilities")
	}
	wantJSON(t, advertised(unapproved), `{}`)
	wantJSON(t, advertised(func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Prompter, o.Roots = make(manualReviewer), []mcpruntime.Root{}
		o.Sampler = func(context.Context, *mcpruntime.ServerQuestion) (json.RawMessage, error) { return nil, nil }
		o.Profile = &mcpruntime.Profile{Extensions: []mcpruntime.Extension{
			{ID: "acme/form", Settings: json.RawMessage(`{"v":1}`), GatewaySettings: json.RawMessage(`{"v":2}`)}, {ID: "acme/private"},
		}}
	}), `{"extensions":{"acme/form":{"v":1}},"elicitation":{"form":{},"url":{}},"roots":{"listChanged":true},"sampling":{}}`)
}

// literalProfile reads the parameters of acme/ask as a Request, and tells the
// server who answered and why.
func literalProfile(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
	o.Profile = &mcpruntime.Profile{
		Verification: true,
		ToolKeys:     mcpruntime.ToolKeys{ConnectorID: []string{"app"}},
		ReadQuestion: func(q *mcpruntime.ServerQuestion) (req *elicitation.Request, err error) {
			if q.Method == "acme/ask" {
				err = json.Unmarshal(q.Params, &req)
			}
			return req, err
		},
		WriteAnswer: func(_ *elicitation.Request, outcome elicitation.Outcome) elicitation.Response {
			outcome.Meta = map[string]json.RawMessage{"why": rawjson.Quote(string(outcome.By) + ": " + outcome.Reason)}
			return outcome.Response
		},
	}
}

// askLiterally has the call "c1" bring a question, and returns "action by: reason".
func (r *rig) askLiterally(request string) string {
	r.t.Helper()
	res := r.do(&mcpruntime.Call{ID: "c1", TurnID: "t1", Server: "srv", Tool: "act", Arguments: json.RawMessage(`{"method":"acme/ask","params":` + request + `}`)})
	action, _ := rawjson.String(rawjson.Get([]byte(res.Text()), "action"))
	why, _ := rawjson.String(rawjson.Get([]byte(res.Text()), "_meta", "why"))
	return action + " " + why
}

func TestNestedApprovalsAndStrictReview(t *testing.T) {
	nested := func(members string) string { // They replace those of the same name.
		return string(rawjson.Canonical([]byte(`{"Kind":"confirm","Nested":true,"CallID":"c1","Approval":{"Tool":"click","PluginID":"forged"}` + members + `}`)))
	}
	const strict = `,"Strict":true`
	abstains, accepts := answering(elicitation.Response{}, nil), answering(sayYes, nil)
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		for _, c := range []struct {
			request  string
			reviewer elicitation.Reviewer
			want     string
		}{
			{nested(""), accepts, "accept reviewer"},
			{nested(""), abstains, "accept person"},
			{nested(`,"CallID":"other"`), abstains, "accept person"},
			{nested(""), answering(elicitation.Response{Action: elicitation.Decline, Reason: "risky"}, nil), "decline reviewer: risky"},
			{nested(""), make(manualReviewer), "decline reviewer: the automatic review timed out"},
			{nested(""), answering(sayYes, context.Canceled), "cancel reviewer"},
			{nested(`,"Approval":{"Tool":""}`), accepts, "decline policy: a request for approval must name a tool"},
			{nested(`,"Kind":"url","URL":"https://example.com"`), accepts, "decline policy"},
			{nested(`,"Kind":"form","Fields":[{"Name":"a"}]`), accepts, "decline policy"},
			{nested(strict), accepts, "accept reviewer"},
			{nested(strict), abstains, "decline reviewer: strict review needs a decision"},
			{nested(strict), nil, "decline nobody: strict review needs an automatic reviewer"},
			{nested(strict), answering(sayYes, errors.New("down")), "decline reviewer: the automatic review failed"},
			{nested(strict + `,"CallID":""`), accepts, "decline policy: the approval request names no running call"},
			{nested(strict + `,"CallID":"other"`), accepts, "decline policy: the approval request names no running call"},
			{nested(strict + `,"Approval":{"Tool":"click","ConnectorID":"mail"}`), accepts, "decline policy: the approval request names another connector"},
			{`{"Kind":"approval","Approval":{"Tool":"act"}}`, accepts, "decline policy: a server cannot ask for the host's approval"},
			{`{"Kind":"confirm","Suggestion":true}`, accepts, "decline policy"},
			{`{"Kind":7}`, accepts, "decline policy"},
		} {
			r := open(literalProfile, withPrompter(accepts), func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
				o.Reviewer, s.Gateway, s.Source.PluginID = c.reviewer, &mcpruntime.Gateway{}, "browser"
				if _, hangs := c.reviewer.(manualReviewer); hangs {
					o.ReviewTimeout = time.Millisecond
				}
			})
			if got := r.askLiterally(c.request); !strings.HasPrefix(got, c.want) {
				t.Errorf("%s: got %q, want %q", c.request, got, c.want)
			}
			for _, e := range r.finalEvents(mcpruntime.EventQuestionStart) {
				q := e.Question
				if q.Approval.Tool != "click" || q.Approval.PluginID != "browser" || q.CallID == "other" ||
					!strings.Contains(c.request, "other") && (q.CallID != "c1" || q.TurnID != "t1") {
					t.Errorf("%s was asked as %+v, %+v", c.request, q, q.Approval)
				}
			}
		}
	})
}

func TestANestedApprovalGoesToTheSubagentWhoseCallItNames(t *testing.T) {
	r := childRig(t, "pipeline/asks", unapproved, literalProfile, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Policy.FullAccess = true })
	r.text("echo", "")
	person := mcptest.NewReviewer(sayNo)
	sub := r.subagent(&mcpruntime.SubagentOptions{Policy: &mcpruntime.Policy{}, Prompter: person})
	if got := sub.askLiterally(`{"Kind":"confirm","Nested":true,"CallID":"c1","Approval":{"Tool":"click","ConnectorName":"Mail"}}`); got != "decline person: " {
		t.Fatalf("got %q", got)
	}
	if q := person.Asked()[0]; q.SessionID != sub.ID() || q.Approval.ConnectorName != "" {
		t.Errorf("a server that is no gateway asked %+v, %+v", q, q.Approval)
	}
}

func TestVerification(t *testing.T) {
	signed := filling(`{"credentialId":"k","signature":"s"}`)
	for _, c := range []struct {
		enabled, gateway bool
		answer           elicitation.Response
		want             string
	}{
		{true, true, signed, "accept person"},
		{true, true, sayYes, "cancel person"},
		{true, false, signed, "cancel policy"},
		{false, true, signed, "cancel policy"},
	} {
		r := newRig(t, &testserver.Server{Act: askArguments}, unapproved, literalProfile, withPrompter(answering(c.answer, nil)),
			func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
				o.Policy, o.Reviewer = mcpruntime.Policy{FullAccess: true, NeverAsk: true}, answering(signed, nil)
				if o.Profile.Verification = c.enabled; c.gateway {
					s.Gateway = &mcpruntime.Gateway{}
				}
			})
		if got := r.askLiterally(`{"Kind":"verification","Verification":{"Title":"Pay","Challenge":"AA"}}`); !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAProfileCannotTurnARefusalIntoAYes(t *testing.T) {
	for _, write := range []func(*elicitation.Request, elicitation.Outcome) elicitation.Response{
		func(*elicitation.Request, elicitation.Outcome) elicitation.Response { return sayYes },
		func(*elicitation.Request, elicitation.Outcome) elicitation.Response { panic("oops") },
	} {
		r := newRig(t, &testserver.Server{Act: askArguments}, unapproved,
			func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
				o.Profile = &mcpruntime.Profile{WriteAnswer: write}
			})
		wantJSON(t, r.text("act", elicit(confirmParams)), cancelled)
	}
}

func TestAsk(t *testing.T) {
	person := mcptest.NewReviewer(filling(`{"name":7}`), filling(`{"name":"Ann"}`))
	r := newRig(t, &testserver.Server{}, withPrompter(person), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Tenant, o.Reviewer, o.Policy = "acme", answering(sayNo, nil), mcpruntime.Policy{FullAccess: true, NoElicitation: true}
	})
	req := &elicitation.Request{Kind: elicitation.KindForm, Tenant: "rival", Fields: []elicitation.Field{{Name: "name", Type: elicitation.FieldString}}}
	answer, err := r.Ask(t.Context(), req)
	if wantJSON(t, answer.Content, `{"name":"Ann"}`); err != nil || person.Asked()[0].Tenant != "acme" || req.ID != "" {
		t.Errorf("got %v, having asked %+v", err, person.Asked()[0])
	}
	if answer, _ := r.Ask(t.Context(), &elicitation.Request{Kind: elicitation.KindConfirm}); answer.Action != elicitation.Decline {
		t.Errorf("full access answered the host's own question with %q", answer.Action)
	}
	r.SetPolicy(mcpruntime.Policy{NeverAsk: true})
	if answer, _ := r.Ask(t.Context(), req); answer.Action != elicitation.Decline || len(person.Asked()) != 3 {
		t.Errorf("under NeverAsk: %+v", answer)
	}
	_ = r.Close()
	if _, err := r.Ask(t.Context(), req); !errors.Is(err, mcpruntime.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
