package proxy

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"
)

// heldCall is a call that waits for a modern client to come back with an answer.
type heldCall struct {
	call     *call
	question *question
}

func (h heldCall) abandon() {
	h.call.cancel()
	close(h.question.answer)
}

// heldCalls gives each held call out once, and abandons those that nobody comes back for.
type heldCalls struct {
	limits *Limits

	mu        sync.Mutex
	entries   map[string]heldEntry
	perCaller map[string]int
}

type heldEntry struct {
	heldCall
	stopWatching func()
}

func (h *heldCalls) add(held heldCall) (id string, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := held.call.c
	if h.perCaller[c.caller.key] >= h.limits.HeldCalls {
		return "", unavailable("the call was cancelled, since %d others already wait for this caller's answers", h.limits.HeldCalls).withStatus(http.StatusTooManyRequests)
	}
	if h.entries == nil {
		h.entries, h.perCaller = map[string]heldEntry{}, map[string]int{}
	}
	id = rand.Text()
	ctx, cancel := context.WithTimeout(c.ctx, h.limits.AnswerTimeout)
	stop := context.AfterFunc(ctx, func() {
		if expired, ok := h.take(id); ok {
			expired.abandon()
		}
	})
	h.entries[id] = heldEntry{held, func() { stop(); cancel() }}
	h.perCaller[c.caller.key]++
	return id, nil
}

func (h *heldCalls) take(id string) (heldCall, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e, ok := h.entries[id]
	if ok {
		e.stopWatching()
		delete(h.entries, id)
		caller := e.call.c.caller.key
		if h.perCaller[caller]--; h.perCaller[caller] == 0 {
			delete(h.perCaller, caller)
		}
	}
	return e.heldCall, ok
}
