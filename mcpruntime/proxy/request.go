package proxy

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

const keyLogLevel = mcp.MetaKeyLogLevel //nolint:staticcheck // deprecated, but clients still send it

// source is where some messages came from, and where what they bring goes.
type source struct {
	caller       caller
	peer         *peer         // nil for a modern client on HTTP
	conversation *conversation // set for a legacy client's HTTP session, which keeps it open
	header       http.Header   // nil on stdio
	out          *outbox
}

// request is one request from a client.
type request struct {
	*message
	source
	spec   methodSpec
	meta   json.RawMessage
	modern bool
	state  state // what its requestState held
}

func newRequest(m *message, from source) *request {
	meta := rawjson.Get(m.params, "_meta")
	return &request{message: m, source: from, spec: methods[m.method], meta: meta, modern: claimedVersion(meta) != ""}
}

// check refuses a request that its era does not allow.
func (r *request) check() error {
	if r.modern {
		if version := claimedVersion(r.meta); !slices.Contains(mcp.SupportedProtocolVersions(), version) {
			return unsupportedVersion(version)
		}
		if !rawjson.IsObject(r.capabilities()) {
			return invalidParams("_meta needs the object %s", mcp.MetaKeyClientCapabilities)
		}
		if rawjson.Get(r.meta, keyLogLevel) != nil && !slices.Contains(logLevels, r.logLevel()) {
			return invalidParams("%s is not a level", keyLogLevel)
		}
	}
	switch spec := r.spec; {
	case r.modern && !spec.modern || !r.modern && !spec.legacy:
		return newError(jsonrpc.CodeMethodNotFound, "there is no method %q in this version of the protocol", termtext.Clip(r.method, 64))
	case !rawjson.IsNull(r.params) && !rawjson.IsObject(r.params):
		return invalidParams("params must be an object")
	case spec.subject != "" && rawjson.StringAt(r.params, spec.subject) == "":
		return invalidParams("%s needs the string %q", r.method, spec.subject)
	case spec.cacheable && rawjson.StringAt(r.params, "cursor") != "":
		return invalidParams("the cursor is not valid: every list comes in one page")
	}
	return nil
}

// hasRounds reports whether its result may be input_required.
func (r *request) hasRounds() bool { return r.modern && r.spec.subject != "" }

// capabilities returns those that the request declares: a modern one, or initialize.
func (r *request) capabilities() json.RawMessage {
	if r.modern {
		return rawjson.Get(r.meta, mcp.MetaKeyClientCapabilities)
	}
	return rawjson.Get(r.params, "capabilities")
}

// conversationKey is equal for the requests that share a conversation.
func (r *request) conversationKey() (string, error) {
	capabilities, info := r.capabilities(), rawjson.Get(r.meta, mcp.MetaKeyClientInfo)
	switch {
	case len(capabilities)+len(info) > maxIdentityBytes:
		return "", invalidParams("the client's capabilities and name take more than %d bytes", maxIdentityBytes)
	case r.modern:
		return r.caller.key + "\n" + string(rawjson.Canonical(capabilities)) + string(rawjson.Canonical(info)), nil
	}
	return legacyKey(r.caller, r.peer.id), nil
}

func legacyKey(of caller, peerID string) string { return of.key + " " + peerID }

// logLevel returns the least level of the logs that the client wants, or "" for none.
func (r *request) logLevel() string {
	if r.modern {
		return rawjson.StringAt(r.meta, keyLogLevel)
	}
	return r.peer.logLevel()
}

// upstreamMeta returns the members of _meta that are for the server, not for the proxy.
func (r *request) upstreamMeta() (meta map[string]json.RawMessage) {
	for key, value := range rawjson.Members(r.meta) {
		switch key {
		case "progressToken", mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities, keyLogLevel:
		default:
			if meta == nil {
				meta = map[string]json.RawMessage{}
			}
			meta[key] = value
		}
	}
	return meta
}

// finishResult gives a result the members that the client's era has.
func (r *request) finishResult(result, serverInfo json.RawMessage) json.RawMessage {
	if !r.modern {
		return edit(without(result, "resultType"), "_meta", func(meta json.RawMessage) json.RawMessage {
			if meta = without(meta, mcp.MetaKeyServerInfo); string(meta) == "{}" {
				return nil
			}
			return meta
		})
	}
	result = rawjson.Set(result, "_meta", rawjson.Set(rawjson.Get(result, "_meta"), mcp.MetaKeyServerInfo, serverInfo))
	if isInputRequired(result) {
		return result
	}
	if r.spec.cacheable { // Another caller may have other servers, so nothing is public.
		result = rawjson.Set(withDefault(result, member{"ttlMs", []byte("0")}), "cacheScope", rawjson.Quote("private"))
	}
	return rawjson.Set(result, "resultType", rawjson.Quote("complete"))
}
