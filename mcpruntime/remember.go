package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

// History returns the conversation's record, for its attribution, and to begin,
// roll back or fork turns. To resume from a checkpoint use [Session.Restore],
// which updates the catalog too.
func (s *Session) History() *history.Recorder { return s.history }

// Checkpoint returns what must survive compaction, a restart or a fork:
// attribution, widgets' origins and the tools found by search. The format is
// versioned, and later releases read it.
func (s *Session) Checkpoint() ([]byte, error) { return s.history.Checkpoint() }

// Restore resumes from a checkpoint. One that is invalid, oversized, newer or
// another tenant's is refused whole: the Session stays usable, and its
// attribution records that its past is unknown. Pass nil for a resumed
// conversation that has no checkpoint.
func (s *Session) Restore(checkpoint []byte) error {
	defer s.catalogMayHaveChanged()
	return s.history.Restore(checkpoint)
}

// enterTurn notes a call's turn, and returns the default for an empty one.
func (s *Session) enterTurn(turnID string) string {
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
func (s *Session) recordSource(server *Server, tool, connectorID, turnID string) {
	source := history.Source{
		Server: server.Name, Tool: tool, ConnectorID: connectorID, PluginID: server.Source.PluginID,
		TurnID: turnID, InternalContent: server.InternalContent,
	}
	s.history.RecordSource(source)
	for p := s.parent; p != nil; p = p.parent {
		source.TurnID = p.enterTurn("")
		p.history.RecordSource(source)
	}
}

func (s *Session) recordOrigin(e *entry, call *Call) {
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

// ReadWidget reads the widget that an earlier call produced, and returns the
// resources/read result. That call alone authorizes the read: it must have
// produced exactly this URI, for an unambiguous account, and its tool must still
// be present and allowed. Otherwise the error is one of package history's.
func (s *Session) ReadWidget(ctx context.Context, callID, uri string) (json.RawMessage, error) {
	r := &run{}
	ctx, err := s.begin(ctx, &r.activity, true)
	if err != nil {
		return nil, err
	}
	defer r.end()
	origin, known := s.history.Origin(callID)
	if b := s.binding(origin.Server); !known || origin.URI != uri || origin.AmbiguousAccount || b == nil || b.server.Disabled {
		_, err := s.history.AuthorizeRead(callID, uri, nil) // It refuses, and says why.
		return nil, err
	}

	req := &Request{Server: origin.Server, Method: "resources/read", Params: rawjson.Set(nil, "uri", rawjson.Quote(uri))}
	return s.request(ctx, req, func(l lease) (map[string]json.RawMessage, error) {
		e := s.snapshot().view.byTool[toolKey{origin.Server, origin.Tool}]
		if _, err := s.history.AuthorizeRead(callID, uri, func(o history.Origin) bool {
			return o == origin && e != nil && e.tool.Connector.ID == o.ConnectorID && e.tool.Connector.Account == o.Account
		}); err != nil {
			return nil, err
		}
		r.info = CallInfo{ID: callID, TurnID: origin.TurnID, Target: s.targetOf(e)}
		return s.requestMeta(ctx, &Call{ID: callID, TurnID: origin.TurnID, Name: e.tool.Name, Server: origin.Server, Tool: origin.Tool, run: r}, l, e)
	})
}
