package wait

import (
	"context"
	"time"
)

// Within waits up to d to receive from done, and reports whether it did.
func Within(done <-chan struct{}, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}

// Grace returns how much longer to wait for an answer, now that a timer for due
// has fired. It is zero unless the timer is late. A late timer shows that the
// process was not running (stopped, suspended or starved), so the answer may
// have arrived in time and still be unread.
func Grace(due time.Time) time.Duration {
	late := time.Since(due)
	if late < 50*time.Millisecond {
		return 0
	}
	return min(max(late, 250*time.Millisecond), 2*time.Second)
}

// GraceAfter is Grace for a context that has ended. It is zero unless the
// deadline ended it.
func GraceAfter(ctx context.Context) time.Duration {
	if due, ok := ctx.Deadline(); ok && ctx.Err() == context.DeadlineExceeded {
		return Grace(due)
	}
	return 0
}
