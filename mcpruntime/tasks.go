package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// relatedTaskKey ties a request, and its answer, to a task of the 2025-11-25 form.
const relatedTaskKey = "io.modelcontextprotocol/related-task"

// task is a call that the server finishes in the background.
type task struct {
	*flight
	id    string
	meta  map[string]json.RawMessage
	seen  string        // the state at the last poll
	pause time.Duration // between polls, when the server suggests none
	ended bool
}

// followTask polls a task of the 2026-07-28 extension to its result.
func (f *flight) followTask(state json.RawMessage, meta map[string]json.RawMessage) (json.RawMessage, error) {
	t := &task{flight: f, id: stringAt(state, "taskId"), meta: meta}
	defer t.cancelUnlessEnded()
	answered := map[string]bool{}
	for polled, rounds := false, 0; ; polled = true {
		var err error
		switch status, result := stringAt(state, "status"), rawjson.Get(state, "result"); {
		case status == "completed" && result != nil:
			t.ended = true
			return result, nil
		case status == "input_required":
			answers, err := f.answerInputs(rawjson.Get(state, "inputRequests"), answered)
			if err == nil && answers != nil {
				if rounds++; rounds > f.s.m.limits.Rounds {
					return nil, f.misbehaved("still wanted more input after %d rounds (Limits.Rounds)", f.s.m.limits.Rounds)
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
func (f *flight) followOldTask(state json.RawMessage) (json.RawMessage, error) {
	t := &task{flight: f, id: stringAt(state, "taskId")}
	defer t.cancelUnlessEnded()
	for stringAt(state, "status") == "working" {
		var err error
		if state, err = t.poll(state, "pollInterval"); err != nil {
			return nil, err
		}
	}
	status := stringAt(state, "status")
	if status == "cancelled" {
		return nil, t.endedBadly(state)
	}
	result, err := t.request("tasks/result", nil)
	t.ended = err == nil || status != "input_required"
	if status == "failed" && err == nil && !boolAt(result, "isError") {
		return nil, t.endedBadly(state)
	}
	return result, err
}

// poll waits as the server suggests, and returns the task's next state. A state
// that has changed counts as progress; the same one again is silence.
func (t *task) poll(state json.RawMessage, intervalKey string) (json.RawMessage, error) {
	if t.id == "" {
		return nil, t.misbehaved("started a task and gave it no id")
	}
	message := stringAt(state, "statusMessage")
	if seen := stringAt(state, "status") + "\x00" + stringAt(state, "lastUpdatedAt") + "\x00" + message; seen != t.seen {
		t.seen = seen
		t.clock.progress()
		if message != "" {
			t.progressed(client.Progress{Message: message})
		}
	}
	t.pause = min(max(2*t.pause, 50*time.Millisecond), 2*time.Second)
	wait := cmp.Or(millis(rawjson.Get(state, intervalKey)), t.pause)
	// The last bound keeps our own waiting from passing for the server's silence.
	if err := sleep(t.ctx, min(max(wait, 10*time.Millisecond), t.binding.server.callTimeout()/2)); err != nil {
		return nil, err
	}
	return t.request("tasks/get", nil)
}

// request sends a request about the task. All of them are safe to repeat.
func (t *task) request(method string, params json.RawMessage) (json.RawMessage, error) {
	req := &client.Request{Method: method, Name: t.id, Params: rawjson.Set(params, "taskId", rawjson.Quote(t.id)), Meta: t.meta, Tag: t.flight}
	return callWithRetries(t.ctx, t.live.client, req)
}

func (t *task) endedBadly(state json.RawMessage) error {
	status := stringAt(state, "status")
	t.ended = status == "failed" || status == "cancelled" || status == "completed"
	var rpc jsonrpc.Error
	if raw := rawjson.Get(state, "error"); raw != nil && json.Unmarshal(raw, &rpc) == nil {
		return &client.Error{Kind: client.KindRPC, Sent: true, Err: &rpc}
	}
	return t.misbehaved("ended its task as %q without a result: %s", termtext.Clip(status, 64), termtext.Clip(stringAt(state, "statusMessage"), 1<<10))
}

// cancelUnlessEnded tells the server that nobody is waiting any more. It does
// not hold up the caller.
func (t *task) cancelUnlessEnded() {
	if t.ended || t.id == "" {
		return
	}
	c, live := t.conn, t.live
	req := &client.Request{Method: "tasks/cancel", Name: t.id, Params: rawjson.Set(nil, "taskId", rawjson.Quote(t.id)), Meta: t.meta}
	// Close, a reload and a new login each give it a moment before the connection goes.
	t.s.work.add()
	live.calls.add()
	c.mu.Lock()
	c.busy++
	c.mu.Unlock()
	c.spawn(func() {
		defer t.s.work.done()
		defer c.release()
		defer live.calls.done()
		ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
		defer cancel()
		if _, err := live.client.Call(ctx, req); err != nil {
			c.logger.Debug("a task could not be cancelled", "error", c.explain(err))
		}
	})
}
