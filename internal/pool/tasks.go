package pool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/paused"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// relatedTaskKey ties a request, and its answer, to a task of the 2025-11-25 form.
const relatedTaskKey = "io.modelcontextprotocol/related-task"

const maxTaskRetryDelay = 2 * time.Second

// task is a call that the server finishes in the background.
type task struct {
	x       *Exchange
	id      string
	meta    map[string]json.RawMessage
	seen    string       // the state at the last poll
	pause   wait.Backoff // between polls, when the server suggests none
	ended   bool
	due     bool // the next poll is not waited for
	resumed bool // an earlier exchange began it
}

func newTask(x *Exchange, state json.RawMessage, old bool) *task {
	resumed := x.at.Task != nil
	if !resumed {
		x.at.Task, x.at.Round, x.at.Answered = &paused.Task{ID: rawjson.StringAt(state, "taskId"), Old: old}, nil, false
	}
	return &task{x: x, id: x.at.Task.ID, due: resumed, resumed: resumed, pause: wait.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}}
}

// resumeTask goes on with the task at which an earlier exchange stopped.
func resumeTask(x *Exchange) (json.RawMessage, error) {
	state := json.RawMessage(`{"status":"working"}`)
	if x.at.Task.Old {
		return followOldTask(x, state)
	}
	return followTask(x, state)
}

// followTask polls a task of the 2026-07-28 extension to its result.
func followTask(x *Exchange, state json.RawMessage) (_ json.RawMessage, err error) {
	t := newTask(x, state, false)
	t.meta = x.req.Meta
	defer func() { t.leave(err) }()
	for polled := false; ; polled = true {
		switch status, result := rawjson.StringAt(state, "status"), rawjson.Get(state, "result"); {
		case status == "completed" && result != nil:
			t.ended = true
			if kind := resultType(result); kind != "complete" {
				return nil, x.unknownResultType(kind)
			}
			return result, nil
		case status == "input_required":
			if err := t.answer(rawjson.Get(state, "inputRequests")); err != nil {
				return nil, err
			}
		case status != "working" && polled: // The first state may lack the details.
			return nil, t.endedBadly(state)
		}
		if state, err = t.poll(state, "pollIntervalMs"); err != nil {
			return nil, err
		}
	}
}

// answer sends the answers to the task's questions that it has not had yet.
func (t *task) answer(requests json.RawMessage) error {
	x, at := t.x, t.x.at
	for _, key := range at.Task.Answered {
		requests = rawjson.Set(requests, key, nil)
	}
	if isEmpty(requests) {
		return nil
	}
	at.Round = cmp.Or(at.Round, &paused.Round{})
	at.Round.Requests = requests
	if !at.Answered {
		if err := x.answerRound(); err != nil {
			return err
		}
	}
	responses := at.Round.Responses
	at.Task.Rounds++
	if at.Task.Rounds > x.maxRounds() {
		return x.tooManyRounds()
	}
	if _, err := t.request("tasks/update", rawjson.Set(nil, "inputResponses", responses)); err != nil {
		return err
	}
	for key := range rawjson.Members(responses) {
		at.Task.Answered = append(slices.Clip(at.Task.Answered), key)
	}
	at.Round, at.Answered, t.due = nil, false, at.StopAtTask
	return nil
}

func isEmpty(object json.RawMessage) bool {
	for range rawjson.Members(object) {
		return false
	}
	return true
}

// followOldTask follows a task of the 2025-11-25 form. Its questions arrive as
// requests while tasks/result is waiting.
func followOldTask(x *Exchange, state json.RawMessage) (_ json.RawMessage, err error) {
	t := newTask(x, state, true)
	defer func() { t.leave(err) }()
	for rawjson.StringAt(state, "status") == "working" {
		if state, err = t.poll(state, "pollInterval"); err != nil {
			return nil, err
		}
	}
	status := rawjson.StringAt(state, "status")
	if status == "cancelled" {
		return nil, t.endedBadly(state)
	}
	result, err := t.request("tasks/result", nil)
	t.ended = err == nil || status != "input_required" && !t.resumed
	if status == "failed" && err == nil && !rawjson.BoolAt(result, "isError") {
		return nil, t.endedBadly(state)
	}
	return result, err
}

