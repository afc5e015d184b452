package mcpruntime

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// run is one pass of a call through the pipeline. What happens inside the hooks
// is an execution.
type run struct {
	s        *Session
	activity activity
	info     *CallInfo // immutable once the start event is out
	entry    *entry    // as resolved; approval and sending look the tool up again
	call     Call
	began    time.Time
	pausing  *pausing     // nil unless it may pause, or has been resumed
	sends    atomic.Int32 // that are under way, or may have run

	values  context.Context // for its events
	byModel bool            // it was called by its catalog name, or by a script
	allowed scriptGrants    // for the calls whose Parent it is
}

type runKey struct{}

// runFrom returns the call inside which a host tool is running, or nil.
func runFrom(ctx context.Context) *run {
	r, _ := ctx.Value(runKey{}).(*run)
	return r
}

func (r *run) do(ctx context.Context) (*Result, error) {
	s := r.s
	ctx, err := s.life.begin(ctx, &r.activity, newWork)
	if err != nil {
		return stoppedResult(&r.call, err, false), err
	}
	defer r.activity.end()
	r.adopt()

	refusal := s.events.waitForRoom(ctx)
	if refusal == nil {
		refusal = r.resolve(ctx)
	} else {
		r.info.Arguments, r.call.Arguments = nil, nil // Its events join a queue that is already full.
	}
	if s.events != nil || s.opts.Relay != nil {
		r.values = context.WithoutCancel(ctx)
		s.events.push(Event{Kind: EventCallStart, Server: r.info.Target.Server, Context: r.values, Call: r.info}, len(r.info.Arguments))
	}
	if why := r.call.Incomplete; why != "" {
		refusal = errkind.Errorf(ErrIncomplete, "the call was not run: the reply that made it did not end normally (%s), "+
			"so its arguments may be incomplete; if it is still needed, make it again in full", termtext.Clip(why, 256))
	}
	if refusal == nil {
		refusal = r.restoreArguments()
	}

	var res *Result
	switch {
	case ctx.Err() != nil || errors.Is(refusal, ErrClosed):
		err = cmp.Or(stopReason(ctx), ErrClosed)
	case refusal != nil:
		res = failure(refusal)
	default:
		r.pausing.begin()
		res, err = r.runHooks(ctx, 0, &r.call)
	}
	if r.pausing != nil {
		res, err = r.pausing.settle(ctx, res, err)
	}
	if err != nil {
		r.finish(nil, err)
		res = stoppedResult(nil, err, r.sends.Load() > 0 || r.pausing != nil && r.pausing.was.Begun())
		res.CallID, res.Name, res.Call = r.info.ID, r.info.Target.Name, r.info
		return res, err
	}
	res.CallID, res.Name, res.Call = r.info.ID, r.info.Target.Name, r.info
	if res.Full = res.Content; r.call.Parent == nil {
		shapeResult(s, res, r.budget())
	}
	r.finish(res, res.Err)
	return res, nil
}

// adopt makes the call the run's own, so that nothing the caller does later can
// change what was approved.
func (r *run) adopt() {
	s, c := r.s, &r.call
	c.run = r
	c.Arguments, c.Meta, c.Model.Settings = slices.Clone(c.Arguments), cloneMeta(c.Meta), cloneMeta(c.Model.Settings)
	if c.ID == "" {
		c.ID = s.newID("call")
	}
	c.TurnID = enterTurn(s, c.TurnID)
	r.info = &CallInfo{ID: c.ID, TurnID: c.TurnID, Arguments: c.Arguments, Target: Target{Name: c.Name}}
	if c.Name == "" {
		r.info.Target.Server, r.info.Target.Tool = c.Server, c.Tool
	}
	if script := c.script(); script != nil {
		r.info.ParentID, r.byModel = script.info.ID, true
	}
	if p := r.pausing; p != nil && p.claim != nil {
		r.info.Target = infoOf(&p.claim.Record.Call).Target
	}
}

func cloneMeta(meta map[string]json.RawMessage) map[string]json.RawMessage {
	meta = maps.Clone(meta)
	for key, value := range meta {
		meta[key] = slices.Clone(value)
	}
	return meta
}

func (r *run) resolve(ctx context.Context) (err error) {
	if err := r.pausing.refusal(); err != nil {
		return err
	}
	switch r.entry, err = resolveTool(ctx, r.s, &r.call); {
	case err != nil:
	case r.call.Parent != nil && (r.entry.hidden || r.entry.scripts != nil):
		err = errkind.Errorf(ErrNotFound, "a script cannot call %q", termtext.Clip(r.entry.tool.Tool, 256))
	default:
		r.info.Target = targetOf(r.s, r.entry)
	}
	return err
}

// liveEntry looks the tool up again. The connection is up, so this is the live
// definition, whatever the model saw.
func (r *run) liveEntry(l lease) (*view, *entry, error) {
	t, v := &r.entry.tool, r.s.catalog.snapshot().view
	switch e := v.tool(t.Server, t.Tool); {
	case !l.current(r.s):
		return nil, nil, pool.ErrMoved
	case e == nil || e.hidden && r.byModel:
		return nil, nil, missingTool(r.s, v, t.Server, t.Tool)
	default:
		return v, e, nil
	}
}

