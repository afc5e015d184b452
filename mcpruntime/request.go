package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// Request asks a server for something other than a tool call. Package resources
// has typed calls built on it.
type Request struct {
	// Server is the server's name.
	Server string
	// Method is resources/list, resources/templates/list, resources/read,
	// prompts/list, prompts/get, completion/complete, skills/list, skills/get or
	// ping, for which a 2026-07-28 server is sent server/discover.
	Method string
	// Params is a JSON object, and may hold _meta. Nil means none.
	Params json.RawMessage
	// RelayRounds is for a proxy. A 2026-07-28 server's input_required result is
	// returned unanswered, and the next Request has the responses in its Params.
	RelayRounds bool
}

// readMethods are the methods that change nothing, each with the parameter that
// names its subject. Any other could act without approval.
var readMethods = map[string]string{
	"resources/list": "", "resources/templates/list": "", "resources/read": "uri",
	"prompts/list": "", "prompts/get": "name", "completion/complete": "",
	"skills/list": "", "skills/get": "uri", "ping": "",
}

// hostRequest is Session.Request.
func hostRequest(ctx context.Context, s *Session, req *Request) (json.RawMessage, error) {
	subject, allowed := readMethods[req.Method]
	if !allowed {
		return nil, errkind.Errorf(ErrInvalidArguments, "mcpruntime: Request cannot send %q; tools are called with CallTool", req.Method)
	}
	params, err := checkArguments(req.Params, s.m.limits.JSONDepth)
	if err != nil {
		return nil, errkind.Errorf(ErrInvalidArguments, "invalid parameters for %s: %w", req.Method, err)
	}
	var a activity
	if ctx, err = s.life.begin(ctx, &a, newWork); err != nil {
		return nil, err
	}
	defer a.end()
	bare := &Request{Server: req.Server, Method: req.Method, Params: rawjson.Set(params, "_meta", nil), RelayRounds: req.RelayRounds}
	return sendRead(ctx, s, bare, func(l lease) (map[string]json.RawMessage, error) {
		if r := runFrom(ctx); r != nil && r.s == s {
			recordSource(s, l.binding.server, r.info.Target.Name, "", r.info.TurnID)
		} else if subject != "" {
			recordSource(s, l.binding.server, req.Method, "", enterTurn(s, ""))
		}
		return maps.Collect(rawjson.Members(rawjson.Get(params, "_meta"))), nil
	})
}

// prepareFunc runs once a request's server is connected. It returns the request's _meta.
type prepareFunc func(lease) (map[string]json.RawMessage, error)

// sendRead sends a request that is safe to repeat.
func sendRead(ctx context.Context, s *Session, req *Request, prepare prepareFunc) (result json.RawMessage, err error) {
	var within *run
	if r := runFrom(ctx); r != nil && r.s == s {
		within = r
	}
	resends := 0
	err = withLease(ctx, s, req.Server, func(l lease) error {
		meta, err := prepare(l)
		if err != nil {
			return err
		}
		method := req.Method
		if method == "ping" && l.Info().Modern {
			method = "server/discover"
		}
		var at *pool.Position
		if req.RelayRounds {
			at = &pool.Position{StopAtRounds: true}
		}
		try := &pool.Request{
			Request: client.Request{Method: method, Params: req.Params, Name: rawjson.StringAt(req.Params, readMethods[req.Method]), Meta: meta},
			Resends: resends, Cleanup: &s.life.work, Caller: &caller{s: s, server: l.binding.server, run: within, values: ctx}, Position: at,
		}
		result, err = l.Do(ctx, try)
		resends = try.Resends
		if at != nil && errors.Is(err, ErrPaused) {
			result, err = inputRequired(at.Round), nil
		}
		return publicError(err)
	})
	if fatal, ok := errors.AsType[stopError](err); ok {
		return nil, fatal.error
	}
	if err != nil {
		return nil, cmp.Or(stopReason(ctx), err)
	}
	return result, nil
}

