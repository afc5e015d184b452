package proxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// peer is a client that lasts from one message to the next: the other end of
// stdio, or a legacy client's HTTP session.
type peer struct {
	id      string         // its Mcp-Session-Id, or its name in keys
	changed wait.Broadcast // of stream or initialized

	mu          sync.Mutex
	initialized bool
	stream      *outbox  // for what belongs to no request; nil while there is none
	missed      []string // the changes of lists that came meanwhile
	level       string   // of the logs that a legacy client wants
	inFlight    map[string]context.CancelCauseFunc
	asked       map[string]chan *message
	lastID      int
}

func newPeer() *peer {
	return &peer{id: rand.Text(), level: "info", inFlight: map[string]context.CancelCauseFunc{}, asked: map[string]chan *message{}}
}

// begin registers a request, so that the client can cancel it.
func (p *peer) begin(ctx context.Context, id json.RawMessage) (_ context.Context, end func(), _ *rpcError) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.inFlight[string(id)] != nil:
		return nil, nil, newError(jsonrpc.CodeInvalidRequest, "a request with this id is still open")
	case len(p.inFlight) >= maxOpenRequests:
		return nil, nil, errTooManyRequests()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	p.inFlight[string(id)] = cancel
	return ctx, func() {
		cancel(nil)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.inFlight, string(id))
	}, nil
}

// receive takes a response, or a notification about the connection.
func (p *peer) receive(m *message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch m.method {
	case "":
		if answer := p.asked[string(m.id)]; answer != nil {
			delete(p.asked, string(m.id))
			answer <- m
		}
	case methodCancelled:
		if cancel := p.inFlight[string(rawjson.Get(m.params, "requestId"))]; cancel != nil {
			cancel(errCancelled)
		}
	case "notifications/initialized":
		p.initialized = true
		p.changed.Notify()
	}
}

// attach makes out the stream for what belongs to no request, until detach is called.
func (p *peer) attach(out *outbox) (detach func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, method := range p.missed {
		out.post(encodeRequest(nil, method, nil))
	}
	p.stream, p.missed = out, nil
	p.changed.Notify()
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.stream == out {
			p.stream = nil
		}
	}
}

func (p *peer) attached(out *outbox) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stream == out
}

// send posts a message on the stream of a call, which may be nil, or else on the
// peer's own. It reports whether either took it.
func (p *peer) send(c *call, message []byte) bool {
	if r := c.request(); r != nil && r.out.post(message) {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.initialized && p.stream.post(message)
}

func (p *peer) notify(method string, param member) {
	p.send(nil, encodeRequest(nil, method, object(param)))
}

// announce tells of a change of a list, now or when there is a stream.
func (p *peer) announce(method string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.initialized && !p.stream.post(encodeRequest(nil, method, nil)) && !slices.Contains(p.missed, method) {
		p.missed = append(p.missed, method)
	}
}

func (p *peer) logLevel() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.level
}

func (p *peer) setLogLevel(level string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.level = level
}

// ask sends a legacy client a request about a call, which may be nil, and waits for
// its result. If ctx ends first, the request is withdrawn.
func (p *peer) ask(ctx context.Context, c *call, method string, params json.RawMessage) (json.RawMessage, error) {
	id, answer, forget := p.expectAnswer()
	defer forget()
	for request := encodeRequest(id, method, params); ; {
		changed := p.changed.Changed()
		if p.send(c, request) {
			break
		}
		if err := wait.For(ctx, changed); err != nil {
			return nil, err
		}
	}
	select {
	case m := <-answer:
		if rawjson.IsNull(m.error) {
			return m.result, nil
		}
		failed := &jsonrpc.Error{Code: jsonrpc.CodeInternalError}
		_ = json.Unmarshal(m.error, failed) // What cannot be read stays an internal error.
		return nil, failed
	case <-ctx.Done():
		p.send(c, encodeRequest(nil, methodCancelled, object(member{"requestId", id})))
		return nil, ctx.Err()
	}
}

func (p *peer) expectAnswer() (id json.RawMessage, _ <-chan *message, forget func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	key, answer := strconv.Itoa(p.lastID), make(chan *message, 1)
	p.asked[key] = answer
	return json.RawMessage(key), answer, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.asked, key)
	}
}
