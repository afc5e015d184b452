package mcpruntime

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
)

// CallOptions configures [Session.CallTools]. Nil means the defaults.
type CallOptions struct {
	// MaxParallel is the most calls that run at once. Zero means 8.
	MaxParallel int
	// Pause sets [Call.Pause] for every call. Those that must wait for a paused one
	// pause too: at their approval, so that the person gets the reply's questions at
	// once, or else with no question. Resume them in order, each to its end.
	Pause bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// batch is the calls of one reply.
type batch struct {
	s       *Session
	calls   []*Call
	results []*Result
	stopped atomic.Pointer[error] // the first reason to stop the turn
	holding bool                  // an earlier call has paused; it changes only while no call runs
}

func (b *batch) run(ctx context.Context, opts *CallOptions) ([]*Result, error) {
	if opts.Pause {
		b.calls = withPause(b.calls)
	}
	ctx = b.s.prompts.beginBatch(ctx)
	defer b.s.prompts.endBatch()
	var running sync.WaitGroup
	slots := make(chan struct{}, positiveOr(opts.MaxParallel, 8))
	for i, call := range b.calls {
		if len(b.calls) == 1 || !b.mayRunInParallel(call) {
			running.Wait()
			b.holding = slices.ContainsFunc(b.results[:i], isPaused)
			b.call(ctx, i)
			b.holding = b.holding || isPaused(b.results[i])
			continue
		}
		slots <- struct{}{}
		callers := callback.Active() // A callback's calls must not wait for callbacks, on any goroutine.
		running.Go(func() {
			defer func() { <-slots }()
			callers.Enter(func() { b.call(ctx, i) })
		})
	}
	running.Wait()
	if why := b.stopped.Load(); why != nil {
		return b.results, *why
	}
	return b.results, nil
}

func isPaused(res *Result) bool { return res.Paused != nil }

func withPause(calls []*Call) []*Call {
	copies := make([]*Call, len(calls))
	for i, call := range calls {
		if copies[i] = clonePointer(call); call != nil {
			copies[i].Pause = true
		}
	}
	return copies
}

func (b *batch) call(ctx context.Context, i int) {
	if why := b.stopped.Load(); why != nil {
		b.results[i] = stoppedResult(b.calls[i], *why, false)
		return
	}
	callTool := b.s.CallTool
	if call := b.calls[i]; b.holding && call != nil && call.Pause {
		callTool = b.hold
	}
	var err error
	if b.results[i], err = callTool(ctx, b.calls[i]); err != nil {
		b.stopped.CompareAndSwap(nil, &err)
	}
}

// hold takes a call as far as its approval, and pauses it where it would be sent.
func (b *batch) hold(ctx context.Context, call *Call) (*Result, error) {
	r := &run{s: b.s, call: *call, began: time.Now(), byModel: call.Name != ""}
	r.pausing = newPausing(r)
	r.pausing.held = true
	return r.do(ctx)
}

// mayRunInParallel is false for a tool that is not known yet.
func (b *batch) mayRunInParallel(call *Call) bool {
	if call == nil {
		return false
	}
	v := b.s.catalog.snapshot().view
	e := v.tool(call.Server, call.Tool)
	if call.Name != "" {
		e = v.named(call.Name)
	}
	return e != nil && e.tool.Parallel
}

// stoppedResult answers a call whose turn stopped. The model is not told the
// cause, which may be an error of the host's own.
func stoppedResult(call *Call, cause error, mayHaveRun bool) *Result {
	message := "the turn was stopped before this call ran"
	if mayHaveRun {
		message = "the turn was stopped after this call had begun, so it may or may not have run; check before trying again"
	}
	res := failure(&errkind.Error{Kind: ErrStopped, Message: message, Cause: cause})
	res.Full, res.MayHaveRun = res.Content, mayHaveRun
	if call != nil {
		res.CallID, res.Name = call.ID, call.Name
	}
	return res
}

// How long a question waits for a sink that is behind, and for one that did not
// catch up last time.
const (
	maxSinkWait   = 2 * time.Second
	stuckSinkWait = 20 * time.Millisecond
)

// promptQueue decides when the person is asked: after the sink has had the events
// so far and, while a batch of the Session's family runs, one question at a time.
//
// With a Relay, questions queue only within their own batch. The client may drop a
// question and tell nobody, and that must not hold up its other requests.
type promptQueue struct {
	batches atomic.Int32
	stuck   atomic.Bool   // the last wait for the sink ran out
	turn    chan struct{} // full while a queued question is with the person; nil with a Relay
}

// promptKey marks the context of a question that has waited.
type promptKey struct{ queue *promptQueue }

// turnKey is the key of a batch's own turn.
type turnKey struct{ queue *promptQueue }

func newPromptQueue(relayed bool) *promptQueue {
	if relayed {
		return &promptQueue{}
	}
	return &promptQueue{turn: make(chan struct{}, 1)}
}

// beginBatch returns the context for the calls of a reply, or of a script.
func (p *promptQueue) beginBatch(ctx context.Context) context.Context {
	p.batches.Add(1)
	if p.turnFor(ctx) != nil {
		return ctx
	}
	return context.WithValue(ctx, turnKey{p}, make(chan struct{}, 1))
}

func (p *promptQueue) endBatch() { p.batches.Add(-1) }

// turnFor returns the turn that a question must take, or nil.
func (p *promptQueue) turnFor(ctx context.Context) chan struct{} {
	if own, ok := ctx.Value(turnKey{p}).(chan struct{}); ok {
		return own
	}
	return p.turn
}

func (p *promptQueue) queueing() bool { return p.batches.Load() > 0 }

// wait waits for a question's turn. Whatever is asked under the context that it
// returns is a part of that question, and goes ahead. endTurn is never nil.
func (p *promptQueue) wait(ctx context.Context, events *eventQueue) (_ context.Context, endTurn func(), _ error) {
	endTurn = func() {}
	if ctx.Value(promptKey{p}) != nil {
		return ctx, endTurn, nil
	}
	if turn := p.turnFor(ctx); turn != nil && p.queueing() {
		select {
		case turn <- struct{}{}:
			endTurn = func() { <-turn }
		case <-ctx.Done():
			return ctx, endTurn, ctx.Err()
		}
	}
	if events != nil && !events.isCaller(callback.Active()) {
		most := maxSinkWait
		if p.stuck.Load() {
			most = stuckSinkWait
		}
		limited, cancel := context.WithTimeout(ctx, most)
		defer cancel()
		p.stuck.Store(events.flush(limited) != nil && ctx.Err() == nil)
	}
	return context.WithValue(ctx, promptKey{p}, true), endTurn, ctx.Err()
}
