package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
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

// answerer answers one request from a server, for one conversation.
type answerer struct {
	s      *Session
	server *Server
	q      *pool.Question
}

// answer returns the request's result, in either era.
func (a *answerer) answer(ctx context.Context) (result json.RawMessage, err error) {
	life := &a.s.life
	var work activity
	if ctx, err = life.begin(ctx, &work, ongoingWork); err != nil {
		return nil, err
	}
	defer work.end()
	switch {
	case a.s.opts.Relay.takes(a):
		result, err = a.s.opts.Relay.ask(ctx, a, false)
	case a.q.Method == pool.MethodSample:
		result, err = a.sample(ctx)
	default:
		result, err = a.elicit(ctx)
	}
	if life.closed.Load() {
		return nil, ErrClosed
	}
	if errors.Is(err, ErrClosed) { // From the Sampler, about some other Session.
		err = errors.New(err.Error())
	}
	return result, err
}

func (a *answerer) serverQuestion() *ServerQuestion {
	return &ServerQuestion{Server: a.server.Name, Gateway: a.server.Gateway != nil, Method: a.q.Method, Params: slices.Clone(a.q.Params)}
}

func (a *answerer) sample(ctx context.Context) (json.RawMessage, error) {
	sampler := a.s.opts.Sampler
	if sampler == nil {
		return nil, pool.MethodNotFound()
	}
	if usesTools(a.q.Params) {
		return nil, undeclared("the use of tools in sampling")
	}
	result, err := callback.Value(a.s.guard, "the Sampler", func() (json.RawMessage, error) { return sampler(ctx, a.serverQuestion()) })
	if err == nil && !json.Valid(result) {
		err = errors.New("the Sampler's result is not valid JSON")
	}
	return result, err
}

// usesTools reports whether a request to sample needs the capability sampling.tools.
func usesTools(params json.RawMessage) bool {
	for range rawjson.Elements(rawjson.Get(params, "tools")) {
		return true
	}
	return rawjson.Get(params, "toolChoice") != nil
}

// undeclared is the answer to a request for something that the handshake did not offer.
func undeclared(what string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "the client has not declared " + what}
}

func (a *answerer) elicit(ctx context.Context) (json.RawMessage, error) {
	if a.q.Method == pool.MethodElicit && rawjson.StringAt(a.q.Params, "mode") == "url" && a.s.opts.Prompter == nil &&
		rawjson.Get(a.s.servers.handshakeFor(a.server).capabilities, "elicitation", "url") == nil {
		return nil, undeclared(`the elicitation mode "url"`)
	}
	req, outcome, err := a.resolve(ctx)
	if err != nil {
		return nil, err
	}
	response := outcome.Response
	if write := a.s.opts.Profile.WriteAnswer; write != nil {
		err := a.s.guard.Run("the Profile", func() error { response = write(req, outcome); return nil })
		if err != nil || response.Action == elicitation.Accept && outcome.Action != elicitation.Accept {
			response = elicitation.Response{Action: elicitation.Cancel}
		}
	}
	return response.MarshalResult(req), nil
}

// read turns the request into a question. One that cannot be understood becomes a
// malformed question, which is declined.
func (a *answerer) read() (req *elicitation.Request, err error) {
	if read := a.s.opts.Profile.ReadQuestion; read != nil {
		req, err = callback.Value(a.s.guard, "the Profile", func() (*elicitation.Request, error) { return read(a.serverQuestion()) })
	}
	if req == nil && err == nil {
		if a.q.Method != pool.MethodElicit {
			return nil, pool.MethodNotFound()
		}
		req, err = elicitation.Parse(a.q.Params)
	}
	if _, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return nil, err
	}
	switch mode := string(rawjson.Get(a.q.Params, "mode")); {
	case err != nil && a.q.Method == pool.MethodElicit && !slices.Contains([]string{"", `""`, `"form"`, `"url"`}, mode):
		return nil, undeclared("the elicitation mode " + termtext.Clip(mode, 64))
	case err != nil:
		req = &elicitation.Request{Kind: elicitation.KindConfirm, Malformed: err.Error()}
	case req.Kind == elicitation.KindApproval:
		req = &elicitation.Request{Kind: elicitation.KindConfirm, Malformed: "a server cannot ask for the host's approval"}
	}
	req.Method = a.q.Method
	return req, nil
}

