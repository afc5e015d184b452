package paused

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// A process renews its lease every renewEvery, and counts as gone after leaseTime.
const (
	leaseTime  = 5 * time.Second
	renewEvery = time.Second
)

// A Claim is one attempt to resume a call. Many may exist for one call, and they
// take it as late as they can, so that a process that dies earlier blocks nobody.
// At most one ever gets to Commit, unless it takes that back with Release.
//
// Its methods are not for concurrent use. Call Release, Extend or End in the end.
type Claim struct {
	// Record is the call as it was when the Claim was made.
	Record *Record

	calls   *Calls
	holder  string
	onLost  func()
	written bool // the Store may have our lease
	stop    func()
}

// Claim begins an attempt on a waiting call that mine accepts. If somebody has the
// call, it waits for a sign of life, so as to tell ErrUsed from ErrUnknown. OnLost
// is called, on another goroutine, if the call is cancelled or taken away while
// this Claim has it.
func (c *Calls) Claim(ctx context.Context, id string, mine func(*Record) bool, onLost func()) (*Claim, error) {
	var seen *Lease
	polls, began := wait.Backoff{First: 10 * time.Millisecond, Max: renewEvery / 4}, time.Now()
	for {
		r, err := c.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		switch state := r.StateAt(time.Now()); {
		case !mine(r) || state == Expired:
			return nil, pause.ErrNotFound
		case state == Waiting:
			return &Claim{Record: r, calls: c, holder: rand.Text(), onLost: onLost}, nil
		case state == Unknown || state == Ended && r.Outcome.Stopped:
			return nil, ErrUnknown
		case state == Ended, seen != nil && !seen.Until.Equal(r.Lease.Until), time.Since(began) > 2*leaseTime:
			return nil, ErrUsed
		}
		seen = r.Lease
		if err := wait.Sleep(ctx, polls.Next()); err != nil {
			return nil, err
		}
	}
}

// NextID is the id for the record that takes this one's place, if the call pauses
// again. Others can find it from the lease, should this process die before End.
func (c *Claim) NextID() string { return nextID(c.holder) }

func (c *Claim) holds(r *Record) bool { return r.Lease != nil && r.Lease.Holder == c.holder }

func (c *Claim) ended(r *Record) bool { return r.Outcome != nil && r.Outcome.By == c.holder }

func (c *Claim) mayTake(r *Record) bool { return c.holds(r) || r.StateAt(time.Now()) == Waiting }

func (c *Claim) lease() *Lease { return &Lease{c.holder, time.Now().Add(leaseTime).UTC()} }

// Reserve keeps others away during work that is safe to repeat. If this process
// dies, the call is waiting again. It returns the progress as it is stored now.
func (c *Claim) Reserve(ctx context.Context) (progress *Progress, err error) {
	err = c.take(ctx, func(r *Record) { progress = r.Progress })
	return progress, err
}

// Commit is called before the call is sent. If this process dies, its outcome is unknown.
func (c *Claim) Commit(ctx context.Context) error {
	return c.take(ctx, func(r *Record) { r.Progress = nil })
}

func (c *Claim) take(ctx context.Context, change func(*Record)) error {
	err := c.calls.update(ctx, c.Record.ID, func(r *Record) error {
		if !c.mayTake(r) {
			return ErrUsed
		}
		c.written, r.Lease = true, c.lease()
		change(r)
		return nil
	})
	if err == nil && c.stop == nil {
		renewing, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var renewer sync.WaitGroup
		renewer.Go(func() { c.renew(renewing) })
		c.stop = func() { cancel(); renewer.Wait() }
	}
	return err
}

// renew outlasts a Store that fails: the call goes on, and may still be recorded.
func (c *Claim) renew(ctx context.Context) {
	for wait.Sleep(ctx, renewEvery) == nil {
		err := c.calls.update(ctx, c.Record.ID, func(r *Record) error {
			switch {
			case c.ended(r):
				return errUnchanged
			case !c.holds(r):
				return ErrUsed
			}
			r.Lease = c.lease()
			return nil
		})
		if errors.Is(err, ErrUsed) {
			c.onLost()
			return
		}
	}
}

// Release leaves the call waiting, with the given progress. After Commit it is
// only for a call that certainly was not sent. It does nothing after End.
func (c *Claim) Release(ctx context.Context, progress *Progress) error {
	if !c.written {
		return nil
	}
	return c.finish(ctx, func(r *Record) error {
		if !c.holds(r) {
			return errUnchanged
		}
		r.Progress, r.Lease = progress, nil
		return nil
	})
}

// Extend leaves a reserved call waiting under its own id, for a new TTL, and returns
// its record. It is for a call that has come no further, so that a Claim that was
// made earlier still has the right progress. It returns ErrUsed if the call has ended.
func (c *Claim) Extend(ctx context.Context, progress *Progress) (*Record, error) {
	extended := *c.Record
	extended.Progress, extended.Lease, extended.Expires = progress, nil, time.Now().Add(c.calls.TTL).UTC()
	return &extended, c.finish(ctx, func(r *Record) error {
		switch {
		case r.Outcome != nil:
			return ErrUsed
		case !c.holds(r):
			return errUnchanged
		}
		*r = extended
		return nil
	})
}

// End records how the call ended. It returns ErrUsed if another ended or took it first.
func (c *Claim) End(ctx context.Context, outcome Outcome) error {
	outcome.By = c.holder
	return c.finish(ctx, func(r *Record) error {
		switch {
		case c.ended(r):
			return errUnchanged
		case !c.mayTake(r):
			return ErrUsed
		}
		r.end(&outcome)
		return nil
	})
}

// finish tries again for a moment, since a write that is lost leaves the outcome unknown.
func (c *Claim) finish(ctx context.Context, change func(*Record) error) error {
	if c.stop != nil {
		c.stop()
	}
	c.written, c.stop = false, nil
	pauses, began := wait.Backoff{First: 100 * time.Millisecond, Max: time.Second}, time.Now()
	for {
		err := c.calls.update(ctx, c.Record.ID, change)
		if err == nil || errors.Is(err, ErrUsed) || errors.Is(err, pause.ErrNotFound) || time.Since(began) > 2*time.Second {
			return err
		}
		time.Sleep(pauses.Next())
	}
}
