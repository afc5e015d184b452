package proxy

import "sync"

// onceSet is a bounded set of strings.
type onceSet struct {
	mu   sync.Mutex
	seen map[string]bool
}

// add reports whether s is new. A full set takes no more.
func (o *onceSet) add(s string) bool {
	const most = 1024
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.seen[s] || len(o.seen) >= most {
		return false
	}
	if o.seen == nil {
		o.seen = map[string]bool{}
	}
	o.seen[s] = true
	return true
}

func (o *onceSet) has(s string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.seen[s]
}