// requestMeta gathers a request's _meta from the profile, the Session and the call.
func requestMeta(ctx context.Context, s *Session, call *Call, l lease, e *entry) (map[string]json.RawMessage, error) {
	sources := s.opts.Meta
	if s.opts.Profile.Meta != nil {
		sources = append([]MetaFunc{s.opts.Profile.Meta}, sources...)
	}
	if len(sources) == 0 && len(call.Meta) == 0 {
		return nil, nil
	}

	meta := map[string]json.RawMessage{}
	for _, source := range sources {
		shown := *call
		shown.Arguments = slices.Clone(call.Arguments)
		req := &MetaRequest{Call: &shown, Gateway: l.binding.server.Gateway != nil, ToolMeta: slices.Clone(e.def.Meta), capabilities: l.Info().Capabilities}
		if err := s.guard.Run("a MetaFunc", func() error {
			added, err := source(ctx, req)
			maps.Copy(meta, added)
			return err
		}); err != nil {
			return nil, stopError{err}
		}
	}
	maps.Copy(meta, call.Meta)
	for key, value := range meta {
		if !json.Valid(value) {
			return nil, stopError{fmt.Errorf("mcpruntime: the request metadata %q is not valid JSON", key)}
		}
	}
	return meta, nil
}

// caller is the Session's side of one request in flight. It implements pool.Caller.
type caller struct {
	s      *Session
	server *Server
	run    *run   // the call that the request is, or that it serves; nil for the host's own request
	entry  *entry // set for a tool call

	values context.Context // the request's, unless it is a tool call
}

// context has the values of the context with which the request was made.
func (c *caller) context() context.Context {
	if c.entry != nil {
		return c.run.values
	}
	return cmp.Or(c.values, context.Background())
}

// callerOf returns the caller of an exchange, all of which this package began.
func callerOf(x *pool.Exchange) *caller { return x.Caller().(*caller) }

func (c *caller) isCall(id string) bool { return c.entry != nil && c.run.info.ID == id }

func (c *caller) Sending() {
	if e := c.entry; e != nil {
		recordSource(c.s, c.server, e.tool.Tool, e.tool.Connector.ID, c.run.info.TurnID)
	}
}

func (c *caller) Progressed(p client.Progress) {
	c.s.opts.Relay.progressed(c, p)
	if c.run != nil {
		progress := Progress{Done: p.Progress, Total: p.Total, Message: termtext.Clip(p.Message, 4<<10)}
		c.s.events.push(Event{Kind: EventCallProgress, Server: c.run.info.Target.Server, Call: c.run.info, Progress: progress}, 0)
	}
}

func (c *caller) Answer(ctx context.Context, q *pool.Question) (json.RawMessage, error) {
	a := answerer{s: c.s, server: c.server, q: q}
	return a.answer(ctx)
}

func (c *caller) ShowLink(ctx context.Context, q *pool.Question, reason string) error {
	a := answerer{s: c.s, server: c.server, q: q}
	resolve := a.resolve
	if relay := c.s.opts.Relay; relay.takes(&a) {
		resolve = func(ctx context.Context) (*elicitation.Request, elicitation.Outcome, error) {
			answer, err := relay.ask(ctx, &a, true)
			action := elicitation.Action(rawjson.StringAt(answer, "action"))
			return nil, elicitation.Outcome{Response: elicitation.Response{Action: action}, By: elicitation.ByPerson}, err
		}
	}
	_, outcome, err := resolve(ctx)
	if err != nil || outcome.Action == elicitation.Accept {
		return err
	}
	return &DeniedError{Denial: denialOf(outcome), Reason: "the server needs the user to visit a link first: " + termtext.Clip(reason, 1<<10)}
}

// denialOf says who refused a server's question.
func denialOf(outcome elicitation.Outcome) Denial {
	switch {
	case outcome.By == elicitation.ByPolicy:
		return DeniedByPolicy
	case outcome.Action == elicitation.Cancel:
		return DeniedCancelled
	case outcome.By == elicitation.ByReviewer && errors.Is(outcome.Err, context.DeadlineExceeded):
		return DeniedReviewTimeout
	case outcome.Err != nil:
		return DeniedReviewFailed
	case outcome.By == elicitation.ByReviewer:
		return DeniedByReviewer
	case outcome.By == elicitation.ByNobody:
		return DeniedNobodyToAsk
	}
	return DeniedDeclined
}
