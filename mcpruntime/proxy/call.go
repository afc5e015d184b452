package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// call is one tool call, prompt, read or completion on its way through the Session. For
// a modern client it can outlast its request: at a question it is held, and the request
// that brings the answer takes it up again.
type call struct {
	server  string // empty for a host's tool
	first   *request
	waiting atomic.Pointer[request] // nil while it is held

	// These are set only if it can be held.
	cancel    context.CancelFunc
	questions chan *question
	done      chan struct{} // closed once result and err are set
	result    json.RawMessage
	err       error
}

type callKey struct{}

// callFrom returns the call that a context is part of, or nil.
func callFrom(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

func (c *call) canBeHeld() bool { return c.questions != nil }

// request returns the request that waits for the call, or nil. C may be nil.
func (c *call) request() *request {
	if c == nil {
		return nil
	}
	return c.waiting.Load()
}

var errCallEnded = errors.New("the call has ended")

// ask has a modern client answer a question, while the call is held. It returns
// errCallEnded if the client was never asked.
func (c *call) ask(ctx context.Context, q *question) (json.RawMessage, error) {
	q.answer = make(chan json.RawMessage, 1)
	select {
	case c.questions <- q:
	case <-c.done:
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

// progressed passes on progress, if it was asked for. C may be nil.
func (c *call) progressed(method string, params json.RawMessage) {
	if r := c.request(); r != nil {
		if token := rawjson.Get(r.meta, "progressToken"); token != nil {
			r.out.post(encodeRequest(nil, method, rawjson.Set(params, "progressToken", token)))
		}
	}
}

// question is a request for the client.
type question struct {
	key, method string // the key is its name in a round
	params      json.RawMessage
	answer      chan json.RawMessage // has room for one; closed if none will come
}

func (q *question) isLink() bool { return rawjson.StringAt(q.params, "mode") == "url" }

// asRound returns the inputRequests that ask it.
func (q *question) asRound() json.RawMessage {
	return object(member{q.key, withDefault(object(text("method", q.method), member{"params", q.params}), member{"params", emptyObject})})
}

// callSet is a conversation's calls that have not ended.
type callSet struct {
	mu    sync.Mutex
	calls []*call
}

func (s *callSet) add(c *call) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, c)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
	}
}

// on returns the calls that may be using a server, oldest first. A host's tool may use any.
func (s *callSet) on(server string) []*call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c *call) bool { return c.server != server && c.server != "" })
}
