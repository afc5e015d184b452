package proxy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// toolIndex is a catalog under the names that the client uses.
type toolIndex struct {
	catalog *mcpruntime.Catalog
	listed  []*tool
	byName  map[string]*tool
}

type tool struct {
	mcpruntime.Tool
	name    string // for the client
	hidden  bool   // from the model; a widget may call it
	headers *client.ParamHeaders
}

type toolIndexCache struct{ atomic.Pointer[toolIndex] }

// toolIndex returns the index of the catalog as it is now.
func (c *conversation) toolIndex() *toolIndex {
	catalog := c.session.PeekCatalog()
	if index := c.tools.Load(); index != nil && index.catalog == catalog {
		return index
	}
	index, clashes := newToolIndex(catalog, c.proxy.opts.PlainNames)
	for _, clash := range clashes {
		c.report("two names clash", clash)
	}
	for _, problem := range catalog.Problems() {
		c.report("tools were left out", problem.Err.Error())
	}
	c.tools.Store(index)
	return index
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

	index, byCatalogName := &toolIndex{catalog: catalog, byName: map[string]*tool{}}, map[string]*tool{}
	for _, t := range all {
		if plain {
			t.name = t.Tool.Tool
		}
		if first := index.byName[t.name]; first == nil {
			t.headers, _ = client.ParseParamHeaders(t.InputSchema) // The catalog has no tool with bad ones.
			index.byName[t.name], byCatalogName[t.Name] = t, t
		} else if first.Name != t.Name {
			clashes = append(clashes, describeClash("tool", t.name, cmp.Or(first.Server, "the proxy"), t.Server))
		}
	}
	for _, t := range slices.Concat(shown, hidden) {
		if winner := byCatalogName[t.Name]; winner != nil {
			index.listed = append(index.listed, winner)
		}
	}
	return index, clashes
}

func describeClash(kind, name, winner, loser string) string {
	return fmt.Sprintf("the %s %q of %s is left out, since %s has one too", kind, name, loser, winner)
}

// findTool returns the tool that the client calls by a name, or nil. It waits only
// for servers that could have it.
func (c *conversation) findTool(ctx context.Context, name string) (found *tool) {
	var starting []string
	look := func() bool {
		index := c.toolIndex()
		found, starting = index.byName[name], index.catalog.Starting()
		return found != nil || len(starting) == 0
	}
	if !c.proxy.opts.PlainNames {
		if !look() && c.session.WaitForServer(ctx, c.serverNamedIn(name)) == nil { // The call itself reports a failure.
			look()
		}
		return found
	}
	c.waitUntil(ctx, time.Now().Add(time.Hour), look) // Each server has its own start-up timeout.
	if found != nil {                                 // One that would win a clash gets a moment.
		c.waitUntil(ctx, c.opened.Add(maxHandshakeWait), func() bool { return look() && (len(starting) == 0 || starting[0] > found.Server) })
	}
	return found
}

// qualify returns the name that a server's prompt has for the client.
func (c *conversation) qualify(server, name string) toolnames.Name {
	return c.options.Names.Names([]toolnames.ID{{Server: server, Tool: name}})[0]
}

// serverNamedIn returns the server with whose namespace a name begins, or "".
func (c *conversation) serverNamedIn(name string) (server string) {
	longest := 0
	for _, s := range c.session.Status() {
		if prefix := c.qualify(s.Name, "x").Namespace + "__"; len(prefix) > longest && strings.HasPrefix(name, prefix) {
			server, longest = s.Name, len(prefix)
		}
	}
	return server
}
