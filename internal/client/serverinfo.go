package client

import (
	"bytes"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// maxServerInfoValues bounds what is decoded of a server's description of
// itself. An empty icon is 3 bytes of JSON, and 72 once decoded.
const maxServerInfoValues = 1000

// openingResult is the result of either opening request. What can hold many values stays raw.
type openingResult struct {
	ProtocolVersion   string
	SupportedVersions json.RawMessage
	Capabilities      json.RawMessage
	Instructions      string
	ServerInfo        json.RawMessage
	Meta              json.RawMessage `json:"_meta"`
}

// describe fills in info, for a connection at the given version.
func (g *openingResult) describe(info *Info, version string) {
	info.ProtocolVersion, info.Modern, info.Instructions = version, isModern(version), g.Instructions
	server := rawjson.Get(g.Meta, mcp.MetaKeyServerInfo)
	if server == nil {
		server = g.ServerInfo
	}
	if bytes.Count(server, []byte(",")) < maxServerInfoValues {
		info.Server = decodeLeniently[mcp.Implementation](server)
	} else {
		named := decodeLeniently[struct{ Name, Title, Version string }](server)
		info.Server = mcp.Implementation{Name: named.Name, Title: named.Title, Version: named.Version}
	}
	if info.Capabilities = g.Capabilities; !rawjson.IsObject(g.Capabilities) {
		info.Capabilities = json.RawMessage("{}")
	}
}
