package elicitation

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// script plays its steps in order, and fails the test unless all are used.
func script(t *testing.T, steps ...ReviewerFunc) Reviewer {
	if steps == nil {
		return nil
	}
	queue := make(chan ReviewerFunc, len(steps))
	for _, step := range steps {
		queue <- step
	}
	t.Cleanup(func() {
		if len(queue) > 0 {
			t.Errorf("%d answers were never asked for", len(queue))
		}
	})
	return ReviewerFunc(func(ctx context.Context, req *Request) (Response, error) {
		select {
		case step := <-queue:
			return step(ctx, req)
		default:
			t.Error("asked once too often")
			return Response{Action: Accept}, nil
		}
	})
}

func says(r Response, err error) ReviewerFunc {
	return func(context.Context, *Request) (Response, error) { return r, err }
}

func TestResolve(t *testing.T) {
	type steps = []ReviewerFunc
	var (
		yes     = says(Response{Action: Accept}, nil)
		abstain = says(Response{}, nil)
		fails   = says(Response{Action: Accept}, errors.New("secret detail"))
		right   = says(Response{Action: Accept, Content: raw(`{"n":1}`)}, nil)
		wrong   = says(Response{Action: Accept, Content: raw(`{"n":"x"}`)}, nil)
		panics  = func(context.Context, *Request) (Response, error) { panic("secret detail") }
		exits   = func(context.Context, *Request) (Response, error) { runtime.Goexit(); return Response{}, nil }
		slow    = func(context.Context, *Request) (Response, error) {
			time.Sleep(time.Hour)
			return Response{Action: Accept}, nil
		}
		confirm    = Request{Kind: KindConfirm}
		number     = Request{Kind: KindForm, Fields: []Field{{Name: "n", Type: FieldInteger, Required: true}}}
		nested     = Request{Kind: KindConfirm, Nested: true, Approval: &Approval{Tool: "click"}}
		strict     = Request{Kind: KindConfirm, Strict: true}
		strictForm = Request{Kind: KindForm, Fields: number.Fields, Strict: true}
		verify     = Request{Kind: KindVerification}
		proof      = says(Response{Action: Accept, Content: raw(`{"credentialId":"c","signature":"s"}`)}, nil)
	)
	never := steps{} // somebody who is there, and must not be asked
	for name, c := range map[string]struct {
		req              Request
		policy           Policy
		reviewer, person steps
		action           Action
		by               Decider
		reason           string
	}{
		"nobody":                {confirm, Policy{}, nil, nil, Decline, ByNobody, "nobody"},
		"full access":           {confirm, Policy{FullAccess: true}, never, never, Accept, ByPolicy, ""},
		"never ask":             {confirm, Policy{NeverAsk: true}, never, never, Decline, ByPolicy, "never"},
		"reviewer":              {confirm, Policy{}, steps{yes}, never, Accept, ByReviewer, ""},
		"reviewer abstains":     {confirm, Policy{}, steps{abstain}, steps{yes}, Accept, ByPerson, ""},
		"reviewer fails":        {confirm, Policy{}, steps{fails}, never, Decline, ByReviewer, "failed"},
		"reviewer panics":       {confirm, Policy{}, steps{panics}, never, Decline, ByReviewer, "failed"},
		"reviewer exits":        {confirm, Policy{}, steps{exits}, never, Decline, ByReviewer, "failed"},
		"unknown action":        {confirm, Policy{}, steps{says(Response{Action: "ok"}, nil)}, never, Decline, ByReviewer, "failed"},
		"person is not timed":   {confirm, Policy{}, nil, steps{slow}, Accept, ByPerson, ""},
		"prompter fails":        {confirm, Policy{}, nil, steps{fails}, Decline, ByNobody, "could not be asked"},
		"router abandons":       {confirm, Policy{}, nil, steps{says(Response{}, errRouterClosed)}, Cancel, ByNobody, "abandoned"},
		"second try":            {number, Policy{}, nil, steps{wrong, right}, Accept, ByPerson, ""},
		"three wrong":           {number, Policy{}, nil, steps{wrong, yes, wrong}, Decline, ByPerson, "no valid answer"},
		"tries are each one's":  {number, Policy{}, steps{wrong, wrong, abstain}, steps{wrong, right}, Accept, ByPerson, ""},
		"form input":            {number, Policy{FullAccess: true, NeverAsk: true, FormInput: true}, never, steps{right}, Accept, ByPerson, ""},
		"nested denial":         {nested, Policy{}, steps{says(Response{Action: Decline, Reason: "risky"}, nil)}, never, Decline, ByReviewer, "risky"},
		"nested timeout":        {nested, Policy{}, steps{slow}, never, Decline, ByReviewer, "timed out"},
		"nested abort":          {nested, Policy{}, steps{says(Response{}, context.Canceled)}, never, Cancel, ByReviewer, "aborted"},
		"nested cancel":         {nested, Policy{}, steps{says(Response{Action: Cancel}, nil)}, never, Cancel, ByReviewer, ""},
		"strict":                {strict, Policy{FullAccess: true, NeverAsk: true}, steps{yes}, never, Accept, ByReviewer, ""},
		"strict, no reviewer":   {strict, Policy{FullAccess: true}, nil, never, Decline, ByNobody, "there is none"},
		"strict, abstention":    {strict, Policy{}, steps{abstain}, never, Decline, ByReviewer, "gave none"},
		"strict, wrong answer":  {strictForm, Policy{}, steps{wrong}, never, Decline, ByReviewer, "no valid answer"},
		"malformed":             {Request{Kind: KindConfirm, Malformed: "bad flag"}, Policy{FullAccess: true}, never, never, Decline, ByPolicy, "bad flag"},
		"verification":          {verify, Policy{Verification: true, AutoDeny: true}, never, steps{proof}, Accept, ByPerson, ""},
		"verification is off":   {verify, Policy{}, never, never, Cancel, ByPolicy, "not enabled"},
		"verification unsigned": {verify, Policy{Verification: true}, never, steps{yes}, Cancel, ByPerson, "no valid answer"},
		"verification unheard":  {verify, Policy{Verification: true}, never, nil, Cancel, ByNobody, "nobody"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := Resolver{
					Policy: func() Policy { return c.policy }, ReviewTimeout: time.Minute,
					Reviewer: script(t, c.reviewer...), Prompter: script(t, c.person...),
				}
				got := r.Resolve(t.Context(), &c.req)
				if got.Action != c.action || got.By != c.by || !strings.Contains(got.Reason, c.reason) || strings.Contains(got.Reason, "secret") {
					t.Errorf("got %+v", got)
				}
				time.Sleep(time.Hour) // A reviewer that timed out is still asleep.
			})
		})
	}
}

