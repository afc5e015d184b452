package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/paused"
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
