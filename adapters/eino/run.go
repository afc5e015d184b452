package einomcp

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// spares is how many different tools one reply can call, of those that appeared
// after its run began. Eino fixes the list of executors for a run, but asks each for
// its name before every reply's calls, so a spare one can take a new tool's name.
const spares = 16

// run is one run of an agent. It changes only while none of its calls is running.
type run struct {
	session *mcpruntime.Session
	// registered holds the names that were known when it began.
	registered map[string]bool

	// The rest is for the latest request and its reply.
	catalog *mcpruntime.Catalog
	added   []string // the names of the spares in use
	order   *bridge.Order
	reply   *bridge.Reply
}

func newRun(session *mcpruntime.Session, catalog *mcpruntime.Catalog) *run {
	r := &run{session: session, catalog: catalog, registered: map[string]bool{}}
	for _, t := range slices.Concat(catalog.All(), catalog.Tools()) {
		r.registered[t.Name] = true
	}
	r.expect(nil)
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
func (r *run) expect(toolCalls []schema.ToolCall) {
	var calls []*mcpruntime.Call
	r.added = nil
	for _, c := range toolCalls {
		name := c.Function.Name
		if _, known := r.catalog.Lookup(name); known && !r.executes(name) && len(r.added) < spares {
			r.added = append(r.added, name)
		}
		if r.executes(name) {
			calls = append(calls, &mcpruntime.Call{ID: c.ID, Name: name})
		}
	}
	r.order, r.reply = bridge.NewOrder(r.catalog, calls), bridge.NewReply(r.session)
}

// enter waits until a call may run, if it is one of the Session's.
func (r *run) enter(ctx context.Context, id, name string) (leave func()) {
	if !r.executes(name) {
		return func() {}
	}
	_, leave = r.order.Enter(ctx, func(call *mcpruntime.Call) bool { return call.ID == id && call.Name == name })
	return leave
}

// executor runs the calls of one tool. The model never sees its ToolInfo.
type executor struct {
	run  *run
	name func() string
}

var _ tool.EnhancedInvokableTool = (*executor)(nil)

func (e *executor) Info(context.Context) (*schema.ToolInfo, error) { return namedInfo(e.name()), nil }

func (e *executor) InvokableRun(ctx context.Context, arguments *schema.ToolArgument, _ ...tool.Option) (*schema.ToolResult, error) {
	stored, _, err := adk.GetRunLocalValue(ctx, finishReasonKey)
	if err != nil {
		return nil, err
	}
	finishReason, _ := stored.(string)
	call := &mcpruntime.Call{ID: compose.GetToolCallID(ctx), Name: e.name(), Arguments: json.RawMessage(arguments.Text)}
	call.Incomplete = bridge.Incomplete(finishReason, call.Arguments)
	return toolResult(e.run.reply.Run(ctx, call)), nil
}
