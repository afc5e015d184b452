package keyring

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	system "github.com/zalando/go-keyring"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/dirlock"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/oauth/internal/localstore"
)

// ErrLocked means that there is a keyring, and it stayed locked. Its logins are
// not lost, and none goes to a file in its place.
var ErrLocked = errors.New("the system's keyring is locked; unlock it and try again")

// errAbsent means that this process has no keyring to use.
var errAbsent = errors.New("there is no keyring")

// Options configure a store.
type Options struct {
	// Service is the name under which items appear in the keyring. Empty means
	// "mcpmoor". Programs that share a Service must share a directory.
	Service string
	// OnFallback is told each time that [Auto] puts a new login in an unencrypted
	// file, and why there is no keyring. Tell the person. Nil tells nobody.
	OnFallback func(cause error)

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// New returns a store in the system's keyring. A keyring has no atomic update,
// so the processes that use it take turns through a lock file in dir.
func New(dir string, opts *Options) oauth.Store { return newStore(dir, opts, systemKeyring{}) }

func newStore(dir string, opts *Options, b backend) *store {
	return &store{dir: dir, service: cmp.Or(cmp.Or(opts, &Options{}).Service, "mcpmoor"), backend: b}
}

// A backend is a keyring. Its methods return system.ErrNotFound for a missing item.
type backend interface {
	Get(service, name string) (string, error)
	Set(service, name, secret string) error
	Delete(service, name string) error
	// Check returns nil if the keyring is ready, and otherwise why it is not, such
	// as ErrLocked or errAbsent. It prompts nobody.
	Check(service string) error
}

type systemKeyring struct{}

func (systemKeyring) Get(service, name string) (string, error) { return system.Get(service, name) }
func (systemKeyring) Set(service, name, secret string) error {
	return system.Set(service, name, secret)
}
func (systemKeyring) Delete(service, name string) error { return system.Delete(service, name) }
func (systemKeyring) Check(service string) error        { return checkSystem(service) }

// Windows and macOS limit an item to about 2.5 KB, so a value is kept in parts.
// The key's own item is a head that names one of two sets of parts. A write
// fills the other set and then replaces the head, so a crash leaves the old
// value or the new.
const (
	headFormat    = "mcpmoor-oauth %d %d %d %d"
	formatVersion = 1
	partSize      = 1500 // 2,000 in base64
)

type head struct {
	set, parts int
	expires    int64 // Unix milliseconds, or 0
}

func parseHead(text string) (head, error) {
	var h head
	var version int
	n, _ := fmt.Sscanf(text, headFormat, &version, &h.set, &h.parts, &h.expires)
	if version > formatVersion {
		return head{}, fmt.Errorf("the item has format version %d, and this program reads up to %d; upgrade it", version, formatVersion)
	}
	if n != 4 || h.set&^1 != 0 {
		return head{}, nil // Damaged: there is no value, and a login replaces it.
	}
	return h, nil
}

func partName(key string, set, i int) string { return fmt.Sprintf("%s.%d.%d", key, set, i) }

type store struct {
	dir, service string
	backend      backend
}

// Presence implements [localstore.Store].
func (s *store) Presence() localstore.Presence { return localstore.Presence(s.dir) }

// Stamp implements [localstore.Store].
func (s *store) Stamp(key string) localstore.Stamp { return localstore.StampOf(s.stampFile(key)) }

// stampFile is an empty file that is replaced whenever a login changes, since
// asking the keyring at each request would be too slow.
func (s *store) stampFile(key string) string {
	return filepath.Join(s.dir, ".changed-"+digest.Of([]byte(key)).String())
}

// interruptibly waits for f until ctx ends. A keyring may wait for ever for a
// person to unlock it, and cannot be interrupted, so f may outlive the wait.
func interruptibly[T any](ctx context.Context, f func() (T, error)) (zero T, _ error) {
	var value T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = f()
	}()
	if wait.For(ctx, done) != nil {
		return zero, ctx.Err()
	}
	return value, err
}

func (s *store) check(ctx context.Context) error {
	_, err := interruptibly(ctx, func() (struct{}, error) { return struct{}{}, s.backend.Check(s.service) })
	return err
}

