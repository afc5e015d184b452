package proxy

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// prompts serves a conversation's prompts, which are named as tools are.
type prompts struct {
	upstream  *upstream
	forwarder *forwarder
	lists     *lists
	resources *resources
}

func (p *prompts) list(ctx context.Context, _ *request) (json.RawMessage, error) {
	found := p.lists.get(ctx, forListing, p.upstream.offering("prompts"), promptList)
	return p.lists.merge(promptList, found[0], p.clientName), nil
}

func (p *prompts) get(ctx context.Context, r *request) (json.RawMessage, error) {
	server, name, err := p.find(ctx, rawjson.StringAt(r.params, "name"))
	if err != nil {
		return nil, err
	}
	return p.forwarder.fetch(ctx, r, server, rawjson.Set(r.params, "name", rawjson.Quote(name)), func(ctx context.Context, result json.RawMessage) json.RawMessage {
		return p.resources.renameURIs(ctx, server, result)
	})
}

func (p *prompts) clientName(server, name string) string {
	if p.upstream.opts.PlainNames {
		return name
	}
	return p.upstream.qualify(server, name).String()
}

// find returns the server of a prompt, and its own name for it.
func (p *prompts) find(ctx context.Context, name string) (server, own string, _ error) {
	servers, unqualified := p.upstream.offering("prompts"), name
	if !p.upstream.opts.PlainNames {
		server, unqualified = p.upstream.splitName(name)
		servers = slices.DeleteFunc(servers, func(s mcpruntime.ServerStatus) bool { return s.Name != server })
	}
	for _, how := range []freshness{forRouting, forListing} {
		for _, l := range p.lists.get(ctx, how, servers, promptList)[0] {
			if i := slices.IndexFunc(l.items, func(it item) bool { return p.clientName(l.server, it.id) == name }); i >= 0 {
				return l.server, l.items[i].id, nil
			}
		}
	}
	if len(servers) == 1 { // It may not list them all, and has its own error for the rest.
		return servers[0].Name, unqualified, nil
	}
	return "", "", invalidParams("there is no prompt named %q", termtext.Clip(name, 256))
}
