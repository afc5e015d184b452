package keyring

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	system "github.com/zalando/go-keyring"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/oauth"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fake is a keyring with Windows' size limit. The tests never touch the real one.
type fake struct {
	mu     sync.Mutex
	items  map[string]string
	before func() error // runs ahead of each operation
	state  error        // what Check says
}

func newFake() *fake { return &fake{items: map[string]string{}, before: func() error { return nil }} }

func (f *fake) do(service, name string, create bool, op func(id string)) error {
	if err := f.before(); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	id := service + "/" + name
	if _, ok := f.items[id]; !ok && !create {
		return system.ErrNotFound
	}
	op(id)
	return nil
}

func (f *fake) Get(service, name string) (secret string, err error) {
	err = f.do(service, name, false, func(id string) { secret = f.items[id] })
	return secret, err
}

func (f *fake) Set(service, name, secret string) error {
	if len(secret) > 2560 {
		return system.ErrSetDataTooBig
	}
	return f.do(service, name, true, func(id string) { f.items[id] = secret })
}

func (f *fake) Delete(service, name string) error {
	return f.do(service, name, false, func(id string) { delete(f.items, id) })
}

func (f *fake) Check(string) error { return f.state }

func noKeyring() *fake {
	f := newFake()
	f.before, f.state = down, errAbsent
	return f
}

var errDown = errors.New("no keyring")

func down() error { return errDown }

func put(t *testing.T, s oauth.Store, old, next []byte) {
	t.Helper()
	if ok, err := s.Swap(t.Context(), &oauth.Change{Key: "k", Old: old, New: next}); !ok || err != nil {
		t.Fatalf("Swap = %t, %v", ok, err)
	}
}

func TestContract(t *testing.T) {
	absent := noKeyring()
	for name, open := range map[string]func(dir string, f *fake) oauth.Store{
		"keyring":       func(dir string, f *fake) oauth.Store { return newStore(dir, nil, f) },
		"auto":          func(dir string, f *fake) oauth.Store { return newAuto(dir, nil, f) },
		"auto in files": func(dir string, _ *fake) oauth.Store { return newAuto(dir, nil, absent) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, f := t.TempDir(), newFake()
			mcptest.TestTokenStore(t, func() oauth.Store { return open(dir, f) })
			if len(f.items) > 0 {
				t.Errorf("%d items are left after every key was deleted", len(f.items))
			}
		})
	}
}

func TestInterruptedWriteLeavesOldOrNew(t *testing.T) {
	old, next := bytes.Repeat([]byte("o"), 3*partSize), bytes.Repeat([]byte("n"), 4*partSize)
	seen := map[byte]bool{}
	for survives := range 25 {
		f := newFake()
		s := newStore(t.TempDir(), nil, f)
		put(t, s, nil, old)
		left := survives
		f.before = func() error {
			if left--; left < 0 {
				return errDown
			}
			return nil
		}
		_, _ = s.Swap(t.Context(), &oauth.Change{Key: "k", Old: old, New: next})
		f.before = newFake().before
		got, err := s.Load(t.Context(), "k")
		if err != nil || !bytes.Equal(got, old) && !bytes.Equal(got, next) {
			t.Fatalf("after %d operations: %d bytes, %v", survives, len(got), err)
		}
		seen[got[0]] = true
		if put(t, s, got, nil); len(f.items) > 0 {
			t.Errorf("after %d operations, deleting left %d items", survives, len(f.items))
		}
	}
	if len(seen) != 2 {
		t.Errorf("the interruptions did not span the write: %v", seen)
	}
}

func TestFormat(t *testing.T) {
	data, err := os.ReadFile("testdata/items.v1.json")
	var want map[string]string
	if err = errors.Join(err, json.Unmarshal(data, &want)); err != nil {
		t.Fatal(err)
	}
	f := newFake()
	s := newStore(t.TempDir(), &Options{Service: "app"}, f)
	put(t, s, nil, []byte("value"))
	if diff := cmp.Diff(want, f.items); diff != "" {
		t.Error(diff)
	}
	f.items["app/k"] = "mcpmoor-oauth 2 something"
	if _, err := s.Load(t.Context(), "k"); err == nil {
		t.Error("a newer format was read")
	}
	if _, err := s.Swap(t.Context(), &oauth.Change{Key: "k"}); err == nil || len(f.items) != len(want) {
		t.Errorf("a newer format was deleted: %v", err)
	}
}

