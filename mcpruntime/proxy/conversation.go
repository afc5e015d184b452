package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// conversation is one client's Session, from its opening to its closing. It has no
// lock: the parts that need one have their own.
//
// A modern client has no session, so its requests share a conversation with all of
// its caller's that have the same clientInfo and capabilities.
type conversation struct {
	dispatcher *dispatcher
	key        string
	client     *downstream

	ctx    context.Context // ends when it is removed from the registry
	stop   context.CancelFunc
	ready  chan struct{} // closed once it has opened, or err is set
	closed chan struct{} // closed once its servers have ended
	err    error
	looped bool // its client is the proxy itself

	streamLost atomic.Bool // its stream has ended, and nothing has come since
	requests   atomic.Int32

	upstream  *upstream
	relay     *relay
	lists     *lists
	listeners *listeners

	handshake     handshake
	tools         tools
	prompts       prompts
	resources     resources
	completions   completions
	subscriptions subscriptions
}

// newConversation starts nothing.
func newConversation(ctx context.Context, d *dispatcher, key string, r *request) *conversation {
	c := &conversation{dispatcher: d, key: key, client: newDownstream(r), ready: make(chan struct{}), closed: make(chan struct{})}
	c.ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	up := newUpstream(c.ctx, d.opts, r.caller)
	f := &forwarder{upstream: up, client: c.client, held: &d.held, sealer: d.sealer, spawn: c.spawnInUse}
	c.upstream, c.listeners = up, &listeners{peer: c.client.peer}
	c.relay = &relay{upstream: up, client: c.client, listeners: c.listeners, calls: &f.calls, turns: &f.turns, roots: &f.roots}
	c.lists = &lists{upstream: up, spawn: d.spawn, announce: c.announceList}

	c.handshake = handshake{upstream: up, serverInfo: d.serverInfo}
	c.resources = resources{upstream: up, forwarder: f, lists: c.lists}
	c.tools = tools{upstream: up, forwarder: f, resources: &c.resources}
	c.prompts = prompts{upstream: up, forwarder: f, lists: c.lists, resources: &c.resources}
	c.completions = completions{forwarder: f, prompts: &c.prompts, resources: &c.resources}
	c.subscriptions = subscriptions{upstream: up, resources: &c.resources, listeners: c.listeners}
	return c
}

// run opens the Session, and closes it when the conversation is over.
func (c *conversation) run() {
	defer close(c.closed)
	c.err = c.open()
	if c.err != nil {
		c.dispatcher.conversations.remove(c)
		close(c.ready)
		return
	}
	close(c.ready)
	<-c.ctx.Done()
	if err := c.upstream.session.Close(); err != nil {
		c.upstream.logger.Warn("a session did not close in time", "error", err)
	}
}

func (c *conversation) open() error {
	d, logger := c.dispatcher, c.upstream.logger
	given, err := panics.GuardValue(logger, "the Session function", func() (*mcpruntime.SessionOptions, error) {
		return d.opts.Session(c.ctx, &Caller{ID: c.client.caller.id})
	})
	if err == nil {
		err = c.upstream.open(d.manager, c.sessionOptions(cmp.Or(given, &mcpruntime.SessionOptions{})))
	}
	switch _, required := errors.AsType[*mcpruntime.RequiredError](err); {
	case err == nil:
		return nil
	case c.ctx.Err() != nil:
		return unavailable("the session was closed before it had opened")
	case required:
		logger.Warn("a session could not be opened", "error", err)
		return err
	}
	logger.Warn("a session could not be opened", "error", err)
	return errors.New("the proxy could not open a session for this caller; its log has the cause") // The host's words may hold anything.
}

// sessionOptions makes the host's options into those of the conversation's Session.
func (c *conversation) sessionOptions(given *mcpruntime.SessionOptions) *mcpruntime.SessionOptions {
	o := fitOptions(*given, c.client, c.dispatcher.opts.Search)
	capabilities, looped := markAsRelayed(c.client.capabilities, o.Servers)
	c.looped = looped
	if looped {
		c.upstream.logger.Warn(errLoop.Error())
		o.Servers, o.Tools = nil, nil
	}
	o.Relay = &mcpruntime.Relay{Capabilities: capabilities, Ask: c.relay.request, Notify: c.relay.notification}
	o.Pauses = &mcpruntime.PauseOptions{Store: c.dispatcher.pauses, TTL: answerTimeout, MaxPerTenant: maxHeldCalls}
	if o.Prompter == nil {
		o.Prompter = elicitation.ReviewerFunc(c.relay.prompt)
	}
	o.Sink = mcpruntime.SinkFunc(func(e mcpruntime.Event) {
		c.handleEvent(e)
		if given.Sink != nil {
			given.Sink.Emit(e)
		}
	})
	return o
}

func (c *conversation) waitUntilOpen(ctx context.Context) error {
	if err := wait.For(ctx, c.ready); err != nil {
		return err
	}
	return c.err
}

func (c *conversation) serve(ctx context.Context, r *request) (json.RawMessage, error) {
	defer c.requests.Add(-1)
	if c.requests.Add(1) > maxOpenRequests {
		return nil, errTooManyRequests()
	}
	if err := c.waitUntilOpen(ctx); err != nil {
		return nil, err
	}
	if c.looped && r.method != methodInitialize && r.method != methodDiscover {
		return nil, errLoop
	}
	return r.spec.handler(c)(ctx, r)
}

// spawnInUse runs f on a goroutine that keeps the conversation from being idle.
func (c *conversation) spawnInUse(f func()) {
	c.dispatcher.conversations.retain(c)
	c.dispatcher.spawn(func() {
		defer c.dispatcher.conversations.release(c)
		f()
	})
}

func (c *conversation) handleEvent(e mcpruntime.Event) {
	switch e.Kind {
	case mcpruntime.EventCatalogChanged:
		c.upstream.changed.Notify()
		c.listeners.listChanged(toolsChanged)
	case mcpruntime.EventResourceUpdated:
		c.listeners.resourceUpdated(e.Server, e.URI)
	case mcpruntime.EventServerState:
		c.upstream.changed.Notify()
		if e.Status.State == mcpruntime.StateConnected {
			c.lists.serverConnected(e.Server)
		} else if e.Status.Err != nil && e.Status.State != mcpruntime.StateCancelled {
			c.upstream.report("a server is not available", e.Status.Err.Error())
		}
	default:
	}
}

// announceList tells the client of a list that has come late. With resources may come
// a clash, which changes the URIs in tools' definitions.
func (c *conversation) announceList(method string) {
	c.listeners.listChanged(method)
	if method == resourcesChanged && c.tools.hasWidgets() {
		c.listeners.listChanged(toolsChanged)
	}
}
