package elicitation

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/callback"
)

var (
	// ErrAbandoned matches the error for a question that ended unanswered in a [Router].
	ErrAbandoned = errors.New("the question was abandoned")
	// ErrNotOpen is the error for an answer to a question that has ended,
	// never existed or is another owner's. The three cannot be told apart.
	ErrNotOpen = errors.New("no such question is open")

	errRouterClosed = fmt.Errorf("%w: the router is closed", ErrAbandoned)
)

// An Owner is the conversation that a question belongs to. Both fields must
// equal the Request's: an empty one is no wildcard.
type Owner struct {
	Tenant, SessionID string
}

// EventKind says what happened to a question in a [Router].
type EventKind string

// Each question has one EventOpened, followed by exactly one of the other two.
const (
	EventOpened    EventKind = "opened"
	EventAnswered  EventKind = "answered"
	EventAbandoned EventKind = "abandoned"
)

// An Event reports a change to a question in a [Router].
type Event struct {
	// Kind says what happened.
	Kind EventKind
	// Request is the question, with its ID set.
	Request *Request
	// Response is the validated answer with EventAnswered, and otherwise zero.
	Response Response
	// Err is the cause with EventAbandoned, and otherwise nil.
	Err error
}

// RouterOptions configures a [Router].
type RouterOptions struct {
	// Notify hears of each question's opening and end, in that order, on the
	// goroutine that asked it: calls for different questions may overlap, and
	// a slow one delays only its own question. It may call any method of the
	// Router. If it is nil, the host polls [Router.Open].
	Notify func(Event)
}

// A Router is a [Reviewer] that parks each question until [Router.Answer] is
// called for it. One Router can serve many tenants and conversations. It is
// safe for concurrent use.
type Router struct {
	notify  func(Event)
	guard   callback.Guard
	reviews sync.WaitGroup // added to under mu, and never after closed is set

	// mu guards what follows and each question's end. Whoever takes a question
	// out of open ends it. Nothing slow runs under mu.
	mu     sync.Mutex
	open   map[Owner]map[string]*question
	count  int
	serial uint64
	closed bool
}

type question struct {
	req    *Request
	ctx    context.Context
	serial uint64
	end    Event // set before done is closed
	done   chan struct{}
}

// NewRouter returns an empty Router. Nil options mean the defaults.
func NewRouter(opts *RouterOptions) *Router {
	r := &Router{guard: callback.NewGuard(nil)}
	if opts != nil {
		r.notify = opts.Notify
	}
	return r
}

// Review parks req until it is answered. When ctx ends or the Router closes
// first, the error matches [ErrAbandoned]. A host calls Review itself to put a
// question of its own. An ID that the same owner already has open is an error.
func (r *Router) Review(ctx context.Context, req *Request) (Response, error) {
	own := *req
	if own.ID == "" {
		own.ID = rand.Text()
	}
	q := &question{req: &own, ctx: ctx, done: make(chan struct{})}
	if err := r.park(q); err != nil {
		return Response{}, err
	}
	defer r.reviews.Done()
	if err := r.deliver(Event{Kind: EventOpened, Request: q.req}); err != nil {
		r.end(q, Event{Kind: EventAbandoned, Err: fmt.Errorf("%w: %w", ErrAbandoned, err)})
	}
	select {
	case <-q.done:
	case <-ctx.Done():
		r.end(q, Event{Kind: EventAbandoned, Err: fmt.Errorf("%w: %w", ErrAbandoned, ended(ctx))})
	}
	if err := r.deliver(q.end); err != nil {
		return Response{}, errors.Join(q.end.Err, err)
	}
	return q.end.Response, q.end.Err
}

func (r *Router) park(q *question) error {
	owner := q.owner()
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed:
		return errRouterClosed
	case r.open[owner][q.req.ID] != nil:
		return fmt.Errorf("a question with the id %q is already open", q.req.ID)
	case r.open == nil:
		r.open = map[Owner]map[string]*question{}
	}
	if r.open[owner] == nil {
		r.open[owner] = map[string]*question{}
	}
	r.serial++
	r.count++
	q.serial, r.open[owner][q.req.ID] = r.serial, q
	r.reviews.Add(1)
	return nil
}

func (q *question) owner() Owner { return Owner{q.req.Tenant, q.req.SessionID} }

// end reports whether q was still open.
func (r *Router) end(q *question, e Event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.endLocked(q, e)
}

func (r *Router) endLocked(q *question, e Event) bool {
	owned := r.open[q.owner()]
	if owned[q.req.ID] != q {
		return false
	}
	if delete(owned, q.req.ID); len(owned) == 0 {
		delete(r.open, q.owner())
	}
	r.count--
	e.Request = q.req
	q.end = e
	close(q.done)
	return true
}

// Answer ends the owner's question id. Take owner from the caller's login,
// never from what the caller sends. An answer that fails [Request.Validate]
// leaves the question open. Any other error is [ErrNotOpen].
func (r *Router) Answer(owner Owner, id string, answer Response) error {
	r.mu.Lock()
	q := r.open[owner][id]
	r.mu.Unlock()
	if q == nil {
		return ErrNotOpen
	}
	answer, err := q.req.Validate(answer)
	if err != nil {
		return err
	}
	if q.ctx.Err() != nil || !r.end(q, Event{Kind: EventAnswered, Response: answer}) {
		return ErrNotOpen
	}
	return nil
}

// Open returns the owner's open questions, oldest first.
func (r *Router) Open(owner Owner) []*Request {
	r.mu.Lock()
	questions := slices.Collect(maps.Values(r.open[owner]))
	r.mu.Unlock()
	slices.SortFunc(questions, func(a, b *question) int { return cmp.Compare(a.serial, b.serial) })
	requests := make([]*Request, len(questions))
	for i, q := range questions {
		own := *q.req
		requests[i] = &own
	}
	return requests
}

// Len returns how many questions are open, for all owners together.
func (r *Router) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count
}

// Close abandons the open questions, refuses new ones, and waits until every
// event has been delivered. Called from its Notify function it cannot wait, and
// the remaining events follow. It may be called again, and returns nil.
func (r *Router) Close() error {
	r.mu.Lock()
	r.closed = true
	for _, owned := range r.open {
		for _, q := range owned {
			r.endLocked(q, Event{Kind: EventAbandoned, Err: errRouterClosed})
		}
	}
	r.mu.Unlock()
	if !callback.Active().Has(r.guard) {
		r.reviews.Wait()
	}
	return nil
}

func (r *Router) deliver(e Event) error {
	if r.notify == nil {
		return nil
	}
	e.Request = new(*e.Request)
	return r.guard.Run("the router's Notify function", func() error { r.notify(e); return nil })
}
