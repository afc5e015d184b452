package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// ExtensionSink receives events. Emit is called for one event at a time, in
// order, on a goroutine of the Session's own and with no lock held, so it may
// call any method of the Session. It must not change what an event points to.
// A sink that serves several Sessions, subagents included, is called by each
// independently.
//
// To close another Session, use [Session.BeginClose]. Close would wait for that
// Session's sink, and so for any lock that the two share and Emit is holding.
type ExtensionSink interface {
	Emit(Event)
}

// SinkFunc adapts a function to an [ExtensionSink].
type SinkFunc func(Event)

// Emit calls f.
func (f SinkFunc) Emit(e Event) { f(e) }

// EventKind says what happened, and so which fields of an [Event] are set.
type EventKind string

// A Session's events. Every start has exactly one end.
const (
	EventServerState       EventKind = "server_state"       // Status
	EventStartupDone       EventKind = "startup_done"       // Startup; once after NewSession, and after each SetServers that starts a server
	EventCatalogChanged    EventKind = "catalog_changed"    // CatalogVersion
	EventLog               EventKind = "log"                // Log
	EventResourceUpdated   EventKind = "resource_updated"   // URI, of a subscribed resource
	EventCallStart         EventKind = "call_start"         // Call
	EventCallProgress      EventKind = "call_progress"      // Call, Progress
	EventCallEnd           EventKind = "call_end"           // Call, Duration, Err; Result unless the turn was stopped
	EventQuestionStart     EventKind = "question_start"     // Question, now with a reviewer or the person
	EventQuestionEnd       EventKind = "question_end"       // Question, Duration; Action, and Err if it was abandoned or paused, or asking failed
	EventLoginEnd          EventKind = "login_end"          // Err
	EventConnectionRefused EventKind = "connection_refused" // RefusedConnection; the first time that a server's sandbox refuses it an address
)

// A Manager's events.
const (
	EventDial       EventKind = "dial"        // Status, Duration, Err: one attempt to connect and list
	EventCacheWrite EventKind = "cache_write" // Duration, Err
)

