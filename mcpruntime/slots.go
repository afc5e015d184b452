package mcpruntime

import (
	"errors"
	"fmt"
	"sync"
)

var errNoSlot = errors.New("too many connections")

// slots counts live connections against the limits.
type slots struct {
	mu       sync.Mutex // a leaf
	total    int
	byTenant map[string]int
}

// takeSlot reserves room for one connection, closing idle ones if it must.
func (m *Manager) takeSlot(tenant string) error {
	for {
		tenantFull, managerFull := m.slots.take(tenant, &m.limits)
		switch {
		case tenantFull && !m.evictOne(tenant, false):
			return fmt.Errorf("%w: this tenant has %d open; close a Session or raise Limits.TenantConnections", errNoSlot, m.limits.TenantConnections)
		case managerFull && !m.evictOne("", true):
			return fmt.Errorf("%w: %d are open; close a Session or raise Limits.Connections", errNoSlot, m.limits.Connections)
		case !tenantFull && !managerFull:
			return nil
		}
	}
}

// take takes a slot, or reports the one limit that is in the way.
func (s *slots) take(tenant string, limits *Limits) (tenantFull, managerFull bool) {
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

func (s *slots) give(tenant string) {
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
