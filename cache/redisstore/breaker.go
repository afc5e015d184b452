package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// probePause is the rest after a failed exchange. It is far below oauth's refresh
// lease, so a token that could not be saved is in Redis before anyone takes over.
const probePause = 250 * time.Millisecond

// A breaker bounds each exchange with Redis. While Redis is down, it lets one
// through at a time and fails the others at once.
type breaker struct {
	timeout time.Duration
	logger  *slog.Logger

	mu      sync.Mutex // a leaf: nothing is called under it
	down    error      // nil while Redis answers
	probeAt time.Time
	probing bool
}

// do runs exchange. An error that Redis itself gave, such as redis.Nil, is
// returned as it is.
func (b *breaker) do(ctx context.Context, exchange func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	probe, err := b.admit()
	if err != nil {
		return err
	}
	if probe {
		defer b.endProbe()
	}
	bounded, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	err = exchange(bounded)
	if _, answered := errors.AsType[redis.Error](err); answered || err == nil {
		b.record(nil)
		return err
	}
	// One caller's impatience says nothing about Redis. A socket's deadline can
	// fire just ahead of the context's.
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	b.record(err)
	return err
}

func (b *breaker) admit() (probe bool, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.down == nil || b.probing || time.Now().Before(b.probeAt) {
		return false, b.down
	}
	b.probing = true
	return true, nil
}

func (b *breaker) endProbe() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probing = false
}

func (b *breaker) record(err error) {
	b.mu.Lock()
	wasDown := b.down != nil
	b.down, b.probeAt = err, time.Now().Add(probePause)
	b.mu.Unlock()
	switch {
	case err != nil && !wasDown:
		b.logger.Warn("redisstore: Redis has stopped answering", "error", err)
	case err == nil && wasDown:
		b.logger.Info("redisstore: Redis is answering again")
	}
}