// Event is one thing that happened. Kind says which fields are set.
type Event struct {
	Kind EventKind
	// Time is when it happened, which may be before it is delivered.
	Time time.Time
	// Session is nil in a Manager's event.
	Session *Session
	// Tenant is the Session's, or the connection's.
	Tenant string
	// Server is the server concerned, if there is one.
	Server string

	// Status, Startup, CatalogVersion, Log, URI and RefusedConnection are set for
	// the kinds that name them: see [EventKind].
	Status            *ServerStatus
	Startup           *StartupSummary
	CatalogVersion    uint64
	Log               *LogMessage
	URI               string
	RefusedConnection *RefusedConnection

	// Context has the values of a call's context, such as its trace, and never
	// ends. It is set at the start and the end of a call.
	Context context.Context
	// Call is set in all of a call's events, and Progress in EventCallProgress.
	Call     *CallInfo
	Progress Progress
	// Result holds at most 1 MiB. Of a larger result it keeps only Err, Call and the
	// text that the model got, and Truncated is set.
	Result    *Result
	Truncated bool

	// Data is the payload of a host's own event. See [Session.Emit].
	Data json.RawMessage

	// Question is set in both of a question's events.
	Question *elicitation.Request
	// Action is the answer; empty means that the one asked abstained.
	Action elicitation.Action

	// Duration and Err say how long what has ended took, and why it failed.
	Duration time.Duration
	Err      error

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// CallInfo describes a call in its events.
type CallInfo struct {
	// ID, TurnID and Target are the call's, with defaults filled in.
	ID, TurnID string
	Target     Target
	// Arguments are as the caller gave them, so they may not be valid JSON.
	Arguments json.RawMessage
	// ParentID is the ID of the script's call that made this one, or is empty.
	ParentID string
}

// StartupSummary names the servers by how their start-up ended. Lazy and
// disabled servers that were never started are not listed.
type StartupSummary struct {
	Ready, Failed, Cancelled []string
}

// LogMessage is a server's log message. Its text is the server's own.
type LogMessage struct {
	// Level is a syslog level name, such as "warning".
	Level string
	// Logger names the part of the server that spoke. It may be empty.
	Logger string
	// Data is any JSON value.
	Data json.RawMessage
}

// maxEventResultBytes bounds the result that an event carries.
const maxEventResultBytes = 1 << 20

// resultForEvent copies a result, since its caller may change it while the sink reads.
func resultForEvent(res *Result) (_ *Result, size int, truncated bool) {
	if size = max(len(res.Raw), contentSize(res.Full), len(res.Structured)+len(res.Meta)); size > maxEventResultBytes {
		mark := inlineMark(res)
		text := termtext.Clip(res.Text(), maxEventResultBytes-len("…")-len(mark))
		small := TextResult(text)
		small.CallID, small.Name, small.Err, small.MayHaveRun = res.CallID, res.Name, res.Err, res.MayHaveRun
		small.Call, small.Meta = res.Call, mark
		return small, len(text), true
	}
	c := *res
	c.Content = cloneText(res.Content)
	if c.Full = c.Content; !slices.Equal(res.Full, res.Content) {
		c.Full = cloneText(res.Full)
	}
	return &c, size, false
}

func cloneText(blocks []mcp.Content) []mcp.Content {
	blocks = slices.Clone(blocks)
	for i, block := range blocks {
		if t, ok := block.(*mcp.TextContent); ok {
			blocks[i] = clonePointer(t)
		}
	}
	return blocks
}

func contentSize(blocks []mcp.Content) (size int) {
	for _, block := range blocks {
		switch b := block.(type) {
		case *mcp.TextContent:
			size += len(b.Text)
		case *mcp.ImageContent:
			size += len(b.Data)
		case *mcp.AudioContent:
			size += len(b.Data)
		case *mcp.EmbeddedResource:
			if b.Resource != nil {
				size += len(b.Resource.Text) + len(b.Resource.Blob)
			}
		}
	}
	return size
}

// emit is Session.Emit.
func emit(ctx context.Context, s *Session, kind EventKind, data json.RawMessage) error {
	switch {
	case !strings.Contains(string(kind), "/"):
		return fmt.Errorf("mcpruntime: the kind of a host's event needs a slash, as in %q", "myhost/"+termtext.Clip(string(kind), 64))
	case len(data) > maxEventResultBytes || len(data) > 0 && !json.Valid(data):
		return errors.New("mcpruntime: the data of an event must be JSON of at most 1 MiB")
	}
	var a activity
	ctx, err := s.life.begin(ctx, &a, ongoingWork)
	if err != nil {
		return err
	}
	defer a.end()
	if s.events.waitForRoom(ctx) != nil {
		return stopReason(ctx)
	}
	e := Event{Kind: kind, Data: slices.Clone(data), Context: context.WithoutCancel(ctx)}
	if r := runFrom(ctx); r != nil && r.s == s {
		e.Call = r.info
	}
	s.events.push(e, len(data))
	return nil
}

// maxQueuedBytes bounds the arguments, results and log text in one queue.
const maxQueuedBytes = 32 << 20

// Waking a goroutine for each event costs a fast call a fifth of its time. So once
// events come thick and fast, the goroutine stays, and looks at the queue each interval.
const (
	batchInterval        = time.Millisecond
	burstsBeforeBatching = 16
	minBatchRoom         = 512 // a shorter queue would fill within an interval
)

// eventQueue delivers events to a sink in order. It has a goroutine only while
// it has events. A nil queue discards them.
type eventQueue struct {
	m       *Manager
	sink    ExtensionSink
	session *Session // nil for the Manager's queue
	guard   callback.Guard
	busy    wait.Counter // the delivering goroutine

	mu           sync.Mutex // a leaf: nothing is called under it
	head, tail   *queued
	count, bytes int
	delivering   bool
	room         chan struct{}        // non-nil while a call waits for room
	mergeable    map[mergeKey]*queued // events that were queued over the limit
	catalogDirty bool
	lastBurst    time.Time // when a delivering goroutine was last started
	closeBursts  int       // how many in a row have each come within batchInterval of the last
}

type queued struct {
	event Event
	bytes int
	next  *queued
}

// mergeKey identifies events of which only the latest matters.
type mergeKey struct {
	kind        EventKind
	call        *CallInfo
	server, uri string
}

func (e *Event) mergeKey() mergeKey { return mergeKey{e.Kind, e.Call, e.Server, e.URI} }

func newEventQueue(m *Manager, s *Session, sink ExtensionSink) *eventQueue {
	if sink == nil {
		return nil
	}
	return &eventQueue{m: m, session: s, sink: sink, guard: callback.NewGuard(m.logger)}
}

func (q *eventQueue) fullLocked() bool {
	return q.count >= q.m.limits.QueuedEvents || q.bytes >= maxQueuedBytes
}

// overflowing reports whether the sink is too far behind for more events that
// can neither wait nor be dropped.
func (q *eventQueue) overflowing() bool {
	if q == nil {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes >= 2*maxQueuedBytes
}

// push never blocks. Bytes is the size of what the event keeps alive.
func (q *eventQueue) push(e Event, bytes int) {
	if q == nil {
		return
	}
	e.Time = time.Now()
	if s := q.session; s != nil {
		e.Session, e.Tenant = s, s.tenant
	}
	item := q.m.spareEvents.Get().(*queued)
	item.event, item.bytes = e, bytes

	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.admitLocked(item) {
		return
	}
	if q.tail == nil {
		q.head = item
	} else {
		q.tail.next = item
	}
	q.tail = item
	q.count++
	q.bytes += bytes
	if !q.delivering {
		q.delivering = true
		q.busy.Add()
		go q.deliver(q.shouldBatchLocked(e.Time))
	}
}

// shouldBatchLocked notes the start of a burst, and reports whether they have been
// coming thick and fast. A clock that stands still, as in testing/synctest, says no.
func (q *eventQueue) shouldBatchLocked(now time.Time) bool {
	q.closeBursts++
	if gap := now.Sub(q.lastBurst); gap <= 0 || gap > batchInterval {
		q.closeBursts = 0
	}
	q.lastBurst = now
	return q.closeBursts >= burstsBeforeBatching && q.m.limits.QueuedEvents >= minBatchRoom
}

// admitLocked reports whether item needs a place of its own in the queue.
func (q *eventQueue) admitLocked(item *queued) bool {
	switch item.event.Kind {
	case EventCatalogChanged:
		waiting := q.catalogDirty
		q.catalogDirty = true
		return !waiting
	case EventLog, EventDial, EventCacheWrite:
		if q.fullLocked() {
			q.m.droppedEvents.Add(1)
			return false
		}
	case EventCallProgress, EventResourceUpdated:
		key := item.event.mergeKey()
		if earlier := q.mergeable[key]; earlier != nil {
			earlier.event = item.event
			return false
		}
		if q.fullLocked() {
			if q.mergeable == nil {
				q.mergeable = map[mergeKey]*queued{}
			}
			q.mergeable[key] = item
		}
	}
	return true
}

func (q *eventQueue) pop() (Event, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	item := q.head
	if item == nil {
		q.delivering, q.mergeable = false, nil
		return Event{}, false
	}
	if q.head = item.next; q.head == nil {
		q.tail = nil
	}
	q.count--
	q.bytes -= item.bytes
	if key := item.event.mergeKey(); len(q.mergeable) > 0 && q.mergeable[key] == item {
		delete(q.mergeable, key)
	}
	if item.event.Kind == EventCatalogChanged {
		q.catalogDirty = false
	}
	if q.room != nil && !q.fullLocked() {
		close(q.room)
		q.room = nil
	}
	e := item.event
	*item = queued{}
	q.m.spareEvents.Put(item)
	return e, true
}

func (q *eventQueue) empty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.head == nil
}

// deliver runs until the queue is empty or, if batching, has been for an interval.
func (q *eventQueue) deliver(batching bool) {
	defer q.busy.Done()
	for {
		if batching && q.empty() {
			time.Sleep(batchInterval)
		}
		e, ok := q.pop()
		if !ok {
			return
		}
		_ = q.guard.Run("the event sink", func() error {
			if e.Kind == EventCatalogChanged {
				// Whether the model would see a difference is only known once the
				// catalog is built, which no connection should wait for.
				e.CatalogVersion, ok = q.session.catalog.unannouncedVersion()
			}
			if ok {
				q.sink.Emit(e)
			}
			return nil
		})
	}
}

// waitForRoom holds back a new call while the sink is behind, since a call's
// events may not be dropped. A call made by a callback goes ahead: the sink
// may be that callback, or be waiting for it.
func (q *eventQueue) waitForRoom(ctx context.Context) error {
	for q != nil {
		q.mu.Lock()
		if !q.fullLocked() {
			q.mu.Unlock()
			break
		}
		if q.room == nil {
			q.room = make(chan struct{})
		}
		room := q.room
		q.mu.Unlock()
		if len(callback.Active()) > 0 {
			break
		}
		if err := wait.For(ctx, room); err != nil {
			return err
		}
	}
	return nil
}

// flush waits until the sink has had every event.
func (q *eventQueue) flush(ctx context.Context) error {
	if q == nil {
		return nil
	}
	return q.busy.Wait(ctx)
}

// isCaller reports whether a goroutine is in the sink.
func (q *eventQueue) isCaller(callers callback.Stack) bool { return q != nil && callers.Has(q.guard) }
