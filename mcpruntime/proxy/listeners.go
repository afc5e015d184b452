package proxy

import (
	"slices"
	"sync"
)

// listener is a client's wish for one kind of notification.
type listener struct {
	method string
	// For resourceUpdated: the resource, as its server and the client spell it.
	server, own, uri string

	to  notifier
	end func() // ends the subscription at the server; may be nil
}

// A notifier sends notifications with at most one parameter, and never blocks.
type notifier interface {
	notify(method string, param member)
}

// listeners tells a conversation's client of changes. Only remove can block.
type listeners struct {
	peer *peer // a legacy client, which hears of every list unasked; or nil

	mu  sync.Mutex
	all []*listener
}

// add reports whether there was room.
func (s *listeners) add(l *listener) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.all) >= maxListeners {
		return false
	}
	s.all = append(s.all, l)
	return true
}

func (s *listeners) matching(match func(*listener) bool) []*listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.all), func(l *listener) bool { return !match(l) })
}

func (s *listeners) remove(match func(*listener) bool) {
	var gone []*listener
	s.mu.Lock()
	s.all = slices.DeleteFunc(s.all, func(l *listener) bool {
		if !match(l) {
			return false
		}
		gone = append(gone, l)
		return true
	})
	s.mu.Unlock()
	for _, l := range gone {
		if l.end != nil {
			l.end()
		}
	}
}

func (s *listeners) listChanged(method string) {
	if s.peer != nil {
		s.peer.announce(method)
	}
	for _, l := range s.matching(func(l *listener) bool { return l.method == method }) {
		l.to.notify(method, member{})
	}
}

func (s *listeners) resourceUpdated(server, own string) {
	for _, l := range s.matching(func(l *listener) bool { return l.server == server && l.own == own }) {
		l.to.notify(resourceUpdated, text("uri", l.uri))
	}
}
