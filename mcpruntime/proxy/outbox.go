package proxy

import (
	"context"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// maxOutboxBytes bounds what waits for a client that reads slowly.
const maxOutboxBytes = 8 << 20

// outbox writes notifications and questions to one stream, in order, so that
// whoever posts them never waits for the client. It has a goroutine only while it
// has messages.
type outbox struct {
	write func(message []byte) error
	busy  wait.Counter

	mu              sync.Mutex
	queue           [][]byte
	bytes           int
	writing, closed bool
}

// post reports whether the message was taken. A nil outbox takes none.
func (o *outbox) post(message []byte) bool {
	if o == nil {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || o.bytes >= maxOutboxBytes {
		return false
	}
	o.queue, o.bytes = append(o.queue, message), o.bytes+len(message)
	if !o.writing {
		o.writing = true
		o.busy.Add()
		go o.drain()
	}
	return true
}

func (o *outbox) drain() {
	defer o.busy.Done()
	for messages := o.take(); messages != nil; messages = o.take() {
		for _, message := range messages {
			if o.write(message) != nil {
				o.refuseMore()
				break
			}
		}
	}
}

func (o *outbox) take() (messages [][]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	messages, o.queue, o.bytes = o.queue, nil, 0
	o.writing = messages != nil
	return messages
}

func (o *outbox) refuseMore() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}

// close returns once all that was posted has been written.
func (o *outbox) close() {
	o.refuseMore()
	_ = o.busy.Wait(context.Background())
}
