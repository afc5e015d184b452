package elicitation

import (
	"context"
	"errors"
	"strings"
	"time"
)

// maxAttempts bounds the askings of one reviewer or person for one question.
const maxAttempts = 3

// Decider says who settled a question.
type Decider string

// The deciders.
const (
	ByPolicy   Decider = "policy"
	ByReviewer Decider = "reviewer" // its answer, or its failure to give a needed one
	ByPerson   Decider = "person"
	ByNobody   Decider = "nobody" // nobody was there, or the question was abandoned
)

// An Outcome is the end of a question. Its Action is never empty.
type Outcome struct {
	Response
	// By says who settled it.
	By Decider
	// Err is the failure behind a refusal, or nil. It is for the host's log:
	// unlike Reason, it may hold details that a server should not see.
	Err error
}

// A Resolver takes servers' questions along the route that [Decide] gives.
// It is safe for concurrent use if its functions are.
type Resolver struct {
	// Policy returns the policy now in force. Nil means the zero Policy.
	Policy func() Policy
	// Starting reports whether a required server is starting. Nil means no.
	Starting func() bool
	// Reviewer is the automatic reviewer, and Prompter reaches the person. Nil means that there is none.
	Reviewer, Prompter Reviewer
	// ReviewTimeout bounds each asking of Reviewer. Zero means no bound. A person is never timed.
	ReviewTimeout time.Duration
}

// Resolve settles req, and returns at once, cancelling, when ctx ends.
//
// An accepted answer has passed [Request.Validate]. One that fails is asked for
// again with Problem set, three times in all, and then declined. Strict review
// and verification get one attempt; a verification that fails is cancelled.
//
// A reviewer's error or timeout declines, and does not fall back to the person;
// only an abstention does. An error that matches [context.Canceled] or
// [ErrAbandoned] cancels.
//
// The policy is read again after every wait, so an acceptance counts only if
// the one who gave it would still be asked.
func (r *Resolver) Resolve(ctx context.Context, req *Request) Outcome {
	if ctx.Err() != nil {
		return abandoned(ended(ctx))
	}
	run := resolution{Resolver: r, req: *req, starting: r.Starting != nil && r.Starting()}
	for {
		if out, done := run.step(ctx); done {
			return out
		}
	}
}

// A resolution is the state of one question. Each step ends it, uses an
// attempt or rules the reviewer out, so it cannot go on for ever.
type resolution struct {
	*Resolver
	req       Request
	starting  bool
	abstained bool // the reviewer did
	attempts  int
	accepted  *Outcome // an answer that waits for the policy to be read again
}

func (r *resolution) step(ctx context.Context) (out Outcome, done bool) {
	var policy Policy
	if r.Policy != nil {
		policy = r.Policy()
	}
	route, reason := decide(policy, &r.req, r.starting)
	switch {
	case route == RouteDecline:
		return refusal(Decline, ByPolicy, reason, nil), true
	case route == RouteCancel:
		return refusal(Cancel, ByPolicy, reason, nil), true
	case r.accepted != nil && (route != RoutePerson || r.accepted.By == ByPerson):
		return *r.accepted, true
	case route == RouteAccept:
		return Outcome{Response: Response{Action: Accept, Content: emptyObject()}, By: ByPolicy}, true
	case route == RouteReviewer && r.Reviewer == nil:
		return refusal(Decline, ByNobody, "strict review needs an automatic reviewer, and there is none", nil), true
	case route == RouteReviewer && r.abstained:
		return refusal(Decline, ByReviewer, "strict review needs a decision, and the automatic reviewer gave none", nil), true
	case route == RoutePerson || r.Reviewer == nil || r.abstained:
		return r.askPerson(ctx)
	}
	return r.askReviewer(ctx)
}

func (r *resolution) askReviewer(ctx context.Context) (out Outcome, done bool) {
	limited := ctx
	if r.ReviewTimeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, r.ReviewTimeout)
		defer cancel()
	}
	answer, err := Ask(limited, r.Reviewer, &r.req)
	switch {
	case ctx.Err() != nil:
		return abandoned(ended(ctx)), true
	case errors.Is(err, context.DeadlineExceeded):
		return refusal(Decline, ByReviewer, "the automatic review timed out", err), true
	case isAbort(err):
		return refusal(Cancel, ByReviewer, "the automatic review was aborted", err), true
	case err != nil:
		return refusal(Decline, ByReviewer, "the automatic review failed", err), true
	case answer.Action == "":
		r.abstained, r.attempts, r.req.Problem = true, 0, ""
		return out, false
	case answer.Action == Decline && answer.Reason == "":
		answer.Reason = "the automatic reviewer declined"
	}
	if r.req.Strict {
		answer.Remember = "" // Remembering would spare the next action its review.
	}
	return r.take(answer, ByReviewer)
}

func (r *resolution) askPerson(ctx context.Context) (out Outcome, done bool) {
	answer, err := Ask(ctx, r.Prompter, &r.req)
	switch {
	case ctx.Err() != nil:
		return abandoned(ended(ctx)), true
	case isAbort(err):
		return abandoned(err), true
	case err != nil:
		return refusal(r.no(), ByNobody, "the question could not be asked", err), true
	case answer.Action == "":
		return refusal(r.no(), ByNobody, "nobody is there to answer", nil), true
	}
	return r.take(answer, ByPerson)
}

func (r *resolution) take(answer Response, by Decider) (out Outcome, done bool) {
	answer, err := r.req.Validate(answer)
	if err == nil {
		r.accepted = &Outcome{Response: answer, By: by}
		return *r.accepted, answer.Action != Accept
	}
	if r.attempts++; r.attempts >= maxAttempts || r.req.Strict || r.req.Kind == KindVerification {
		return refusal(r.no(), by, "no valid answer was given", err), true
	}
	r.accepted, r.req.Problem = nil, strings.TrimPrefix(err.Error(), ErrInvalidAnswer.Error()+": ")
	return out, false
}

// no is the action for a question that got no usable answer.
func (r *resolution) no() Action {
	if r.req.Kind == KindVerification {
		return Cancel
	}
	return Decline
}

func isAbort(err error) bool { return errors.Is(err, context.Canceled) || errors.Is(err, ErrAbandoned) }

func abandoned(err error) Outcome {
	return refusal(Cancel, ByNobody, "the question was abandoned", err)
}

func refusal(action Action, by Decider, reason string, err error) Outcome {
	return Outcome{Response: Response{Action: action, Reason: reason}, By: by, Err: err}
}
