package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// execution is the part of a call that runs inside the hooks. It starts over
// whenever the server or the policy changes before the call is sent.
type execution struct {
	*run
	call *Call

	approved      bool // this attempt needed approval, and has it
	accepted      acceptance
	uploaded      json.RawMessage // the arguments with files replaced, once that is done
	uploadedFiles []namedFile
	resends       resends
}

// stop carries an error that ends the turn, and is not for the model.
type stop struct{ error }

func (r *run) execute(ctx context.Context, call *Call) (*Result, error) {
	x := execution{run: r, call: call}
	if len(r.s.opts.Hooks) > 0 { // A hook may have changed them.
		var err error
		if call.Arguments, err = r.s.checkArguments(call.Arguments); err != nil {
			return failure(invalidArguments(r.entry, err)), nil
		}
	}

	res, err := followMoves(ctx, call.Server, func() (*Result, error) {
		if call.Server == "" {
			return x.runOnHost(ctx)
		}
		return x.runOnServer(ctx)
	})
	if err == nil {
		return res, nil
	}
	if fatal, ok := errors.AsType[stop](err); ok && ctx.Err() == nil {
		return nil, fatal.error
	}
	if ctx.Err() != nil || errors.Is(err, ErrClosed) {
		return nil, cmp.Or(stopReason(ctx), ErrClosed)
	}
	return failure(err), nil
}

func (s *Session) hostTool(name string) HostTool {
	switch name {
	case SearchToolName:
		return HostTool{Executor: ToolExecutorFunc(s.runSearch)}
	case PageToolName:
		return HostTool{Executor: ToolExecutorFunc(s.runPage)}
	}
	if i := slices.IndexFunc(s.opts.Tools, func(t HostTool) bool { return t.Name == name }); i >= 0 {
		return s.opts.Tools[i]
	}
	return HostTool{}
}

func (x *execution) runOnHost(ctx context.Context) (*Result, error) {
	if err := x.entry.validate(x.call.Arguments); err != nil {
		return nil, invalidArguments(x.entry, err)
	}
	if err := x.approve(ctx, nil, x.entry); err != nil {
		return nil, err
	}
	var res *Result
	err := callHost(x.s.m.logger, "host tool "+x.call.Tool, func() (err error) {
		res, err = x.s.hostTool(x.call.Tool).Executor.CallTool(context.WithValue(ctx, runKey{}, x.run), x.call)
		if err == nil && res == nil {
			err = fmt.Errorf("mcpruntime: host tool %s returned neither a Result nor an error", x.call.Tool)
		}
		return err
	})
	if err != nil {
		return nil, stop{err}
	}
	own := *res
	own.Content, own.MayHaveRun = content.WithStructured(slices.Clip(res.Content), res.Structured), true
	own.Err = withKind(own.Err)
	return &own, nil
}

// withKind makes an ErrTool of a failure that host code reports in its own terms.
func withKind(err error) error {
	if ErrorKind(err) == "other" {
		return failf(ErrTool, "%w", err)
	}
	return err
}

