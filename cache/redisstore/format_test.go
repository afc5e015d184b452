package redisstore

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	oldKey      = "0123456789abcdef0123456789abcdef"
	newKey      = "fedcba9876543210fedcba9876543210"
	goldenLogin = `{"version":1,"token":"secret-token"}`
)

func goldenGrant() mcpruntime.Grant {
	return mcpruntime.Grant{
		ID: strings.Repeat("ab", 32), Tenant: "alice", Server: "files", Origin: "https://mcp.example.com", Tool: "write",
		Scope: elicitation.RememberAlways, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func golden(name string) []byte { return must(os.ReadFile("testdata/" + name)) }

func asKeys(keys ...string) (raw [][]byte) {
	for _, key := range keys {
		raw = append(raw, []byte(key))
	}
	return raw
}

func ring(keys ...string) keyring { return must(newKeyring(asKeys(keys...))) }

func TestGoldenFormats(t *testing.T) {
	if got, err := ring(newKey, oldKey).open("mcpmoor:login:abc", golden("login-v1.bin")); err != nil || string(got) != goldenLogin {
		t.Errorf("login: %q, %v", got, err)
	}
	if got := withHeader([]byte("tools\n")); !bytes.Equal(got, golden("cache-v1.txt")) {
		t.Errorf("cache entry: %q", got)
	}
	narrow := goldenGrant()
	narrow.Extent, narrow.Label = "folder", `with path in "/src"`
	if got, err := (approvalStore{&Store{}}).decode(golden("narrow-approval-v1.txt"), narrow.Tenant, narrow.ID); err != nil || got != narrow ||
		!bytes.Equal(must(encodeGrant(narrow)), golden("narrow-approval-v1.txt")) {
		t.Errorf("narrow approval: %+v, %v", got, err)
	}
	want := goldenGrant()
	if got := must(encodeGrant(want)); !bytes.Equal(got, golden("approval-v1.txt")) {
		t.Errorf("approval: %s", got)
	}
	if got, err := (approvalStore{&Store{}}).decode(golden("approval-v1.txt"), want.Tenant, want.ID); err != nil || got != want {
		t.Errorf("approval: %+v, %v", got, err)
	}
}

// headerCases are checked against both the Go reader and the Lua writers.
func headerCases() map[string]error {
	return map[string]error{
		"mcpmoor/1\n": nil, "mcpmoor/1\nx": nil,
		"mcpmoor/2\nx": ErrNewerFormat, "mcpmoor/10\n": ErrNewerFormat, "mcpmoor/99999999999999999999\n": ErrNewerFormat,
		"": errDamaged, "mcpmoor/1": errDamaged, "mcpmoor/2": errDamaged, "mcpmoor/0\n": errDamaged, "mcpmoor/\n": errDamaged,
		"mcpmoor/2x2\n": errDamaged, "mcpmoor/02\n": errDamaged, "other/2\n": errDamaged,
	}
}

func TestHeader(t *testing.T) {
	for stored, want := range headerCases() {
		if _, err := payload([]byte(stored)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", stored, err, want)
		}
	}
}

func TestSealedValues(t *testing.T) {
	sealed := must(ring(oldKey).seal("a", []byte(goldenLogin)))
	if bytes.Contains(sealed, []byte("secret")) || bytes.Equal(sealed, must(ring(oldKey).seal("a", []byte(goldenLogin)))) {
		t.Error("the value shows through")
	}
	if _, err := ring(oldKey).open("b", sealed); !errors.Is(err, errDamaged) {
		t.Errorf("under another Redis key: %v", err)
	}
	if _, err := ring(newKey).open("a", sealed); !errors.Is(err, ErrUnknownKey) {
		t.Errorf("with another key: %v", err)
	}
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		for _, bad := range [][]byte{changed, sealed[:i]} {
			if _, err := ring(oldKey).open("a", bad); err == nil {
				t.Fatalf("it opens after damage at byte %d", i)
			}
		}
	}
}

func TestBadKeys(t *testing.T) {
	for want, keys := range map[string][]string{
		"need an encryption key": nil,
		"key 2 has 7 bytes":      {oldKey, "hunter2"},
		"repeats one byte":       {string(make([]byte, 32))},
	} {
		if _, err := newKeyring(asKeys(keys...)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestApprovalIsBoundToItsPlace(t *testing.T) {
	a, grant := approvalStore{&Store{}}, goldenGrant()
	for _, place := range [][2]string{{"bob", grant.ID}, {grant.Tenant, "other"}} {
		if _, err := a.decode(golden("approval-v1.txt"), place[0], place[1]); !errors.Is(err, errDamaged) {
			t.Errorf("%v: %v", place, err)
		}
	}
	grant.Tenant = "raw\xff\xfe"
	if got, err := a.decode(must(encodeGrant(grant)), grant.Tenant, grant.ID); err != nil || got != grant {
		t.Errorf("a tenant that is not UTF-8: %+v, %v", got, err)
	}
}

func FuzzStoredValue(f *testing.F) {
	for _, name := range []string{"login-v1.bin", "cache-v1.txt", "approval-v1.txt"} {
		f.Add(golden(name))
	}
	keys, id := ring(oldKey), goldenGrant().ID
	f.Fuzz(func(t *testing.T, stored []byte) {
		if value, err := keys.open("mcpmoor:login:abc", stored); err == nil && string(value) != goldenLogin {
			t.Errorf("a forged login opens as %q", value)
		}
		if grant, err := (approvalStore{&Store{}}).decode(stored, "alice", id); err == nil && grant.ID != id {
			t.Errorf("read another approval: %+v", grant)
		}
		if data, err := payload(stored); err == nil && !bytes.Equal(withHeader(data), stored) {
			t.Errorf("%q does not round-trip", stored)
		}
	})
}
