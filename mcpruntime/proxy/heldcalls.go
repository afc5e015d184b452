package proxy

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"
)

// heldCall is a call that waits for a modern client to come back with an answer.
type heldCall struct {
	forwarder *forwarder
	call      *call
	question  *question
}

func (h heldCall) abandon() {
	h.call.cancel()
	close(h.question.answer)
}

// heldCalls gives each held call out once, and abandons those that nobody comes back for.
type heldCalls struct {
	mu        sync.Mutex
	entries   map[string]heldEntry
	perCaller map[caller]int
}

type heldEntry struct {
	heldCall
	caller       caller
	stopWatching func()
}

// add keeps a call until it is taken, its time is up, or ctx ends.
func (h *heldCalls) add(ctx context.Context, of caller, held heldCall) (id string, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.perCaller[of] >= maxHeldCalls {
		return "", unavailable("the call was cancelled, since %d others already wait for this caller's answers", maxHeldCalls).withStatus(http.StatusTooManyRequests)
	}
	if h.entries == nil {
		h.entries, h.perCaller = map[string]heldEntry{}, map[caller]int{}
	}
	id = rand.Text()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	stop := context.AfterFunc(ctx, func() {
		if expired, ok := h.take(id); ok {
			expired.abandon()
		}
	})
	h.entries[id] = heldEntry{held, of, func() { stop(); cancel() }}
	h.perCaller[of]++
	return id, nil
}

func (h *heldCalls) take(id string) (heldCall, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e, ok := h.entries[id]
	if !ok {
		return heldCall{}, false
	}
	e.stopWatching()
	delete(h.entries, id)
	h.perCaller[e.caller]--
	if h.perCaller[e.caller] == 0 {
		delete(h.perCaller, e.caller)
	}
	return e.heldCall, true
}
