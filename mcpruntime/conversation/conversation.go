package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

// storeTimeout bounds each use of the Store.
const storeTimeout = 30 * time.Second

type key struct {
	caller string
	id     ID
}

// A conversation is this process's copy of a stored one. An event is stored
// before anybody sees it, so its number means the same after a restart. Once the
// copy and the Store may differ, the copy is stopped, and the next request reads
// a new one.
type conversation struct {
	server *Server
	key
	// sending is held from choosing a message's parent until it is in line, so
	// that two messages sent together follow each other and do not branch.
	sending chan struct{}

	// writing is held while the Store is used, and guards header and end. The log
	// changes only under both it and mu, so either is enough to read it.
	writing sync.Mutex
	header  header
	end     Position // zero until it has been read or created

	// mu guards what follows. Nothing slow runs under it.
	mu      sync.Mutex
	log     eventLog
	cancel  func() // of the running turn, or nil
	stopped endReason
	watcher *watcher
}

func newConversation(s *Server, k key) *conversation {
	return &conversation{server: s, key: k, sending: make(chan struct{}, 1)}
}

// storeContext does not end with a request: a write that is given up halfway
// would cost the conversation its running turn.
func storeContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), storeTimeout)
}

// create stores a new conversation.
func (c *conversation) create(h header) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.header = h
	record, err := json.Marshal(h)
	if err != nil {
		return err
	}
	summary, err := json.Marshal(c.stored(summary{}, h.Created))
	if err != nil {
		return err
	}
	ctx, cancel := storeContext()
	defer cancel()
	c.end, err = c.server.opts.Store.Create(ctx, &Change{c.caller, c.id, record, summary}, c.server.opts.MaxConversations)
	return err
}

func (c *conversation) stored(s summary, updated time.Time) storedSummary {
	s.ConversationID, s.CreatedAt = c.id, c.header.Created
	return storedSummary{Version: formatVersion, Caller: c.caller, Serial: c.header.Serial, Updated: updated, summary: s}
}

// refresh reads the conversation if it has not been read, and otherwise checks
// that nobody else has changed it. It returns ErrConflict if somebody has.
func (c *conversation) refresh() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.stopError(); err != nil {
		return err
	}
	ctx, cancel := storeContext()
	defer cancel()
	records, end, err := c.server.opts.Store.Read(ctx, c.caller, c.id, c.end)
	switch {
	case errors.Is(err, ErrNotFound):
		c.stop(endDeleted)
		return err
	case c.end != 0 && (err != nil || end == c.end):
		return err
	case c.end != 0:
		err = ErrConflict
	case err == nil:
		err = c.load(records, end)
	}
	if err != nil {
		c.stop(endInterrupted)
	}
	return err
}

// load needs c.writing. A turn that the log leaves open was cut short, and fails.
func (c *conversation) load(records [][]byte, end Position) (err error) {
	if len(records) == 0 {
		return errors.New("it is damaged: its log is empty")
	}
	if c.header, err = decodeVersioned[header](records[0]); err != nil {
		return err
	}
	var log eventLog
	for i, record := range records[1:] {
		if err := log.replay(record); err != nil {
			return fmt.Errorf("its event %d is damaged: %w", i+1, err)
		}
	}
	c.mu.Lock()
	c.log, c.end = log, end
	c.mu.Unlock()
	for len(c.log.queue) > 0 {
		m := c.log.queue[0]
		c.server.opts.Logger.Error("a turn failed", "conversation", c.id, "message", m.ID, "error", "it was cut short")
		if err := c.record(m, EventTurnFailed, nil); err != nil {
			return err
		}
	}
	return nil
}

// record needs c.writing. It stores an event of m, and then shows it. A deleted
// conversation's last events go to its stream alone.
func (c *conversation) record(m *message, kind EventType, data json.RawMessage) error {
	e, now := Event{Seq: len(c.log.events) + 1, MessageID: m.ID, Type: kind, Data: data}, time.Now().UTC()
	change := &Change{Caller: c.caller, ID: c.id, Record: encodeEvent(&e, now)}
	switch c.stopReason() {
	case endInterrupted:
		return errInterrupted
	case endDeleted:
	default:
		if err := c.store(change, e, m, now); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log.add(e, m, now)
	c.watcher.wake()
	return nil
}

func (c *conversation) store(change *Change, e Event, m *message, now time.Time) (err error) {
	if e.Type == EventUserMessage || endsTurn(e.Type) {
		if change.Summary, err = json.Marshal(c.stored(c.log.summaryAfter(e, m), now)); err != nil {
			return err
		}
	}
	ctx, cancel := storeContext()
	defer cancel()
	opts := &c.server.opts
	end, err := panics.GuardValue(opts.Logger, "the Store", func() (Position, error) { return opts.Store.Append(ctx, change, c.end) })
	if err != nil {
		opts.Logger.Error("an event could not be stored", "conversation", c.id, "error", err)
		c.stop(endInterrupted)
		return errInterrupted
	}
	c.end = end
	return nil
}

// delete removes the conversation from the Store, unless a newer release wrote it.
func (c *conversation) delete() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	ctx, cancel := storeContext()
	defer cancel()
	store := c.server.opts.Store
	if c.end == 0 {
		defer c.stop(endInterrupted) // Nothing was read, so there is nothing to keep.
		records, _, err := store.Read(ctx, c.caller, c.id, 0)
		if len(records) > 0 {
			_, err = decodeVersioned[header](records[0])
		}
		if errors.Is(err, errNewerFormat) {
			return err
		}
	}
	err := store.Delete(ctx, c.caller, c.id)
	if err == nil || errors.Is(err, ErrNotFound) {
		c.stop(endDeleted)
	}
	return err
}

// stop cancels the running turn, and has the Server forget the copy.
func (c *conversation) stop(reason endReason) {
	c.server.forget(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped == "" || c.stopped == endClosed { // The turns of a closed one still write.
		c.stopped = reason
	}
	if c.cancel != nil {
		c.cancel()
	}
	c.watcher.wake()
}

func (c *conversation) stopReason() endReason {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stopped
}

func (c *conversation) stopError() error {
	switch c.stopReason() {
	case endDeleted:
		return ErrNotFound
	case endClosed:
		return errClosed
	case endInterrupted:
		return errInterrupted
	}
	return nil
}

// idle reports whether no turn and no stream needs the copy.
func (c *conversation) idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.log.queue) == 0 && c.watcher == nil
}

// update brings a stored summary up to date, and reports whether this copy was as new as it.
func (c *conversation) update(s *storedSummary) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	own := c.log.summary()
	if own.LastSeq < s.LastSeq {
		return false
	}
	own.ConversationID, own.CreatedAt = s.ConversationID, s.CreatedAt
	s.summary, s.Updated = own, cmp.Or(c.log.updated, s.Updated)
	return true
}
