package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

const (
	firstModernVersion = "2026-07-28"
	lastLegacyVersion  = "2025-11-25"

	methodInitialize = "initialize"
	methodDiscover   = "server/discover"
	methodCancelled  = "notifications/cancelled"
	methodElicit     = "elicitation/create"
	methodSample     = "sampling/createMessage"
	methodRoots      = "roots/list"

	keyLogLevel = mcp.MetaKeyLogLevel //nolint:staticcheck // deprecated, but clients still send it
)

// errCancelled ends a request that the client has cancelled, which gets no response.
var errCancelled = errors.New("the client cancelled the request")

// origin is where some messages came from, and where what they bring goes.
type origin struct {
	caller *Caller
	peer   *peer       // nil for a modern client on HTTP
	header http.Header // nil on stdio
	out    *outbox
}

// request is one request from a client.
type request struct {
	*message
	origin
	meta   json.RawMessage
	modern bool
	state  state // what its requestState held
}

// method is how the proxy serves one of the protocol's.
type method struct {
	serve          func(*conversation, context.Context, *request) (json.RawMessage, error)
	legacy, modern bool
	// subject is the parameter that names what it is about, if it can bring questions.
	subject   string
	cacheable bool
}

var methods = map[string]method{
	methodInitialize:           {serve: (*conversation).initialize, legacy: true},
	"logging/setLevel":         {serve: (*conversation).setLogLevel, legacy: true},
	"resources/subscribe":      {serve: (*conversation).subscribe, legacy: true},
	"resources/unsubscribe":    {serve: (*conversation).unsubscribe, legacy: true},
	methodDiscover:             {serve: (*conversation).discover, modern: true, cacheable: true},
	"subscriptions/listen":     {serve: (*conversation).listen, modern: true},
	"tools/list":               {serve: (*conversation).listTools, legacy: true, modern: true, cacheable: true},
	"tools/call":               {serve: (*conversation).callTool, legacy: true, modern: true, subject: "name"},
	"prompts/list":             {serve: (*conversation).listPrompts, legacy: true, modern: true, cacheable: true},
	"prompts/get":              {serve: (*conversation).getPrompt, legacy: true, modern: true, subject: "name"},
	"resources/list":           {serve: (*conversation).listResources, legacy: true, modern: true, cacheable: true},
	"resources/templates/list": {serve: (*conversation).listTemplates, legacy: true, modern: true, cacheable: true},
	"resources/read":           {serve: (*conversation).readResource, legacy: true, modern: true, subject: "uri", cacheable: true},
	"completion/complete":      {serve: (*conversation).complete, legacy: true, modern: true},
}

// claimedVersion returns the version in a message's _meta, unless that is a legacy one.
func claimedVersion(m *message) string {
	version := rawjson.StringAt(m.params, "_meta", mcp.MetaKeyProtocolVersion)
	if isLegacyVersion(version) {
		return ""
	}
	return version
}

func isLegacyVersion(version string) bool {
	return version < firstModernVersion && slices.Contains(mcp.SupportedProtocolVersions(), version)
}

// accept takes some messages in order, and returns the function that serves the
// requests among them, or nil if there is none. A cancelled request has no response.
func (p *Proxy) accept(ctx context.Context, from origin, messages []*message) func() []*response {
	var pending []func() *response
	for _, m := range messages {
		switch {
		case m.isRequest():
			pending = append(pending, p.acceptRequest(ctx, &request{message: m, origin: from}))
		case from.peer == nil:
		case m.method == "notifications/roots/list_changed":
			if c := p.conversations.use(legacyKey(from.caller, from.peer.id)); c != nil {
				c.rootsChanged(ctx)
				p.conversations.release(c)
			}
		default:
			from.peer.receive(m)
		}
	}
	if pending == nil {
		return nil
	}
	return func() []*response {
		responses := make([]*response, len(pending))
		var others sync.WaitGroup
		for i, serve := range pending[1:] {
			others.Go(func() { responses[i+1] = serve() })
		}
		responses[0] = pending[0]()
		others.Wait()
		return slices.DeleteFunc(responses, func(r *response) bool { return r == nil })
	}
}

func (p *Proxy) acceptRequest(ctx context.Context, r *request) func() *response {
	end := func() {}
	if r.peer != nil {
		var refusal *rpcError
		if ctx, end, refusal = r.peer.begin(ctx, r.id); refusal != nil {
			return func() *response { return &response{id: r.id, err: refusal} }
		}
	}
	return func() *response {
		defer end()
		result, err := p.serve(ctx, r)
		if errors.Is(context.Cause(ctx), errCancelled) {
			return nil
		}
		return &response{id: r.id, result: result, err: asRPCError(err)}
	}
}

