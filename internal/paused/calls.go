package paused

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

const (
	// maxBytes bounds a record when it is added.
	maxBytes = 32 << 20

	storeTimeout = 10 * time.Second

	idPrefix = "pause_"
)

// Why a call cannot be resumed or cancelled, besides pause.ErrNotFound.
var (
	ErrUsed    = errors.New("it has been resumed or cancelled already")
	ErrUnknown = errors.New("the process that resumed it ended after sending it, so it may or may not have run")
)

// Why a record cannot be stored or read.
var (
	ErrTooLarge   = fmt.Errorf("it would take more than %d MiB to store", maxBytes>>20)
	ErrUnreadable = errors.New("it cannot be read")
	// ErrDamaged comes with ErrUnreadable, unless the record is only newer.
	ErrDamaged = errors.New("it is damaged, and can only be cancelled")
)

// Calls are one tenant's paused calls.
type Calls struct {
	Store  pause.Store
	Tenant string
	// TTL is how long a call waits, and how long its outcome is kept.
	TTL time.Duration
	// Limit bounds those that have not ended.
	Limit  int
	Logger *slog.Logger
}

// NewID returns an id that cannot be guessed.
func NewID() string { return idPrefix + rand.Text() }

// nextID is the id under which the holder of a lease pauses its call again.
func nextID(holder string) string { return idPrefix + holder }

// use bounds one use of the Store.
func use[T any](ctx context.Context, c *Calls, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return panics.GuardValue(c.Logger, "the store of paused calls", func() (T, error) { return f(ctx) })
}

// Add stores a new record. One that takes another's place is not held to the limit.
func (c *Calls) Add(ctx context.Context, r *Record, replaces bool) error {
	r.Created = time.Now().UTC()
	r.Expires = r.Created.Add(c.TTL)
	entry, err := c.entry(r, 1)
	if err != nil {
		return err
	}
	if len(entry.Data) > maxBytes {
		return ErrTooLarge
	}
	limit := c.Limit
	if replaces {
		limit = math.MaxInt32
	}
	_, err = use(ctx, c, func(ctx context.Context) (struct{}, error) { return struct{}{}, c.Store.Create(ctx, entry, limit) })
	return err
}

func (c *Calls) entry(r *Record, revision int64) (*pause.Entry, error) {
	entry := &pause.Entry{Tenant: c.Tenant, ID: r.ID, Revision: revision, Ended: r.Outcome != nil, Expires: r.Expires}
	if r.Lease != nil || r.Outcome != nil {
		entry.Expires = time.Now().Add(max(c.TTL, leaseTime))
	}
	var err error
	entry.Data, err = encode(r)
	return entry, err
}

// Get returns a record, or pause.ErrNotFound.
func (c *Calls) Get(ctx context.Context, id string) (*Record, error) {
	r, _, err := c.read(ctx, id)
	if err != nil {
		return nil, err
	}
	return r, c.linkToNext(ctx, r)
}

// linkToNext ends a record whose process paused the call again, and died before it
// had recorded that here. It leaves any other record alone.
func (c *Calls) linkToNext(ctx context.Context, r *Record) error {
	if r.Lease == nil || r.StateAt(time.Now()) != Unknown {
		return nil
	}
	// By is the holder's, so that one that was only stalled finds its work done.
	outcome := &Outcome{By: r.Lease.Holder, Next: nextID(r.Lease.Holder)}
	if _, _, err := c.read(ctx, outcome.Next); errors.Is(err, pause.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return c.update(ctx, r.ID, func(stored *Record) error {
		if stored.Outcome != nil {
			*r = *stored
			return errUnchanged
		}
		stored.end(outcome)
		*r = *stored
		return nil
	})
}

func (c *Calls) read(ctx context.Context, id string) (r *Record, revision int64, err error) {
	entry, err := use(ctx, c, func(ctx context.Context) (*pause.Entry, error) { return c.Store.Get(ctx, c.Tenant, id) })
	if err != nil {
		return nil, 0, err
	}
	if r, err = decode(id, entry.Data); err == nil && r.StateAt(time.Now()) == Expired {
		return nil, 0, pause.ErrNotFound
	}
	return r, entry.Revision, err
}

// List returns the records that have not ended, oldest first, without those that a
// host tool is waiting for. It returns those that it could read with any error.
func (c *Calls) List(ctx context.Context) ([]*Record, error) {
	entries, err := use(ctx, c, func(ctx context.Context) ([]*pause.Entry, error) { return c.Store.List(ctx, c.Tenant) })
	var records []*Record
	inner := map[string]bool{}
	for _, entry := range entries {
		r, failed := decode(entry.ID, entry.Data)
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("paused call %q: %w", entry.ID, failed))
			continue
		}
		err = errors.Join(err, c.linkToNext(ctx, r))
		if state := r.StateAt(time.Now()); state == Expired || state == Ended {
			continue
		}
		records = append(records, r)
		for _, id := range r.Inner {
			inner[id] = true
		}
	}
	records = slices.DeleteFunc(records, func(r *Record) bool { return inner[r.ID] })
	slices.SortFunc(records, func(a, b *Record) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return records, err
}

// errUnchanged is how a change says that the record is already as it should be.
var errUnchanged = errors.New("unchanged")

// update changes a record atomically, and may call change several times. A Store
// may report that it lost a race to its own repeated write, so a change must know
// its own work when it sees it. It does not stop halfway when ctx ends.
func (c *Calls) update(ctx context.Context, id string, change func(*Record) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	for ctx.Err() == nil {
		r, revision, err := c.read(ctx, id)
		if err != nil {
			return err
		}
		if err := change(r); errors.Is(err, errUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		entry, err := c.entry(r, revision+1)
		if err != nil {
			return err
		}
		if done, err := use(ctx, c, func(ctx context.Context) (bool, error) { return c.Store.Swap(ctx, entry) }); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Cancel ends a call that has not ended, and returns its record as it was. A
// process that is running it notices when it next renews its lease.
func (c *Calls) Cancel(ctx context.Context, id string) (was Record, err error) {
	by := rand.Text()
	err = c.update(ctx, id, func(r *Record) error {
		switch {
		case r.Outcome != nil && r.Outcome.By == by:
			return errUnchanged
		case r.Outcome != nil:
			return ErrUsed
		}
		was = *r
		r.end(&Outcome{By: by, Cancelled: true, MayHaveRun: r.Progress == nil || r.Progress.Begun()})
		return nil
	})
	if errors.Is(err, ErrDamaged) {
		return Record{}, c.endDamaged(ctx, id)
	}
	return was, err
}

// endDamaged takes a damaged record out of listings and of the limit. Its bytes
// stay until it expires.
func (c *Calls) endDamaged(ctx context.Context, id string) error {
	_, err := use(ctx, c, func(ctx context.Context) (done bool, err error) {
		for tried := false; !done && err == nil; tried = true {
			var entry *pause.Entry
			switch entry, err = c.Store.Get(ctx, c.Tenant, id); {
			case err != nil:
			case entry.Ended && !tried:
				err = ErrUsed
			case entry.Ended: // The Store may have lost a race to its own repeated write.
				done = true
			default:
				ended := *entry
				ended.Revision, ended.Ended = entry.Revision+1, true
				done, err = c.Store.Swap(ctx, &ended)
			}
			err = cmp.Or(err, ctx.Err())
		}
		return done, err
	})
	return err
}

func (r *Record) end(o *Outcome) { r.Progress, r.Lease, r.Outcome = nil, nil, o }
