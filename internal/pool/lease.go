package pool

import (
	"context"
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// Lease is one Owner's use of a live connection, which stays open until Release.
type Lease struct {
	handle *Handle
	owner  Owner
	live   *liveClient
}

// Request is a request to follow to its final result.
type Request struct {
	client.Request
	// Acts says that it may change something, so it must not run twice.
	Acts bool
	// NeedsTask says that the tool runs only as a task.
	NeedsTask bool
	Caller    Caller
	// Resends counts the tries that ended in ErrMoved after sending. Do adds to it,
	// and the next try of the request must start from that.
	Resends int
	// Cleanup counts work that outlives Do, so that the caller can give it a moment
	// before it closes the connection.
	Cleanup *wait.Counter
	// Position is nil for a request that cannot stop halfway.
	Position *Position
}

// Caller follows one Request, and answers the questions that it brings.
type Caller interface {
	Answerer
	// Sending is called just before the request is first written.
	Sending()
	// Progressed must not block.
	Progressed(client.Progress)
	// ShowLink shows a link that the server wants visited before it will run the
	// request, for the reason given. It returns nil if the link was accepted, and
	// an errkind.ErrDenied if it was refused.
	ShowLink(ctx context.Context, q *Question, reason string) error
}

// Release ends the Lease.
func (l Lease) Release() { l.live.conn.release() }

// Info is what the server said of itself on this connection.
func (l Lease) Info() client.Info { return l.live.client.Info() }

// Current reports whether the Lease is still its Handle's way to the server.
func (l Lease) Current() bool { return l.handle.conn.Load().state().live == l.live }

// Do sends a request and follows it to its final result: through rounds of input,
// links that must be visited first, and tasks. Its error is ErrMoved or a
// *RequestError. A request that may have run is never sent again.
func (l Lease) Do(ctx context.Context, req *Request) (json.RawMessage, error) {
	x := &Exchange{lease: l, req: req, at: req.Position}
	if x.at == nil {
		x.at = &x.own
	}
	if !x.begin(ctx) {
		return nil, ErrMoved
	}
	defer x.end()
	req.Caller.Sending()
	result, err := x.run()
	if err == nil {
		return result, nil
	}
	failed := &RequestError{Err: err, MayHaveRun: x.reached || mayHaveRun(err)}
	if ctx.Err() == nil {
		if x.shouldResend(err) {
			return nil, ErrMoved
		}
		failed.Err = x.failure(err)
	}
	return nil, failed
}

// Refresh lists the server's tools again, and waits for the outcome, which may be ErrMoved.
func (l Lease) Refresh(ctx context.Context) error {
	r := &l.live.refresher
	return l.visible(r.await(ctx, r.request()))
}

// RefreshOrJoin is Refresh, but settles for a listing that is under way, and has no
// other request wait for it. So any number of callers cost one listing at a time.
func (l Lease) RefreshOrJoin(ctx context.Context) error {
	r := &l.live.refresher
	return l.visible(r.await(ctx, r.requestUnlessBusy(0)))
}

// Subscribe has the Subscriber told of each change to a resource, until
// unsubscribe is called. The subscription is renewed after a reconnect, and
// passes to a Handle that replaces this one.
func (l Lease) Subscribe(ctx context.Context, uri string) (unsubscribe func(), err error) {
	h := l.handle
	if !rawjson.BoolAt(l.Info().Capabilities, "resources", "subscribe") {
		return nil, errkind.Errorf(errkind.ErrServer, "server %q does not offer subscriptions to resources", h.spec.Name)
	}
	set, sub := h.subscriptions, &subscription{l.owner, uri}
	set.add(sub)
	unsubscribe = func() { set.remove(func(other *subscription) bool { return other == sub }) }
	ctx, cancel := context.WithTimeoutCause(ctx, h.spec.CallTimeout, &TimeoutError{Setting: "CallTimeout", After: h.spec.CallTimeout})
	defer cancel()
	if err := l.live.subscriber.await(ctx, sub); err != nil {
		unsubscribe()
		return nil, l.visible(l.live.conn.explainer.requestFailure(err, false))
	}
	return unsubscribe, nil
}

func (l Lease) visible(err error) error { return l.live.conn.visibleTo(l.handle.tenant, err) }
