package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	// maxInputRequests bounds the questions of one round.
	maxInputRequests = 32

	maxRoundPause = 400 * time.Millisecond
)

// Exchange is one Request in flight, from its sending to its final result, through
// every round of questions and every poll of a task. Only the goroutine that runs
// it changes it.
type Exchange struct {
	lease Lease
	req   *Request
	at    *Position // the Request's, or else own
	own   Position

	ctx    context.Context // ends when the exchange ends or times out
	cancel context.CancelCauseFunc
	clock  clock

	reached  bool  // an earlier round got to the server
	answered bool  // the server has answered it
	failed   error // how it failed, for the connection's state
}

// Caller returns the Request's.
func (x *Exchange) Caller() Caller { return x.req.Caller }

// Context ends when the exchange does.
func (x *Exchange) Context() context.Context { return x.ctx }

// Tenant tells the client whose limit the questions of this exchange count against.
func (x *Exchange) Tenant() string { return x.lease.handle.tenant }

func (x *Exchange) conn() *conn { return x.lease.live.conn }

// begin starts the clock, and registers the exchange so that questions can find
// it. It returns false if the connection takes no more requests from this Owner.
func (x *Exchange) begin(ctx context.Context) bool {
	live, spec := x.lease.live, x.lease.handle.spec
	live.requests.Add() // Before the check, so that a client which is superseded after it waits.
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	x.clock.init(spec, &live.conn.alarm, x.cancel)
	if live.ctx.Err() != nil || !x.conn().router.add(x) {
		x.end()
		return false
	}
	x.clock.check()
	return true
}

// end ends the exchange, and the questions that came with it.
func (x *Exchange) end() {
	c, live := x.conn(), x.lease.live
	x.cancel(nil)
	c.router.remove(x)
	c.reconnector.requestEnded(live, x.answered, x.failed)
	live.requests.Done()
}

