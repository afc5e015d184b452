package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxCalls bounds a user's page. The oldest call that has ended makes room for a new one.
const maxCalls = 50

// A conversation is one user's Session in this process. All that the user would
// miss is in the stores, so any replica can serve any request.
type conversation struct {
	*mcpruntime.Session
	calls  callLog
	runner *runner
	used   time.Time // guarded by host.mu
}

// tools does not wait long for a server that is starting.
func (c *conversation) tools(ctx context.Context) ([]mcpruntime.Tool, error) {
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return catalog.All(), nil
}

// start begins a call, where an agent would begin what its model asks for, and
// returns its id without waiting for it.
func (c *conversation) start(ctx context.Context, name string, arguments json.RawMessage) (string, error) {
	number, err := c.makeRoom(ctx)
	if err != nil {
		return "", err
	}
	tools, err := c.tools(ctx)
	if err != nil {
		return "", err
	}
	r := &callRecord{ID: rand.Text(), Number: number, Title: name, Arguments: string(arguments), Started: time.Now(), BusyUntil: time.Now().Add(busyFor)}
	if i := slices.IndexFunc(tools, func(t mcpruntime.Tool) bool { return t.Name == name }); i >= 0 {
		r.Server, r.Title = tools[i].Server, cmp.Or(tools[i].Title, tools[i].Tool)
	}
	if err := c.calls.add(ctx, r); err != nil {
		return "", err
	}
	c.runner.run(ctx, c, r.ID, "", func(ctx context.Context) (*mcpruntime.Result, error) {
		return c.CallTool(ctx, &mcpruntime.Call{ID: r.ID, Name: name, Arguments: arguments, Pause: true})
	})
	return r.ID, nil
}

// makeRoom returns the next call's number.
func (c *conversation) makeRoom(ctx context.Context) (int, error) {
	records, err := c.calls.list(ctx)
	if err != nil || len(records) == 0 {
		return 1, err
	}
	count := len(records)
	for i := count - 1; i >= 0 && count >= maxCalls; i-- {
		at, err := statusOf(ctx, c.Session, records[i])
		if err != nil {
			return 0, err
		}
		if at.outcome == nil {
			continue
		}
		if _, err := c.calls.update(ctx, records[i].ID, func(r *callRecord) { r.Removed = true }); err != nil {
			return 0, err
		}
		count--
	}
	if count >= maxCalls {
		return 0, &userError{http.StatusTooManyRequests, fmt.Sprintf("You have %d open calls. Answer or cancel one first.", count)}
	}
	return records[0].Number + 1, nil
}

// answer goes on with a call. If two answers race, the runtime lets one through.
func (c *conversation) answer(ctx context.Context, id, questionID string, given answer) error {
	r, _, err := c.calls.get(ctx, id)
	if err != nil {
		return err
	}
	if r.live(questionID) != nil {
		return c.calls.answerLive(ctx, id, questionID, given)
	}
	at, err := statusOf(ctx, c.Session, r)
	if err != nil {
		return err
	}
	for _, question := range at.questions() {
		if question.ID == questionID {
			response, err := question.Validate(given.response())
			if err != nil {
				return &userError{http.StatusBadRequest, invalidAnswer(err.Error())}
			}
			return c.resume(ctx, at.waiting, map[string]elicitation.Response{questionID: response})
		}
	}
	return errAnswered
}

func (c *conversation) resume(ctx context.Context, paused *mcpruntime.PausedCall, answers map[string]elicitation.Response) error {
	_, err := c.calls.update(ctx, paused.Call.ID, func(r *callRecord) {
		r.Pause, r.Problem, r.BusyWith, r.BusyUntil = paused.ID, "", paused.ID, time.Now().Add(busyFor)
	})
	if err != nil {
		return err
	}
	c.runner.run(ctx, c, paused.Call.ID, paused.ID, func(ctx context.Context) (*mcpruntime.Result, error) {
		return c.Resume(ctx, &mcpruntime.Resumption{ID: paused.ID, Answers: answers, Pause: true})
	})
	return nil
}

// cancel ends a call, whichever replica has it.
func (c *conversation) cancel(ctx context.Context, id string) error {
	_, err := c.calls.update(ctx, id, func(r *callRecord) {
		if r.Pause == "" && r.Outcome == nil { // The runtime cannot reach a call that has never paused.
			r.Outcome = cancelled(true)
		}
	})
	if err != nil {
		return err
	}
	paused, err := c.PausedCalls(ctx)
	for _, p := range paused {
		if p.Call.ID == id {
			err = errors.Join(err, c.CancelPaused(ctx, p.ID))
		}
	}
	if errors.Is(err, mcpruntime.ErrNotFound) { // It has moved on since it was listed.
		return c.cancel(ctx, id)
	}
	return err
}

// activity returns the user's calls, newest first. It also looks at each task that
// is due, so a task is followed for as long as a page is open.
func (c *conversation) activity(ctx context.Context) ([]callView, error) {
	records, err := c.calls.list(ctx)
	if err != nil {
		return nil, err
	}
	views := make([]callView, len(records))
	for i, r := range records {
		at, err := statusOf(ctx, c.Session, r)
		if p := at.waiting; p != nil && len(p.Questions) == 0 && time.Since(r.BusyUntil) >= p.PollAfter {
			err = c.resume(ctx, p, nil)
		}
		if err != nil {
			return nil, err
		}
		views[i] = callViewOf(r, at)
	}
	return views, nil
}
