package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// serverSet is the servers that a root Session has declared, and shares with its subagents.
type serverSet struct {
	root                *Session
	hello, gatewayHello *handshake // guarded by mu

	bindings   atomic.Pointer[[]*binding] // by name; written under mu
	guards     atomic.Pointer[[]Guard]    // the root Session's own
	generation atomic.Uint64              // grows whenever a catalog of the family may have changed
	changed    wait.Broadcast             // of a server's state, a policy, or a Session's being closed
	announcer  announcer

	mu sync.Mutex // held while bindings are replaced; the pool's locks come after it
}

func newServerSet(root *Session) (set *serverSet, err error) {
	set = &serverSet{root: root, announcer: announcer{root: root, summaryDue: true}}
	set.bindings.Store(new([]*binding))
	set.guards.Store(&root.opts.Guards)
	return set, set.makeHandshakes(root.opts)
}

func (set *serverSet) makeHandshakes(opts *SessionOptions) (err error) {
	if set.hello, err = newHandshake(opts, false); err == nil {
		set.gatewayHello, err = newHandshake(opts, true)
	}
	return err
}

// setRoots declares the same servers again, with other roots.
func (set *serverSet) setRoots(roots []Root) error {
	set.mu.Lock()
	defer set.mu.Unlock()
	opts := *set.root.opts
	if opts.Relay != nil && opts.Roots == nil && roots == nil {
		for _, b := range *set.bindings.Load() {
			b.handle.RootsChanged()
		}
	}
	opts.Roots = roots
	if err := set.makeHandshakes(&opts); err != nil {
		return err
	}
	var servers []Server
	for _, b := range *set.bindings.Load() {
		servers = append(servers, *b.server)
	}
	return set.replaceLocked(servers)
}

func (set *serverSet) handshakeFor(server *Server) *handshake {
	if server.Gateway != nil {
		return set.gatewayHello
	}
	return set.hello
}

// guardsOver returns the guards in force over a server, or over host tools if it
// is nil. It is nil if there are none. Do not change the slice.
func (set *serverSet) guardsOver(server *Server) []Guard {
	guards := *set.guards.Load()
	if server != nil {
		guards = appendNew(guards, server.Guards)
	}
	if len(guards) == 0 {
		return nil
	}
	return guards
}

func (set *serverSet) replaceGuards(guards []Guard) {
	set.guards.Store(new(slices.Clone(guards)))
	set.root.catalog.invalidate()
	set.changed.Notify()
}

func (set *serverSet) replace(servers []Server) error {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.replaceLocked(servers)
}

// replaceLocked attaches the new bindings before it detaches the old, so that a
// connection which both use is never without a user.
func (set *serverSet) replaceLocked(servers []Server) error {
	if set.root.life.closed.Load() {
		return ErrClosed
	}
	old := *set.bindings.Load()
	next := make([]*binding, 0, len(servers))
	for i := range servers {
		b, err := newBinding(set, &servers[i], findBinding(old, servers[i].Name))
		if err != nil {
			detach(next, false)
			return err
		}
		next = append(next, b)
	}
	slices.SortFunc(next, func(a, b *binding) int { return cmp.Compare(a.server.Name, b.server.Name) })

	steps := make([]reloadStep, len(next))
	for i, b := range next {
		steps[i] = planReload(findBinding(old, b.server.Name).running(b), b.declaration())
		steps[i].start = steps[i].start && b.handle.Start()
	}
	set.bindings.Store(&next)
	set.generation.Add(1)
	set.announcer.replace(next, steps)
	set.changed.Notify()
	detach(old, false)
	set.root.catalog.invalidate()
	return nil
}

// detachAll ends a closed root's use of its connections.
func (set *serverSet) detachAll() {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.announcer.close()
	detach(*set.bindings.Load(), true)
}

func detach(bindings []*binding, linger bool) {
	for _, b := range bindings {
		b.handle.Detach(linger)
	}
}

