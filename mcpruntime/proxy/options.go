package proxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// sessionOptions makes the host's options into those of a conversation's Session.
func sessionOptions(c *conversation, given *mcpruntime.SessionOptions) *mcpruntime.SessionOptions {
	o, p := *given, c.proxy
	capabilities, looped := markAsRelayed(c.capabilities, o.Servers)
	c.looped = looped
	if looped {
		p.opts.Logger.Warn(errLoop.Error())
		o.Servers, o.Tools = nil, nil
	}
	o.Relay = &mcpruntime.Relay{Capabilities: capabilities, Ask: c.relayRequest, Notify: c.relayNotification}
	o.Pauses = &mcpruntime.PauseOptions{Store: p.pauses, TTL: p.opts.Limits.AnswerTimeout, MaxPerTenant: p.opts.Limits.HeldCalls}
	o.Tenant, o.MaxResultBytes = cmp.Or(o.Tenant, c.caller.ID), math.MaxInt32
	if o.Prompter == nil {
		o.Prompter = elicitation.ReviewerFunc(c.prompt)
	}
	if n := o.Names; n.Scheme == "" && n.Prefix == "" {
		o.Names = toolnames.Normalizer{NoPrefix: true, MaxLength: n.MaxLength}
	}
	if o.Deferral = (mcpruntime.Deferral{MaxTools: -1}); p.opts.Search {
		o.Deferral.MaxBytes = 1
	}
	if o.Sink = c; given.Sink != nil {
		o.Sink = mcpruntime.SinkFunc(func(e mcpruntime.Event) {
			c.Emit(e)
			given.Sink.Emit(e)
		})
	}
	o.Servers = slices.Clone(o.Servers)
	for i := range o.Servers {
		fitServer(&o.Servers[i], canBeAsked(c.capabilities))
	}
	return &o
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

// viaExtension is a client capability that lists the proxies which a connection has
// come through. Unlike a variable or a header, it passes over every transport.
const (
	viaExtension = "io.github.mcpmoor/via"
	maxProxies   = 8
)

// errLoop answers all but the handshake. A client whose handshake is refused may try
// again with no capabilities, and so lose the list.
var errLoop = errors.New("the proxy is among its own servers; remove that entry from its config")

// markAsRelayed adds the proxy to a client's capabilities, unless it is there
// already. A proxy is known by its servers, so that it knows a copy of itself too.
func markAsRelayed(capabilities json.RawMessage, servers []mcpruntime.Server) (_ json.RawMessage, looped bool) {
	var d digest.Builder
	place := "extensions"
	for _, s := range servers {
		if s.ProtocolVersion != "" && s.ProtocolVersion < lastLegacyVersion { // It would not be told of extensions.
			place = "experimental"
		}
		d.Add(s.Name)
		if s.Stdio != nil {
			d.Add(s.Stdio.Command)
			d.AddList(s.Stdio.Args)
		} else if s.HTTP != nil {
			d.Add(s.HTTP.URL)
		}
	}
	self := rawjson.Quote(d.Sum().String()[:8])
	via := slices.Collect(rawjson.Elements(rawjson.Get(capabilities, place, viaExtension, "proxies")))
	if len(via) >= maxProxies || slices.ContainsFunc(via, func(other json.RawMessage) bool { return rawjson.Equal(other, self) }) {
		return capabilities, true
	}
	mark := object(member{"proxies", array(append(via, self))})
	return rawjson.Set(capabilities, place, rawjson.Set(rawjson.Get(capabilities, place), viaExtension, mark)), false
}

// relaysRounds reports whether a server's rounds may go to the client whole. Under a
// policy that declines questions, the Session must see each.
func (c *conversation) relaysRounds(r *request, server string) bool {
	i := slices.IndexFunc(c.options.Servers, func(s mcpruntime.Server) bool { return s.Name == server })
	if !r.modern || i < 0 || c.options.Sampler != nil || c.options.Roots != nil {
		return false
	}
	policy, override := c.session.Policy(), c.options.Servers[i].Policy
	return !*cmp.Or(override.NeverAsk, &policy.NeverAsk) && !*cmp.Or(override.NoElicitation, &policy.NoElicitation)
}
