package oauth

import (
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// The refresh lock is the Lease field of the record, taken by compare-and-swap.
// Its holder changes it regularly while the request is out, and clears it in the
// write that saves the new token. So a store that fails between the refresh and
// the save still shows the lock when it comes back, and nobody reuses the spent
// token. A waiter takes over only after it has itself seen the field unchanged
// for most of a lease, so no clocks are compared and an outage does not count.
// It then waits out the rest: a store that could be read and not written has
// kept the holder from saving, which it does as soon as it can.
// With a store on this machine, the system also tells when the holder has died.

// leases takes and keeps the refresh lock of a server's login.
type leases struct{ *server }

// take waits until this process may refresh the token with serial stale.
// If there turns out to be nothing to refresh, it returns the record and false.
func (l leases) take(stale, lease string) (_ *record, taken bool, _ error) {
	t := l.c.timing
	deadline := time.Now().Add(t.request + 2*t.lease)
	grace := t.lease / 5
	var seen string
	var seenAt time.Time
	for polls := (wait.Backoff{First: t.lease / 500, Max: t.lease / 50}); ; {
		began, pause := time.Now(), polls.Next()
		var needless, contested bool
		rec, err := l.store().updateDetached(func(r *record) *record {
			needless = !r.hasToken() || r.Token.Refresh == "" || r.serial() != stale && !r.Token.expired(began)
			if needless {
				return r
			}
			holder, _, _ := strings.Cut(r.Lease, "-")
			contested = holder != "" && holder != lease && !l.store().presence().Abandoned(holder)
			if lapsed := r.Lease == seen && began.Sub(seenAt) >= t.lease-grace; contested && !lapsed {
				return r
			}
			next := *r
			next.Lease = lease + "-" + rand.Text()
			return &next
		})
		switch {
		case err != nil || needless:
			return rec, false, err
		case holds(rec, lease) && contested:
			pause = grace
		case holds(rec, lease) && time.Since(began) < t.lease/2:
			return rec, true, nil
		case rec.Lease != seen: // That includes a lease of our own that took too long to confirm.
			seen, seenAt = rec.Lease, time.Now()
		}
		if time.Now().After(deadline) {
			return nil, false, unavailable(errors.New("another process is still refreshing the token"))
		}
		if wait.Sleep(l.c.ctx, pause) != nil {
			return nil, false, errClosed
		}
	}
}

func holds(r *record, lease string) bool { return r != nil && strings.HasPrefix(r.Lease, lease) }

// keep shows that the holder is alive, until stop is called.
func (l leases) keep(id, lease string) (stop func()) {
	done := make(chan struct{})
	l.c.work.Go(func() {
		tick := time.NewTicker(l.c.timing.lease / 5)
		defer tick.Stop()
		for beat := 0; ; beat++ {
			select {
			case <-done:
				return
			case <-tick.C:
			}
			_, err := l.store().updateDetached(editLogin(id, func(r *record) {
				if holds(r, lease) {
					r.Lease = lease + "-" + strconv.Itoa(beat)
				}
			}))
			if err != nil {
				l.log.Warn("oauth: the refresh lock could not be extended", "error", err)
			}
		}
	})
	return func() { close(done) }
}
