package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Rekey encrypts with the first key every login that has another, and returns how
// many it changed. It is safe while replicas run, and may be run again. It goes on
// past a login that it cannot read, and leaves that alone. After a nil error, no
// login needs another key, provided that no replica still encrypts with one.
func (t *TokenStore) Rekey(ctx context.Context) (changed int, err error) {
	keys, err := t.allKeys(ctx)
	if err != nil {
		return 0, err
	}
	var failed int
	var first error
	for _, key := range keys {
		switch done, err := t.reseal(ctx, key); {
		case done:
			changed++
		case isUnreadable(err):
			if failed++; first == nil {
				first = err
			}
		case err != nil:
			return changed, err
		}
	}
	if failed > 0 {
		return changed, fmt.Errorf("%w (unreadable logins in all: %d)", first, failed)
	}
	return changed, nil
}

func isUnreadable(err error) bool {
	return errors.Is(err, ErrUnknownKey) || errors.Is(err, ErrNewerFormat) || errors.Is(err, errDamaged)
}

func (t *TokenStore) reseal(ctx context.Context, key string) (bool, error) {
	for {
		value, sealed, err := t.read(ctx, key)
		if err != nil || sealed == nil || t.keys.current(sealed) {
			return false, err
		}
		next, err := t.keys.seal(key, value)
		if err != nil {
			return false, err
		}
		if done, err := t.store.eval(ctx, swapSealed, key, sealed, next, "KEEPTTL"); done || err != nil {
			return done, err
		}
	}
}

// allKeys lists the Redis keys of the logins, perhaps some twice.
func (t *TokenStore) allKeys(ctx context.Context) ([]string, error) {
	cluster, ok := t.store.client.(*redis.ClusterClient)
	if !ok {
		return t.scan(ctx, t.store.client, "")
	}
	var mu sync.Mutex
	var all []string
	err := cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		keys, err := t.scan(ctx, node, node.Options().Addr)
		mu.Lock()
		defer mu.Unlock()
		all = append(all, keys...)
		return err
	})
	return all, err
}

func (t *TokenStore) scan(ctx context.Context, node redis.Cmdable, addr string) (keys []string, err error) {
	pattern := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(t.key("")) + "*"
	for cursor := uint64(0); ; {
		err = t.store.breakers.of(addr).do(ctx, func(ctx context.Context) (err error) {
			var page []string
			page, cursor, err = node.Scan(ctx, cursor, pattern, 500).Result()
			keys = append(keys, page...)
			return err
		})
		if err != nil || cursor == 0 {
			return keys, err
		}
	}
}