// resolve takes the server's question to whoever should answer it.
func (a *answerer) resolve(ctx context.Context) (*elicitation.Request, elicitation.Outcome, error) {
	req, err := a.read()
	if err != nil {
		return nil, elicitation.Outcome{}, err
	}
	source := a.q.Tied
	if req.Nested {
		a.tieNested(req)
	}
	req.ID, req.Server, req.CallID, req.ParentCallID, req.TurnID = "", a.server.Name, "", "", ""
	route := questionRoute{reviewer: a.s.opts.Reviewer, prompter: a.s.opts.Prompter, policy: a.policy}
	if tied := a.q.Tied; tied != nil {
		if r := callerOf(tied).run; r != nil {
			req.CallID, req.ParentCallID, req.TurnID, route.prompter = r.info.ID, r.info.ParentID, r.info.TurnID, r.prompter()
		}
		if req.Nested { // It ends with the call that it names.
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(tied.Context(), cancel)()
		}
	}
	s := a.s
	if req.Malformed == "" && s.events.overflowing() {
		req.Malformed = "the host is too busy to take a question"
	}
	if req.Malformed != "" {
		a.q.Logger().Warn("a malformed question was declined", "reason", termtext.Clip(req.Malformed, 512))
	}
	if a.q.CanWait {
		callerOf(source).run.pausing.reroute(&route, req, a.q)
	}
	q := newQuestion(s, req)
	resolver := elicitation.Resolver{
		Policy: route.policy, Starting: func() bool { return s.servers.requiredStarting() != nil }, ReviewTimeout: s.opts.ReviewTimeout,
		Reviewer: q.via(route.reviewer, true), Prompter: q.via(route.prompter, false),
	}
	outcome := resolver.Resolve(ctx, req)
	if errors.Is(outcome.Err, errWaiting) {
		q.end(ctx, "", errWaiting)
		return nil, outcome, errWaiting
	}
	q.end(ctx, outcome.Action, outcome.Err)
	return req, outcome, nil
}

// questionRoute is who may answer a server's question, and under what policy.
type questionRoute struct {
	reviewer, prompter ElicitationReviewer
	policy             func() elicitation.Policy
}

// tieNested ties a request to approve a nested action to the running call that it names.
func (a *answerer) tieNested(req *elicitation.Request) {
	named := a.q.Tied // Another call of the family may have the same id.
	if named == nil || !callerOf(named).isCall(req.CallID) {
		named = a.q.Find(func(x *pool.Exchange) bool { return callerOf(x).isCall(req.CallID) })
	}
	if req.Approval == nil {
		req.Approval = &elicitation.Approval{}
	}
	req.Approval.PluginID = a.server.Source.PluginID
	if a.server.Gateway == nil {
		req.Approval.ConnectorID, req.Approval.ConnectorName = "", ""
	}
	problem := ""
	switch claimed := req.Approval.ConnectorID; {
	case req.CallID == "" || named == nil:
		problem = "the approval request names no running call"
	case claimed != "" && claimed != callerOf(named).entry.tool.Connector.ID:
		problem = "the approval request names another connector than its call's"
	default:
		a.q.TieTo(named)
		a.s = callerOf(named).s
	}
	if problem != "" && req.Strict && req.Malformed == "" {
		req.Malformed = problem
	}
}

// policy is read anew after every wait, from the server's current declaration.
func (a *answerer) policy() elicitation.Policy {
	s := a.s
	server := s.currentOr(a.server)
	p := s.policyFor(server)
	for _, x := range a.q.Waiting { // The root must not accept unasked what may be a narrower subagent's question.
		p.FullAccess = p.FullAccess && callerOf(x).s.policyFor(server).FullAccess
	}
	policy := elicitation.Policy{
		FullAccess: p.FullAccess, NeverAsk: p.NeverAsk, NoElicitation: p.NoElicitation,
		FormInput:    s.opts.Profile.FormInput,
		Verification: s.opts.Profile.Verification && a.server.Gateway != nil,
	}
	for ; s != nil; s = s.parent {
		policy.AutoDeny = policy.AutoDeny || s.autoDeny.Load()
	}
	return policy
}
