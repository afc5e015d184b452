package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"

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

// recordSource attributes a request that is about to be sent.
func recordSource(s *Session, server *Server, tool, connectorID, turnID string) {
	source := history.Source{
		Server: server.Name, Tool: tool, ConnectorID: connectorID, PluginID: server.Source.PluginID,
		TurnID: turnID, InternalContent: server.InternalContent,
	}
	s.history.RecordSource(source)
	recordInAncestors(s, source)
}

// recordInAncestors records a subagent's source in each ancestor's own turn, since
// what a subagent takes in flows to its parent.
func recordInAncestors(s *Session, source history.Source) {
	for p := s.parent; p != nil; p = p.parent {
		source.TurnID = enterTurn(p, "")
		p.history.RecordSource(source)
	}
}

// restore is Session.Restore. What a subagent read before its checkpoint flows to
// its ancestors as its later calls do, and so does a past that is unknown.
func restore(s *Session, checkpoint []byte) error {
	defer s.catalog.invalidate()
	err := s.history.Restore(checkpoint)
	restored, outside := s.history.Attribution(), s.history.HasOutsideContent()
	for _, source := range restored.Sources {
		source.InternalContent = !outside
		recordInAncestors(s, source)
	}
	if restored.Status == history.StatusError {
		unknown, _ := json.Marshal(history.Attribution{Status: restored.Status, ErrorReason: restored.ErrorReason}) // two strings
		for p := s.parent; p != nil; p = p.parent {
			_ = p.history.ImportAttribution(unknown) // Refusing it would put the attribution in error too.
		}
	}
	return err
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
