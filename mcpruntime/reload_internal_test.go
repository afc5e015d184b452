package mcpruntime

import (
	"hash/maphash"
	"io"
	"runtime"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/tooldef"
)

func TestPlanReload(t *testing.T) {
	declare := func(s Server, identity byte) declaration { return declaration{&s, digest.Sum{identity}} }
	up := func(s Server) *runningServer { return &runningServer{declaration: declare(s, 1)} }
	plain, lazy := declare(Server{}, 1), declare(Server{Lazy: true}, 1)
	for name, c := range map[string]struct {
		old  *runningServer
		next declaration
		want reloadStep
	}{
		"new":                     {nil, plain, reloadStep{start: true}},
		"new and lazy":            {nil, lazy, reloadStep{}},
		"new, lazy and required":  {nil, declare(Server{Lazy: true, Required: true}, 1), reloadStep{start: true}},
		"unchanged":               {up(Server{}), plain, reloadStep{keep: true}},
		"default scope spelt out": {up(Server{}), declare(Server{Sharing: PerSession}, 1), reloadStep{keep: true}},
		"unchanged, but failed":   {&runningServer{declaration: plain, failed: true}, plain, reloadStep{keep: true, start: true}},
		"unchanged, but moved":    {&runningServer{declaration: plain, moved: true}, plain, reloadStep{start: true}},
		"no longer lazy":          {up(Server{Lazy: true}), plain, reloadStep{keep: true, start: true}},
		"changed":                 {up(Server{}), declare(Server{}, 2), reloadStep{start: true}},
		"changed and lazy":        {up(Server{}), declare(Server{Lazy: true}, 2), reloadStep{}},
		"lazy, but subscribed to": {&runningServer{declaration: lazy, subscribed: true}, declare(Server{Lazy: true}, 2), reloadStep{start: true}},
		"now shared":              {up(Server{}), declare(Server{Sharing: Global}, 1), reloadStep{start: true}},
		"enabled":                 {up(Server{Disabled: true}), plain, reloadStep{start: true}},
		"disabled":                {up(Server{}), declare(Server{Disabled: true}, 1), reloadStep{}},
		"now in error":            {up(Server{}), declare(Server{Err: io.EOF}, 1), reloadStep{}},
	} {
		if got := planReload(c.old, c.next); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestViewsShareTheServersOnWhichTheyAgree(t *testing.T) {
	list := func(server string, serial uint64, tools ...string) listed {
		l := listed{server: &Server{Name: server}, list: &pool.ToolList{Serial: serial}}
		for _, name := range tools {
			l.list.Tools = append(l.list.Tools, tooldef.ForHost(name, "", nil, true))
		}
		l.viewSum = l.server.viewSum()
		return l
	}
	cache := &viewCache{seed: maphash.MakeSeed()}
	global := list("global", 1, "a", "b")
	entryOf := func(opts SessionOptions, n *narrowing, own listed) *entry {
		opts.Profile = &Profile{}
		settings := newViewSettings(&opts, n)
		v := cache.get(&settings, callback.NewGuard(nil), []listed{global, own}, nil)
		t.Cleanup(func() { runtime.KeepAlive(v) }) // As a Session would: the cache keeps nothing alive.
		runtime.GC()
		return v.tool("global", "a")
	}
	first := entryOf(SessionOptions{}, nil, list("own", 2, "c"))
	if entryOf(SessionOptions{Tools: []HostTool{{Name: "host"}}}, nil, list("own", 3, "d")) != first {
		t.Error("another tenant's server and host tools cost a copy")
	}
	if e := entryOf(SessionOptions{Deferral: Deferral{MaxTools: 3}}, nil, list("own", 4, "c", "d")); !e.tool.Deferred || first.tool.Deferred {
		t.Error("one tenant's deferral is another's")
	}
	if entryOf(SessionOptions{}, &narrowing{block: []string{"a"}}, list("own", 2, "c")) != nil {
		t.Error("a subagent got a tool that is blocked for it")
	}
}
