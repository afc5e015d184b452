package redisstore

import (
	"context"
	"errors"

	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
)

// A conversation is the list KEYS[1] of sealed records. KEYS[2] is a hash of the
// caller's sealed summaries. A script returns the list's length, or one of these.
const (
	resultMissing  = 0
	resultConflict = -1
	resultTooMany  = -2
	resultNewer    = -3
)

const (
	// appendRecord adds the record ARGV[1] to a list of length ARGV[3], which is zero
	// for a new one. It knows a write that go-redis repeats after losing the reply.
	appendRecord = `
local at, limit, length = tonumber(ARGV[3]), tonumber(ARGV[4]), redis.call('LLEN', KEYS[1])
if length == at + 1 and redis.call('LINDEX', KEYS[1], at) == ARGV[1] then return length end
if length == 0 and limit == 0 then return 0 end
if length ~= at then return -1 end
if length == 0 and redis.call('HLEN', KEYS[2]) >= limit then return -2 end
if ARGV[2] ~= '' then redis.call('HSET', KEYS[2], KEYS[1], ARGV[2]) end
return redis.call('RPUSH', KEYS[1], ARGV[1])`

	deleteConversation = luaNewer + `
if newer(redis.call('HGET', KEYS[2], KEYS[1])) then return -3 end
return redis.call('HDEL', KEYS[2], KEYS[1]) + redis.call('UNLINK', KEYS[1])`
)

// Conversations returns the store for conversation.Options.Store, which encrypts
// messages and events. They never expire. Keys are as for [Store.Tokens], and
// [Store.RekeyConversations] frees an old one.
func (s *Store) Conversations(keys ...[]byte) (conversation.Store, error) {
	ring, err := newKeyring(keys)
	if err != nil {
		return nil, err
	}
	return conversationStore{s, ring}, nil
}

type conversationStore struct {
	*Store
	keys keyring
}

func (c conversationStore) index(caller string) string { return c.indexKey("conversations", caller) }

// callers is a set of every caller's index.
func (c conversationStore) callers() string { return c.opts.Prefix + "conversations" }

func (c conversationStore) Create(ctx context.Context, change *conversation.Change, limit int) (conversation.Position, error) {
	if err := c.exchange(ctx, c.callers(), func(ctx context.Context) error {
		return c.client.SAdd(ctx, c.callers(), c.index(change.Caller)).Err()
	}); err != nil {
		return 0, err
	}
	return c.write(ctx, change, 0, limit)
}

func (c conversationStore) Append(ctx context.Context, change *conversation.Change, at conversation.Position) (conversation.Position, error) {
	return c.write(ctx, change, at, 0)
}

// write makes a new conversation only if limit is not zero.
func (c conversationStore) write(ctx context.Context, change *conversation.Change, at conversation.Position, limit int) (conversation.Position, error) {
	index := c.index(change.Caller)
	key := memberKey(index, string(change.ID))
	record, err := c.keys.seal(key, change.Record)
	var summary []byte
	if err == nil && change.Summary != nil {
		summary, err = c.keys.seal(index, change.Summary)
	}
	if err != nil {
		return 0, err
	}
	return c.run(ctx, appendRecord, key, index, record, summary, int64(at), limit)
}

func (c conversationStore) run(ctx context.Context, script, key, index string, args ...any) (conversation.Position, error) {
	switch result, err := c.evalIndexed(ctx, script, key, index, args...); {
	case err != nil:
		return 0, err
	case result == resultMissing:
		return 0, conversation.ErrNotFound
	case result == resultConflict:
		return 0, conversation.ErrConflict
	case result == resultTooMany:
		return 0, conversation.ErrTooMany
	case result == resultNewer:
		return 0, badValue(key, ErrNewerFormat)
	default:
		return conversation.Position(result), nil
	}
}

func (c conversationStore) Delete(ctx context.Context, caller string, id conversation.ID) error {
	index := c.index(caller)
	_, err := c.run(ctx, deleteConversation, memberKey(index, string(id)), index)
	return err
}

func (c conversationStore) Read(ctx context.Context, caller string, id conversation.ID, after conversation.Position) (records [][]byte, end conversation.Position, err error) {
	key := memberKey(c.index(caller), string(id))
	for {
		from, pipe := int64(after)+int64(len(records)), c.client.TxPipeline()
		page, length := pipe.LRange(ctx, key, from, from+pageSize-1), pipe.LLen(ctx, key)
		if err := c.exec(ctx, key, pipe); err != nil {
			return nil, 0, err
		}
		if length.Val() == 0 {
			return nil, 0, conversation.ErrNotFound
		}
		for _, sealed := range page.Val() {
			record, err := c.keys.open(key, []byte(sealed))
			if err != nil {
				return nil, 0, badValue(key, err)
			}
			records = append(records, record)
		}
		if from+pageSize >= length.Val() {
			return records, conversation.Position(length.Val()), nil
		}
	}
}

func (c conversationStore) List(ctx context.Context, caller string) ([][]byte, error) {
	return c.summaries(ctx, c.index(caller))
}

func (c conversationStore) summaries(ctx context.Context, index string) (summaries [][]byte, err error) {
	var values []string
	err = c.exchange(ctx, index, func(ctx context.Context) (err error) {
		values, err = c.client.HVals(ctx, index).Result()
		return err
	})
	for _, sealed := range values {
		if summary, failed := c.keys.open(index, []byte(sealed)); failed == nil {
			summaries = append(summaries, summary)
		} else {
			err = errors.Join(err, badValue(index, failed))
		}
	}
	return summaries, err
}

func (c conversationStore) indexes(ctx context.Context) (indexes []string, err error) {
	err = c.exchange(ctx, c.callers(), func(ctx context.Context) (err error) {
		indexes, err = c.client.SMembers(ctx, c.callers()).Result()
		return err
	})
	return indexes, err
}

func (c conversationStore) ListAll(ctx context.Context) (all [][]byte, err error) {
	indexes, err := c.indexes(ctx)
	for _, index := range indexes {
		summaries, failed := c.summaries(ctx, index)
		if all = append(all, summaries...); err == nil {
			err = failed
		}
	}
	return all, err
}
