package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// The standard requests from a server.
const (
	methodElicit = "elicitation/create"
	methodSample = "sampling/createMessage"
	methodRoots  = "roots/list"
)

// asker answers one server's requests for one conversation.
type asker struct {
	s       *Session
	server  *Server
	conn    *conn
	tied    *flight   // the request that certainly brought the question, or nil
	flights []*flight // those that may be waiting for the answer; their clocks stop
}

func (f *flight) asker() *asker {
	return &asker{s: f.s, server: f.binding.server, conn: f.conn, tied: f, flights: []*flight{f}}
}

func methodNotFound() error {
	return &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "Method not found"}
}

func (h *handshake) listRoots() (json.RawMessage, error) {
	if h.roots == nil {
		return nil, methodNotFound()
	}
	return h.roots, nil
}

// answer returns the result of a server's request, in either era.
func (a *asker) answer(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	switch method {
	case methodRoots:
		return a.conn.hello.listRoots()
	case methodSample:
		return a.sample(ctx, params)
	}
	req, outcome, err := a.resolve(ctx, method, params)
	if err != nil {
		return nil, err
	}
	response := outcome.Response
	if write := a.s.opts.Profile.WriteAnswer; write != nil {
		err := callHost(a.s.m.logger, "the Profile", func() error { response = write(req, outcome); return nil })
		if err != nil || response.Action == elicitation.Accept && outcome.Action != elicitation.Accept {
			response = elicitation.Response{Action: elicitation.Cancel}
		}
	}
	return response.MarshalResult(req), nil
}

func (a *asker) question(method string, params json.RawMessage) *ServerQuestion {
	return &ServerQuestion{Server: a.server.Name, Gateway: a.server.Gateway != nil, Method: method, Params: slices.Clone(params)}
}

// stopClocks keeps thinking time out of the calls' timeouts, until the function
// that it returns is called.
func (a *asker) stopClocks() func() {
	flights := a.flights
	for _, f := range flights {
		f.clock.pause()
	}
	return func() {
		for _, f := range flights {
			f.clock.resume()
		}
	}
}

func (a *asker) sample(ctx context.Context, params json.RawMessage) (result json.RawMessage, err error) {
	sampler := a.s.opts.Sampler
	if sampler == nil {
		return nil, methodNotFound()
	}
	defer a.stopClocks()()
	err = callHost(a.s.m.logger, "the Sampler", func() (err error) {
		if result, err = sampler(ctx, a.question(methodSample, params)); err == nil && !json.Valid(result) {
			err = errors.New("the Sampler's result is not valid JSON")
		}
		return err
	})
	return result, err
}

// read turns a request into a question. One that cannot be understood becomes a
// malformed question, which is declined.
func (a *asker) read(method string, params json.RawMessage) (req *elicitation.Request, err error) {
	if read := a.s.opts.Profile.ReadQuestion; read != nil {
		req, err = fromHost(a.s.m.logger, "the Profile", func() (*elicitation.Request, error) { return read(a.question(method, params)) })
	}
	if req == nil && err == nil {
		if method != methodElicit {
			return nil, methodNotFound()
		}
		req, err = elicitation.Parse(params)
	}
	if _, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return nil, err
	}
	switch {
	case err != nil:
		req = &elicitation.Request{Kind: elicitation.KindConfirm, Malformed: err.Error()}
	case req.Kind == elicitation.KindApproval:
		req = &elicitation.Request{Kind: elicitation.KindConfirm, Malformed: "a server cannot ask for the host's approval"}
	}
	req.Method = method
	return req, nil
}

// resolve takes a server's question to whoever should answer it.
func (a *asker) resolve(ctx context.Context, method string, params json.RawMessage) (*elicitation.Request, elicitation.Outcome, error) {
	req, err := a.read(method, params)
	if err != nil {
		return nil, elicitation.Outcome{}, err
	}
	if req.Nested {
		if a.tieNested(req); a.tied != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(a.tied.ctx, cancel)()
		}
	}
	defer a.stopClocks()()
	s := a.s
	req.ID, req.Server, req.CallID, req.TurnID = "", a.server.Name, "", ""
	if a.tied != nil && a.tied.run != nil {
		req.CallID, req.TurnID = a.tied.run.info.ID, a.tied.run.info.TurnID
	}
	if req.Malformed == "" && s.events.overflowing() {
		req.Malformed = "the host is too busy to take a question"
	}
	if req.Malformed != "" {
		a.conn.logger.Warn("a malformed question was declined", "reason", termtext.Clip(req.Malformed, 512))
	}

	q := s.newQuestion(req)
	resolver := elicitation.Resolver{
		Policy: a.policy, Starting: s.requiredStarting, ReviewTimeout: s.opts.ReviewTimeout,
		Reviewer: q.via(s.opts.Reviewer, true), Prompter: q.via(s.opts.Prompter, false),
	}
	outcome := resolver.Resolve(ctx, req)
	q.end(ctx, outcome.Action, outcome.Err)
	return req, outcome, nil
}

// tieNested ties a request to approve a nested action to the running call that it names.
func (a *asker) tieNested(req *elicitation.Request) {
	f := a.tied // Another call of the family may have the same id.
	if f == nil || f.entry == nil || f.run.info.ID != req.CallID {
		f = a.conn.flightOf(a.s.root, req.CallID)
	}
	if req.Approval == nil {
		req.Approval = &elicitation.Approval{}
	}
	if req.Approval.PluginID = a.server.Source.PluginID; a.server.Gateway == nil {
		req.Approval.ConnectorID, req.Approval.ConnectorName = "", ""
	}
	problem := ""
	switch claimed := req.Approval.ConnectorID; {
	case req.CallID == "" || f == nil:
		problem = "the approval request names no running call"
	case claimed != "" && claimed != f.entry.tool.Connector.ID:
		problem = "the approval request names another connector than its call's"
	default:
		a.s, a.tied = f.s, f
		if !slices.Contains(a.flights, f) {
			a.flights = append(slices.Clip(a.flights), f)
		}
	}
	if problem != "" && req.Strict && req.Malformed == "" {
		req.Malformed = problem
	}
}

// policy is read anew after every wait, from the server's current declaration.
func (a *asker) policy() elicitation.Policy {
	s := a.s
	server := s.currentOr(a.server)
	p := s.policyFor(server)
	for _, f := range a.flights { // The root must not accept unasked what may be a narrower subagent's question.
		p.FullAccess = p.FullAccess && f.s.policyFor(server).FullAccess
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

// currentOr returns a server's declaration after any reload, or the old one if
// it is gone. Nil stays nil.
func (s *Session) currentOr(server *Server) *Server {
	if server != nil {
		if b := s.binding(server.Name); b != nil {
			return b.server
		}
	}
	return server
}
