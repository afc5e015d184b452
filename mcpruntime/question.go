package mcpruntime

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// question follows one question from its first asking to its single end.
type question struct {
	s   *Session
	req *elicitation.Request

	mu    sync.Mutex
	began time.Time // zero until somebody is asked
	ended bool
}

func newQuestion(s *Session, req *elicitation.Request) *question {
	req.Tenant, req.SessionID = s.tenant, s.id
	if req.ID == "" {
		req.ID = s.newID("question")
	}
	return &question{s: s, req: req}
}

// askPerson asks a question that no server wrote, so only NeverAsk can stop it.
// Server is the one that it is about, or nil.
func (q *question) askPerson(ctx context.Context, prompter ElicitationReviewer, server *Server) elicitation.Outcome {
	s := q.s
	resolver := elicitation.Resolver{
		Policy: func() elicitation.Policy {
			return elicitation.Policy{NeverAsk: s.policyFor(s.currentOr(server)).NeverAsk}
		},
		Prompter: q.via(prompter, false),
	}
	outcome := resolver.Resolve(ctx, q.req)
	q.end(ctx, outcome.Action, outcome.Err)
	return outcome
}

// via wraps a reviewer so that the Session knows when it is being asked. An
// automatic one is also shown the evidence.
func (q *question) via(who ElicitationReviewer, automatic bool) ElicitationReviewer {
	if who == nil {
		return nil
	}
	return elicitation.ReviewerFunc(func(ctx context.Context, req *elicitation.Request) (response elicitation.Response, err error) {
		if !automatic {
			var endTurn func()
			ctx, endTurn, err = q.s.prompts.wait(ctx, q.s.events)
			defer endTurn()
			if err != nil {
				return response, err
			}
		}
		if !q.open() {
			return response, elicitation.ErrAbandoned
		}
		defer q.s.life.work.Done()
		if automatic && req.Approval != nil {
			req = clonePointer(req)
			req.Approval = clonePointer(req.Approval)
			req.Approval.Evidence = q.s.evidence.recent()
		}
		return callback.Value(q.s.guard, "a reviewer", func() (elicitation.Response, error) { return who.Review(ctx, req) })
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
	q.s.life.work.Add()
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
	q.ended = true
	if q.began.IsZero() {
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

const (
	maxEvidence      = 8
	maxEvidenceBytes = 4 << 10
)

// evidenceLog is the latest few results of the servers that are marked for it,
// which the automatic reviewer sees.
type evidenceLog struct {
	mu      sync.Mutex
	results []elicitation.Evidence
}

func (l *evidenceLog) add(call *CallInfo, res *Result) {
	e := elicitation.Evidence{Server: call.Target.Server, Tool: call.Target.Tool, CallID: call.ID, Text: termtext.Clip(res.Text(), maxEvidenceBytes)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.results) == maxEvidence {
		l.results = slices.Delete(l.results, 0, 1)
	}
	l.results = append(l.results, e)
}

func (l *evidenceLog) recent() []elicitation.Evidence {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.results)
}
