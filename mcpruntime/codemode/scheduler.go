package codemode

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

// The outcomes of a request, besides the kinds of error.
const (
	succeeded = "succeeded"
	cancelled = "cancelled"
	notSent   = "not sent"
)

// scheduler starts a script's requests in the order in which they were made. Those whose
// tools allow it overlap; any other waits for all before it, and runs alone. Only the
// script's goroutine uses it.
type scheduler struct {
	caller      *caller
	maxParallel int
	callbacks   func() callback.Stack           // that the script runs in, and that its calls must not wait for
	answers     map[string]elicitation.Response // with which the script was resumed
	// ended takes each attempt from its goroutine, to be given to finish.
	ended chan *attempt

	index         *index
	waiting       []*request
	started       []*attempt // running or paused; a paused one keeps its place
	running       int
	argumentBytes int
	onlyWrites    bool
}

// attempt is a request's time in this process.
type attempt struct {
	*request
	parallel          bool // false for a tool that is not known yet
	cancel            context.CancelFunc
	paused, cancelled bool

	reply // its goroutine's, until that sends the attempt back
}

func newScheduler(c *caller, maxParallel int) *scheduler {
	return &scheduler{caller: c, maxParallel: maxParallel, callbacks: sync.OnceValue(callback.Active), ended: make(chan *attempt)}
}

// begin returns the names of the tools.
func (s *scheduler) begin(ctx context.Context) (_ json.RawMessage, err error) {
	if s.index, err = s.caller.indexWithin(ctx, startingGrace); err != nil {
		return nil, err
	}
	return s.index.listing, nil
}

// enqueue adds the requests that have not ended.
func (s *scheduler) enqueue(requests []*request) {
	for _, r := range requests {
		if r.Outcome == "" {
			r.size = max(r.size, len(r.Arguments))
			s.waiting, s.argumentBytes = append(s.waiting, r), s.argumentBytes+r.size
		}
	}
}

func (s *scheduler) busy() bool { return s.running > 0 }

// startCalls starts what may start now.
func (s *scheduler) startCalls(ctx context.Context) {
	for a := s.admit(ctx); a != nil; a = s.admit(ctx) {
		callCtx, cancel := context.WithCancel(ctx)
		a.cancel = cancel
		x, callbacks := s.index, s.callbacks()
		go func() {
			defer cancel()
			callbacks.Enter(func() { a.reply = s.caller.do(callCtx, a.request, x, s.answers) })
			s.ended <- a
		}()
	}
}

// runOnlyCall runs the script's one unfinished request on this goroutine, and returns nil
// if there is not just one. Handing a small call to another goroutine doubles its cost.
func (s *scheduler) runOnlyCall(ctx context.Context) (a *attempt) {
	if len(s.waiting) == 1 && len(s.started) == 0 {
		a = s.admit(ctx)
	}
	if a != nil {
		a.reply = s.caller.do(ctx, a.request, s.index, s.answers)
	}
	return a
}

// admit returns the next request, counted as running, or nil if it has to wait.
func (s *scheduler) admit(ctx context.Context) *attempt {
	for len(s.waiting) > 0 && ctx.Err() == nil {
		a := &attempt{request: s.waiting[0], cancel: func() {}}
		if a.Kind != wire.Call {
			a.parallel, a.ReadOnly = true, true
		} else if t := s.index.find(a.Path); t != nil {
			a.parallel, a.ReadOnly = t.parallel, t.readOnly
		}
		if s.onlyWrites && a.ReadOnly && a.PausedID == "" {
			s.waiting = s.waiting[1:]
			s.end(a.request, notSent)
			continue
		}
		// Those that were paused together go on together.
		if a.PausedID == "" && len(s.started) > 0 && (len(s.started) >= s.maxParallel || !a.parallel || !s.started[0].parallel) {
			break
		}
		s.waiting, s.started = s.waiting[1:], append(s.started, a)
		s.running++
		return a
	}
	return nil
}

// finish notes how an attempt ended, and returns what the script is to be told, if anything.
func (s *scheduler) finish(a *attempt) event {
	s.running--
	a.ReadOnly = a.ReadOnly || a.target != nil && a.target.readOnly
	if a.index != nil {
		s.index = a.index
	}
	if a.stop != nil {
		if a.MayHaveRun = a.result == nil || a.result.MayHaveRun; a.cancelled && errors.Is(a.stop, context.Canceled) {
			a.stop = nil
		}
		s.remove(a, cancelled)
		return event{}
	}
	a.MayHaveRun = a.result.MayHaveRun
	if a.result.Paused != nil {
		a.paused, a.PausedID = true, a.result.Paused.ID
		return event{}
	}
	if a.result.Err != nil {
		s.remove(a, "failed ("+mcpruntime.ErrorKind(a.result.Err)+")")
		return event{Kind: wire.Failure, ID: a.ID, Body: a.value}
	}
	s.remove(a, succeeded)
	return event{Kind: wire.Value, ID: a.ID, Body: a.value}
}

func (s *scheduler) remove(a *attempt, outcome string) {
	s.started = slices.DeleteFunc(s.started, func(other *attempt) bool { return other == a })
	s.end(a.request, outcome)
}

func (s *scheduler) end(r *request, outcome string) {
	s.argumentBytes -= r.size
	r.Outcome, r.Arguments, r.PausedID = outcome, nil, ""
}

func (s *scheduler) pausedCalls() (paused []*mcpruntime.PausedCall) {
	for _, a := range s.started {
		if a.paused {
			paused = append(paused, a.result.Paused)
		}
	}
	return paused
}

// finishWrites is for a script that has returned. Nobody needs its reads any more, but
// it meant its writes to happen.
func (s *scheduler) finishWrites() {
	s.onlyWrites = true
	for _, r := range s.waiting {
		r.Unawaited = true
	}
	for _, a := range s.started {
		a.Unawaited = true
		if a.ReadOnly {
			a.cancelled = true
			a.cancel()
		}
	}
}

// dropPausedReads keeps a script that has returned from pausing for a result that nobody needs.
func (s *scheduler) dropPausedReads(ctx context.Context) {
	for _, a := range slices.Clone(s.started) {
		if a.paused && a.cancelled {
			s.caller.cancelPaused(ctx, a.PausedID)
			s.remove(a, cancelled)
		}
	}
}

// startNoMore is for a script that has failed. Writes that have started are left to
// finish, since their outcome would otherwise be unknown.
func (s *scheduler) startNoMore() {
	for _, r := range s.waiting {
		if r.PausedID != "" {
			s.end(r, cancelled) // by the Session, when the script's call ends
		} else {
			s.end(r, notSent)
		}
	}
	s.waiting = nil
	s.finishWrites()
}

// abandon waits for the calls that are running, which must have been cancelled, and
// cancels those that are paused.
func (s *scheduler) abandon(ctx context.Context) {
	for s.busy() {
		s.finish(<-s.ended)
	}
	for _, a := range slices.Clone(s.started) {
		s.caller.cancelPaused(ctx, a.PausedID)
		s.remove(a, cancelled)
	}
}
