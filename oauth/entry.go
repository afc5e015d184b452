package oauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mcpmoor/mcpmoor/oauth/internal/localstore"
)

// An entry is this process's view of one login, shared by all who use its key.
type entry struct {
	key string

	// Requests read these without a lock.
	view        atomic.Pointer[view]          // nil until the store has been asked
	challenge   atomic.Pointer[challenge]     // from the server's latest 401
	usesOAuth   atomic.Bool                   // there was a login, though no challenge may have been seen
	served      atomic.Bool                   // the server has answered without asking for OAuth
	rejected    atomic.Pointer[recentFailure] // a token that the server refuses and a refresh cannot fix
	failed      atomic.Pointer[recentFailure] // the latest failed renewal
	lastRead    atomic.Pointer[localRead]     // nil unless the store is local
	serverNonce atomic.Value                  // string: DPoP nonces
	issuerNonce atomic.Value
	stepUps     atomic.Int32 // in a row, without the refused request going through

	loading, renewing, prompting singleFlight

	writing chan struct{} // held across a read and swap of the store

	mu      sync.Mutex // guards the rest, and stores to view; nothing slow runs under it
	clock   uint64
	unsaved []edit // made here, and not yet known to be in the store
	saving  bool
}

// A view is the record as last seen.
type view struct {
	rec     *record   // nil if there is none
	known   bool      // false while the store has never answered
	checked time.Time // when the store was last asked
	tick    uint64
	prover  func() (jose.Signer, error)
}

// A localRead is how reading a local store went, and the key's stamp before it.
type localRead struct {
	stamp  localstore.Stamp
	at     time.Time
	failed bool
}

// A recentFailure is remembered, so that it is not repeated at once.
type recentFailure struct {
	serial string
	until  time.Time
	err    error
	config string // the Digest of the Config that met with err
}

func (b *recentFailure) holds(serial string) bool {
	return b != nil && b.serial == serial && time.Now().Before(b.until)
}

func (e *entry) current() *record {
	if v := e.view.Load(); v != nil {
		return v.rec
	}
	return nil
}

// snapshot returns the unsaved edits, and a tick that orders a read begun now.
func (e *entry) snapshot() ([]edit, uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clock++
	return slices.Clone(e.unsaved), e.clock
}

// publish makes rec the view, unless a later read or write has been published.
func (e *entry) publish(rec *record, tick uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.publishLocked(rec, tick)
}

// publishNow makes rec the view, ahead of every read that has begun.
func (e *entry) publishNow(rec *record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clock++
	e.publishLocked(rec, e.clock)
}

func (e *entry) publishLocked(rec *record, tick uint64) {
	if v := e.view.Load(); v != nil && v.tick > tick {
		return
	}
	v := &view{rec: rec, known: true, checked: time.Now(), tick: tick}
	if rec != nil && rec.DPoPKey != nil {
		v.prover = sync.OnceValues(func() (jose.Signer, error) { return newProver(rec.DPoPKey) })
	}
	e.view.Store(v)
}

// touch notes that the store has been asked, whatever comes of it.
func (e *entry) touch() {
	e.mu.Lock()
	defer e.mu.Unlock()
	var v view
	if old := e.view.Load(); old != nil {
		v = *old
	}
	v.checked = time.Now()
	e.view.Store(&v)
}

// addUnsaved applies an edit to the view, and keeps it until it is saved.
func (e *entry) addUnsaved(change edit) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unsaved = append(e.unsaved, change)
	e.clock++
	e.publishLocked(change(e.current()), e.clock)
}

// saved notes that the store holds rec, which includes the first count unsaved edits.
func (e *entry) saved(count int, rec *record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unsaved = slices.Delete(e.unsaved, 0, count)
	e.clock++
	e.publishLocked(applyAll(e.unsaved, rec), e.clock)
}

// beginSaving reports whether the caller is the one to save in the background.
func (e *entry) beginSaving() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	first := !e.saving
	e.saving = true
	return first
}

// endSaving reports whether saving has ended: nothing is left, or giveUp is set.
func (e *entry) endSaving(giveUp bool) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.saving = !giveUp && len(e.unsaved) > 0
	return !e.saving
}

