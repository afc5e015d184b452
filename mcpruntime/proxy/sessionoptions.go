package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// fitOptions changes a copy of the host's options to suit a client that has its own model.
func fitOptions(o mcpruntime.SessionOptions, client *downstream, search bool) *mcpruntime.SessionOptions {
	o.Tenant, o.MaxResultBytes = cmp.Or(o.Tenant, client.caller.id), math.MaxInt32
	if n := o.Names; n.Scheme == "" && n.Prefix == "" {
		o.Names = toolnames.Normalizer{NoPrefix: true, MaxLength: n.MaxLength}
	}
	o.Deferral = mcpruntime.Deferral{MaxTools: -1}
	if search {
		o.Deferral.MaxBytes = 1
	}
	if o.Profile != nil && o.Profile.Meta != nil {
		o.Meta = slices.Concat([]mcpruntime.MetaFunc{o.Profile.Meta}, o.Meta)
		o.Profile = new(*o.Profile)
		o.Profile.Meta = nil
	}
	if len(o.Meta) > 0 {
		o.Meta = slices.Concat([]mcpruntime.MetaFunc{clientMeta}, o.Meta)
	}
	o.Servers = slices.Clone(o.Servers)
	for i := range o.Servers {
		fitServer(&o.Servers[i], client.canBeAsked())
	}
	return &o
}

// clientMeta gives the client's _meta ahead of the host's, which may say who is calling.
// In Call.Meta it would win.
func clientMeta(ctx context.Context, _ *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
	if c := callFrom(ctx); c != nil && c.server != "" {
		return c.first.upstreamMeta(), nil
	}
	return nil, nil
}

func fitServer(s *mcpruntime.Server, mayAsk bool) {
	s.LogLevel = cmp.Or(s.LogLevel, "debug") // Each client picks its own level from that.
	if mayAsk && s.ProtocolVersion < firstModernVersion {
		s.Sharing = mcpruntime.PerSession // A legacy server's questions name no call.
	}
	s.Tools = maps.Clone(s.Tools)
	for name, settings := range s.Tools {
		settings.MaxResultBytes = 0
		s.Tools[name] = settings
	}
}
