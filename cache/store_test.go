package cache

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// eachStore runs a test against both stores, on a fake clock.
func eachStore(t *testing.T, opts *Options, test func(*testing.T, Store)) {
	for name, store := range map[string]Store{"memory": NewMemory(opts), "dir": NewDir(filepath.Join(t.TempDir(), "a", "b"), opts)} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, store) }) })
	}
}

func put(t *testing.T, s Store, key, value string) {
	t.Helper()
	if err := s.Put(t.Context(), key, []byte(value)); err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, s Store, key, want string) {
	t.Helper()
	if got, err := s.Get(t.Context(), key); err != nil || string(got) != want {
		t.Errorf("Get(%.20q) = %.20q, %v; want %.20q", key, got, err, want)
	}
}

func wantMiss(t *testing.T, s Store, key string) {
	t.Helper()
	if got, err := s.Get(t.Context(), key); !errors.Is(err, ErrMiss) || got != nil {
		t.Errorf("Get(%.20q) = %.20q, %v; want a miss", key, got, err)
	}
}

func TestAnyKeyHoldsAValue(t *testing.T) {
	keys := []string{"", ".", "../k", "a/b", `a\b`, "k", "K", "NUL", "\x00\xff", strings.Repeat("k", 5000)}
	eachStore(t, nil, func(t *testing.T, s Store) {
		for _, key := range keys {
			wantMiss(t, s, key)
			put(t, s, key, "old")
			put(t, s, key, key)
		}
		for _, key := range keys {
			wantValue(t, s, key, key)
			if err := errors.Join(s.Delete(t.Context(), key), s.Delete(t.Context(), key)); err != nil {
				t.Error(err)
			}
			wantMiss(t, s, key)
		}
	})
}

func TestValuesAreCopied(t *testing.T) {
	eachStore(t, nil, func(t *testing.T, s Store) {
		value := []byte("abc")
		if err := s.Put(t.Context(), "k", value); err != nil {
			t.Fatal(err)
		}
		got, _ := s.Get(t.Context(), "k")
		value[0], got[1] = 'x', 'x'
		wantValue(t, s, "k", "abc")
	})
}

func TestAgeIsBounded(t *testing.T) {
	eachStore(t, &Options{MaxAge: time.Hour}, func(t *testing.T, s Store) {
		put(t, s, "k", "v")
		time.Sleep(time.Hour)
		wantValue(t, s, "k", "v")
		time.Sleep(time.Second)
		wantMiss(t, s, "k")
	})
}

func TestSizeIsBounded(t *testing.T) {
	for name, opts := range map[string]*Options{"entries": {MaxEntries: 3}, "bytes": {MaxBytes: 3 * (48 + 5)}} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, opts, func(t *testing.T, s Store) {
				for _, key := range []string{"a", "b", "c", "a", "d"} {
					put(t, s, key, "12345")
					time.Sleep(2 * time.Second)
				}
				wantMiss(t, s, "b")
				for _, key := range []string{"a", "c", "d"} {
					wantValue(t, s, key, "12345")
				}
			})
		})
	}
}

func TestFailedCallsChangeNothing(t *testing.T) {
	eachStore(t, &Options{MaxBytes: 100}, func(t *testing.T, s Store) {
		old := strings.Repeat("v", 52)
		put(t, s, "k", old)
		if err := s.Put(t.Context(), "k", make([]byte, 53)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("a large Put = %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := s.Get(ctx, "k")
		for _, err := range []error{err, s.Put(ctx, "k", nil), s.Delete(ctx, "k")} {
			if !errors.Is(err, context.Canceled) {
				t.Errorf("a cancelled call = %v", err)
			}
		}
		wantValue(t, s, "k", old)
	})
}

func TestConcurrentUseWithEviction(t *testing.T) {
	eachStore(t, &Options{MaxEntries: 3}, func(t *testing.T, s Store) {
		var wg sync.WaitGroup
		for worker := range 4 {
			wg.Go(func() {
				for i := range 15 {
					key := fmt.Sprint((worker + i) % 5)
					err := s.Put(t.Context(), key, []byte(key))
					if got, miss := s.Get(t.Context(), key); err != nil || string(got) != key && !errors.Is(miss, ErrMiss) {
						t.Errorf("Put(%s) = %v, and Get = %q, %v", key, err, got, miss)
					}
				}
			})
		}
		wg.Wait()
	})
}

func TestMemoryKeepsWhatIsUsedAndFreesWhatIsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory(&Options{MaxEntries: 2, MaxAge: time.Hour})
		put(t, m, "a", "1")
		put(t, m, "b", "2")
		wantValue(t, m, "a", "1")
		put(t, m, "c", "3")
		wantMiss(t, m, "b")
		wantValue(t, m, "a", "1")
		time.Sleep(2 * time.Hour)
		put(t, m, "d", "4")
		if len(m.entries) != 1 || m.bytes != 49 {
			t.Errorf("%d entries of %d bytes remain", len(m.entries), m.bytes)
		}
	})
}

func TestDefaultBounds(t *testing.T) {
	eachStore(t, nil, func(t *testing.T, s Store) {
		put(t, s, "k", "v")
		time.Sleep(7 * 24 * time.Hour)
		wantValue(t, s, "k", "v")
		time.Sleep(time.Nanosecond)
		wantMiss(t, s, "k")
	})

	m := NewMemory(nil)
	for i := range 1025 {
		put(t, m, fmt.Sprint(i), "v")
	}
	wantMiss(t, m, "0")
	wantValue(t, m, "1", "v")

	large := make([]byte, 64<<20-48+1)
	if past, at := m.Put(t.Context(), "k", large), m.Put(t.Context(), "k", large[1:]); !errors.Is(past, ErrTooLarge) || at != nil {
		t.Errorf("past 64 MiB: %v; at it: %v", past, at)
	}
	wantMiss(t, m, "1024")
}