// runOnServer returns an error only if nothing that may have run was sent.
func (x *execution) runOnServer(ctx context.Context) (*Result, error) {
	s, call := x.s, x.call
	l, err := s.lease(ctx, call.Server)
	if err != nil {
		return nil, err
	}
	f := &flight{lease: l, s: s, run: x.run, acts: true}
	defer f.release()

	// The connection is up, so this is the live definition, whatever the model saw.
	e := s.snapshot().view.byTool[toolKey{call.Server, call.Tool}]
	switch {
	case !l.current(s):
		return nil, errMoved
	case e == nil || e.hidden && x.byModel:
		return nil, noSuchTool(call.Server, call.Tool)
	}
	if err := e.validate(call.Arguments); err != nil {
		return nil, invalidArguments(e, err)
	}
	server := l.binding.server
	if err := x.approve(ctx, server, e); err != nil {
		return nil, err
	}
	arguments := call.Arguments
	if len(e.files) > 0 {
		if arguments, err = x.uploadFiles(ctx, e); err != nil {
			return nil, err
		}
	}
	req := &client.Request{Method: "tools/call", Name: call.Tool, Params: callParams(call.Tool, arguments), Header: e.def.headers.Header(arguments)}
	if req.Meta, err = s.requestMeta(ctx, call, l, e); err != nil {
		return nil, err
	}
	if x.approved { // The server may have announced a change while somebody was thinking.
		l.conn.awaitedRefresh().waitBriefly(ctx)
	}
	if !x.stillCleared(l, e) {
		return nil, errMoved
	}

	f.entry = e
	if err := f.takeOff(ctx); err != nil {
		return nil, err
	}
	s.recordSource(server, e.tool.Tool, e.tool.Connector.ID, call.TurnID)
	raw, err := f.exchange(req)
	switch {
	case err == nil:
		return x.received(ctx, f, raw), nil
	case ctx.Err() != nil:
		return nil, err
	case x.resends.take(f, err):
		return nil, errMoved
	}
	res := failure(f.failure(err))
	res.MayHaveRun = f.reached || mayHaveRun(err)
	return res, nil
}

// current reports whether the lease is still the Session's way to its server.
func (l lease) current(s *Session) bool {
	return s.binding(l.binding.server.Name) == l.binding && l.binding.conn.Load() == l.conn && l.conn.state().client == l.live.client
}

// stillCleared checks, after every wait, that what was approved is what will be sent.
func (x *execution) stillCleared(l lease, e *entry) bool {
	now := x.s.snapshot().view.byTool[toolKey{x.call.Server, x.call.Tool}]
	if now == nil || !l.current(x.s) || now.def != e.def && now.def.sum() != e.def.sum() {
		return false
	}
	server := l.binding.server
	return x.approved || !needsApproval(x.s.approvalMode(server, e), e.def.hints, x.s.policyFor(server))
}

func callParams(tool string, arguments json.RawMessage) []byte {
	params := make([]byte, 0, len(tool)+len(arguments)+32)
	params = rawjson.AppendQuote(append(params, `{"name":`...), tool)
	return append(append(append(params, `,"arguments":`...), arguments...), '}')
}

// requestMeta gathers a request's _meta from the profile, the Session and the call.
func (s *Session) requestMeta(ctx context.Context, call *Call, l lease, e *entry) (map[string]json.RawMessage, error) {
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
		req := &MetaRequest{Call: &shown, Gateway: l.binding.server.Gateway != nil, ToolMeta: slices.Clone(e.def.meta), capabilities: l.live.client.Info().Capabilities}
		if err := callHost(s.m.logger, "a MetaFunc", func() error {
			added, err := source(ctx, req)
			maps.Copy(meta, added)
			return err
		}); err != nil {
			return nil, stop{err}
		}
	}
	maps.Copy(meta, call.Meta)
	for key, value := range meta {
		if !json.Valid(value) {
			return nil, stop{fmt.Errorf("mcpruntime: the request metadata %q is not valid JSON", key)}
		}
	}
	return meta, nil
}

// received turns a server's final result into a Result.
func (x *execution) received(ctx context.Context, f *flight, raw json.RawMessage) *Result {
	d := content.Decode(raw)
	res := &Result{Content: d.Blocks, Structured: d.Structured, Meta: d.Meta, Raw: raw, MayHaveRun: true}
	if !d.IsError {
		x.s.recordOrigin(f.entry, x.call)
		return res
	}
	res.Err = ErrTool
	if text := res.Text(); text != "" {
		res.Err = failf(ErrTool, "%v: %s", ErrTool, termtext.Clip(text, 1<<10))
	}
	if f.binding.server.Gateway != nil {
		f.land()
		x.offerSignIn(ctx, f.binding.server, f.entry, res)
	}
	return res
}
