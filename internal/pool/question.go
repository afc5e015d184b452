package pool

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/errkind"
)

// The standard requests from a server.
const (
	MethodElicit = "elicitation/create"
	MethodSample = "sampling/createMessage"
	MethodRoots  = "roots/list"
)

// Answerer answers a server's requests, other than ping and, as a rule, roots/list.
type Answerer interface {
	// Answer returns the request's result. A *jsonrpc.Error reaches the server as it
	// is. errkind.ErrClosed says that the conversation has closed, and has cancelled
	// its requests.
	Answer(context.Context, *Question) (json.RawMessage, error)
}

// Question is a request from a server, in either era.
type Question struct {
	Method string
	Params json.RawMessage
	// To is the conversation that must answer.
	To Owner
	// Tied is the exchange that certainly brought the question, or nil.
	Tied *Exchange
	// Waiting is the exchanges that may be waiting for the answer. Their clocks
	// stand still until it is given.
	Waiting []*Exchange
	// CanWait says that the question is in a round, under Key, and that the exchange
	// can stop until it is answered. See Position.
	CanWait bool
	Key     string

	conn *conn
}

func (q *Question) setSource(x *Exchange) { q.To, q.Tied, q.Waiting = x.lease.owner, x, []*Exchange{x} }

// askOf gets the answer. Its context must end when all of Waiting have.
func (q *Question) askOf(ctx context.Context, a Answerer) (json.RawMessage, error) {
	for _, x := range q.Waiting {
		x.clock.pause()
	}
	defer func() {
		for _, x := range q.Waiting { // TieTo may have added one.
			x.clock.resume()
		}
	}()
	answer, err := a.Answer(ctx, q)
	if errors.Is(err, errkind.ErrClosed) && len(q.Waiting) > 0 {
		// Its requests are being cancelled. A reply now could let the server finish
		// one first, and its caller would see a result in place of the closing.
		<-ctx.Done()
	}
	return answer, err
}

// Logger returns the connection's logger.
func (q *Question) Logger() *slog.Logger { return q.conn.logger }

// Find returns the one exchange on the connection, of the question's own family,
// that matches. It returns nil if there is none, or several.
func (q *Question) Find(match func(*Exchange) bool) *Exchange {
	found := slices.DeleteFunc(q.conn.router.exchangesOf(q.To.Root), func(x *Exchange) bool { return !match(x) })
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

// TieTo ties the question to an exchange that its own content names. Only
// Answer may call it.
func (q *Question) TieTo(x *Exchange) {
	q.To, q.Tied = x.lease.owner, x
	if !slices.Contains(q.Waiting, x) {
		x.clock.pause()
		q.Waiting = append(slices.Clip(q.Waiting), x)
	}
}

// MethodNotFound is the answer to a request that the host does not serve.
func MethodNotFound() error {
	return &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "Method not found"}
}

func listRoots(spec *Spec) (json.RawMessage, error) {
	if spec.Roots == nil {
		return nil, MethodNotFound()
	}
	return spec.Roots, nil
}

// unanswered is the reply to a request that nobody may answer.
func unanswered(method string) (json.RawMessage, error) {
	if method == MethodSample || method == MethodRoots {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the request was cancelled"}
	}
	return json.RawMessage(`{"action":"cancel"}`), nil
}
