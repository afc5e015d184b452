package paused

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// A process is one handle on a shared store, whose swaps can go wrong.
type process struct {
	pause.Store
	*testing.T
	calls *Calls
	lost  atomic.Bool
	// dead fails every swap. The next `unheard` swaps take effect and report that they did not.
	dead    atomic.Bool
	unheard atomic.Int32
	report  error
}

func (p *process) Swap(ctx context.Context, e *pause.Entry) (bool, error) {
	if p.dead.Load() {
		return false, errors.New("dead")
	}
	done, err := p.Store.Swap(ctx, e)
	if p.unheard.Add(-1) >= 0 {
		return false, p.report
	}
	return done, err
}

// twoProcesses share one waiting call, "p".
func twoProcesses(t *testing.T, test func(a, b *process)) {
	synctest.Test(t, func(t *testing.T) {
		store := pause.NewMemoryStore()
		a, b := &process{Store: store, T: t}, &process{Store: store, T: t}
		a.calls, b.calls = &Calls{Store: a, TTL: time.Hour, Limit: 1}, &Calls{Store: b, TTL: time.Hour, Limit: 1}
		a.want(a.calls.Add(t.Context(), &Record{ID: "p", Sessions: []string{""}, Call: Call{Tool: "act"}, Progress: &Progress{}}, false), nil)
		test(a, b)
	})
}

func (p *process) want(got, want error) {
	p.Helper()
	if !errors.Is(got, want) {
		p.Fatalf("got %v, want %v", got, want)
	}
}

func (p *process) claim(want error) *Claim {
	p.Helper()
	c, err := p.calls.Claim(p.Context(), "p", func(*Record) bool { return true }, func() { p.lost.Store(true) })
	p.want(err, want)
	if c != nil {
		p.Cleanup(func() { _ = c.Release(context.Background(), nil) })
	}
	return c
}

func TestOneOfTwoClaimsCommits(t *testing.T) {
	twoProcesses(t, func(a, b *process) {
		first, second := a.claim(nil), b.claim(nil)
		a.want(first.Commit(a.Context()), nil)
		b.want(second.Commit(b.Context()), ErrUsed)
		time.Sleep(3 * time.Hour) // Longer than any lease, and than the call would have waited.
		b.claim(ErrUsed)
		b.want(second.End(b.Context(), Outcome{}), ErrUsed)
		a.want(first.End(a.Context(), Outcome{Error: "first"}), nil)
		b.claim(ErrUsed)
		if r, err := b.calls.Get(b.Context(), "p"); err != nil || r.Outcome.Error != "first" {
			b.Errorf("got %+v, %v", r, err)
		}
		time.Sleep(time.Hour)
		b.claim(pause.ErrNotFound)
	})
}

func TestDeathAfterCommitIsUnknownUnlessTheProcessComesBack(t *testing.T) {
	twoProcesses(t, func(a, b *process) {
		first, second := a.claim(nil), b.claim(nil)
		a.want(first.Commit(a.Context()), nil)
		a.dead.Store(true)
		b.claim(ErrUnknown)
		b.want(second.Commit(b.Context()), ErrUsed)
		a.dead.Store(false)
		a.want(first.End(a.Context(), Outcome{}), nil)
		b.claim(ErrUsed)
	})
}

func TestDeathAfterReserveLeavesItWaiting(t *testing.T) {
	twoProcesses(t, func(a, b *process) {
		stalled := a.claim(nil)
		_, err := stalled.Reserve(a.Context())
		a.want(err, nil)
		a.dead.Store(true)
		b.want(b.claim(nil).Commit(b.Context()), nil)
		a.dead.Store(false)
		time.Sleep(2 * renewEvery)
		if a.want(stalled.Commit(a.Context()), ErrUsed); !a.lost.Load() || b.lost.Load() {
			a.Error("the wrong process heard that it had lost the call")
		}
	})
}

func TestReleaseKeepsProgressAndTheExpiry(t *testing.T) {
	twoProcesses(t, func(a, b *process) {
		time.Sleep(time.Hour - time.Second)
		c := a.claim(nil)
		a.want(c.Commit(a.Context()), nil)
		a.want(c.Release(a.Context(), &Progress{Approved: true}), nil)
		late := b.claim(nil)
		if !late.Record.Progress.Approved {
			b.Error("the progress was lost")
		}
		time.Sleep(time.Second)
		b.want(late.Commit(b.Context()), pause.ErrNotFound)
	})
}

