package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// execution is the part of a call that runs inside the hooks: validate, approve,
// upload, send. It starts over whenever the server or the policy changes before
// the call is sent.
type execution struct {
	s    *Session
	run  *run
	call *Call

	// These last from one attempt to the next.
	approval approval
	uploads  uploads
	resends  int
}

// stopError carries an error that ends the turn, and is not for the model.
type stopError struct{ error }

func execute(ctx context.Context, r *run, call *Call) (res *Result, err error) {
	s := r.s
	if len(s.opts.Hooks) > 0 { // A hook may have changed them.
		if call.Arguments, err = checkArguments(call.Arguments, s.m.limits.JSONDepth); err != nil {
			return failure(invalidArguments(r.entry, err)), nil
		}
	}
	x := execution{s: s, run: r, call: call, approval: approval{s: s, call: call}, uploads: uploads{s: s, call: call}}
	if r.pausing != nil {
		return r.pausing.execute(ctx, x)
	}
	return x.do(ctx)
}

func (x *execution) do(ctx context.Context) (res *Result, err error) {
	s, call := x.s, x.call
	if call.Server == "" {
		err = retryMoved(ctx, "", func() (err error) {
			res, err = x.runOnHost(ctx)
			return err
		})
	} else {
		err = withLease(ctx, s, call.Server, func(l lease) (err error) {
			res, err = x.runOnServer(ctx, l)
			return err
		})
	}
	if err == nil {
		return res, nil
	}
	if fatal, ok := errors.AsType[stopError](err); ok && ctx.Err() == nil {
		return nil, fatal.error
	}
	if ctx.Err() != nil || errors.Is(err, ErrClosed) {
		return nil, cmp.Or(stopReason(ctx), ErrClosed)
	}
	res = failure(err)
	if sent, ok := errors.AsType[*pool.RequestError](err); ok {
		res.Err, res.MayHaveRun = publicError(sent.Err), sent.MayHaveRun
	}
	return res, nil
}

func (x *execution) runOnHost(ctx context.Context) (*Result, error) {
	catalog, name := x.s.catalog.snapshot(), x.call.Tool
	e := catalog.view.tool("", name)
	if ruling, withheld := catalog.view.withheld[toolKey{name: name}]; withheld && e == nil {
		return nil, ruling.refusal()
	}
	if e == nil {
		return nil, errkind.Errorf(ErrNotFound, "the tool %q has been removed", name)
	}
	if err := x.run.pausing.beginAttempt(x, nil, e); err != nil {
		return nil, err
	}
	if err := e.validate(x.call.Arguments); err != nil {
		return nil, invalidArguments(e, err)
	}
	if err := x.approval.obtain(ctx, catalog.view, nil, e); err != nil {
		return nil, err
	}
	tool := x.s.hostTool(name)
	// It may not be the tool that was approved.
	if now := x.s.catalog.snapshot(); now.settings != catalog.settings || !x.approval.holds(now.view, nil, e) {
		return nil, pool.ErrMoved
	}
	if err := x.run.pausing.beforeHostTool(ctx); err != nil {
		return nil, err
	}
	if e.scripts != nil {
		ctx = x.s.prompts.beginBatch(ctx)
		defer x.s.prompts.endBatch()
	}
	x.run.sends.Add(1)
	res, err := callback.Value(x.s.guard, "host tool "+name, func() (*Result, error) {
		return tool.Executor.CallTool(context.WithValue(ctx, runKey{}, x.run), x.call)
	})
	if err == nil && res == nil {
		err = fmt.Errorf("mcpruntime: host tool %s returned neither a Result nor an error", name)
	}
	if err != nil {
		return nil, stopError{err}
	}
	own := *res
	own.Content, own.MayHaveRun = content.WithStructured(slices.Clip(res.Content), res.Structured), true
	own.Err = withKind(own.Err)
	return &own, nil
}

// runOnServer makes one attempt. Once the call is sent, its error is a *pool.RequestError.
func (x *execution) runOnServer(ctx context.Context, l lease) (*Result, error) {
	s, call, server := x.s, x.call, l.binding.server
	pausing := x.run.pausing
	if err := pausing.relist(ctx, l); err != nil {
		return nil, err
	}
	v, e, err := x.run.liveEntry(l)
	if err != nil {
		return nil, err
	}
	if err := pausing.beginAttempt(x, server, e); err != nil {
		return nil, err
	}
	if err := e.validate(call.Arguments); err != nil {
		return nil, invalidArguments(e, err)
	}
	if err := x.approval.obtain(ctx, v, server, e); err != nil {
		return nil, err
	}
	if err := pausing.reserve(ctx, x, e); err != nil {
		return nil, err
	}
	arguments, err := x.uploads.replacePaths(ctx, e)
	if err != nil {
		return nil, err
	}
	meta, err := requestMeta(ctx, s, call, l, e)
	if err != nil {
		return nil, err
	}
	if x.approval.granted { // The server may have announced a change while the question was open.
		l.binding.handle.AwaitRefresh(ctx)
	}
	if !x.stillCleared(l, e) {
		return nil, pool.ErrMoved
	}
	x.run.sends.Add(1)
	req := &pool.Request{
		Request: client.Request{
			Method: "tools/call", Name: call.Tool, Params: callParams(call.Tool, arguments), Meta: meta, Header: e.def.Headers.Header(arguments),
		},
		Acts: true, NeedsTask: e.def.NeedsTask, Resends: x.resends, Cleanup: &s.life.work,
		Caller: &caller{s: s, server: server, run: x.run, entry: e},
	}
	raw, err := pausing.exchange(ctx, l, req)
	x.resends = req.Resends
	if err != nil {
		if sent, ok := errors.AsType[*pool.RequestError](err); !ok || !sent.MayHaveRun {
			x.run.sends.Add(-1)
		}
		return nil, err
	}
	return x.received(ctx, server, e, raw), nil
}

// stillCleared checks, after every wait, that what was approved is what will be sent.
func (x *execution) stillCleared(l lease, e *entry) bool {
	v := x.s.catalog.snapshot().view
	now := v.tool(x.call.Server, x.call.Tool)
	if now == nil || !l.current(x.s) || now.def != e.def && now.def.Sum() != e.def.Sum() {
		return false
	}
	return x.approval.holds(v, l.binding.server, e)
}

func callParams(tool string, arguments json.RawMessage) []byte {
	params := make([]byte, 0, len(tool)+len(arguments)+32)
	params = rawjson.AppendQuote(append(params, `{"name":`...), tool)
	return append(append(append(params, `,"arguments":`...), arguments...), '}')
}

// received turns a server's final result into a Result.
func (x *execution) received(ctx context.Context, server *Server, e *entry, raw json.RawMessage) *Result {
	d := content.Decode(raw)
	res := &Result{Content: d.Blocks, Structured: d.Structured, Meta: d.Meta, Raw: raw, MayHaveRun: true}
	if !d.IsError {
		if err := e.def.CheckOutput(d.Structured); err != nil {
			note := "[Note: this result does not match the tool's own output schema, so use it with care: " + termtext.Clip(err.Error(), 1<<10) + "]"
			res.Content = append(res.Content, &mcp.TextContent{Text: note})
		}
		recordOrigin(x.s, e, x.call)
		return res
	}
	res.Err = ErrTool
	if text := res.Text(); text != "" {
		res.Err = errkind.Errorf(ErrTool, "%v: %s", ErrTool, termtext.Clip(text, 1<<10))
	}
	if server.Gateway != nil {
		offerSignIn(ctx, x.call, server, e.tool.Connector, res)
	}
	return res
}
