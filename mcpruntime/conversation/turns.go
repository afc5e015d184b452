package conversation

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// maxQueued bounds a conversation's unfinished turns.
const maxQueued = 32

// A conversation is a tree of messages and one log of events.
type conversation struct {
	server   *Server
	id       ID
	caller   string
	serial   int
	created  time.Time
	settings Settings
	// sending is held from choosing a message's parent until it is in line, so
	// that two messages sent together follow each other and do not branch.
	sending chan struct{}

	// mu guards what follows. Nothing slow runs under it.
	mu       sync.Mutex
	messages map[MessageID]*message
	last     *message
	queue    []*message // unfinished turns; a goroutine is running them unless it is empty
	cancel   func()     // of the running turn, or nil
	events   []Event    // only ever appended to, so a slice of it can be read unlocked
	bytes    int
	updated  time.Time // of the latest event; zero before the first
	stopped  endReason
	watcher  *watcher
}

type message struct {
	Message
	parent  *message
	encoded json.RawMessage
	events  []Event // of its turn
	ended   bool
}

func newMessage(parent *message, content []Part, settings Settings) (*message, error) {
	m := &message{Message: Message{ID: MessageID("msg_" + rand.Text()), Content: content, Settings: settings}, parent: parent}
	if parent != nil {
		m.ParentID = parent.ID
	}
	var err error
	if m.encoded, err = json.Marshal(m.Message); err != nil {
		return nil, err
	}
	if len(m.encoded) > maxEventBytes {
		return nil, &failure{"limitExceeded", fmt.Sprintf("the message is larger than %d bytes; send large files by url or fileId", maxEventBytes)}
	}
	return m, nil
}

// parent returns the message named, else the last one, which is nil in an empty conversation.
func (c *conversation) parent(id MessageID) (*message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id == "" {
		return c.last, nil
	}
	if m := c.messages[id]; m != nil {
		return m, nil
	}
	return nil, &failure{"notFound", "parentMessageId: this conversation has no such message"}
}

func (c *conversation) enqueue(m *message) error {
	e := Event{MessageID: m.ID, Type: EventUserMessage, Data: m.encoded}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.stopped == endDeleted:
		return errNoConversation
	case c.stopped != "":
		return errClosed
	case len(c.queue) >= maxQueued:
		return &failure{"busy", fmt.Sprintf("%d messages are waiting for an answer; send this one after a turn has ended", maxQueued)}
	case c.bytes+e.size() > c.server.opts.MaxBytes:
		return &failure{"limitExceeded", ErrFull.Error() + "; create another"}
	}
	c.messages[m.ID], c.last = m, m
	c.appendLocked(e)
	if c.queue = append(c.queue, m); len(c.queue) == 1 {
		c.server.turns.Go(func() { c.run(m) })
	}
	return nil
}

func (c *conversation) appendLocked(e Event) Event {
	e.Seq = len(c.events) + 1
	c.events = append(c.events, e)
	c.bytes += e.size()
	c.updated = time.Now().UTC()
	c.watcher.wake()
	return e
}

// recordLocked adds an event of m's turn.
func (c *conversation) recordLocked(m *message, kind EventType, data json.RawMessage) {
	m.events = append(m.events, c.appendLocked(Event{MessageID: m.ID, Type: kind, Data: data}))
}

// run takes the turn at the head of the queue.
func (c *conversation) run(m *message) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	err := errors.New("the agent exited without returning")
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("the agent panicked: %v", v)
		}
		if err != nil && ctx.Err() == nil {
			c.server.opts.Logger.Error("a turn failed", "conversation", c.id, "message", m.ID, "error", err)
		}
		c.finish(m, err)
	}()
	if turn := c.start(m, cancel); turn != nil {
		err = c.server.agent.Run(ctx, turn)
	} else {
		cancel()
	}
}

// start returns nil if the conversation has stopped.
func (c *conversation) start(m *message, cancel func()) *Turn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped != "" {
		return nil
	}
	c.cancel = cancel
	c.recordLocked(m, EventTurnStarted, nil)
	turn := &Turn{Caller: c.caller, ConversationID: c.id, Message: m.Message}
	turn.Emit = func(kind EventType, data json.RawMessage) error { return c.emit(m, kind, data) }
	for p := m.parent; p != nil; p = p.parent {
		turn.History = append(turn.History, Exchange{p.Message, slices.Clip(p.events)})
	}
	slices.Reverse(turn.History)
	return turn
}

func (c *conversation) emit(m *message, kind EventType, data json.RawMessage) error {
	e := Event{Type: kind, Data: bytes.ToValidUTF8(data, []byte("\uFFFD"))} // a copy
	if len(data) == 0 {
		e.Data = nil
	}
	if err := checkEmitted(&e); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case m.ended:
		return errors.New("the turn has ended")
	case c.bytes+e.size() > c.server.opts.MaxBytes:
		return ErrFull
	}
	c.recordLocked(m, kind, e.Data)
	return nil
}

// finish ends m's turn, even in a full conversation, and starts the next.
func (c *conversation) finish(m *message, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.recordLocked(m, EventTurnCompleted, nil)
	case c.stopped != "":
		c.recordLocked(m, EventTurnCancelled, nil)
	default:
		c.recordLocked(m, EventTurnFailed, nil)
	}
	m.ended, c.cancel = true, nil
	if c.queue = c.queue[1:]; len(c.queue) > 0 {
		next := c.queue[0]
		c.server.turns.Go(func() { c.run(next) })
	}
}

func (c *conversation) stop(reason endReason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = reason
	if c.cancel != nil {
		c.cancel()
	}
	c.watcher.wake()
}
