package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/content"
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

func (c *conversation) listTools(ctx context.Context, r *request) (json.RawMessage, error) {
	// Later listings wait only for a list that is being read again.
	bounded, cancel := context.WithTimeout(ctx, max(time.Until(c.opened.Add(maxListWait)), time.Second))
	defer cancel()
	if _, err := c.session.Catalog(bounded); err != nil {
		return nil, err
	}
	var definitions []json.RawMessage
	for _, t := range c.toolIndex().listed {
		if definitions = append(definitions, c.define(ctx, r, t)); t.Name == mcpruntime.SearchToolName {
			definitions = append(definitions, json.RawMessage(callToolDefinition))
		}
	}
	return object(member{"tools", array(definitions)}), nil
}

// define returns a tool's definition for the client.
func (c *conversation) define(ctx context.Context, r *request, t *tool) json.RawMessage {
	d := rawjson.Set(t.Definition, "name", rawjson.Quote(t.name))
	if t.Description != rawjson.StringAt(d, "description") && (t.Server == "" || c.options.Dialect != nil) {
		d = rawjson.Set(d, "description", rawjson.Quote(t.Description))
	}
	d = rawjson.Set(d, "inputSchema", withDefault(t.InputSchema, text("type", "object")))
	if t.Server == "" && t.ReadOnly {
		d = rawjson.Set(d, "annotations", []byte(`{"readOnlyHint":true}`))
	}
	// The Session follows tasks, and a client would refuse a tool that demands one.
	d = edit(d, "execution", func(execution json.RawMessage) json.RawMessage {
		return edit(execution, "taskSupport", func(json.RawMessage) json.RawMessage { return rawjson.Quote("forbidden") })
	})
	if !r.modern && rawjson.StringAt(d, "outputSchema", "type") != "object" { // It would refuse the whole list.
		d = without(d, "outputSchema")
	}
	return c.renameURIs(ctx, t.Server, d)
}

