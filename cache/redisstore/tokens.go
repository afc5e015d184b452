package redisstore

import (
	"bytes"
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// swapSealed replaces the value ARGV[1] of KEYS[1] with ARGV[2], where empty
// stands for none. ARGV[3] is the lifetime in milliseconds, 0 for none or KEEPTTL.
// No two sealed values are equal, so finding ARGV[2] there means that go-redis has
// sent the script again after losing the answer.
const swapSealed = `
local value = redis.call('GET', KEYS[1]) or ''
if value ~= ARGV[1] then
	return (value ~= '' and value == ARGV[2]) and 1 or 0
end
if ARGV[2] == '' then
	redis.call('DEL', KEYS[1])
elseif ARGV[3] == '0' then
	redis.call('SET', KEYS[1], ARGV[2])
elseif ARGV[3] == 'KEEPTTL' then
	redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
else
	redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
end
return 1`

// A TokenStore is an [oauth.Store] that encrypts its values.
//
// The refresh lock is a lease inside the login, changed by compare-and-swap. A
// holder that dies is succeeded, and one that stalls cannot overwrite its
// successor. A value that cannot be decrypted is an error, never a logout, and is
// not replaced: a replica with the wrong key harms nobody else.
type TokenStore struct {
	store *Store
	keys  keyring
}

// Tokens returns the store for oauth.Options.Store. Each key is 32 random bytes.
// The first encrypts, and all decrypt. To change keys while replicas run, give
// all of them (old, new), then all (new, old), call [TokenStore.Rekey] once, and
// drop the old key.
func (s *Store) Tokens(keys ...[]byte) (*TokenStore, error) {
	ring, err := newKeyring(keys)
	if err != nil {
		return nil, err
	}
	return &TokenStore{s, ring}, nil
}

func (t *TokenStore) key(name string) string { return t.store.opts.Prefix + "login:" + name }

// read returns nil for both if the key is missing.
func (t *TokenStore) read(ctx context.Context, key string) (value, sealed []byte, err error) {
	sealed, err = t.store.get(ctx, key)
	if errors.Is(err, redis.Nil) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	if value, err = t.keys.open(key, sealed); err != nil {
		return nil, nil, badValue(key, err)
	}
	return value, sealed, nil
}

// Load implements [oauth.Store].
func (t *TokenStore) Load(ctx context.Context, key string) ([]byte, error) {
	value, _, err := t.read(ctx, t.key(key))
	return value, err
}

// Swap implements [oauth.Store].
func (t *TokenStore) Swap(ctx context.Context, change *oauth.Change) (swapped bool, err error) {
	key := t.key(change.Key)
	var next []byte
	if change.New != nil {
		if next, err = t.keys.seal(key, change.New); err != nil {
			return false, err
		}
	}
	var lifetime int64
	if change.TTL != 0 {
		lifetime = milliseconds(max(change.TTL, 1))
	}
	// Redis compares ciphertext, which can change while the value does not.
	for {
		value, sealed, err := t.read(ctx, key)
		if err != nil || !bytes.Equal(value, change.Old) {
			return false, err
		}
		if swapped, err := t.store.eval(ctx, swapSealed, key, sealed, next, lifetime); swapped || err != nil {
			return swapped, err
		}
	}
}
