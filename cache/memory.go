package cache

import (
	"bytes"
	"container/list"
	"context"
	"sync"
	"time"
)

// Memory is a [Store] in the process's memory. When it is full, the entries
// least recently used go first. Create one with [NewMemory].
type Memory struct {
	opts Options

	mu      sync.Mutex
	entries map[keyDigest]*list.Element
	recent  list.List // of *memoryEntry, most recently used first
	bytes   int64
}

// A memoryEntry never changes, so it can be read without the lock.
type memoryEntry struct {
	key     keyDigest
	value   []byte
	written time.Time
}

// NewMemory returns an empty store.
func NewMemory(opts *Options) *Memory {
	return &Memory{opts: opts.withDefaults(), entries: map[keyDigest]*list.Element{}}
}

// Get implements [Store].
func (m *Memory) Get(ctx context.Context, key string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entry := m.use(digestKey(key))
	if entry == nil {
		return nil, ErrMiss
	}
	return bytes.Clone(entry.value), nil
}

func (m *Memory) use(key keyDigest) *memoryEntry {
	m.mu.Lock()
	defer m.mu.Unlock()
	element, ok := m.entries[key]
	if !ok {
		return nil
	}
	entry := element.Value.(*memoryEntry)
	if m.opts.outdated(entry.written) {
		m.remove(key)
		return nil
	}
	m.recent.MoveToFront(element)
	return entry
}

// Put implements [Store].
func (m *Memory) Put(ctx context.Context, key string, value []byte) error {
	if err := m.opts.admit(ctx, value); err != nil {
		return err
	}
	// Round drops the monotonic reading, which stands still while a laptop sleeps.
	entry := &memoryEntry{key: digestKey(key), value: bytes.Clone(value), written: time.Now().Round(0)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(entry.key)
	m.entries[entry.key] = m.recent.PushFront(entry)
	m.bytes += entrySize(value)
	for m.recent.Len() > 1 {
		last := m.recent.Back().Value.(*memoryEntry)
		if !m.opts.exceeded(m.recent.Len(), m.bytes) && !m.opts.outdated(last.written) {
			break
		}
		m.remove(last.key)
	}
	return nil
}

// Delete implements [Store].
func (m *Memory) Delete(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	digest := digestKey(key)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(digest)
	return nil
}

// remove is called with mu held.
func (m *Memory) remove(key keyDigest) {
	if element, ok := m.entries[key]; ok {
		m.bytes -= entrySize(m.recent.Remove(element).(*memoryEntry).value)
		delete(m.entries, key)
	}
}
