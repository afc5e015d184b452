package mcpruntime

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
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

// grantFor describes an approval of a tool. Server is nil for a host tool.
func (s *Session) grantFor(server *Server, e *entry) Grant {
	grant := Grant{Tenant: s.tenant, Server: e.tool.Server, Tool: e.tool.Tool}
	var address digest
	if server != nil {
		address, grant.Origin = server.address(), server.origin()
	}
	// Stored approvals depend on this digest: changing it needs a migration.
	var d digester
	d.add("grant/1", s.tenant, grant.Server, address.String(), grant.Tool, e.def.sum().String())
	grant.ID = d.sum().String()
	return grant
}

// remembers asks the store every time, so that a revocation from anywhere counts at once.
func (s *Session) remembers(ctx context.Context, grant Grant) (found bool) {
	for holder := s; holder != nil && !found; holder = holder.parent {
		holder.mu.Lock()
		_, found = holder.grants[grant.ID]
		holder.mu.Unlock()
	}
	if found || s.opts.Approvals == nil {
		return found
	}
	err := s.withStore(ctx, func(ctx context.Context, store ApprovalStore) (err error) {
		found, err = store.Has(ctx, s.tenant, grant.ID)
		return err
	})
	if err != nil {
		s.m.logger.Warn("lasting approvals cannot be read, so approval is asked for", "error", err)
	}
	return found && err == nil
}

func (s *Session) remember(ctx context.Context, grant Grant, scope elicitation.Remember) {
	if scope == "" {
		return
	}
	grant.Scope, grant.Time = scope, time.Now().UTC()
	if scope == elicitation.RememberAlways {
		err := s.withStore(context.WithoutCancel(ctx), func(ctx context.Context, store ApprovalStore) error { return store.Save(ctx, grant) })
		if err == nil {
			return
		}
		s.m.logger.Warn("an approval cannot be saved, so it lasts for this Session only", "error", err)
		grant.Scope = elicitation.RememberSession
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.grants == nil {
		s.grants = map[string]Grant{}
	}
	s.grants[grant.ID] = grant
}

func (s *Session) withStore(ctx context.Context, use func(context.Context, ApprovalStore) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*storeTimeout)
	defer cancel()
	return callHost(s.m.logger, "the ApprovalStore", func() error { return use(ctx, s.opts.Approvals) })
}

// Grants lists the remembered approvals that this Session and its subagents
// hold, and the tenant's lasting ones, by server and tool. If the store fails,
// it returns what it could read with the error.
func (s *Session) Grants(ctx context.Context) (grants []Grant, err error) {
	if s.opts.Approvals != nil {
		if err = s.withStore(ctx, func(ctx context.Context, store ApprovalStore) (err error) {
			grants, err = store.List(ctx, s.tenant)
			return err
		}); err != nil {
			err = fmt.Errorf("mcpruntime: listing lasting approvals: %w", err)
		}
	}
	grants = slices.Clip(grants)
	s.eachGrantHolder(func(held map[string]Grant) { grants = slices.AppendSeq(grants, maps.Values(held)) })
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Tool, b.Tool), a.Time.Compare(b.Time))
	})
	return grants, err
}

// Revoke forgets a remembered approval, by its ID, in this Session, its
// subagents and the store.
func (s *Session) Revoke(ctx context.Context, id string) error {
	s.eachGrantHolder(func(held map[string]Grant) { delete(held, id) })
	if s.opts.Approvals == nil {
		return nil
	}
	if err := s.withStore(ctx, func(ctx context.Context, store ApprovalStore) error { return store.Delete(ctx, s.tenant, id) }); err != nil {
		return fmt.Errorf("mcpruntime: revoking a lasting approval: %w", err)
	}
	return nil
}

// eachGrantHolder visits the grants of the Session and of each descendant, under its lock.
func (s *Session) eachGrantHolder(visit func(map[string]Grant)) {
	s.mu.Lock()
	visit(s.grants)
	children := slices.Collect(maps.Keys(s.children))
	s.mu.Unlock()
	for _, child := range children {
		child.eachGrantHolder(visit)
	}
}
