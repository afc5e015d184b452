package einomcp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/schema"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// spares is how many different tools one reply can call, of those that appeared
// after its run began. Eino fixes the list of executors for a run, but asks each for
// its name before every reply's calls, so a spare one can take a new tool's name.
const spares = 16

// run is one run of an agent. Apart from what mu guards, it changes only while
// none of its calls is running.
type run struct {
	session *mcpruntime.Session
	pause   bool
	// registered holds the names that were known when it began.
	registered map[string]bool

	// The rest is for the latest request and its reply.
	catalog *mcpruntime.Catalog
	added   []string // the names of the spares in use
	reply   *bridge.Reply

	// mu guards order and the stored openCalls while calls run.
	mu    sync.Mutex
	order *bridge.Order
}

func newRun(session *mcpruntime.Session, catalog *mcpruntime.Catalog, pause bool) *run {
	r := &run{session: session, pause: pause, reply: bridge.NewReply(session), catalog: catalog, registered: map[string]bool{}}
	for _, t := range slices.Concat(catalog.All(), catalog.Tools()) {
		r.registered[t.Name] = true
	}
	return r
}

func (r *run) executors() []tool.BaseTool {
	var executors []tool.BaseTool
	for _, name := range slices.Sorted(maps.Keys(r.registered)) {
		executors = append(executors, &executor{run: r, name: func() string { return name }})
	}
	for i := range spares {
		executors = append(executors, &executor{run: r, name: func() string {
			if i < len(r.added) {
				return r.added[i]
			}
			return fmt.Sprint("mcpmoor spare ", i)
		}})
	}
	return executors
}

// executes reports whether one of the run's executors has this name.
func (r *run) executes(name string) bool { return r.registered[name] || slices.Contains(r.added, name) }

// expect prepares for a reply's calls.
func (r *run) expect(ctx context.Context, toolCalls []schema.ToolCall, finishReason string) error {
	open := openCalls{FinishReason: finishReason}
	r.added = nil
	for _, c := range toolCalls {
		name := c.Function.Name
		if _, known := r.catalog.Lookup(name); known && !r.executes(name) && len(r.added) < spares {
			r.added = append(r.added, name)
		}
		if r.executes(name) {
			open.Calls = append(open.Calls, openCall{c.ID, name})
		}
	}
	r.order, r.reply = nil, bridge.NewReply(r.session)
	return open.store(ctx)
}

// inOrder does a call's work once it may run, if it is one of the Session's.
func (r *run) inOrder(ctx context.Context, id, name string, work func() error) error {
	if !r.executes(name) {
		return work()
	}
	order, err := r.currentOrder(ctx)
	if err != nil {
		return err
	}
	_, leave := order.Enter(ctx, func(call *mcpruntime.Call) bool { return call.ID == id && call.Name == name })
	defer leave()
	if err := work(); err != nil {
		return err
	}
	return r.answered(ctx, id)
}

// currentOrder returns the order of the calls that are open: all of a new reply's, or
// those that a resumed run will make again.
func (r *run) currentOrder(ctx context.Context) (*bridge.Order, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.order == nil {
		open, err := loadOpenCalls(ctx)
		if err != nil {
			return nil, err
		}
		var calls []*mcpruntime.Call
		for _, c := range open.Calls {
			if r.executes(c.Name) {
				calls = append(calls, &mcpruntime.Call{ID: c.ID, Name: c.Name})
			}
		}
		r.order = bridge.NewOrder(r.catalog, calls)
	}
	return r.order, nil
}

func (r *run) answered(ctx context.Context, id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	open, err := loadOpenCalls(ctx)
	if err != nil {
		return err
	}
	open.Calls = slices.DeleteFunc(open.Calls, func(c openCall) bool { return c.ID == id })
	return open.store(ctx)
}
