package mcpruntime

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/pool"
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
