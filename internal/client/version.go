package client

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	firstModern = "2026-07-28"
	// maxVersions bounds how many of a server's versions are read.
	maxVersions = 1000

	codeUnsupportedVersion = mcp.CodeUnsupportedProtocolVersion
)

func isModern(version string) bool { return version >= firstModern }

func isSupported(version string) bool {
	return slices.Contains(mcp.SupportedProtocolVersions(), version)
}

func latest() string { return slices.Max(mcp.SupportedProtocolVersions()) }

func isLegacy(version string) bool { return isSupported(version) && !isModern(version) }

// legacyVersions returns the versions that open with initialize, newest first.
func legacyVersions() []string {
	versions := slices.DeleteFunc(mcp.SupportedProtocolVersions(), isModern)
	slices.SortFunc(versions, func(a, b string) int { return strings.Compare(b, a) })
	return versions
}

// latestLegacy returns the newest version that opens with initialize.
func latestLegacy() string { return legacyVersions()[0] }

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

// readVersions returns the first strings of a JSON array.
func readVersions(list json.RawMessage) (versions []string) {
	for value := range rawjson.Elements(list) {
		if version, ok := rawjson.String(value); ok {
			if versions = append(versions, version); len(versions) == maxVersions {
				break
			}
		}
	}
	return versions
}

// offeredVersions returns the versions that an "unsupported version" error lists.
func offeredVersions(err *Error) []string {
	if rpc := rpcError(err); rpc != nil && (rpc.Code == codeUnsupportedVersion || rpc.Code == jsonrpc.CodeInvalidParams) {
		return readVersions(rawjson.Get(rpc.Data, "supported"))
	}
	return nil
}

// isModernError reports an error that only a modern server sends.
func isModernError(err *Error) bool {
	rpc := rpcError(err)
	return rpc != nil && (rpc.Code == codeUnsupportedVersion || rpc.Code == mcp.CodeHeaderMismatch ||
		rpc.Code == mcp.CodeMissingRequiredClientCapabilities)
}

// versionError says that the server offers theirs, which will not do.
func versionError(pin string, theirs []string) *Error {
	ours := "this client speaks " + ourVersions()
	if pin != "" {
		ours = "the version is pinned to " + pin
	}
	return &Error{Kind: KindVersion, Err: fmt.Errorf("no protocol version in common: the server offers %.40q, and %s",
		theirs[:min(len(theirs), 16)], ours)}
}
