package mcpruntime

import (
	"context"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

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

var spareItems = sync.Pool{New: func() any { return new(queued) }}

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
	item := spareItems.Get().(*queued)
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
	spareItems.Put(item)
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
