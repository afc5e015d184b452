package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// exchange runs a command on key under the breaker of the server that has it.
func (s *Store) exchange(ctx context.Context, key string, command func(context.Context) error) error {
	var addr string
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		err := s.breakers.topology.do(ctx, func(ctx context.Context) (err error) {
			addr, err = s.shardOf(ctx, cluster, key)
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.breakers.of(addr).do(ctx, command)
}

// shardOf returns the address of the master that has key. That takes no I/O once
// go-redis knows the topology. Until then it asks a node at random, which may be
// the stalled one, so the first tries are short.
func (s *Store) shardOf(ctx context.Context, cluster *redis.ClusterClient, key string) (string, error) {
	for limits := (wait.Backoff{First: max(s.opts.Timeout/16, 1), Max: s.opts.Timeout}); ; {
		limit := limits.Next()
		try, cancel := context.WithTimeout(ctx, limit)
		began := time.Now()
		node, err := cluster.MasterForKey(try, key)
		cancel()
		switch {
		case err == nil:
			return node.Options().Addr, nil
		case ctx.Err() != nil || limit == limits.Max || time.Since(began) < limit/2:
			return "", err
		}
	}
}

// get returns redis.Nil for a missing key.
func (s *Store) get(ctx context.Context, key string) (value []byte, err error) {
	err = s.exchange(ctx, key, func(ctx context.Context) (err error) {
		value, err = s.client.Get(ctx, key).Bytes()
		return err
	})
	return value, err
}

// eval runs a script that returns 0 or 1. Writes are rare and the scripts short,
// so they are sent whole, and a restarted Redis needs no priming.
func (s *Store) eval(ctx context.Context, script, key string, args ...any) (done bool, err error) {
	err = s.exchange(ctx, key, func(ctx context.Context) (err error) {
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
