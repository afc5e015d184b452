package oauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mcpmoor/mcpmoor/oauth/internal/localstore"
)

// A loginStore reads and changes a server's login, in the Store and in this process's view.
type loginStore struct{ *server }

// read returns the stored record, which may be nil, and its bytes.
func (st loginStore) read(ctx context.Context) (*record, []byte, error) {
	data, err := st.c.store.Load(ctx, st.e.key)
	if err != nil {
		return nil, nil, st.fail(StepStore, unavailable(err))
	}
	if data == nil {
		return nil, nil, nil
	}
	rec, err := decode[record](data)
	if errors.Is(err, errCorrupt) {
		st.log.Warn("oauth: the stored login is corrupt; a new login will replace it")
		return nil, data, nil
	}
	return rec, data, st.fail(StepStore, err)
}

// load reads the record, as it will be once the unsaved edits are in.
func (st loginStore) load(ctx context.Context) (_ *record, err error) {
	if local, ok := st.c.opts.Store.(localstore.Store); ok {
		stamp := local.Stamp(st.e.key)
		defer func() {
			if !errors.Is(err, context.Canceled) {
				st.e.lastRead.Store(&localRead{stamp, time.Now(), err != nil})
			}
		}()
	}
	edits, tick := st.e.snapshot()
	rec, _, err := st.read(ctx)
	if err != nil {
		return nil, err
	}
	rec = applyAll(edits, rec)
	st.e.publish(rec, tick)
	return rec, nil
}

// reload is load with a time limit, for when no person is waiting.
func (st loginStore) reload(ctx context.Context) (*record, error) {
	ctx, cancel := context.WithTimeout(ctx, st.c.timing.store)
	defer cancel()
	return st.load(ctx)
}

func (st loginStore) loadInBackground() *outcome {
	return st.e.loading.do(st.c, func() (*record, error) {
		rec, err := st.reload(st.c.ctx)
		if err != nil && st.c.ctx.Err() == nil {
			st.log.Warn("oauth: the token store could not be read", "error", err)
		}
		return rec, err
	})
}

// sinceLastRead returns the last read of a local store, and whether the login has
// changed since. For any other store it returns nil and false.
func (st loginStore) sinceLastRead() (last *localRead, changed bool) {
	local, ok := st.c.opts.Store.(localstore.Store)
	if !ok {
		return nil, false
	}
	last = st.e.lastRead.Load()
	return last, last == nil || !last.stamp.Equal(local.Stamp(st.e.key))
}

// followLocal reads the login in hand again if it has changed, and reports
// whether it did. So another process's logout, or its login as someone else, holds
// from the very next request.
func (st loginStore) followLocal(ctx context.Context) (changed bool) {
	if st.e.current().hasToken() {
		if _, changed = st.sinceLastRead(); changed {
			_, _ = st.reload(ctx) // The token in hand serves while the store is down.
		}
	}
	return changed
}

// update stores the unsaved edits and then more, and returns the result.
func (st loginStore) update(ctx context.Context, more ...edit) (*record, error) {
	e := st.e
	select {
	case e.writing <- struct{}{}:
		defer func() { <-e.writing }()
	case <-ctx.Done():
		return nil, st.fail(StepStore, unavailable(ctx.Err()))
	}
	for ctx.Err() == nil {
		edits, _ := e.snapshot()
		old, data, err := st.read(ctx)
		if err != nil {
			return nil, err
		}
		rec := applyAll(more, applyAll(edits, old))
		change := &Change{Key: e.key, Old: data}
		if rec != nil {
			if change.New, err = json.Marshal(rec); err != nil {
				return nil, st.fail(StepStore, err)
			}
		}
		if !bytes.Equal(change.Old, change.New) && (rec == nil || rec != old) {
			swapped, err := st.c.store.Swap(ctx, change)
			if err != nil {
				return nil, st.fail(StepStore, unavailable(err))
			}
			if !swapped {
				continue
			}
		}
		e.saved(len(edits), rec)
		return rec, nil
	}
	return nil, st.fail(StepStore, unavailable(ctx.Err()))
}

// updateDetached is update with a time limit, and beyond any caller's cancellation.
func (st loginStore) updateDetached(more ...edit) (*record, error) {
	ctx, cancel := context.WithTimeout(context.Background(), st.c.timing.store)
	defer cancel()
	return st.update(ctx, more...)
}

// commit makes an edit that must not be lost. It holds in this process at once.
// If the store fails, commit returns the record as this process sees it along
// with the error, and saving goes on in the background. The caller holds the Client.
func (st loginStore) commit(change edit) (*record, error) {
	st.e.addUnsaved(change)
	rec, err := st.updateDetached()
	if err == nil {
		return rec, nil
	}
	st.log.Warn("oauth: a login could not be saved; it is kept in memory and saving will be retried", "error", err)
	if st.e.beginSaving() {
		st.c.work.Go(st.keepSaving)
	}
	return st.e.current(), err
}

// keepSaving retries well within a lease, so that once the store is back the
// new token is in it before anyone takes over the refresh.
func (st loginStore) keepSaving() {
	var giveUp time.Time
	for {
		time.Sleep(st.c.timing.lease / 20)
		if giveUp.IsZero() && st.c.ctx.Err() != nil {
			giveUp = time.Now().Add(st.c.timing.store / 2)
		}
		_, err := st.updateDetached()
		lost := err != nil && !giveUp.IsZero() && time.Now().After(giveUp)
		done := st.e.endSaving(lost)
		if lost {
			st.log.Error("oauth: closing with a login unsaved; a new one may be needed", "error", err)
			st.c.setUnsaved(fmt.Errorf("a login was left unsaved, and a new one may be needed: %w", err))
		}
		if done {
			return
		}
	}
}

// want has the next login, in whichever process, ask for rec's scopes and needed.
func (st loginStore) want(ctx context.Context, rec *record, needed []string) error {
	ctx, cancel := context.WithTimeout(ctx, st.c.timing.store)
	defer cancel()
	_, err := st.update(ctx, editLogin(rec.ID, func(r *record) {
		r.Wanted = union(rec.Scopes, needed, r.Wanted)
		r.Wanted = r.Wanted[:min(len(r.Wanted), maxScopes)]
	}))
	return err
}

// forgetScopes keeps a scope that the issuer lacks, or has withdrawn, from spoiling
// every later login. If the store fails, the next refusal tries again.
func (st loginStore) forgetScopes(ctx context.Context) {
	if old, _ := st.reload(ctx); old != nil {
		_, _ = st.updateDetached(editLogin(old.ID, func(r *record) { r.Scopes, r.Wanted = nil, nil }))
	}
}

func (st loginStore) presence() localstore.Presence {
	if local, ok := st.c.opts.Store.(localstore.Store); ok {
		return local.Presence()
	}
	return ""
}
