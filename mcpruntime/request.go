package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Request asks a server for something other than a tool call. Package resources
// has typed calls built on it.
type Request struct {
	// Server is the server's name.
	Server string
	// Method is resources/list, resources/templates/list, resources/read,
	// prompts/list, prompts/get, completion/complete, skills/list or skills/get.
	Method string
	// Params is a JSON object, and may hold _meta. Nil means none.
	Params json.RawMessage
}

// readMethods are the methods that change nothing, each with the parameter that
// names its subject. Any other could act without approval.
var readMethods = map[string]string{
	"resources/list": "", "resources/templates/list": "", "resources/read": "uri",
	"prompts/list": "", "prompts/get": "name", "completion/complete": "",
	"skills/list": "", "skills/get": "uri",
}

// Request sends a request, answers the questions that it brings, and returns the
// server's exact result. It starts the server if need be, and is timed like a
// call. Its errors match this package's sentinels. A result that needed input
// must not be cached, so its ttlMs becomes 0.
//
// A resource or prompt that is read counts in the conversation's attribution,
// and so does any request that a host tool makes with its context.
func (s *Session) Request(ctx context.Context, req *Request) (json.RawMessage, error) {
	if req == nil {
		return nil, errors.New("mcpruntime: Request needs a Request")
	}
	subject, allowed := readMethods[req.Method]
	if !allowed {
		return nil, failf(ErrInvalidArguments, "mcpruntime: Request cannot send %q; tools are called with CallTool", req.Method)
	}
	params, err := s.checkArguments(req.Params)
	if err != nil {
		return nil, failf(ErrInvalidArguments, "invalid parameters for %s: %w", req.Method, err)
	}
	var a activity
	if ctx, err = s.begin(ctx, &a, true); err != nil {
		return nil, err
	}
	defer a.end()

	bare := &Request{Server: req.Server, Method: req.Method, Params: rawjson.Set(params, "_meta", nil)}
	return s.request(ctx, bare, func(l lease) (map[string]json.RawMessage, error) {
		if r := runFrom(ctx); r != nil && r.s == s {
			s.recordSource(l.binding.server, r.info.Target.Name, "", r.info.TurnID)
		} else if subject != "" {
			s.recordSource(l.binding.server, req.Method, "", s.enterTurn(""))
		}
		return maps.Collect(rawjson.Members(rawjson.Get(params, "_meta"))), nil
	})
}

// prepareFunc runs once a request's server is connected. It returns the request's _meta.
type prepareFunc func(lease) (map[string]json.RawMessage, error)

// request sends a request that is safe to repeat.
func (s *Session) request(ctx context.Context, req *Request, prepare prepareFunc) (json.RawMessage, error) {
	var resent resends
	result, err := followMoves(ctx, req.Server, func() (json.RawMessage, error) { return s.requestOnce(ctx, req, prepare, &resent) })
	if fatal, ok := errors.AsType[stop](err); ok {
		return nil, fatal.error
	}
	if err != nil {
		return nil, cmp.Or(stopReason(ctx), err)
	}
	return result, nil
}

func (s *Session) requestOnce(ctx context.Context, req *Request, prepare prepareFunc, resent *resends) (json.RawMessage, error) {
	l, err := s.lease(ctx, req.Server)
	if err != nil {
		return nil, err
	}
	f := &flight{lease: l, s: s}
	defer f.release()
	if r := runFrom(ctx); r != nil && r.s == s {
		f.run = r
	}
	wire := &client.Request{Method: req.Method, Params: req.Params, Name: stringAt(req.Params, readMethods[req.Method])}
	if wire.Meta, err = prepare(l); err != nil {
		return nil, err
	}
	if err := f.takeOff(ctx); err != nil {
		return nil, err
	}
	result, err := f.exchange(wire)
	switch {
	case err == nil || ctx.Err() != nil:
		return result, err
	case resent.take(f, err):
		return nil, errMoved
	}
	return nil, f.failure(err)
}
