package workers

import "slices"

// queue shares a number of places among tenants. It is not safe for concurrent use.
type queue struct {
	places, perTenant int

	taken   int
	tenants map[string]*tenant // those that hold a place or wait for one
	serial  uint64
}

type tenant struct {
	held    int
	waiting []*Lease
	since   uint64 // when it was last served, or began to wait
}

func (q *queue) join(l *Lease) {
	t := q.tenants[l.tenant]
	if t == nil {
		q.serial++
		t = &tenant{since: q.serial}
		q.tenants[l.tenant] = t
	}
	t.waiting = append(t.waiting, l)
}

// leave gives up a place, or the wait for one.
func (q *queue) leave(l *Lease) {
	t := q.tenants[l.tenant]
	if i := slices.Index(t.waiting, l); i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	} else {
		t.held--
		q.taken--
	}
	if t.held == 0 && len(t.waiting) == 0 {
		delete(q.tenants, l.tenant)
	}
}

// admit gives a free place to the tenant that holds the fewest, and among those to the
// one whose turn was longest ago. It returns nil if nobody can have one.
func (q *queue) admit() *Lease {
	var next *tenant
	for _, t := range q.tenants {
		if len(t.waiting) > 0 && t.held < q.perTenant && (next == nil || t.held < next.held || t.held == next.held && t.since < next.since) {
			next = t
		}
	}
	if next == nil || q.taken == q.places {
		return nil
	}
	l := next.waiting[0]
	q.serial++
	q.taken++
	next.waiting, next.held, next.since = next.waiting[1:], next.held+1, q.serial
	return l
}

// wants reports whether somebody would get the place that a tenant gave up.
func (q *queue) wants(holder string) bool {
	for name, t := range q.tenants {
		if len(t.waiting) > 0 && (name == holder || t.held < q.perTenant) {
			return true
		}
	}
	return false
}
