package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// conversation is one client's Session, and what the proxy keeps beside it. Its
// methods are the protocol's, and are in the files named for their subjects.
//
// A modern client has no session, so its requests share a conversation with all of
// its caller's that have the same clientInfo and capabilities.
type conversation struct {
	proxy        *Proxy
	key          string
	caller       *Caller
	capabilities json.RawMessage // the client's
	peer         *peer           // nil for a modern client
	stdio        bool
	opened       time.Time

	ctx    context.Context // ends when it is removed from the registry
	stop   context.CancelFunc
	ready  chan struct{} // closed once session or err is set
	closed chan struct{} // closed once its servers have ended

	session *mcpruntime.Session
	options *mcpruntime.SessionOptions
	looped  bool // its client is the proxy itself
	err     error

	streamLost atomic.Bool    // its stream has ended, and nothing has come since
	changed    wait.Broadcast // of the catalog, or a server's state
	calls      callSet
	turns      turns
	roots      lateRoots
	tools      toolIndexCache
	lists      lists
	links      links
	listeners  listeners
	reported   onceSet // what has been logged
}

func legacyKey(caller *Caller, peerID string) string { return caller.key + " " + peerID }

func modernKey(r *request) string {
	return r.caller.key + "\n" + string(rawjson.Canonical(r.capabilities())) + string(rawjson.Canonical(rawjson.Get(r.meta, mcp.MetaKeyClientInfo)))
}

// conversationFor finds or opens the conversation of a request. The caller releases it.
func (p *Proxy) conversationFor(ctx context.Context, r *request) (c *conversation, err error) {
	var key string
	if r.modern {
		key = modernKey(r)
	} else {
		key = legacyKey(r.caller, r.peer.id)
	}
	switch c = p.conversations.use(key); {
	case c != nil:
	case !r.modern && r.method != methodInitialize:
		return nil, newError(jsonrpc.CodeInvalidRequest, "begin with initialize, or put %s in _meta", mcp.MetaKeyProtocolVersion)
	default:
		if c, err = p.addConversation(ctx, key, r); err != nil {
			return nil, err
		}
	}
	if err = wait.For(ctx, c.ready); err == nil {
		err = c.err
	}
	if err != nil {
		p.conversations.release(c)
		return nil, err
	}
	return c, nil
}

// maxCapabilitiesBytes bounds what a client says of itself, which each server is told.
const maxCapabilitiesBytes = 64 << 10

func (p *Proxy) addConversation(ctx context.Context, key string, r *request) (*conversation, error) {
	if len(key) > maxCapabilitiesBytes || len(r.capabilities()) > maxCapabilitiesBytes {
		return nil, invalidParams("the client's capabilities and name take more than %d bytes", maxCapabilitiesBytes)
	}
	fresh := &conversation{
		proxy: p, key: key, caller: r.caller, stdio: r.header == nil, opened: time.Now(), ready: make(chan struct{}), closed: make(chan struct{}),
		capabilities: rawjson.Set(r.capabilities(), "tasks", nil), // The Session follows tasks itself.
	}
	if !r.modern {
		fresh.peer = r.peer
	}
	fresh.ctx, fresh.stop = context.WithCancel(context.WithoutCancel(ctx))
	fresh.lists.c = fresh
	c, err := p.conversations.add(fresh)
	if c == fresh {
		p.spawn(c.run)
	} else {
		fresh.stop()
	}
	if c == fresh && ctx.Err() != nil && (c.stdio || c.peer != nil) { // Its client has gone, and nothing else would close it soon.
		p.conversations.remove(c)
	}
	return c, err
}

// run opens the Session, and closes it when the conversation is over.
func (c *conversation) run() {
	defer close(c.closed)
	if c.err = c.open(); c.err != nil {
		c.proxy.conversations.remove(c)
	}
	close(c.ready)
	if c.err == nil {
		<-c.ctx.Done()
		if err := c.session.Close(); err != nil {
			c.proxy.opts.Logger.Warn("a session did not close in time", "error", err)
		}
	}
}

func (c *conversation) open() error {
	o := &c.proxy.opts
	given, err := panics.GuardValue(o.Logger, "the Session function", func() (*mcpruntime.SessionOptions, error) { return o.Session(c.ctx, c.caller) })
	if err == nil {
		c.options = sessionOptions(c, cmp.Or(given, &mcpruntime.SessionOptions{}))
		c.session, err = c.proxy.manager.NewSession(c.ctx, c.options)
	}
	if err == nil {
		return nil
	}
	o.Logger.Warn("a session could not be opened", "caller", c.caller.ID, "error", err)
	if _, required := errors.AsType[*mcpruntime.RequiredError](err); required {
		return err
	}
	return errors.New("the proxy could not open a session for this caller; its log has the cause") // The host's words may hold anything.
}

// sessionless reports whether its requests may come from several clients.
func (c *conversation) sessionless() bool { return c.peer == nil && !c.stdio }

// status returns a server's status, or the zero one.
func (c *conversation) status(server string) mcpruntime.ServerStatus {
	for _, status := range c.session.Status() {
		if status.Name == server {
			return status
		}
	}
	return mcpruntime.ServerStatus{}
}

// waitUntil waits for a condition on the catalog or the servers, but not past a time.
func (c *conversation) waitUntil(ctx context.Context, limit time.Time, done func() bool) {
	for {
		changed := c.changed.Changed()
		if done() || time.Until(limit) <= 0 || wait.SleepOr(ctx, time.Until(limit), changed) != nil {
			return
		}
	}
}

// Emit implements mcpruntime.ExtensionSink.
func (c *conversation) Emit(e mcpruntime.Event) {
	switch e.Kind {
	case mcpruntime.EventCatalogChanged:
		c.changed.Notify()
		c.announce(toolsChanged)
	case mcpruntime.EventResourceUpdated:
		c.listeners.resourceUpdated(e.Server, e.URI)
	case mcpruntime.EventServerState:
		c.changed.Notify()
		if e.Status.State == mcpruntime.StateConnected {
			c.lists.serverConnected(e.Server)
		} else if e.Status.Err != nil && e.Status.State != mcpruntime.StateCancelled {
			c.report("a server is not available", e.Status.Err.Error())
		}
	default:
	}
}

// report logs a problem once.
func (c *conversation) report(message, detail string) {
	if c.reported.add(detail) {
		logger := c.proxy.opts.Logger
		if c.caller.ID != "" {
			logger = logger.With("caller", c.caller.ID)
		}
		logger.Warn(message, "detail", detail)
	}
}
