package proxy

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

const (
	firstModernVersion = "2026-07-28"
	lastLegacyVersion  = "2025-11-25"
)

func isLegacyVersion(version string) bool {
	return version < firstModernVersion && slices.Contains(mcp.SupportedProtocolVersions(), version)
}

// claimedVersion returns the version in a message's _meta, unless that is a legacy one.
func claimedVersion(meta json.RawMessage) string {
	version := rawjson.StringAt(meta, mcp.MetaKeyProtocolVersion)
	if isLegacyVersion(version) {
		return ""
	}
	return version
}

func unsupportedVersion(version string) *rpcError {
	data, _ := json.Marshal(mcp.UnsupportedProtocolVersionData{Supported: mcp.SupportedProtocolVersions(), Requested: termtext.Clip(version, 64)}) // only strings
	return newError(mcp.CodeUnsupportedProtocolVersion, "unsupported protocol version").withData(data).withStatus(http.StatusBadRequest)
}
