package conversation

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// An eventLog is a conversation's events, and the tree of messages that they
// describe. It is built the same way from live events and from stored ones.
type eventLog struct {
	events   []Event // only ever appended to, so a slice of it can be read unlocked
	bytes    int
	updated  time.Time // of the latest event; zero before the first
	messages map[MessageID]*message
	last     *message
	title    string
	queue    []*message // whose turns have not ended, oldest first

	// path is the History of the latest turn, and tip the last message in it.
	path []Exchange
	tip  *message
}

type message struct {
	Message
	parent *message
	events []Event // of its turn
	ended  bool
}

func endsTurn(kind EventType) bool {
	return kind == EventTurnCompleted || kind == EventTurnFailed || kind == EventTurnCancelled
}

// add appends an event of m. Turns end in the order of their messages.
func (l *eventLog) add(e Event, m *message, at time.Time) {
	l.events, l.bytes, l.updated = append(l.events, e), l.bytes+e.size(), at
	if e.Type != EventUserMessage {
		m.events = append(m.events, e)
		if m.ended = endsTurn(e.Type); m.ended {
			l.queue = l.queue[1:]
		}
		return
	}
	if l.last == nil {
		l.messages, l.title = map[MessageID]*message{}, titleOf(m)
	}
	l.messages[m.ID], l.last, l.queue = m, m, append(l.queue, m)
}

func titleOf(m *message) (title string) {
	for _, part := range m.Content {
		title = cmp.Or(title, fmt.Sprintf("%.80s", part.Text))
	}
	return title
}

// replay adds a stored event, unless it could not have followed those before it.
func (l *eventLog) replay(record []byte) error {
	e, at, err := decodeEvent(record)
	if err != nil {
		return err
	}
	m := l.messages[e.MessageID]
	switch {
	case e.Seq != len(l.events)+1:
		return errors.New("it is out of order")
	case e.Type == EventUserMessage && m == nil:
		m = &message{}
		if err := json.Unmarshal(e.Data, &m.Message); err != nil {
			return err
		}
		if m.parent = l.messages[m.ParentID]; m.ID != e.MessageID || m.parent == nil && m.ParentID != "" {
			return errors.New("its message has the wrong id, or an unknown parent")
		}
	case e.Type == EventUserMessage || len(l.queue) == 0 || m != l.queue[0]:
		return errors.New("it is not an event of the running turn")
	}
	l.add(e, m, at)
	return nil
}

// history returns m's ancestors, whose turns have all ended. Turns on one branch
// share an array, so that a turn costs the same however long the branch is. An
// element is never overwritten, since an Agent may have kept an earlier slice.
func (l *eventLog) history(m *message) []Exchange {
	var added []Exchange
	p := m.parent
	for ; p != nil && p != l.tip; p = p.parent {
		added = append(added, Exchange{p.Message, slices.Clip(p.events)})
	}
	if p == nil {
		l.path = nil
	}
	slices.Reverse(added)
	l.path, l.tip = append(l.path, added...), m.parent
	return slices.Clip(l.path)
}

// summaryAfter describes the log as it will be with e, an event of m, added.
func (l *eventLog) summaryAfter(e Event, m *message) summary {
	s := l.summary()
	s.LastSeq = e.Seq
	if e.Type != EventUserMessage {
		s.Running = len(l.queue) > 1
		return s
	}
	if s.LastMessageID, s.Running = m.ID, true; l.last == nil {
		s.Title = titleOf(m)
	}
	return s
}

// summary leaves out the conversation's id and creation.
func (l *eventLog) summary() summary {
	s := summary{Title: l.title, LastSeq: len(l.events), Running: len(l.queue) > 0}
	if l.last != nil {
		s.LastMessageID = l.last.ID
	}
	return s
}
