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
	const step, late = time.Second, 500 * time.Millisecond
	ctx, cancel := context.WithCancelCause(parent)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for excused := 0; limit > 0; {
			began, pause := time.Now(), min(step, limit)
			if wait.Sleep(ctx, pause) != nil {
				return
			}
			// A machine so busy that every step is late must still reach the limit.
			if time.Since(began) > pause+late && excused < 10 {
				excused++
				continue
			}
			limit -= pause
		}
		cancel(context.DeadlineExceeded)
	}()
	return ctx, func() { cancel(nil); <-done }
}
