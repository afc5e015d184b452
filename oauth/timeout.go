package oauth

import (
	"context"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// withRunningTimeout is context.WithTimeout for time in which the process runs.
//
// When a stopped process goes on, its timers fire before it has read what came
// meanwhile, and the answer to a refresh is the only copy of the new token. So
// the limit passes in steps, and a step that ends late does not count. Afterwards
// context.Cause is context.DeadlineExceeded.
func withRunningTimeout(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	const step, maxLateSteps = time.Second, 10 // A machine so busy that every step is late must still reach the limit.
	ctx, cancel := context.WithCancelCause(parent)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for lateSteps := 0; limit > 0; {
			pause := min(step, limit)
			due := time.Now().Add(pause)
			switch {
			case wait.Sleep(ctx, pause) != nil:
				return
			case wait.Grace(due) > 0 && lateSteps < maxLateSteps:
				lateSteps++
			default:
				limit -= pause
			}
		}
		cancel(context.DeadlineExceeded)
	}()
	return ctx, func() { cancel(nil); <-done }
}
