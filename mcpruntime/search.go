package mcpruntime

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

const (
	defaultSearchLimit = 8
	maxSearchLimit     = 32 // for the model; the host may ask for any number
	maxSourcesBytes    = 4 << 10
)

// searchTool finds deferred tools for the model.
type searchTool struct{ s *Session }

// searchEntry describes the search tool, with a line for each source of
// deferred tools so that the model knows what is worth searching for.
func searchEntry(deferred []*entry) *entry {
	var b strings.Builder
	b.WriteString("Finds more tools by keywords, and makes them available to call. Most tools are not listed until they are found, " +
		"so search before concluding that something cannot be done. They come from:")
	seen := map[string]bool{}
	for _, e := range deferred {
		t := &e.tool
		if seen[t.Namespace] {
			continue
		}
		seen[t.Namespace] = true
		if b.Len() > maxSourcesBytes {
			b.WriteString("\n- and others")
			break
		}
		name := t.Server
		if t.Connector.Name != "" {
			name = t.Connector.Name
		}
		b.WriteString("\n- " + oneLine(name, 64))
		if t.NamespaceDescription != "" && b.Len() < maxSourcesBytes/2 {
			b.WriteString(": " + oneLine(t.NamespaceDescription, 160))
		}
	}
	return hostEntry(SearchToolName, b.String(), json.RawMessage(`{"type":"object","properties":{`+
		`"query":{"type":"string","description":"What the tool should do, or its name."},`+
		`"limit":{"type":"integer","description":"The most tools to return. The default is 8."}},"required":["query"]}`), true)
}

func oneLine(text string, n int) string {
	return termtext.Clip(strings.Join(strings.Fields(termtext.Clip(text, 4*n)), " "), n)
}

// CallTool appends what it finds to the catalog.
func (t searchTool) CallTool(ctx context.Context, call *Call) (*Result, error) {
	s := t.s
	if slices.ContainsFunc(s.bindings(), func(b *binding) bool { return b.handle.FollowLogin(ctx) }) {
		if _, err := s.catalog.await(ctx); err != nil { // It brings the new login's tools.
			return failure(err), nil
		}
	}
	s.catalog.refreshStale(ctx)
	query, c := rawjson.StringAt(call.Arguments, "query"), s.catalog.snapshot()
	limit := min(positiveOr(rawjson.IntAt(call.Arguments, "limit"), defaultSearchLimit), maxSearchLimit)
	if most := c.view.maxTools; most > 0 { // A request also holds the host's tools and our two.
		limit = min(limit, max(most-len(c.settings.opts.Tools)-2, 1))
	}
	found, err := t.rank(ctx, c, query, limit)
	if err != nil {
		return failure(err), nil
	}
	if e := c.view.named(strings.TrimSpace(query)); e != nil && !e.builtIn() && !slices.Contains(found, e) {
		found = slices.Insert(found[:min(len(found), limit-1)], 0, e)
	}
	if len(found) == 0 {
		return TextResult("No tool matches. Try other words."), nil
	}

	var b strings.Builder
	var names []string
	var ids []toolnames.ID
	b.WriteString("These tools can now be called:")
	for _, e := range found {
		fmt.Fprintf(&b, "\n- %s: %s", e.tool.Name, oneLine(e.def.Description, 200))
		if names = append(names, e.tool.Name); e.tool.Deferred {
			ids = append(ids, e.id())
		}
	}
	t.showFound(ids)
	res := TextResult(b.String())
	res.Found = names
	return res, nil
}

func (t searchTool) rank(ctx context.Context, c *Catalog, query string, limit int) (found []*entry, err error) {
	ranker := t.s.opts.Ranker
	if ranker == nil {
		return c.view.search(query, limit), nil
	}
	names, err := callback.Value(t.s.guard, "the Ranker", func() ([]string, error) {
		return ranker.Rank(ctx, &RankRequest{Query: query, Limit: limit, Catalog: c})
	})
	if err != nil {
		return nil, errkind.Errorf(ErrUnavailable, "tool search failed: %w", err)
	}
	for _, name := range names {
		if e := c.view.named(name); e != nil && !e.builtIn() && len(found) < limit && !slices.Contains(found, e) {
			found = append(found, e)
		}
	}
	return found, nil
}

// showFound appends tools to the catalog. One that was found before keeps its
// place, unless the provider's limit has pushed it out.
func (t searchTool) showFound(ids []toolnames.ID) {
	s := t.s
	s.history.AddFound(ids...)
	s.catalog.invalidate()
	shown := s.catalog.snapshot().appended
	for _, id := range ids {
		if !slices.ContainsFunc(shown, func(e *entry) bool { return e.id() == id }) {
			s.history.RemoveFound(ids...)
			s.history.AddFound(ids...)
			s.catalog.invalidate()
			return
		}
	}
}