// run sends the request until it has a final result.
func (x *Exchange) run() (json.RawMessage, error) {
	req, info := &x.req.Request, x.lease.Info()
	oldTask := x.req.NeedsTask && !info.Modern && rawjson.Get(info.Capabilities, "tasks", "requests", "tools", "call") != nil
	if oldTask {
		req.Params = rawjson.Set(req.Params, "task", fmt.Appendf(nil, `{"ttl":%d}`, x.lease.handle.spec.MaxCallDuration.Milliseconds()))
	}
	req.Progress, req.Tag = x.progressed, x
	if info.Streamable && !info.Modern {
		req.Polled = x.clock.progress
	}
	at, r := x.at, rounds{x: x, first: req.Params, backoff: wait.Backoff{First: 20 * time.Millisecond, Max: maxRoundPause}}
	switch {
	case at.Task != nil:
		return resumeTask(x)
	case at.Round != nil && !info.Modern: // It would take the request for a new call.
		return nil, x.misbehaved("no longer speaks the protocol in which it asked its question")
	case at.Round != nil:
		if err := r.finish(); err != nil {
			return nil, err
		}
	}
	for {
		if at.BeforeSend != nil {
			if err := at.BeforeSend(); err != nil {
				return nil, err
			}
		}
		result, err := x.lease.live.client.Call(x.ctx, req)
		x.answered = err == nil || kindOf(err) == client.KindRPC && !needsLogin(err)
		if rpcCode(err) == mcp.CodeURLElicitationRequired {
			if err := r.afterRefusal(err); err != nil {
				return nil, err
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		switch kind := resultType(result); {
		case kind == "task":
			x.reached = true
			return followTask(x, result)
		case oldTask && rawjson.IsObject(rawjson.Get(result, "task")):
			x.reached = true
			return followOldTask(x, rawjson.Get(result, "task"))
		case kind == "complete":
			if !x.req.Acts && r.count > 0 && rawjson.Get(result, "ttlMs") != nil { // It depends on the answers.
				result = rawjson.Set(result, "ttlMs", []byte("0"))
			}
			return result, nil
		case kind != "input_required":
			return nil, x.unknownResultType(kind)
		}
		x.reached = true
		if err := r.afterInputRequired(result); err != nil {
			return nil, err
		}
	}
}

// resultType returns a result's type. One that is not a string comes as its JSON.
func resultType(result json.RawMessage) string {
	kind := rawjson.Get(result, "resultType")
	if isComplete(kind) {
		return "complete"
	}
	if text, ok := rawjson.String(kind); ok {
		return text
	}
	return string(kind)
}

// isComplete takes the value of resultType. Go servers write an unset one as "".
func isComplete(kind json.RawMessage) bool {
	return rawjson.IsNull(kind) || string(kind) == `"complete"` || string(kind) == `""`
}

func (x *Exchange) unknownResultType(kind string) error {
	return x.misbehaved("sent a result of the unknown type %q", termtext.Clip(kind, 64))
}

// answerRound answers, in order, the round's requests that have no response yet.
func (x *Exchange) answerRound() (stop error) {
	round, count := x.at.Round, 0
	canWait := x.req.Position != nil && x.lease.Info().Modern
	if canWait && x.at.StopAtRounds {
		return errStopped
	}
	for key, request := range rawjson.Members(round.Requests) {
		count++
		if count > maxInputRequests {
			return x.misbehaved("asked more than %d questions at once", maxInputRequests)
		}
		if rawjson.Get(round.Responses, key) != nil {
			continue
		}
		q := x.question(rawjson.StringAt(request, "method"), rawjson.Get(request, "params"))
		q.CanWait, q.Key = canWait, key
		answer, err := x.answer(q)
		switch lost := x.lease.live.client.Err(); {
		case x.ctx.Err() != nil:
			return x.ctx.Err()
		case lost != nil:
			return lost
		case canWait && q.Method != MethodSample && errors.Is(err, errkind.ErrPaused):
			stop = errStopped
		case err != nil:
			return x.misbehaved("needs input (%s) that this host cannot give: %v", termtext.Clip(q.Method, 64), err)
		default:
			round.Responses = rawjson.Set(round.Responses, key, answer)
		}
	}
	x.at.Answered = stop == nil
	return stop
}

func (x *Exchange) answer(q *Question) (json.RawMessage, error) {
	if q.Method == MethodRoots && !x.lease.handle.spec.AsksForRoots {
		return listRoots(x.lease.handle.spec)
	}
	ctx, done := x.whileConnected()
	defer done()
	return q.askOf(ctx, x.req.Caller)
}

func (x *Exchange) question(method string, params json.RawMessage) *Question {
	q := &Question{Method: method, Params: params, conn: x.conn()}
	q.setSource(x)
	return q
}

// whileConnected returns a context for the exchange's questions, which also ends
// when no answer could reach the server any more.
func (x *Exchange) whileConnected() (context.Context, func()) {
	ctx, cancel := context.WithCancel(x.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		_ = wait.For(ctx, x.lease.live.client.Done())
	})
	return ctx, func() { cancel(); watcher.Wait() }
}

func (x *Exchange) progressed(p client.Progress) {
	x.clock.progress()
	x.req.Caller.Progressed(p)
}

func (x *Exchange) maxRounds() int { return x.conn().pool.opts.Limits.Rounds }

func (x *Exchange) tooManyRounds() error {
	return x.misbehaved("still wanted more input after %d rounds (Limits.Rounds)", x.maxRounds())
}

func (x *Exchange) misbehaved(format string, args ...any) error {
	return x.conn().explainer.misbehaved(format, args...)
}

// shouldResend reports whether a request that failed goes again, and counts it.
func (x *Exchange) shouldResend(err error) bool {
	live := x.lease.live
	sent := failedSend{
		err: err, acts: x.req.Acts, reached: x.reached, clientDied: live.died(),
		modernHTTP: x.lease.Info().Modern && x.lease.handle.spec.HTTP != nil,
	}
	if x.ctx.Err() != nil || !sent.safeToResend() {
		return false
	}
	if sent.staleHeaders() {
		live.refresher.request()
	}
	x.req.Resends++
	return x.req.Resends <= maxResends
}

// failure words the error that ended the exchange.
func (x *Exchange) failure(err error) error {
	if _, worded := errors.AsType[*errkind.Error](err); worded && kindOf(err) == "" || errors.Is(err, errkind.ErrDenied) {
		return err
	}
	if timeout, ok := errors.AsType[*TimeoutError](context.Cause(x.ctx)); ok {
		err = errors.Join(timeout, err)
	}
	explainer := &x.conn().explainer
	x.failed = explainer.requestFailure(err, x.req.Acts)
	if x.req.Acts && x.reached && errors.Is(x.failed, errkind.ErrUnavailable) {
		x.failed = errkind.Errorf(errkind.ErrOutcomeUnknown, "server %q was lost while it worked on the call, which may or may not have finished: %w",
			explainer.server, explainer.masked(err))
	}
	return x.lease.visible(x.failed)
}
