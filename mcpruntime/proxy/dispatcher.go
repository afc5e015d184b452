package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// errCancelled ends a request that the client has cancelled, which gets no response.
var errCancelled = errors.New("the client cancelled the request")

// dispatcher takes the messages of both transports to their conversations, and has
// what those share.
type dispatcher struct {
	manager    *mcpruntime.Manager
	opts       *Options
	serverInfo json.RawMessage

	conversations registry
	held          heldCalls
	pauses        pause.Store // the calls that wait at a modern server's round
	sealer        sealer
	work          wait.Counter // its goroutines, and Sessions that are not yet closed
}

func newDispatcher(m *mcpruntime.Manager, opts *Options) *dispatcher {
	return &dispatcher{
		manager: m, opts: opts, serverInfo: object(text("name", opts.Name), text("version", opts.Version)),
		conversations: registry{opts: opts}, pauses: pause.NewMemoryStore(), sealer: newSealer(),
	}
}

// spawn runs f on a goroutine that close waits for.
func (d *dispatcher) spawn(f func()) {
	d.work.Add()
	go func() {
		defer d.work.Done()
		f()
	}()
}

func (d *dispatcher) close(ctx context.Context) error {
	d.conversations.close()
	return d.work.Wait(ctx)
}

// accept takes some messages in order, and returns the function that serves the
// requests among them, or nil if there is none. A cancelled request has no response.
func (d *dispatcher) accept(ctx context.Context, from source, messages []*message) func() []*response {
	var pending []func() *response
	for _, m := range messages {
		switch {
		case m.isRequest():
			pending = append(pending, d.acceptRequest(ctx, newRequest(m, from)))
		case from.peer == nil:
		case m.method == "notifications/roots/list_changed":
			d.rootsChanged(ctx, from)
		default:
			from.peer.receive(m)
		}
	}
	if pending == nil {
		return nil
	}
	return func() []*response {
		responses := make([]*response, len(pending))
		var others sync.WaitGroup
		for i, serve := range pending[1:] {
			others.Go(func() { responses[i+1] = serve() })
		}
		responses[0] = pending[0]()
		others.Wait()
		return slices.DeleteFunc(responses, func(r *response) bool { return r == nil })
	}
}

func (d *dispatcher) rootsChanged(ctx context.Context, from source) {
	if c := d.conversations.use(legacyKey(from.caller, from.peer.id)); c != nil {
		defer d.conversations.release(c)
		if c.waitUntilOpen(ctx) == nil {
			c.upstream.rootsChanged()
		}
	}
}

func (d *dispatcher) acceptRequest(ctx context.Context, r *request) func() *response {
	end := func() {}
	if r.peer != nil {
		var refusal *rpcError
		if ctx, end, refusal = r.peer.begin(ctx, r.id); refusal != nil {
			return func() *response { return &response{id: r.id, err: refusal} }
		}
	}
	return func() *response {
		defer end()
		result, err := d.serve(ctx, r)
		if errors.Is(context.Cause(ctx), errCancelled) {
			return nil
		}
		return &response{id: r.id, result: result, err: asRPCError(err)}
	}
}

func (d *dispatcher) serve(ctx context.Context, r *request) (result json.RawMessage, err error) {
	if r.method == "ping" && !r.modern {
		return emptyObject, nil
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	if r.hasRounds() {
		if r.state, err = d.sealer.open(r); err != nil {
			return nil, err
		}
	}
	if r.state.Held != "" {
		result, err = d.resumeHeld(ctx, r)
	} else {
		result, err = d.serveInConversation(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	return r.finishResult(result, d.serverInfo), nil
}

func (d *dispatcher) resumeHeld(ctx context.Context, r *request) (json.RawMessage, error) {
	held, ok := d.held.take(r.state.Held)
	if !ok {
		return nil, errStateUsed()
	}
	return held.forwarder.resume(ctx, r, held)
}

func (d *dispatcher) serveInConversation(ctx context.Context, r *request) (result json.RawMessage, err error) {
	c := r.conversation
	if c == nil || r.modern {
		if c, err = d.conversationFor(ctx, r); err != nil {
			return nil, err
		}
		defer d.conversations.release(c)
	}
	return c.serve(ctx, r)
}

// conversationFor finds or adds the conversation of a request. The caller releases it.
func (d *dispatcher) conversationFor(ctx context.Context, r *request) (*conversation, error) {
	key, err := r.conversationKey()
	if err != nil {
		return nil, err
	}
	if c := d.conversations.use(key); c != nil {
		return c, nil
	}
	if !r.modern && r.method != methodInitialize {
		return nil, newError(jsonrpc.CodeInvalidRequest, "begin with initialize, or put %s in _meta", mcp.MetaKeyProtocolVersion)
	}
	d.work.Add() // Or close could end between the adding and the spawning.
	defer d.work.Done()
	fresh := newConversation(ctx, d, key, r)
	c, err := d.conversations.add(fresh)
	if c == fresh {
		d.spawn(c.run)
	} else {
		fresh.stop()
	}
	return c, err
}
