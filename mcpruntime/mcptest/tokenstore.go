package mcptest

import (
	"bytes"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// TestTokenStore checks that a store keeps the contract of [oauth.Store].
//
// Each call of open must return a handle on the same storage, as another process
// would get it. The test uses random keys and deletes them. One part waits for a
// value to expire, which takes a fraction of a second.
func TestTokenStore(t *testing.T, open func() oauth.Store) {
	for _, part := range []struct {
		name string
		run  func(a, b tokenStoreKey)
	}{
		{"CompareAndSwap", checkTokenSwap},
		{"Values", checkTokenValues},
		{"Contention", checkTokenContention},
		{"Expiry", checkTokenExpiry},
	} {
		t.Run(part.name, func(t *testing.T) {
			key := ("contract-" + strings.ToLower(rand.Text()+rand.Text()+rand.Text()))[:80]
			a := tokenStoreKey{t, open(), key}
			part.run(a, tokenStoreKey{t, open(), key})
			a.swap(a.load(), nil, 0)
		})
	}
}

// A tokenStoreKey is one key, seen through one handle.
type tokenStoreKey struct {
	t     *testing.T
	store oauth.Store
	key   string
}

func (k tokenStoreKey) load() []byte {
	k.t.Helper()
	value, err := k.store.Load(k.t.Context(), k.key)
	if err != nil {
		k.t.Errorf("Load: %v", err)
	}
	return value
}

func (k tokenStoreKey) swap(old, next []byte, ttl time.Duration) bool {
	k.t.Helper()
	swapped, err := k.store.Swap(k.t.Context(), &oauth.Change{Key: k.key, Old: old, New: next, TTL: ttl})
	if err != nil {
		k.t.Errorf("Swap: %v", err)
	}
	return swapped
}

func (k tokenStoreKey) expect(when string, want []byte) {
	k.t.Helper()
	if got := k.load(); !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		k.t.Fatalf("%s: Load returned %.40q (%d bytes, nil: %t), want %.40q", when, got, len(got), got == nil, want)
	}
}

func checkTokenSwap(a, b tokenStoreKey) {
	one, two := []byte("one"), []byte("two")
	a.expect("at first", nil)
	for _, step := range []struct {
		name            string
		old, next, want []byte
		swapped         bool
	}{
		{"deleting nothing", nil, nil, nil, true},
		{"replacing a missing value", one, two, nil, false},
		{"creating", nil, one, one, true},
		{"creating again", nil, two, one, false},
		{"replacing another value", two, two, one, false},
		{"replacing", one, two, two, true},
		{"writing late", one, one, two, false},
		{"deleting another value", one, nil, two, false},
		{"deleting", two, nil, nil, true},
		{"deleting again", two, nil, nil, false},
	} {
		if got := a.swap(step.old, step.next, 0); got != step.swapped {
			a.t.Fatalf("%s: Swap returned %t, want %t", step.name, got, step.swapped)
		}
		b.expect("after "+step.name, step.want)
		a, b = b, a
	}
}

func checkTokenValues(a, b tokenStoreKey) {
	large := make([]byte, 32<<10)
	rand.Read(large)
	var old []byte
	for _, value := range [][]byte{large, []byte("\n\x00\xff \r\n"), []byte("x")} {
		given := bytes.Clone(value)
		a.swap(old, given, 0)
		clear(given)
		clear(a.load())
		b.expect("after the caller changed its slices", value)
		old = value
	}
	other := tokenStoreKey{a.t, a.store, a.key[:len(a.key)-1] + "-"}
	other.expect("under a key that differs in its last character", nil)
}

// checkTokenContention counts by compare-and-swap: a swap that is not atomic loses a count.
func checkTokenContention(a, b tokenStoreKey) {
	const workers, rounds = 8, 10
	var wg sync.WaitGroup
	for i := range workers {
		k := []tokenStoreKey{a, b}[i%2]
		wg.Go(func() {
			for done, tries := 0, 0; done < rounds && tries < 1000*workers*rounds && !k.t.Failed(); tries++ {
				old := k.load()
				n, err := strconv.Atoi(string(old))
				if old != nil && err != nil {
					k.t.Errorf("Load returned %q, which nobody wrote", old)
				}
				if k.swap(old, []byte(strconv.Itoa(n+1)), 0) {
					done++
				}
			}
		})
	}
	wg.Wait()
	a.expect("after concurrent increments", []byte(strconv.Itoa(workers*rounds)))
}

func checkTokenExpiry(a, b tokenStoreKey) {
	const ttl = 300 * time.Millisecond
	one, two := []byte("one"), []byte("two")
	a.swap(nil, one, time.Hour)
	b.expect("within the TTL", one)
	kept := tokenStoreKey{a.t, a.store, a.key[:len(a.key)-1] + "-"}
	kept.swap(nil, one, ttl)
	// On a slow store the value may have gone already.
	if !kept.swap(one, two, 0) {
		kept.swap(nil, two, 0)
	}
	a.swap(one, two, ttl)
	for deadline := time.Now().Add(10 * time.Second); b.load() != nil; time.Sleep(ttl / 10) {
		if time.Now().After(deadline) {
			a.t.Fatalf("a value with a TTL of %v is still there after 10s", ttl)
		}
	}
	if b.swap(two, one, 0) {
		a.t.Error("Swap matched an expired value")
	}
	if !b.swap(nil, one, 0) {
		a.t.Error("Swap did not treat an expired value as missing")
	}
	kept.expect("after a write without a TTL replaced one with", two)
	kept.swap(two, nil, 0)
}
