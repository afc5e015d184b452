package pool

import (
	"errors"
	"sync"
)

var errNoSlot = errors.New("too many connections")

// slots counts live connections against the limits.
type slots struct {
	mu       sync.Mutex
	total    int
	byTenant map[string]int
}

// take takes a slot, or reports the one limit that is in the way.
func (s *slots) take(tenant string, limits *Limits) (tenantFull, poolFull bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case limits.TenantConnections < limits.Connections && s.byTenant[tenant] >= limits.TenantConnections:
		return true, false
	case s.total >= limits.Connections:
		return false, true
	case s.byTenant == nil:
		s.byTenant = map[string]int{}
	}
	s.total++
	s.byTenant[tenant]++
	return false, false
}

func (s *slots) release(tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total--
	if s.byTenant[tenant]--; s.byTenant[tenant] == 0 {
		delete(s.byTenant, tenant)
	}
}

func (s *slots) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}