// restoreArguments puts the call in the server's own terms.
func (r *run) restoreArguments() error {
	c, e := &r.call, r.entry
	arguments, err := checkArguments(c.Arguments, r.s.m.limits.JSONDepth)
	if err == nil && c.Name != "" && e.restore != nil {
		var restored json.RawMessage
		restored, err = callback.Value(r.s.guard, "the Dialect", func() (json.RawMessage, error) { return e.restore(arguments) })
		if err == nil && !bytes.Equal(restored, arguments) { // Two keys may have become one.
			arguments, err = checkArguments(restored, r.s.m.limits.JSONDepth)
		}
	}
	if err != nil {
		return invalidArguments(e, err)
	}
	if len(r.s.opts.Hooks) > 0 || e.tool.Server == "" {
		arguments = slices.Clone(arguments) // Host code may write to them, and the sink has the original.
	}
	c.Name, c.Server, c.Tool, c.Arguments = e.tool.Name, e.tool.Server, e.tool.Tool, arguments
	return nil
}

// checkArguments returns arguments as a JSON object that every parser reads alike.
func checkArguments(arguments json.RawMessage, maxDepth int) (json.RawMessage, error) {
	if arguments = bytes.TrimSpace(arguments); len(arguments) == 0 || string(arguments) == "null" {
		return json.RawMessage(`{}`), nil
	}
	if !utf8.Valid(arguments) { // Many servers die of it.
		return nil, errors.New("they are not UTF-8")
	}
	if err := rawjson.Check(arguments, maxDepth); err != nil {
		return nil, err
	}
	if !rawjson.IsObject(arguments) {
		return nil, errors.New("they must be a JSON object")
	}
	if key, found := rawjson.DuplicateKey(arguments); found {
		return nil, fmt.Errorf("the key %q is given twice", termtext.Clip(key, 256))
	}
	return arguments, nil
}

func invalidArguments(e *entry, err error) error {
	return errkind.Errorf(ErrInvalidArguments, "invalid arguments for %s: %w", e.tool.Name, err)
}

// runHooks runs the hooks from the i-th inwards. A Result that it returns is
// never nil, and is the caller's to change.
func (r *run) runHooks(ctx context.Context, i int, call *Call) (*Result, error) {
	hooks := r.s.opts.Hooks
	if i == len(hooks) {
		return execute(ctx, r, call)
	}
	var ran, returned atomic.Bool
	next := ToolExecutorFunc(func(passed context.Context, call *Call) (*Result, error) {
		if returned.Load() { // The call's end has been reported.
			return nil, errors.New("mcpruntime: a hook called next after it had returned; call the Session instead")
		}
		inner, err := r.passedOn(call)
		if err != nil {
			return nil, err
		}
		if passed != ctx { // Close must reach it, even if it does not descend from ours.
			var a activity
			if passed, err = r.s.life.begin(passed, &a, ongoingWork); err != nil {
				return nil, err
			}
			defer a.end()
		}
		res, err := r.runHooks(passed, i+1, inner)
		if err != nil || res.MayHaveRun {
			ran.Store(true)
		}
		return res, err
	})
	res, err := callback.Value(r.s.guard, "a hook", func() (*Result, error) { return hooks[i](ctx, call, next) })
	returned.Store(true)
	if err != nil {
		return nil, err
	}
	if res == nil {
		return nil, errors.New("mcpruntime: a hook returned neither a Result nor an error")
	}
	own := *res // A hook may hand out one Result many times.
	own.MayHaveRun, own.Err = own.MayHaveRun || ran.Load(), withKind(own.Err)
	return &own, nil
}

// passedOn takes from a hook's call the parts that a hook may change.
func (r *run) passedOn(call *Call) (*Call, error) {
	t := &r.info.Target
	if call == nil || call.Name != t.Name || call.Server != t.Server || call.Tool != t.Tool {
		return nil, errors.New("mcpruntime: a hook changed which tool is called; call the Session instead")
	}
	inner := *call
	inner.ID, inner.TurnID, inner.Parent, inner.run = r.info.ID, r.info.TurnID, r.call.Parent, r
	inner.Arguments, inner.Meta = slices.Clone(call.Arguments), cloneMeta(call.Meta)
	return &inner, nil
}

// prompter returns who answers the call's questions in place.
func (r *run) prompter() ElicitationReviewer {
	if r.call.Prompter != nil {
		return r.call.Prompter
	}
	return r.s.opts.Prompter
}

func (r *run) budget() int {
	s, t := r.s, &r.info.Target
	var settings ToolSettings
	if t.Server == "" {
		settings = s.hostTool(t.Tool).Settings
	} else if b := s.binding(t.Server); b != nil {
		settings = b.server.Tools[t.Tool]
	}
	return positiveOr(settings.MaxResultBytes, s.opts.MaxResultBytes)
}

