package pool

import (
	"encoding/json"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// handleSet is the users of one connection. It tells them what happens under its
// lock, so a Handle that has left hears nothing more.
type handleSet struct {
	// subscriptionsChanged is notified when subscribed may give other URIs.
	subscriptionsChanged wait.Broadcast

	mu      sync.Mutex
	handles map[*Handle]struct{}
}

func (s *handleSet) add(h *Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handles == nil {
		s.handles = map[*Handle]struct{}{}
	}
	s.handles[h] = struct{}{}
	if h.HasSubscriptions() {
		s.subscriptionsChanged.Notify()
	}
}

func (s *handleSet) remove(h *Handle) (othersLeft bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.handles, h)
	if h.HasSubscriptions() {
		s.subscriptionsChanged.Notify()
	}
	return len(s.handles) > 0
}

func (s *handleSet) empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.handles) == 0
}

// all yields the users, under the lock.
func (s *handleSet) all(yield func(*Handle) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for h := range s.handles {
		if !yield(h) {
			return
		}
	}
}

func (s *handleSet) allCancelled() bool {
	for h := range s.all {
		if !h.cancelled.Load() {
			return false
		}
	}
	return true
}

// subscriptions returns every user's. During a reload some may be there twice.
func (s *handleSet) subscriptions() (all []*subscription) {
	for h := range s.all {
		all = append(all, h.subscriptions.list()...)
	}
	return all
}

func (s *handleSet) subscribed() bool { return len(s.subscriptions()) > 0 }

func (s *handleSet) announced(method string, params json.RawMessage) {
	for h := range s.all {
		h.subscriber.Announced(method, params)
	}
}

func (s *handleSet) resourceUpdated(uri string) {
	told := map[subscription]bool{}
	for h := range s.all {
		for _, sub := range h.subscriptions.list() {
			if sub.covers(uri) && !told[*sub] {
				told[*sub] = true
				h.subscriber.ResourceUpdated(sub.owner, sub.uri)
			}
		}
	}
}
