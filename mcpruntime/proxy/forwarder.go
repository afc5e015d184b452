package proxy

import (
	"context"
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// forwarder runs a conversation's requests as calls, and holds a modern client's
// call while that client answers a question.
type forwarder struct {
	upstream *upstream
	client   *downstream
	held     *heldCalls
	sealer   sealer
	spawn    func(func()) // for a call that may outlast its request

	calls callSet
	turns turns
	roots lateRoots
}

// forward runs send as a call for r. It returns the result, or for a modern client
// perhaps a question that must be answered first.
func (f *forwarder) forward(ctx context.Context, r *request, server string, send func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
	c := &call{server: server, first: r}
	c.waiting.Store(r)
	run := func(ctx context.Context) (json.RawMessage, error) {
		defer f.calls.add(c)()
		return send(context.WithValue(ctx, callKey{}, c))
	}
	if !r.hasRounds() || !f.client.canBeAsked() {
		return run(ctx)
	}
	endTurn, err := f.takeTurn(ctx, server)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c.cancel, c.questions, c.done = cancel, make(chan *question), make(chan struct{})
	f.spawn(func() {
		defer close(c.done)
		f.supplyRoots(detached, c)
		c.result, c.err = run(detached)
	})
	return f.await(ctx, r, c)
}

// A finishFunc fits a server's final result to the client.
type finishFunc func(ctx context.Context, result json.RawMessage) json.RawMessage

// fetch forwards a request that changes nothing. Finish may be nil.
func (f *forwarder) fetch(ctx context.Context, r *request, server string, params json.RawMessage, finish finishFunc) (json.RawMessage, error) {
	if r.state.Server != "" && r.state.Server != server {
		return nil, errStateUsed() // The answers are for a server that no longer has it.
	}
	var meta []member
	for key, value := range r.upstreamMeta() {
		meta = append(meta, member{key, value})
	}
	params = rawjson.Set(rawjson.Set(params, "_meta", object(meta...)), "requestState", r.state.Upstream)
	relayRounds := f.upstream.relaysRounds(r, server)
	if !relayRounds {
		params = without(params, "inputResponses")
	}
	return f.forward(ctx, r, server, func(ctx context.Context) (json.RawMessage, error) {
		result, err := f.upstream.session.Request(ctx, &mcpruntime.Request{Server: server, Method: r.method, Params: params, RelayRounds: relayRounds})
		switch {
		case err != nil:
			return nil, f.upstream.failure(ctx, r, server, err)
		case isInputRequired(result):
			return f.inputRequired(r, rawjson.Get(result, "inputRequests"), state{Server: server, Upstream: rawjson.Get(result, "requestState")}), nil
		case finish == nil:
			return result, nil
		}
		return finish(ctx, result), nil
	})
}

// inputRequired returns the result that asks a modern client for another round of r.
func (f *forwarder) inputRequired(r *request, requests json.RawMessage, next state) json.RawMessage {
	return object(text("resultType", "input_required"), member{"inputRequests", requests}, member{"requestState", f.sealer.seal(r, next)})
}

func isInputRequired(result json.RawMessage) bool {
	return rawjson.StringAt(result, "resultType") == "input_required"
}

// await waits, for r, until a call ends or has a question.
func (f *forwarder) await(ctx context.Context, r *request, c *call) (json.RawMessage, error) {
	defer c.waiting.CompareAndSwap(r, nil)
	select {
	case q := <-c.questions:
		return f.hold(r, heldCall{f, c, q})
	case <-c.done:
		c.cancel()
		return c.result, c.err
	case <-ctx.Done():
		c.cancel()
		<-c.done
		return nil, ctx.Err()
	}
}

// hold leaves a call waiting, and returns the result that asks its question.
func (f *forwarder) hold(r *request, held heldCall) (json.RawMessage, error) {
	id, err := f.held.add(f.upstream.ctx, r.caller, held)
	if err != nil {
		held.abandon()
		return nil, err
	}
	return f.inputRequired(r, held.question.asRound(), state{Held: id}), nil
}

// resume gives a held call its answer. Without one, the question is asked again.
func (f *forwarder) resume(ctx context.Context, r *request, held heldCall) (json.RawMessage, error) {
	answer := rawjson.Get(r.params, "inputResponses", held.question.key)
	if !rawjson.IsObject(answer) {
		return f.hold(r, held)
	}
	endTurn, err := f.takeTurn(ctx, held.call.server)
	if err != nil {
		held.abandon()
		return nil, err
	}
	defer endTurn()
	held.call.waiting.Store(r)
	held.question.answer <- answer
	return f.await(ctx, r, held.call)
}

// takeTurn waits for a call's turn at a legacy server, if the conversation may have several clients.
func (f *forwarder) takeTurn(ctx context.Context, server string) (end func(), _ error) {
	if !f.client.sessionless() || server == "" {
		return func() {}, nil
	}
	version := f.upstream.status(server).ProtocolVersion
	if version == "" && f.upstream.session.WaitForServer(ctx, server) == nil { // The call itself reports a failure.
		version = f.upstream.status(server).ProtocolVersion
	}
	if version >= firstModernVersion {
		return func() {}, nil
	}
	return f.turns.take(ctx, server)
}

// supplyRoots runs before a modern client's call is sent. See lateRoots.
func (f *forwarder) supplyRoots(ctx context.Context, c *call) {
	if !f.client.has("roots") || c.server == "" {
		return
	}
	if f.upstream.status(c.server).State != mcpruntime.StateConnected {
		_ = f.upstream.session.WaitForServer(ctx, c.server) // The call itself reports a failure.
	}
	served := f.roots.awaitedBy(c.server)
	if served == nil {
		return
	}
	roots, err := c.ask(ctx, &question{key: "roots", method: methodRoots})
	if err != nil {
		return
	}
	f.roots.learn(roots)
	f.upstream.rootsChanged()
	_ = wait.SleepOr(ctx, maxRootsWait, served)
	f.roots.answer(c.server) // One that has not asked again does not hold up its next call too.
	_ = wait.Sleep(ctx, rootsSettling)
}
