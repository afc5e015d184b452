package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// toolIndex is a catalog under the names that the client uses. It does not change.
type toolIndex struct {
	catalog               *mcpruntime.Catalog
	listed                []*tool
	byName, byCatalogName map[string]*tool
}

func newToolIndex(catalog *mcpruntime.Catalog, plain bool) (_ *toolIndex, clashes []string) {
	shown, hidden := catalog.Tools(), catalog.Hidden()
	var all []*tool
	for _, t := range slices.Concat(shown, catalog.All()) {
		all = append(all, &tool{Tool: t, name: t.Name})
	}
	for _, t := range hidden {
		all = append(all, &tool{Tool: t, name: t.Name, hidden: true})
	}
	slices.SortStableFunc(all, func(a, b *tool) int { return cmp.Compare(a.Server, b.Server) })

	index := &toolIndex{catalog: catalog, byName: map[string]*tool{}, byCatalogName: map[string]*tool{}}
	for _, t := range all {
		if plain {
			t.name = t.Tool.Tool
		}
		if first := index.byName[t.name]; first == nil {
			t.headers, _ = client.ParseParamHeaders(t.InputSchema) // The catalog has no tool with bad ones.
			index.byName[t.name], index.byCatalogName[t.Name] = t, t
		} else if first.Name != t.Name {
			clashes = append(clashes, describeClash("tool", t.name, cmp.Or(first.Server, "the proxy"), t.Server))
		}
	}
	for _, t := range slices.Concat(shown, hidden) {
		if winner := index.byCatalogName[t.Name]; winner != nil {
			index.listed = append(index.listed, winner)
		}
	}
	return index, clashes
}

func (x *toolIndex) hasSearch() bool { return x.byName[mcpruntime.SearchToolName].isSearch() }

func describeClash(kind, name, winner, loser string) string {
	return fmt.Sprintf("the %s %q of %s is left out, since %s has one too", kind, name, loser, winner)
}

type tool struct {
	mcpruntime.Tool
	name    string // for the client
	hidden  bool   // from the model; a widget may call it
	headers *client.ParamHeaders
}

// isSearch reports whether it is the Session's own search tool. T may be nil.
func (t *tool) isSearch() bool {
	return t != nil && t.Server == "" && t.Name == mcpruntime.SearchToolName
}

// definition is the server's own, as far as the client could use that. Adapted says
// that a Dialect has rewritten it.
func (t *tool) definition(modern, adapted bool) json.RawMessage {
	d := rawjson.Set(t.Definition, "name", rawjson.Quote(t.name))
	if t.Description != rawjson.StringAt(d, "description") && (t.Server == "" || adapted) {
		d = rawjson.Set(d, "description", rawjson.Quote(t.Description))
	}
	d = rawjson.Set(d, "inputSchema", withDefault(t.InputSchema, text("type", "object")))
	if t.Server == "" && t.ReadOnly {
		d = rawjson.Set(d, "annotations", []byte(`{"readOnlyHint":true}`))
	}
	// The Session follows tasks, and a client would refuse a tool that demands one.
	d = edit(d, "execution", func(execution json.RawMessage) json.RawMessage {
		return edit(execution, "taskSupport", func(json.RawMessage) json.RawMessage { return rawjson.Quote("forbidden") })
	})
	if !modern && rawjson.StringAt(d, "outputSchema", "type") != "object" { // It would refuse the whole list.
		d = without(d, "outputSchema")
	}
	return d
}
