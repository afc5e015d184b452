package config

import (
	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// readApps merges a file's connector policy into the gateway's, key by key. A
// connector whose policy cannot be understood is switched off; if that is the
// default policy, all are.
func (l *loader) readApps(src *source) {
	apps := src.root.Member("apps")
	if apps.Value == nil || isEntry(apps.Value) || src.dialect != Codex && src.dialect != Generic {
		return
	}
	if l.config.Gateway == nil {
		l.config.Gateway = &mcpruntime.Gateway{Connectors: map[string]mcpruntime.ConnectorPolicy{}}
		l.brokenApps = map[string]bool{}
	}
	g := l.config.Gateway
	all := &entry{loader: l, src: src}
	all.at(apps, all.each(func(id string, v *configdoc.Value) error {
		if id == "_default" {
			return all.object(all.connectorFields(&g.Default)...)(v)
		}
		one := &entry{loader: l, src: src, line: all.line, key: all.key}
		policy := g.Connectors[id]
		if err := one.object(append(one.connectorFields(&policy), one.connectorToolFields(&policy)...)...)(v); err != nil {
			one.fail(err)
		}
		if one.server.Err != nil {
			l.brokenApps[id] = true
		}
		if l.brokenApps[id] {
			policy.Enabled = new(false)
		}
		g.Connectors[id] = policy
		return nil
	}))
	if all.server.Err != nil {
		g.Allow = []string{}
	}
}

func asSwitch(v *configdoc.Value) (*bool, error) {
	on, err := asBool(v)
	return &on, err
}

func (e *entry) connectorFields(p *mcpruntime.ConnectorPolicy) []field {
	return []field{
		{names: "enabled", read: set(&p.Enabled, asSwitch), restricts: true},
		{names: "destructive_enabled", read: set(&p.Destructive, asSwitch), restricts: true},
		{names: "open_world_enabled", read: set(&p.OpenWorld, asSwitch), restricts: true},
		{names: "default_tools_approval_mode", read: set(&p.Approval, asMode), restricts: true},
		{names: "approvals_reviewer", restricts: true, read: set(&p.AutoReview, func(v *configdoc.Value) (*bool, error) {
			reviewer, err := asChoice(v, "user", "auto_review")
			return new(reviewer == "auto_review"), err
		})},
	}
}

func (e *entry) connectorToolFields(p *mcpruntime.ConnectorPolicy) []field {
	return []field{
		{names: "default_tools_enabled", read: set(&p.ToolsEnabled, asSwitch), restricts: true},
		{names: "tools", restricts: true, read: e.each(func(name string, v *configdoc.Value) error {
			tool := p.Tools[name]
			err := e.object(
				field{names: "enabled", read: set(&tool.Enabled, asSwitch), restricts: true},
				field{names: "approval_mode", read: set(&tool.Approval, asMode), restricts: true},
			)(v)
			if p.Tools == nil {
				p.Tools = map[string]mcpruntime.ConnectorTool{}
			}
			p.Tools[name] = tool
			return err
		})},
	}
}
