package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// callToolName is the tool through which a client calls what search has found, since
// many never list again.
const (
	callToolName       = "call_tool"
	callToolDefinition = `{"name":"` + callToolName + `","description":"Calls a tool that ` + mcpruntime.SearchToolName + ` has found.",` +
		`"inputSchema":{"type":"object","properties":{"name":{"type":"string","description":"The tool's name."},` +
		`"arguments":{"type":"object","description":"Its arguments, which follow its inputSchema.","additionalProperties":true}},"required":["name"]}}`
)

// tools lists and calls a conversation's tools.
type tools struct {
	upstream  *upstream
	forwarder *forwarder
	resources *resources
	lastIndex atomic.Pointer[toolIndex]
}

func (t *tools) list(ctx context.Context, r *request) (json.RawMessage, error) {
	// Later listings wait only for a list that is being read again.
	bounded, cancel := context.WithTimeout(ctx, max(time.Until(t.upstream.opened.Add(maxListWait)), time.Second))
	defer cancel()
	if _, err := t.upstream.session.Catalog(bounded); err != nil {
		return nil, err
	}
	var definitions []json.RawMessage
	index := t.index()
	for _, tool := range index.listed {
		switch {
		case tool.isSearch():
			definitions = append(definitions, t.define(ctx, r, tool), json.RawMessage(callToolDefinition))
		case tool.name != callToolName || !index.hasSearch(): // A server's own is then reached through the proxy's.
			definitions = append(definitions, t.define(ctx, r, tool))
		}
	}
	return object(member{"tools", array(definitions)}), nil
}

// define returns a tool's definition for the client.
func (t *tools) define(ctx context.Context, r *request, tool *tool) json.RawMessage {
	return t.resources.renameURIs(ctx, tool.Server, tool.definition(r.modern, t.upstream.sessionOptions.Dialect != nil))
}

// index returns the index of the catalog as it is now.
func (t *tools) index() *toolIndex {
	catalog := t.upstream.session.PeekCatalog()
	if index := t.lastIndex.Load(); index != nil && index.catalog == catalog {
		return index
	}
	index, clashes := newToolIndex(catalog, t.upstream.opts.PlainNames)
	for _, clash := range clashes {
		t.upstream.report("two names clash", clash)
	}
	for _, problem := range catalog.Problems() {
		t.upstream.report("tools were left out", problem.Err.Error())
	}
	t.lastIndex.Store(index)
	return index
}

// hasWidgets reports whether the client may have been given a widget's URI.
func (t *tools) hasWidgets() bool {
	index := t.lastIndex.Load()
	return index != nil && slices.ContainsFunc(index.listed, func(tool *tool) bool { return tool.Widget != "" })
}

// find returns the tool that the client calls by a name, or nil. It waits only for
// servers that could have it.
func (t *tools) find(ctx context.Context, name string) (found *tool) {
	u := t.upstream
	var starting []string
	settled := func() bool {
		index := t.index()
		found, starting = index.byName[name], index.catalog.Starting()
		return found != nil || len(starting) == 0
	}
	if u.opts.PlainNames {
		u.waitUntil(ctx, settled) // Each server has its own start-up timeout.
		switch {
		case found == nil: // A server that had failed, or needed a login, gets another try.
			_, _ = u.session.Catalog(ctx)
			settled()
		case len(starting) > 0: // One that would win a clash gets a moment.
			u.waitWhileYoung(ctx, maxHandshakeWait, func() bool { return settled() && (len(starting) == 0 || starting[0] > found.Server) })
		}
		return found
	}
	if settled() {
		return found
	}
	switch server, _ := u.splitName(name); {
	case name == mcpruntime.SearchToolName: // It comes with the first server's tools.
		u.waitUntil(ctx, settled)
	case server == "": // A gateway's tools are named for their connectors.
		u.waitWhileYoung(ctx, maxListWait, settled)
	case u.session.WaitForServer(ctx, server) == nil: // The call itself reports a failure.
		settled()
	}
	return found
}

// offersCallTool reports whether the proxy's own call_tool is listed, or will be.
func (t *tools) offersCallTool(ctx context.Context) bool {
	if t.upstream.opts.Search {
		return true
	}
	return t.upstream.sessionOptions.Dialect != nil && t.find(ctx, mcpruntime.SearchToolName).isSearch()
}

