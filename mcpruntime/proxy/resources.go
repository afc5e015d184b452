package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// codeLegacyNotFound is the legacy protocol's code for a resource that does not exist.
const codeLegacyNotFound = -32002

func (c *conversation) directory(ctx context.Context, how freshness) *directory {
	found := c.lists.get(ctx, how, c.session.Status(), resourceList, templateList)
	return &directory{resources: found[0], templates: found[1], links: &c.links, plain: c.proxy.opts.PlainNames}
}

func (c *conversation) listResources(ctx context.Context, _ *request) (json.RawMessage, error) {
	d := c.directory(ctx, forListing)
	return c.merge(resourceList, d.resources, d.clientURI), nil
}

func (c *conversation) listTemplates(ctx context.Context, _ *request) (json.RawMessage, error) {
	d := c.directory(ctx, forListing)
	return c.merge(templateList, d.templates, d.clientTemplate), nil
}

// findResource returns the servers to try for a URI or a template, and their own spelling of it.
func (c *conversation) findResource(ctx context.Context, r *request, uri string) (servers []string, own string, _ error) {
	candidates := offering(c.session.Status(), "resources")
	for _, s := range candidates {
		if own, ok := unqualifyURI(s.Name, uri); ok && !c.proxy.opts.PlainNames {
			return []string{s.Name}, own, nil
		}
	}
	if len(candidates) == 1 {
		return []string{candidates[0].Name}, uri, nil
	}
	var d *directory
	for _, how := range []freshness{forRouting, forListing} {
		d = c.directory(ctx, how)
		switch owners := d.owners(uri); {
		case len(owners) == 1 || len(owners) > 1 && d.plain:
			return owners[:1], uri, nil
		case len(owners) > 1:
			for i, server := range owners {
				owners[i] = qualifyURI(server, uri)
			}
			return nil, "", resourceNotFound(r, uri, "; several servers have it, so ask for "+strings.Join(owners, " or "))
		}
	}
	// A server need not list all that it has.
	for _, s := range offering(c.session.Status(), "resources") {
		if s.State == mcpruntime.StateConnected && d.mayHave(s.Name, uri) {
			servers = append(servers, s.Name)
		}
	}
	if servers == nil {
		return nil, "", resourceNotFound(r, uri, "")
	}
	return servers, uri, nil
}

func resourceNotFound(r *request, uri, advice string) *rpcError {
	err := invalidParams("there is no resource %q%s", termtext.Clip(uri, 1<<10), advice).withData(object(text("uri", uri)))
	if !r.modern {
		err.wire.Code = codeLegacyNotFound
	}
	return err
}

func (c *conversation) readResource(ctx context.Context, r *request) (result json.RawMessage, _ error) {
	uri := rawjson.StringAt(r.params, "uri")
	servers, own, err := c.findResource(ctx, r, uri)
	if slices.Contains(servers, r.state.Server) {
		servers = []string{r.state.Server}
	}
	for _, server := range servers {
		result, err = c.fetch(ctx, r, server, rawjson.Set(r.params, "uri", rawjson.Quote(own)), func(ctx context.Context, result json.RawMessage) json.RawMessage {
			if rawjson.Get(r.params, "inputResponses") != nil { // It depends on the answers.
				result = without(result, "ttlMs")
			}
			rename := c.renamer(ctx, server)
			return rewriteURIs(result, func(found string) string {
				if found == own {
					return uri
				}
				return rename(found)
			})
		})
		if err == nil {
			break
		}
	}
	return result, err
}

// renameURIs gives the URIs in a server's result or definition their spelling for the client.
func (c *conversation) renameURIs(ctx context.Context, server string, value json.RawMessage) json.RawMessage {
	if server == "" || !bytes.Contains(value, []byte(`"uri"`)) && !bytes.Contains(value, []byte(`"ui:`)) {
		return value
	}
	return rewriteURIs(value, c.renamer(ctx, server))
}

// renamer reads the servers' lists only once it is given a URI that could clash.
func (c *conversation) renamer(ctx context.Context, server string) func(uri string) string {
	var d *directory
	return func(uri string) string {
		if d == nil {
			others := offering(c.session.Status(), "resources")
			if len(others) < 2 || !slices.ContainsFunc(others, func(s mcpruntime.ServerStatus) bool { return s.Name == server }) {
				return uri
			}
			d = c.directory(ctx, forRouting)
		}
		return d.clientURI(server, uri)
	}
}

// rewriteURIs changes the URIs wherever the protocol has them: in contents, links and
// embedded resources, and those of widgets in _meta.
func rewriteURIs(value json.RawMessage, rename func(string) string) json.RawMessage {
	uri := func(quoted json.RawMessage) json.RawMessage {
		if old, ok := rawjson.String(quoted); ok {
			return rawjson.Quote(rename(old))
		}
		return quoted
	}
	resource := func(obj json.RawMessage) json.RawMessage { return edit(obj, "uri", uri) }
	block := func(obj json.RawMessage) json.RawMessage { return edit(resource(obj), "resource", resource) }
	widgets := func(obj json.RawMessage) json.RawMessage {
		for key, quoted := range rawjson.Members(obj) {
			if s, _ := rawjson.String(quoted); strings.HasPrefix(s, "ui://") {
				obj = rawjson.Set(obj, key, uri(quoted))
			}
		}
		return obj
	}
	value = editEach(editEach(value, "contents", resource), "content", block)
	value = editEach(value, "messages", func(message json.RawMessage) json.RawMessage { return edit(message, "content", block) })
	return edit(value, "_meta", func(meta json.RawMessage) json.RawMessage { return edit(widgets(meta), "ui", widgets) })
}
