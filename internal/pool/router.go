package pool

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// router decides which conversation gets what a server sends on its own. A
// question must never reach the wrong one.
type router struct {
	// A shared server that has once asked with no link to a request takes no more
	// requests, except from the root that it was certainly asking. Zero admits all.
	// It is written under mu.
	exclusiveTo atomic.Uint64

	mu        sync.Mutex
	exchanges map[*Exchange]awaited
	questions int // that are being answered
}

// nobody is an exclusiveTo that admits no root.
const nobody = math.MaxUint64

// awaited is what one exchange is waiting for, besides its result.
type awaited struct {
	questions []*openQuestion
	linkIDs   []string
	linksDone chan struct{}
}

// openQuestion is abandoned when the last exchange that may be waiting for it ends.
type openQuestion struct {
	waiting int
	abandon func()
}

// senders records who has ever sent a request to one process or HTTP session.
type senders struct {
	first                 Owner
	manyOwners, manyRoots bool
}

func (s *senders) add(from Owner) {
	s.first = cmp.Or(s.first, from)
	s.manyOwners = s.manyOwners || from != s.first
	s.manyRoots = s.manyRoots || from.Root != s.first.Root
}

// recipient decides who gets a request that came with no link to one of ours,
// given the only root that uses the connection, or zero. The zero Owner means
// nobody. Which requests are in flight does not matter: a server can ask after one
// conversation's call has ended and another's has begun.
func (s *senders) recipient(onlyRoot uint64) Owner {
	switch {
	case s.manyRoots:
		return Owner{}
	case s.first == Owner{}:
		return Owner{ID: onlyRoot, Root: onlyRoot}
	case s.manyOwners:
		return Owner{ID: s.first.Root, Root: s.first.Root}
	}
	return s.first
}

func (r *router) admits(root uint64) bool {
	only := r.exclusiveTo.Load()
	return only == 0 || only == root
}

// add registers an exchange, unless its Owner is not admitted.
func (r *router) add(x *Exchange) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.admits(x.lease.owner.Root) {
		return false
	}
	if r.exchanges == nil {
		r.exchanges = map[*Exchange]awaited{}
	}
	r.exchanges[x] = awaited{}
	x.lease.live.senders.add(x.lease.owner)
	return true
}

func (r *router) remove(x *Exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range r.exchanges[x].questions {
		if q.waiting--; q.waiting == 0 {
			q.abandon()
		}
	}
	delete(r.exchanges, x)
}

// addSenders records the Owners for whom subscriptions are being sent.
func (r *router) addSenders(live *liveClient, subs ...*subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sub := range subs {
		live.senders.add(sub.owner)
	}
}

func (r *router) inFlight() []*Exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.exchanges))
}

func (r *router) exchangesOf(root uint64) []*Exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.exchangesOfLocked(root)
}

func (r *router) exchangesOfLocked(root uint64) (found []*Exchange) {
	for x := range r.exchanges {
		if x.lease.owner.Root == root {
			found = append(found, x)
		}
	}
	return found
}

// route addresses a question, and returns who answers it, or nil. It arranges for
// abandon to be called when the exchanges behind the question have ended. The
// caller calls done once it is answered.
func (r *router) route(q *Question, live *liveClient, tag client.Tag, abandon func()) (_ Answerer, done func()) {
	source, tied := tag.(*Exchange)
	var users []*Handle
	if !tied {
		users = slices.Collect(live.conn.users.all)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var answerer Answerer
	if !tied {
		answerer = r.routeUntiedLocked(q, live, users)
	} else if _, inFlight := r.exchanges[source]; inFlight {
		q.setSource(source)
		answerer = source.Caller()
	}
	if answerer == nil {
		return nil, nil
	}
	r.questions++
	open, waiting := &openQuestion{waiting: len(q.Waiting), abandon: abandon}, q.Waiting
	for _, x := range waiting {
		r.updateLocked(x, func(a *awaited) { a.questions = append(a.questions, open) })
	}
	return answerer, func() { r.answered(open, waiting) }
}

func (r *router) routeUntiedLocked(q *Question, live *liveClient, users []*Handle) (answerer Answerer) {
	var onlyRoot uint64
	if len(users) > 0 && !slices.ContainsFunc(users, func(h *Handle) bool { return h.root != users[0].root }) {
		onlyRoot = users[0].root
	}
	q.To = live.senders.recipient(onlyRoot)
	if live.conn.key.shared() {
		r.exclusiveTo.CompareAndSwap(0, cmp.Or(q.To.Root, nobody))
	}
	for _, x := range r.exchangesOfLocked(q.To.Root) {
		if x.lease.live == live {
			q.Waiting, answerer = append(q.Waiting, x), x.lease.handle.subscriber // Its Handle may be detached by now.
		}
	}
	for _, h := range users {
		if h.root == q.To.Root {
			answerer = h.subscriber
		}
	}
	return answerer
}

func (r *router) answered(open *openQuestion, waiting []*Exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.questions--
	for _, x := range waiting {
		r.updateLocked(x, func(a *awaited) {
			a.questions = slices.DeleteFunc(a.questions, func(q *openQuestion) bool { return q == open })
		})
	}
}

// updateLocked changes what an exchange waits for, if it is still in flight.
func (r *router) updateLocked(x *Exchange, change func(*awaited)) {
	if a, ok := r.exchanges[x]; ok {
		change(&a)
		r.exchanges[x] = a
	}
}

func (r *router) answering() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.questions > 0
}

// awaitLinks returns a channel that is signalled once the server has called all
// of these links complete.
func (r *router) awaitLinks(x *Exchange, ids []string) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	done := make(chan struct{}, 1)
	r.updateLocked(x, func(a *awaited) { a.linkIDs, a.linksDone = ids, done })
	return done
}

func (r *router) linkCompleted(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for x, a := range r.exchanges {
		if i := slices.Index(a.linkIDs, id); i >= 0 {
			a.linkIDs = slices.Delete(a.linkIDs, i, i+1)
			r.exchanges[x] = a
			if len(a.linkIDs) == 0 {
				wait.Signal(a.linksDone)
			}
		}
	}
}
