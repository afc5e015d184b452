package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// pausedJSON is what the batch protocol adds to the answer of a call that paused.
type pausedJSON struct {
	ID          string         `json:"id"`
	Questions   []questionJSON `json:"questions"`
	PollAfterMS int64          `json:"pollAfterMs,omitempty"`
}

func pausedOf(p *mcpruntime.PausedCall) *pausedJSON {
	if p == nil {
		return nil
	}
	out := &pausedJSON{ID: p.ID, Questions: []questionJSON{}, PollAfterMS: p.PollAfter.Milliseconds()}
	for _, q := range p.Questions {
		out.Questions = append(out.Questions, questionOf(q))
	}
	return out
}

// resume serves the batch operation. Its first answers are for the questions at
// which the call paused, and the rest for any that follow.
func (h *host) resume(ctx context.Context, req *request) (resultJSON, error) {
	r := &mcpruntime.Resumption{ID: req.pausedID(), Pause: req.Pause, Prompter: h.questions, Answers: map[string]elicitation.Response{}}
	var answered []questionJSON
	var callID string
	if p, err := h.LookupPaused(ctx, r.ID); err == nil { // If not, Resume says why.
		callID = p.Call.ID
		for i, q := range p.Questions[:min(len(p.Questions), len(req.Answers))] {
			r.Answers[q.ID], answered = req.Answers[i].response(), append(answered, questionOf(q))
		}
	}
	h.questions.beginAs(callID, scripted(req.Answers[len(answered):]...))
	result, err := h.Resume(ctx, r)
	asked := append(answered, h.questions.end()...)
	if err != nil {
		return resultJSON{}, err
	}
	return resultOf(result, asked), nil
}

// listedPauseJSON describes a paused call in the paused command.
type listedPauseJSON struct {
	*pausedJSON
	State   mcpruntime.PauseState `json:"state"`
	Server  string                `json:"server"`
	Tool    string                `json:"tool"`
	Created time.Time             `json:"created"`
	Expires time.Time             `json:"expires"`
	Next    string                `json:"next,omitempty"`
	Result  *resultJSON           `json:"result,omitempty"`
}

func (f *flags) forPaused(set *flag.FlagSet) {
	set.BoolVar(&f.all, "all", false, "With cancel, cancel every paused call")
}

func (a *app) paused(ctx context.Context, operands []string) error {
	cancel := len(operands) > 0 && operands[0] == "cancel"
	if cancel {
		operands = operands[1:]
	}
	switch {
	case cancel && a.all == (len(operands) > 0):
		return usagef("cancel needs either ids or --all")
	case !cancel && a.all:
		return usagef(`--all goes with "cancel"`)
	}
	h, err := a.openForPaused(ctx, cancel)
	if err != nil {
		return err
	}
	defer h.close()
	calls, err := h.findPaused(ctx, operands)
	if err != nil {
		if len(calls) == 0 {
			return err
		}
		a.notef("%v", err)
	}
	if cancel {
		return a.cancelPaused(ctx, h, calls)
	}
	return a.printPaused(calls)
}

// openForPaused reads the config only to cancel, since a task is cancelled at its
// server. No server starts before it is needed.
func (a *app) openForPaused(ctx context.Context, cancel bool) (h *host, err error) {
	cfg := &config.Config{}
	if cancel {
		if cfg, err = a.load(ctx, nil); err != nil {
			return nil, err
		}
	}
	for i := range cfg.Servers {
		cfg.Servers[i].Required, cfg.Servers[i].Lazy = false, true
	}
	return a.open(ctx, cfg, scripted())
}

// findPaused returns the calls with the given ids, or with none all that have not ended.
func (h *host) findPaused(ctx context.Context, ids []string) (calls []*mcpruntime.PausedCall, err error) {
	if len(ids) == 0 {
		return h.PausedCalls(ctx)
	}
	for _, id := range ids {
		call, err := h.LookupPaused(ctx, id)
		if err != nil {
			return nil, err
		}
		calls = append(calls, call)
	}
	return calls, nil
}

func (a *app) cancelPaused(ctx context.Context, h *host, calls []*mcpruntime.PausedCall) (failed error) {
	cancelled := []string{}
	for _, call := range calls {
		if err := h.CancelPaused(ctx, call.ID); err != nil {
			failed = errors.Join(failed, err)
		} else if cancelled = append(cancelled, call.ID); !a.json {
			a.printf("Cancelled %s, a call of %s.", call.ID, call.Call.Target.Name)
		}
	}
	if a.json {
		return errors.Join(failed, a.printJSON(map[string][]string{"cancelled": cancelled}))
	}
	return failed
}

func (a *app) printPaused(calls []*mcpruntime.PausedCall) error {
	listed := []listedPauseJSON{}
	var rows [][]string
	for _, p := range calls {
		target := p.Call.Target
		item := listedPauseJSON{pausedOf(p), p.State, target.Server, target.Tool, p.Created, p.Expires, p.Next, nil}
		if p.Result != nil {
			item.Result = new(resultOf(p.Result, nil))
		}
		listed = append(listed, item)
		rows = append(rows, []string{p.ID, string(p.State), target.Server, target.Tool, p.Created.Local().Format(time.DateTime), describePause(p)})
	}
	if a.json {
		return a.printJSON(map[string][]listedPauseJSON{"paused": listed})
	}
	a.printTable("paused calls", []string{"ID", "STATE", "SERVER", "TOOL", "PAUSED", "DETAIL"}, rows)
	return nil
}

// describePause says what a call waits for, or how it ended.
func describePause(p *mcpruntime.PausedCall) string {
	switch {
	case p.Next != "":
		return "paused again as " + p.Next
	case p.Result != nil:
		return fmt.Sprintf("%.200s", p.Result.Text())
	case p.PollAfter > 0:
		return "a task on the server"
	}
	var messages []string
	for _, q := range p.Questions {
		messages = append(messages, q.Message)
	}
	return fmt.Sprintf("%.200s", strings.Join(messages, "; "))
}