func TestAWriteWhoseReplyWasLost(t *testing.T) {
	twoProcesses(t, func(a, b *process) {
		c := a.claim(nil)
		a.unheard.Store(1)
		a.report = errors.New("timeout")
		a.want(c.Commit(a.Context()), a.report)
		a.want(c.Release(a.Context(), &Progress{}), nil)

		c = b.claim(nil)
		b.unheard.Store(1)
		b.want(c.Commit(b.Context()), nil)
		b.unheard.Store(1)
		b.want(c.End(b.Context(), Outcome{}), nil)
	})
}

func TestCancelReachesTheRunningProcess(t *testing.T) {
	twoProcesses(t, func(a, b *process) {
		c := a.claim(nil)
		a.want(c.Commit(a.Context()), nil)
		_, err := b.calls.Cancel(b.Context(), "p")
		b.want(err, nil)
		time.Sleep(2 * renewEvery)
		a.want(c.End(a.Context(), Outcome{}), ErrUsed)
		if r, _ := b.calls.Get(b.Context(), "p"); !a.lost.Load() || !r.Outcome.Cancelled || !r.Outcome.MayHaveRun {
			a.Errorf("lost is %v, with %+v", a.lost.Load(), r.Outcome)
		}
	})
}

func TestDeathBetweenTwoPausesLeadsToTheNewerOne(t *testing.T) {
	for _, listFirst := range []bool{false, true} {
		twoProcesses(t, func(a, b *process) {
			c := a.claim(nil)
			a.want(c.Commit(a.Context()), nil)
			a.want(a.calls.Add(a.Context(), &Record{ID: c.NextID(), Sessions: []string{""}, Call: Call{Tool: "act"}, Progress: &Progress{}}, true), nil)
			a.dead.Store(true)
			time.Sleep(2 * leaseTime)
			if !listFirst {
				b.claim(ErrUsed)
			}
			if listed, err := b.calls.List(b.Context()); err != nil || len(listed) != 1 || listed[0].ID != c.NextID() {
				b.Errorf("listed %+v, %v", listed, err)
			}
			if r, err := b.calls.Get(b.Context(), "p"); err != nil || r.Outcome == nil || r.Outcome.Next != c.NextID() {
				b.Errorf("got %+v, %v", r, err)
			}

			a.dead.Store(false) // It was only stalled, and must not think that the call was cancelled.
			time.Sleep(2 * renewEvery)
			if a.want(c.End(a.Context(), Outcome{Next: c.NextID()}), nil); a.lost.Load() {
				a.Error("it heard that it had lost the call")
			}
		})
	}
}

func TestExtendKeepsTheIDForANewTTL(t *testing.T) {
	twoProcesses(t, func(a, b *process) {
		look := func(meanwhile func(), want error) {
			c := a.claim(nil)
			_, err := c.Reserve(a.Context())
			a.want(err, nil)
			meanwhile()
			_, err = c.Extend(a.Context(), &Progress{PollMillis: 5})
			a.want(err, want)
		}
		for range 3 {
			time.Sleep(50 * time.Minute)
			look(func() { a.unheard.Store(1) }, nil)
		}
		if got := b.claim(nil).Record.Progress.PollMillis; got != 5 {
			t.Errorf("the progress has %d", got)
		}
		look(func() {
			_, err := b.calls.Cancel(b.Context(), "p")
			b.want(err, nil)
		}, ErrUsed)
	})
}

func TestADamagedRecordCanBeCancelledAndANewerOneCannot(t *testing.T) {
	for data, want := range map[string]error{`{"version":1,"id":`: nil, `{"version":2}`: ErrUnreadable} {
		twoProcesses(t, func(a, _ *process) {
			ctx := a.Context()
			_, err := a.Swap(ctx, &pause.Entry{ID: "p", Revision: 2, Data: []byte(data), Expires: time.Now().Add(time.Hour)})
			a.want(err, nil)
			if _, err := a.calls.List(ctx); err == nil || !strings.Contains(err.Error(), `"p"`) {
				t.Errorf("the listing's error does not name the call: %v", err)
			}
			a.unheard.Store(1)
			_, err = a.calls.Cancel(ctx, "p")
			a.want(err, want)
			_, err = a.calls.List(ctx)
			a.want(err, want)
			if entry, err := a.Get(ctx, "", "p"); err != nil || string(entry.Data) != data {
				t.Errorf("its bytes became %+v, %v", entry, err)
			}
			_, err = a.calls.Cancel(ctx, "p")
			a.want(err, cmp.Or(want, ErrUsed))
		})
	}
}
