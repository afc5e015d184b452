package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/paused"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// PauseOptions says where paused calls are kept, and for how long.
type PauseOptions struct {
	// Store is required. Any Session with the same one can resume a call.
	Store pause.Store
	// TTL is how long a call stays paused, and how long its outcome is kept
	// afterwards. Zero means 24 hours.
	TTL time.Duration
	// MaxPerTenant bounds a tenant's paused calls that have not ended. Zero means 1,000.
	MaxPerTenant int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// PauseState is where a paused call stands. More may be added.
type PauseState string

// The states.
const (
	PauseWaiting   PauseState = "waiting"         // it can be resumed
	PauseRunning   PauseState = "running"         // some process has resumed it
	PauseUnknown   PauseState = "outcome_unknown" // that process ended after sending it
	PauseEnded     PauseState = "ended"           // it has a Result, or a Next
	PauseCancelled PauseState = "cancelled"       // by CancelPaused
)

// PausedCall describes a call that has paused.
type PausedCall struct {
	// ID names it to [Session.Resume].
	ID    string
	State PauseState
	// SessionID is the ID that the host gave to the root Session, or is empty.
	SessionID string
	// Call has the arguments in the server's own schema, before hooks. Its Target
	// has only the names, the connector's ID and the widget.
	Call CallInfo
	// Created is when it paused. It can be resumed until Expires.
	Created, Expires time.Time

	// Questions are what it waits for. One that comes back after a resumption keeps its ID.
	// There are none if it waits only for an earlier call: see [CallOptions.Pause].
	Questions []*elicitation.Request
	// PollAfter is set when it waits for a task. Resume it after that long.
	PollAfter time.Duration
	// InputRequests is the server's round, under its own keys, with [Call.RelayRounds].
	InputRequests json.RawMessage

	// Result says how it ended. It has what the model got, cut to 1 MiB, and no Raw.
	// Its Err is of the same kind as it was, without its causes.
	Result *Result
	// Next is the ID under which it paused again.
	Next string
}

// Suspension is how far a host tool has come when it pauses. See [Call.Suspend].
type Suspension struct {
	// State is the tool's own, and comes back in [Resumed]. With the rest of the
	// call it may take 32 MiB to store.
	State []byte
	// Calls are its own calls that have paused, and that it has not resumed. Their
	// questions become its questions. They are not listed, and end with it.
	Calls []*PausedCall
	// Questions are its own. No policy applies to them.
	Questions []*elicitation.Request
}

// addTo makes it what r waits for.
func (s *Suspension) addTo(r *paused.Record) {
	p, questions := r.Progress, slices.Clip(s.Questions)
	p.Suspended, p.ToolState = true, s.State
	p.Questions, p.Answers, r.Inner = nil, nil, nil
	for _, inner := range s.Calls {
		r.Inner, questions = append(r.Inner, inner.ID), append(questions, inner.Questions...)
		if wait := inner.PollAfter.Milliseconds(); wait > 0 && (p.PollMillis == 0 || wait < p.PollMillis) {
			p.PollMillis = wait
		}
	}
	for _, q := range questions {
		p.Questions = append(p.Questions, paused.Question{Request: *q, Key: q.ID})
	}
}

// Resumed is what a host tool gets back when it is resumed.
type Resumed struct {
	// State is the [Suspension]'s.
	State []byte
	// Answers are by the ID of their question. Those to its own questions are valid.
	// Give them all to each of its calls that it resumes.
	Answers map[string]elicitation.Response
}

var errNoPauses = errors.New("mcpruntime: pausing needs SessionOptions.Pauses")

// listPaused is Session.PausedCalls.
func listPaused(ctx context.Context, s *Session) (list []*PausedCall, err error) {
	if s.opts.Pauses == nil {
		return nil, errNoPauses
	}
	records, err := pausedCallsOf(s).List(ctx)
	for _, r := range records {
		if maySee(sessionIDs(s), r.Sessions) {
			list = append(list, describePaused(r))
		}
	}
	if err != nil {
		err = errkind.Errorf(ErrUnavailable, "mcpruntime: listing paused calls: %w", err)
	}
	return list, err
}

// lookupPaused is Session.LookupPaused.
func lookupPaused(ctx context.Context, s *Session, id string) (*PausedCall, error) {
	if s.opts.Pauses == nil {
		return nil, errNoPauses
	}
	r, err := pausedCallsOf(s).Get(ctx, id)
	if err == nil && !maySee(sessionIDs(s), r.Sessions) {
		err = pause.ErrNotFound
	}
	if err != nil {
		return nil, pauseError(id, err)
	}
	if r.Outcome != nil && mayResume(sessionIDs(s), r.Sessions) { // Its model may get what another process read.
		addSources(s, r.Outcome.Sources)
	}
	return describePaused(r), nil
}

// cancelOwnPaused is Session.CancelPaused.
func cancelOwnPaused(ctx context.Context, s *Session, id string) error {
	// Nothing says whose a damaged one is, and nobody can resume it.
	if _, err := s.LookupPaused(ctx, id); err != nil && !errors.Is(err, paused.ErrDamaged) {
		return err
	}
	return pauseError(id, cancelPaused(ctx, s, id))
}

func pausedCallsOf(s *Session) *paused.Calls {
	o := s.opts.Pauses
	return &paused.Calls{Store: o.Store, Tenant: s.tenant, TTL: positiveOr(o.TTL, 24*time.Hour), Limit: positiveOr(o.MaxPerTenant, 1000), Logger: s.m.logger}
}

// lineage returns the root Session, and each subagent down to s.
func lineage(s *Session) []*Session {
	if s.parent == nil {
		return []*Session{s}
	}
	return append(lineage(s.parent), s)
}

// addSources gives each of the lineage what a record says that it has taken in.
func addSources(s *Session, sources []paused.Sources) {
	members := lineage(s)
	for i := range min(len(members), len(sources)) {
		sources[i].AddTo(members[i].history)
	}
}

// sessionIDs returns the ids that the host gave to the lineage.
func sessionIDs(s *Session) (ids []string) {
	for _, member := range lineage(s) {
		ids = append(ids, member.opts.ID)
	}
	return ids
}

// mayResume compares a Session's ids with those of a call's. A subagent's call
// needs a subagent, since it may have been held to a narrower policy.
func mayResume(own, calls []string) bool {
	return slices.EqualFunc(own, calls, func(a, b string) bool { return b == "" || a == b })
}

func maySee(own, calls []string) bool {
	return len(own) <= len(calls) && slices.EqualFunc(own, calls[:len(own)], func(a, b string) bool { return a == "" || b == "" || a == b })
}

// pauseError gives a kind to an error of package paused.
func pauseError(id string, err error) error {
	kind := ErrUnavailable
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pause.ErrNotFound):
		return errkind.Errorf(ErrNotFound, "there is no paused call %q, or it has expired", termtext.Clip(id, 80))
	case errors.Is(err, paused.ErrUsed):
		kind = ErrNotFound
	case errors.Is(err, paused.ErrUnknown):
		kind = ErrOutcomeUnknown
	default:
		err = storeFailure(err)
	}
	return errkind.Errorf(kind, "paused call %q: %w", termtext.Clip(id, 80), err)
}

