package proxy

import (
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// viaExtension is a client capability that lists the proxies which a connection has
// come through. Unlike a variable or a header, it passes over every transport.
const (
	viaExtension = "io.github.mcpmoor/via"
	maxProxies   = 8
)

// errLoop answers all but the handshake. A client whose handshake is refused may try
// again with no capabilities, and so lose the list. An internal error would be retried.
var errLoop = newError(jsonrpc.CodeInvalidRequest, "the proxy is among its own servers; remove that entry from its config")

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
