package conversation

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// MetaKey is the member of a progress notification's _meta that holds a stream's
// payload: {conversationId, requestId} with initialState, event or, in a
// heartbeat, neither.
const MetaKey = "io.github.mcpmoor/conversation"

// endReason says, in its result, why a stream ended.
type endReason string

// The reasons. A client that cancels its call gets no result.
const (
	endSuperseded  endReason = "superseded"  // another stream of the conversation began
	endDeleted     endReason = "deleted"     // the host or the caller deleted the conversation
	endInterrupted endReason = "interrupted" // the Store failed, or another process took the conversation over
	endClosed      endReason = "closed"      // the Server closed
)

// maxInitialBytes bounds the initial state. Past events that do not fit follow one by one.
const maxInitialBytes = 2 << 20

type streamArgs struct {
	ConversationID ID  `json:"conversationId"`
	AfterSeq       int `json:"afterSeq"`
}

type streamResult struct {
	Reason  endReason `json:"reason"`
	LastSeq int       `json:"lastSeq"`
}

type notice struct {
	ConversationID ID `json:"conversationId"`
	// RequestID is the call's progress token, a string or a number: go-sdk does
	// not tell a handler the JSON-RPC id.
	RequestID    any           `json:"requestId"`
	InitialState *initialState `json:"initialState,omitempty"`
	Event        *Event        `json:"event,omitempty"`
}

type initialState struct {
	Events []Event `json:"events"`
	// LastSeq is the last event that had happened when the stream began.
	LastSeq int `json:"lastSeq"`
}

// A watcher is a conversation's one open stream. It reads the log at its own
// pace, so a slow client holds nothing up and misses nothing.
type watcher struct {
	changed    chan struct{}
	superseded atomic.Bool
}

func (w *watcher) wake() {
	if w != nil {
		wait.Signal(w.changed)
	}
}

func (s *Server) stream(ctx context.Context, call toolCall, args *streamArgs) (*streamResult, error) {
	token := call.Params.GetProgressToken()
	if token == nil {
		return nil, invalid("events travel in progress notifications, so the call needs a _meta.progressToken")
	}
	c, err := s.find(call.caller, args.ConversationID)
	if err != nil {
		return nil, err
	}
	w, past, err := c.watch(args.AfterSeq)
	if err != nil {
		return nil, err
	}
	defer c.unwatch(w)

	sent, notices := args.AfterSeq, 0
	notify := func(n notice) error {
		n.ConversationID, n.RequestID = c.id, token
		notices++
		params := &mcp.ProgressNotificationParams{Meta: mcp.Meta{MetaKey: n}, ProgressToken: token, Progress: float64(notices)}
		if err := call.Session.NotifyProgress(ctx, params); err != nil {
			s.opts.Logger.DebugContext(ctx, "a stream lost its client", "conversation", c.id, "error", err)
			return &failure{"undelivered", "a notification could not be delivered; stream again with afterSeq"}
		}
		return nil
	}
	initial := &initialState{Events: firstBatch(past), LastSeq: sent + len(past)}
	if err := notify(notice{InitialState: initial}); err != nil {
		return nil, err
	}
	heartbeat := time.NewTicker(s.opts.Heartbeat)
	defer heartbeat.Stop()
	for sent += len(initial.Events); ; {
		events, end := c.after(sent)
		for i := 0; i < len(events) && !w.superseded.Load(); i++ {
			if err := notify(notice{Event: &events[i]}); err != nil {
				return nil, err
			}
			sent++
		}
		if w.superseded.Load() {
			end = endSuperseded
		}
		if end != "" {
			return &streamResult{end, sent}, nil
		}
		select {
		case <-w.changed:
		case <-heartbeat.C:
			if err := notify(notice{}); err != nil {
				return nil, err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// firstBatch is never nil, so that it is always an array on the wire.
func firstBatch(past []Event) []Event {
	batch, size := []Event{}, 0
	for _, e := range past {
		if size += e.size(); size > maxInitialBytes {
			break
		}
		batch = append(batch, e)
	}
	return batch
}

// watch takes over from the open stream, and returns the events so far after seq.
func (c *conversation) watch(seq int) (*watcher, []Event, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if seq > len(c.log.events) {
		return nil, nil, invalid(fmt.Sprintf("afterSeq: the conversation has only %d events", len(c.log.events)))
	}
	if c.watcher != nil {
		c.watcher.superseded.Store(true)
		c.watcher.wake()
	}
	c.watcher = &watcher{changed: make(chan struct{}, 1)}
	return c.watcher, c.log.events[seq:], nil
}

func (c *conversation) unwatch(w *watcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watcher == w {
		c.watcher = nil
	}
}

// after returns the events after seq, with a reason if there will be no more.
func (c *conversation) after(seq int) (events []Event, end endReason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.log.queue) == 0 || c.stopped == endInterrupted {
		end = c.stopped
	}
	return c.log.events[seq:], end
}
