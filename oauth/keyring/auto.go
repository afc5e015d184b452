package keyring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/oauth/internal/localstore"
)

// Auto returns a store that uses the keyring if this process has one, and
// otherwise files in dir, as [oauth.NewFileStore] does; see [Options.OnFallback].
// A keyring that is locked or fails is not a missing one, and gives an error. A
// login that is in a file stays there, so one made over SSH also works on the desktop.
func Auto(dir string, opts *Options) oauth.Store { return newAuto(dir, opts, systemKeyring{}) }

func newAuto(dir string, opts *Options, b backend) *auto {
	return &auto{files: oauth.NewFileStore(dir), keyring: newStore(dir, opts, b), onFallback: cmp.Or(opts, &Options{}).OnFallback}
}

type auto struct {
	files      oauth.Store
	keyring    *store
	onFallback func(error)

	// absent is nil until it is known whether there is a keyring, and then points to
	// why there is none, or to nil. That is decided once. A keyring that goes away
	// later is an outage: turning to files then would look like a logout.
	absent atomic.Pointer[error]
}

// Dir is for [oauth.Client.StoreDir].
func (a *auto) Dir() string { return a.files.(interface{ Dir() string }).Dir() }

// Presence implements [localstore.Store].
func (a *auto) Presence() localstore.Presence { return a.keyring.Presence() }

// Stamp implements [localstore.Store].
func (a *auto) Stamp(key string) localstore.Stamp {
	return append(a.files.(localstore.Store).Stamp(key), a.keyring.Stamp(key)...)
}

// pick returns the store that has key, or is to have it.
func (a *auto) pick(ctx context.Context, key string) (oauth.Store, error) {
	if value, err := a.files.Load(ctx, key); value != nil || err != nil {
		return a.files, err
	}
	if a.absent.Load() == nil {
		switch err := a.keyring.check(ctx); {
		case err == nil || errors.Is(err, ErrLocked): // Using it lets the person unlock it.
			a.absent.CompareAndSwap(nil, new(error))
		case errors.Is(err, errAbsent):
			a.absent.CompareAndSwap(nil, &err)
		default:
			return nil, fmt.Errorf("keyring: %w", err)
		}
	}
	if hasKeyring := *a.absent.Load() == nil; hasKeyring {
		return a.keyring, nil
	}
	return a.files, nil
}

func (a *auto) Load(ctx context.Context, key string) ([]byte, error) {
	s, err := a.pick(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.Load(ctx, key)
}

func (a *auto) Swap(ctx context.Context, c *oauth.Change) (bool, error) {
	s, err := a.pick(ctx, c.Key)
	if err != nil {
		return false, err
	}
	swapped, err := s.Swap(ctx, c)
	if !swapped || s != a.files {
		return swapped, err
	}
	if c.New != nil {
		if cause := a.absent.Load(); c.Old == nil && c.TTL == 0 && a.onFallback != nil && cause != nil {
			a.onFallback(*cause)
		}
		return true, nil
	}
	// The file may have hidden an older login in the keyring, which a logout must not uncover.
	if s, err = a.pick(ctx, c.Key); err != nil || s == a.files {
		return err == nil, err
	}
	hidden, err := s.Load(ctx, c.Key)
	if hidden != nil {
		_, err = s.Swap(ctx, &oauth.Change{Key: c.Key, Old: hidden})
	}
	return err == nil, err
}
