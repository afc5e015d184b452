package redisstore

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrUnavailable means that Redis did not answer in time.
	ErrUnavailable = errors.New("redisstore: Redis is unavailable")
	// ErrNewerFormat means that a later release wrote the value. It is left as it is.
	ErrNewerFormat = errors.New("written by a newer version of mcpmoor")
	// ErrUnknownKey means that a login was encrypted with none of the keys given
	// to [Store.Tokens]. It is left as it is.
	ErrUnknownKey = errors.New("encrypted with a key that this process does not have")
)

// Options configures a Store. Nil means the defaults.
type Options struct {
	// Prefix starts every Redis key. Empty means "mcpmoor:". Logins are bound to
	// it: they cannot be read after a move to another.
	Prefix string
	// Timeout bounds one exchange with Redis, retries included. Zero or less
	// means a second.
	Timeout time.Duration
	// CacheMaxAge is how long a cache entry lasts. Zero or less means seven days.
	CacheMaxAge time.Duration
	// CacheMaxEntryBytes bounds one cache entry. Zero or less means 16 MiB.
	CacheMaxEntryBytes int
	// Logger is told when Redis goes away and when it is back. Nil discards that.
	Logger *slog.Logger

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// A Store is one Redis, as one process uses it. It is safe for concurrent use,
// starts no goroutine and needs no closing.
type Store struct {
	client   redis.UniversalClient
	opts     Options
	breakers *breakers
}

// New returns a Store on client, which the host closes last of all. It does no
// I/O, so a service can start while Redis is down.
//
// The client must have ContextTimeoutEnabled set, or nothing would bound the
// wait for a stalled Redis. It must not read from Redis replicas or from a
// client-side cache, where a revoked approval or a spent token could linger.
func New(client redis.UniversalClient, opts *Options) (*Store, error) {
	if err := checkClient(client); err != nil {
		return nil, err
	}
	s := &Store{client: client}
	if opts != nil {
		s.opts = *opts
	}
	o := &s.opts
	o.Prefix = cmp.Or(o.Prefix, "mcpmoor:")
	o.Timeout = cmp.Or(max(o.Timeout, 0), time.Second)
	o.CacheMaxAge = cmp.Or(max(o.CacheMaxAge, 0), 7*24*time.Hour)
	o.CacheMaxEntryBytes = cmp.Or(max(o.CacheMaxEntryBytes, 0), 16<<20)
	s.breakers = newBreakers(o.Timeout, cmp.Or(o.Logger, slog.New(slog.DiscardHandler)))
	return s, nil
}

func checkClient(client redis.UniversalClient) error {
	deadlines, stale := true, false
	switch c := client.(type) {
	case nil:
		return errors.New("redisstore: New needs a client")
	case *redis.Client:
		o := c.Options()
		deadlines, stale = o.ContextTimeoutEnabled, o.ClientSideCache != nil || o.ClientSideCacheConfig != nil
	case *redis.ClusterClient:
		o := c.Options()
		deadlines, stale = o.ContextTimeoutEnabled, o.ReadOnly
	case *redis.Ring:
		return errors.New("redisstore: a Ring moves keys when a shard is down, which would lose logins; use a Client or a ClusterClient")
	}
	switch {
	case !deadlines:
		return errors.New("redisstore: set ContextTimeoutEnabled in the client's options, so that a stalled Redis cannot hold up calls")
	case stale:
		return errors.New("redisstore: the client reads from replicas or from a client-side cache, which may be out of date; give it one that does not")
	}
	return nil
}

// hashedKey names a value whose own name may be any string.
func (s *Store) hashedKey(kind, name string) string {
	sum := sha256.Sum256([]byte(name))
	return s.opts.Prefix + kind + ":" + hex.EncodeToString(sum[:])
}

// milliseconds rounds up, because Redis refuses an expiry of zero.
func milliseconds(d time.Duration) int64 { return int64((d-1)/time.Millisecond) + 1 }
