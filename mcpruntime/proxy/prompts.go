package proxy

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func (c *conversation) promptName(server, name string) string {
	if c.proxy.opts.PlainNames {
		return name
	}
	return c.qualify(server, name).String()
}

func (c *conversation) listPrompts(ctx context.Context, _ *request) (json.RawMessage, error) {
	return c.merge(promptList, c.lists.get(ctx, forListing, c.session.Status(), promptList)[0], c.promptName), nil
}

// findPrompt returns the server of a prompt, and its own name for it.
func (c *conversation) findPrompt(ctx context.Context, name string) (server, own string, _ error) {
	servers, prefix := offering(c.session.Status(), "prompts"), ""
	if !c.proxy.opts.PlainNames {
		named := c.serverNamedIn(name)
		servers = slices.DeleteFunc(servers, func(s mcpruntime.ServerStatus) bool { return s.Name != named })
		prefix = c.qualify(named, "x").Namespace + "__"
	}
	for _, how := range []freshness{forRouting, forListing} {
		for _, l := range c.lists.get(ctx, how, servers, promptList)[0] {
			if i := slices.IndexFunc(l.items, func(it item) bool { return c.promptName(l.server, it.id) == name }); i >= 0 {
				return l.server, l.items[i].id, nil
			}
		}
	}
	if len(servers) == 1 { // It may not list them all, and has its own error for the rest.
		return servers[0].Name, strings.TrimPrefix(name, prefix), nil
	}
	return "", "", invalidParams("there is no prompt named %q", termtext.Clip(name, 256))
}

func (c *conversation) getPrompt(ctx context.Context, r *request) (json.RawMessage, error) {
	server, name, err := c.findPrompt(ctx, rawjson.StringAt(r.params, "name"))
	if err != nil {
		return nil, err
	}
	return c.fetch(ctx, r, server, rawjson.Set(r.params, "name", rawjson.Quote(name)), func(ctx context.Context, result json.RawMessage) json.RawMessage {
		return c.renameURIs(ctx, server, result)
	})
}
