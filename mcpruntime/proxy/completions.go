package proxy

import (
	"context"
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// completions completes the arguments of a conversation's prompts and templates.
type completions struct {
	forwarder *forwarder
	prompts   *prompts
	resources *resources
}

func (c *completions) complete(ctx context.Context, r *request) (json.RawMessage, error) {
	server, ref, err := c.find(ctx, r, rawjson.Get(r.params, "ref"))
	if err != nil {
		return nil, err
	}
	result, err := c.forwarder.fetch(ctx, r, server, rawjson.Set(r.params, "ref", ref), nil)
	if err != nil && isUnknownMethod(&asRPCError(err).wire) { // The proxy has offered completion for all of them.
		return json.RawMessage(`{"completion":{"values":[]}}`), nil
	}
	return result, err
}

// find returns the server that a reference leads to, and its own spelling of it.
func (c *completions) find(ctx context.Context, r *request, ref json.RawMessage) (server string, own json.RawMessage, _ error) {
	switch rawjson.StringAt(ref, "type") {
	case "ref/prompt":
		server, name, err := c.prompts.find(ctx, rawjson.StringAt(ref, "name"))
		return server, rawjson.Set(ref, "name", rawjson.Quote(name)), err
	case "ref/resource":
		servers, uri, err := c.resources.find(ctx, r, rawjson.StringAt(ref, "uri"))
		if err != nil {
			return "", nil, err
		}
		return servers[0], rawjson.Set(ref, "uri", rawjson.Quote(uri)), nil
	}
	return "", nil, invalidParams("ref.type must be ref/prompt or ref/resource")
}
