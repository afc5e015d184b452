package mcpruntime

import (
	"maps"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/paused"
)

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