// inTurn runs f under the directory's lock, which it keeps until f ends.
func inTurn[T any](ctx context.Context, s *store, f func() (T, error)) (value T, _ error) {
	unlock, err := dirlock.Lock(ctx, s.dir)
	if err == nil {
		value, err = interruptibly(ctx, func() (T, error) {
			defer unlock()
			return f()
		})
	}
	if err != nil {
		return value, s.explain(ctx, err)
	}
	return value, nil
}

// explain names a locked or missing keyring, which shows only as a failure in the
// system's own words, or as a wait for a prompt that nobody answers.
func (s *store) explain(ctx context.Context, failure error) error {
	if !errors.Is(failure, context.Canceled) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if refusedAsLocked(failure) {
			return ErrLocked
		}
		if state := s.check(ctx); errors.Is(state, ErrLocked) || errors.Is(state, errAbsent) {
			return state
		}
	}
	return fmt.Errorf("keyring: %w", failure)
}

func (s *store) Load(ctx context.Context, key string) ([]byte, error) {
	return inTurn(ctx, s, func() ([]byte, error) {
		_, value, err := s.read(key)
		return value, err
	})
}

func (s *store) read(key string) (head, []byte, error) {
	text, err := s.backend.Get(s.service, key)
	if errors.Is(err, system.ErrNotFound) {
		return head{}, nil, nil
	}
	if err != nil {
		return head{}, nil, err
	}
	h, err := parseHead(text)
	if err != nil || h.expires != 0 && time.Now().UnixMilli() >= h.expires {
		return h, nil, err
	}
	var value []byte
	for i := range h.parts {
		text, err := s.backend.Get(s.service, partName(key, h.set, i))
		if err != nil && !errors.Is(err, system.ErrNotFound) {
			return h, nil, err
		}
		part, _ := base64.StdEncoding.DecodeString(text)
		if len(part) == 0 {
			return h, nil, nil // Someone has removed a part by hand, and so the login.
		}
		value = append(value, part...)
	}
	return h, value, nil
}

func (s *store) Swap(ctx context.Context, change *oauth.Change) (bool, error) {
	c := oauth.Change{Key: change.Key, Old: bytes.Clone(change.Old), New: bytes.Clone(change.New), TTL: change.TTL}
	return inTurn(ctx, s, func() (bool, error) {
		old, value, err := s.read(c.Key)
		if err != nil || !bytes.Equal(value, c.Old) {
			return false, err
		}
		next := head{set: 1 - old.set}
		if c.New == nil {
			if err = s.backend.Delete(s.service, c.Key); errors.Is(err, system.ErrNotFound) {
				err = nil
			}
		} else {
			next.parts, err = s.write(&c, next.set)
		}
		if err != nil {
			return false, err
		}
		if c.TTL == 0 && old.expires == 0 {
			_ = atomicfile.Write(s.stampFile(c.Key), nil, 0o600) // Without it, others notice within a minute.
		}
		s.dropParts(c.Key, old.set, 0)
		s.dropParts(c.Key, next.set, next.parts)
		return true, nil
	})
}

func (s *store) write(c *oauth.Change, set int) (parts int, _ error) {
	for rest := c.New; len(rest) > 0; parts++ {
		n := min(len(rest), partSize)
		if err := s.backend.Set(s.service, partName(c.Key, set, parts), base64.StdEncoding.EncodeToString(rest[:n])); err != nil {
			return 0, err
		}
		rest = rest[n:]
	}
	var expires int64
	if c.TTL > 0 {
		expires = time.Now().Add(c.TTL).UnixMilli()
	}
	return parts, s.backend.Set(s.service, c.Key, fmt.Sprintf(headFormat, formatVersion, set, parts, expires))
}

// dropParts removes a set's parts from the given one on. It goes backwards, so
// that whatever an interruption leaves is found the next time.
func (s *store) dropParts(key string, set, from int) {
	end := from
	for ; ; end++ {
		if _, err := s.backend.Get(s.service, partName(key, set, end)); err != nil {
			break
		}
	}
	for i := end - 1; i >= from; i-- {
		if s.backend.Delete(s.service, partName(key, set, i)) != nil {
			return
		}
	}
}