func (r *run) finish(res *Result, err error) {
	s := r.s
	s.m.calls.Add(1)
	if err != nil && !errors.Is(err, ErrPaused) {
		s.m.failedCalls.Add(1)
	}
	if res != nil && res.MayHaveRun && s.opts.Reviewer != nil {
		if b := s.binding(r.info.Target.Server); b != nil && b.server.Evidence {
			s.evidence.add(r.info, res)
		}
	}
	if s.events == nil {
		return
	}
	e := Event{Kind: EventCallEnd, Server: r.info.Target.Server, Context: r.values, Call: r.info, Duration: time.Since(r.began), Err: err}
	size := 0
	if res != nil {
		e.Result, size, e.Truncated = resultForEvent(res)
	}
	s.events.push(e, size)
}

// approvalPrompter returns who answers the call's approval. A question at which
// the call has paused before gets its old ID.
func (r *run) approvalPrompter(req *elicitation.Request) ElicitationReviewer {
	p := r.pausing
	if p == nil {
		return r.prompter()
	}
	req.ID = p.questions.approvalID
	return p.prompter("", p.questions.takeApproval())
}

// resolveTool finds a call's tool. It waits only for a server that could have it.
func resolveTool(ctx context.Context, s *Session, c *Call) (e *entry, err error) {
	find := func() bool {
		if v := s.catalog.snapshot().view; c.Name != "" {
			e = v.named(c.Name)
		} else {
			e = v.tool(c.Server, c.Tool)
		}
		return e != nil
	}
	if find() {
		return e, nil
	}
	server := c.Server
	if c.Name != "" {
		server = serverNamedIn(s, c.Name)
	}
	switch b := s.binding(server); {
	case server == "" && c.Name == "":
	case server == "":
		s.catalog.refreshStale(ctx)
		err = s.waitUntil(ctx, func() bool { return find() || !s.catalog.anyPending() })
	case c.Name == "" && b != nil && !b.server.allows(c.Tool):
	default:
		err = withLease(ctx, s, server, func(l lease) error {
			if !find() { // It may be newer than the list.
				l.binding.handle.RetryIfStale(ctx)
				l.binding.handle.AwaitRefresh(ctx)
			}
			if !find() && s.binding(server) != l.binding { // A reload replaced it between its starting and our looking.
				return pool.ErrMoved
			}
			return nil
		})
	}
	switch {
	case err != nil:
		return nil, err
	case e != nil || find():
		return e, nil
	}
	v := s.catalog.snapshot().view
	if c.Name == "" {
		return nil, missingTool(s, v, c.Server, c.Tool)
	}
	if ruling, withheld := v.withheld[toolKey{name: c.Name}]; withheld {
		return nil, ruling.refusal()
	}
	return nil, errkind.Errorf(ErrNotFound, "there is no tool named %q%s", termtext.Clip(c.Name, 256), suggestName(v, c.Name))
}

// suggestName helps a caller that used a server's own name for a tool.
func suggestName(v *view, name string) string {
	var meant []string
	for _, e := range v.callable() {
		if e.tool.Tool == name && len(meant) < 4 {
			meant = append(meant, e.tool.Name)
		}
	}
	if meant == nil {
		return ""
	}
	return "; did you mean " + strings.Join(meant, " or ") + "?"
}

// missingTool says why a view lacks a tool. One that a filter leaves out is not
// found, even if a guard withholds it too.
func missingTool(s *Session, v *view, server, tool string) error {
	if ruling, withheld := v.withheld[toolKey{server, tool}]; withheld {
		return ruling.refusal()
	}
	why := ""
	if ruling, withheld := v.screens[server].withholds(tool); withheld && s.narrowing == nil {
		why = " (" + ruling.String() + ")"
	}
	return errkind.Errorf(ErrNotFound, "server %q has no tool %q, or it is not allowed%s", termtext.Clip(server, 256), termtext.Clip(tool, 256), why)
}

// serverNamedIn returns the server whose namespace a catalog name is in, or "".
func serverNamedIn(s *Session, name string) (server string) {
	bindings := s.bindings()
	ids := make([]toolnames.ID, len(bindings))
	for i, b := range bindings {
		ids[i] = toolnames.ID{Server: b.server.Name, Tool: "x"}
	}
	longest := 0
	for i, n := range s.opts.Names.Names(ids) {
		if len(n.Namespace) > longest && strings.HasPrefix(name, n.Namespace+"__") {
			server, longest = ids[i].Server, len(n.Namespace)
		}
	}
	return server
}

func targetOf(s *Session, e *entry) Target {
	t := &e.tool
	target := Target{Name: t.Name, Server: t.Server, Tool: t.Tool, Title: t.Title, Source: t.Source, Connector: t.Connector, Widget: t.Widget}
	if b := s.binding(t.Server); b != nil {
		st := b.handle.State()
		target.Origin, target.Transport, target.ProtocolVersion = b.origin, transportInUse(b.server, st), st.Info.ProtocolVersion
	}
	return target
}