func (c *conversation) callTool(ctx context.Context, r *request) (json.RawMessage, error) {
	if st := r.state; st.Paused != "" {
		return c.forward(ctx, r, st.Server, func(ctx context.Context) (json.RawMessage, error) {
			res, err := c.session.Resume(ctx, &mcpruntime.Resumption{ID: st.Paused, InputResponses: rawjson.Get(r.params, "inputResponses")})
			if err == nil && errors.Is(res.Err, mcpruntime.ErrNotFound) {
				return nil, errStateUsed()
			}
			return c.toolResult(ctx, r, res, err)
		})
	}
	name, arguments := rawjson.StringAt(r.params, "name"), rawjson.Get(r.params, "arguments")
	indirect := c.proxy.opts.Search && name == callToolName
	if indirect {
		name, arguments = rawjson.StringAt(arguments, "name"), rawjson.Get(arguments, "arguments")
	}
	toolCall := &mcpruntime.Call{Name: name, Arguments: arguments, Meta: r.upstreamMeta()}
	var server string
	switch t := c.findTool(ctx, name); {
	case t != nil && t.hidden && indirect: // The client keeps it from the model, and would not see this.
		return c.unknownTool(ctx, name, indirect)
	case t != nil:
		if r.modern && r.header != nil && !indirect {
			if err := t.headers.Check(r.header, arguments); err != nil {
				return nil, newError(mcp.CodeHeaderMismatch, "%v", err)
			}
		}
		if server, toolCall.Name = t.Server, t.Name; t.hidden {
			toolCall.Name, toolCall.Server, toolCall.Tool = "", t.Server, t.Tool.Tool
		}
	case c.proxy.opts.PlainNames:
		return c.unknownTool(ctx, name, indirect)
	default: // The Session starts its server, or says why it cannot.
		if server = c.serverNamedIn(name); server == "" {
			return c.unknownTool(ctx, name, indirect)
		}
	}
	toolCall.RelayRounds = c.relaysRounds(r, server)
	return c.forward(ctx, r, server, func(ctx context.Context) (json.RawMessage, error) {
		res, err := c.session.CallTool(ctx, toolCall)
		if responses := rawjson.Get(r.params, "inputResponses"); err == nil && res.Paused != nil && answersAny(responses, res.Paused.InputRequests) {
			// The client has answered beforehand, as a server that keeps no state allows.
			res, err = c.session.Resume(ctx, &mcpruntime.Resumption{ID: res.Paused.ID, InputResponses: responses})
		}
		if err == nil && errors.Is(res.Err, mcpruntime.ErrNotFound) && !res.MayHaveRun && !indirect {
			return nil, invalidParams("%v", res.Err)
		}
		if err == nil && res.Call.Target.Server == "" {
			res.Call.Target.Server = server
		}
		return c.toolResult(ctx, r, res, err)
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

// unknownTool also names the servers whose tools are missing for want of a login.
func (c *conversation) unknownTool(ctx context.Context, name string, asResult bool) (json.RawMessage, error) {
	err := invalidParams("there is no tool named %q", termtext.Clip(name, 256))
	for _, s := range c.session.Status() {
		if s.State == mcpruntime.StateAuthenticationRequired {
			err.wire.Message += "; " + c.explain(ctx, s.Name, "", s.Err)
		}
	}
	if asResult {
		return errorResult(err.Error()), nil
	}
	return nil, err
}

func textResult(message string) json.RawMessage {
	return object(member{"content", array([]json.RawMessage{object(text("type", "text"), text("text", message))})})
}

func errorResult(message string) json.RawMessage {
	return rawjson.Set(textResult(message), "isError", []byte("true"))
}

// toolResult turns the outcome of a call into the client's result.
func (c *conversation) toolResult(ctx context.Context, r *request, res *mcpruntime.Result, stopped error) (_ json.RawMessage, err error) {
	if stopped != nil {
		if ctx.Err() == nil && !errors.Is(stopped, mcpruntime.ErrClosed) { // It is the host's own code that failed.
			c.proxy.opts.Logger.Warn("a call was stopped", "error", stopped)
		}
		return errorResult("the proxy stopped the call, which may or may not have run"), nil
	}
	target, result := res.Call.Target, res.Raw
	switch relayed := serverError(r, res.Err); {
	case res.Paused != nil:
		sealed := c.proxy.sealer.seal(r, state{Server: target.Server, Paused: res.Paused.ID}, c.proxy.opts.Limits.AnswerTimeout)
		return inputRequired(res.Paused.InputRequests, sealed), nil
	case relayed != nil:
		return nil, relayed
	case res.Err != nil && res.Raw == nil && !errors.Is(res.Err, mcpruntime.ErrTool):
		return errorResult(c.explain(ctx, target.Server, target.Tool, res.Err)), nil
	case res.Found != nil:
		return c.searchResult(ctx, r, res.Found), nil
	case res.Raw == nil || len(c.options.Hooks) > 0 && changedByHook(res):
		if result, err = encodeResult(res); err != nil {
			return nil, err
		}
	}
	result = withDefault(result, member{"content", []byte("[]")})
	if structured := rawjson.Get(result, "structuredContent"); !r.modern && structured != nil && !rawjson.IsObject(structured) {
		// The legacy protocol has only objects there. Full has the value as text.
		res.Structured = nil
		if result, err = encodeResult(res); err != nil {
			return nil, err
		}
	}
	return c.renameURIs(ctx, target.Server, result), nil
}

// changedByHook reports whether a Result says other than its Raw, which must then not be sent.
func changedByHook(res *mcpruntime.Result) bool {
	d := content.Decode(res.Raw)
	return d.IsError != (res.Err != nil) || !rawjson.Equal(d.Structured, res.Structured) || !rawjson.Equal(d.Meta, res.Meta) || !reflect.DeepEqual(d.Blocks, res.Full)
}

func encodeResult(res *mcpruntime.Result) (json.RawMessage, error) {
	return json.Marshal(struct {
		Content    []mcp.Content   `json:"content"`
		Structured json.RawMessage `json:"structuredContent,omitempty"`
		IsError    bool            `json:"isError,omitempty"`
		Meta       json.RawMessage `json:"_meta,omitempty"`
	}{append([]mcp.Content{}, res.Full...), res.Structured, res.Err != nil, res.Meta})
}

// searchResult gives the definitions of the tools that were found, one on a line.
func (c *conversation) searchResult(ctx context.Context, r *request, found []string) json.RawMessage {
	index, lines := c.toolIndex(), []string{"These tools can now be called, by their names or through " + callToolName + ":"}
	for _, name := range found {
		meant, _ := index.catalog.Lookup(name)
		for _, t := range []*tool{index.byName[name], index.byName[meant.Tool]} {
			if t != nil && t.Name == name {
				lines = append(lines, string(oneLine(c.define(ctx, r, t))))
				break
			}
		}
	}
	return textResult(strings.Join(lines, "\n"))
}
