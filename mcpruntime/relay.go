package mcpruntime

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/callback"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/paused"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Relay makes a Session stand for another MCP client, as package proxy's do.
// Servers are told that client's capabilities, and what they ask of it and tell it
// passes unread. Approvals are still the Session's own. When the client's roots
// change, call [Session.SetRoots] with nil.
type Relay struct {
	// Capabilities is the client's capabilities object. The Session adds its extensions.
	Capabilities json.RawMessage
	// Ask returns the result of a server's request, or a *jsonrpc.Error for the
	// server. It does not get the questions that policy declines, nor what the
	// Session's own Sampler and Roots answer. It takes servers' forms and links in
	// place of the Prompter and the Reviewer, which then see only approvals.
	Ask func(context.Context, *RelayMessage) (json.RawMessage, error)
	// Notify gets progress, log messages, changes of lists and completions of links,
	// each before any result that the server sent later. It must not block, and must
	// not call the Session.
	Notify func(*RelayMessage)
}

// RelayMessage is a request or a notification from a server.
type RelayMessage struct {
	// Server is the server's name.
	Server string
	// Method and Params are the message's. Params may be nil, and must not be changed.
	Method string
	Params json.RawMessage
	// Causes has the values of the contexts of the calls and requests that may have
	// brought it. Tied says that there is one, and that it certainly did.
	Causes []context.Context
	Tied   bool
	// FromError marks a link that came in an older server's error -32042. If Ask
	// fails, that error is the request's outcome.
	FromError bool
}

// The methods below do nothing for a nil Relay, except capabilitiesWith and ask.

func (r *Relay) clone() *Relay {
	if r = clonePointer(r); r != nil {
		r.Capabilities = slices.Clone(r.Capabilities)
	}
	return r
}

func (r *Relay) capabilitiesWith(extensions json.RawMessage) json.RawMessage {
	merged := rawjson.Get(r.Capabilities, "extensions")
	for id, settings := range rawjson.Members(extensions) {
		merged = rawjson.Set(merged, id, settings)
	}
	return rawjson.Set(r.Capabilities, "extensions", merged)
}

// takes reports whether a server's request is for the Relay.
func (r *Relay) takes(a *answerer) bool {
	switch {
	case r == nil:
		return false
	case a.q.Method == pool.MethodRoots:
		return true
	case a.q.Method == pool.MethodSample:
		return a.s.opts.Sampler == nil
	}
	p := a.policy()
	return !p.NeverAsk && !p.NoElicitation && !p.AutoDeny
}

func (r *Relay) ask(ctx context.Context, a *answerer, fromError bool) (json.RawMessage, error) {
	q := a.q
	m := &RelayMessage{Server: a.server.Name, Method: q.Method, Params: q.Params, Tied: q.Tied != nil, FromError: fromError}
	for _, x := range q.Waiting {
		m.Causes = append(m.Causes, x.Context())
	}
	return callback.Value(a.s.guard, "the Relay", func() (json.RawMessage, error) { return r.Ask(ctx, m) })
}

func (r *Relay) notify(s *Session, m *RelayMessage) {
	if r != nil {
		_ = s.guard.Run("the Relay", func() error { r.Notify(m); return nil })
	}
}

func (r *Relay) logged(b *binding, log pool.Log) {
	if r == nil {
		return
	}
	params := rawjson.Set(rawjson.Set(nil, "level", rawjson.Quote(log.Level)), "data", log.Data)
	if log.Logger != "" {
		params = rawjson.Set(params, "logger", rawjson.Quote(log.Logger))
	}
	r.notify(b.root, &RelayMessage{Server: b.server.Name, Method: "notifications/message", Params: params})
}

func (r *Relay) progressed(c *caller, p client.Progress) {
	if r == nil {
		return
	}
	params, _ := json.Marshal(struct { // Numbers that were read from JSON can be written again.
		Progress float64 `json:"progress"`
		Total    float64 `json:"total,omitempty"`
		Message  string  `json:"message,omitempty"`
	}(p))
	r.notify(c.s, &RelayMessage{Server: c.server.Name, Method: "notifications/progress", Params: params, Causes: []context.Context{c.context()}, Tied: true})
}

// inputRequired is the result that brought a round.
func inputRequired(round *paused.Round) json.RawMessage {
	result := rawjson.Set(nil, "resultType", rawjson.Quote("input_required"))
	return rawjson.Set(rawjson.Set(result, "inputRequests", round.Requests), "requestState", round.State)
}
