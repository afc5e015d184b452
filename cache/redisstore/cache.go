package redisstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/cache"
)

// writeEntry sets KEYS[1] to ARGV[1] for ARGV[2] milliseconds, or deletes it if
// ARGV[1] is empty. It returns 0 if the entry is of a newer format.
const writeEntry = luaNewer + `
if newer(redis.call('GETRANGE', KEYS[1], 0, 63)) then return 0 end
if ARGV[1] == '' then
	redis.call('DEL', KEYS[1])
else
	redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return 1`

// Cache returns the store for ManagerOptions.Cache. Its entries expire, and
// Redis's maxmemory bounds their sum. Every failure of Get is a [cache.ErrMiss]
// that also wraps its cause.
func (s *Store) Cache() cache.Store { return cacheStore{s} }

type cacheStore struct{ *Store }

func (c cacheStore) Get(ctx context.Context, key string) ([]byte, error) {
	value, err := c.get(ctx, c.hashedKey("cache", key))
	if errors.Is(err, redis.Nil) {
		return nil, cache.ErrMiss
	}
	if err == nil {
		value, err = payload(value)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", cache.ErrMiss, err)
	}
	return value, nil
}

func (c cacheStore) Put(ctx context.Context, key string, value []byte) error {
	if len(value) > c.opts.CacheMaxEntryBytes {
		return fmt.Errorf("%w: %d bytes, and CacheMaxEntryBytes is %d", cache.ErrTooLarge, len(value), c.opts.CacheMaxEntryBytes)
	}
	return c.writeUnlessNewer(ctx, writeEntry, c.hashedKey("cache", key), withHeader(value), milliseconds(c.opts.CacheMaxAge))
}

func (c cacheStore) Delete(ctx context.Context, key string) error {
	return c.writeUnlessNewer(ctx, writeEntry, c.hashedKey("cache", key), "")
}