// poll waits as the server suggests, and returns the task's next state. The
// state that it is given was a sign of life, changed or not.
func (t *task) poll(state json.RawMessage, intervalKey string) (json.RawMessage, error) {
	x := t.x
	if t.id == "" {
		return nil, x.misbehaved("started a task and gave it no id")
	}
	x.clock.progress()
	message := rawjson.StringAt(state, "statusMessage")
	if seen := rawjson.StringAt(state, "status") + "\x00" + rawjson.StringAt(state, "lastUpdatedAt") + "\x00" + message; seen != t.seen {
		t.seen = seen
		if message != "" {
			x.progressed(client.Progress{Message: message})
		}
	}
	pause := max(cmp.Or(rawjson.Millis(rawjson.Get(state, intervalKey)), t.pause.Next()), 10*time.Millisecond)
	switch {
	case t.due:
		t.due = false
	case x.at.StopAtTask:
		x.at.PollAfter, x.at.Round = pause, nil
		return nil, errStopped
	default:
		// The bound keeps our own waiting from passing for the server's silence.
		if err := wait.Sleep(x.ctx, min(pause, x.lease.handle.spec.CallTimeout/2)); err != nil {
			return nil, err
		}
	}
	return t.request("tasks/get", nil)
}

func (t *task) newRequest(method string, params json.RawMessage) *client.Request {
	return &client.Request{Method: method, Name: t.id, Params: rawjson.Set(params, "taskId", rawjson.Quote(t.id)), Meta: t.meta, FollowsUp: true}
}

// request sends a request about the task. All of them are safe to repeat, so it
// waits out an outage until the call's own clock runs out.
func (t *task) request(method string, params json.RawMessage) (json.RawMessage, error) {
	x, req := t.x, t.newRequest(method, params)
	req.Tag = x
	backoff := wait.Backoff{First: 100 * time.Millisecond, Max: maxTaskRetryDelay}
	// An HTTP poll can be lost in a connection that has gone silent.
	limit := wait.Backoff{First: min(max(x.lease.handle.spec.CallTimeout/3, 3*time.Second), 30*time.Second), Max: time.Hour}
	for {
		result, err := t.try(req, &limit)
		if err == nil || x.ctx.Err() != nil || !isOutage(err, x.lease.live.client.Err(), x.lease.Info().Modern) {
			return result, err
		}
		retryAfter, _ := client.IsTransient(err)
		if wait.Sleep(x.ctx, max(retryAfter, wait.Jitter(backoff.Next()))) != nil {
			return nil, err
		}
	}
}

// try sends a request, and repeats it a few times if the server itself fails.
func (t *task) try(req *client.Request, limit *wait.Backoff) (json.RawMessage, error) {
	ctx := t.x.ctx
	if req.Method == "tasks/get" && t.x.lease.Info().Streamable {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit.Next())
		defer cancel()
	}
	return callWithRetries(ctx, t.x.lease.live.client, req)
}

func (t *task) endedBadly(state json.RawMessage) error {
	status := rawjson.StringAt(state, "status")
	t.ended = status == "failed" || status == "cancelled" || status == "completed"
	var rpc jsonrpc.Error
	if raw := rawjson.Get(state, "error"); raw != nil && json.Unmarshal(raw, &rpc) == nil {
		secrets := t.x.conn().explainer.secrets
		rpc.Message, rpc.Data = secrets.Text(rpc.Message), maskJSON(secrets, rpc.Data)
		return &client.Error{Kind: client.KindRPC, Sent: true, Err: &rpc}
	}
	return t.x.misbehaved("ended its task as %q without a result: %s", termtext.Clip(status, 64), termtext.Clip(rawjson.StringAt(state, "statusMessage"), 1<<10))
}

// leave cancels the task unless it has ended, or somebody may come back for it.
func (t *task) leave(err error) {
	if errors.Is(err, errStopped) || t.resumed && !t.ended && t.x.gaveUpWaiting(err) {
		return
	}
	t.x.at.Task = nil
	t.cancelUnlessEnded()
}

// gaveUpWaiting reports whether a failure says nothing of the task: the caller has
// left, or the server could not be asked.
func (x *Exchange) gaveUpWaiting(err error) bool {
	if x.ctx.Err() != nil {
		_, timedOut := errors.AsType[*TimeoutError](context.Cause(x.ctx))
		return !timedOut
	}
	kind := kindOf(err)
	return needsLogin(err) || kind != "" && kind != client.KindRPC && kind != client.KindTooLarge
}

// cancelUnlessEnded tells the server that nobody is waiting any more. It does
// not hold up the caller.
func (t *task) cancelUnlessEnded() {
	if t.ended || t.id == "" {
		return
	}
	c, live, cleanup := t.x.conn(), t.x.lease.live, t.x.req.Cleanup
	req := t.newRequest("tasks/cancel", nil)
	// Close, a new login and a reload each give it a moment before the connection goes.
	cleanup.Add()
	live.requests.Add()
	c.retain()
	c.spawn(func() {
		defer cleanup.Done()
		defer c.release()
		defer live.requests.Done()
		ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
		defer cancel()
		if _, err := live.client.Call(ctx, req); err != nil {
			c.logger.Debug("a task could not be cancelled", "error", c.explainer.masked(err))
		}
	})
}
