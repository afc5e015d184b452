// Package wait has the ways in which this module waits: for a time, for a
// channel, for work to end, for a change, and between retries.
package wait

import (
	"context"
	"time"
)

// For waits to receive from done, or returns the context's cause.
func For(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Sleep waits for d, or returns the context's cause.
func Sleep(ctx context.Context, d time.Duration) error {
	return SleepOr(ctx, d, nil)
}

// SleepOr is Sleep, cut short without an error by a receive from wake.
func SleepOr(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	if d <= 0 {
		return context.Cause(ctx)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// Signal wakes the receiver of a channel that has room for one. It never blocks.
func Signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