func TestResolveSaysWhatWasWrong(t *testing.T) {
	req := form(t, `{"required":["n"],"properties":{"n":{"type":"integer"},"unit":{"default":"km"}}}`)
	var problems []string
	r := Resolver{Prompter: ReviewerFunc(func(_ context.Context, q *Request) (Response, error) {
		if problems = append(problems, q.Problem); q.Problem == "" {
			return Response{Action: Accept}, nil
		}
		return Response{Action: Accept, Content: raw(`{"n":2}`)}, nil
	})}
	got := r.Resolve(t.Context(), req)
	if string(got.Content) != `{"n":2,"unit":"km"}` || !slices.Equal(problems, []string{"", "n: an answer is required"}) || req.Problem != "" {
		t.Errorf("got %s after %q", got.Content, problems)
	}
}

func TestResolveHonoursOnlyOfferedRemembering(t *testing.T) {
	for _, c := range []struct {
		answer Response
		strict bool
		want   Remember
	}{
		{Response{Action: Accept, Remember: RememberSession}, false, RememberSession},
		{Response{Action: Accept, Remember: RememberAlways}, false, ""},
		{Response{Action: Decline, Remember: RememberSession}, false, ""},
		{Response{Action: Accept, Remember: RememberSession}, true, ""},
	} {
		r := Resolver{Reviewer: says(c.answer, nil)}
		got := r.Resolve(t.Context(), &Request{Kind: KindConfirm, Strict: c.strict, Remember: []Remember{RememberSession}})
		if got.Remember != c.want || got.Action != c.answer.Action {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestPolicyChangesDuringTheWait(t *testing.T) {
	req := &Request{Kind: KindForm, Fields: []Field{{Name: "n"}}}
	for name, c := range map[string]struct {
		then     Policy
		reviewer Action
		person   []ReviewerFunc
		action   Action
		by       Decider
	}{
		"acceptance is void":     {Policy{AutoDeny: true}, Accept, []ReviewerFunc{}, Decline, ByPolicy},
		"person is left alone":   {Policy{NeverAsk: true}, "", []ReviewerFunc{}, Decline, ByPolicy},
		"refusal stands":         {Policy{FullAccess: true}, Decline, []ReviewerFunc{}, Decline, ByReviewer},
		"reviewer loses its say": {Policy{FullAccess: true, NeverAsk: true, FormInput: true}, Accept, []ReviewerFunc{says(Response{Action: Cancel}, nil)}, Cancel, ByPerson},
	} {
		var policy Policy
		r := Resolver{Policy: func() Policy { return policy }, Prompter: script(t, c.person...)}
		r.Reviewer = ReviewerFunc(func(context.Context, *Request) (Response, error) {
			policy = c.then
			return Response{Action: c.reviewer}, nil
		})
		if got := r.Resolve(t.Context(), req); got.Action != c.action || got.By != c.by {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestResolveDeclinesDuringStartup(t *testing.T) {
	r := Resolver{Starting: func() bool { return true }, Prompter: says(Response{Action: Accept}, nil)}
	if got := r.Resolve(t.Context(), &Request{Kind: KindConfirm}); got.Action != Decline || got.By != ByPolicy {
		t.Errorf("got %+v", got)
	}
}

func TestResolveLeavesADeafReviewerBehind(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause, release := errors.New("the call ended"), make(chan struct{})
	defer close(release)
	r := Resolver{Reviewer: ReviewerFunc(func(context.Context, *Request) (Response, error) {
		cancel(cause)
		<-release
		return Response{Action: Accept}, nil
	})}
	got := r.Resolve(ctx, &Request{Kind: KindConfirm})
	if got.Action != Cancel || got.By != ByNobody || !errors.Is(got.Err, cause) || !errors.Is(got.Err, context.Canceled) {
		t.Errorf("got %+v", got)
	}
}
