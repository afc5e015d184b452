package oauth

import (
	"bytes"
	"context"
	"sync"
	"time"
)

// A Store keeps logins, and is all that processes need to share them. Values
// are opaque, hold secrets, are never empty and are seldom over 16 KiB. Keys
// are at most 80 lower-case letters, digits and hyphens.
//
// A Store has no lock to implement. The refresh lock is a lease written into
// the value with Swap, so a holder that dies is succeeded, and one that stalls
// cannot overwrite its successor. mcptest.TestTokenStore checks the contract.
type Store interface {
	// Load returns the latest value of key, or nil and no error if it has none.
	// A store that cannot tell must return an error, because nil means logged out.
	Load(ctx context.Context, key string) ([]byte, error)
	// Swap makes the change if the key's value equals Old, as one step that is
	// atomic across every user of the store, and reports whether it did. After
	// an error the change may or may not have been made.
	Swap(ctx context.Context, change *Change) (swapped bool, err error)
}

// A Change is a compare-and-swap of one key in a [Store].
type Change struct {
	// Key is the key to change.
	Key string
	// Old is the value that the key must have. Nil means that it must have none.
	Old []byte
	// New is the value to store. Nil deletes the key.
	New []byte
	// TTL is how long New lasts; then the key has no value. Zero means for ever.
	TTL time.Duration
}

// NewMemoryStore returns a Store that lasts as long as the process.
func NewMemoryStore() Store { return &memoryStore{items: map[string]memoryItem{}} }

type memoryStore struct {
	mu      sync.Mutex
	items   map[string]memoryItem
	sweepAt int // the size at which expired items are next dropped
}

type memoryItem struct {
	value   []byte
	expires time.Time
}

func (m *memoryStore) live(key string) []byte {
	item := m.items[key]
	if !item.expires.IsZero() && !time.Now().Before(item.expires) {
		delete(m.items, key)
		return nil
	}
	return item.value
}

func (m *memoryStore) Load(_ context.Context, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return bytes.Clone(m.live(key)), nil
}

func (m *memoryStore) Swap(_ context.Context, c *Change) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !bytes.Equal(m.live(c.Key), c.Old) {
		return false, nil
	}
	if c.New == nil {
		delete(m.items, c.Key)
		return true, nil
	}
	item := memoryItem{value: bytes.Clone(c.New)}
	if c.TTL > 0 {
		item.expires = time.Now().Add(c.TTL)
	}
	m.items[c.Key] = item
	if len(m.items) > m.sweepAt {
		for key := range m.items {
			m.live(key)
		}
		m.sweepAt = 2 * len(m.items)
	}
	return true, nil
}
