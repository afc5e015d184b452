package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

// enterTurn notes a call's turn, and returns the default for an empty one.
func enterTurn(s *Session, turnID string) string {
	// The history alone knows of turns that the host began, restored or rolled back.
	for holder := s; turnID == "" && holder != nil; holder = holder.parent {
		turnID = holder.history.LatestTurn()
	}
	turnID = cmp.Or(turnID, "initial")
	s.history.BeginTurn(turnID)
	return turnID
}

// recordSource attributes a request that is about to be sent. What a subagent
// takes in flows to its parent, so each ancestor records it in its own turn.
func recordSource(s *Session, server *Server, tool, connectorID, turnID string) {
	source := history.Source{
		Server: server.Name, Tool: tool, ConnectorID: connectorID, PluginID: server.Source.PluginID,
		TurnID: turnID, InternalContent: server.InternalContent,
	}
	s.history.RecordSource(source)
	for p := s.parent; p != nil; p = p.parent {
		source.TurnID = enterTurn(p, "")
		p.history.RecordSource(source)
	}
}

// serversRead returns the servers that a conversation has taken anything from. A
// subagent has its ancestors' too, since they wrote its task.
func serversRead(s *Session) (servers []string, complete bool) {
	servers, complete = s.history.Servers()
	for p := s.parent; p != nil; p = p.parent {
		more, known := p.history.Servers()
		servers, complete = append(servers, more...), complete && known
	}
	return servers, complete
}

func recordOrigin(s *Session, e *entry, call *Call) {
	t := &e.tool
	if t.Widget == "" {
		return
	}
	origin := history.Origin{
		CallID: call.ID, TurnID: call.TurnID, Server: t.Server, Tool: t.Tool,
		ConnectorID: t.Connector.ID, Account: t.Connector.Account, URI: t.Widget,
	}
	for _, key := range s.opts.Profile.ToolKeys.Account {
		if value := rawjson.Get(call.Arguments, key); value != nil {
			named, ok := rawjson.String(value)
			origin.AmbiguousAccount = origin.AmbiguousAccount || !ok || named != t.Connector.Account
		}
	}
	s.history.RecordOrigin(origin)
}

// readWidget is Session.ReadWidget.
func readWidget(ctx context.Context, s *Session, callID, uri string) (json.RawMessage, error) {
	r := &run{s: s}
	ctx, err := s.life.begin(ctx, &r.activity, newWork)
	if err != nil {
		return nil, err
	}
	defer r.activity.end()
	origin, known := s.history.Origin(callID)
	if b := s.binding(origin.Server); !known || origin.URI != uri || origin.AmbiguousAccount || b == nil || b.server.Disabled {
		_, err := s.history.AuthorizeRead(callID, uri, nil) // It refuses, and says why.
		return nil, err
	}
	req := &Request{Server: origin.Server, Method: "resources/read", Params: rawjson.Set(nil, "uri", rawjson.Quote(uri))}
	return sendRead(ctx, s, req, func(l lease) (map[string]json.RawMessage, error) {
		e := s.catalog.snapshot().view.tool(origin.Server, origin.Tool)
		if _, err := s.history.AuthorizeRead(callID, uri, func(o history.Origin) bool {
			return o == origin && e != nil && e.tool.Connector.ID == o.ConnectorID && e.tool.Connector.Account == o.Account
		}); err != nil {
			return nil, err
		}
		r.info = &CallInfo{ID: callID, TurnID: origin.TurnID, Target: targetOf(s, e)}
		return requestMeta(ctx, s, &Call{ID: callID, TurnID: origin.TurnID, Name: e.tool.Name, Server: origin.Server, Tool: origin.Tool, run: r}, l, e)
	})
}

// HistoryItem returns the record of a call for a stored conversation, given the
// Result that the Session returned or put in an event. It holds a
// [history.Preview] of the whole result, as hooks left it. A paused call is in
// progress. Arguments that are not JSON are kept as a string.
func (r *Result) HistoryItem() history.Item {
	item := history.Item{ID: r.CallID, Status: history.ItemCompleted}
	if c := r.Call; c != nil {
		t := &c.Target
		item.TurnID, item.Server, item.Tool, item.ConnectorID, item.WidgetURI = c.TurnID, t.Server, t.Tool, t.Connector.ID, t.Widget
		if item.Tool == "" { // The model named no known tool.
			item.Tool = t.Name
		}
		if json.Valid(c.Arguments) {
			item.Arguments = slices.Clone(c.Arguments)
		} else if len(c.Arguments) > 0 {
			item.Arguments = rawjson.Quote(string(c.Arguments))
		}
	}
	if errors.Is(r.Err, ErrPaused) {
		item.Status = history.ItemInProgress
		return item
	}
	if r.Err != nil {
		item.Status, item.Error = history.ItemFailed, r.Err.Error()
	}
	blocks := r.Full
	if blocks == nil {
		blocks = r.Content
	}
	if r.Err == nil || errors.Is(r.Err, ErrTool) {
		item.Result, _ = history.Preview(resultJSON(r, blocks), nil)
	}
	return item
}

// resultJSON writes a result in the protocol's form. It leaves out what is not JSON.
func resultJSON(r *Result, blocks []mcp.Content) json.RawMessage {
	out := []byte(`{"content":[`)
	for _, block := range blocks {
		if encoded, err := json.Marshal(block); err == nil {
			if out[len(out)-1] != '[' {
				out = append(out, ',')
			}
			out = append(out, encoded...)
		}
	}
	out = append(out, ']')
	if json.Valid(r.Structured) {
		out = append(append(out, `,"structuredContent":`...), r.Structured...)
	}
	if json.Valid(r.Meta) {
		out = append(append(out, `,"_meta":`...), r.Meta...)
	}
	if r.Err != nil {
		out = append(out, `,"isError":true`...)
	}
	return append(out, '}')
}

// inlineMark returns the Meta for a copy of a result that keeps only its text.
// Any _meta counts, since it may name a widget.
func inlineMark(r *Result) json.RawMessage {
	rich := r.Structured != nil || r.Meta != nil || slices.ContainsFunc(r.Full, func(block mcp.Content) bool {
		text, ok := block.(*mcp.TextContent)
		return !ok || text.Annotations != nil
	})
	if !rich {
		return nil
	}
	return rawjson.Set(nil, history.InlineKey, []byte("true"))
}
