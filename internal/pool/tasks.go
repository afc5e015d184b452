package pool

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// relatedTaskKey ties a request, and its answer, to a task of the 2025-11-25 form.
const relatedTaskKey = "io.modelcontextprotocol/related-task"

// task is a call that the server finishes in the background.
type task struct {
	x     *Exchange
	id    string
	meta  map[string]json.RawMessage
	seen  string       // the state at the last poll
	pause wait.Backoff // between polls, when the server suggests none
	ended bool
}

func newTask(x *Exchange, state json.RawMessage) *task {
	return &task{x: x, id: rawjson.StringAt(state, "taskId"), pause: wait.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}}
}

// followTask polls a task of the 2026-07-28 extension to its result.
func followTask(x *Exchange, state json.RawMessage) (json.RawMessage, error) {
	t := newTask(x, state)
	t.meta = x.req.Meta
	defer t.cancelUnlessEnded()
	answered := map[string]bool{}
	for polled, rounds := false, 0; ; polled = true {
		var err error
		switch status, result := rawjson.StringAt(state, "status"), rawjson.Get(state, "result"); {
		case status == "completed" && result != nil:
			t.ended = true
			return result, nil
		case status == "input_required":
			answers, err := x.answerInputs(rawjson.Get(state, "inputRequests"), answered)
			if err == nil && answers != nil {
				rounds++
				if rounds > x.maxRounds() {
					return nil, x.tooManyRounds()
				}
				_, err = t.request("tasks/update", rawjson.Set(nil, "inputResponses", answers))
			}
			if err != nil {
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

// followOldTask follows a task of the 2025-11-25 form. Its questions arrive as
// requests while tasks/result is waiting.
func followOldTask(x *Exchange, state json.RawMessage) (json.RawMessage, error) {
	t := newTask(x, state)
	defer t.cancelUnlessEnded()
	for rawjson.StringAt(state, "status") == "working" {
		var err error
		if state, err = t.poll(state, "pollInterval"); err != nil {
			return nil, err
		}
	}
	status := rawjson.StringAt(state, "status")
	if status == "cancelled" {
		return nil, t.endedBadly(state)
	}
	result, err := t.request("tasks/result", nil)
	t.ended = err == nil || status != "input_required"
	if status == "failed" && err == nil && !rawjson.BoolAt(result, "isError") {
		return nil, t.endedBadly(state)
	}
	return result, err
}

// poll waits as the server suggests, and returns the task's next state. A state
// that has changed counts as progress; the same one again is silence.
func (t *task) poll(state json.RawMessage, intervalKey string) (json.RawMessage, error) {
	x := t.x
	if t.id == "" {
		return nil, x.misbehaved("started a task and gave it no id")
	}
	message := rawjson.StringAt(state, "statusMessage")
	if seen := rawjson.StringAt(state, "status") + "\x00" + rawjson.StringAt(state, "lastUpdatedAt") + "\x00" + message; seen != t.seen {
		t.seen = seen
		x.clock.progress()
		if message != "" {
			x.progressed(client.Progress{Message: message})
		}
	}
	pause := cmp.Or(rawjson.Millis(rawjson.Get(state, intervalKey)), t.pause.Next())
	// The last bound keeps our own waiting from passing for the server's silence.
	if err := wait.Sleep(x.ctx, min(max(pause, 10*time.Millisecond), x.lease.handle.spec.CallTimeout/2)); err != nil {
		return nil, err
	}
	return t.request("tasks/get", nil)
}

func (t *task) newRequest(method string, params json.RawMessage) *client.Request {
	return &client.Request{Method: method, Name: t.id, Params: rawjson.Set(params, "taskId", rawjson.Quote(t.id)), Meta: t.meta}
}

// request sends a request about the task. All of them are safe to repeat.
func (t *task) request(method string, params json.RawMessage) (json.RawMessage, error) {
	req := t.newRequest(method, params)
	req.Tag = t.x
	return callWithRetries(t.x.ctx, t.x.lease.live.client, req)
}

func (t *task) endedBadly(state json.RawMessage) error {
	status := rawjson.StringAt(state, "status")
	t.ended = status == "failed" || status == "cancelled" || status == "completed"
	var rpc jsonrpc.Error
	if raw := rawjson.Get(state, "error"); raw != nil && json.Unmarshal(raw, &rpc) == nil {
		return &client.Error{Kind: client.KindRPC, Sent: true, Err: &rpc}
	}
	return t.x.misbehaved("ended its task as %q without a result: %s", termtext.Clip(status, 64), termtext.Clip(rawjson.StringAt(state, "statusMessage"), 1<<10))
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
