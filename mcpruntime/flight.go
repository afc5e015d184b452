package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// maxResends bounds the sendings again of a request that provably did not run.
const maxResends = 2

// flight is one request to a server, from its sending to its final result,
// through every round of questions and every poll of a task.
type flight struct {
	lease
	s     *Session
	run   *run   // the call that it is, or that it serves; nil for the host's own request
	entry *entry // set for a tool call
	acts  bool   // it may change something, so it must not run twice

	ctx    context.Context // ends when it lands or times out
	cancel context.CancelCauseFunc
	clock  clock

	reached  bool  // an earlier round got to the server
	answered bool  // the server has answered it
	failed   error // how it failed, for the connection's state
	landed   bool

	// Guarded by conn.mu.
	linkVisited chan struct{} // non-nil while it waits for the person to finish with a link
	linkIDs     []string      // of the links that it is waiting for
	onLanding   map[*asker]func()
}

// takeOff registers the flight, so that questions can find it, and starts its clock.
func (f *flight) takeOff(ctx context.Context) error {
	c := f.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live != f.live || !c.askers.admits(f.s.root) {
		return errMoved
	}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	f.clock.start(f.binding.server, f.cancel)
	f.live.senders.add(f.s)
	f.live.calls.add()
	if c.askers.flights == nil {
		c.askers.flights = map[*flight]struct{}{}
	}
	c.askers.flights[f] = struct{}{}
	return nil
}

// land ends the flight, and the questions that came with it.
func (f *flight) land() {
	if f.ctx == nil || f.landed {
		return
	}
	f.landed = true
	f.clock.stop()
	f.cancel(nil)
	c := f.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.askers.flights, f)
	for _, landed := range f.onLanding {
		landed()
	}
	f.live.calls.done()
	c.noteOutcomeLocked(f.live, f.answered, f.failed)
}

func (f *flight) release() {
	f.land()
	f.conn.release()
}

// send sends one request of the flight.
func (f *flight) send(req *client.Request) (json.RawMessage, error) {
	req.Tag = f
	result, err := f.live.client.Call(f.ctx, req)
	f.answered = err == nil || kindOf(err) == client.KindRPC && !needsLogin(err)
	return result, err
}

// whileConnected returns a context for the flight's questions, which also ends
// when no answer could reach the server any more.
func (f *flight) whileConnected() (context.Context, func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer cancel()
		select {
		case <-f.live.client.Done():
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(); <-watched }
}

func (f *flight) progressed(p client.Progress) {
	f.clock.progress()
	if f.run != nil && f.s.events != nil {
		progress := Progress{Done: p.Progress, Total: p.Total, Message: termtext.Clip(p.Message, 4<<10)}
		f.run.s.events.push(Event{Kind: EventCallProgress, Server: f.run.info.Target.Server, Call: &f.run.info, Progress: progress}, 0)
	}
}

// resends counts how often one request has been sent again.
type resends int

// take reports whether the request of a flight that failed goes again, and counts it.
func (n *resends) take(f *flight, err error) bool {
	if !f.safeToResend(err) || *n == maxResends {
		return false
	}
	*n++
	return true
}

// safeToResend names every case in which a request is sent again. In each the
// server provably did not run it, or it changes nothing.
func (f *flight) safeToResend(err error) bool {
	if f.reached || f.ctx.Err() != nil {
		return false
	}
	// Refused at the door: our copy of the tool is old. From an older server the
	// code means whatever that server likes, perhaps after the tool has run.
	if rpcCode(err) == mcp.CodeHeaderMismatch && f.live.client.Info().Modern && f.binding.server.HTTP != nil {
		f.conn.refreshSoon(true)
		return true
	}
	_, passing := client.IsTransient(err)
	switch kindOf(err) {
	case client.KindExpired:
		return true
	case client.KindUnreachable:
		return passing || f.live.client.Err() != nil
	case client.KindBroken:
		return !f.acts && (passing || f.live.client.Err() != nil)
	}
	return false
}

// failure words the error that ended the flight.
func (f *flight) failure(err error) error {
	if _, ours := errors.AsType[*kindError](err); ours && kindOf(err) == "" || errors.Is(err, ErrDenied) {
		return err
	}
	if timeout, ok := errors.AsType[*TimeoutError](context.Cause(f.ctx)); ok {
		err = timeout
	}
	failed := f.conn.requestFailure(err, f.acts)
	if f.acts && f.reached && errors.Is(failed, ErrUnavailable) {
		failed = failf(ErrOutcomeUnknown, "server %q was lost while it worked on the call, which may or may not have finished: %w",
			f.binding.server.Name, f.conn.explain(err))
	}
	f.failed = failed
	return f.conn.visibleTo(f.s, failed)
}
