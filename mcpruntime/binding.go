package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/pool"
)

// binding ties one of a root Session's declarations to the pool, and turns what
// happens on its connection into the Session's events. A reload replaces bindings;
// it never changes one.
type binding struct {
	server  *Server
	root    *Session
	origin  string
	viewSum digest.Sum
	handle  *pool.Handle
}

// newBinding attaches a copy of a declaration. Previous is the binding that it
// will replace, or nil.
func newBinding(set *serverSet, declared *Server, previous *binding) (_ *binding, err error) {
	root, server := set.root, declared.clone()
	spec := newSpec(root.m, server, set.handshakeFor(server))
	b := &binding{server: server, root: root, origin: server.origin(), viewSum: server.viewSum()}
	attachment := pool.Attachment{Root: root.owner.Root, Tenant: root.tenant, Subscriber: b}
	if previous != nil {
		attachment.Replaces = previous.handle
	}
	b.handle, err = root.m.pool.Attach(spec, attachment)
	return b, err
}

func (b *binding) declaration() declaration { return declaration{b.server, b.handle.Identity()} }

// running describes the binding for planReload. Nil gives nil.
func (b *binding) running(successor *binding) *runningServer {
	if b == nil {
		return nil
	}
	return &runningServer{
		declaration: b.declaration(), failed: b.handle.State().Phase == pool.Failed,
		subscribed: b.handle.HasSubscriptions(), moved: !b.handle.SameConn(successor.handle),
	}
}

func (b *binding) status(st *pool.State) ServerStatus {
	status := serverStatus(b.server, st, b.handle.Login(), b.visible(st.Err))
	for _, r := range b.handle.Refusals() {
		status.Refusals = append(status.Refusals, Refusal(r))
	}
	if withholdsInstructions(b, st) {
		status.Instructions = ""
	}
	return status
}

// visible returns an error of the connection's state as this Session may see it.
func (b *binding) visible(err error) error { return publicError(b.handle.Visible(err)) }

// StateChanged implements pool.Subscriber.
func (b *binding) StateChanged(tools bool) {
	set := b.root.servers
	if tools {
		b.root.catalog.invalidate()
	} else {
		set.generation.Add(1)
	}
	set.announcer.stateChanged(b)
	set.changed.Notify()
}

// Logged implements pool.Subscriber.
func (b *binding) Logged(log pool.Log) {
	b.root.opts.Relay.logged(b, log)
	b.root.events.push(Event{Kind: EventLog, Server: b.server.Name, Log: (*LogMessage)(&log)}, len(log.Data))
}

// Announced implements pool.Subscriber.
func (b *binding) Announced(method string, params json.RawMessage) {
	b.root.opts.Relay.notify(b.root, &RelayMessage{Server: b.server.Name, Method: method, Params: params})
}

// Refused implements pool.Subscriber.
func (b *binding) Refused(r pool.Refusal) {
	b.root.events.push(Event{Kind: EventConnectionRefused, Server: b.server.Name, Refusal: (*Refusal)(&r)}, 0)
}

// ResourceUpdated implements pool.Subscriber.
func (b *binding) ResourceUpdated(owner pool.Owner, uri string) {
	if s := b.root.life.member(owner); s != nil {
		s.events.push(Event{Kind: EventResourceUpdated, Server: b.server.Name, URI: uri}, 0)
	}
}

// LoginEnded implements pool.Subscriber.
func (b *binding) LoginEnded(err error) {
	b.root.events.push(Event{Kind: EventLoginEnd, Server: b.server.Name, Err: err}, 0)
}

// Answer implements pool.Answerer. The root answers for a subagent that has closed.
func (b *binding) Answer(ctx context.Context, q *pool.Question) (json.RawMessage, error) {
	a := answerer{s: cmp.Or(b.root.life.member(q.To), b.root), server: b.server, q: q}
	return a.answer(ctx)
}

// lease is one request's use of a connected server.
type lease struct {
	pool.Lease
	binding *binding
}

// current reports whether the lease is still the Session's way to its server.
func (l lease) current(s *Session) bool {
	return s.binding(l.binding.server.Name) == l.binding && l.Current()
}

// withLease connects to a server and calls use, following the server through
// reloads and reconnects. Use returns pool.ErrMoved to start over.
func withLease(ctx context.Context, s *Session, server string, use func(lease) error) error {
	return retryMoved(ctx, server, func() error {
		b, err := s.lookUpServer(server)
		if err != nil {
			return err
		}
		l, err := b.handle.Acquire(ctx, s.owner)
		if err != nil {
			return cmp.Or(stopReason(ctx), publicError(err))
		}
		defer l.Release()
		return use(lease{l, b})
	})
}

// maxMoves bounds how often one request starts over because its server changed.
const maxMoves = 16

// retryMoved makes an attempt, and another whenever one ends in pool.ErrMoved.
func retryMoved(ctx context.Context, server string, attempt func() error) error {
	for range maxMoves {
		if ctx.Err() != nil {
			return stopReason(ctx)
		}
		if err := attempt(); !errors.Is(err, pool.ErrMoved) {
			return err
		}
	}
	return errkind.Errorf(ErrUnavailable, "server %q keeps restarting or changing, so the request was not sent", server)
}
