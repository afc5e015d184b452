package wait

import (
	"math/rand/v2"
	"time"
)

// Backoff gives delays that double from First up to Max.
type Backoff struct {
	First, Max time.Duration

	last time.Duration
}

// Next returns the next delay. Pass it through Jitter where many may retry at once.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	return b.last
}

// Reset makes the next delay First again.
func (b *Backoff) Reset() { b.last = 0 }

// Jitter returns between 80% and 120% of d.
func Jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.8 + 0.4*rand.Float64()))
}