// storeFailure keeps a store's own words, which may name its address, from the model.
func storeFailure(err error) error {
	if errors.Is(err, paused.ErrUnreadable) || errors.Is(err, paused.ErrTooLarge) {
		return err
	}
	return &errkind.Error{Kind: ErrUnavailable, Message: "the store of paused calls failed", Cause: err}
}

func cancelPaused(ctx context.Context, s *Session, id string) error {
	was, err := pausedCallsOf(s).Cancel(ctx, id)
	if err == nil {
		abandon(ctx, s, &was, nil)
	}
	return err
}

// abandon ends what a call leaves behind: its task, and its inner calls but for those to keep.
func abandon(ctx context.Context, s *Session, r *paused.Record, keep []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	for _, id := range r.Inner {
		if !slices.Contains(keep, id) {
			_ = cancelPaused(ctx, s, id) // Most have ended, and the rest expire.
		}
	}
	p := r.Progress
	if p == nil || p.Task == nil || !hasAddress(s, r.Call.Server, p.Address) {
		return
	}
	err := withLease(ctx, s, r.Call.Server, func(l lease) error {
		if l.binding.server.address().String() != p.Address {
			return nil
		}
		_, err := l.Do(ctx, &pool.Request{
			Request: client.Request{Method: "tasks/cancel", Name: p.Task.ID, Params: rawjson.Set(nil, "taskId", rawjson.Quote(p.Task.ID)), Meta: p.Meta},
			Cleanup: &s.life.work, Caller: &caller{s: s, server: l.binding.server},
		})
		return err
	})
	if err != nil {
		s.m.logger.Warn("the task of a paused call could not be cancelled", "server", r.Call.Server, "error", err)
	}
}

func hasAddress(s *Session, server, address string) bool {
	b := s.binding(server)
	return b != nil && b.server.address().String() == address
}

func infoOf(c *paused.Call) CallInfo {
	target := Target{Name: c.Name, Server: c.Server, Tool: c.Tool, Connector: Connector{ID: c.ConnectorID}, Widget: c.Widget}
	return CallInfo{ID: c.ID, TurnID: c.TurnID, Target: target, Arguments: c.Arguments}
}

