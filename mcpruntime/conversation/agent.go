package conversation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// An ID names a conversation.
type ID string

// A MessageID names a caller's message, and the turn that answers it.
type MessageID string

// An Agent answers messages.
type Agent interface {
	// Run answers one message, reporting through [Turn.Emit]. It is called for
	// one turn at a time in each conversation, and concurrently for different
	// ones. The context outlives the request that sent the message, and ends when
	// the conversation is deleted or cannot be stored, or the Server closes.
	//
	// An error or a panic fails the turn. Its text goes to the Server's logger,
	// never to the client: emit an event for whatever the client should hear.
	Run(ctx context.Context, turn *Turn) error
}

// AgentFunc makes a function an [Agent].
type AgentFunc func(context.Context, *Turn) error

// Run calls f.
func (f AgentFunc) Run(ctx context.Context, turn *Turn) error { return f(ctx, turn) }

// A Message is what a caller sent.
type Message struct {
	ID MessageID `json:"messageId"`
	// ParentID is the message that it follows, or empty for the first.
	ParentID MessageID `json:"parentMessageId,omitempty"`
	// Content has at least one part.
	Content []Part `json:"content"`
	// Settings are the parent's, with this message's overrides.
	Settings Settings `json:"settings"`
}

// An Exchange is an earlier message with the events of its turn.
type Exchange struct {
	Message Message
	// Events run from EventTurnStarted to the turn's end.
	Events []Event
}

// A Turn is one message to answer. An Agent must not change what it points to.
type Turn struct {
	// Caller owns the conversation. See [Options.Identify].
	Caller         string
	ConversationID ID
	Message        Message
	// History holds the message's ancestors, oldest first, and nothing from other branches.
	History []Exchange
	// Emit adds an event to the conversation, with data as its JSON payload, or
	// none if data is nil. It is safe for concurrent use and waits for the
	// Store, never for a client. It fails for invalid JSON, one of this package's
	// event types, an event above 8 MiB, a full conversation ([ErrFull]), or a turn
	// that has ended. If the Store fails, so does Emit, and the turn is cancelled.
	Emit func(kind EventType, data json.RawMessage) error
}

// EventType says what an event reports. An Agent makes up its own.
type EventType string

// The Server's own events. Each message has an EventUserMessage, later an
// EventTurnStarted, and then exactly one of the other three. A turn that is
// cancelled or cut short while it waits in line never starts.
const (
	EventUserMessage   EventType = "userMessage" // its data is the Message
	EventTurnStarted   EventType = "turnStarted"
	EventTurnCompleted EventType = "turnCompleted"
	EventTurnFailed    EventType = "turnFailed"
	EventTurnCancelled EventType = "turnCancelled"
)

// An Event is one entry in a conversation's log.
type Event struct {
	// Seq counts a conversation's events from 1, with no gap.
	Seq int `json:"seq"`
	// MessageID is the message whose turn it belongs to.
	MessageID MessageID `json:"messageId"`
	// Type is one of this package's, or the Agent's own.
	Type EventType `json:"type"`
	// Data is the payload, or nil.
	Data json.RawMessage `json:"data,omitempty"`
}

// ErrFull means that a conversation has reached [Options.MaxBytes].
var ErrFull = errors.New("the conversation is full")

const (
	maxEventBytes = 8 << 20 // go-sdk's clients read messages of up to 16 MiB
	maxDepth      = 128
	eventOverhead = 128
)

func (e *Event) size() int { return eventOverhead + len(e.Type) + len(e.Data) }

// checkEmitted refuses an event that an Agent may not add.
func checkEmitted(e *Event) error {
	reserved := []EventType{"", EventUserMessage, EventTurnStarted, EventTurnCompleted, EventTurnFailed, EventTurnCancelled}
	switch {
	case slices.Contains(reserved, e.Type):
		return fmt.Errorf("an agent cannot emit an event of type %q", e.Type)
	case e.size() > maxEventBytes:
		return fmt.Errorf("the event is larger than %d bytes", maxEventBytes)
	case len(e.Data) > 0:
		return rawjson.Check(e.Data, maxDepth)
	}
	return nil
}
