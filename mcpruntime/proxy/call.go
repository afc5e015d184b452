package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// call is one tool call, prompt or read on its way through the Session. For a modern
// client it can outlast its request: at a question it is held, and the request that
// brings the answer takes it up again.
type call struct {
	c      *conversation
	server string                  // empty for a host's tool
	served atomic.Pointer[request] // the request that waits for it; nil while it is held

	// These are set only if it can be held.
	cancel    context.CancelFunc
	questions chan *question
	done      chan struct{} // closed once result and err are set
	result    json.RawMessage
	err       error
}

// question is a request for the client.
type question struct {
	key, method string
	params      json.RawMessage
	answer      chan json.RawMessage // has room for one; closed if none will come
}

type callKey struct{}

// callFrom returns the call that a context is part of, or nil.
func callFrom(ctx context.Context) *call {
	k, _ := ctx.Value(callKey{}).(*call)
	return k
}

// forward runs send as a call for r. It returns the result, or for a modern client
// perhaps a question that must be answered first.
func (c *conversation) forward(ctx context.Context, r *request, server string, send func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
	k := &call{c: c, server: server}
	run := func(ctx context.Context) (json.RawMessage, error) {
		defer c.calls.add(k)()
		return send(context.WithValue(ctx, callKey{}, k))
	}
	if !r.modern || !canBeAsked(c.capabilities) {
		k.served.Store(r)
		return run(ctx)
	}
	endTurn, err := c.takeTurn(ctx, server)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	k.cancel, k.questions, k.done = cancel, make(chan *question), make(chan struct{})
	k.served.Store(r)
	c.proxy.conversations.retain(c)
	c.proxy.spawn(func() {
		defer c.proxy.conversations.release(c)
		defer close(k.done)
		c.supplyRoots(detached, k)
		k.result, k.err = run(detached)
	})
	return k.await(ctx, r)
}

// await waits, for r, until the call ends or has a question.
func (k *call) await(ctx context.Context, r *request) (json.RawMessage, error) {
	defer k.served.CompareAndSwap(r, nil)
	select {
	case q := <-k.questions:
		return k.hold(r, q)
	case <-k.done:
		k.cancel()
		return k.result, k.err
	case <-ctx.Done():
		k.cancel()
		<-k.done
		return nil, ctx.Err()
	}
}

// hold leaves the call waiting, and returns the result that asks its question.
func (k *call) hold(r *request, q *question) (json.RawMessage, error) {
	p := k.c.proxy
	id, err := p.held.add(heldCall{k, q})
	if err != nil {
		heldCall{k, q}.abandon()
		return nil, err
	}
	requests := object(member{q.key, object(text("method", q.method), member{"params", q.params})})
	return inputRequired(requests, p.sealer.seal(r, state{Held: id}, p.opts.Limits.AnswerTimeout)), nil
}

// resumeHeld gives a held call its answer. Without one, the question is asked again.
func (p *Proxy) resumeHeld(ctx context.Context, r *request) (json.RawMessage, error) {
	held, ok := p.held.take(r.state.Held)
	if !ok {
		return nil, errStateUsed()
	}
	k, q := held.call, held.question
	answer := rawjson.Get(r.params, "inputResponses", q.key)
	if !rawjson.IsObject(answer) {
		return k.hold(r, q)
	}
	endTurn, err := k.c.takeTurn(ctx, k.server)
	if err != nil {
		held.abandon()
		return nil, err
	}
	defer endTurn()
	k.served.Store(r)
	q.answer <- answer
	return k.await(ctx, r)
}

var errCallEnded = errors.New("the call has ended")

// ask has the call's client answer a question. It returns errCallEnded if the client
// was never asked.
func (k *call) ask(ctx context.Context, q *question) (json.RawMessage, error) {
	q.key, q.answer = cmp.Or(q.key, "question"), make(chan json.RawMessage, 1)
	if q.params == nil {
		q.params = emptyObject
	}
	select {
	case k.questions <- q:
	case <-k.done:
		return nil, errCallEnded
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case answer, ok := <-q.answer:
		if !ok {
			return nil, context.Canceled
		}
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// request returns the request that waits for the call, or nil. K may be nil.
func (k *call) request() *request {
	if k == nil {
		return nil
	}
	return k.served.Load()
}

// progressed passes on progress, if it was asked for. K may be nil.
func (k *call) progressed(method string, params json.RawMessage) {
	if r := k.request(); r != nil {
		if token := rawjson.Get(r.meta, "progressToken"); token != nil {
			r.out.post(encodeRequest(nil, method, rawjson.Set(params, "progressToken", token)))
		}
	}
}

// callSet is a conversation's calls that have not ended.
type callSet struct {
	mu    sync.Mutex
	calls []*call
}

func (s *callSet) add(k *call) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, k)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == k })
	}
}

// on returns the calls that may be using a server, oldest first. A host's tool may use any.
func (s *callSet) on(server string) []*call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(k *call) bool { return k.server != server && k.server != "" })
}
