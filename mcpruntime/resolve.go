package mcpruntime

import (
	"context"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// resolveTool finds a call's tool. It waits only for a server that could have it.
func resolveTool(ctx context.Context, s *Session, c *Call) (e *entry, err error) {
	find := func() bool {
		if v := s.catalog.snapshot().view; c.Name != "" {
			e = v.named(c.Name)
		} else {
			e = v.tool(c.Server, c.Tool)
		}
		return e != nil
	}
	if find() {
		return e, nil
	}
	server := c.Server
	if c.Name != "" {
		server = serverNamedIn(s, c.Name)
	}
	switch b := s.binding(server); {
	case server == "" && c.Name == "":
	case server == "":
		s.catalog.refreshStale(ctx)
		err = s.waitUntil(ctx, func() bool { return find() || !s.catalog.anyPending() })
	case c.Name == "" && b != nil && !b.server.allows(c.Tool):
	default:
		err = withLease(ctx, s, server, func(l lease) error {
			if !find() { // It may be newer than the list.
				l.binding.handle.RetryIfStale(ctx)
				l.binding.handle.AwaitRefresh(ctx)
			}
			if !find() && s.binding(server) != l.binding { // A reload replaced it between its starting and our looking.
				return pool.ErrMoved
			}
			return nil
		})
	}
	switch {
	case err != nil:
		return nil, err
	case e != nil || find():
		return e, nil
	}
	v := s.catalog.snapshot().view
	if c.Name == "" {
		return nil, missingTool(s, v, c.Server, c.Tool)
	}
	if ruling, withheld := v.withheld[toolKey{name: c.Name}]; withheld {
		return nil, ruling.refusal()
	}
	return nil, errkind.Errorf(ErrNotFound, "there is no tool named %q%s", termtext.Clip(c.Name, 256), suggestName(v, c.Name))
}

// suggestName helps a caller that used a server's own name for a tool.
func suggestName(v *view, name string) string {
	var meant []string
	for _, e := range v.callable() {
		if e.tool.Tool == name && len(meant) < 4 {
			meant = append(meant, e.tool.Name)
		}
	}
	if meant == nil {
		return ""
	}
	return "; did you mean " + strings.Join(meant, " or ") + "?"
}

// missingTool says why a view lacks a tool. One that a filter leaves out is not
// found, even if a guard withholds it too.
func missingTool(s *Session, v *view, server, tool string) error {
	if ruling, withheld := v.withheld[toolKey{server, tool}]; withheld {
		return ruling.refusal()
	}
	why := ""
	if ruling, withheld := v.screens[server].withholds(tool); withheld && s.narrowing == nil {
		why = " (" + ruling.String() + ")"
	}
	return errkind.Errorf(ErrNotFound, "server %q has no tool %q, or it is not allowed%s", termtext.Clip(server, 256), termtext.Clip(tool, 256), why)
}

// serverNamedIn returns the server whose namespace a catalog name is in, or "".
func serverNamedIn(s *Session, name string) (server string) {
	bindings := s.bindings()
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

func targetOf(s *Session, e *entry) Target {
	t := &e.tool
	target := Target{Name: t.Name, Server: t.Server, Tool: t.Tool, Title: t.Title, Source: t.Source, Connector: t.Connector, Widget: t.Widget}
	if b := s.binding(t.Server); b != nil {
		st := b.handle.State()
		target.Origin, target.Transport, target.ProtocolVersion = b.origin, transportInUse(b.server, st), st.Info.ProtocolVersion
	}
	return target
}