func (p *Proxy) serve(ctx context.Context, r *request) (result json.RawMessage, err error) {
	r.meta, r.modern = rawjson.Get(r.params, "_meta"), claimedVersion(r.message) != ""
	if r.method == "ping" && !r.modern {
		return emptyObject, nil
	}
	how := methods[r.method]
	if err := r.check(how); err != nil {
		return nil, err
	}
	if r.modern && how.subject != "" {
		if r.state, err = p.sealer.open(r); err != nil {
			return nil, err
		}
	}
	if r.state.Held != "" {
		result, err = p.resumeHeld(ctx, r)
	} else {
		result, err = p.serveInConversation(ctx, r, how)
	}
	if err != nil {
		return nil, err
	}
	return p.finishResult(r, how, result), nil
}

func (p *Proxy) serveInConversation(ctx context.Context, r *request, how method) (json.RawMessage, error) {
	c, err := p.conversationFor(ctx, r)
	if err != nil {
		return nil, err
	}
	defer p.conversations.release(c)
	if c.looped && r.method != methodInitialize && r.method != methodDiscover {
		return nil, errLoop
	}
	return how.serve(c, ctx, r)
}

// check refuses a request that its era does not allow.
func (r *request) check(how method) error {
	if r.modern {
		if version := claimedVersion(r.message); !slices.Contains(mcp.SupportedProtocolVersions(), version) {
			return unsupportedVersion(version)
		}
		if !rawjson.IsObject(r.capabilities()) {
			return invalidParams("_meta needs the object %s", mcp.MetaKeyClientCapabilities)
		}
		if rawjson.Get(r.meta, keyLogLevel) != nil && !slices.Contains(logLevels, r.logLevel()) {
			return invalidParams("%s is not a level", keyLogLevel)
		}
	}
	switch {
	case r.modern && !how.modern || !r.modern && !how.legacy:
		return newError(jsonrpc.CodeMethodNotFound, "there is no method %q in this version of the protocol", termtext.Clip(r.method, 64))
	case !rawjson.IsNull(r.params) && !rawjson.IsObject(r.params):
		return invalidParams("params must be an object")
	case how.subject != "" && rawjson.StringAt(r.params, how.subject) == "":
		return invalidParams("%s needs the string %q", r.method, how.subject)
	case how.cacheable && rawjson.StringAt(r.params, "cursor") != "":
		return invalidParams("the cursor is not valid: every list comes in one page")
	}
	return nil
}

func unsupportedVersion(version string) *rpcError {
	data, _ := json.Marshal(mcp.UnsupportedProtocolVersionData{Supported: mcp.SupportedProtocolVersions(), Requested: termtext.Clip(version, 64)}) // only strings
	return newError(mcp.CodeUnsupportedProtocolVersion, "unsupported protocol version").withData(data).withStatus(http.StatusBadRequest)
}

// capabilities returns those that the request declares: a modern one, or initialize.
func (r *request) capabilities() json.RawMessage {
	if r.modern {
		return rawjson.Get(r.meta, mcp.MetaKeyClientCapabilities)
	}
	return rawjson.Get(r.params, "capabilities")
}

// logLevel returns the least level of the logs that the client wants, or "" for none.
func (r *request) logLevel() string {
	if r.modern {
		return rawjson.StringAt(r.meta, keyLogLevel)
	}
	return r.peer.logLevel()
}

// upstreamMeta returns the members of _meta that are for the server, not for the proxy.
func (r *request) upstreamMeta() (meta map[string]json.RawMessage) {
	for key, value := range rawjson.Members(r.meta) {
		switch key {
		case "progressToken", mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities, keyLogLevel:
		default:
			if meta == nil {
				meta = map[string]json.RawMessage{}
			}
			meta[key] = value
		}
	}
	return meta
}

// finishResult gives a result the members that the client's era has.
func (p *Proxy) finishResult(r *request, how method, result json.RawMessage) json.RawMessage {
	if !r.modern {
		return edit(without(result, "resultType"), "_meta", func(meta json.RawMessage) json.RawMessage {
			if meta = without(meta, mcp.MetaKeyServerInfo); string(meta) == "{}" {
				return nil
			}
			return meta
		})
	}
	result = rawjson.Set(result, "_meta", rawjson.Set(rawjson.Get(result, "_meta"), mcp.MetaKeyServerInfo, p.info))
	if isInputRequired(result) {
		return result
	}
	if how.cacheable { // Another caller may have other servers, so nothing is public.
		result = rawjson.Set(withDefault(result, member{"ttlMs", []byte("0")}), "cacheScope", rawjson.Quote("private"))
	}
	return rawjson.Set(result, "resultType", rawjson.Quote("complete"))
}

func isInputRequired(result json.RawMessage) bool {
	return rawjson.StringAt(result, "resultType") == "input_required"
}

func inputRequired(requests, sealed json.RawMessage) json.RawMessage {
	return object(text("resultType", "input_required"), member{"inputRequests", requests}, member{"requestState", sealed})
}
