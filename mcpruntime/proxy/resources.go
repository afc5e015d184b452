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

// resources serves a conversation's resources and templates, and spells their URIs for the client.
type resources struct {
	upstream  *upstream
	forwarder *forwarder
	lists     *lists
	links     links
}

func (s *resources) directory(ctx context.Context, how freshness) *directory {
	found := s.lists.get(ctx, how, s.upstream.offering("resources"), resourceList, templateList)
	return &directory{resources: found[0], templates: found[1], links: &s.links, plain: s.upstream.opts.PlainNames}
}

func (s *resources) list(ctx context.Context, _ *request) (json.RawMessage, error) {
	d := s.directory(ctx, forListing)
	return s.lists.merge(resourceList, d.resources, d.clientURI), nil
}

func (s *resources) listTemplates(ctx context.Context, _ *request) (json.RawMessage, error) {
	d := s.directory(ctx, forListing)
	return s.lists.merge(templateList, d.templates, d.clientTemplate), nil
}

// find returns the servers to try for a URI or a template, and their own spelling of it.
func (s *resources) find(ctx context.Context, r *request, uri string) (servers []string, own string, _ error) {
	candidates := s.upstream.offering("resources")
	for _, server := range candidates {
		if own, ok := unqualifyURI(server.Name, uri); ok && !s.upstream.opts.PlainNames {
			return []string{server.Name}, own, nil
		}
	}
	if len(candidates) == 1 {
		return []string{candidates[0].Name}, uri, nil
	}
	var d *directory
	for _, how := range []freshness{forRouting, forListing} {
		d = s.directory(ctx, how)
		switch owners := d.owners(uri); {
		case len(owners) == 1 || len(owners) > 1 && d.plain:
			return owners[:1], uri, nil
		case len(owners) > 1 && isWebURL(uri):
			return owners, uri, nil
		case len(owners) > 1:
			for i, server := range owners {
				owners[i] = qualifyURI(server, uri)
			}
			return nil, "", resourceNotFound(r, uri, "; several servers have it, so ask for "+strings.Join(owners, " or "))
		}
	}
	// A server need not list all that it has.
	for _, server := range s.upstream.offering("resources") {
		if server.State == mcpruntime.StateConnected && d.mayHave(server.Name, uri) {
			servers = append(servers, server.Name)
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

func (s *resources) read(ctx context.Context, r *request) (result json.RawMessage, _ error) {
	uri := rawjson.StringAt(r.params, "uri")
	servers, own, err := s.find(ctx, r, uri)
	if slices.Contains(servers, r.state.Server) {
		servers = []string{r.state.Server}
	}
	for _, server := range servers {
		result, err = s.forwarder.fetch(ctx, r, server, rawjson.Set(r.params, "uri", rawjson.Quote(own)), func(ctx context.Context, result json.RawMessage) json.RawMessage {
			if rawjson.Get(r.params, "inputResponses") != nil { // It depends on the answers.
				result = without(result, "ttlMs")
			}
			rename := s.renamer(ctx, server)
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
func (s *resources) renameURIs(ctx context.Context, server string, value json.RawMessage) json.RawMessage {
	if server == "" || !bytes.Contains(value, []byte(`"uri"`)) && !bytes.Contains(value, []byte(`"ui:`)) {
		return value
	}
	return rewriteURIs(value, s.renamer(ctx, server))
}

// renamer reads the servers' lists only once it is given a URI that could clash.
func (s *resources) renamer(ctx context.Context, server string) func(uri string) string {
	var d *directory
	return func(uri string) string {
		if d == nil {
			all := s.upstream.offering("resources")
			hasResources := slices.ContainsFunc(all, func(status mcpruntime.ServerStatus) bool { return status.Name == server })
			if !hasResources || len(all) < 2 && !isQualified(uri) {
				return uri
			}
			d = s.directory(ctx, forRouting)
		}
		return d.clientURI(server, uri)
	}
}