func TestLockedKeyringHonoursContext(t *testing.T) {
	f, unlocked := newFake(), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	f.before = func() error { cancel(); <-unlocked; return nil }
	s := newStore(t.TempDir(), nil, f)
	if _, err := s.Load(ctx, "k"); !errors.Is(err, context.Canceled) {
		t.Errorf("Load = %v", err)
	}
	close(unlocked)
	put(t, s, nil, []byte("v"))
}

func TestAuto(t *testing.T) {
	dir, f, none := t.TempDir(), newFake(), noKeyring()
	desktop, ssh := newAuto(dir, nil, f), newAuto(dir, nil, none)
	put(t, desktop, nil, []byte("desktop"))
	if got, _ := oauth.NewFileStore(dir).Load(t.Context(), "k"); got != nil || len(f.items) == 0 {
		t.Fatalf("with a keyring, the file holds %q and the keyring %d items", got, len(f.items))
	}
	f.before = down
	if _, err := desktop.Load(t.Context(), "k"); !errors.Is(err, errDown) {
		t.Errorf("an outage of the keyring gave %v, and must not look like a logout", err)
	}
	f.before = newFake().before

	put(t, ssh, nil, []byte("ssh"))
	put(t, desktop, []byte("ssh"), nil)
	if got, err := desktop.Load(t.Context(), "k"); got != nil || err != nil {
		t.Errorf("after the logout: %q, %v", got, err)
	}
}

func TestOnlyAMissingKeyringSendsLoginsToFiles(t *testing.T) {
	errOdd := errors.New("access denied")
	for state, want := range map[error]error{ErrLocked: ErrLocked, errOdd: errOdd, errAbsent: nil} {
		dir, f := t.TempDir(), newFake()
		f.before, f.state = down, state
		var told []error
		s := newAuto(dir, &Options{OnFallback: func(cause error) { told = append(told, cause) }}, f)
		_, loadErr := s.Load(t.Context(), "k")
		_, swapErr := s.Swap(t.Context(), &oauth.Change{Key: "k", New: []byte("v")})
		inFile, _ := oauth.NewFileStore(dir).Load(t.Context(), "k")
		if !errors.Is(loadErr, want) || !errors.Is(swapErr, want) || (inFile != nil) != (want == nil) {
			t.Errorf("%v: Load: %v; Swap: %v; the file has %q", state, loadErr, swapErr, inFile)
		}
		f.before, f.state = newFake().before, nil
		put(t, s, inFile, []byte("next"))
		if inKeyring := len(f.items) > 0; inKeyring == (want == nil) || inKeyring != (told == nil) || len(told) > 1 {
			t.Errorf("%v: later the keyring has %d items, and the host was told %v", state, len(f.items), told)
		}
	}
}

func TestUnansweredPromptIsReportedAsLocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, answered := newFake(), make(chan struct{})
		defer close(answered)
		f.before, f.state = func() error { <-answered; return nil }, ErrLocked
		s := newAuto(t.TempDir(), nil, f)
		for range 2 { // The second waits for the first.
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			if _, err := s.Load(ctx, "k"); !errors.Is(err, ErrLocked) {
				t.Errorf("Load = %v", err)
			}
			cancel()
		}
	})
}

func TestStampShowsAnotherProcesssChange(t *testing.T) {
	for _, f := range []*fake{newFake(), noKeyring()} {
		dir := t.TempDir()
		here, there := newAuto(dir, nil, f), newAuto(dir, nil, f)
		var old []byte
		for _, next := range [][]byte{[]byte("a"), []byte("b"), nil} {
			before := here.Stamp("k")
			same := before.Equal(here.Stamp("k"))
			if put(t, there, old, next); !same || before.Equal(here.Stamp("k")) {
				t.Errorf("the stamp does not follow the change from %q to %q", old, next)
			}
			old = next
		}
	}
}

func FuzzParseHead(f *testing.F) {
	f.Add("mcpmoor-oauth 1 1 3 0")
	f.Add("mcpmoor-oauth 1 -1 3 0")
	f.Fuzz(func(t *testing.T, text string) {
		if h, _ := parseHead(text); h.set != 0 && h.set != 1 {
			t.Errorf("set %d", h.set)
		}
	})
}
