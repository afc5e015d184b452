package mcpruntime

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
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

// A NarrowApprovalStore also keeps the Grants that have an Extent: Save, List and
// Delete take them as any other. With a store that is not one, such approvals last
// only for a Session, and the store never sees them.
type NarrowApprovalStore interface {
	ApprovalStore
	// HasNarrow reports whether the tenant has a Grant with an Extent and any of these ids.
	HasNarrow(ctx context.Context, tenant string, ids []string) (bool, error)
}

// maxLabelBytes bounds what a Grant shows of a call.
const maxLabelBytes = 1024

// narrowGrants is the approvals, short of the whole tool, that would cover a call.
// An id digests what its grant covers, so a call is looked up and never compared.
type narrowGrants struct {
	// offers holds those that the person can choose: the same arguments, and the
	// innermost folder or the host.
	offers []Grant
	// ids holds theirs, and those of the folders further out.
	ids []string
}

// narrowGrantsOf takes the grant of the whole tool. Stored approvals depend on its
// digests, and on how toolargs finds paths: a change may only make the person be asked again.
func narrowGrantsOf(whole Grant, arguments json.RawMessage, placeOf func(key string) toolargs.Place) narrowGrants {
	var n narrowGrants
	add := func(extent elicitation.Extent, label string, lists ...[]string) {
		var d digest.Builder
		d.Add("narrow-grant/1", whole.ID, string(extent))
		for _, list := range lists {
			d.AddList(list)
		}
		grant := whole
		grant.ID, grant.Extent, grant.Label = d.Sum().String(), extent, termtext.Clip(label, maxLabelBytes)
		if n.ids = append(n.ids, grant.ID); !slices.ContainsFunc(n.offers, func(g Grant) bool { return g.Extent == extent }) {
			n.offers = append(n.offers, grant)
		}
	}
	reach := toolargs.ReachOf(arguments, placeOf)
	same := arguments
	if len(same) <= rawjson.CanonicalLimit {
		same = rawjson.Canonical(same)
	}
	// The files count too, so that a path which has become a link is asked about again.
	add(elicitation.ExtentArguments, sameArgumentsLabel(arguments, &reach), []string{digest.Of(same).String()}, reach.Files)
	if !reach.Bounded {
		return n
	}
	onHost := ""
	if reach.Host != "" {
		onHost = fmt.Sprintf("%s on %s", strings.Join(reach.URLKeys, " and "), reach.Host)
	}
	if len(reach.Folders) == 0 {
		add(elicitation.ExtentHost, "with "+onHost, reach.URLKeys, []string{reach.Host})
	}
	for _, folder := range reach.Folders {
		label := fmt.Sprintf("with %s in %q (not its hidden files), and %s", strings.Join(reach.PathKeys, " and "), folder, onHost)
		add(elicitation.ExtentFolder, strings.TrimSuffix(label, ", and "), reach.PathKeys, reach.URLKeys, []string{folder, reach.Host})
	}
	return n
}

// sameArgumentsLabel gives no value but paths and a host, since a store keeps
// it in the clear, and another may be a secret.
func sameArgumentsLabel(arguments json.RawMessage, reach *toolargs.Reach) string {
	var names []string
	for name := range rawjson.Members(arguments) {
		names = append(names, name)
	}
	if slices.Sort(names); names == nil {
		return "with no arguments"
	}
	label := "with the same " + strings.Join(names, " and ")
	if about := cmp.Or(strings.Join(reach.Files, ", "), reach.Host); about != "" {
		label += " (" + about + ")"
	}
	return label
}

// picked returns the offer of an extent, or whole for none.
func (n *narrowGrants) picked(extent elicitation.Extent, whole Grant) Grant {
	if i := slices.IndexFunc(n.offers, func(g Grant) bool { return g.Extent == extent }); i >= 0 {
		return n.offers[i]
	}
	return whole
}

// scriptGrants are the tools that the person has allowed for the rest of one script.
type scriptGrants struct {
	mu  sync.Mutex
	ids []string
}

func (g *scriptGrants) add(ids ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ids = append(g.ids, ids...)
}

func (g *scriptGrants) list() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.ids)
}

const grantFormat = 1

var errNewerGrant = errors.New("it was written by a newer version of mcpmoor")

