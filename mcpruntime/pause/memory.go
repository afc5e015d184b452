package pause

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// NewMemoryStore returns a Store for the Sessions of one process. It drops
// expired entries as others are written.
func NewMemoryStore() Store {
	return &memoryStore{entries: map[key]*Entry{}, open: map[string]map[string]*Entry{}}
}

type key struct{ tenant, id string }

type memoryStore struct {
	mu         sync.Mutex
	entries    map[key]*Entry
	open       map[string]map[string]*Entry // those that have not ended, by tenant and id
	untilSweep int                          // in writes, so that sweeping costs each of them little
}

func (m *memoryStore) Create(_ context.Context, entry *Entry, limit int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.open[entry.Tenant]) >= limit {
		if m.dropExpired(m.open[entry.Tenant]); len(m.open[entry.Tenant]) >= limit {
			return ErrTooMany
		}
	}
	m.put(entry)
	return nil
}

func (m *memoryStore) Get(_ context.Context, tenant, id string) (*Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key{tenant, id}]; e != nil && !e.expired() {
		return e, nil
	}
	return nil, ErrNotFound
}

func (m *memoryStore) Swap(_ context.Context, entry *Entry) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.entries[key{entry.Tenant, entry.ID}]
	if old == nil || old.expired() || old.Revision != entry.Revision-1 {
		return false, nil
	}
	m.put(entry)
	return true, nil
}

func (m *memoryStore) List(_ context.Context, tenant string) ([]*Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropExpired(m.open[tenant])
	return slices.Collect(maps.Values(m.open[tenant])), nil
}

func (m *memoryStore) put(e *Entry) {
	m.drop(e)
	if m.entries[key{e.Tenant, e.ID}] = e; !e.Ended {
		if m.open[e.Tenant] == nil {
			m.open[e.Tenant] = map[string]*Entry{}
		}
		m.open[e.Tenant][e.ID] = e
	}
	if m.untilSweep--; m.untilSweep < 0 {
		for _, other := range m.entries {
			if other.expired() {
				m.drop(other)
			}
		}
		m.untilSweep = len(m.entries)
	}
}

func (m *memoryStore) dropExpired(open map[string]*Entry) {
	for _, e := range open {
		if e.expired() {
			m.drop(e)
		}
	}
}

func (m *memoryStore) drop(e *Entry) {
	delete(m.entries, key{e.Tenant, e.ID})
	if delete(m.open[e.Tenant], e.ID); len(m.open[e.Tenant]) == 0 {
		delete(m.open, e.Tenant)
	}
}
