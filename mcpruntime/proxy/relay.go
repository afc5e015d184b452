package proxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// relay takes to a conversation's client what its servers, and its Session, ask and say.
type relay struct {
	upstream  *upstream
	client    *downstream
	listeners *listeners

	// These are the forwarder's.
	calls *callSet
	turns *turns
	roots *lateRoots
}

var errNoRecipient = errors.New("the question cannot be tied to one call")

// request is mcpruntime.Relay.Ask.
func (y *relay) request(ctx context.Context, m *mcpruntime.RelayMessage) (json.RawMessage, error) {
	if m.FromError && y.client.legacy() {
		return nil, errors.New("a legacy client gets the server's own error")
	}
	var causes []*call
	for _, cause := range m.Causes {
		if c := callFrom(cause); c != nil && !slices.Contains(causes, c) {
			causes = append(causes, c)
		}
	}
	if !m.Tied && len(causes) > 0 && m.Method != methodRoots {
		y.turns.noteQuestion(m.Server)
	}
	answer, err := y.ask(ctx, causes, &question{key: "question", method: m.Method, params: m.Params})
	switch untied := errors.Is(err, errNoRecipient); {
	case m.Method == methodRoots && untied:
		if roots := y.roots.answer(m.Server); roots != nil {
			return roots, nil
		}
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the client can be asked for its roots only during a request"}
	case untied:
		y.upstream.report("a question was cancelled", "server "+m.Server+" asked a question that could not be tied to one call")
	}
	if _, refused := errors.AsType[*jsonrpc.Error](err); err != nil && !refused && m.Method == methodElicit {
		return object(text("action", "cancel")), nil
	}
	return answer, err
}

// prompt takes the Session's own questions to the client. It abstains if the client
// cannot be asked.
func (y *relay) prompt(ctx context.Context, req *elicitation.Request) (elicitation.Response, error) {
	c, q := callFrom(ctx), &question{key: string(req.Kind), method: methodElicit, params: elicitParams(req)}
	if c == nil || q.params == nil || !y.client.accepts(q) {
		return elicitation.Response{}, nil
	}
	answer, err := y.ask(ctx, []*call{c}, q)
	if err != nil {
		return elicitation.Response{}, err
	}
	return readAnswer(req, answer), nil
}

// ask puts a question to the client, about one of the calls that may have caused it.
func (y *relay) ask(ctx context.Context, causes []*call, q *question) (json.RawMessage, error) {
	if !y.client.accepts(q) {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "the client has not declared the capability for this request"}
	}
	if y.client.legacy() {
		if q.isLink() { // Only the legacy protocol has this id, and there it is required.
			q.params = withDefault(q.params, text("elicitationId", rand.Text()))
		}
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		return y.client.peer.ask(ctx, y.recipient(causes), q.method, q.params)
	}
	causes = slices.DeleteFunc(causes, func(c *call) bool { return !c.canBeHeld() })
	for {
		c := y.recipient(causes)
		if c == nil {
			return nil, errNoRecipient
		}
		if answer, err := c.ask(ctx, q); !errors.Is(err, errCallEnded) {
			return answer, err
		}
		causes = slices.DeleteFunc(causes, func(other *call) bool { return other == c })
	}
}

// recipient picks the call on whose behalf the client gets a message, or nil. A call
// that is held has what it asked for to wait on, so one that runs is the likelier
// cause. Where the calls may be different clients', a guess is not good enough.
func (y *relay) recipient(causes []*call) *call {
	running := slices.DeleteFunc(slices.Clone(causes), func(c *call) bool { return c.request() == nil })
	if len(running) > 0 {
		causes = running
	}
	if len(causes) == 0 || len(causes) > 1 && y.client.sessionless() {
		return nil
	}
	return causes[0]
}

// notification is mcpruntime.Relay.Notify.
func (y *relay) notification(m *mcpruntime.RelayMessage) {
	switch m.Method {
	case toolsChanged, promptsChanged, resourcesChanged:
		y.listeners.listChanged(m.Method)
	case "notifications/progress":
		callFrom(m.Causes[0]).progressed(m.Method, m.Params)
	case "notifications/message":
		y.log(m)
	default: // A link is complete.
		if y.client.legacy() && y.client.has("elicitation", "url") {
			y.client.peer.send(y.recipient(y.calls.on(m.Server)), encodeRequest(nil, m.Method, m.Params))
		}
	}
}

func (y *relay) log(m *mcpruntime.RelayMessage) {
	level := slices.Index(logLevels, rawjson.StringAt(m.Params, "level"))
	wantedAt := func(least string) bool { return least != "" && level >= slices.Index(logLevels, least) }
	calls := y.calls.on(m.Server)
	if y.client.legacy() {
		if wantedAt(y.client.peer.logLevel()) {
			y.client.peer.send(y.recipient(calls), encodeRequest(nil, m.Method, m.Params))
		}
		return
	}
	if y.client.sessionless() {
		calls = []*call{y.recipient(calls)}
	}
	for _, c := range calls {
		if r := c.request(); r != nil && wantedAt(r.logLevel()) && r.out.post(encodeRequest(nil, m.Method, m.Params)) {
			return
		}
	}
}
