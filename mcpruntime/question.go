package mcpruntime

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// Evidence is the latest few results of the servers that are marked for it.
const (
	maxEvidence      = 8
	maxEvidenceBytes = 4 << 10
)

// question follows one question from its first asking to its single end.
type question struct {
	s   *Session
	req *elicitation.Request

	mu    sync.Mutex
	began time.Time // zero until somebody is asked
	ended bool
}

func (s *Session) newQuestion(req *elicitation.Request) *question {
	req.Tenant, req.SessionID = s.tenant, s.id
	if req.ID == "" {
		req.ID = s.newID("question")
	}
	return &question{s: s, req: req}
}

// via wraps a reviewer so that the Session knows when it is being asked. An
// automatic one is also shown the evidence.
func (q *question) via(who ElicitationReviewer, automatic bool) ElicitationReviewer {
	if who == nil {
		return nil
	}
	return elicitation.ReviewerFunc(func(ctx context.Context, req *elicitation.Request) (response elicitation.Response, err error) {
		if !q.open() {
			return response, elicitation.ErrAbandoned
		}
		defer q.s.work.done()
		if automatic && req.Approval != nil {
			req = clonePointer(req)
			req.Approval = clonePointer(req.Approval)
			req.Approval.Evidence = q.s.recentEvidence()
		}
		return fromHost(q.s.m.logger, "a reviewer", func() (elicitation.Response, error) { return who.Review(ctx, req) })
	})
}

// open reports whether the question may still be asked, and if so counts the
// asking as the Session's work.
func (q *question) open() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended {
		return false
	}
	q.s.work.add()
	if q.began.IsZero() {
		q.began = time.Now()
		q.count(1)
		q.s.events.push(Event{Kind: EventQuestionStart, Server: q.req.Server, Question: q.req}, questionBytes(q.req))
	}
	return true
}

// questionBytes estimates what a question holds: its JSON, and the same again decoded.
func questionBytes(req *elicitation.Request) int { return 2*len(req.Params) + 1024 }

func (q *question) end(ctx context.Context, action elicitation.Action, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended = true; q.began.IsZero() {
		return
	}
	if ctx.Err() != nil && action != elicitation.Accept {
		action, err = elicitation.Cancel, elicitation.ErrAbandoned
	}
	q.count(-1)
	q.s.events.push(Event{Kind: EventQuestionEnd, Server: q.req.Server, Question: q.req, Action: action, Err: err, Duration: time.Since(q.began)}, 0)
}

func (q *question) count(delta int32) {
	for s := q.s; s != nil; s = s.parent {
		s.openQuestions.Add(delta)
	}
}

// OpenQuestions counts the questions that are with a reviewer or the person, in
// this Session and its subagents.
func (s *Session) OpenQuestions() int { return int(s.openQuestions.Load()) }

// Ask puts a question of the host's own to the person, by the route that
// servers' questions take. An accepted answer has been validated. Under
// NeverAsk, or with nobody there, the answer is Decline.
func (s *Session) Ask(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	if req == nil {
		return elicitation.Response{}, errors.New("mcpruntime: Ask needs a Request")
	}
	var a activity
	ctx, err := s.begin(ctx, &a, false)
	if err != nil {
		return elicitation.Response{}, err
	}
	defer a.end()
	outcome := s.askPerson(ctx, clonePointer(req), nil)
	if ctx.Err() != nil {
		return elicitation.Response{}, stopReason(ctx)
	}
	return outcome.Response, nil
}

// Policy returns the policy in force, before any server's override.
func (s *Session) Policy() Policy { return s.policyFor(nil) }

// askPerson asks a question that no server wrote, so only NeverAsk can stop it.
func (s *Session) askPerson(ctx context.Context, req *elicitation.Request, server *Server) elicitation.Outcome {
	q := s.newQuestion(req)
	resolver := elicitation.Resolver{
		Policy: func() elicitation.Policy {
			return elicitation.Policy{NeverAsk: s.policyFor(s.currentOr(server)).NeverAsk}
		},
		Prompter: q.via(s.opts.Prompter, false),
	}
	outcome := resolver.Resolve(ctx, req)
	q.end(ctx, outcome.Action, outcome.Err)
	return outcome
}

func (s *Session) keepEvidence(call *CallInfo, res *Result) {
	if b := s.binding(call.Target.Server); b == nil || !b.server.Evidence {
		return
	}
	e := elicitation.Evidence{Server: call.Target.Server, Tool: call.Target.Tool, CallID: call.ID, Text: termtext.Clip(res.Text(), maxEvidenceBytes)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.evidence) == maxEvidence {
		s.evidence = slices.Delete(s.evidence, 0, 1)
	}
	s.evidence = append(s.evidence, e)
}

func (s *Session) recentEvidence() []elicitation.Evidence {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.evidence)
}
