package mcptest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// TestPauseStore checks that a store keeps the contract of [pause.Store].
//
// Each call of open must return a handle on the same storage, as another process
// would get it. The test uses random tenants, and its entries expire in ten minutes.
func TestPauseStore(t *testing.T, open func() pause.Store) {
	runParts(t, func(t *testing.T) pauseStore { return pauseStore{t, open()} }, []contractPart[pauseStore]{
		{"CreateSwapAndEnd", checkPauseLife},
		{"Tenants", checkPauseTenants},
		{"Expiry", checkPauseExpiry},
		{"Contention", checkPauseContention},
	})
}

// A pauseStore is one handle on the store under test.
type pauseStore struct {
	t     *testing.T
	store pause.Store
}

func newPause(tenant string) *pause.Entry {
	return &pause.Entry{Tenant: tenant, ID: rand.Text(), Revision: 1, Data: []byte("\x00\xff\n" + rand.Text()), Expires: time.Now().Add(10 * time.Minute)}
}

// revised returns the next revision of e.
func revised(e *pause.Entry, ended bool) *pause.Entry {
	next := newPause(e.Tenant)
	next.ID, next.Revision, next.Ended = e.ID, e.Revision+1, ended
	return next
}

func samePause(a, b *pause.Entry) bool {
	return a.Tenant == b.Tenant && a.ID == b.ID && a.Revision == b.Revision && bytes.Equal(a.Data, b.Data) &&
		a.Ended == b.Ended && a.Expires.Sub(b.Expires).Abs() <= time.Millisecond
}

func (s pauseStore) wantCreate(e *pause.Entry, limit int, want error) {
	s.t.Helper()
	if err := s.store.Create(s.t.Context(), e, limit); !errors.Is(err, want) {
		s.t.Errorf("Create for %q with a limit of %d: %v; want %v", e.Tenant, limit, err, want)
	}
}

func (s pauseStore) wantSwap(e *pause.Entry, want bool) {
	s.t.Helper()
	if got, err := s.store.Swap(s.t.Context(), e); got != want || err != nil {
		s.t.Errorf("Swap to revision %d = %v, %v; want %v", e.Revision, got, err, want)
	}
}

func (s pauseStore) wantGet(want *pause.Entry) {
	s.t.Helper()
	if got, err := s.store.Get(s.t.Context(), want.Tenant, want.ID); err != nil || !samePause(got, want) {
		s.t.Errorf("Get = %+v, %v; want %+v", got, err, want)
	}
}

func (s pauseStore) wantMissing(tenant, id string) {
	s.t.Helper()
	if got, err := s.store.Get(s.t.Context(), tenant, id); !errors.Is(err, pause.ErrNotFound) {
		s.t.Errorf("Get(%q, %q) = %+v, %v; want ErrNotFound", tenant, id, got, err)
	}
}

func (s pauseStore) wantList(tenant string, want ...*pause.Entry) {
	s.t.Helper()
	got, err := s.store.List(s.t.Context(), tenant)
	missing := func(e *pause.Entry) bool {
		return !slices.ContainsFunc(got, func(listed *pause.Entry) bool { return samePause(listed, e) })
	}
	if err != nil || len(got) != len(want) || slices.ContainsFunc(want, missing) {
		s.t.Errorf("List(%q) gave %d entries, %v; want these %d: %+v", tenant, len(got), err, len(want), want)
	}
}

func checkPauseLife(a, b pauseStore, tenant string) {
	first, second, third := newPause(tenant), newPause(tenant), newPause(tenant)
	b.wantMissing(tenant, first.ID)
	b.wantList(tenant)
	b.wantSwap(first, false)
	b.wantSwap(revised(first, false), false)

	a.wantCreate(first, 2, nil)
	a.wantCreate(second, 2, nil)
	b.wantCreate(third, 2, pause.ErrTooMany)
	b.wantMissing(tenant, third.ID)
	b.wantGet(first)
	b.wantList(tenant, first, second)

	claimed := revised(first, false)
	b.wantSwap(revised(claimed, false), false)
	b.wantSwap(claimed, true)
	a.wantSwap(revised(first, false), false)
	a.wantList(tenant, claimed, second)

	ended := revised(claimed, true)
	a.wantSwap(ended, true)
	b.wantSwap(revised(claimed, false), false)
	b.wantGet(ended)
	b.wantList(tenant, second)
	b.wantCreate(third, 2, nil)
}

func checkPauseTenants(a, b pauseStore, base string) {
	id := rand.Text()
	for _, name := range confusable(base) {
		byTenant, byID := newPause(name), newPause(base+"-ids")
		byTenant.ID, byID.ID = id, name
		for _, e := range []*pause.Entry{byTenant, byID} {
			b.wantMissing(e.Tenant, e.ID)
			a.wantCreate(e, 100, nil)
			b.wantGet(e)
		}
		b.wantList(name, byTenant)
	}
	b.wantMissing(base, "")
	b.wantMissing(base, "../../x")
}

func checkPauseExpiry(a, b pauseStore, tenant string) {
	lapsing, shortened := newPause(tenant), newPause(tenant)
	a.wantCreate(shortened, 2, nil)
	shortened = revised(shortened, false)
	lapsing.Expires = time.Now().Add(100 * time.Millisecond)
	shortened.Expires = lapsing.Expires
	a.wantSwap(shortened, true)
	a.wantCreate(lapsing, 2, nil)
	time.Sleep(time.Until(lapsing.Expires) + 2*time.Millisecond)

	for _, e := range []*pause.Entry{lapsing, shortened} {
		b.wantMissing(tenant, e.ID)
		b.wantSwap(revised(e, false), false)
	}
	fresh := newPause(tenant)
	b.wantCreate(fresh, 1, nil)
	b.wantList(tenant, fresh)
}

func checkPauseContention(a, b pauseStore, tenant string) {
	const limit = 3
	shared := newPause(tenant)
	a.wantCreate(shared, limit, nil)
	var swapped, created atomic.Int32
	var wg sync.WaitGroup
	for _, s := range slices.Repeat([]pauseStore{a, b}, 4) {
		wg.Go(func() {
			if done, err := s.store.Swap(s.t.Context(), revised(shared, false)); err != nil {
				s.t.Errorf("Swap: %v", err)
			} else if done {
				swapped.Add(1)
			}
			if err := s.store.Create(s.t.Context(), newPause(tenant), limit); err == nil {
				created.Add(1)
			} else if !errors.Is(err, pause.ErrTooMany) {
				s.t.Errorf("Create: %v", err)
			}
		})
	}
	wg.Wait()
	if swapped.Load() != 1 || created.Load() != limit-1 {
		a.t.Errorf("%d racers swapped one revision, and %d took the last %d places", swapped.Load(), created.Load(), limit-1)
	}
}
