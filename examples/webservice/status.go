package main

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A status is where a call stands. With neither field set, a replica is running it.
type status struct {
	waiting *mcpruntime.PausedCall
	outcome *outcome
}

func (s status) questions() []*elicitation.Request {
	if s.waiting == nil {
		return nil
	}
	return s.waiting.Questions
}

// statusOf trusts the runtime over the record, which is behind if a replica died
// before it could write.
func statusOf(ctx context.Context, s *mcpruntime.Session, r *callRecord) (status, error) {
	if r.Outcome != nil || r.Pause == "" && r.busyWith("") {
		return status{outcome: r.Outcome}, nil
	}
	p, err := latestPause(ctx, s, r)
	switch {
	case errors.Is(err, mcpruntime.ErrNotFound):
		return status{outcome: expired}, nil
	case err != nil:
		return status{}, err
	case p == nil || p.State == mcpruntime.PauseUnknown:
		return status{outcome: interrupted}, nil
	case p.State == mcpruntime.PauseCancelled:
		return status{outcome: cancelled(p.Result.MayHaveRun)}, nil
	case p.Result != nil:
		return status{outcome: outcomeOf(p.Result)}, nil
	case p.State == mcpruntime.PauseWaiting && !r.busyWith(p.ID):
		return status{waiting: p}, nil
	}
	return status{}, nil
}

// latestPause follows a call from each pause to the next. It returns nil for one
// that has never paused.
func latestPause(ctx context.Context, s *mcpruntime.Session, r *callRecord) (p *mcpruntime.PausedCall, err error) {
	for id := r.Pause; id != ""; id = p.Next {
		if p, err = s.LookupPaused(ctx, id); err != nil {
			return nil, err
		}
	}
	if p != nil && p.State != mcpruntime.PauseUnknown {
		return p, nil
	}
	// Its replica may have died just after pausing it, before anybody had the new id.
	open, err := s.PausedCalls(ctx)
	for _, newer := range slices.Backward(open) {
		if newer.Call.ID == r.ID {
			return newer, err
		}
	}
	return p, err
}
