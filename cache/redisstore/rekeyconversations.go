package redisstore

import (
	"cmp"
	"context"
)

// These replace the sealed value ARGV[1] of the conversation KEYS[1] with ARGV[2], if
// it is still there. One that a replica has written since has the first key already.
const (
	resealRecord = `
if redis.call('LINDEX', KEYS[1], ARGV[3]) ~= ARGV[1] then return 0 end
redis.call('LSET', KEYS[1], ARGV[3], ARGV[2])
return 1`

	resealSummary = `
if redis.call('HGET', KEYS[2], KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[2], KEYS[1], ARGV[2])
return 1`
)

// RekeyConversations is [TokenStore.Rekey] for conversations: it encrypts with the
// first key whatever has another, and returns how many conversations it changed.
func (s *Store) RekeyConversations(ctx context.Context, keys ...[]byte) (changed int, err error) {
	ring, err := newKeyring(keys)
	if err != nil {
		return 0, err
	}
	c := conversationStore{s, ring}
	indexes, err := c.indexes(ctx)
	if err != nil {
		return 0, err
	}
	var unreadable error
	for _, index := range indexes {
		var summaries map[string]string
		if err := s.exchange(ctx, index, func(ctx context.Context) (err error) {
			summaries, err = s.client.HGetAll(ctx, index).Result()
			return err
		}); err != nil {
			return changed, err
		}
		for key, summary := range summaries {
			r := resealing{store: c, key: key, index: index}
			err := r.conversation(ctx, summary)
			if r.changed {
				changed++
			}
			if err != nil && !isUnreadable(err) {
				return changed, err
			}
			unreadable = cmp.Or(unreadable, err)
		}
	}
	return changed, unreadable
}

// A resealing gives one conversation the first key.
type resealing struct {
	store      conversationStore
	key, index string
	changed    bool
}

func (r *resealing) conversation(ctx context.Context, summary string) error {
	if err := r.replace(ctx, resealSummary, r.index, summary, 0); err != nil {
		return err
	}
	for from := int64(0); ; from += pageSize {
		var page []string
		if err := r.store.exchange(ctx, r.key, func(ctx context.Context) (err error) {
			page, err = r.store.client.LRange(ctx, r.key, from, from+pageSize-1).Result()
			return err
		}); err != nil {
			return err
		}
		for i, record := range page {
			if err := r.replace(ctx, resealRecord, r.key, record, from+int64(i)); err != nil {
				return err
			}
		}
		if len(page) < pageSize {
			return nil
		}
	}
}

// replace seals anew a value that is bound to the Redis key boundTo.
func (r *resealing) replace(ctx context.Context, script, boundTo, sealed string, position int64) error {
	keys := r.store.keys
	if keys.current([]byte(sealed)) {
		return nil
	}
	value, err := keys.open(boundTo, []byte(sealed))
	if err != nil {
		return badValue(r.key, err)
	}
	next, err := keys.seal(boundTo, value)
	if err != nil {
		return err
	}
	done, err := r.store.evalIndexed(ctx, script, r.key, r.index, sealed, next, position)
	r.changed = r.changed || done == 1
	return err
}
