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

// probePause is the pause after a failed exchange. It is far below oauth's refresh
// lease, so a token that could not be saved is in Redis before anyone takes over.
const probePause = 250 * time.Millisecond

// breakers holds a breaker for each server, so that one stalled shard of a cluster
// does not fail the others.
type breakers struct {
	timeout time.Duration
	logger  *slog.Logger
	// topology guards the search for a cluster's shards, which may ask several nodes.
	topology *breaker

	mu     sync.Mutex
	byAddr map[string]*breaker
}

func newBreakers(timeout time.Duration, logger *slog.Logger) *breakers {
	return &breakers{timeout: timeout, logger: logger, topology: &breaker{timeout: 2 * timeout, logger: logger}, byAddr: map[string]*breaker{}}
}

// of returns the breaker of a cluster's shard or, for "", of the one server.
func (all *breakers) of(addr string) *breaker {
	all.mu.Lock()
	defer all.mu.Unlock()
	b := all.byAddr[addr]
	if b == nil {
		b = &breaker{timeout: all.timeout, logger: all.logger}
		if addr != "" {
			b.logger = b.logger.With("shard", addr)
		}
		all.byAddr[addr] = b
	}
	return b
}

// A breaker bounds each exchange with one server. While that is down, it lets one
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
	// One caller's own deadline says nothing about Redis. A socket's deadline can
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
