package proxy

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// This file has what prompts and resources have in common.

// merge makes one result of the servers' lists, under the ids that rename gives.
func (c *conversation) merge(kind *listKind, lists []*list, rename func(server, id string) string) json.RawMessage {
	var items []json.RawMessage
	owners := map[string]string{}
	for _, l := range lists {
		for _, it := range l.items {
			id := rename(l.server, it.id)
			if winner, taken := owners[id]; taken {
				c.report("two names clash", describeClash(strings.TrimSuffix(kind.capability, "s"), id, winner, l.server))
				continue
			}
			owners[id], items = l.server, append(items, rawjson.Set(it.raw, kind.id, rawjson.Quote(id)))
		}
	}
	return object(member{kind.member, array(items)})
}

func (c *conversation) complete(ctx context.Context, r *request) (json.RawMessage, error) {
	ref := rawjson.Get(r.params, "ref")
	var server, key, own string
	var err error
	switch rawjson.StringAt(ref, "type") {
	case "ref/prompt":
		key = "name"
		server, own, err = c.findPrompt(ctx, rawjson.StringAt(ref, key))
	case "ref/resource":
		var servers []string
		key = "uri"
		if servers, own, err = c.findResource(ctx, r, rawjson.StringAt(ref, key)); err == nil {
			server = servers[0]
		}
	default:
		err = invalidParams("ref.type must be ref/prompt or ref/resource")
	}
	if err != nil {
		return nil, err
	}
	params := rawjson.Set(r.params, "ref", rawjson.Set(ref, key, rawjson.Quote(own)))
	result, err := c.fetch(ctx, r, server, params, nil)
	if err != nil && isUnknownMethod(&asRPCError(err).wire) { // The proxy has offered completion for all of them.
		return json.RawMessage(`{"completion":{"values":[]}}`), nil
	}
	return result, err
}

// fetch forwards a request that changes nothing. Finish, unless nil, is applied to its final result.
func (c *conversation) fetch(ctx context.Context, r *request, server string, params json.RawMessage, finish func(context.Context, json.RawMessage) json.RawMessage) (json.RawMessage, error) {
	if r.state.Server != "" && r.state.Server != server {
		return nil, errStateUsed() // The answers are for a server that no longer has it.
	}
	var meta json.RawMessage
	for key, value := range r.upstreamMeta() {
		meta = rawjson.Set(meta, key, value)
	}
	req := &mcpruntime.Request{Server: server, Method: r.method, RelayRounds: finish != nil && c.relaysRounds(r, server)}
	if req.Params = rawjson.Set(rawjson.Set(params, "_meta", meta), "requestState", r.state.Upstream); !req.RelayRounds {
		req.Params = without(req.Params, "inputResponses")
	}
	return c.forward(ctx, r, server, func(ctx context.Context) (json.RawMessage, error) {
		result, err := c.session.Request(ctx, req)
		switch {
		case err != nil:
			return nil, c.failed(ctx, r, server, err)
		case isInputRequired(result):
			next := state{Server: server, Upstream: rawjson.Get(result, "requestState")}
			return inputRequired(rawjson.Get(result, "inputRequests"), c.proxy.sealer.seal(r, next, c.proxy.opts.Limits.AnswerTimeout)), nil
		case finish == nil:
			return result, nil
		}
		return finish(ctx, result), nil
	})
}
