package conversation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

// A Store keeps conversations. Each is a log of records, which only grows, and a
// summary for listings. Both are JSON on one line, and mean nothing to the Store.
// It may keep the slices that it is given and hand them out: nobody changes them.
//
// It must be safe for concurrent use, and each method atomic. Callers and ids may
// be any strings. mcptest.TestConversationStore checks a Store.
type Store interface {
	// Create begins a log with the change's record, and returns the position after
	// it. It fails with [ErrTooMany] if the caller has limit conversations.
	Create(ctx context.Context, change *Change, limit int) (Position, error)
	// Append adds the change's record to a log that ends at a position, and
	// returns the new end. It fails with [ErrConflict] if the log ends elsewhere,
	// and with [ErrNotFound] if there is none.
	Append(ctx context.Context, change *Change, at Position) (Position, error)
	// Read returns the records after a position, and the log's end, or [ErrNotFound].
	Read(ctx context.Context, caller string, id ID, after Position) ([][]byte, Position, error)
	// List returns the summaries of a caller's conversations, in any order. It may
	// return those that it could read together with an error.
	List(ctx context.Context, caller string) ([][]byte, error)
	// ListAll is List for every caller.
	ListAll(ctx context.Context) ([][]byte, error)
	// Delete removes a conversation, or returns [ErrNotFound].
	Delete(ctx context.Context, caller string, id ID) error
}

// A Position is a place in a log, in a unit of the Store's choosing. Zero is the beginning.
type Position int64

// A Change is one write to a [Store].
type Change struct {
	// Caller and ID name the conversation.
	Caller string
	ID     ID
	// Record is added to its log. It is never empty.
	Record []byte
	// Summary replaces its summary. Nil keeps the one that it has.
	Summary []byte
}

// The errors of a [Store].
var (
	ErrNotFound = errors.New("conversation: there is no such conversation")
	ErrConflict = errors.New("conversation: another process has written to the conversation")
	ErrTooMany  = errors.New("conversation: the caller has too many conversations")
)

// NewMemoryStore returns a Store that lasts as long as the process.
func NewMemoryStore() Store { return &memoryStore{callers: map[string]map[ID]*memoryLog{}} }

type memoryStore struct {
	mu      sync.Mutex
	callers map[string]map[ID]*memoryLog
}

type memoryLog struct {
	records [][]byte
	summary []byte
}

func (m *memoryStore) Create(_ context.Context, change *Change, limit int) (Position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.callers[change.Caller]) >= limit {
		return 0, ErrTooMany
	}
	if m.callers[change.Caller] == nil {
		m.callers[change.Caller] = map[ID]*memoryLog{}
	}
	m.callers[change.Caller][change.ID] = &memoryLog{[][]byte{change.Record}, change.Summary}
	return 1, nil
}

func (m *memoryStore) Append(_ context.Context, change *Change, at Position) (Position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	log := m.callers[change.Caller][change.ID]
	switch {
	case log == nil:
		return 0, ErrNotFound
	case Position(len(log.records)) != at:
		return 0, ErrConflict
	case change.Summary != nil:
		log.summary = change.Summary
	}
	log.records = append(log.records, change.Record)
	return at + 1, nil
}

func (m *memoryStore) Read(_ context.Context, caller string, id ID, after Position) ([][]byte, Position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	log := m.callers[caller][id]
	if log == nil {
		return nil, 0, ErrNotFound
	}
	end := Position(len(log.records))
	return slices.Clip(log.records[min(after, end):]), end, nil
}

func (m *memoryStore) List(_ context.Context, caller string) ([][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return appendSummaries(nil, m.callers[caller]), nil
}

func (m *memoryStore) ListAll(context.Context) (summaries [][]byte, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, logs := range m.callers {
		summaries = appendSummaries(summaries, logs)
	}
	return summaries, nil
}

func appendSummaries(summaries [][]byte, logs map[ID]*memoryLog) [][]byte {
	for log := range maps.Values(logs) {
		summaries = append(summaries, log.summary)
	}
	return summaries
}

func (m *memoryStore) Delete(_ context.Context, caller string, id ID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.callers[caller][id] == nil {
		return ErrNotFound
	}
	if delete(m.callers[caller], id); len(m.callers[caller]) == 0 {
		delete(m.callers, caller)
	}
	return nil
}
