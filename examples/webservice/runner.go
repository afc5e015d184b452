package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A replica says every heartbeat that it still runs a call, and counts as gone after busyFor.
const (
	heartbeat = time.Second
	busyFor   = 5 * time.Second
)

// A runner runs calls apart from the requests that began them, so that a page
// which is closed stops nothing, and a slow tool holds none of a browser's six
// connections.
type runner struct {
	log     *slog.Logger
	running sync.WaitGroup
}

// run takes a call to its next pause or its end. Resumed is the id of the pause
// that it goes on from, if any.
func (r *runner) run(ctx context.Context, c *conversation, id, resumed string, call func(context.Context) (*mcpruntime.Result, error)) {
	ctx = context.WithoutCancel(ctx)
	r.running.Go(func() {
		calling, stop := context.WithCancel(ctx)
		var beating sync.WaitGroup
		beating.Go(func() {
			stayBusy(calling, c.calls, id, resumed)
			stop()
		})
		res, _ := call(calling) // The Result carries that error too.
		stop()
		beating.Wait()
		if needsAnOperator(res.Err) {
			r.log.Warn("a call failed", "call", id, "error", res.Err)
		}
		for attempt := 1; ; attempt++ {
			err := record(ctx, c, id, resumed, res)
			if err == nil {
				return
			}
			if attempt == 5 {
				r.log.Warn("the end of a call could not be stored", "call", id, "error", err)
				return
			}
			time.Sleep(heartbeat)
		}
	})
}

// stayBusy returns when ctx ends, or the call has been cancelled.
func stayBusy(ctx context.Context, calls callLog, id, resumed string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
		}
		r, err := calls.update(ctx, id, func(r *callRecord) { r.BusyWith, r.BusyUntil = resumed, time.Now().Add(busyFor) })
		if err == nil && r.Outcome != nil {
			return
		}
	}
}

// record stores what a run came to.
func record(ctx context.Context, c *conversation, id, resumed string, res *mcpruntime.Result) error {
	var ended *outcome
	var problem string
	switch {
	case res.Paused != nil:
	case resumed == "":
		ended = outcomeOf(res)
	default: // It may have lost a race, or failed before sending. The runtime knows.
		p, err := c.LookupPaused(ctx, resumed)
		if err != nil {
			return err
		}
		if p.State == mcpruntime.PauseWaiting {
			problem = outcomeOf(res).Text
		} else if p.State == mcpruntime.PauseEnded && p.Result != nil {
			ended = outcomeOf(p.Result)
		}
	}
	r, err := c.calls.update(ctx, id, func(r *callRecord) {
		if r.BusyWith == resumed {
			r.BusyUntil, r.Problem = time.Now(), problem
		}
		if res.Paused != nil && r.Pause == resumed {
			r.Pause = res.Paused.ID
		}
		if r.Outcome == nil {
			r.Outcome = ended
		}
	})
	if err == nil && res.Paused != nil && r.Outcome != nil { // It may have been cancelled as it paused.
		return c.cancel(ctx, id)
	}
	return err
}
