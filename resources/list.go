package resources

import (
	"context"
	"errors"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// ListOptions narrows a listing. Nil means every page of every server.
type ListOptions struct {
	// Server names the one server to ask. Empty means all.
	Server string
	// Cursor is an earlier [Listing]'s NextCursor, and needs Server. Empty means
	// the beginning.
	Cursor string
	// OnePage stops after one page, and needs Server. False takes every page.
	OnePage bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Listing is what servers listed.
//
// Across servers, one that fails, or has not finished by the context's deadline
// or [Options.ListTimeout], is among the Problems, and what it gave until then is
// kept. Only a cancelled context or a closed Session is an error. When one server
// is named, its failure is the error.
//
// A server that is disabled or lacks the capability lists nothing.
type Listing[T any] struct {
	// Items are sorted by server, and then in the server's own order.
	Items []T
	// NextCursor continues a listing that OnePage stopped. Empty means the end.
	NextCursor string
	// Problems names the servers whose items are missing, wholly or in part.
	Problems []mcpruntime.Problem
}

// Resources lists resources.
func (c *Client) Resources(ctx context.Context, opts *ListOptions) (*Listing[Resource], error) {
	return resourceKind().list(ctx, c, opts)
}

// Templates lists resource templates.
func (c *Client) Templates(ctx context.Context, opts *ListOptions) (*Listing[Template], error) {
	return templateKind().list(ctx, c, opts)
}

// Prompts lists prompts.
func (c *Client) Prompts(ctx context.Context, opts *ListOptions) (*Listing[Prompt], error) {
	return promptKind().list(ctx, c, opts)
}

func (k kind[T]) list(ctx context.Context, c *Client, opts *ListOptions) (*Listing[T], error) {
	switch {
	case opts == nil || opts.Server == "" && opts.Cursor == "" && !opts.OnePage:
		return k.listAll(ctx, c)
	case opts.Server == "" && opts.Cursor != "":
		return nil, failf(mcpruntime.ErrInvalidArguments, "a cursor needs the server that gave it")
	case opts.Server == "":
		return nil, failf(mcpruntime.ErrInvalidArguments, "a single page needs a server")
	}
	w := &walk[T]{kind: k, client: c, ListOptions: *opts}
	if err := w.run(ctx); err != nil {
		return nil, err
	}
	return &w.Listing, nil
}

func (k kind[T]) listAll(ctx context.Context, c *Client) (*Listing[T], error) {
	bounded, cancel := c.withListTimeout(ctx)
	defer cancel()

	statuses := c.session.Status()
	walks, errs := make([]walk[T], len(statuses)), make([]error, len(statuses))
	var wg sync.WaitGroup
	for i, status := range statuses {
		walks[i] = walk[T]{kind: k, client: c, ListOptions: ListOptions{Server: status.Name}}
		if k.worthAsking(&status) {
			wg.Go(func() { errs[i] = walks[i].run(bounded) })
		}
	}
	wg.Wait()
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}

	all := &Listing[T]{}
	for i, err := range errs {
		w := &walks[i]
		switch {
		case errors.Is(err, mcpruntime.ErrClosed):
			return nil, err
		case bounded.Err() != nil && errors.Is(err, context.DeadlineExceeded):
			w.report(failf(mcpruntime.ErrTimeout, "server %q did not finish %s in time", w.Server, k.method))
		case err != nil:
			w.report(err)
		}
		all.Items, all.Problems = append(all.Items, w.Items...), append(all.Problems, w.Problems...)
	}
	return all, nil
}

func (c *Client) withListTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.opts.ListTimeout < 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.opts.ListTimeout)
}

// worthAsking keeps a listing from starting a server that is known to have no
// such list.
func (k kind[T]) worthAsking(status *mcpruntime.ServerStatus) bool {
	if status.State == mcpruntime.StateNotStarted && status.Capabilities != nil {
		return offers(status, k.capability)
	}
	return status.State != mcpruntime.StateDisabled
}

func offers(status *mcpruntime.ServerStatus, capability string) bool {
	return rawjson.Get(status.Capabilities, capability) != nil
}