func (t *tools) call(ctx context.Context, r *request) (json.RawMessage, error) {
	if r.state.Paused != "" {
		return t.resume(ctx, r)
	}
	name, arguments := rawjson.StringAt(r.params, "name"), rawjson.Get(r.params, "arguments")
	indirect := name == callToolName && t.offersCallTool(ctx)
	if indirect {
		name, arguments = rawjson.StringAt(arguments, "name"), rawjson.Get(arguments, "arguments")
	}
	u, toolCall := t.upstream, &mcpruntime.Call{Name: name, Arguments: arguments}
	var server string
	switch tool := t.find(ctx, name); {
	case tool == nil: // The Session starts its server, or says why it cannot.
		server, _ = u.splitName(name)
		if server == "" || u.opts.PlainNames {
			return t.unknown(ctx, name, indirect)
		}
	case tool.hidden && indirect: // The client keeps it from the model, and would not see this.
		return t.unknown(ctx, name, indirect)
	default:
		if r.modern && r.header != nil && !indirect {
			if err := tool.headers.Check(r.header, arguments); err != nil {
				return nil, newError(mcp.CodeHeaderMismatch, "%v", err)
			}
		}
		server, toolCall.Name = tool.Server, tool.Name
		if tool.hidden {
			toolCall.Name, toolCall.Server, toolCall.Tool = "", tool.Server, tool.Tool.Tool
		}
	}
	toolCall.RelayRounds = u.relaysRounds(r, server)
	if len(u.sessionOptions.Meta) == 0 { // Otherwise clientMeta gives it.
		toolCall.Meta = r.upstreamMeta()
	}
	return t.forwarder.forward(ctx, r, server, func(ctx context.Context) (json.RawMessage, error) {
		res, err := u.session.CallTool(ctx, toolCall)
		if responses := rawjson.Get(r.params, "inputResponses"); err == nil && res.Paused != nil && answersAny(responses, res.Paused.InputRequests) {
			// The client has answered beforehand, as a server that keeps no state allows.
			res, err = u.session.Resume(ctx, &mcpruntime.Resumption{ID: res.Paused.ID, InputResponses: responses})
		}
		if err == nil && errors.Is(res.Err, mcpruntime.ErrNotFound) && !res.MayHaveRun && !indirect {
			return nil, invalidParams("%v", res.Err)
		}
		return t.result(ctx, r, server, res, err)
	})
}

func answersAny(responses, requests json.RawMessage) bool {
	for key := range rawjson.Members(requests) {
		if rawjson.Get(responses, key) != nil {
			return true
		}
	}
	return false
}

// resume gives a modern server the responses to its round.
func (t *tools) resume(ctx context.Context, r *request) (json.RawMessage, error) {
	return t.forwarder.forward(ctx, r, r.state.Server, func(ctx context.Context) (json.RawMessage, error) {
		res, err := t.upstream.session.Resume(ctx, &mcpruntime.Resumption{ID: r.state.Paused, InputResponses: rawjson.Get(r.params, "inputResponses")})
		if err == nil && errors.Is(res.Err, mcpruntime.ErrNotFound) {
			return nil, errStateUsed()
		}
		return t.result(ctx, r, r.state.Server, res, err)
	})
}

// unknown also says why any server that could have the tool has none.
func (t *tools) unknown(ctx context.Context, name string, asResult bool) (json.RawMessage, error) {
	err := invalidParams("there is no tool named %q", termtext.Clip(name, 256))
	for _, s := range t.upstream.session.Status() {
		if needsLogin(s) || t.upstream.opts.PlainNames && s.State == mcpruntime.StateFailed && s.Err != nil {
			err.wire.Message += "; " + t.upstream.explain(ctx, s.Name, "", s.Err)
		}
	}
	if asResult {
		return errorResult(err.Error()), nil
	}
	return nil, err
}

// result turns the outcome of a call into the client's result.
func (t *tools) result(ctx context.Context, r *request, server string, res *mcpruntime.Result, stopped error) (json.RawMessage, error) {
	u := t.upstream
	if stopped != nil {
		if ctx.Err() == nil && !errors.Is(stopped, mcpruntime.ErrClosed) { // It is the host's own code that failed.
			u.logger.Warn("a call was stopped", "error", stopped)
		}
		return errorResult("the proxy stopped the call, which may or may not have run"), nil
	}
	switch relayed := serverError(res.Err, r.modern); {
	case res.Paused != nil:
		return t.forwarder.inputRequired(r, res.Paused.InputRequests, state{Server: server, Paused: res.Paused.ID}), nil
	case relayed != nil:
		return nil, relayed
	case res.Err != nil && res.Raw == nil && !errors.Is(res.Err, mcpruntime.ErrTool):
		return errorResult(u.explain(ctx, server, res.Call.Target.Tool, res.Err)), nil
	case res.Found != nil:
		return t.searchResult(ctx, r, res.Found), nil
	}
	result, err := encodeResult(res, r.modern, len(u.sessionOptions.Hooks) > 0)
	return t.resources.renameURIs(ctx, server, result), err
}

// searchResult gives the definitions of the tools that were found, one on a line.
func (t *tools) searchResult(ctx context.Context, r *request, found []string) json.RawMessage {
	index, lines := t.index(), []string{"These tools can now be called, by their names or through " + callToolName + ":"}
	for _, name := range found {
		if tool := index.byCatalogName[name]; tool != nil {
			lines = append(lines, string(oneLine(t.define(ctx, r, tool))))
		}
	}
	return textResult(strings.Join(lines, "\n"))
}
