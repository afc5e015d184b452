package pool

import (
	"slices"
	"strings"
	"sync"
)

// subscription is one Owner's interest in one resource.
type subscription struct {
	owner Owner
	uri   string
}

// covers reports whether uri is the subscribed resource or a part of it, which
// a server may name instead.
func (s *subscription) covers(uri string) bool {
	rest, ok := strings.CutPrefix(uri, s.uri)
	return ok && (rest == "" || strings.HasSuffix(s.uri, "/") || rest[0] == '/' || rest[0] == '#')
}

// subscriptionSet is a family's subscriptions to one server. It passes from each
// Handle to the one that replaces it.
type subscriptionSet struct {
	mu     sync.Mutex
	subs   []*subscription // replaced, never changed
	handle *Handle         // the newest
}

func (s *subscriptionSet) list() []*subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subs
}

func (s *subscriptionSet) moveTo(h *Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handle = h
	if len(s.subs) > 0 {
		s.changedLocked()
	}
}

func (s *subscriptionSet) add(sub *subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subs = append(slices.Clip(s.subs), sub)
	s.changedLocked()
}

func (s *subscriptionSet) remove(match func(*subscription) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.subs, match) {
		s.subs = slices.DeleteFunc(slices.Clone(s.subs), match)
		s.changedLocked()
	}
}

func (s *subscriptionSet) changedLocked() {
	if c := s.handle.conn.Load(); c != nil {
		c.users.subscriptionsChanged.Notify()
	}
}
