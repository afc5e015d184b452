package mcpruntime

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/search"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

const (
	defaultSearchLimit = 8
	maxSearchLimit     = 32 // for the model; the host may ask for any number
	maxSourcesBytes    = 4 << 10
)

// Search returns the tools that best match a query, best first, without showing
// them to the model. A limit that is not positive means 8. It waits for servers
// as [Session.Catalog] does.
func (s *Session) Search(ctx context.Context, query string, limit int) ([]Tool, error) {
	c, err := s.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	found, err := s.rank(ctx, c, query, positiveOr(limit, defaultSearchLimit))
	return copyTools(found), err
}

func (s *Session) rank(ctx context.Context, c *Catalog, query string, limit int) ([]*entry, error) {
	v := c.view
	var found []*entry
	if s.opts.Ranker == nil {
		for _, i := range v.searchIndex().Search(query, limit) {
			found = append(found, v.callable[i])
		}
		return found, nil
	}

	names, err := fromHost(s.m.logger, "the Ranker", func() ([]string, error) {
		return s.opts.Ranker.Rank(ctx, &RankRequest{Query: query, Limit: limit, Catalog: c})
	})
	if err != nil {
		return nil, failf(ErrUnavailable, "tool search failed: %w", err)
	}
	for _, name := range names {
		if e := v.byName[name]; e != nil && !e.builtIn() && len(found) < limit && !slices.Contains(found, e) {
			found = append(found, e)
		}
	}
	return found, nil
}

func (v *view) searchIndex() *search.Index {
	v.indexOnce.Do(func() {
		docs := make([]search.Document, len(v.callable))
		for i, e := range v.callable {
			t := &e.tool
			docs[i] = search.Document{
				Name: t.Tool, Title: t.Title, Description: e.def.description, Schema: e.schema,
				Server: t.Server, Connector: t.Connector.Name, Plugin: t.Source.PluginName, Context: t.NamespaceDescription,
			}
		}
		v.index = search.New(docs)
	})
	return v.index
}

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

// runSearch is the search tool: it appends what it finds to the catalog.
func (s *Session) runSearch(ctx context.Context, call *Call) (*Result, error) {
	query, c := stringAt(call.Arguments, "query"), s.snapshot()
	limit := min(positiveOr(intAt(call.Arguments, "limit"), defaultSearchLimit), maxSearchLimit)
	if most := c.view.maxTools; most > 0 { // A request also holds the host's tools and our two.
		limit = min(limit, max(most-len(s.opts.Tools)-2, 1))
	}
	found, err := s.rank(ctx, c, query, limit)
	if err != nil {
		return failure(err), nil
	}
	if e := c.view.byName[strings.TrimSpace(query)]; e != nil && !e.builtIn() && !slices.Contains(found, e) {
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
		fmt.Fprintf(&b, "\n- %s: %s", e.tool.Name, oneLine(e.def.description, 200))
		if names = append(names, e.tool.Name); e.tool.Deferred {
			ids = append(ids, e.id())
		}
	}
	s.showFound(ids)
	res := TextResult(b.String())
	res.Found = names
	return res, nil
}

// showFound appends tools to the catalog. One that was found before keeps its
// place, unless the provider's limit has pushed it out.
func (s *Session) showFound(ids []toolnames.ID) {
	s.history.AddFound(ids...)
	s.catalogMayHaveChanged()
	shown := s.snapshot().appended
	for _, id := range ids {
		if !slices.ContainsFunc(shown, func(e *entry) bool { return e.id() == id }) {
			s.history.RemoveFound(ids...)
			s.history.AddFound(ids...)
			s.catalogMayHaveChanged()
			return
		}
	}
}

// intAt returns the number at a key, held within an int's safe range, or zero.
func intAt(obj json.RawMessage, key string) int {
	var n float64
	if value := rawjson.Get(obj, key); value == nil || json.Unmarshal(value, &n) != nil {
		return 0
	}
	return int(max(min(n, 1<<30), -1))
}
