package conversation

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

// maxQueued bounds a conversation's unfinished turns.
const maxQueued = 32

var errFull = &failure{"limitExceeded", ErrFull.Error() + "; create another"}

// A draft is a message that has not been accepted yet.
type draft struct {
	*message
	encoded json.RawMessage
}

func newMessage(parent *message, content []Part, settings Settings) (*draft, error) {
	m := &message{Message: Message{ID: MessageID("msg_" + rand.Text()), Content: content, Settings: settings}, parent: parent}
	if parent != nil {
		m.ParentID = parent.ID
	}
	encoded, err := json.Marshal(m.Message)
	if err != nil {
		return nil, err
	}
	if len(encoded) > maxEventBytes {
		return nil, &failure{"limitExceeded", fmt.Sprintf("the message is larger than %d bytes; send large files by url or fileId", maxEventBytes)}
	}
	return &draft{m, encoded}, nil
}

func (d *draft) size() int { return (&Event{Type: EventUserMessage, Data: d.encoded}).size() }

// parent returns the message named, else the last one, which is nil in an empty conversation.
func (c *conversation) parent(id MessageID) (*message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id == "" {
		return c.log.last, nil
	}
	if m := c.log.messages[id]; m != nil {
		return m, nil
	}
	return nil, &failure{"notFound", "parentMessageId: this conversation has no such message"}
}

// enqueue accepts a message. A goroutine is running the queue unless it is empty.
func (c *conversation) enqueue(d *draft) error {
	if err := c.server.beginWork(); err != nil {
		return err
	}
	defer c.server.work.Done()
	c.writing.Lock()
	defer c.writing.Unlock()
	switch err := c.stopError(); {
	case err != nil:
		return c.server.storeFailure(c.id, err)
	case len(c.log.queue) >= maxQueued:
		return &failure{"busy", fmt.Sprintf("%d messages are waiting for an answer; send this one after a turn has ended", maxQueued)}
	case c.log.bytes+d.size() > c.server.opts.MaxBytes:
		return errFull
	}
	if err := c.record(d.message, EventUserMessage, d.encoded); err != nil {
		return err
	}
	if len(c.log.queue) == 1 {
		c.server.work.Go(func() { c.run(d.message) })
	}
	return nil
}

// run takes the turn at the head of the queue.
func (c *conversation) run(m *message) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	logger := c.server.opts.Logger
	err := errors.New("the agent exited without returning")
	defer func() {
		if err != nil && ctx.Err() == nil {
			logger.Error("a turn failed", "conversation", c.id, "message", m.ID, "error", err)
		}
		c.finish(m, err)
	}()
	if turn := c.start(m, cancel); turn != nil {
		err = panics.Guard(logger, "the agent", func() error { return c.server.agent.Run(ctx, turn) })
	} else {
		cancel()
	}
}

// start returns nil if the conversation has stopped.
func (c *conversation) start(m *message, cancel func()) *Turn {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	c.cancel = cancel
	history := c.log.history(m)
	c.mu.Unlock()
	if c.stopError() != nil || c.record(m, EventTurnStarted, nil) != nil {
		return nil
	}
	return &Turn{
		Caller: c.caller, ConversationID: c.id, Message: m.Message, History: history,
		Emit: func(kind EventType, data json.RawMessage) error { return c.emit(m, kind, data) },
	}
}

func (c *conversation) emit(m *message, kind EventType, data json.RawMessage) error {
	e := Event{Type: kind, Data: bytes.ToValidUTF8(data, []byte("\uFFFD"))}
	if len(data) == 0 {
		e.Data = nil
	}
	if err := checkEmitted(&e); err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	switch {
	case m.ended:
		return errors.New("the turn has ended")
	case c.log.bytes+e.size() > c.server.opts.MaxBytes:
		return ErrFull
	}
	return c.record(m, kind, e.Data)
}

// finish ends m's turn, even in a full conversation, and starts the next. If the
// end cannot be stored, whoever next reads the conversation ends its turns.
func (c *conversation) finish(m *message, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	kind := EventTurnFailed
	switch {
	case err == nil:
		kind = EventTurnCompleted
	case c.stopReason() != "":
		kind = EventTurnCancelled
	}
	if c.record(m, kind, nil) == nil && len(c.log.queue) > 0 {
		next := c.log.queue[0]
		c.server.work.Go(func() { c.run(next) })
	}
}
