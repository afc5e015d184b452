package mcpruntime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	// closeTimeout bounds Close, whatever servers and host callbacks do.
	closeTimeout = 5 * time.Second
	// cancelGrace is how long cancelled calls have to tell their servers, before
	// the connections go.
	cancelGrace = 250 * time.Millisecond
)

// lifecycle is what runs on behalf of one Session, and how that ends.
type lifecycle struct {
	s      *Session
	closed atomic.Bool  // written under mu
	work   wait.Counter // activities, and reviewers that have not returned

	mu         sync.Mutex
	activities map[*activity]struct{}
	children   map[*Session]struct{} // until nothing of them runs any more
	closing    *closing
}

// closing is the stages of a Session's end. Each channel is closed in turn.
type closing struct {
	detached     chan struct{} // its calls have had their grace, and it has left its connections
	serversEnded chan struct{}
	done         chan struct{}
}

// activity is a call, request or question that Close cancels and waits for.
type activity struct {
	life   *lifecycle
	cancel context.CancelCauseFunc
	kind   workKind
}

type workKind int

const (
	ongoingWork workKind = iota
	newWork              // Shutdown waits for it, and refuses more
)

// begin registers a, and returns a context that ends when the Session closes.
func (l *lifecycle) begin(ctx context.Context, a *activity, kind workKind) (context.Context, error) {
	m := l.s.m
	if kind == newWork {
		m.requests.Add()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed.Load() || kind == newWork && m.draining.Load() && runFrom(ctx) == nil {
		if kind == newWork {
			m.requests.Done()
		}
		return nil, ErrClosed
	}
	a.life, a.kind = l, kind
	ctx, a.cancel = context.WithCancelCause(ctx)
	if l.activities == nil {
		l.activities = map[*activity]struct{}{}
	}
	l.activities[a] = struct{}{}
	l.work.Add()
	return ctx, nil
}

func (a *activity) end() { a.life.end(a) }

func (l *lifecycle) end(a *activity) {
	a.cancel(nil)
	l.mu.Lock()
	delete(l.activities, a)
	l.mu.Unlock()
	if a.kind == newWork {
		l.s.m.requests.Done()
	}
	l.work.Done()
}

// stopReason returns why a context ended: ErrClosed, or else its own error.
func stopReason(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return ctx.Err()
}

func (l *lifecycle) addChild(child *Session) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed.Load() {
		return false
	}
	if l.children == nil {
		l.children = map[*Session]struct{}{}
	}
	l.children[child] = struct{}{}
	return true
}

func (l *lifecycle) removeChild(child *Session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.children, child)
}

func (l *lifecycle) listChildren() []*Session {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.children))
}

// family returns the Session and all its descendants, those that are closing too.
func (l *lifecycle) family() []*Session {
	family := []*Session{l.s}
	for _, child := range l.listChildren() {
		family = append(family, child.life.family()...)
	}
	return family
}

// member returns the open Session of the family that is an Owner, or nil.
func (l *lifecycle) member(owner pool.Owner) *Session {
	for _, s := range l.family() {
		if s.owner == owner && !s.life.closed.Load() {
			return s
		}
	}
	return nil
}

// isCaller reports whether a goroutine is in a callback that the Session's end
// may have to wait for. Those that a connection runs can be any Session's.
func (l *lifecycle) isCaller(callers callback.Stack) bool {
	return callers.Has(l.s.m.guard) ||
		slices.ContainsFunc(l.family(), func(s *Session) bool { return callers.Has(s.guard) || s.events.isCaller(callers) })
}

// close refuses new work and cancels the rest, in the Session and its descendants.
// The remaining stages follow in the background.
func (l *lifecycle) close() *closing {
	l.mu.Lock()
	c, first := l.closing, l.closing == nil
	if first {
		c = &closing{make(chan struct{}), make(chan struct{}), make(chan struct{})}
		l.closing = c
		l.closed.Store(true)
	}
	activities := slices.Collect(maps.Keys(l.activities))
	l.mu.Unlock()

	for _, a := range activities {
		a.cancel(ErrClosed)
	}
	l.s.servers.changed.Notify()
	var children []*closing
	for _, child := range l.listChildren() {
		children = append(children, child.life.close())
	}
	if first {
		go l.finish(c, children)
	}
	return c
}

// finish takes as long as the host's code does. Close bounds the wait for it.
func (l *lifecycle) finish(c *closing, children []*closing) {
	s, forever := l.s, context.Background()
	s.pages.clear()
	if s.parent == nil {
		l.endServers(c)
	} else {
		close(c.detached)
		close(c.serversEnded)
	}
	_ = l.work.Wait(forever)
	_ = s.events.flush(forever)
	for _, child := range children {
		<-child.done
	}
	if s.parent == nil {
		s.m.removeSession(s)
	} else {
		for _, b := range s.bindings() {
			b.handle.Unsubscribe(s.owner)
		}
		s.parent.life.removeChild(s)
	}
	close(c.done)
}

func (l *lifecycle) endServers(c *closing) {
	grace, cancel := context.WithTimeout(context.Background(), cancelGrace)
	defer cancel()
	for _, s := range l.family() {
		_ = s.life.work.Wait(grace)
	}
	m := l.s.m
	l.s.servers.detachAll()
	waitForServers := m.pool.CloseRoot(l.s.owner.Root)
	m.openSessions.Add(-1)
	close(c.detached)
	waitForServers()
	close(c.serversEnded)
}

func closeError(err error) error {
	if err != nil {
		return fmt.Errorf("mcpruntime: a server or a host callback was still running %v after Close: %w", closeTimeout, err)
	}
	return nil
}