func describePaused(r *paused.Record) *PausedCall {
	call := &PausedCall{ID: r.ID, State: PauseWaiting, SessionID: r.Sessions[0], Call: infoOf(&r.Call), Created: r.Created, Expires: r.Expires}
	switch o, state := r.Outcome, r.StateAt(time.Now()); {
	case state == paused.Running:
		call.State = PauseRunning
	case state == paused.Unknown:
		call.State = PauseUnknown
	case o != nil && o.Cancelled:
		call.State, call.Result = PauseCancelled, ofCall(cancelledResult(o.MayHaveRun), &r.Call)
	case o != nil && o.Next != "":
		call.State, call.Next = PauseEnded, o.Next
	case o != nil:
		call.State, call.Result = PauseEnded, ofCall(storedResult(o), &r.Call)
	default:
		p := r.Progress
		for _, q := range p.Questions {
			call.Questions = append(call.Questions, &q.Request)
		}
		call.PollAfter = time.Duration(p.PollMillis) * time.Millisecond
		if p.RelayRounds && p.Round != nil && p.Questions == nil {
			call.InputRequests = p.Round.Requests
		}
	}
	return call
}

// ofCall completes a Result that has not been through the pipeline.
func ofCall(res *Result, c *paused.Call) *Result {
	res.CallID, res.Name, res.Call, res.Full = c.ID, c.Name, new(infoOf(c)), res.Content
	return res
}

func cancelledResult(mayHaveRun bool) *Result {
	if !mayHaveRun {
		return failure(&DeniedError{Denial: DeniedCancelled})
	}
	res := failure(errkind.Errorf(ErrOutcomeUnknown, "the call was cancelled after it had begun, so it may or may not have run"))
	res.MayHaveRun = true
	return res
}

func outcomeOf(res *Result) paused.Outcome {
	o := paused.Outcome{Kind: ErrorKind(res.Err), MayHaveRun: res.MayHaveRun}
	o.Result, _ = history.Preview(resultJSON(res, res.Content), &history.PreviewOptions{MaxBytes: 1 << 20})
	if denied, ok := errors.AsType[*DeniedError](res.Err); ok {
		o.Denial, o.Error = string(denied.Denial), denied.Reason
	} else if res.Err != nil {
		o.Error = fmt.Sprint(res.Err)
	}
	return o
}

func storedResult(o *paused.Outcome) *Result {
	d := content.Decode(rawjson.Set(o.Result, "structuredContent", nil)) // The text has it already.
	res := &Result{Content: d.Blocks, Structured: rawjson.Get(o.Result, "structuredContent"), Meta: d.Meta, MayHaveRun: o.MayHaveRun}
	switch {
	case o.Denial != "":
		res.Err = &DeniedError{Denial: Denial(o.Denial), Reason: o.Error}
	case o.Kind != "":
		failed := &errkind.Error{Kind: ErrTool, Message: o.Error}
		for _, kind := range errorKinds {
			if kind.name == o.Kind {
				failed.Kind = kind.err
			}
		}
		res.Err = failed
	}
	return res
}

// Resumption goes on with a paused call.
type Resumption struct {
	// ID is the [PausedCall]'s.
	ID string
	// Answers are by the ID of their question. A question that has no valid answer
	// here is asked again, as a new call would ask it.
	Answers map[string]elicitation.Response
	// Pause, Prompter and Parent are as in [Call]. A call that pauses again gets a
	// new ID, unless it only found its task still working.
	Pause    bool
	Prompter ElicitationReviewer
	Parent   *Call
	// InputResponses answers [PausedCall.InputRequests]. The server gets this JSON
	// object as it is.
	InputResponses json.RawMessage
}

// resumeCall is Session.Resume.
func resumeCall(ctx context.Context, s *Session, resumption *Resumption) (*Result, error) {
	stopped := func(err error) (*Result, error) { return stoppedResult(nil, err, false), err }
	switch {
	case resumption == nil:
		return stopped(errors.New("mcpruntime: Resume needs a Resumption"))
	case s.opts.Pauses == nil:
		return stopped(errNoPauses)
	}
	var a activity
	ctx, err := s.life.begin(ctx, &a, ongoingWork)
	if err != nil {
		return stopped(err)
	}
	defer a.end()

	r := &run{s: s, began: time.Now()}
	p, call := newPausing(r), &paused.Call{}
	p.claim, err = p.calls.Claim(ctx, resumption.ID, func(record *paused.Record) bool {
		if !mayResume(sessionIDs(s), record.Sessions) {
			return false
		}
		call = &record.Call
		return true
	}, func() {
		p.lost.Store(true)
		a.cancel(nil)
	})
	if ctx.Err() != nil {
		return stopped(stopReason(ctx))
	}
	if err = pauseError(resumption.ID, err); err == nil {
		err = p.resume(resumption)
	}
	if err != nil {
		res := ofCall(failure(err), call)
		res.MayHaveRun = p.claim == nil && call.ID != "" || p.was.Begun() // Another has had it.
		return res, nil
	}
	r.pausing = p
	return r.do(ctx)
}
