package resources

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Detail says how much a snapshot holds. More may be added.
type Detail string

// The levels of detail.
const (
	DetailKnown Detail = "known" // status and the tools that are known now; nothing is started, asked or waited for
	DetailTools Detail = "tools" // status and tools; no resource is listed
	DetailFull  Detail = "full"  // with resources and templates too
)

// ServerSnapshot is one server's state and what it offers.
type ServerSnapshot struct {
	Status mcpruntime.ServerStatus
	// Tools are those that the model may call, deferred or not.
	Tools []mcpruntime.Tool
	// Hidden are those that the server hides from the model.
	Hidden []mcpruntime.Tool
	// Resources and Templates are set with DetailFull.
	Resources []Resource
	Templates []Template
	// Problems says what is missing from the lists above, and why. A failure to
	// connect is in Status alone.
	Problems []error
}

// Snapshot describes each server, by name. It waits for servers until ctx's
// deadline or [Options.ListTimeout], and then returns what it has. An empty
// detail means DetailTools. Any but DetailKnown may start a lazy or cancelled server.
func (c *Client) Snapshot(ctx context.Context, detail Detail) ([]ServerSnapshot, error) {
	if detail != "" && detail != DetailKnown && detail != DetailTools && detail != DetailFull {
		return nil, failf(mcpruntime.ErrInvalidArguments, "unknown level of detail %q; use %q, %q or %q", detail, DetailKnown, DetailTools, DetailFull)
	}
	ctx, cancel := c.withListTimeout(ctx)
	defer cancel()

	resources, templates := &Listing[Resource]{}, &Listing[Template]{}
	var resourcesErr, templatesErr error
	if detail == DetailFull {
		var wg sync.WaitGroup
		wg.Go(func() { resources, resourcesErr = c.Resources(ctx, nil) })
		wg.Go(func() { templates, templatesErr = c.Templates(ctx, nil) })
		wg.Wait()
	}
	catalog, err := c.catalog(ctx, detail) // Last, since listing starts lazy servers.
	if err := cmp.Or(err, resourcesErr, templatesErr); err != nil {
		return nil, err
	}

	statuses := c.session.Status()
	snapshots := make([]ServerSnapshot, len(statuses))
	serverOf := func(t *mcpruntime.Tool) string { return t.Server }
	tools, hidden := byServer(catalog.All(), serverOf), byServer(catalog.Hidden(), serverOf)
	listed := byServer(resources.Items, func(r *Resource) string { return r.Server })
	templated := byServer(templates.Items, func(t *Template) string { return t.Server })
	problems := byServer(slices.Concat(catalog.Problems(), resources.Problems, templates.Problems), func(p *mcpruntime.Problem) string { return p.Server })
	for i, status := range statuses {
		s := ServerSnapshot{Status: status, Tools: tools[status.Name], Hidden: hidden[status.Name], Resources: listed[status.Name], Templates: templated[status.Name]}
		if status.Err == nil {
			for _, problem := range problems[status.Name] {
				s.Problems = append(s.Problems, problem.Err)
			}
		}
		snapshots[i] = s
	}
	return snapshots, nil
}

func (c *Client) catalog(ctx context.Context, detail Detail) (*mcpruntime.Catalog, error) {
	if detail == DetailKnown {
		return c.session.PeekCatalog(), nil
	}
	return c.session.Catalog(ctx)
}

func byServer[T any](items []T, server func(*T) string) map[string][]T {
	groups := map[string][]T{}
	for i := range items {
		name := server(&items[i])
		groups[name] = append(groups[name], items[i])
	}
	return groups
}
