package cache

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrMiss reports that a key has no usable value.
	ErrMiss = errors.New("cache: miss")
	// ErrTooLarge reports that an entry alone exceeds [Options.MaxBytes].
	ErrTooLarge = errors.New("cache: entry too large")
)

// A Store holds values by key. Any string is a key. A Store is safe for
// concurrent use, and shares no memory with the slices that it takes or returns.
type Store interface {
	// Get returns the value of key, or an error that wraps [ErrMiss].
	Get(ctx context.Context, key string) ([]byte, error)
	// Put replaces the value of key as a whole. On an error the old value stays.
	Put(ctx context.Context, key string, value []byte) error
	// Delete removes key. An absent key is not an error.
	Delete(ctx context.Context, key string) error
}

// Options bound a store. A nil *Options means the defaults.
type Options struct {
	// MaxBytes limits the total size of the entries, each of which counts as
	// its value plus 48 bytes. Zero or less means 64 MiB.
	MaxBytes int64
	// MaxEntries limits the number of entries. Zero or less means 1,024.
	MaxEntries int
	// MaxAge is how long a value is served after it was put. Zero or less means
	// seven days.
	MaxAge time.Duration

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

func (o *Options) withDefaults() Options {
	out := Options{MaxBytes: 64 << 20, MaxEntries: 1024, MaxAge: 7 * 24 * time.Hour}
	if o == nil {
		return out
	}
	if o.MaxBytes > 0 {
		out.MaxBytes = o.MaxBytes
	}
	if o.MaxEntries > 0 {
		out.MaxEntries = o.MaxEntries
	}
	if o.MaxAge > 0 {
		out.MaxAge = o.MaxAge
	}
	return out
}

// clockSkew is how far in the future an entry may be dated. Beyond that the
// clock was wrong, and the entry's age is unknown.
const clockSkew = time.Minute

func (o *Options) outdated(written time.Time) bool {
	age := time.Since(written)
	return age > o.MaxAge || age < -clockSkew
}

func (o *Options) exceeded(entries int, bytes int64) bool {
	return entries > o.MaxEntries || bytes > o.MaxBytes
}

// admit returns an error if a Put of value must not go ahead.
func (o *Options) admit(ctx context.Context, value []byte) error {
	if size := entrySize(value); size > o.MaxBytes {
		return fmt.Errorf("%w: %d bytes, and MaxBytes is %d", ErrTooLarge, size, o.MaxBytes)
	}
	return ctx.Err()
}

func entrySize(value []byte) int64 { return int64(headerLen + len(value)) }
