package mcpruntime

import (
	"math/rand/v2"
	"time"
)

const (
	// A call waits out a delay this short; it fails at once during a longer one.
	patience = 250 * time.Millisecond
	// A connection that lasted this long was not part of a crash loop.
	healthyUptime = 30 * time.Second
	// A process that fails this often in a row is left alone for crashLoopPause.
	crashLoopLimit = 8
	crashLoopPause = 5 * time.Minute
	maxRetryDelay  = 30 * time.Second
)

// backoff spaces the attempts to reach a server that keeps failing.
type backoff struct {
	failures int // in a row; an answered call or a long uptime ends the row
	until    time.Time
}

func (b *backoff) fail(launches bool, retryAfter time.Duration) {
	b.failures++
	b.until = time.Now().Add(max(jitter(retryDelay(b.failures, launches)), min(retryAfter, crashLoopPause)))
}

// retryDelay is the wait after a number of failures in a row. Dialling is cheap
// beside launching, so it gets more immediate tries and no crash-loop limit.
func retryDelay(failures int, launches bool) time.Duration {
	if !launches {
		failures -= 2
	}
	switch {
	case failures <= 1:
		return 0
	case failures == 2:
		return 200 * time.Millisecond
	case launches && failures >= crashLoopLimit:
		return crashLoopPause
	}
	return min(time.Second<<min(failures-3, 5), maxRetryDelay)
}

// jitter returns between 80% and 120% of d.
func jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.8 + 0.4*rand.Float64()))
}
