package mcptest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// TestApprovalStore checks that a store keeps the contract of
// [mcpruntime.ApprovalStore], and of [mcpruntime.NarrowApprovalStore] if it is one.
//
// Each call of open must return a handle on the same storage, as another process
// would get it. The test uses random ids, under random tenants and the empty
// one, and deletes them.
func TestApprovalStore(t *testing.T, open func() mcpruntime.ApprovalStore) {
	runParts(t, func(t *testing.T) approvalStore { return approvalStore{t, open()} }, []contractPart[approvalStore]{
		{"SaveAndDelete", checkApprovalLife},
		{"Tenants", checkApprovalTenants},
		{"Contention", checkApprovalContention},
		{"Narrow", checkNarrowApprovals},
	})
}

// An approvalStore is one handle on the store under test.
type approvalStore struct {
	t     *testing.T
	store mcpruntime.ApprovalStore
}

func newGrant(tenant string) mcpruntime.Grant {
	id := sha256.Sum256([]byte(rand.Text()))
	return mcpruntime.Grant{
		ID: hex.EncodeToString(id[:]), Tenant: tenant, Server: "my server", Origin: "https://mcp.example.com",
		Tool: "写入 \"a\"\n", Scope: elicitation.RememberAlways, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	}
}

func (s approvalStore) save(grant mcpruntime.Grant) {
	s.t.Helper()
	if err := s.store.Save(s.t.Context(), grant); err != nil {
		s.t.Errorf("Save: %v", err)
	}
	s.t.Cleanup(func() { _ = s.store.Delete(context.Background(), grant.Tenant, grant.ID) })
}

func (s approvalStore) delete(tenant, id string) {
	s.t.Helper()
	if err := s.store.Delete(s.t.Context(), tenant, id); err != nil {
		s.t.Errorf("Delete: %v", err)
	}
}

func (s approvalStore) wantHas(tenant, id string, want bool) {
	s.t.Helper()
	if got, err := s.store.Has(s.t.Context(), tenant, id); got != want || err != nil {
		s.t.Errorf("Has(%q, %q) = %v, %v; want %v", tenant, id, got, err, want)
	}
}

func (s approvalStore) wantList(tenant string, want ...mcpruntime.Grant) {
	s.t.Helper()
	got, err := s.store.List(s.t.Context(), tenant)
	sorted := func(grants []mcpruntime.Grant) []mcpruntime.Grant {
		return slices.SortedFunc(slices.Values(grants), func(a, b mcpruntime.Grant) int { return cmp.Compare(a.ID, b.ID) })
	}
	if err != nil || !slices.EqualFunc(sorted(got), sorted(want), func(a, b mcpruntime.Grant) bool {
		a.Time, b.Time = a.Time.UTC(), b.Time.UTC()
		return a == b
	}) {
		s.t.Errorf("List(%q) = %+v, %v; want %+v", tenant, got, err, want)
	}
}

func checkApprovalLife(a, b approvalStore, tenant string) {
	first, second := newGrant(tenant), newGrant(tenant)
	b.wantHas(tenant, first.ID, false)
	b.wantList(tenant)
	a.delete(tenant, first.ID)

	a.save(first)
	b.wantHas(tenant, first.ID, true)
	b.wantHas(tenant, second.ID, false)
	a.save(second)
	first.Time = first.Time.Add(time.Hour)
	b.save(first) // It replaces the earlier one.
	a.wantList(tenant, first, second)

	a.delete(tenant, first.ID)
	b.wantHas(tenant, first.ID, false)
	b.wantList(tenant, second)
	b.delete(tenant, first.ID)
	b.delete(tenant, second.ID)
	a.wantList(tenant)
}

func checkApprovalTenants(a, b approvalStore, base string) {
	tenants := confusable(base)
	shared := newGrant("")
	a.save(shared)
	b.wantHas("", shared.ID, true)
	for _, tenant := range tenants {
		shared.Tenant = tenant
		b.wantHas(tenant, shared.ID, false)
		b.wantList(tenant)
		a.save(shared)
	}
	for _, tenant := range tenants {
		shared.Tenant = tenant
		b.wantList(tenant, shared)
		a.delete(tenant, shared.ID)
		b.wantHas(tenant, shared.ID, false)
	}
	b.wantHas("", shared.ID, true)
}

func checkApprovalContention(a, b approvalStore, tenant string) {
	shared := newGrant(tenant)
	want := []mcpruntime.Grant{shared}
	var wg sync.WaitGroup
	for _, s := range slices.Repeat([]approvalStore{a, b}, 4) {
		kept, dropped := newGrant(tenant), newGrant(tenant)
		want = append(want, kept)
		wg.Go(func() {
			s.save(dropped)
			s.save(shared)
			s.wantHas(tenant, shared.ID, true)
			s.save(kept)
			s.delete(tenant, dropped.ID)
		})
	}
	wg.Wait()
	a.wantList(tenant, want...)
}

func checkNarrowApprovals(a, b approvalStore, tenant string) {
	store, ok := b.store.(mcpruntime.NarrowApprovalStore)
	if !ok {
		return
	}
	whole, narrow := newGrant(tenant), newGrant(tenant)
	narrow.Extent, narrow.Label = elicitation.ExtentFolder, `with path in "/src"`
	wantNarrow := func(tenant string, want bool) {
		b.t.Helper()
		if got, err := store.HasNarrow(b.t.Context(), tenant, []string{newGrant(tenant).ID, narrow.ID}); got != want || err != nil {
			b.t.Errorf("HasNarrow(%q) = %v, %v; want %v", tenant, got, err, want)
		}
	}
	wantNarrow(tenant, false)
	a.save(whole)
	a.save(narrow)
	wantNarrow(tenant, true)
	wantNarrow(tenant+"x", false)
	b.wantList(tenant, whole, narrow)
	a.delete(tenant, narrow.ID)
	wantNarrow(tenant, false)
	b.wantList(tenant, whole)
}
