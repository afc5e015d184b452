package bridge

import (
	"context"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxParallel is how many of a reply's calls may run together.
const maxParallel = 8

// Order is for frameworks that start all of a reply's calls at once. It lets
// neighbours that are [mcpruntime.Tool.Parallel] run together, and the rest in
// order. Every call that it was given must enter, or the later ones wait until
// their context ends. It is safe for concurrent use, and the zero Order has no calls.
type Order struct {
	mu     sync.Mutex
	places []*place
}

type place struct {
	call              *mcpruntime.Call
	parallel, entered bool
	left              chan struct{}
}

// NewOrder returns the Order of a reply's calls.
func NewOrder(catalog *mcpruntime.Catalog, calls []*mcpruntime.Call) *Order {
	o := &Order{}
	for _, call := range calls {
		tool, _ := catalog.Lookup(call.Name)
		o.places = append(o.places, &place{call: call, parallel: tool.Parallel, left: make(chan struct{})})
	}
	return o
}

// Enter finds the first call that matches and has not entered, and waits until it
// may run or ctx ends. Call leave when it has run. Without a match the call is nil,
// and runs alone after the others.
func (o *Order) Enter(ctx context.Context, match func(*mcpruntime.Call) bool) (call *mcpruntime.Call, leave func()) {
	own, earlier := o.take(match)
	for i, other := range earlier {
		if !own.parallel || !other.parallel || len(earlier)-i >= maxParallel {
			select {
			case <-other.left:
			case <-ctx.Done():
			}
		}
	}
	return own.call, func() { close(own.left) }
}

func (o *Order) take(match func(*mcpruntime.Call) bool) (own *place, earlier []*place) {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := slices.IndexFunc(o.places, func(p *place) bool { return !p.entered && match(p.call) })
	if i < 0 {
		i = len(o.places)
		o.places = append(o.places, &place{left: make(chan struct{})})
	}
	o.places[i].entered = true
	return o.places[i], o.places[:i]
}
