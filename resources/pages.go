package resources

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// The bounds on the pages of one server's list together.
const (
	maxListBytes = 64 << 20
	// A decoded value can take a hundred times the size of its JSON, so the values
	// inside the items' _meta, icons, annotations and arguments are counted.
	maxNestedValues = 100_000
)

// walk takes the pages of one server's list.
type walk[T any] struct {
	kind[T]
	client *Client
	ListOptions
	Listing[T]

	listed     map[string]bool // items' ids, since pages may overlap
	modern     bool            // the server's version has no list that ends with an empty cursor
	unreadable int
	nested     int // values decoded so far
	omitted    int // members that would have exceeded maxNestedValues
}

func (w *walk[T]) report(err error) {
	w.Problems = append(w.Problems, mcpruntime.Problem{Server: w.Server, Err: err})
}

// run fills the Listing. What it took before an error stays there.
func (w *walk[T]) run(ctx context.Context) error {
	status, err := w.client.connect(ctx, w.Server)
	if err != nil || !offers(&status, w.capability) {
		return err
	}
	w.modern = status.ProtocolVersion >= "2026-07-28"
	err = w.follow(ctx)
	if w.unreadable > 0 {
		w.report(failf(mcpruntime.ErrServer, "server %q: %s gave %d item(s) with no %s, which were left out", w.Server, w.method, w.unreadable, w.id))
	}
	if w.omitted > 0 {
		w.report(failf(mcpruntime.ErrTooLarge, "server %q: the items of %s hold more than %d nested values, so %d of their fields were left out", w.Server, w.method, maxNestedValues, w.omitted))
	}
	return err
}

func (w *walk[T]) follow(ctx context.Context) error {
	cursor, sent := w.Cursor, map[string]bool{}
	for pages, size := 0, 0; pages < w.client.opts.MaxPages && size < maxListBytes; pages++ {
		var params json.RawMessage
		if pages > 0 || cursor != "" {
			params, sent[cursor] = rawjson.Set(nil, "cursor", rawjson.Quote(cursor)), true
		}
		page, err := w.client.fetch(ctx, w.Server, w.method, params)
		switch {
		case params == nil && isUnknownMethod(err):
			return nil // Many servers with resources have no templates.
		case pages > 0 && cursor == "" && errors.Is(err, mcpruntime.ErrServer):
			return nil // An empty cursor is valid, but some servers end a list with one.
		case err != nil:
			return err
		case !w.take(page):
			return nil
		}
		size += len(page)

		next, more := rawjson.String(rawjson.Get(page, "nextCursor"))
		switch {
		case !more || next == "" && (sent[next] || w.Cursor != "" && !w.modern):
			return nil // Begun midway, an old server's empty cursor may lead back to the first page.
		case sent[next] && sent[""]:
			return nil // The empty cursor led back to the first page.
		case sent[next]:
			w.report(failf(mcpruntime.ErrServer, "server %q repeated a cursor in %s, so its list may be incomplete", w.Server, w.method))
			return nil
		case w.OnePage && next != "": // A caller cannot pass an empty cursor back.
			w.NextCursor = next
			return nil
		}
		cursor = next
	}
	w.report(failf(mcpruntime.ErrTooLarge, "server %q: %s was cut off, at %d pages (Options.MaxPages) or %d MiB", w.Server, w.method, w.client.opts.MaxPages, maxListBytes>>20))
	return nil
}

// take adds a page's items, and reports whether to go on.
func (w *walk[T]) take(page json.RawMessage) bool {
	items := rawjson.Get(page, w.member)
	if items != nil && !rawjson.IsArray(items) {
		w.report(failf(mcpruntime.ErrServer, "server %q: the result of %s has no list of %s", w.Server, w.method, w.member))
		return false
	}
	if w.listed == nil {
		w.listed = map[string]bool{}
	}
	for item := range rawjson.Elements(items) {
		switch id := text(item, w.id); {
		case id == "":
			w.unreadable++
		case w.listed[id]:
		case len(w.Items) == w.client.opts.MaxItems:
			w.report(failf(mcpruntime.ErrTooLarge, "server %q: %s was cut off at %d items (Options.MaxItems)", w.Server, w.method, len(w.Items)))
			return false
		default:
			w.listed[id] = true
			w.Items = append(w.Items, w.decode(w.Server, id, w.withinBudget(item)))
		}
	}
	return true
}

// withinBudget returns an item less the objects and arrays that the list has no room for.
func (w *walk[T]) withinBudget(item json.RawMessage) json.RawMessage {
	kept := []byte("{")
	for key, value := range rawjson.Members(item) {
		if rawjson.IsObject(value) || rawjson.IsArray(value) {
			// Each nested value follows one of these. Those in strings only make it an overestimate.
			values := bytes.Count(value, []byte(",")) + bytes.Count(value, []byte("{")) + bytes.Count(value, []byte("["))
			if w.nested+values > maxNestedValues {
				w.omitted++
				continue
			}
			w.nested += values
		}
		if len(kept) > 1 {
			kept = append(kept, ',')
		}
		kept = append(append(rawjson.AppendQuote(kept, key), ':'), value...)
	}
	return append(kept, '}')
}