func (set *serverSet) waitForRequired(ctx context.Context) error {
	s := set.root
	for _, b := range s.bindings() {
		// A shared HTTP server that was away for its last request may be back.
		if b.server.Required && b.handle.State().Faltering() {
			_ = s.RefreshTools(ctx, b.server.Name) // The state tells the outcome.
		}
	}
	if err := s.waitUntil(ctx, func() bool { return set.requiredStarting() == nil }); err != nil {
		return fmt.Errorf("mcpruntime: waiting for the required servers %q: %w", set.requiredStarting(), err)
	}
	var failed []ServerStatus
	for _, b := range s.bindings() {
		if st := b.handle.State(); b.server.Required && st.Err != nil {
			failed = append(failed, b.status(st))
		}
	}
	if failed != nil {
		return &RequiredError{Servers: failed}
	}
	return nil
}

// requiredStarting names the required servers that are still starting.
func (set *serverSet) requiredStarting() (names []string) {
	for _, b := range *set.bindings.Load() {
		if b.server.Required && b.handle.State().Phase == pool.Starting {
			names = append(names, b.server.Name)
		}
	}
	return names
}

func findBinding(sorted []*binding, name string) *binding {
	i, ok := slices.BinarySearchFunc(sorted, name, func(b *binding, name string) int { return cmp.Compare(b.server.Name, name) })
	if !ok {
		return nil
	}
	return sorted[i]
}

// readBindings reads the states of a Session's servers. It reads them again after
// a reload, since it may have seen a replaced server end.
func readBindings[T any](s *Session, read func([]*binding) T) T {
	for {
		before := s.servers.bindings.Load()
		if result := read(s.narrowing.filter(*before)); before == s.servers.bindings.Load() {
			return result
		}
	}
}

// declaration is a server as one Session has declared it.
type declaration struct {
	server *Server
	// identity digests all that its connection depends on.
	identity digest.Sum
}

// runningServer is a declaration in force, and how it stands.
type runningServer struct {
	declaration
	failed, subscribed bool
	// moved says that its successor got another connection. That can happen to an
	// unchanged one, when a shared server has been kept for another conversation.
	moved bool
}

// reloadStep is what a reload does about one declaration.
type reloadStep struct {
	keep  bool // its connection is its predecessor's
	start bool
}

// planReload compares a declaration with its predecessor of the same name, which
// is nil for a new server.
func planReload(old *runningServer, next declaration) reloadStep {
	server := next.server
	if !server.usable() {
		return reloadStep{}
	}
	keep := old != nil && !old.moved && old.server.usable() && old.identity == next.identity && old.server.scope() == server.scope()
	wanted := !server.Lazy || server.Required || old != nil && old.subscribed
	// One that is kept has been started before, and may have been cancelled since.
	return reloadStep{keep: keep, start: wanted && (!keep || old.server.Lazy || old.failed)}
}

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
		status.RefusedConnections = append(status.RefusedConnections, RefusedConnection{Address: r.Address, Advice: r.Advice})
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
	refused := &RefusedConnection{Address: r.Address, Advice: r.Advice}
	b.root.events.push(Event{Kind: EventConnectionRefused, Server: b.server.Name, RefusedConnection: refused}, 0)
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

