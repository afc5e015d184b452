package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// PausedError means that calls of a reply have paused: see [mcpruntime.CallOptions.Pause].
// Store their IDs with the Loop's Messages, which have the results of the others, and
// go on with [Loop.Resume]. It matches [mcpruntime.ErrPaused].
type PausedError struct {
	// Calls are those whose results the transcript lacks, in the reply's order.
	// There is at least one.
	Calls []*mcpruntime.PausedCall
}

func (e *PausedError) Error() string {
	if len(e.Calls) == 1 {
		return "one of the model's calls is paused"
	}
	return fmt.Sprintf("%d of the model's calls are paused", len(e.Calls))
}

// Is matches mcpruntime.ErrPaused.
func (e *PausedError) Is(target error) bool { return target == mcpruntime.ErrPaused }

// resumeInOrder returns the results of the calls before the first that cannot end
// now, and a PausedError for the rest. If one cannot be looked up, it resumes none.
func resumeInOrder(ctx context.Context, s *mcpruntime.Session, given []*mcpruntime.Resumption, pause bool) ([]*mcpruntime.Result, error) {
	if slices.Contains(given, nil) {
		return nil, errors.New("provider: a Resumption is nil")
	}
	calls := make([]*mcpruntime.PausedCall, len(given))
	for i, r := range given {
		var err error
		if calls[i], err = lookupLatest(ctx, s, r.ID); err != nil {
			return nil, err
		}
	}
	var results []*mcpruntime.Result
	for i, r := range given {
		resumption := *r
		resumption.Pause = r.Pause || pause
		if calls[i].ID != r.ID { // The answers were to the questions of an earlier pause.
			resumption.ID, resumption.Answers, resumption.InputResponses = calls[i].ID, nil, nil
		}
		res, waiting, err := resumeOne(ctx, s, calls[i], &resumption)
		if waiting == nil {
			results = append(results, res)
		} else {
			calls[i] = waiting
		}
		if rest := calls[len(results):]; len(rest) > 0 && (waiting != nil || err != nil) {
			return results, errors.Join(&PausedError{Calls: rest}, err)
		}
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

// resumeOne returns a call's Result if it has ended, and otherwise how it waits. The
// error stops the turn.
func resumeOne(ctx context.Context, s *mcpruntime.Session, call *mcpruntime.PausedCall, r *mcpruntime.Resumption) (*mcpruntime.Result, *mcpruntime.PausedCall, error) {
	unanswered := r.Pause && len(call.Questions) > 0 && len(r.Answers) == 0 && r.Prompter == nil
	switch {
	case call.Result != nil:
		return call.Result, nil, nil
	case call.State == mcpruntime.PauseRunning || unanswered:
		return nil, call, nil
	}
	res, stop := s.Resume(ctx, r)
	if res.Paused != nil {
		return nil, res.Paused, stop
	}
	if res.Err == nil {
		return res, nil, stop
	}
	// Only the store knows whether the failure ended the call, or another process has it.
	now, err := lookupLatest(context.WithoutCancel(ctx), s, call.ID)
	switch {
	case err != nil:
		return nil, call, errors.Join(res.Err, err)
	case now.State == mcpruntime.PauseWaiting || now.State == mcpruntime.PauseRunning:
		return nil, now, res.Err
	case now.Result != nil && (res.CallID == "" || errors.Is(res.Err, mcpruntime.ErrNotFound)):
		return now.Result, nil, stop
	case res.CallID == "":
		return nil, now, res.Err
	}
	return res, nil, stop
}

// lookupLatest follows a call through the ids under which it has paused again.
func lookupLatest(ctx context.Context, s *mcpruntime.Session, id string) (*mcpruntime.PausedCall, error) {
	for {
		call, err := s.LookupPaused(ctx, id)
		if err != nil || call.Next == "" {
			return call, err
		}
		id = call.Next
	}
}
