package mcpruntime

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

const (
	// maxInputRequests bounds the questions of one round.
	maxInputRequests = 32

	longestRoundPause = 400 * time.Millisecond
	longestLinkPause  = 2 * time.Second
)

// exchange sends a request and follows it to its final result: through rounds
// of input, links that must be visited first, and tasks.
func (f *flight) exchange(req *client.Request) (json.RawMessage, error) {
	info := f.live.client.Info()
	oldTask := f.entry != nil && f.entry.def.needsTask && !info.Modern &&
		rawjson.Get(info.Capabilities, "tasks", "requests", "tools", "call") != nil
	if oldTask {
		req.Params = rawjson.Set(req.Params, "task", fmt.Appendf(nil, `{"ttl":%d}`, f.binding.server.maxCallDuration().Milliseconds()))
	}
	req.Progress = f.progressed
	first, pause := req.Params, time.Duration(0)
	var visited map[string]bool

	for round, limit := 0, f.s.m.limits.Rounds; round <= limit; round++ {
		result, err := f.send(req)
		if rpcCode(err) == mcp.CodeURLElicitationRequired && round < limit {
			// Accepting a link says nothing of when its page is done with. After a few
			// tries the person is asked again, and so can retry or give up in their own time.
			if visited == nil || pause >= longestLinkPause {
				visited, pause = map[string]bool{}, 0
			}
			pause = max(2*pause, 250*time.Millisecond)
			if err := f.visitLinks(err, visited, pause); err != nil {
				return nil, err
			}
			continue
		}
		if err != nil {
			return nil, err
		}

		switch kind := resultType(result); {
		case kind == "task":
			f.reached = true
			return f.followTask(result, req.Meta)
		case oldTask && rawjson.IsObject(rawjson.Get(result, "task")):
			f.reached = true
			return f.followOldTask(rawjson.Get(result, "task"))
		case kind == "" || kind == "complete":
			if f.entry == nil && round > 0 && rawjson.Get(result, "ttlMs") != nil { // It depends on the answers.
				result = rawjson.Set(result, "ttlMs", []byte("0"))
			}
			return result, nil
		case kind != "input_required":
			return nil, f.misbehaved("sent a result of the unknown type %q", termtext.Clip(kind, 64))
		}

		f.reached = true
		if round == limit {
			break
		}
		answers, err := f.answerInputs(rawjson.Get(result, "inputRequests"), nil)
		if err != nil {
			return nil, err
		}
		if answers == nil { // It only wants to be asked again.
			pause = min(max(2*pause, 20*time.Millisecond), longestRoundPause)
			if err := sleep(f.ctx, jitter(pause)); err != nil {
				return nil, err
			}
		}
		req.Params = rawjson.Set(rawjson.Set(first, "inputResponses", answers), "requestState", rawjson.Get(result, "requestState"))
	}
	return nil, f.misbehaved("still wanted more input after %d rounds (Limits.Rounds)", f.s.m.limits.Rounds)
}

// resultType avoids walking a big result that cannot hold the key.
func resultType(result json.RawMessage) string {
	if len(result) > 4<<10 && !bytes.Contains(result, []byte(`"input_required"`)) && !bytes.Contains(result, []byte(`"task"`)) {
		return ""
	}
	return stringAt(result, "resultType")
}

func (f *flight) misbehaved(format string, args ...any) error {
	return failf(ErrServer, "server %q %s", f.binding.server.Name, f.conn.secret.mask(fmt.Sprintf(format, args...)))
}

// answerInputs answers a round's requests in order, and returns the responses by
// key, or nil if there were none. Keys in answered are skipped, and new ones added.
func (f *flight) answerInputs(requests json.RawMessage, answered map[string]bool) (json.RawMessage, error) {
	var answers json.RawMessage
	count := 0
	for key, request := range rawjson.Members(requests) {
		if answered[key] {
			continue
		}
		if count++; count > maxInputRequests {
			return nil, f.misbehaved("asked more than %d questions at once", maxInputRequests)
		}
		method := stringAt(request, "method")
		ctx, done := f.whileConnected()
		answer, err := f.asker().answer(ctx, method, rawjson.Get(request, "params"))
		done()
		switch lost := f.live.client.Err(); {
		case f.ctx.Err() != nil:
			return nil, f.ctx.Err()
		case lost != nil:
			return nil, lost
		case err != nil:
			return nil, f.misbehaved("needs input (%s) that this host cannot give: %v", termtext.Clip(method, 64), err)
		case answered != nil:
			answered[key] = true
		}
		answers = rawjson.Set(answers, key, answer)
	}
	return answers, nil
}
