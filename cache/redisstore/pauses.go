package redisstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// A paused call is the hash KEYS[1], with a revision, an expiry and a sealed
// value. KEYS[2] is a sorted set of the tenant's calls that have not ended, by
// expiry. Times are the client's, in Unix milliseconds.
const luaPause = luaNewer + `
local revision, value, expires, now, ended = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5] == '1'
local function put()
	local life = math.max(expires - now, 1)
	redis.call('HSET', KEYS[1], 'revision', revision, 'expires', ARGV[3], 'value', value)
	redis.call('PEXPIRE', KEYS[1], life)
	if ended then
		redis.call('ZREM', KEYS[2], KEYS[1])
		return 1
	end
	redis.call('ZADD', KEYS[2], ARGV[3], KEYS[1])
	if redis.call('PTTL', KEYS[2]) < life then redis.call('PEXPIRE', KEYS[2], life) end
	return 1
end
`

// The scripts return 1 too for a write that go-redis repeats after losing the reply.
const (
	createPause = luaPause + `
if redis.call('EXISTS', KEYS[1]) == 1 then return 1 end
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', ARGV[4])
if redis.call('ZCARD', KEYS[2]) >= tonumber(ARGV[6]) then return 0 end
return put()`

	swapPause = luaPause + `
local old = redis.call('HMGET', KEYS[1], 'revision', 'expires', 'value')
if old[3] == value then return 1 end
if newer(old[3]) or tonumber(old[1]) ~= tonumber(revision) - 1 or tonumber(old[2]) <= now then return 0 end
return put()`
)

// Pauses returns the store for SessionOptions.Pauses, which encrypts the calls.
// Keys are as for [Store.Tokens]. Rekey does not touch paused calls: keep an old
// key until those that it encrypted have expired.
//
// A call can run twice if Redis loses a write that it has acknowledged. Set
// appendfsync to always, and mind that a failover can lose the latest writes.
func (s *Store) Pauses(keys ...[]byte) (pause.Store, error) {
	ring, err := newKeyring(keys)
	if err != nil {
		return nil, err
	}
	return pauseStore{s, ring}, nil
}

type pauseStore struct {
	*Store
	keys keyring
}

// pauseHeader is a line of JSON before the entry's data, and is sealed with it.
type pauseHeader struct {
	ID       []byte    `json:"id"`
	Revision int64     `json:"revision"`
	Ended    bool      `json:"ended,omitempty"`
	Expires  time.Time `json:"expires"`
}

func (p pauseStore) index(tenant string) string { return p.indexKey("paused", tenant) }

func (p pauseStore) write(ctx context.Context, script string, e *pause.Entry, limit int) (bool, error) {
	index := p.index(e.Tenant)
	key := memberKey(index, e.ID)
	line, err := json.Marshal(pauseHeader{[]byte(e.ID), e.Revision, e.Ended, e.Expires.UTC()})
	if err != nil {
		return false, err
	}
	sealed, err := p.keys.seal(key, slices.Concat(line, []byte("\n"), e.Data))
	if err != nil {
		return false, err
	}
	done, err := p.evalIndexed(ctx, script, key, index, e.Revision, sealed, e.Expires.UnixMilli(), time.Now().UnixMilli(), e.Ended, limit)
	return done == 1, err
}

func (p pauseStore) Create(ctx context.Context, entry *pause.Entry, limit int) error {
	done, err := p.write(ctx, createPause, entry, limit)
	if err == nil && !done {
		return pause.ErrTooMany
	}
	return err
}

func (p pauseStore) Swap(ctx context.Context, entry *pause.Entry) (bool, error) {
	return p.write(ctx, swapPause, entry, 0)
}

func (p pauseStore) Get(ctx context.Context, tenant, id string) (*pause.Entry, error) {
	key := memberKey(p.index(tenant), id)
	var value *redis.StringCmd
	if err := p.exchange(ctx, key, func(ctx context.Context) error {
		value = p.client.HGet(ctx, key, "value")
		return value.Err()
	}); err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	return p.decode(tenant, key, value)
}

func (p pauseStore) decode(tenant, key string, value *redis.StringCmd) (*pause.Entry, error) {
	sealed, err := value.Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, pause.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	plain, err := p.keys.open(key, sealed)
	if err != nil {
		return nil, badValue(key, err)
	}
	line, data, _ := bytes.Cut(plain, []byte("\n"))
	var h pauseHeader
	if json.Unmarshal(line, &h) != nil {
		return nil, badValue(key, errDamaged)
	}
	if !time.Now().Before(h.Expires) {
		return nil, pause.ErrNotFound
	}
	return &pause.Entry{Tenant: tenant, ID: string(h.ID), Revision: h.Revision, Data: data, Ended: h.Ended, Expires: h.Expires}, nil
}

func (p pauseStore) List(ctx context.Context, tenant string) (entries []*pause.Entry, unread error) {
	index := p.index(tenant)
	var keys []string
	if err := p.exchange(ctx, index, func(ctx context.Context) (err error) {
		keys, err = p.client.ZRangeArgs(ctx, redis.ZRangeArgs{Key: index, ByScore: true, Start: strconv.FormatInt(time.Now().UnixMilli(), 10), Stop: "+inf"}).Result()
		return err
	}); err != nil {
		return nil, err
	}
	for page := range slices.Chunk(keys, pageSize) {
		pipe, values := p.client.Pipeline(), make([]*redis.StringCmd, len(page))
		for i, key := range page {
			values[i] = pipe.HGet(ctx, key, "value")
		}
		if err := p.exec(ctx, index, pipe); err != nil && !errors.Is(err, redis.Nil) {
			return nil, err
		}
		for i, value := range values {
			switch entry, err := p.decode(tenant, page[i], value); {
			case err == nil && !entry.Ended:
				entries = append(entries, entry)
			case !errors.Is(err, pause.ErrNotFound):
				unread = errors.Join(unread, err)
			}
		}
	}
	return entries, unread
}
