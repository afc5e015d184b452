package codemode

import (
	"cmp"
	"encoding/json"
	"runtime"
	"strings"
	"sync"
	"unicode"
	"weak"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// target is a tool that a script can call.
type target struct {
	catalogName, server, tool string
	// object and method are how a script best spells the server and the tool.
	object, method     string
	readOnly, parallel bool
}

// name is how the model is told of it.
func (t *target) name() string {
	if t.server == "" {
		return t.method
	}
	return t.object + "." + t.method
}

// index finds a catalog's tools by each name that a script may use. It is immutable.
type index struct {
	targets []*target             // in the catalog's order
	byPath  map[[2]string]*target // server and tool, each in either spelling
	byName  map[string]*target    // one name alone: a host tool's, a catalog name, or target.name
	listing json.RawMessage       // for wire.Program.Names
}

func newIndex(tools []mcpruntime.Tool) *index {
	x := &index{byPath: map[[2]string]*target{}, byName: map[string]*target{}}
	toolsOf := map[string][]string{}
	var servers []string
	for _, t := range tools {
		if t.Name == ToolName {
			continue
		}
		if toolsOf[t.Server] == nil {
			servers = append(servers, t.Server)
		}
		toolsOf[t.Server] = append(toolsOf[t.Server], t.Tool)
		x.targets = append(x.targets, &target{catalogName: t.Name, server: t.Server, tool: t.Tool, readOnly: t.ReadOnly, parallel: t.Parallel})
	}
	objects, methods := spellings(servers), map[string]map[string]string{}
	for server, names := range toolsOf {
		methods[server] = spellings(names)
	}
	listing := map[string][]string{}
	for _, t := range x.targets {
		t.object, t.method = objects[t.server], methods[t.server][t.tool]
		listing[t.object] = append(listing[t.object], t.method)
		for _, path := range [][2]string{{t.server, t.tool}, {t.server, t.method}, {t.object, t.tool}, {t.object, t.method}} {
			x.byPath[path] = t
		}
		for _, name := range []string{t.catalogName, t.name(), strings.TrimPrefix(t.server+"."+t.tool, ".")} {
			x.byName[name] = cmp.Or(x.byName[name], t)
		}
	}
	x.listing, _ = json.Marshal(listing) // Strings always encode.
	return x
}

// find returns the tool that a script reached as tools.a.b, or as tools.a, or nil.
func (x *index) find(path []string) *target {
	if len(path) == 2 {
		return x.byPath[[2]string(path)]
	}
	return x.byName[path[0]]
}

// spellings maps each name to its identifier, or to itself where two would then be alike.
func spellings(names []string) map[string]string {
	users := map[string]int{}
	for _, name := range names {
		users[identifier(name)]++
	}
	spelt := make(map[string]string, len(names))
	for _, name := range names {
		if spelt[name] = name; users[identifier(name)] == 1 {
			spelt[name] = identifier(name)
		}
	}
	return spelt
}

func identifier(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, name)
	if strings.IndexFunc(name, unicode.IsDigit) == 0 {
		return "_" + name
	}
	return name
}

// indexCache keeps an index for as long as its Catalog lives.
type indexCache struct {
	mu      sync.Mutex
	indexes map[weak.Pointer[mcpruntime.Catalog]]func() *index
}

func (c *indexCache) of(catalog *mcpruntime.Catalog) *index {
	defer runtime.KeepAlive(catalog)
	key := weak.Make(catalog)
	c.mu.Lock()
	get := c.indexes[key]
	if get == nil {
		get = sync.OnceValue(func() *index { return newIndex(key.Value().All()) })
		if c.indexes == nil {
			c.indexes = map[weak.Pointer[mcpruntime.Catalog]]func() *index{}
		}
		c.indexes[key] = get
		runtime.AddCleanup(catalog, c.forget, key)
	}
	c.mu.Unlock()
	return get()
}

func (c *indexCache) forget(key weak.Pointer[mcpruntime.Catalog]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.indexes, key)
}
