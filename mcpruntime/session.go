package mcpruntime

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

// Session is one conversation's view of its servers: their tools under one set
// of names, its policy and approvals, its events and its history. It is safe
// for concurrent use, and holds no goroutine while idle.
type Session struct {
	m            *Manager
	root, parent *Session // root is the Session itself unless it is a subagent's
	serial       uint64
	id, tenant   string
	nonce        string          // makes generated ids unlike those of an earlier run of the conversation
	opts         *SessionOptions // immutable
	narrowing    *narrowing      // nil for a root
	viewSum      digest          // of the options that shape a catalog
	events       *eventQueue
	history      *history.Recorder

	// A family's servers belong to its root.
	hello, gatewayHello *handshake
	reloadMu            sync.Mutex // held while bindings are replaced or moved
	bindings            atomic.Pointer[[]*binding]
	generation          atomic.Uint64 // grows whenever a catalog of the family may have changed

	policy        atomic.Pointer[Policy] // nil for a subagent that inherits it
	autoDeny      atomic.Bool
	openQuestions atomic.Int32
	callSerial    atomic.Uint64
	closed        atomic.Bool // written under mu
	work          tally       // activities, and reviewers that have not returned

	catalogMu        sync.Mutex // held while a catalog is built
	catalog          atomic.Pointer[Catalog]
	announcedVersion uint64 // used by the event queue's goroutine alone

	mu         sync.Mutex
	changed    chan struct{} // root only; non-nil while someone waits
	startingUp bool          // root only; an EventStartupDone is due
	released   []*conn       // root only; connections that Close waits for
	children   map[*Session]struct{}
	activities map[*activity]struct{}
	grants     map[string]Grant
	evidence   []elicitation.Evidence
	pages      pageStore
}

// NewSession starts a conversation. Its servers start in parallel, in the
// background. Only the Required ones are waited for, under ctx; if any fails,
// the error is a [*RequiredError] that names them all.
func (m *Manager) NewSession(ctx context.Context, opts *SessionOptions) (*Session, error) {
	if opts == nil {
		opts = &SessionOptions{}
	}
	checked, err := opts.checked()
	if err != nil {
		return nil, err
	}
	s := newSession(m, checked, nil)
	s.policy.Store(&checked.Policy)
	s.bindings.Store(new([]*binding))
	if s.hello, err = newHandshake(checked, false); err == nil {
		s.gatewayHello, err = newHandshake(checked, true)
	}
	if err != nil {
		return nil, fmt.Errorf("mcpruntime: %w", err)
	}

	m.mu.Lock()
	open := !m.closed && !m.draining.Load()
	if open {
		m.sessions[s] = struct{}{}
	}
	m.mu.Unlock()
	if !open {
		return nil, ErrClosed
	}

	if err = s.bind(opts.Servers, true); err == nil {
		err = s.waitForRequired(ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func newSession(m *Manager, opts *SessionOptions, n *narrowing) *Session {
	s := &Session{m: m, serial: m.serial.Add(1), tenant: opts.Tenant, opts: opts, narrowing: n}
	s.root, s.id = s, cmp.Or(opts.ID, rand.Text())
	s.nonce = rand.Text()[:8]
	s.events = newEventQueue(m, s, opts.Sink)
	s.history = history.NewRecorder(opts.Tenant)
	s.viewSum = viewOptionsSum(opts, n)
	return s
}

// ID returns the Session's id.
func (s *Session) ID() string { return s.id }

// Tenant returns the Session's tenant.
func (s *Session) Tenant() string { return s.tenant }

// Parent returns the Session that a subagent's was derived from, or nil.
func (s *Session) Parent() *Session { return s.parent }

func (s *Session) handshakeFor(server *Server) *handshake {
	if server.Gateway != nil {
		return s.gatewayHello
	}
	return s.hello
}

// SetPolicy changes the policy. Calls that are waiting for approval are decided
// again. A subagent's policy can only narrow its parent's.
func (s *Session) SetPolicy(p Policy) {
	s.policy.Store(&p)
	s.root.wake()
}

// SetAutoDeny switches on or off the declining of every server's question, for
// this Session and its subagents.
func (s *Session) SetAutoDeny(on bool) { s.autoDeny.Store(on) }

// policyFor returns the policy in force for a server, or for host tools if it is nil.
func (s *Session) policyFor(server *Server) Policy {
	own := s.policy.Load()
	switch {
	case s.parent != nil && own == nil:
		return s.parent.policyFor(server)
	case s.parent != nil:
		return s.parent.policyFor(server).narrowedBy(*own)
	case server == nil:
		return *own
	}
	return own.overriddenBy(server.Policy)
}

// wake makes every waiter of a root's family look again.
func (s *Session) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakeLocked()
}

func (s *Session) wakeLocked() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// waitUntil waits for a condition on the family's servers or policy. It returns
// ErrClosed or ctx's error if that comes first.
func (s *Session) waitUntil(ctx context.Context, done func() bool) error {
	var changed chan struct{}
	for {
		switch {
		case s.closed.Load():
			return ErrClosed
		case done():
			return nil
		case changed != nil:
			if await(ctx, changed) != nil {
				return stopReason(ctx)
			}
		}
		root := s.root
		root.mu.Lock()
		if root.changed == nil {
			root.changed = make(chan struct{})
		}
		changed = root.changed
		root.mu.Unlock()
	}
}
