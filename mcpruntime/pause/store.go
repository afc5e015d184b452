package pause

import (
	"context"
	"errors"
	"time"
)

// A Store keeps paused calls. That a call runs at most once rests on Swap being
// atomic among all the processes that share the Store, and on no write being
// lost once it has returned.
//
// It must be safe for concurrent use. Tenants and ids may be any strings. An
// entry that has expired is as if it had never been. mcptest.TestPauseStore
// checks a Store.
type Store interface {
	// Create adds an entry with a new ID. It fails with [ErrTooMany] if the tenant
	// has limit entries that have not ended.
	Create(ctx context.Context, entry *Entry, limit int) error
	// Get returns an entry, or [ErrNotFound].
	Get(ctx context.Context, tenant, id string) (*Entry, error)
	// Swap replaces the stored entry if its Revision is one less than entry's,
	// and reports whether it did.
	Swap(ctx context.Context, entry *Entry) (bool, error)
	// List returns a tenant's entries that have not ended, in any order. It may
	// return those that it could read together with an error.
	List(ctx context.Context, tenant string) ([]*Entry, error)
}

// An Entry is one paused call. A Store may keep it and hand it out again: nobody changes it.
type Entry struct {
	// Tenant and ID name it. An empty Tenant is a tenant like any other.
	Tenant, ID string
	// Revision counts its writes, from 1.
	Revision int64
	// Data means nothing to the Store. It holds the call's arguments and result,
	// so keep it as you would a secret.
	Data []byte
	// Ended says that it is kept only to tell how the call ended. That is never undone.
	// False means that it is listed, and counts toward the limit.
	Ended bool
	// Expires is when it goes, and is never zero. A Store may round that to a millisecond.
	Expires time.Time
}

func (e *Entry) expired() bool { return !time.Now().Before(e.Expires) }

// The errors of a [Store].
var (
	ErrNotFound = errors.New("there is no such paused call")
	ErrTooMany  = errors.New("too many calls are paused")
)
