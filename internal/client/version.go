package client

import (
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const firstModern = "2026-07-28"

func isModern(version string) bool { return version >= firstModern }

func isSupported(version string) bool {
	return slices.Contains(mcp.SupportedProtocolVersions(), version)
}

func latest() string { return slices.Max(mcp.SupportedProtocolVersions()) }

// LatestLegacy returns the newest version that opens with initialize.
func LatestLegacy() string {
	return slices.Max(slices.DeleteFunc(mcp.SupportedProtocolVersions(), isModern))
}

func ourVersions() string { return strings.Join(mcp.SupportedProtocolVersions(), ", ") }

// bestCommon returns the newest of theirs that we speak, or "".
func bestCommon(theirs []string) (best string) {
	for _, version := range theirs {
		if version > best && isSupported(version) {
			best = version
		}
	}
	return best
}

// offeredVersions returns the versions that an "unsupported version" error lists.
func offeredVersions(err *Error) []string {
	if rpc := rpcError(err); rpc != nil && (rpc.Code == mcp.CodeUnsupportedProtocolVersion || rpc.Code == jsonrpc.CodeInvalidParams) {
		return decodeLeniently[mcp.UnsupportedProtocolVersionData](rpc.Data).Supported
	}
	return nil
}

// isModernError reports an error that only a modern server sends.
func isModernError(err *Error) bool {
	rpc := rpcError(err)
	return rpc != nil && (rpc.Code == mcp.CodeUnsupportedProtocolVersion || rpc.Code == mcp.CodeHeaderMismatch ||
		rpc.Code == mcp.CodeMissingRequiredClientCapabilities)
}

// versionError says that the server offers theirs, which will not do.
func versionError(p plan, theirs []string) *Error {
	ours := "this client speaks " + ourVersions()
	if p.strict {
		ours = "the version is pinned to " + p.version
	}
	return &Error{Kind: KindVersion, Err: fmt.Errorf("no protocol version in common: the server offers %.40q, and %s",
		theirs[:min(len(theirs), 16)], ours)}
}