// NewDirApprovalStore returns a store that keeps each approval in an owner-only
// file under dir, which it creates when it first saves. Processes may share it.
// A file of a newer format approves nothing, and is never changed or removed.
// The store is a [NarrowApprovalStore].
func NewDirApprovalStore(dir string) ApprovalStore {
	if dir == "" {
		return dirApprovals{}
	}
	return dirApprovals{grantDir(dir), grantDir(filepath.Join(dir, "narrow"))}
}

// dirApprovals keeps narrow approvals where a release that knows nothing of them
// never looks, since it would list one as an approval of the whole tool.
type dirApprovals struct{ whole, narrow grantDir }

func (d dirApprovals) Has(_ context.Context, tenant, id string) (bool, error) {
	return d.whole.has(tenant, id)
}

func (d dirApprovals) HasNarrow(_ context.Context, tenant string, ids []string) (_ bool, err error) {
	for _, id := range ids {
		found, failed := d.narrow.has(tenant, id)
		if found {
			return true, nil
		}
		err = errors.Join(err, failed)
	}
	return false, err
}

func (d dirApprovals) Save(_ context.Context, grant Grant) error {
	if grant.Extent != "" {
		return d.narrow.save(grant)
	}
	return d.whole.save(grant)
}

// List returns the grants that it could read, and an error for each that it could not.
func (d dirApprovals) List(_ context.Context, tenant string) ([]Grant, error) {
	whole, wholeErr := d.whole.list(tenant)
	narrow, narrowErr := d.narrow.list(tenant)
	return append(whole, narrow...), errors.Join(wholeErr, narrowErr)
}

func (d dirApprovals) Delete(_ context.Context, tenant, id string) error {
	if err := d.whole.delete(tenant, id); err != nil {
		return err
	}
	return d.narrow.delete(tenant, id)
}

// grantDir has a folder for each tenant, and in it a file for each approval.
type grantDir string

type grantFile struct {
	Version int `json:"version"`
	Grant
}

func (d grantDir) tenantDir(tenant string) string {
	return filepath.Join(string(d), digest.Of([]byte(tenant)).String()[:32])
}

func (d grantDir) path(tenant, id string) (string, error) {
	if d == "" {
		return "", errors.New("the approval store has no directory")
	}
	if raw, err := hex.DecodeString(id); err != nil || len(raw) != sha256.Size {
		return "", fmt.Errorf("%q is not the id of an approval", termtext.Clip(id, 80))
	}
	return filepath.Join(d.tenantDir(tenant), id+".json"), nil
}

func (d grantDir) read(tenant, id string) (Grant, error) {
	path, err := d.path(tenant, id)
	if err != nil {
		return Grant{}, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return Grant{}, err
	}
	// The version is read alone: a newer format's other members may not decode.
	var file grantFile
	switch err = json.Unmarshal(data, &file); {
	case json.Valid(data) && rawjson.IntAt(data, "version") > grantFormat:
		err = errNewerGrant
	case err == nil && (file.Version < 1 || file.ID != id || file.Tenant != tenant):
		err = errors.New("it is not the approval that its name says")
	}
	if err != nil {
		return Grant{}, fmt.Errorf("%s: %w", path, err)
	}
	return file.Grant, nil
}

func (d grantDir) has(tenant, id string) (bool, error) {
	_, err := d.read(tenant, id)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// writablePath refuses a file that a newer version wrote.
func (d grantDir) writablePath(tenant, id string) (string, error) {
	if _, err := d.read(tenant, id); errors.Is(err, errNewerGrant) {
		return "", err
	}
	return d.path(tenant, id)
}

func (d grantDir) save(grant Grant) error {
	path, err := d.writablePath(grant.Tenant, grant.ID)
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(grantFile{Version: grantFormat, Grant: grant}, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	atomicfile.Sweep(filepath.Dir(path), func(target string) bool { return strings.HasSuffix(target, ".json") })
	return atomicfile.Replace(path, append(data, '\n'), 0o600)
}

func (d grantDir) list(tenant string) ([]Grant, error) {
	files, err := os.ReadDir(d.tenantDir(tenant))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var grants []Grant
	for _, file := range files {
		id, ok := strings.CutSuffix(file.Name(), ".json")
		if _, invalid := d.path(tenant, id); !ok || invalid != nil {
			continue
		}
		if grant, failed := d.read(tenant, id); failed == nil {
			grants = append(grants, grant)
		} else if !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return grants, err
}

func (d grantDir) delete(tenant, id string) error {
	path, err := d.writablePath(tenant, id)
	if err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
