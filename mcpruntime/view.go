package mcpruntime

import (
	"hash/maphash"
	"runtime"
	"sync"
	"weak"

	"github.com/mcpmoor/mcpmoor/internal/search"
)

// view is a named, filtered and adapted set of tools. It is immutable, and all
// Sessions with the same lists and settings share one, which is what makes an
// idle Session small.
type view struct {
	callable []*entry // what the model may call, in order, without the Session's own tools
	hidden   []*entry
	byName   map[string]*entry
	byTool   map[toolKey]*entry
	deferred bool
	maxTools int // the dialect's, or zero
	problems []Problem
	// fingerprint covers all that the model can see.
	fingerprint uint64

	indexOnce sync.Once
	index     *search.Index // over callable
}

type toolKey struct{ server, tool string }

// listed is one server's part in a view.
type listed struct {
	server       *Server
	list         *toolList
	instructions string
}

// viewOptionsSum digests the options that a view depends on.
func viewOptionsSum(o *SessionOptions, n *narrowing) digest {
	var d digester
	d.add(string(o.Names.Scheme), o.Names.Prefix)
	d.addBool(o.Names.NoPrefix, o.Files != nil, o.Dialect != nil)
	for _, number := range []int{o.Names.MaxLength, o.Deferral.MaxTools, o.Deferral.MaxBytes, len(o.Tools)} {
		d.addInt(uint64(number))
	}
	if o.Dialect != nil {
		d.add(o.Dialect.Info().Name)
	}
	k := &o.Profile.ToolKeys
	for _, keys := range [][]string{k.ConnectorID, k.ConnectorName, k.ConnectorDescription, k.Account, k.Widget, k.FileParams} {
		d.addList(keys)
	}
	for _, t := range o.Tools {
		d.add(t.Name, t.Description, string(t.InputSchema))
		d.addBool(t.ReadOnly)
	}
	for ; n != nil; n = n.outer {
		for _, names := range [][]string{n.servers, n.allow, n.block, n.added} {
			d.addList(names)
		}
	}
	return d.sum()
}

// viewCache holds views for as long as some Session does.
type viewCache struct {
	mu    sync.Mutex // a leaf
	seed  maphash.Seed
	views map[digest]weak.Pointer[view]
}

func (c *viewCache) get(key digest, build func(maphash.Seed) *view) *view {
	c.mu.Lock()
	if c.views == nil {
		c.seed, c.views = maphash.MakeSeed(), map[digest]weak.Pointer[view]{}
	}
	v := c.views[key].Value()
	c.mu.Unlock()
	if v != nil {
		return v
	}

	v = build(c.seed)
	c.mu.Lock()
	defer c.mu.Unlock()
	if rival := c.views[key].Value(); rival != nil {
		return rival
	}
	c.views[key] = weak.Make(v)
	runtime.AddCleanup(v, c.forget, key)
	return v
}

func (c *viewCache) forget(key digest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.views[key].Value() == nil {
		delete(c.views, key)
	}
}
