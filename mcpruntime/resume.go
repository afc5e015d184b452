package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/paused"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Resumption goes on with a paused call.
type Resumption struct {
	// ID is the [PausedCall]'s.
	ID string
	// Answers are by the ID of their question. A question that has no valid answer
	// here is asked again, as a new call would ask it.
	Answers map[string]elicitation.Response
	// Pause, Prompter and Parent are as in [Call]. A call that pauses again gets a new ID.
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

// resume makes the run the claimed call, as far as that had come.
func (p *pausing) resume(given *Resumption) error {
	r, c, was := p.run, &p.claim.Record.Call, p.claim.Record.Progress
	p.was, p.next = was, *was
	r.byModel, r.call = c.ByModel, Call{
		ID: c.ID, TurnID: c.TurnID, Server: c.Server, Tool: c.Tool, Arguments: c.Arguments,
		Meta: was.Meta, Model: Model{was.Model, was.ModelSettings},
		Pause: given.Pause, Prompter: given.Prompter, Parent: given.Parent, RelayRounds: was.RelayRounds,
	}
	p.at.Round, p.at.Task = clonePointer(was.Round), clonePointer(was.Task)
	if was.RelayRounds && was.Round != nil && was.Questions == nil {
		responses := given.InputResponses
		if responses != nil && (rawjson.Check(responses, r.s.m.limits.JSONDepth) != nil || !rawjson.IsObject(responses)) {
			return errkind.Errorf(ErrInvalidArguments, "the input responses must be a JSON object")
		}
		p.at.Round.Responses, p.at.Answered = slices.Clone(responses), true
	}
	r.allowed.add(was.ScriptGrants...)
	p.questions.load(was, c.ID, given.Answers)
	for i, s := range lineage(r.s)[:min(len(was.Sources), len(p.claim.Record.Sessions))] {
		was.Sources[i].AddTo(s.history)
	}
	return nil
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

// Resumed is what a host tool gets back when it is resumed.
type Resumed struct {
	// State is the [Suspension]'s.
	State []byte
	// Answers are by the ID of their question. Those to its own questions are valid.
	// Give them all to each of its calls that it resumes.
	Answers map[string]elicitation.Response
}

// Suspend returns the Result with which a host tool pauses, if the Call that it
// was given has Pause set. When the call is resumed, the tool is called again, and
// [Call.Resumed] is not nil.
func (c *Call) Suspend(suspension *Suspension) *Result {
	if suspension == nil || c.run == nil || c.run.pausing == nil || !c.run.call.Pause || !c.run.pausing.inHostTool.Load() {
		return failure(errkind.Errorf(ErrTool, "the tool tried to pause a call that cannot be paused"))
	}
	own := &Suspension{State: slices.Clone(suspension.State), Calls: slices.Clone(suspension.Calls)}
	for _, req := range suspension.Questions {
		req = newQuestion(c.run.s, clonePointer(req)).req
		req.CallID, req.TurnID = c.ID, c.TurnID
		own.Questions = append(own.Questions, req)
	}
	c.run.pausing.suspension.Store(own)
	return failure(errWaiting)
}

// Resumed returns what a host tool had when it paused, or nil if it has not.
func (c *Call) Resumed() *Resumed {
	if c.run == nil || c.run.pausing == nil || !c.run.pausing.was.Suspended {
		return nil
	}
	p := c.run.pausing
	return &Resumed{State: slices.Clone(p.was.ToolState), Answers: maps.Clone(p.questions.given)}
}
