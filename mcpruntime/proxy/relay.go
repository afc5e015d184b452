package proxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// canBeAsked reports whether a client with these capabilities answers any request.
func canBeAsked(capabilities json.RawMessage) bool {
	return rawjson.Get(capabilities, "elicitation") != nil || rawjson.Get(capabilities, "sampling") != nil || rawjson.Get(capabilities, "roots") != nil
}

// declares reports whether a client with these capabilities takes a request. What
// only an extension defines is left to a legacy client, and fits in no modern round.
func declares(capabilities json.RawMessage, modern bool, method string, params json.RawMessage) bool {
	switch method {
	case methodRoots:
		return rawjson.Get(capabilities, "roots") != nil
	case methodSample:
		return rawjson.Get(capabilities, "sampling") != nil
	case methodElicit:
		modes := rawjson.Get(capabilities, "elicitation")
		if rawjson.StringAt(params, "mode") == "url" {
			return rawjson.Get(modes, "url") != nil
		}
		return modes != nil && (rawjson.Get(modes, "form") != nil || rawjson.Get(modes, "url") == nil)
	}
	return !modern
}

// relayRequest is mcpruntime.Relay.Ask.
func (c *conversation) relayRequest(ctx context.Context, m *mcpruntime.RelayMessage) (json.RawMessage, error) {
	if m.InRefusal && c.peer != nil {
		return nil, errors.New("a legacy client gets the server's own error")
	}
	var causes []*call
	for _, cause := range m.Causes {
		if k := callFrom(cause); k != nil && !slices.Contains(causes, k) {
			causes = append(causes, k)
		}
	}
	if !m.Tied && len(causes) > 0 && m.Method != methodRoots {
		c.turns.noteQuestion(m.Server)
	}
	answer, err := c.ask(ctx, causes, &question{key: m.Key, method: m.Method, params: m.Params})
	switch untied := errors.Is(err, errNoRecipient); {
	case m.Method == methodRoots && untied:
		if roots := c.roots.answer(m.Server); roots != nil {
			return roots, nil
		}
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the client can be asked for its roots only during a request"}
	case untied:
		c.report("a question was cancelled", "server "+m.Server+" asked a question that could not be tied to one call")
	}
	if _, refused := errors.AsType[*jsonrpc.Error](err); err != nil && !refused && m.Method == methodElicit {
		return object(text("action", "cancel")), nil
	}
	return answer, err
}

var errNoRecipient = errors.New("the question cannot be tied to one call")

// ask puts a question to the client, about one of the calls that may have caused it.
func (c *conversation) ask(ctx context.Context, causes []*call, q *question) (json.RawMessage, error) {
	if !declares(c.capabilities, c.peer == nil, q.method, q.params) {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "the client has not declared the capability for this request"}
	}
	if c.peer != nil {
		if rawjson.StringAt(q.params, "mode") == "url" { // Only the legacy protocol has it, and there it is required.
			q.params = withDefault(q.params, text("elicitationId", rand.Text()))
		}
		ctx, cancel := context.WithTimeout(ctx, c.proxy.opts.Limits.AnswerTimeout)
		defer cancel()
		return c.peer.ask(ctx, c.recipient(causes), q.method, q.params)
	}
	for {
		k := c.recipient(causes)
		if k == nil {
			return nil, errNoRecipient
		}
		if answer, err := k.ask(ctx, q); !errors.Is(err, errCallEnded) {
			return answer, err
		}
		causes = slices.DeleteFunc(causes, func(other *call) bool { return other == k })
	}
}

// recipient picks the call on whose behalf the client gets a message, or nil. A call
// that is held has what it asked for to wait on, so one that runs is the likelier
// cause. Where the calls may be different clients', a guess is not good enough.
func (c *conversation) recipient(causes []*call) *call {
	running := slices.DeleteFunc(slices.Clone(causes), func(k *call) bool { return k.request() == nil })
	if len(running) > 0 {
		causes = running
	}
	if len(causes) == 0 || len(causes) > 1 && c.sessionless() {
		return nil
	}
	return causes[0]
}

// relayNotification is mcpruntime.Relay.Notify.
func (c *conversation) relayNotification(m *mcpruntime.RelayMessage) {
	switch m.Method {
	case toolsChanged, promptsChanged, resourcesChanged:
		c.announce(m.Method)
	case "notifications/progress":
		callFrom(m.Causes[0]).progressed(m.Method, m.Params)
	case "notifications/message":
		c.relayLog(m)
	default:
		if c.peer != nil && rawjson.Get(c.capabilities, "elicitation", "url") != nil {
			c.peer.send(c.recipient(c.calls.on(m.Server)), encodeRequest(nil, m.Method, m.Params))
		}
	}
}

func (c *conversation) relayLog(m *mcpruntime.RelayMessage) {
	level := slices.Index(logLevels, rawjson.StringAt(m.Params, "level"))
	wantedAt := func(least string) bool { return least != "" && level >= slices.Index(logLevels, least) }
	calls := c.calls.on(m.Server)
	if c.peer != nil {
		if wantedAt(c.peer.logLevel()) {
			c.peer.send(c.recipient(calls), encodeRequest(nil, m.Method, m.Params))
		}
		return
	}
	if c.sessionless() {
		calls = []*call{c.recipient(calls)}
	}
	for _, k := range calls {
		if r := k.request(); r != nil && wantedAt(r.logLevel()) && r.out.post(encodeRequest(nil, m.Method, m.Params)) {
			return
		}
	}
}
