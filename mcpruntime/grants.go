package mcpruntime

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/digest"
)

// Grant is a remembered approval of one tool. Its JSON form is stable.
type Grant struct {
	// ID digests the tenant, the server's name and address, and the tool's whole
	// definition, so that a tool which has changed asks again. It is 64
	// hexadecimal digits.
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	// Server, Origin and Tool say what was approved, for display.
	Server string `json:"server"`
	Origin string `json:"origin"`
	Tool   string `json:"tool"`
	// Extent is empty for an approval of the whole tool. Otherwise Label says which
	// calls it covers, and ID digests that too. Label quotes a call, so escape it.
	Extent elicitation.Extent `json:"extent,omitempty"`
	Label  string             `json:"label,omitempty"`
	// Scope is RememberSession or RememberAlways.
	Scope elicitation.Remember `json:"scope"`
	// Time is when it was given.
	Time time.Time `json:"time"`
}

// ApprovalStore keeps lasting approvals. It must be safe for concurrent use.
// When it fails, the person is asked again.
type ApprovalStore interface {
	// Has reports whether the tenant has a Grant with this id.
	Has(ctx context.Context, tenant, id string) (bool, error)
	// Save stores a Grant under its Tenant and ID.
	Save(ctx context.Context, grant Grant) error
	// List returns a tenant's Grants, in any order.
	List(ctx context.Context, tenant string) ([]Grant, error)
	// Delete removes a Grant. One that does not exist is no error.
	Delete(ctx context.Context, tenant, id string) error
}

// approvalStoreTimeout bounds each use of the ApprovalStore.
const approvalStoreTimeout = 4 * time.Second

// newGrant describes an approval of a tool. Server is nil for a host tool.
func newGrant(tenant string, server *Server, e *entry) Grant {
	grant := Grant{Tenant: tenant, Server: e.tool.Server, Tool: e.tool.Tool}
	var address digest.Sum
	if server != nil {
		address, grant.Origin = server.address(), server.origin()
	}
	// Stored approvals depend on this digest: changing it needs a migration.
	var d digest.Builder
	d.Add("grant/1", tenant, grant.Server, address.String(), grant.Tool, e.def.Sum().String())
	grant.ID = d.Sum().String()
	return grant
}

// grantSet is the approvals that a Session remembers: its own, its ancestors', and
// the tenant's lasting ones.
type grantSet struct {
	s *Session

	mu  sync.Mutex
	own map[string]Grant // by ID
}

// has looks for the approval of a whole tool, and then for any of the narrower
// ones. It asks the store every time, so that a revocation from anywhere counts at once.
func (g *grantSet) has(ctx context.Context, whole string, narrow func() []string) (found bool) {
	if g.holds(whole) {
		return true
	}
	err := g.withStore(ctx, func(ctx context.Context, store ApprovalStore) (err error) {
		found, err = store.Has(ctx, g.s.tenant, whole)
		return err
	})
	if found && err == nil {
		return true
	}
	ids := narrow()
	if slices.ContainsFunc(ids, g.holds) {
		return true
	}
	if store, ok := g.s.opts.Approvals.(NarrowApprovalStore); ok && err == nil {
		err = g.withStore(ctx, func(ctx context.Context, _ ApprovalStore) (err error) {
			found, err = store.HasNarrow(ctx, g.s.tenant, ids)
			return err
		})
	}
	if err != nil {
		g.s.m.logger.Warn("lasting approvals cannot be read, so approval is asked for", "error", err)
	}
	return found && err == nil
}

// holds looks in the Session and its ancestors.
func (g *grantSet) holds(id string) bool {
	for holder := g.s; holder != nil; holder = holder.parent {
		if holder.grants.hasOwn(id) {
			return true
		}
	}
	return false
}

func (g *grantSet) add(ctx context.Context, grant Grant, scope elicitation.Remember) {
	if scope == "" {
		return
	}
	grant.Scope, grant.Time = scope, time.Now().UTC()
	if scope == elicitation.RememberAlways {
		err := g.withStore(context.WithoutCancel(ctx), func(ctx context.Context, store ApprovalStore) error { return store.Save(ctx, grant) })
		if err == nil {
			return
		}
		g.s.m.logger.Warn("an approval cannot be saved, so it lasts for this Session only", "error", err)
		grant.Scope = elicitation.RememberSession
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.own == nil {
		g.own = map[string]Grant{}
	}
	g.own[grant.ID] = grant
}

func (g *grantSet) list(ctx context.Context) (grants []Grant, err error) {
	err = g.withStore(ctx, func(ctx context.Context, store ApprovalStore) (err error) {
		grants, err = store.List(ctx, g.s.tenant)
		return err
	})
	if err != nil {
		err = fmt.Errorf("mcpruntime: listing lasting approvals: %w", err)
	}
	grants = slices.Clip(grants)
	for _, s := range g.s.life.family() {
		grants = append(grants, s.grants.listOwn()...)
	}
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Tool, b.Tool), a.Time.Compare(b.Time))
	})
	return grants, err
}

func (g *grantSet) revoke(ctx context.Context, id string) error {
	for _, s := range g.s.life.family() {
		s.grants.deleteOwn(id)
	}
	if err := g.withStore(ctx, func(ctx context.Context, store ApprovalStore) error { return store.Delete(ctx, g.s.tenant, id) }); err != nil {
		return fmt.Errorf("mcpruntime: revoking a lasting approval: %w", err)
	}
	return nil
}

// withStore does nothing if the Session has no store.
func (g *grantSet) withStore(ctx context.Context, use func(context.Context, ApprovalStore) error) error {
	store := g.s.opts.Approvals
	if store == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, approvalStoreTimeout)
	defer cancel()
	return g.s.guard.Run("the ApprovalStore", func() error { return use(ctx, store) })
}

func (g *grantSet) hasOwn(id string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, found := g.own[id]
	return found
}

func (g *grantSet) listOwn() []Grant {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.own))
}

func (g *grantSet) deleteOwn(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.own, id)
}