// newSpec describes a server to the pool. A shared connection keeps the Spec
// after its Session has closed, so nothing in it may refer to a Session.
func newSpec(m *Manager, server *Server, hello *handshake) *pool.Spec {
	spec := &pool.Spec{
		Name: server.Name, Identity: server.identity(hello), Scope: server.scope(), Disabled: server.Disabled, Err: server.Err,
		Secrets: server.secrets, Cacheable: !server.opaque(),
		Capabilities: hello.capabilities, Roots: hello.roots, ProtocolVersion: server.ProtocolVersion, LogLevel: server.LogLevel,
		AsksForRoots:   hello.relayed && hello.roots == nil,
		StartupTimeout: cmp.Or(server.StartupTimeout, 30*time.Second), CallTimeout: cmp.Or(server.CallTimeout, 300*time.Second),
	}
	spec.MaxCallDuration = cmp.Or(server.MaxCallDuration, max(time.Hour, spec.CallTimeout))
	switch h := server.HTTP; {
	case server.Stdio != nil:
		spec.Confined = server.confined()
		spec.Launch = func(ctx context.Context, tenant string, refused func(pool.Refusal)) (*proc.Process, error) {
			return launch(ctx, m, &LaunchRequest{Tenant: tenant, Server: server.Name, Stdio: *server.Stdio.clone()}, refused)
		}
	case h != nil:
		spec.HTTP = &pool.HTTP{
			URL: h.URL, Origin: server.origin(), Kind: clientKinds[h.Kind], Header: h.Header, HeaderFunc: h.HeaderFunc,
			Token: h.Token, OnUnauthorized: h.OnUnauthorized, RoundTripper: h.RoundTripper, OAuth: h.OAuth,
		}
	default:
		spec.Transport = func(ctx context.Context) (mcp.Transport, error) {
			return pool.GuardTransport(ctx, m.guard, server.Transport)
		}
	}
	if admit := m.opts.Admit; admit != nil {
		spec.Admit = func(ctx context.Context, tenant string) error {
			return admit(ctx, &AdmitRequest{Tenant: tenant, Server: *server.clone()})
		}
	}
	if m.events != nil {
		spec.Dialled = func(d pool.Dial) {
			status := serverStatus(server, d.State, d.Login, publicError(d.Err))
			m.events.push(Event{Kind: EventDial, Tenant: d.Tenant, Server: server.Name, Status: &status, Duration: d.Took, Err: status.Err}, 0)
		}
	}
	return spec
}

// clientKinds are the names that internal/client has for the HTTP transports.
var clientKinds = map[TransportKind]string{TransportHTTP: "streamable", TransportSSE: "sse"}

// handshake is what a Session tells servers about itself. It is part of a
// connection's key, since a server may remember it.
type handshake struct {
	capabilities json.RawMessage
	roots        json.RawMessage // the result of roots/list, or nil
	relayed      bool
}

// newHandshake advertises only what the Session can serve.
func newHandshake(opts *SessionOptions, gateway bool) (*handshake, error) {
	empty := json.RawMessage(`{}`)
	extensions := rawjson.Set(nil, client.TasksExtension, empty)
	for _, e := range opts.Profile.Extensions {
		settings := e.Settings
		if gateway && e.GatewaySettings != nil {
			settings = e.GatewaySettings
		}
		if settings == nil {
			continue
		}
		if !json.Valid(settings) || !rawjson.IsObject(settings) {
			return nil, fmt.Errorf("the settings of extension %q are not a JSON object", e.ID)
		}
		extensions = rawjson.Set(extensions, e.ID, rawjson.Canonical(settings))
	}

	h := &handshake{capabilities: rawjson.Set(nil, "extensions", extensions)}
	switch {
	case opts.Relay != nil:
		h.capabilities, h.relayed = opts.Relay.capabilitiesWith(extensions), true
	case opts.Prompter != nil || opts.Reviewer != nil || opts.Pauses != nil:
		h.capabilities = rawjson.Set(h.capabilities, "elicitation", []byte(`{"form":{},"url":{}}`))
	case opts.Policy.FullAccess: // It answers confirmations by itself.
		h.capabilities = rawjson.Set(h.capabilities, "elicitation", []byte(`{"form":{}}`))
	}
	if opts.Sampler != nil {
		h.capabilities = rawjson.Set(h.capabilities, "sampling", empty)
	}
	if opts.Roots != nil {
		roots, err := json.Marshal(opts.Roots)
		if err != nil {
			return nil, fmt.Errorf("encoding the roots: %w", err)
		}
		h.capabilities = rawjson.Set(h.capabilities, "roots", []byte(`{"listChanged":true}`))
		h.roots = rawjson.Set(nil, "roots", roots)
	}
	return h, nil
}
