package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// askers is what a connection knows about whom its server may be asking.
type askers struct {
	flights map[*flight]struct{}
	// A shared server that has once asked out of the blue takes no more requests,
	// except from the owner that it was certainly asking.
	exclusive bool
	owner     *Session
}

func (a *askers) admits(root *Session) bool { return !a.exclusive || a.owner == root }

// senders records who has ever sent a request to one process or HTTP session.
type senders struct {
	first                   *Session
	manySessions, manyRoots bool
}

func (s *senders) add(from *Session) {
	if s.first == nil {
		s.first = from
	}
	s.manySessions = s.manySessions || from != s.first
	s.manyRoots = s.manyRoots || from.root != s.first.root
}

// recipient decides who gets a request that came with no link to a call, given
// the only Session that uses the connection, if there is just one. Nil means
// nobody. Which calls are in flight does not matter: a server can ask after one
// Session's call has ended and another's has begun.
func (s *senders) recipient(onlyUser *Session) *Session {
	switch {
	case s.manyRoots:
		return nil
	case s.first == nil:
		return onlyUser
	case s.manySessions || s.first.closed.Load():
		return s.first.root
	}
	return s.first
}

var cancelAnswer = json.RawMessage(`{"action":"cancel"}`)

// onRequest answers a request that a legacy server sent on its own.
func (c *conn) onRequest(ctx context.Context, live *liveClient, req *client.ServerRequest) (json.RawMessage, error) {
	if req.Method == methodRoots { // They are part of the key, so all users agree.
		return c.hello.listRoots()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := c.askerFor(live, req.Tag, cancel)
	if a == nil {
		c.logger.Warn("a request from the server could not be tied to one conversation, and was cancelled", "method", termtext.Clip(req.Method, 64))
		return unanswered(req.Method)
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.questions--
		for _, f := range a.flights {
			delete(f.onLanding, a)
		}
	}()

	var work activity
	ctx, err := a.s.begin(ctx, &work, false)
	if err != nil {
		return unanswered(req.Method)
	}
	defer work.end()
	answer, err := a.answer(ctx, req.Method, req.Params)
	if task := rawjson.Get(req.Params, "_meta", relatedTaskKey); task != nil && err == nil {
		answer = rawjson.Set(answer, "_meta", rawjson.Set(rawjson.Get(answer, "_meta"), relatedTaskKey, task))
	}
	if _, ok := errors.AsType[*jsonrpc.Error](err); err != nil && !ok {
		c.logger.Warn("a request from the server failed", "method", termtext.Clip(req.Method, 64), "error", err)
		err = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the host could not answer"}
	}
	return answer, err
}

func unanswered(method string) (json.RawMessage, error) {
	if method == methodSample {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the request was cancelled"}
	}
	return cancelAnswer, nil
}

// askerFor finds the conversation that a request is for, or returns nil. It
// arranges for abandon to be called when the calls behind the request have ended.
func (c *conn) askerFor(live *liveClient, tag client.Tag, abandon func()) *asker {
	c.mu.Lock()
	defer c.mu.Unlock()
	var a *asker
	if f, ok := tag.(*flight); ok {
		if _, flying := c.askers.flights[f]; flying {
			a = f.asker()
		}
	} else {
		a = c.untiedAskerLocked(live)
	}
	if a == nil {
		return nil
	}

	c.questions++
	flying := len(a.flights)
	for _, f := range a.flights {
		if f.onLanding == nil {
			f.onLanding = map[*asker]func(){}
		}
		f.onLanding[a] = func() {
			if flying--; flying == 0 {
				abandon()
			}
		}
	}
	return a
}

func (c *conn) untiedAskerLocked(live *liveClient) *asker {
	var onlyUser *Session
	for b := range c.users {
		if onlyUser != nil && onlyUser != b.session {
			onlyUser = nil
			break
		}
		onlyUser = b.session
	}
	s := live.senders.recipient(onlyUser)
	if c.shared() && !c.askers.exclusive {
		c.askers.exclusive = true
		if s != nil {
			c.askers.owner = s.root
		}
	}
	if s == nil {
		return nil
	}

	a := &asker{s: s, conn: c}
	for f := range c.askers.flights {
		if f.live == live && f.s.root == s.root {
			a.flights, a.server = append(a.flights, f), f.binding.server
		}
	}
	for b := range c.users {
		if b.session == s.root {
			a.server = b.server
		}
	}
	if a.server == nil { // The Session has left.
		return nil
	}
	return a
}

// flightOf returns the running tool call with an id, among one family's.
func (c *conn) flightOf(root *Session, callID string) (found *flight) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for f := range c.askers.flights {
		if f.s.root == root && f.entry != nil && f.run.info.ID == callID {
			if found != nil {
				return nil // The id is ambiguous.
			}
			found = f
		}
	}
	return found
}
