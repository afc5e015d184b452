package redisstore

import (
	"context"
	"fmt"
)

// get returns redis.Nil for a missing key.
func (s *Store) get(ctx context.Context, key string) (value []byte, err error) {
	err = s.breaker.do(ctx, func(ctx context.Context) (err error) {
		value, err = s.client.Get(ctx, key).Bytes()
		return err
	})
	return value, err
}

// eval runs a script that returns 0 or 1. Writes are rare and the scripts short,
// so they are sent whole, and a restarted Redis needs no priming.
func (s *Store) eval(ctx context.Context, script, key string, args ...any) (done bool, err error) {
	err = s.breaker.do(ctx, func(ctx context.Context) (err error) {
		done, err = s.client.Eval(ctx, script, []string{key}, args...).Bool()
		return err
	})
	return done, err
}

// writeUnlessNewer runs a script that returns 0 for a value of a newer format.
func (s *Store) writeUnlessNewer(ctx context.Context, script, key string, args ...any) error {
	done, err := s.eval(ctx, script, key, args...)
	if err == nil && !done {
		return badValue(key, ErrNewerFormat)
	}
	return err
}

func badValue(key string, err error) error { return fmt.Errorf("redisstore: %s: %w", key, err) }
