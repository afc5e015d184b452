package mcpruntime

import (
	"context"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// resolve finds the call's tool. It waits only for a server that could have it.
func (r *run) resolve(ctx context.Context) error {
	s, c := r.s, &r.call
	find := func() bool {
		if v := s.snapshot().view; c.Name != "" {
			r.entry = v.byName[c.Name]
		} else {
			r.entry = v.byTool[toolKey{c.Server, c.Tool}]
		}
		return r.entry != nil
	}
	if !find() {
		if err := r.waitForTool(ctx, find); err != nil {
			return err
		}
	}
	r.info.Target = s.targetOf(r.entry)
	return nil
}

func (r *run) waitForTool(ctx context.Context, find func() bool) error {
	s, c := r.s, &r.call
	server := c.Server
	if c.Name != "" {
		server = s.serverNamedIn(c.Name)
	}
	switch b := s.binding(server); {
	case server == "" && c.Name == "":
	case server == "":
		if err := s.waitUntil(ctx, func() bool { return find() || !s.anyPending() }); err != nil {
			return err
		}
	case c.Name == "" && b != nil && !b.server.allows(c.Tool):
	default:
		// A reload may replace the server between its starting and our looking.
		for range maxMoves {
			l, err := s.lease(ctx, server)
			if err != nil {
				return err
			}
			found := find()
			l.conn.release()
			if found || s.binding(server) == l.binding {
				break
			}
		}
	}
	if r.entry != nil || find() {
		return nil
	}
	if c.Name != "" {
		return failf(ErrNotFound, "there is no tool named %q%s", termtext.Clip(c.Name, 256), s.snapshot().view.suggest(c.Name))
	}
	return noSuchTool(c.Server, c.Tool)
}

// suggest helps a caller that used a server's own name for a tool.
func (v *view) suggest(name string) string {
	var meant []string
	for _, e := range v.callable {
		if e.tool.Tool == name && len(meant) < 4 {
			meant = append(meant, e.tool.Name)
		}
	}
	if meant == nil {
		return ""
	}
	return "; did you mean " + strings.Join(meant, " or ") + "?"
}

func noSuchTool(server, tool string) error {
	return failf(ErrNotFound, "server %q has no tool %q, or it is not allowed", termtext.Clip(server, 256), termtext.Clip(tool, 256))
}

// serverNamedIn returns the server whose namespace a catalog name is in, or "".
func (s *Session) serverNamedIn(name string) (server string) {
	bindings := s.visibleBindings()
	ids := make([]toolnames.ID, len(bindings))
	for i, b := range bindings {
		ids[i] = toolnames.ID{Server: b.server.Name, Tool: "x"}
	}
	longest := 0
	for i, n := range s.opts.Names.Names(ids) {
		if len(n.Namespace) > longest && strings.HasPrefix(name, n.Namespace+"__") {
			server, longest = ids[i].Server, len(n.Namespace)
		}
	}
	return server
}

func (s *Session) targetOf(e *entry) Target {
	t := &e.tool
	target := Target{Name: t.Name, Server: t.Server, Tool: t.Tool, Title: t.Title, Source: t.Source, Connector: t.Connector, Widget: t.Widget}
	if b := s.binding(t.Server); b != nil {
		if c := b.conn.Load(); c != nil {
			st := c.state()
			target.Origin, target.Transport, target.ProtocolVersion = c.origin, st.transport(b.server), st.info.ProtocolVersion
		}
	}
	return target
}
