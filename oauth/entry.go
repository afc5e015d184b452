package oauth

import (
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

func applyAll(edits []edit, rec *record) *record {
	for _, e := range edits {
		rec = e(rec)
	}
	return rec
}