// read returns the stored record, which may be nil, and its bytes.
func (s *server) read(ctx context.Context) (*record, []byte, error) {
	data, err := s.c.store.Load(ctx, s.e.key)
	if err != nil {
		return nil, nil, s.fail(StepStore, unavailable(err))
	}
	if data == nil {
		return nil, nil, nil
	}
	rec, err := decode[record](data)
	if errors.Is(err, errCorrupt) {
		s.log.Warn("oauth: the stored login is corrupt; a new login will replace it")
		return nil, data, nil
	}
	return rec, data, s.fail(StepStore, err)
}

func applyAll(edits []edit, rec *record) *record {
	for _, e := range edits {
		rec = e(rec)
	}
	return rec
}

// load reads the record, as it will be once the unsaved edits are in.
func (s *server) load(ctx context.Context) (_ *record, err error) {
	if local, ok := s.c.opts.Store.(localstore.Store); ok {
		stamp := local.Stamp(s.e.key)
		defer func() {
			if !errors.Is(err, context.Canceled) {
				s.e.lastRead.Store(&localRead{stamp, time.Now(), err != nil})
			}
		}()
	}
	edits, tick := s.e.snapshot()
	rec, _, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	rec = applyAll(edits, rec)
	s.e.publish(rec, tick)
	return rec, nil
}

// sinceLastRead returns the last read of a local store, and whether the login has
// changed since. For any other store it returns nil and false.
func (s *server) sinceLastRead() (last *localRead, changed bool) {
	local, ok := s.c.opts.Store.(localstore.Store)
	if !ok {
		return nil, false
	}
	last = s.e.lastRead.Load()
	return last, last == nil || !last.stamp.Equal(local.Stamp(s.e.key))
}

// reload is load with a time limit, for when no person is waiting.
func (s *server) reload(ctx context.Context) (*record, error) {
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.store)
	defer cancel()
	return s.load(ctx)
}

// update stores the unsaved edits and then more, and returns the result.
func (s *server) update(ctx context.Context, more ...edit) (*record, error) {
	e := s.e
	select {
	case e.writing <- struct{}{}:
		defer func() { <-e.writing }()
	case <-ctx.Done():
		return nil, s.fail(StepStore, unavailable(ctx.Err()))
	}
	for ctx.Err() == nil {
		edits, _ := e.snapshot()
		old, data, err := s.read(ctx)
		if err != nil {
			return nil, err
		}
		rec := applyAll(more, applyAll(edits, old))
		change := &Change{Key: e.key, Old: data}
		if rec != nil {
			if change.New, err = json.Marshal(rec); err != nil {
				return nil, s.fail(StepStore, err)
			}
		}
		if !bytes.Equal(change.Old, change.New) && (rec == nil || rec != old) {
			swapped, err := s.c.store.Swap(ctx, change)
			if err != nil {
				return nil, s.fail(StepStore, unavailable(err))
			}
			if !swapped {
				continue
			}
		}
		e.saved(len(edits), rec)
		return rec, nil
	}
	return nil, s.fail(StepStore, unavailable(ctx.Err()))
}

// updateDetached is update with a time limit, and beyond any caller's cancellation.
func (s *server) updateDetached(more ...edit) (*record, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.c.timing.store)
	defer cancel()
	return s.update(ctx, more...)
}

// commit makes an edit that must not be lost. It holds in this process at once.
// If the store fails, commit returns the record as this process sees it along
// with the error, and saving goes on in the background. The caller holds the Client.
func (s *server) commit(change edit) (*record, error) {
	s.e.addUnsaved(change)
	rec, err := s.updateDetached()
	if err == nil {
		return rec, nil
	}
	s.log.Warn("oauth: a login could not be saved; it is kept in memory and saving will be retried", "error", err)
	if s.e.beginSaving() {
		s.c.work.Go(s.keepSaving)
	}
	return s.e.current(), err
}

// keepSaving retries well within a lease, so that once the store is back the
// new token is in it before anyone takes over the refresh.
func (s *server) keepSaving() {
	var giveUp time.Time
	for {
		time.Sleep(s.c.timing.lease / 20)
		if giveUp.IsZero() && s.c.ctx.Err() != nil {
			giveUp = time.Now().Add(s.c.timing.store / 2)
		}
		_, err := s.updateDetached()
		lost := err != nil && !giveUp.IsZero() && time.Now().After(giveUp)
		done := s.e.endSaving(lost)
		if lost {
			s.log.Error("oauth: closing with a login unsaved; a new one may be needed", "error", err)
			s.c.setUnsaved(fmt.Errorf("a login was left unsaved, and a new one may be needed: %w", err))
		}
		if done {
			return
		}
	}
}
