package codemode

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

// maxStateBytes leaves room, in base64, in what a Session stores of a paused call.
const maxStateBytes = 22 << 20

// script is one call of run_code. One goroutine takes it from event to event: the
// player runs the code, and the scheduler runs the calls that the code makes.
type script struct {
	state
	limits    *Limits
	call      *mcpruntime.Call
	player    player
	scheduler *scheduler
	// failure is why it ended without returning.
	failure error
}

func newScript(r *Runner, limits *Limits, call *mcpruntime.Call) *script {
	s := &script{limits: limits, call: call}
	s.player = player{runner: r, limits: limits, state: &s.state, tenant: call.Session().Tenant(), mayPause: call.Pause}
	s.scheduler = newScheduler(&caller{indexes: &r.indexes, parent: call}, limits.ParallelCalls)
	return s
}

func (s *script) run(ctx context.Context) (*mcpruntime.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	closed := s.player.runner.pool.Closed()
	defer context.AfterFunc(closed, func() { stop(mcpruntime.ErrClosed) })()
	defer s.player.release()

	if err := s.begin(ctx); err != nil {
		s.fail(err)
	}
	if err := s.loop(ctx); err != nil {
		stop(err)
	}
	if closed.Err() != nil {
		stop(mcpruntime.ErrClosed)
	}
	if ctx.Err() != nil {
		s.scheduler.abandon(ctx)
		return nil, context.Cause(ctx)
	}
	if paused := s.scheduler.pausedCalls(); len(paused) > 0 && s.failure == nil {
		stored, err := s.stored()
		if err == nil {
			return s.call.Suspend(&mcpruntime.Suspension{State: stored, Calls: paused}), nil
		}
		s.fail(err)
	}
	s.scheduler.abandon(ctx)
	return report(&s.state, s.failure), nil
}

// begin runs a new script to its first wait, or a paused one to where it was.
func (s *script) begin(ctx context.Context) error {
	resumed := s.call.Resumed()
	if resumed != nil {
		if err := s.decode(resumed.State); err != nil {
			return fmt.Errorf("it cannot be resumed, and calls that it made before may have run: %w", err)
		}
		s.scheduler.answers = resumed.Answers
		s.scheduler.enqueue(s.Calls)
	}
	names, err := s.scheduler.begin(ctx)
	switch {
	case err != nil:
		return err
	case s.Returned:
		s.scheduler.finishWrites()
		return nil
	case resumed != nil:
		return s.player.resume(ctx)
	}
	code := rawjson.StringAt(s.call.Arguments, "code")
	if len(code) > s.limits.CodeBytes {
		return fmt.Errorf("its code is over the limit of %s; fetch data with tools instead of writing it out", size(s.limits.CodeBytes))
	}
	s.Version, s.Program = stateVersion, wire.Program{Code: code, Seed: make([]byte, 32), Names: names, MemoryBytes: s.limits.MemoryBytes}
	_, _ = rand.Read(s.Program.Seed) // It never fails.
	return s.deliver(ctx, event{Kind: wire.Start})
}

// loop returns when nothing more can happen in this process. Its error stops the turn.
func (s *script) loop(ctx context.Context) error {
	for ctx.Err() == nil {
		s.player.beginWait()
		a, tick := s.wait(ctx)
		s.player.endWait()

		var next event
		switch {
		case tick:
			next.Kind = wire.Tick
		case a != nil:
			if next = s.scheduler.finish(a); a.stop != nil {
				return a.stop
			}
		case s.ended() || len(s.scheduler.pausedCalls()) > 0:
			return nil
		case s.NextTimer == 0:
			next = event{Kind: wire.Abort, Body: []byte("it waits for a promise that nothing can settle")}
		default:
			next = event{Kind: wire.Abort, Body: fmt.Appendf(nil, "its timers would take it past its time limit of %v", s.limits.ComputeTime)}
		}
		if next.Kind != 0 && !s.ended() && ctx.Err() == nil {
			if err := s.deliver(ctx, next); err != nil {
				s.fail(err)
			}
		}
	}
	return nil
}

// wait starts calls, and returns when one has ended or a timer is due. It returns
// neither if ctx ends, or if there is nothing that is worth waiting for.
func (s *script) wait(ctx context.Context) (_ *attempt, tick bool) {
	hasTimer := s.NextTimer != 0 && !s.ended()
	if s.ended() {
		s.scheduler.dropPausedReads(ctx)
	}
	if !hasTimer {
		if a := s.scheduler.runOnlyCall(ctx); a != nil {
			return a, false
		}
	}
	s.scheduler.startCalls(ctx)
	delay := time.Until(time.UnixMilli(s.NextTimer))
	if !s.scheduler.busy() {
		if !hasTimer || len(s.scheduler.pausedCalls()) > 0 || !s.player.spend(delay) {
			return nil, false
		}
	}
	var due <-chan time.Time
	if hasTimer {
		due = time.After(delay)
	}
	select {
	case a := <-s.scheduler.ended:
		return a, false
	case <-due:
		return nil, true
	case <-ctx.Done():
		return nil, false
	}
}

func (s *script) ended() bool { return s.Returned || s.failure != nil }

// deliver gives the script an event, and queues the calls that it then makes.
func (s *script) deliver(ctx context.Context, e event) error {
	known := len(s.Calls)
	err := s.player.play(ctx, e, s.scheduler.argumentBytes)
	s.scheduler.enqueue(s.Calls[known:])
	if s.Returned {
		s.scheduler.finishWrites()
	}
	return err
}

func (s *script) fail(err error) {
	if s.failure == nil {
		s.failure = err
	}
	s.player.release()
	s.scheduler.startNoMore()
}

// stored returns the state with which the script pauses.
func (s *script) stored() ([]byte, error) {
	if s.Returned {
		s.Events = nil
	}
	data, err := s.encode()
	if err == nil && (s.Events == nil && !s.Returned || len(data) > maxStateBytes) {
		err = fmt.Errorf("a call has to wait for an answer, and the script has handled too much data to be paused (the limit is %s); make that call in a smaller script",
			size(min(s.limits.RecordBytes, maxStateBytes)))
	}
	return data, err
}
