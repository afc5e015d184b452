package keyring

import (
	"context"
	"errors"
	"sync"

	system "github.com/zalando/go-keyring"

	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/oauth/internal/dirlock"
)

// Auto returns a store that uses the keyring if this process can reach one, and
// otherwise files in dir, as [oauth.NewFileStore] does. A login that is in a file
// stays there, so one made over SSH also works on the desktop.
func Auto(dir string, opts *Options) oauth.Store { return newAuto(dir, opts, systemKeyring{}) }

func newAuto(dir string, opts *Options, b backend) *auto {
	return &auto{files: oauth.NewFileStore(dir), keyring: newStore(dir, opts, b), probed: make(chan struct{})}
}

type auto struct {
	files   oauth.Store
	keyring *store

	// Whether there is a keyring is decided once. One that fails later is an
	// outage: turning to files then would look like a logout.
	probe     sync.Once
	probed    chan struct{}
	reachable bool // set before probed is closed
}

// Presence implements [dirlock.Local].
func (a *auto) Presence() dirlock.Presence { return a.keyring.Presence() }

// pick returns the store that has key, or is to have it.
func (a *auto) pick(ctx context.Context, key string) (oauth.Store, error) {
	if value, err := a.files.Load(ctx, key); value != nil || err != nil {
		return a.files, err
	}
	a.probe.Do(func() {
		go func() {
			_, err := a.keyring.backend.Get(a.keyring.service, "probe")
			a.reachable = err == nil || errors.Is(err, system.ErrNotFound)
			close(a.probed)
		}()
	})
	select {
	case <-a.probed:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.reachable {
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
	if !swapped || c.New != nil || s != a.files {
		return swapped, err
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
