package proxy

import "sync"

// stringSet is a bounded set of strings.
type stringSet struct {
	mu   sync.Mutex
	seen map[string]bool
}

// add reports whether the item is new. A full set takes no more.
func (s *stringSet) add(item string) bool {
	const most = 1024
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen[item] || len(s.seen) >= most {
		return false
	}
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	s.seen[item] = true
	return true
}

func (s *stringSet) has(item string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen[item]
}
