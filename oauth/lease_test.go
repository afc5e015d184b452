package oauth

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// failAfterRefresh has the next call refresh, and sets a fault of the store
// before the new token can be saved.
func (l *lab) failAfterRefresh(fault *atomic.Bool) {
	l.issuer.forget("at-")
	reached, release := l.issuer.gate()
	go func() { <-reached; fault.Store(true); release() }()
}

func TestStoreOutageBetweenRefreshAndSave(t *testing.T) {
	onFakeClock(t, func(t *testing.T, l *lab) {
		a, b := l.loggedIn(), l.working()
		l.failAfterRefresh(&l.store.down)
		must(t, call(t.Context(), a))
		time.Sleep(10 * time.Minute)
		wantIs(t, call(t.Context(), b), ErrUnavailable)
		l.store.down.Store(false)
		must(t, call(t.Context(), b))
		equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
	})
}

// A full store still shows the lock, unchanged, so a waiter takes its holder for
// dead. Whenever the store recovers, the holder must get to save first.
func TestFullStoreBetweenRefreshAndSave(t *testing.T) {
	for outage := 7 * time.Second; outage < 11*time.Second; outage += 110 * time.Millisecond {
		onFakeClock(t, func(t *testing.T, l *lab) {
			a, b := l.loggedIn(), l.working()
			l.failAfterRefresh(&l.store.full)
			must(t, call(t.Context(), a))
			time.AfterFunc(outage, func() { l.store.full.Store(false) })
			time.Sleep(100 * time.Millisecond)
			if err := call(t.Context(), b); err != nil {
				wantIs(t, err, ErrUnavailable)
			}
			time.Sleep(outage)
			must(t, call(t.Context(), b))
			equal(t, "refreshes after an outage of "+outage.String(), l.issuer.refreshes.Load(), 1)
		})
	}
}

func TestCloseReportsAnUnsavedLogin(t *testing.T) {
	onFakeClock(t, func(t *testing.T, l *lab) {
		must(t, l.loggedIn().s.c.Close())
		c := l.client(nil)
		l.failAfterRefresh(&l.store.down)
		must(t, call(t.Context(), c.Transport(l.target)))
		wantIs(t, c.Close(), ErrUnavailable)
	})
}

func TestDeadLeaseHolderIsSucceededAfterTenSeconds(t *testing.T) {
	onFakeClock(t, func(t *testing.T, l *lab) {
		dead := l.loggedIn()
		if _, taken, err := dead.s.leases().take(dead.s.e.current().serial(), "DEAD"); !taken {
			t.Fatal("no lease:", err)
		}
		l.issuer.forget("at-")
		transports, began := []*Transport{l.client(nil).Transport(l.target), l.client(nil).Transport(l.target)}, time.Now()
		inParallel(t, 2, func(i int) error { return call(t.Context(), transports[i]) })
		equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
		equal(t, "the wait", time.Since(began).Truncate(time.Second), 10*time.Second)
	})
}

func TestSlowLeaseHolderIsNotSucceeded(t *testing.T) {
	onFakeClock(t, func(t *testing.T, l *lab) {
		transports := []*Transport{l.loggedIn(), l.working()}
		l.issuer.forget("at-")
		l.issuer.delay("/token", 29*time.Second)
		inParallel(t, 2, func(i int) error { return call(t.Context(), transports[i]) })
		equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
	})
}

// A holder that is cut off for longer than the lease has its successor refused.
// Its own token is the good one, and must win when it comes back.
func TestStalledLeaseHolderKeepsTheLogin(t *testing.T) {
	onFakeClock(t, func(t *testing.T, l *lab) {
		b := l.loggedIn()
		link := &faultyStore{Store: l.store}
		a := l.client(&Options{Store: link}).Transport(l.target)
		l.issuer.forget("at-")
		l.issuer.handle("/token", func(w http.ResponseWriter, r *http.Request) {
			link.down.Store(true)
			l.issuer.handle("/token", answer(400, object{"error": "invalid_grant"}))
			l.issuer.token(w, r)
		})
		must(t, call(t.Context(), a))
		wantIs(t, call(t.Context(), b), ErrLoginRequired)
		link.down.Store(false)
		must(t, a.s.c.Close())
		must(t, call(t.Context(), b))
	})
}
