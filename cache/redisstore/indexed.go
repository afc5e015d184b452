package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/internal/digest"
)

// Paused calls and conversations each have a key of their own, and a place in
// their owner's index. The two change in one script, so they share a hash tag,
// which keeps them on one shard of a cluster.

// pageSize bounds the values that one exchange reads.
const pageSize = 128

func (s *Store) indexKey(kind, owner string) string {
	return s.opts.Prefix + kind + ":{" + digest.Of([]byte(owner)).String() + "}"
}

func memberKey(index, id string) string { return index + ":" + digest.Of([]byte(id)).String()[:32] }

// evalIndexed runs a script on a key and its index.
func (s *Store) evalIndexed(ctx context.Context, script, key, index string, args ...any) (result int64, err error) {
	err = s.exchange(ctx, key, func(ctx context.Context) (err error) {
		result, err = s.client.Eval(ctx, script, []string{key, index}, args...).Int64()
		return err
	})
	return result, err
}

// exec sends commands whose keys are on the same shard as key.
func (s *Store) exec(ctx context.Context, key string, pipe redis.Pipeliner) error {
	return s.exchange(ctx, key, func(ctx context.Context) error {
		_, err := pipe.Exec(ctx)
		return err
	})
}
